//! One image, or a folder of them in natural order. Several are decoded at once, ahead of the model.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use super::skip::Skipper;
use crate::base::error::{Context, Error, Result};
use crate::base::pool::Lease;
use crate::frame::FrameMeta;
use crate::source::context::SourceContext;
use crate::source::decode::pixels::Decoded;
use crate::source::decode::still::load;
use crate::source::decode::timeline::DEFAULT_STEP_MS;
use crate::source::plan::SourcePlan;
use crate::telemetry::SourceState;

/// Each loader holds a decoded picture, of up to 200 MB.
const MAX_LOADERS: usize = 8;

pub fn run(path: &Path, plan: &SourcePlan, context: &SourceContext) -> Result<()> {
    let files = if path.is_dir() { of_folder(path, plan)?.to_vec() } else { vec![path.to_owned()] };
    context.stats.status().expected_frames = plan.expected_frames(Some(files.len() as u64));
    let skipper = Skipper::new(context, false, false);
    let mut delivery = ImagePlayer { plan, context, skipper, in_folder: path.is_dir(), sent: 0 };
    while delivery.pass(&files)? && plan.repeat {}
    Ok(())
}

/// There is at least one.
pub fn of_folder<'a>(folder: &Path, plan: &'a SourcePlan) -> Result<&'a [PathBuf]> {
    folder.read_dir().map_err(Error::failure)?;
    match &plan.pattern {
        _ if !plan.images.is_empty() => Ok(&plan.images),
        Some(pattern) => Err(Error::failure(format!(
            "no image or video in the folder fits `files = \"{pattern}\"`"
        ))),
        None => Err(Error::failure(
            "the folder has no JPEG, PNG, BMP, TIFF or WebP images, and no videos",
        )),
    }
}

struct ImagePlayer<'a> {
    plan: &'a SourcePlan,
    context: &'a SourceContext,
    skipper: Skipper,
    in_folder: bool,
    sent: u64,
}

impl ImagePlayer<'_> {
    /// Goes through the files once, and says whether more frames are wanted.
    fn pass(&mut self, files: &[PathBuf]) -> Result<bool> {
        if self.plan.serial {
            return self.deliver(files, |index| load(&files[index]));
        }
        let count = self.plan.threads.min(MAX_LOADERS).min(files.len());
        std::thread::scope(|scope| {
            let mut loaders = Vec::new();
            for first in 0..count {
                let (sender, loaded) = crossbeam_channel::bounded(0);
                let mut share = files.iter().skip(first).step_by(count);
                let work = move || share.try_for_each(|file| sender.send(load(file)).ok());
                let loader = std::thread::Builder::new().name("images".to_owned());
                loader.spawn_scoped(scope, work).context("cannot start a thread")?;
                loaders.push(loaded);
            }
            self.deliver(files, |index| loaders[index % count].recv().map_err(Error::failure)?)
        })
    }

    fn deliver(
        &mut self,
        files: &[PathBuf],
        next: impl Fn(usize) -> Result<Decoded>,
    ) -> Result<bool> {
        let (before, mut last_error) = (self.sent, None);
        for (index, file) in files.iter().enumerate() {
            let Some(slot) = self.context.pool.take(&self.context.stop) else { return Ok(false) };
            match next(index) {
                Ok(picture) => {
                    if !self.send(picture, file, slot)? {
                        return Ok(false);
                    }
                }
                Err(error) if self.in_folder => {
                    self.context.stats.damaged.fetch_add(1, Relaxed);
                    log::warn!("{}: skipped: {error}", file.display());
                    last_error = Some(error);
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(error) = last_error.filter(|_| self.sent == before) {
            return Err(Error::failure(format!("none of its images can be read: {error}")));
        }
        Ok(true)
    }

    /// Says whether more frames are wanted.
    fn send(&mut self, picture: Decoded, file: &Path, slot: Lease) -> Result<bool> {
        let frame = self.sent;
        if frame == 0 {
            self.context.stats.status().state = SourceState::Running;
        }
        if picture.is_damaged {
            self.context.stats.damaged.fetch_add(1, Relaxed);
            log::warn!("{}: the file is truncated; part of the picture is missing", file.display());
        }
        self.sent += 1;
        self.context.stats.decoded.fetch_add(1, Relaxed);
        let pts_ms = frame as f64 * self.plan.mode.fps.map_or(DEFAULT_STEP_MS, |fps| 1000.0 / fps);
        let file = Some(file.display().to_string());
        let meta = FrameMeta { pts_ms, file, ..FrameMeta::new(frame) };
        let is_open = if self.skipper.takes(pts_ms) {
            self.skipper.send_decoded(picture, meta, slot)?
        } else {
            self.skipper.skip_decoded(picture, meta)?
        };
        Ok(is_open && Some(self.sent) != self.plan.max_frames)
    }
}
