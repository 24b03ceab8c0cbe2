//! Starts a run's threads, connects them and joins them.
//!
//! A thread ends when its input closes. One that fails raises `Stop` and drops its channels, which
//! its neighbours take as a quiet end, so the error that comes back is the root cause.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::outputs::{self, Outputs, SinkState};
use super::round::QuestionId;
use super::stage::{Batch, Stage};
use super::supervisor::{Change, Consumer, Producer, supervise};
use super::trace::RunTrace;
use crate::backend::{Answer, Backend, Capacity, Executor, Job, Request};
use crate::base::error::{Context, Result, Scope};
use crate::base::report::Counts;
use crate::base::sync::{Stop, catch_panic, cores, join, lock, spawn};
use crate::config::{Config, SourceSettings};
use crate::frame::{Packet, Staged};
use crate::model::Chain;
use crate::model::reduce::ModelOutputs;
use crate::sink::{Message, Sink, SourceId, SourceInfo};
use crate::source::Intake;
use crate::store::Store;
use crate::telemetry::Monitor;

/// The most threads that the stages are spread over.
const POSTPROCESSING_THREADS: usize = 8;

/// What a run's threads share.
pub struct Run {
    pub config: Config,
    pub chain: Arc<Chain>,
    pub trace: Option<Arc<RunTrace>>,
    pub monitor: Monitor,
    pub store: Option<Store>,
    pub stop: Stop,
}

/// A stage with its connections. Its source's threads put frames in, and always the same
/// postprocessing thread takes results out.
struct SharedStage {
    stage: Mutex<Stage>,
    source: Arc<SourceInfo>,
    requests: Sender<Request<Tag>>,
    /// The number of its postprocessing thread, and the way there.
    thread: (usize, Sender<Vec<Task>>),
    /// Raised once its last message is on its way, or the run is stopping.
    ended: Stop,
}

/// A stage, and its own tag for a request.
type Tag = (Arc<SharedStage>, QuestionId);

/// A stage that may have something to pass on, perhaps with the answer that it waits for.
type Task = (Arc<SharedStage>, Option<(QuestionId, Vec<ModelOutputs>)>);

impl Run {
    /// Runs to the end, with the inference loop on this thread. Says whether `duration` cut a
    /// recording short.
    pub fn run(
        &self,
        changes: Receiver<Change>,
        backends: Vec<&mut (dyn Backend + 'static)>,
        capacity: &Capacity,
        files: Vec<Box<dyn Sink>>,
        other_sinks: Vec<Box<dyn Sink>>,
    ) -> Result<bool> {
        let wants_frames = files.iter().chain(&other_sinks).any(|sink| sink.wants_frames());
        let mut outputs = Outputs::new(&self.config, wants_frames);
        let (mut threads, mut sinks) = (Vec::new(), Vec::new());
        let files = files.into_iter().map(|sink| (sink, Some(self.stop.clone())));
        for (sink, stop) in files.chain(other_sinks.into_iter().map(|sink| (sink, None))) {
            let state = Arc::new(SinkState::new(sink.as_ref(), &self.monitor.outputs, stop));
            let (queued, status, (alive, running)) =
                (outputs.add(state.clone()), state.status.clone(), unbounded());
            let work = move || {
                let _alive = alive;
                outputs::drain(queued, sink, &status)
            };
            sinks.push((self.spawn("output", work)?, state, running));
        }
        // Unbounded, like the way to postprocessing: the sources' slots are the bound.
        let (requests, requested) = unbounded();
        let (outputs, inboxes) = (Arc::new(outputs), Vec::new());
        let stages = Stages {
            run: self,
            config: Arc::new(self.config.clone()),
            open: BTreeMap::new(),
            wants_frames,
            requests,
            outputs,
            inboxes,
            threads: &mut threads,
        };
        let ran = std::thread::scope(|scope| {
            let sources = || supervise(&self.config, capacity, changes, stages, &self.stop);
            let sources = || guard("the sources", &self.stop, sources);
            let supervisor = std::thread::Builder::new().name("sources".to_owned());
            let supervisor =
                supervisor.spawn_scoped(scope, sources).context("cannot start a thread")?;
            let inferred = guard("inference", &self.stop, || {
                Executor::new(backends)
                    .serve(requested, &self.monitor.heartbeat, |job| self.hand_over(job))
            });
            self.monitor.heartbeat.pause();
            inferred.and(supervisor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let sinks = sinks
            .into_iter()
            .map(|(thread, state, running)| state.wait(&running).and_then(|()| join(thread)));
        (threads.into_iter().map(join).chain(sinks))
            .fold(ran, |ran, ended| ran.and_then(|cut| ended.map(|()| cut)))
    }

    /// The store's totals, for a source that goes on from them.
    fn earlier_totals(&self, source: &SourceInfo) -> Result<Counts> {
        let store = self.store.as_ref().filter(|_| source.live || self.config.resume);
        store.map_or(Ok(Counts::new()), |store| store.totals(source.name()))
    }

    /// Sends a finished job's answers to their stages' threads, and says whether those took them.
    fn hand_over(&self, job: Job<Tag>) -> Result<bool> {
        if let Some(trace) = &self.trace {
            let frames = job.answers.iter().filter_map(|Answer { tag: (shared, tag), .. }| {
                let stage = lock(&shared.stage);
                Some((stage.name().clone(), stage.meta(*tag)?.clone()))
            });
            trace.add_job(job.model, &frames.collect::<Vec<_>>(), &job.timing);
        }
        let mut tasks: [Vec<Task>; POSTPROCESSING_THREADS] = Default::default();
        for Answer { tag: (shared, tag), outputs } in job.answers {
            tasks[shared.thread.0].push((shared, Some((tag, outputs?))));
        }
        let send = |tasks: Vec<Task>| match tasks.first() {
            Some((shared, _)) => shared.clone().thread.1.send(tasks).is_ok(),
            None => true,
        };
        Ok(tasks.into_iter().all(send))
    }

    fn spawn(
        &self,
        name: &'static str,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<JoinHandle<Result<()>>> {
        let stop = self.stop.clone();
        spawn(name, move || guard(name, &stop, work)).inspect_err(|_| self.stop.raise())
    }
}

/// Gives each source a stage, and each stage a postprocessing thread.
struct Stages<'a> {
    run: &'a Run,
    /// The one in force.
    config: Arc<Config>,
    open: BTreeMap<SourceId, Weak<SharedStage>>,
    wants_frames: bool,
    requests: Sender<Request<Tag>>,
    outputs: Arc<Outputs>,
    inboxes: Vec<Sender<Vec<Task>>>,
    threads: &'a mut Vec<JoinHandle<Result<()>>>,
}

impl Consumer for Stages<'_> {
    fn connect(&mut self, source: &Producer) -> Result<Arc<dyn Intake>> {
        let Run { chain, trace, stop, .. } = self.run;
        let number =
            (source.info.id.0 % cores().min(POSTPROCESSING_THREADS)).min(self.inboxes.len());
        if number == self.inboxes.len() {
            let ((inbox, tasks), outputs, trace) =
                (unbounded(), self.outputs.clone(), trace.clone());
            let work = move || postprocess(number, &tasks, &outputs, trace.as_deref());
            self.threads.push(self.run.spawn("postprocessing", work)?);
            self.inboxes.push(inbox);
        }
        if self.wants_frames {
            source.info.stats.want_every_picture();
        }
        let mut stage = Stage::new(source.info.clone(), &self.config, chain.clone());
        self.run.store.iter().for_each(|store| store.begin(source.info.name()));
        source.info.stats.status().is_camera = source.info.live;
        stage.start_from(&self.run.earlier_totals(&source.info)?);
        let shared = Arc::new(SharedStage {
            stage: Mutex::new(stage),
            source: source.info.clone(),
            requests: self.requests.clone(),
            thread: (number, self.inboxes[number].clone()),
            ended: stop.child(),
        });
        self.open.retain(|_, stage| stage.strong_count() > 0);
        self.open.insert(source.info.id, Arc::downgrade(&shared));
        Ok(Arc::new(shared))
    }

    fn reconfigure(&mut self, config: Arc<Config>, leaving: &BTreeSet<SourceId>) {
        self.announce(Message::Changed(config.clone()));
        self.open.retain(|id, _| !leaving.contains(id));
        for shared in self.open.values().filter_map(Weak::upgrade) {
            let earlier = self.run.earlier_totals(&shared.source);
            let earlier = earlier.inspect_err(|error| log::warn!("{error}; new totals start at 0"));
            lock(&shared.stage).set_rules(&config, earlier.unwrap_or_default());
        }
        self.config = config;
    }

    fn announce(&self, message: Message) {
        self.outputs.announce(message);
    }
}

impl SharedStage {
    /// False once the executor is gone.
    fn ask(self: &Arc<Self>, requests: Vec<Request<QuestionId>>) -> bool {
        requests.into_iter().all(|Request { crop, model, tag }| {
            self.requests.send(Request { crop, model, tag: (self.clone(), tag) }).is_ok()
        })
    }

    /// Has its thread look at it though no answer has come. False once that thread is gone.
    fn wake(self: &Arc<Self>) -> bool {
        self.thread.1.send(vec![(self.clone(), None)]).is_ok()
    }
}

impl Intake for Arc<SharedStage> {
    fn frame(&self, staged: Staged) -> bool {
        let requests = lock(&self.stage).accept(staged);
        if requests.is_empty() { self.wake() } else { self.ask(requests) }
    }

    fn packet(&self, packet: Packet) {
        self.source.packets.push(packet);
    }

    fn settings(&self) -> SourceSettings {
        lock(&self.stage).settings()
    }

    fn lost(&self) {
        lock(&self.stage).lose();
        self.wake();
    }

    fn end(&self) {
        lock(&self.stage).end();
        self.wake();
        let _ = self.ended.channel().recv();
    }
}

fn postprocess(
    number: usize,
    inbox: &Receiver<Vec<Task>>,
    outputs: &Outputs,
    trace: Option<&RunTrace>,
) -> Result<()> {
    for tasks in inbox {
        let (start, mut batch, mut ended) = (Instant::now(), Batch::default(), Vec::new());
        let mut tasks = tasks.into_iter().peekable();
        let mut advanced = Ok(());
        while let Some((shared, answer)) = tasks.next().filter(|_| advanced.is_ok()) {
            let (mut stage, mut requests) = (lock(&shared.stage), Vec::new());
            if let Some((id, outputs)) = answer {
                stage.answer(id, outputs);
            }
            // A frame's tiles and objects are answered together.
            if tasks.peek().is_none_or(|(next, _)| !Arc::ptr_eq(next, &shared)) {
                advanced = stage
                    .advance(&mut batch, &mut requests)
                    .map(|is_last| ended.extend(is_last.then(|| shared.ended.clone())));
                shared.ask(requests);
            }
        }
        if let Some(trace) = trace {
            trace.add_postprocessing(number, start, &batch.messages);
        }
        // No stage is locked now, so a sink that blocks cannot block a camera.
        outputs.send(batch);
        ended.iter().for_each(Stop::raise);
        advanced?;
    }
    Ok(())
}

/// Turns a panic into an error, and stops the run if that is what the error ends.
pub fn guard<T>(what: &str, stop: &Stop, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(what, work).inspect_err(|error| {
        if error.scope() == Scope::Run {
            stop.raise();
        }
    })
}
