//! One image, or a folder of them in natural order. Several are decoded at once, ahead of the model.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::feed::{FrameQueue, Timed};
use crate::backend::cuda::{JpegDecoder, PendingJpeg};
use crate::base::ahead::Ahead;
use crate::base::error::{Error, Result};
use crate::base::geometry::MAX_SIDE;
use crate::base::pool::Buffers;
use crate::config::DecoderChoice;
use crate::frame::{Frame, GpuContext, Pixels};
use crate::source::address::local::has_extension;
use crate::source::context::SourceContext;
use crate::source::decode::jpeg::gpu;
use crate::source::decode::nvmm::Memory;
use crate::source::decode::pixels::Decoded;
use crate::source::decode::still;
use crate::source::decode::timeline::DEFAULT_STEP_MS;
use crate::source::plan::SourcePlan;
use crate::telemetry::SourceState;

/// For the pictures that are decoded ahead.
const BUDGET_BYTES: u64 = 1 << 30;
/// A picture is taken to be at least this many times as large as its file.
const USUAL_COMPRESSION: u64 = 10;
const LARGEST_BYTES: u64 = 3 * (MAX_SIDE as u64).pow(2);
/// A core decodes about this many photos in the time that nvJPEG takes to start.
const FEW_PHOTOS: usize = 32;

pub fn run(path: &Path, plan: &SourcePlan, context: &SourceContext) -> Result<()> {
    let files = if path.is_dir() { of_folder(path, plan)?.to_vec() } else { vec![path.to_owned()] };
    context.stats.status().expected_frames = plan.expected_frames(Some(files.len() as u64));
    let (loader, feed) =
        (Loader::new(&files, plan, context).into(), FrameQueue::new(plan, context, None));
    let mut player = ImagePlayer { plan, context, feed, loader, in_folder: path.is_dir(), sent: 0 };
    while player.pass(&files)? && plan.repeat {}
    player.feed.finish()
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

enum Loading {
    Done(Decoded),
    OnGpu(PendingJpeg),
}

/// Decodes files on any thread, to where the back end reads them.
struct Loader {
    gpu: Option<GpuContext>,
    nvjpeg: Option<JpegDecoder>,
    buffers: Buffers,
}

pub fn is_worth_nvjpeg(files: &[PathBuf], plan: &SourcePlan) -> bool {
    let wanted = plan.expected_frames(Some(files.len() as u64)).unwrap_or(u64::MAX);
    let photos =
        files.iter().take(wanted as usize).filter(|it| has_extension(it, &["jpg", "jpeg"]));
    match plan.decoder {
        DecoderChoice::Auto => photos.count() >= FEW_PHOTOS * plan.threads,
        choice => choice == DecoderChoice::Hardware,
    }
}

impl Loader {
    fn new(files: &[PathBuf], plan: &SourcePlan, context: &SourceContext) -> Self {
        let gpu = context.gpu.clone();
        let nvjpeg = gpu
            .as_ref()
            .filter(|it| is_worth_nvjpeg(files, plan) && !it.integrated)
            .and_then(|gpu| {
                let notice = |error| log::info!("{}: decoding in software: {error}", plan.subject);
                JpegDecoder::open(gpu.device).map_err(notice).ok()
            });
        Self { gpu, nvjpeg, buffers: Buffers::new(usize::from(u8::MAX), context.pool.allocator()) }
    }

    fn load(&self, path: &Path) -> Result<Loading> {
        match self.nvjpeg.as_ref().and_then(|decoder| gpu::submit_photo(decoder, path)) {
            Some(pending) => Ok(Loading::OnGpu(pending)),
            None => self.on_cpu(path).map(Loading::Done),
        }
    }

    fn on_cpu(&self, path: &Path) -> Result<Decoded> {
        let mut picture = still::load(path)?;
        // One thread could not copy all that the others decode.
        picture.move_to(&self.buffers, |copy, layout| {
            Memory::Gpu(Frame::new(layout, Pixels::Host(Box::new(copy)), self.gpu.clone()))
        })?;
        Ok(picture)
    }
}

struct ImagePlayer<'a> {
    plan: &'a SourcePlan,
    context: &'a SourceContext,
    feed: FrameQueue,
    loader: Arc<Loader>,
    in_folder: bool,
    sent: u64,
}

impl ImagePlayer<'_> {
    /// Goes through the files once, and says whether more frames are wanted.
    fn pass(&mut self, files: &[PathBuf]) -> Result<bool> {
        let threads = self.plan.threads;
        let (mut ahead, mut unread) = (Ahead::new("images", threads), files.iter());
        let (before, mut last_error, mut largest) = (self.sent, None, 0);
        for file in files {
            let most = match self.loader.nvjpeg {
                _ if self.plan.serial => 1,
                Some(_) => JpegDecoder::APPETITE,
                // Only a decoded picture shows how well the files are compressed.
                None if self.sent == 0 => 2,
                None => threads + threads / 2,
            };
            while ahead.count() < most
                && ahead.count() as u64 * largest < BUDGET_BYTES
                && let Some(next) = unread.next().cloned()
            {
                let len = next.metadata().map_or(0, |it| it.len());
                largest = largest.max(len.saturating_mul(USUAL_COMPRESSION).min(LARGEST_BYTES));
                let loader = self.loader.clone();
                ahead.add(move || loader.load(&next))?;
            }
            let Some(loaded) = ahead.take() else { break };
            match loaded.and_then(|loading| self.finish(loading, file)) {
                Ok(picture) => {
                    largest = largest.max(picture.bytes() as u64);
                    self.send(picture, file);
                }
                Err(error) if self.in_folder => {
                    self.feed.count_damage();
                    log::warn!("{}: skipped: {error}", file.display());
                    last_error = Some(error);
                }
                Err(error) => return Err(error),
            }
            if self.feed.is_over() {
                return Ok(false);
            }
        }
        if let Some(error) = last_error.filter(|_| self.sent == before) {
            return Err(Error::failure(format!("none of its images can be read: {error}")));
        }
        Ok(true)
    }

    fn finish(&self, loading: Loading, file: &Path) -> Result<Decoded> {
        let decoded = match loading {
            Loading::Done(picture) => return Ok(picture),
            Loading::OnGpu(pending) => gpu::finish(pending, self.context.gpu.clone()),
        };
        let Some(picture) = decoded else { return self.loader.on_cpu(file) };
        self.context.stats.status().decoder.get_or_insert_with(|| gpu::NAME.into());
        Ok(picture)
    }

    fn send(&mut self, mut pixels: Decoded, file: &Path) {
        if self.sent == 0 {
            self.context.stats.status().state = SourceState::Running;
        }
        if pixels.is_damaged {
            log::warn!("{}: the file is truncated; part of the picture is missing", file.display());
        }
        let step_ms = self.plan.mode.fps.map_or(DEFAULT_STEP_MS, |fps| 1000.0 / fps);
        let pts_ms = self.sent as f64 * step_ms;
        (pixels.file, self.sent) = (Some(file.display().to_string()), self.sent + 1);
        self.feed.release(Timed { pixels, epoch: 0, pts_ms, decoded: Instant::now() });
    }
}
