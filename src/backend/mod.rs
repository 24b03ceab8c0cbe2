//! Where the models run. The [`Executor`] batches requests, and a back end runs each batch as a
//! job, holding its frames until it has finished reading them.

mod builds;
pub mod cpu;
pub mod cuda;
mod executor;
pub mod launch;
mod plan;

use std::time::{Duration, Instant};

pub use builds::{Builds, leave_behind};
pub use cuda::build_progress;
pub use executor::{Answer, Deferral, Executor, Job, Request};
pub use plan::{BackendPlan, Footage, ReadFootage};

use crate::base::error::Result;
use crate::base::geometry::Region;
use crate::base::pool::{Allocator, heap};
use crate::frame::{Frame, GpuContext};
use crate::model::reduce::ModelOutputs;

/// What a back end can take, and what its sources must provide.
#[derive(Clone)]
pub struct Capacity {
    /// `tensorrt` or `cpu`.
    pub name: &'static str,
    /// The most crops in one job.
    pub batch: usize,
    /// The most jobs at once.
    pub jobs: usize,
    /// Makes the memory of the sources' frames.
    pub allocator: Allocator,
    /// Where hardware decoders may leave their frames.
    pub gpu: Option<GpuContext>,
    /// While any is under way the CPU stands in, and recordings wait.
    pub builds: Builds,
}

impl Capacity {
    /// For frames in ordinary memory.
    pub fn on_host(name: &'static str, batch: usize, jobs: usize) -> Self {
        Self { name, batch, jobs, allocator: heap(), gpu: None, builds: Builds::default() }
    }
}

/// A region of a frame: one row of a batch. A whole frame, a tile and an object are all crops.
#[derive(Clone)]
pub struct Crop {
    pub frame: Frame,
    pub region: Region,
}

impl Crop {
    /// `roi` is in fractions of the frame.
    pub fn of(frame: Frame, roi: Option<[f64; 4]>) -> Self {
        Self { region: Region::of_fractions(frame.size(), roi), frame }
    }
}

/// Runs batches of crops through models that all see the same crop. An error is that of one job:
/// the job is gone, and the back end takes others.
pub trait Backend: Send {
    fn capacity(&self) -> Capacity;

    /// The most crops that `submit` takes now; 0 while it is full.
    fn room(&self) -> usize;

    /// Queues from 1 to `room` crops and returns at once.
    fn submit(&mut self, crops: Vec<Crop>) -> Result<()>;

    /// Like `submit`, for a job of our own, which the caller's work after inference must not see.
    fn submit_trial(&mut self, crops: Vec<Crop>) -> Result<()> {
        self.submit(crops)
    }

    /// The oldest job, if it finishes within `wait`. It has let go of its frames.
    fn poll(&mut self, wait: Duration) -> Result<Option<Done>>;
}

/// Runs one trial job on an idle back end, and waits for each crop's outputs.
pub fn run_alone(backend: &mut dyn Backend, crops: Vec<Crop>) -> Result<Vec<Vec<ModelOutputs>>> {
    backend.submit_trial(crops)?;
    loop {
        if let Some(done) = backend.poll(Duration::from_secs(1))? {
            return Ok(done.outputs);
        }
    }
}

/// How long to sleep before asking again after a job that is `age` old. Growing with the age keeps
/// both the added latency and the number of wake-ups small, whatever the model's speed.
pub fn poll_interval(age: Duration) -> Duration {
    (age / 16).clamp(Duration::from_micros(40), Duration::from_millis(2))
}

/// What a back end made of a job.
pub struct Done {
    /// For each crop in the order submitted, each model's outputs in the order of the specs.
    pub outputs: Vec<Vec<ModelOutputs>>,
    pub timing: Timing,
}

/// Where a job's time went.
#[derive(Debug, Clone, Default)]
pub struct Timing {
    /// Which of the back end's parallel lanes ran it.
    pub lane: usize,
    /// Empty unless the back end was asked to time its work.
    pub steps: Vec<Step>,
}

/// One step of a job, on the host's clock.
#[derive(Debug, Clone, Copy)]
pub struct Step {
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
pub struct BackendOptions {
    /// Fill in [`Timing::steps`].
    pub timed: bool,
    /// Fill in [`ModelOutputs::whole`].
    pub keep_tensors: bool,
    /// Run several models one after another, for comparison.
    pub sequential: bool,
    /// Some source can be run again, which beats going on after results that may be wrong.
    pub has_recordings: bool,
    /// The CPU stands in while an engine is built, where it would else be waited for.
    pub stands_in: bool,
}
