//! TensorRT on an NVIDIA GPU.
//!
//! Each job in flight has a [`Lane`] of its own. Frames go up on one shared stream; each model
//! then preprocesses, runs and downloads on its own stream, ordered by events. The host only
//! queues work and queries the last events.

mod after;
mod branch;
mod capacity;
mod clock;
mod driver;
mod jitter;
mod kernels;
mod lane;
mod loans;
mod machine;
mod measure;
mod memory;
mod messages;
mod network;
pub mod nvdec;
mod nvjpeg;
mod nvrtc;
mod output;
mod pip;
mod plans;
mod render;
mod shim;
mod surfaces;
mod tensorrt;
mod wait;

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub use after::{AfterInference, DeviceBatch, DeviceTensor};
use branch::LaneSettings;
use capacity::capacity;
pub use capacity::expected_capacity;
use clock::{Anchor, EventClock};
use driver::{Bound, Stream};
pub use driver::{Gpu, has_opened_a_card};
pub use jitter::Jitter;
use lane::{Lane, Routine};
pub use machine::{Machine, has_nvidia_gpu, open_gpu};
pub use memory::MemoryTimes;
pub use messages::build_progress;
use network::Network;
pub use nvjpeg::{JpegDecoder, PendingJpeg};
pub use nvrtc::version as nvrtc_version;
pub use plans::CachedPlan;
use render::CudaRenderer;
pub use tensorrt::open as open_tensorrt;

use super::{
    Backend, BackendOptions, BackendPlan, Capacity, Crop, Done, Timing, poll_interval, run_alone,
};
use crate::base::error::{Error, Result};
use crate::config::MemoryMode;
use crate::model::reduce::{Fetched, any_non_finite};
use crate::model::{ModelSet, ModelSpec};

/// The models as loaded engines.
pub struct Engines {
    pub specs: Vec<ModelSpec>,
    pub machine: Machine,
    networks: Vec<Network>,
    /// Timed once, and only where it decides something.
    memory_times: OnceLock<Result<MemoryTimes>>,
}

impl Engines {
    /// Builds the engines that are not cached.
    pub fn load(machine: &Machine, models: &ModelSet, plan: &BackendPlan) -> Result<Self> {
        let version = machine.tensorrt.library;
        if plan.dla.is_some() && !version.supports_dla() {
            return Err(Error::usage(format!(
                "TensorRT {version} cannot use a DLA: versions up to 10.7 can, and 11.4.1; leave out --dla"
            )));
        }
        let _bound = machine.gpu.bind()?;
        let (specs, networks) =
            models.load(|file, fix| Network::load(machine, plan, models, file, fix))?;
        let mut engines =
            Self { specs, networks, machine: machine.clone(), memory_times: OnceLock::new() };
        let cached = engines.unchecked();
        let may_rebuild =
            !plan.ignores_checks && cached.iter().any(|it| it.next_precision().is_some());
        let overflows = &Cell::new(false);
        let settled = models.settle(engines.specs.clone(), || {
            // One lane, for pictures that are not in pinned memory.
            let (serial, graphs, memory) = (true, false, MemoryMode::Upload);
            let plain = BackendPlan { serial, graphs, memory, ..plan.clone() };
            let mut backend = engines.start(&plain, BackendOptions::default(), None)?;
            Ok(move |frame| {
                let outputs = run_alone(&mut backend, vec![Crop::of(frame, None)])?.concat();
                let is_non_finite = |output: &Fetched| matches!(output, Fetched::Whole(tensor) if any_non_finite(&tensor.to_f32()));
                overflows.set(may_rebuild && outputs.iter().flat_map(|it| &it.fetched).any(is_non_finite));
                if overflows.get() { Err(Error::failure("it overflows")) } else { Ok(outputs) }
            })
        });
        // Such an engine would not get as far as its check against the CPU.
        if overflows.get() {
            CachedPlan::record_check(&cached, false)?;
            drop(engines);
            return Self::load(machine, models, plan);
        }
        engines.specs = settled?;
        Ok(engines)
    }

    /// Whether kernels read host frames straight from pinned memory.
    pub fn maps_frames(&self, plan: &BackendPlan) -> Result<bool> {
        let time = || self.machine.time_memory(self.specs[0].picture_size());
        memory::maps_frames(plan.memory, self.machine.gpu.integrated, || {
            self.memory_times.get_or_init(time).clone()
        })
    }

    /// The engines that were built from ONNX.
    pub fn plans(&self) -> impl Iterator<Item = &CachedPlan> {
        self.networks.iter().filter_map(|network| network.cached.as_ref())
    }

    /// Those of them that are yet to agree with the CPU.
    pub fn unchecked(&self) -> Vec<CachedPlan> {
        self.plans().filter(|cached| cached.needs_check()).cloned().collect()
    }

    /// Gives the engines lanes, and warms them up.
    pub fn start(
        &self,
        plan: &BackendPlan,
        extras: BackendOptions,
        after: Option<Arc<dyn AfterInference>>,
    ) -> Result<CudaBackend> {
        let Self { machine, networks, specs, .. } = self;
        let _bound = machine.gpu.bind()?;
        let least = networks.iter().map(|network| *network.batches.start()).max().unwrap_or(1);
        let most = networks.iter().map(|network| *network.batches.end()).min().unwrap_or(1);
        if least > most {
            return Err(Error::usage("the models have no batch size in common"));
        }
        let jobs = machine.jobs(plan, most);
        let is_sparing = machine.gpu.integrated || extras.has_recordings && !extras.stands_in;
        let sizes = lane_sizes(least, if plan.serial { least } else { most }, jobs, is_sparing);

        let models: Vec<_> = networks.iter().zip(specs).collect();
        let upload = Arc::new(Stream::new(&machine.gpu)?);
        let routine =
            Routine { mapped: self.maps_frames(plan)?, sequential: extras.sequential, after };
        let mut lanes = Vec::new();
        for batch in sizes {
            let settings =
                LaneSettings { batch, timed: extras.timed, keep_tensors: extras.keep_tensors };
            let free_before = machine.available_bytes()?;
            lanes.push(Lane::new(machine, &models, &upload, settings, routine.clone())?);
            let free = machine.available_bytes()?;
            if free < 2 * free_before.saturating_sub(free) {
                break;
            }
        }
        let graphs = plan.graphs && capture(&mut lanes);
        if lanes.len() < jobs {
            log::warn!("GPU memory is short: using {} execution contexts, not {jobs}", lanes.len());
        }
        let sizes: Vec<_> = lanes.iter().map(|lane| lane.settings.batch).collect();
        log::debug!("{} on lanes of {sizes:?} frames, graphs: {graphs}", networks[0].interface());
        let (gpu, kernels) = (machine.gpu.clone(), machine.kernels.clone());
        Ok(CudaBackend {
            renderer: Arc::new(CudaRenderer::new(gpu, kernels, routine.mapped)),
            fault: None,
            jobs: jobs.min(lanes.len()),
            lanes,
            in_flight: VecDeque::new(),
            clock: extras.timed.then(|| EventClock::new(&machine.gpu)).transpose()?,
            machine: machine.clone(),
        })
    }
}

/// Whether all of the lanes have got graphs. The program's own use of the GPU may spoil a try.
fn capture(lanes: &mut [Lane]) -> bool {
    let _alone = driver::for_captures();
    let captured = lanes.iter_mut().try_for_each(|lane| lane.capture().or_else(|_| lane.capture()));
    captured
        .inspect_err(|error| {
            log::warn!("running without CUDA graphs, which costs host time: {error}")
        })
        .is_ok()
}

/// Each lane's batch, largest first. A graph freezes its batch, so a few frames would pay for a
/// whole one; smaller lanes keep the latency low under light load. A board has memory for just one,
/// and recordings alone would not repay the time that more take to make.
fn lane_sizes(least: usize, most: usize, jobs: usize, is_sparing: bool) -> Vec<usize> {
    let smaller: &[usize] = if is_sparing { &[1] } else { &[16, 16, 4, 4, 1, 1] };
    let smaller = smaller.iter().map(|&size| size.max(least)).filter(|&size| size < most);
    std::iter::repeat_n(most, jobs).chain(smaller).collect()
}

/// Runs jobs on the GPU, several at once.
pub struct CudaBackend {
    lanes: Vec<Lane>,
    jobs: usize,
    in_flight: VecDeque<InFlight>,
    clock: Option<EventClock>,
    machine: Machine,
    renderer: Arc<CudaRenderer>,
    /// Once the GPU has faulted or hung, every job fails with this.
    fault: Option<Error>,
}

struct InFlight {
    lane: usize,
    submitted: Instant,
    anchor: Option<Arc<Anchor>>,
}

impl CudaBackend {
    /// An error here is the GPU's, not one job's.
    fn try_finish(&mut self) -> Result<Option<Done>> {
        let Some(job) = self.in_flight.front() else { return Ok(None) };
        let lane = &mut self.lanes[job.lane];
        let Some(outputs) = lane.finish()? else {
            return wait::check_deadline(job.submitted).map(|()| None);
        };
        let steps = job.anchor.as_ref().map(|anchor| lane.steps(anchor)).transpose()?;
        let timing = Timing { lane: job.lane, steps: steps.unwrap_or_default() };
        self.in_flight.pop_front();
        Ok(Some(Done { outputs, timing }))
    }

    fn give_up(&mut self, fault: Error) -> Error {
        self.lanes.iter_mut().for_each(|lane| lane.lost = true);
        self.in_flight.clear();
        self.fault.insert(fault).clone()
    }

    fn bind(&self) -> Result<Bound> {
        self.fault.clone().map_or_else(|| self.machine.gpu.bind(), Err)
    }
}

impl Backend for CudaBackend {
    fn capacity(&self) -> Capacity {
        capacity(&self.machine, self.lanes[0].settings.batch, self.jobs, self.renderer.clone())
    }

    fn room(&self) -> usize {
        if self.fault.is_some() {
            return 1;
        }
        let free = self.lanes.iter().find(|lane| lane.is_free());
        free.filter(|_| self.in_flight.len() < self.jobs).map_or(0, |lane| lane.settings.batch)
    }

    fn submit(&mut self, crops: Vec<Crop>) -> Result<()> {
        let _bound = self.bind()?;
        let fits = |lane: &Lane| lane.is_free() && lane.settings.batch >= crops.len();
        let lane =
            self.lanes.iter().rposition(fits).ok_or_else(|| Error::failure("no lane is free"))?;
        let anchor = self.clock.as_mut().map(EventClock::anchor).transpose()?;
        let submitted = Instant::now();
        if let Err(error) = self.lanes[lane].start(crops) {
            return Err(if self.lanes[lane].lost { self.give_up(error) } else { error });
        }
        self.in_flight.push_back(InFlight { lane, submitted, anchor });
        Ok(())
    }

    fn submit_trial(&mut self, crops: Vec<Crop>) -> Result<()> {
        let work = Vec::from_iter(self.lanes.iter_mut().map(|lane| lane.replace_after(None)));
        let submitted = self.submit(crops);
        self.lanes.iter_mut().zip(work).for_each(|(lane, work)| drop(lane.replace_after(work)));
        submitted
    }

    fn poll(&mut self, wait: Duration) -> Result<Option<Done>> {
        let _bound = self.bind().map_err(|fault| self.give_up(fault))?;
        let start = Instant::now();
        loop {
            let done = self.try_finish().map_err(|fault| self.give_up(fault))?;
            let left = wait.saturating_sub(start.elapsed());
            match self.in_flight.front() {
                Some(oldest) if done.is_none() && !left.is_zero() => {
                    std::thread::sleep(poll_interval(oldest.submitted.elapsed()).min(left));
                }
                _ => return Ok(done),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_stay_within_the_engines_range_and_come_largest_first() {
        assert_eq!(lane_sizes(1, 16, 3, false), [16, 16, 16, 4, 4, 1, 1]);
        assert_eq!(lane_sizes(2, 4, 2, true), [4, 4, 2]);
        assert_eq!(lane_sizes(8, 8, 3, false), [8, 8, 8]);
    }
}
