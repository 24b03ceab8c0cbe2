//! ONNX Runtime on the CPU. Jobs go in turn to lanes that share the cores. Two lanes with half the
//! threads each get through more frames than one with all: each fills the other's gaps, in
//! preprocessing and in the layers that are too small to split.

mod library;
mod network;
mod ranges;
mod words;
mod worker;

use std::collections::VecDeque;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

pub use library::runtime;
pub use ranges::measure_ranges;
pub use words::{TextTower, changed_prompts};

use self::worker::Worker;
use super::{Backend, BackendOptions, BackendPlan, Capacity, Crop, Done};
use crate::base::error::{Error, Result};
use crate::base::sync::{catch_panic, cores, spawn};
use crate::model::{ModelFile, ModelSet, ModelSpec};

/// Each lane has its own copy of the weights.
const LANES: usize = 2;
/// Vision models stop gaining from more threads about here.
const MAX_THREADS: usize = 16;

pub struct CpuBackend {
    batch: usize,
    /// Oldest job first.
    busy: VecDeque<LaneThread>,
    free: Vec<LaneThread>,
}

impl CpuBackend {
    pub fn open(
        models: &ModelSet,
        plan: &BackendPlan,
        extras: BackendOptions,
    ) -> Result<(Self, Vec<ModelSpec>)> {
        // ONNX Runtime's own count ignores a container's limit.
        let cores = cores();
        // Tensors are kept for comparisons, which go one frame at a time.
        let one_at_a_time = plan.serial || extras.keep_tensors;
        let lanes = if one_at_a_time { 1 } else { plan.contexts.unwrap_or(LANES.min(cores)) };
        let threads = cores.div_ceil(lanes).min(MAX_THREADS);
        let (mut free, mut specs) = (Vec::new(), Vec::new());
        for lane in 0..lanes {
            let worker = Worker::load(models, threads, lane, extras)?;
            specs.clone_from(&worker.specs);
            free.push(LaneThread::start(worker)?);
        }
        // Batching gains nothing on a CPU, so it happens only on demand.
        let limits = models.files().iter().filter_map(ModelFile::largest_batch);
        let open = limits.fold(plan.batch.unwrap_or(1), usize::min);
        let batch = specs.iter().find_map(|spec| spec.batch).unwrap_or(open);
        Ok((Self { batch, busy: VecDeque::new(), free }, specs))
    }
}

impl Backend for CpuBackend {
    fn capacity(&self) -> Capacity {
        let jobs = self.busy.len() + self.free.len();
        Capacity::on_host("cpu", self.batch, jobs)
    }

    fn room(&self) -> usize {
        if self.free.is_empty() { 0 } else { self.batch }
    }

    fn submit(&mut self, crops: Vec<Crop>) -> Result<()> {
        let lane = self.free.pop().ok_or_else(|| Error::failure("no lane is free"))?;
        // If its thread is gone, `poll` says so.
        let _ = lane.jobs.as_ref().map(|jobs| jobs.send(crops));
        self.busy.push_back(lane);
        Ok(())
    }

    fn poll(&mut self, wait: Duration) -> Result<Option<Done>> {
        let Some(oldest) = self.busy.front() else { return Ok(None) };
        let done = match oldest.done.recv_timeout(wait) {
            Ok(done) => done,
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Error::failure("the CPU back end stopped")),
        };
        self.free.extend(self.busy.pop_front());
        done.map(Some)
    }
}

/// A worker on its thread.
struct LaneThread {
    /// Dropping it ends the thread.
    jobs: Option<Sender<Vec<Crop>>>,
    done: Receiver<Result<Done>>,
    thread: Option<JoinHandle<()>>,
}

impl LaneThread {
    fn start(mut worker: Worker) -> Result<Self> {
        let (jobs, submitted) = crossbeam_channel::unbounded();
        let (finish, done) = crossbeam_channel::unbounded();
        let mut work = move |job| catch_panic("the CPU back end", || worker.run(job));
        let run = move || drop(submitted.iter().try_for_each(|job| finish.send(work(job))));
        Ok(Self { jobs: Some(jobs), done, thread: Some(spawn("cpu-lane", run)?) })
    }
}

impl Drop for LaneThread {
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::geometry::Size;
    use crate::base::pool::{self, Pool};
    use crate::base::report::FrameReport;
    use crate::frame::Image;
    use crate::frame::layout::Layout;
    use crate::model::Interpreter;
    use crate::model::onnx::{GraphWriter, proto};

    /// One pixel, as bright as the frame's number.
    pub fn stamped(pool: &Pool, frame: u8) -> Crop {
        let (pixel, lease) = ([frame; 3], pool.try_take().unwrap());
        Crop::of(Image::rgb(Size::new(1, 1), 3, &pixel).unwrap().copy(lease, None).unwrap().0, None)
    }

    #[test]
    fn each_frame_gets_its_own_result_in_full_and_short_batches() {
        for batch in [3, -1] {
            let (graph, shape) = (GraphWriter::default(), [batch, 3, 2, 2]);
            graph.output("echo", graph.input("images", proto::UINT8, &shape), proto::UINT8, &shape);
            let plan = BackendPlan { batch: Some(3), contexts: Some(2), ..BackendPlan::default() };
            let (models, _file) = ModelSet::of_bytes(&graph.finish(&[]), Some("raw"));
            let (mut backend, specs) =
                CpuBackend::open(&models, &plan, BackendOptions::default()).unwrap();
            let (pool, interpreter) = (Pool::new(5, pool::heap()), Interpreter::new(&specs, false));

            for first in [0, 5, 10] {
                for job in [first..first + 3, first + 3..first + 5] {
                    assert_eq!(backend.room(), 3);
                    backend.submit(job.map(|frame| stamped(&pool, frame)).collect()).unwrap();
                }
                assert_eq!(backend.room(), 0);
                let jobs =
                    [(); 2].map(|()| backend.poll(Duration::from_secs(300)).unwrap().unwrap());
                let results = jobs.into_iter().flat_map(|job| job.outputs).map(|outputs| {
                    let (layout, mut report) =
                        (Layout::rgb(Size::new(1, 1)), FrameReport::default());
                    interpreter.fill(&layout, layout.size.into(), &outputs, &mut report).unwrap();
                    report.tensors.remove(0).data
                });
                let expected = (first..first + 5).map(|frame| vec![f32::from(frame); 12]);
                assert_eq!(results.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
            }
        }
    }
}
