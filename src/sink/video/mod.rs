//! One source's annotated video: its size, its timing, and its rotation into numbered files.

mod encoder;
mod recording;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub use encoder::{Encoders, working_encoders};
use recording::{Recording, Shape};

use super::Delivery;
use super::draw::{Canvas, Painter};
use super::paths::{self, cannot_write};
use crate::config::Config;
use crate::error::{Context, Result};

/// An MP4, or a numbered series of them.
pub struct Video {
    path: PathBuf,
    rotate_ms: Option<f64>,
    current: Option<Box<Part>>,
}

/// The file being written.
struct Part {
    path: PathBuf,
    recording: Recording,
    shape: Shape,
    first_ms: f64,
}

impl Video {
    pub fn new(path: PathBuf, config: &Config) -> Self {
        Self { path, rotate_ms: config.rotate_seconds.map(|seconds| seconds * 1e3), current: None }
    }

    pub fn write(
        &mut self,
        delivery: &Delivery,
        painter: &mut Painter,
        encoders: &mut Encoders,
    ) -> Result<()> {
        let now_ms = delivery.report.pts_ms;
        // Times are rounded, so the frame on the boundary may read a little early.
        if let (Some(part), Some(length_ms)) = (&self.current, self.rotate_ms)
            && now_ms - part.first_ms + 0.5 >= length_ms
        {
            self.close()?;
        }
        // A file keeps the size of its first frame; later ones are fitted into it.
        let mut shape = self.current.as_ref().map(|part| part.shape);
        let mut canvas =
            Canvas::of(delivery, |frame| shape.get_or_insert_with(|| Shape::of(frame)).canvas())?;
        painter.paint(&mut canvas, &delivery.report, &delivery.counts);
        if let (None, Some(shape)) = (&self.current, shape) {
            self.current = Some(Box::new(self.start(shape, now_ms, encoders)?));
        }
        let Some(part) = &mut self.current else { return Ok(()) };
        part.recording
            .push(canvas, now_ms - part.first_ms)
            .with_context(|| cannot_write(&part.path))
    }

    fn start(&self, shape: Shape, first_ms: f64, encoders: &mut Encoders) -> Result<Part> {
        let encoder = encoders.choose(shape).with_context(|| cannot_write(&self.path))?;
        let rotating = self.rotate_ms.is_some();
        let path = if rotating { next_in_series(&self.path) } else { self.path.clone() };
        let file = paths::create_parent(&path)
            .and_then(|()| if rotating { File::create_new(&path) } else { File::create(&path) })
            .with_context(|| cannot_write(&path))?;
        let recording =
            Recording::start(encoder, shape, file).with_context(|| cannot_write(&path))?;
        Ok(Part { path, recording, shape, first_ms })
    }

    /// Reports a failure that came after the last frame was handed over.
    pub fn check(&self) -> Result<()> {
        let Some(part) = &self.current else { return Ok(()) };
        part.recording.check().with_context(|| cannot_write(&part.path))
    }

    /// Completes the current file, if there is one.
    pub fn close(&mut self) -> Result<()> {
        let Some(part) = self.current.take() else { return Ok(()) };
        part.recording.finish().with_context(|| cannot_write(&part.path))
    }
}

/// `door-00001.mp4` for `door.mp4`, numbered past every such file, so that a restart overwrites
/// nothing and the names stay in order when old files are deleted.
fn next_in_series(path: &Path) -> PathBuf {
    let prefix = format!("{}-", path.file_stem().unwrap_or_default().display());
    let suffix = format!(".{}", path.extension().unwrap_or("mp4".as_ref()).display());
    let number = |entry: fs::DirEntry| -> Option<u32> {
        let name = entry.file_name().into_string().ok()?;
        name.strip_prefix(&prefix)?.strip_suffix(&suffix)?.parse().ok()
    };
    let neighbours = fs::read_dir(path.with_file_name(".")).into_iter().flatten().flatten();
    let next = u64::from(neighbours.filter_map(number).max().unwrap_or(0)) + 1;
    path.with_file_name(format!("{prefix}{next:05}{suffix}"))
}
