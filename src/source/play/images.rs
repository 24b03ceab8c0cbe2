//! One image, or a folder of them in natural order. Several are decoded at once, ahead of the model.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::skip::Skipper;
use crate::backend::cuda::{JpegDecoder, PendingJpeg};
use crate::base::ahead::Ahead;
use crate::base::error::{Error, Result};
use crate::base::geometry::MAX_SIDE;
use crate::base::pool::{Buffers, Lease};
use crate::config::DecoderChoice;
use crate::frame::{Frame, FrameMeta, GpuContext, Pixels};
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
    let skipper = Skipper::new(context, false, false);
    let (loader, in_folder) = (Arc::new(Loader::new(&files, plan, context)), path.is_dir());
    let mut delivery = ImagePlayer { plan, context, skipper, loader, in_folder, sent: 0 };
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
        if let Some(Memory::Host(bytes, layout)) = picture.memory.take() {
            let mut copy = self.buffers.take(bytes.size())?;
            bytes.copy_to_slice(0, &mut copy).map_err(Error::failure)?;
            let frame = Frame::new(layout, Pixels::Host(Box::new(copy)), self.gpu.clone());
            picture.memory = Some(Memory::Gpu(frame));
        }
        Ok(picture)
    }
}

struct ImagePlayer<'a> {
    plan: &'a SourcePlan,
    context: &'a SourceContext,
    skipper: Skipper,
    loader: Arc<Loader>,
    in_folder: bool,
    sent: u64,
}

impl ImagePlayer<'_> {
    /// Goes through the files once, and says whether more frames are wanted.
    fn pass(&mut self, files: &[PathBuf]) -> Result<bool> {
        let threads = self.plan.threads;
        let most = match self.loader.nvjpeg {
            _ if self.plan.serial => 1,
            Some(_) => JpegDecoder::APPETITE,
            None => threads + threads / 2,
        };
        let (mut ahead, mut unread) = (Ahead::new("images", threads), files.iter());
        let (before, mut last_error, mut largest) = (self.sent, None, 0);
        for file in files {
            let Some(slot) = self.context.pool.take(&self.context.stop) else { return Ok(false) };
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
                    if let Some(Memory::Gpu(frame)) = &picture.memory {
                        largest = largest.max(frame.layout().span() as u64);
                    }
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

    fn finish(&self, loading: Loading, file: &Path) -> Result<Decoded> {
        let decoded = match loading {
            Loading::Done(picture) => return Ok(picture),
            Loading::OnGpu(pending) => gpu::finish(pending, self.context.gpu.clone()),
        };
        let Some(picture) = decoded else { return self.loader.on_cpu(file) };
        self.context.stats.status().decoder.get_or_insert_with(|| gpu::NAME.into());
        Ok(picture)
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
