//! The library's inferencer behind a queue, so that starting returns at once, work goes on between
//! calls, and any thread may make them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use crossbeam_channel::{Receiver, SendTimeoutError, Sender};
use framepipe::report::FrameReport;
use framepipe::{Error, Result, Stop};
use pyo3::prelude::*;

use crate::delivery::Delivery;
use crate::pixels::Pixels;
use crate::{Config, exception, lock, usage};

/// How many arrays may wait for room on the back end.
const QUEUE: usize = 64;
/// How long a new array may go unnoticed while others are running.
const POLL: Duration = Duration::from_millis(1);

#[pyclass(frozen)]
pub struct Inferencer {
    requests: Mutex<Option<Sender<Request>>>,
    worker: Mutex<Option<Worker>>,
    cancel: Stop,
}

#[pymethods]
impl Inferencer {
    #[new]
    fn new(py: Python<'_>, config: &Config, with_frames: bool) -> PyResult<Self> {
        let config = config.0.clone();
        if config.is_tracking() || config.has_outputs() {
            log::warn!("an Inferencer neither tracks nor writes; give the arrays to framepipe.run");
        }
        let inferencer = py.detach(|| framepipe::Inferencer::new(&config)).map_err(exception)?;
        let (sender, requests) = crossbeam_channel::bounded(QUEUE);
        let worker = Some(Worker { inferencer, requests, config, with_frames }).into();
        Ok(Self { requests: Some(sender).into(), worker, cancel: Stop::default() })
    }

    /// Does the work on the calling thread, until `close`.
    fn serve(&self, py: Python<'_>) {
        let worker = lock(&self.worker).take();
        py.detach(|| worker.map(|worker| worker.serve(&self.cancel)));
    }

    /// `None` if the queue stays full for that long.
    fn start(&self, py: Python<'_>, pixels: Pixels, seconds: f64) -> PyResult<Option<Job>> {
        pixels.image().map_err(exception)?;
        let closed = || usage("the Inferencer is closed");
        let requests = lock(&self.requests).clone().ok_or_else(closed)?;
        let outcome = Arc::<Outcome>::default();
        let request = Request { pixels, outcome: outcome.clone() };
        match py.detach(|| requests.send_timeout(request, Duration::from_secs_f64(seconds))) {
            Ok(()) => Ok(Some(Job(outcome))),
            Err(SendTimeoutError::Timeout(_)) => Ok(None),
            Err(SendTimeoutError::Disconnected(_)) => Err(closed()),
        }
    }

    /// The jobs that were started are still finished, unless they are cancelled.
    fn close(&self) {
        lock(&self.requests).take();
    }

    fn cancel(&self) {
        self.cancel.raise();
    }
}

#[pyclass(frozen)]
pub struct Job(Arc<Outcome>);

#[pymethods]
impl Job {
    /// Whether it is done within that time.
    fn wait(&self, py: Python<'_>, seconds: f64) -> bool {
        py.detach(|| self.0.done.wait(Duration::from_secs_f64(seconds)))
    }

    /// For a job that is done.
    fn result(&self) -> PyResult<Delivery> {
        let cancelled = || Err(Error::failure("the Inferencer was closed before the job was done"));
        self.0.result.get().cloned().unwrap_or_else(cancelled).map_err(exception)
    }
}

#[derive(Default)]
struct Outcome {
    result: OnceLock<Result<Delivery>>,
    done: Stop,
}

struct Request {
    pixels: Pixels,
    outcome: Arc<Outcome>,
}

impl Drop for Request {
    fn drop(&mut self) {
        self.outcome.done.raise();
    }
}

struct Worker {
    inferencer: framepipe::Inferencer,
    requests: Receiver<Request>,
    config: Arc<framepipe::Config>,
    with_frames: bool,
}

impl Worker {
    fn serve(mut self, cancel: &Stop) {
        let mut running = VecDeque::new();
        while !cancel.is_raised() {
            let request = match running.is_empty() {
                true => self.requests.recv().ok(),
                false => self.requests.try_recv().ok(),
            };
            let patience = if request.is_some() { Duration::ZERO } else { POLL };
            match request {
                Some(request) => {
                    match request.pixels.image().and_then(|image| self.inferencer.start(image)) {
                        Ok(ticket) => running.push_back((ticket, request)),
                        Err(error) => self.answer(&request, Err(error)),
                    }
                }
                None if running.is_empty() => return,
                None => {}
            }
            while let Some((ticket, request)) = running.front()
                && let Some(report) = self.inferencer.wait(ticket, patience).transpose()
            {
                self.answer(request, report);
                running.pop_front();
            }
        }
    }

    fn answer(&self, request: &Request, report: Result<FrameReport>) {
        let delivery = report.and_then(|report| {
            let image = request.pixels.image()?;
            let frame = self.with_frames.then(|| image.to_frame());
            let delivery = framepipe::Delivery::new(report, frame).into();
            Ok(Delivery { delivery, config: self.config.clone() })
        });
        let _ = request.outcome.result.set(delivery);
    }
}
