//! Turns requests into answers. It knows nothing of sources, tracks or outputs.
//!
//! It never leaves the GPU idle to fill a batch: requests pile up while it is busy, so batches grow
//! with the load. It learns that a job has finished by asking, and never blocks on the GPU.

use std::collections::VecDeque;
use std::ops::DerefMut;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::{Backend, Builds, Crop, Done, Timing, poll_interval};
use crate::base::error::{Error, Result};
use crate::base::sync::Stop;
use crate::model::reduce::ModelOutputs;
use crate::telemetry::Heartbeat;

/// The longest that the executor sleeps, so that its heartbeat shows.
const IDLE: Duration = Duration::from_millis(500);

/// Several models share the GPU, and a short batch costs it as much as a full one. So while this
/// many jobs keep it busy, a short batch waits for more requests, up to a limit.
const BUSY_JOBS: usize = 2;
const LONGEST_HOLD: Duration = Duration::from_millis(20);

/// A crop for a model.
pub struct Request<T> {
    pub crop: Crop,
    /// The position of the model's back end in the executor.
    pub model: usize,
    /// Comes back with the answer.
    pub tag: T,
}

/// What came of a request.
pub struct Answer<T> {
    pub tag: T,
    /// If a job fails, each of its requests gets the error.
    pub outputs: Result<Vec<ModelOutputs>>,
}

/// The answers to one batch, in the order of its requests.
pub struct Job<T> {
    /// As in its requests.
    pub model: usize,
    pub answers: Vec<Answer<T>>,
    pub timing: Timing,
}

/// Back ends, owned or borrowed, each with a queue. One model's requests are answered in order, but
/// for those that are deferred.
pub struct Executor<T, B = Box<dyn Backend>> {
    queues: Vec<BackendQueue<T, B>>,
    deferral: Option<Deferral<T>>,
}

/// Which requests the CPU must not answer while it stands in for an engine that is being built.
pub struct Deferral<T> {
    pub builds: Builds,
    pub applies_to: fn(&T) -> bool,
    /// A run that is stopping does not wait for minutes.
    pub stop: Stop,
}

struct BackendQueue<T, B> {
    backend: B,
    model: usize,
    waiting: VecDeque<(Crop, T)>,
    /// Since when a short batch has been held back.
    held: Option<Instant>,
    /// Oldest first.
    running: VecDeque<RunningJob<T>>,
}

struct RunningJob<T> {
    tags: Vec<T>,
    submitted: Instant,
    /// Why the back end did not take it.
    refusal: Option<Error>,
}

impl<T, B: DerefMut<Target = dyn Backend>> Executor<T, B> {
    pub fn new(backends: impl IntoIterator<Item = B>) -> Self {
        let queue = |(model, backend)| BackendQueue {
            backend,
            model,
            waiting: VecDeque::new(),
            held: None,
            running: VecDeque::new(),
        };
        Self { queues: backends.into_iter().enumerate().map(queue).collect(), deferral: None }
    }

    pub fn deferring(self, deferral: Deferral<T>) -> Self {
        Self { deferral: Some(deferral), ..self }
    }

    pub fn push(&mut self, request: Request<T>) {
        self.queues[request.model].waiting.push_back((request.crop, request.tag));
    }

    /// How many requests are not yet on a back end.
    pub fn waiting(&self) -> usize {
        self.queues.iter().map(|queue| queue.waiting.len()).sum()
    }

    pub fn is_idle(&self) -> bool {
        self.queues.iter().all(|queue| queue.waiting.is_empty() && queue.running.is_empty())
    }

    /// Starts a job on each back end that has room and requests, and says whether any had. Later
    /// models go first, as their requests finish frames that are already under way.
    pub fn submit(&mut self) -> bool {
        let is_shared = self.queues.len() > 1;
        let before: usize = self.queues.iter().map(|queue| queue.running.len()).sum();
        let is_due = |it: &&Deferral<T>| it.builds.is_under_way() && !it.stop.is_raised();
        let now = self.queues.iter_mut().rev().fold(before, |running, queue| {
            let is_deferred = self.deferral.as_ref().filter(is_due).map(|it| it.applies_to);
            running + usize::from(queue.submit(is_shared && running >= BUSY_JOBS, is_deferred))
        });
        now > before
    }

    /// Starts what it can, and returns a job that finishes within `wait`.
    pub fn poll(&mut self, wait: Duration) -> Option<Job<T>> {
        while self.submit() {}
        self.finished(wait)
    }

    /// Answers one request of an idle executor.
    pub fn answer(&mut self, request: Request<T>) -> Result<Vec<ModelOutputs>> {
        self.push(request);
        loop {
            if let Some(answer) = self.poll(IDLE).and_then(|mut job| job.answers.pop()) {
                return answer.outputs;
            }
        }
    }

    /// The inference loop. It runs until `requests` has closed and all are answered, or until
    /// `deliver` says that nobody wants more.
    pub fn serve(
        &mut self,
        requests: Receiver<Request<T>>,
        heartbeat: &Heartbeat,
        mut deliver: impl FnMut(Job<T>) -> Result<bool>,
    ) -> Result<()> {
        let mut is_open = true;
        while is_open || !self.is_idle() {
            heartbeat.beat();
            let has_room = self.queues.iter().any(|queue| queue.backend.room() > 0);
            let can_start = has_room && (is_open || self.waiting() > 0);
            if let Some(job) = self.finished(if can_start { Duration::ZERO } else { IDLE }) {
                if !deliver(job)? {
                    break;
                }
                continue;
            }
            requests.try_iter().for_each(|request| self.push(request));
            if !self.submit() && can_start {
                match requests.recv_timeout(self.pause()) {
                    Ok(request) => {
                        self.push(request);
                        requests.try_iter().for_each(|request| self.push(request));
                        self.submit();
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) if is_open => is_open = false,
                    Err(RecvTimeoutError::Disconnected) => std::thread::sleep(self.pause()),
                }
            }
        }
        Ok(())
    }

    /// How long to leave the back ends alone.
    fn pause(&self) -> Duration {
        let oldest = self.queues.iter().filter_map(|queue| queue.running.front());
        oldest.map(|job| poll_interval(job.submitted.elapsed())).min().unwrap_or(IDLE)
    }

    fn finished(&mut self, wait: Duration) -> Option<Job<T>> {
        let is_busy = |queue: &BackendQueue<T, B>| !queue.running.is_empty();
        // A long wait for one back end would leave the others standing.
        let several = self.queues.iter().filter(|queue| is_busy(queue)).count() > 1;
        let wait = if several { wait.min(self.pause()) } else { wait };
        self.queues.iter_mut().rev().find_map(|queue| queue.poll(wait))
    }
}

impl<T, B: DerefMut<Target = dyn Backend>> BackendQueue<T, B> {
    fn submit(&mut self, may_hold: bool, is_deferred: Option<fn(&T) -> bool>) -> bool {
        let ready = is_deferred.map_or(self.waiting.len(), |is_deferred| {
            self.waiting.make_contiguous().sort_by_key(|(_, tag)| is_deferred(tag));
            self.waiting.partition_point(|(_, tag)| !is_deferred(tag))
        });
        let room = self.backend.room();
        let count = ready.min(room);
        let is_short = may_hold && (1..room).contains(&count);
        if is_short && self.held.get_or_insert_with(Instant::now).elapsed() < LONGEST_HOLD {
            return false;
        }
        if count > 0 {
            self.held = None;
            let (crops, tags) = self.waiting.drain(..count).unzip();
            let refusal = self.backend.submit(crops).err();
            self.running.push_back(RunningJob { tags, submitted: Instant::now(), refusal });
        }
        count > 0
    }

    fn poll(&mut self, wait: Duration) -> Option<Job<T>> {
        let done = match self.running.front_mut()?.refusal.take() {
            Some(error) => Err(error),
            None => self.backend.poll(wait).transpose()?,
        };
        let tags = self.running.pop_front()?.tags.into_iter();
        let (answers, timing) = match done {
            Ok(Done { outputs, timing }) => {
                let answer = |(tag, outputs)| Answer { tag, outputs: Ok(outputs) };
                (tags.zip(outputs).map(answer).collect(), timing)
            }
            Err(error) => {
                let answer = |tag| Answer { tag, outputs: Err(error.clone()) };
                (tags.map(answer).collect(), Timing::default())
            }
        };
        Some(Job { model: self.model, answers, timing })
    }
}
