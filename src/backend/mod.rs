//! Where the models run. A back end takes frames by value and gives their slots back only when it
//! has finished reading them.

pub mod cpu;
pub mod cuda;

use std::time::{Duration, Instant};

use crate::error::Result;
use crate::frame::{FrameMeta, SharedContext, Staged};
use crate::pool::Allocator;
use crate::reduce::ModelOutputs;

/// What a back end can take, and what its sources must provide.
#[derive(Clone)]
pub struct Capacity {
    /// `tensorrt` or `cpu`.
    pub name: &'static str,
    /// The most frames in one job.
    pub batch: usize,
    /// The most jobs at once.
    pub jobs: usize,
    /// Makes the memory of the sources' slots.
    pub allocator: Allocator,
    /// Where hardware decoders may leave their frames.
    pub gpu: Option<SharedContext>,
}

/// Runs batches of frames through the models.
pub trait Backend: Send {
    fn capacity(&self) -> Capacity;

    /// The most frames that `submit` takes now; 0 while it is full.
    fn room(&self) -> usize;

    /// Queues from 1 to `room` frames and returns at once.
    fn submit(&mut self, frames: Vec<Staged>) -> Result<()>;

    /// The oldest job, if it finishes within `wait`. Its frames' slots are free again.
    fn poll(&mut self, wait: Duration) -> Result<Option<Done>>;
}

/// How long to sleep before asking again after a job that is `age` old. Growing with the age keeps
/// both the added latency and the number of wake-ups small, whatever the model's speed.
pub fn poll_interval(age: Duration) -> Duration {
    (age / 16).clamp(Duration::from_micros(40), Duration::from_millis(2))
}

/// Runs `frames` as one job on an idle back end, and waits for it.
pub fn run_job(backend: &mut dyn Backend, frames: Vec<Staged>) -> Result<Done> {
    backend.submit(frames)?;
    loop {
        if let Some(done) = backend.poll(Duration::from_secs(1))? {
            return Ok(done);
        }
    }
}

/// A finished job.
pub struct Done {
    /// In the order submitted.
    pub frames: Vec<Inferred>,
    pub timing: Timing,
}

/// One frame and what each model made of it.
pub struct Inferred {
    pub meta: FrameMeta,
    /// In the order of the models' specs.
    pub outputs: Vec<ModelOutputs>,
}

/// Where a job's time went.
#[derive(Debug, Clone, Default)]
pub struct Timing {
    /// Which of the back end's parallel lanes ran it.
    pub lane: usize,
    /// Empty unless the back end was asked to time its work.
    pub spans: Vec<Span>,
}

/// One step of a job, on the host's clock.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub phase: Phase,
    pub start: Instant,
    pub end: Instant,
}

/// The steps of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Upload,
    Preprocess,
    /// Holds the model's position among the specs.
    Engine(usize),
    /// Reducing the outputs and bringing them to the host.
    Download,
}

/// What a caller wants of a back end beyond the config.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extras {
    /// Fill in [`Timing::spans`].
    pub timed: bool,
    /// Fill in [`ModelOutputs::whole`].
    pub keep_tensors: bool,
    /// Run several models one after another, for comparison.
    pub sequential: bool,
}
