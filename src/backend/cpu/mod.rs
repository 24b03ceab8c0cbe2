//! ONNX Runtime on the CPU. One thread prepares a job's input tensors while another runs the job
//! before it.

mod library;
mod network;
mod stages;

use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

pub use library::runtime;

use self::network::Network;
use self::stages::Plan;
use super::{Backend, Capacity, Done, Extras};
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::frame::Staged;
use crate::model::{ModelSet, ModelSpec};
use crate::pool;

/// One job being prepared and one being run. More would only wait, and add latency.
const JOBS: usize = 2;

pub struct CpuBackend {
    batch: usize,
    in_flight: usize,
    /// Dropping it ends the threads.
    jobs: Option<Sender<Vec<Staged>>>,
    done: Receiver<Result<Done>>,
    threads: Vec<JoinHandle<()>>,
}

impl CpuBackend {
    pub fn open(
        models: &ModelSet,
        config: &Config,
        extras: Extras,
    ) -> Result<(Self, Vec<ModelSpec>)> {
        let (specs, mut networks) = models.load(Network::load)?;
        let fixed_batch = specs.iter().find_map(|spec| spec.batch);
        let plan = Plan { specs: specs.clone(), fixed_batch, extras };
        let (jobs, submitted) = crossbeam_channel::unbounded();
        let (hand_over, prepared) = crossbeam_channel::unbounded();
        let (finish, done) = crossbeam_channel::unbounded();
        let prepare = {
            let plan = plan.clone();
            stage("cpu-prepare", submitted, hand_over, move |frames| plan.prepare(frames))?
        };
        let infer = stage("cpu-infer", prepared, finish, move |job: Result<_>| {
            plan.infer(&mut networks, job?)
        })?;
        // Batching gains nothing on a CPU, so it happens only on demand.
        let batch = fixed_batch.or(config.batch).unwrap_or(1);
        Ok((
            Self { batch, in_flight: 0, jobs: Some(jobs), done, threads: vec![prepare, infer] },
            specs,
        ))
    }

    /// Ends the threads, and says why they had ended if that was a panic.
    fn join(&mut self) -> Error {
        self.jobs = None;
        let panics: Vec<_> =
            self.threads.drain(..).filter_map(|thread| thread.join().err()).collect();
        let cause = panics.first().and_then(|panic| {
            panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied())
        });
        Error::failure(format!(
            "the CPU back end stopped: {}",
            cause.unwrap_or("its threads have ended")
        ))
    }
}

/// A thread that passes each item through `work`, until either channel closes.
fn stage<I: Send + 'static, O: Send + 'static>(
    name: &str,
    input: Receiver<I>,
    output: Sender<O>,
    mut work: impl FnMut(I) -> O + Send + 'static,
) -> Result<JoinHandle<()>> {
    let run = move || drop(input.iter().try_for_each(|item| output.send(work(item))));
    thread::Builder::new().name(name.into()).spawn(run).context("cannot start a thread")
}

impl Backend for CpuBackend {
    fn capacity(&self) -> Capacity {
        Capacity { name: "cpu", batch: self.batch, jobs: JOBS, allocator: pool::heap(), gpu: None }
    }

    fn room(&self) -> usize {
        if self.in_flight < JOBS { self.batch } else { 0 }
    }

    fn submit(&mut self, frames: Vec<Staged>) -> Result<()> {
        if self.jobs.as_ref().is_none_or(|jobs| jobs.send(frames).is_err()) {
            return Err(self.join());
        }
        self.in_flight += 1;
        Ok(())
    }

    fn poll(&mut self, wait: Duration) -> Result<Option<Done>> {
        match self.done.recv_timeout(wait) {
            Ok(done) => {
                self.in_flight -= 1;
                done.map(Some)
            }
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(self.join()),
        }
    }
}

impl Drop for CpuBackend {
    fn drop(&mut self) {
        self.join();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::config::ModelConfig;
    use crate::frame::FrameMeta;
    use crate::geometry::Size;
    use crate::layout::Layout;
    use crate::model::Interpreter;
    use crate::model::onnx::{GraphWriter, proto};
    use crate::pool::Pool;
    use crate::report::FrameReport;

    /// One pixel, as bright as the frame's number.
    fn stamped(pool: &Pool, frame: u8) -> Staged {
        let mut slot = pool.try_take().expect("a slot has not come back");
        slot.fill(&[frame; 3]).unwrap();
        let (layout, now) = (Layout::rgb(Size::new(1, 1)), Instant::now());
        let meta = FrameMeta {
            source: 0,
            frame: frame.into(),
            epoch: 0,
            pts_ms: 0.0,
            time: None,
            file: None,
            layout,
            decoded: now,
            staged: now,
            picture: None,
            part: None,
        };
        Staged { meta, device: None, slot }
    }

    #[test]
    fn each_frame_gets_its_own_result_in_full_and_short_batches() {
        for batch in [3, -1] {
            let (graph, shape) = (GraphWriter::default(), [batch, 3, 2, 2]);
            graph.output("echo", graph.input("images", proto::UINT8, &shape), proto::UINT8, &shape);
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, graph.finish(&[])).unwrap();
            let models = vec![ModelConfig::new(file.path())];
            let config =
                Config { models, family: Some("raw".into()), batch: Some(3), ..Config::default() };
            let models = ModelSet::open(&config, None).unwrap();
            let (mut backend, specs) =
                CpuBackend::open(&models, &config, Extras::default()).unwrap();
            let (pool, mut interpreter) = (Pool::new(5, pool::heap()), Interpreter::new(&specs));

            for first in [0, 5, 10] {
                for job in [first..first + 3, first + 3..first + 5] {
                    assert_eq!(backend.room(), 3);
                    backend.submit(job.map(|frame| stamped(&pool, frame)).collect()).unwrap();
                }
                assert_eq!(backend.room(), 0);
                let jobs =
                    [(); 2].map(|()| backend.poll(Duration::from_secs(300)).unwrap().unwrap());
                let results = jobs.into_iter().flat_map(|job| job.frames).map(|inferred| {
                    let mut report = FrameReport::default();
                    interpreter
                        .fill(&inferred.meta.layout, &inferred.outputs, &mut report)
                        .unwrap();
                    (inferred.meta.frame, report.tensors.remove(0).data)
                });
                let expected =
                    (first..first + 5).map(|frame| (frame.into(), vec![f32::from(frame); 12]));
                assert_eq!(results.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
            }
        }
    }
}
