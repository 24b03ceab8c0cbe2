//! Where results go. Each sink runs on a thread of its own, behind a bounded queue.

pub mod draw;
mod images;
mod lines;
mod paths;
mod save;
mod video;

use std::sync::Arc;

pub use paths::{check_paths, escape};
pub use video::working_encoders;

use crate::config::Config;
use crate::error::Result;
use crate::frame::Picture;
use crate::report::{Counts, FrameReport};
use crate::sync::Stop;
use crate::telemetry::{OutputHealth, SourceStats};

/// One frame's results, with what a sink needs to draw them.
pub struct Delivery {
    /// The source's position in the config.
    pub source: usize,
    pub report: FrameReport,
    /// The source's totals after this frame.
    pub counts: Arc<Counts>,
    /// Present if a sink asked the source's [`SourceStats`] for it.
    pub picture: Option<Picture>,
}

/// What sinks are told about the run before it starts.
pub struct Audience {
    /// In the config's order.
    pub sources: Vec<SourceInfo>,
    /// For ending the run without an error, as when stdout's reader has gone.
    pub stop: Stop,
    pub outputs: OutputHealth,
}

/// One source, as sinks see it.
pub struct SourceInfo {
    /// Holds its name too.
    pub stats: Arc<SourceStats>,
    pub live: bool,
    /// An image or a folder of them.
    pub images: bool,
}

/// A consumer of results.
pub trait Sink: Send {
    /// How messages refer to it.
    fn name(&self) -> &'static str {
        "a sink"
    }

    /// Takes each source's frames in order. While this blocks, the queue fills and then the
    /// pipeline waits, so only sinks that must lose nothing may block.
    fn write(&mut self, delivery: &Arc<Delivery>) -> Result<()>;

    /// Called at least every 250 ms, also while no results come.
    fn tick(&mut self) -> Result<()> {
        Ok(())
    }

    /// Completes the output. Called once, also after an error elsewhere.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// The file sinks that `config` asks for. No file is touched before its first result, so a run
/// that fails to start leaves an earlier run's files alone.
pub fn open(config: &Config, audience: &Audience) -> Result<Vec<Box<dyn Sink>>> {
    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    if let Some(path) = &config.jsonl {
        sinks.push(Box::new(lines::jsonl(path, audience)));
    }
    if let Some(path) = &config.mot {
        sinks.push(Box::new(lines::mot(path, config, audience)?));
    }
    if let Some(path) = &config.save {
        sinks.push(Box::new(save::Save::open(path, config, audience)?));
    }
    Ok(sinks)
}
