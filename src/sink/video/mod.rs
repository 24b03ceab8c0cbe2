//! One source's annotated video: its size, its timing, and its rotation into numbered files.

mod clip;
mod encoder;
mod pipeline;
mod recording;
mod stream;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use clip::{Clip, RawEncoder};
pub use encoder::{Encoders, working_encoders};
use recording::{LONGEST_MS, Recording, VideoFormat, growing_mp4};
pub use stream::Stream;

use super::Delivery;
use super::draw::Painter;
use super::paths::{self, cannot_write};
use crate::base::error::{Context, Result};
use crate::base::files;
use crate::base::sync::cores;
use crate::config::Config;

/// An MP4, or a numbered series of them.
pub struct Video {
    path: PathBuf,
    /// The longest that one file gets.
    length_ms: f64,
    /// The next file gets a number.
    is_numbered: bool,
    longest_side: Option<u32>,
    live: bool,
    encoders: Arc<Encoders>,
    current: Option<OpenFile>,
}

struct OpenFile {
    path: PathBuf,
    recording: Recording,
    first_ms: f64,
}

impl Video {
    /// Fails, naming the package, if no encoder is installed.
    pub fn new(path: &Path, config: &Config, live: bool, encoders: Arc<Encoders>) -> Result<Self> {
        encoders.check_installed()?;
        let length_ms =
            config.rotate_seconds.map_or(LONGEST_MS, |seconds| LONGEST_MS.min(seconds * 1e3));
        let is_numbered = config.rotate_seconds.is_some();
        let (path, longest_side) = (path.to_owned(), config.save_size);
        Ok(Self { path, length_ms, is_numbered, longest_side, live, encoders, current: None })
    }

    pub fn write(&mut self, delivery: Arc<Delivery>, painter: &mut Painter) -> Result<()> {
        let (frame, now_ms) = (delivery.require_frame()?, delivery.report.pts_ms);
        // Times are rounded, so the frame on the boundary may read a little early.
        if self.current.as_ref().is_some_and(|file| now_ms - file.first_ms + 0.5 >= self.length_ms)
        {
            self.close()?;
            if !std::mem::replace(&mut self.is_numbered, true) {
                log::warn!(
                    "{}: an MP4 holds 8 days, so numbered files beside it take the rest",
                    self.path.display()
                );
            }
        }
        let file = match &mut self.current {
            Some(file) => file,
            None => {
                let file =
                    self.start(VideoFormat::of(frame.layout(), self.longest_side), now_ms)?;
                self.current.insert(file)
            }
        };
        let mut raster = file.recording.raster(frame);
        painter.paint(&mut raster, &delivery.report, &delivery.counts);
        let picture = frame.render(&raster)?;
        // The decoder can have its buffer back while the encoder is waited for.
        drop(delivery);
        file.recording
            .push(picture, now_ms - file.first_ms)
            .with_context(|| cannot_write(&file.path))
    }

    fn start(&self, shape: VideoFormat, first_ms: f64) -> Result<OpenFile> {
        let encoder = self.encoders.choose(shape).with_context(|| cannot_write(&self.path))?;
        let rotating = self.is_numbered;
        let path = if rotating { next_in_series(&self.path) } else { self.path.clone() };
        let file = paths::create_parent(&path)
            .and_then(|()| if rotating { File::create_new(&path).map(drop) } else { Ok(()) })
            .and_then(|()| files::create(&path))
            .with_context(|| cannot_write(&path))?;
        let threads = (!self.live).then(|| self.threads());
        let recording = growing_mp4(file)
            .and_then(|output| Recording::start(encoder, shape, threads, output))
            .with_context(|| cannot_write(&path))?;
        Ok(OpenFile { path, recording, first_ms })
    }

    /// Its share of x264's usual three threads for every two cores.
    fn threads(&self) -> usize {
        // Each open video holds the encoders, and so does their owner.
        let videos = (Arc::strong_count(&self.encoders) - 1).max(1);
        (cores() * 3 / 2).div_ceil(videos).min(24)
    }

    /// Reports a failure that came after the last frame was handed over.
    pub fn check(&self) -> Result<()> {
        let Some(file) = &self.current else { return Ok(()) };
        file.recording.pipeline.check().with_context(|| cannot_write(&file.path))
    }

    /// Completes the current file, if there is one.
    pub fn close(&mut self) -> Result<()> {
        let Some(file) = self.current.take() else { return Ok(()) };
        file.recording.pipeline.finish().with_context(|| cannot_write(&file.path))
    }
}

/// `door-00001.mp4` for `door.mp4`, numbered past every such file, so that a restart overwrites
/// nothing and the names stay in order when old files are deleted.
fn next_in_series(path: &Path) -> PathBuf {
    let number = |entry: fs::DirEntry| paths::number_in_series(path, &entry.file_name());
    let neighbours = fs::read_dir(path.with_file_name(".")).into_iter().flatten().flatten();
    let next = u64::from(neighbours.filter_map(number).max().unwrap_or(0)) + 1;
    let (stem, extension) = (path.file_stem(), path.extension().unwrap_or("mp4".as_ref()));
    path.with_file_name(format!(
        "{}-{next:05}.{}",
        stem.unwrap_or_default().display(),
        extension.display()
    ))
}
