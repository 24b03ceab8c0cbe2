//! Starts a run's threads, connects them and joins them.
//!
//! A thread ends when its input closes. One whose error ends the run raises `Stop` and drops its
//! channels, which its neighbours take as a quiet end, so the error that comes back is the root cause.

use std::collections::BTreeMap;
use std::iter::from_fn;
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::outputs::Dispatcher;
use super::round::QuestionId;
use super::stage::{Batch, Stage};
use super::supervisor::{Change, Downstream, Producer, Schedule, guard, supervise_beside};
use super::trace::RunTrace;
use crate::analytics::{AnalysisPlan, Needs};
use crate::backend::{Answer, Backend, Capacity, Deferral, Executor, Job, Request};
use crate::base::error::{Context, Error, Result, Scope};
use crate::base::report::Counts;
use crate::base::sync::{Stop, catch_panic, cores, join, lock, spawn};
use crate::config::SourceSettings;
use crate::frame::{Packet, Staged};
use crate::model::Chain;
use crate::model::reduce::ModelOutputs;
use crate::sink::{Message, SourceId, SourceInfo};
use crate::source::FrameConsumer;
use crate::store::Store;
use crate::telemetry::Monitor;

/// The most threads that the recordings' stages are spread over, and as many for the cameras'.
const POSTPROCESSING_THREADS: usize = 8;

/// What a run's threads share.
pub struct Run {
    pub schedule: Schedule,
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
    needs: Needs,
    /// Ends its source.
    stop: Stop,
    requests: Sender<Request<Tag>>,
    /// The number of its postprocessing thread, and the way there.
    thread: (usize, Sender<Vec<Task>>),
    /// Raised once its last message is on its way, or the run is stopping.
    ended: Stop,
}

/// A stage, and its own tag for a request.
type Tag = (Arc<SharedStage>, QuestionId);

/// A stage that may have something to pass on, perhaps with the answer that it waits for.
type Task = (Arc<SharedStage>, Option<Answered>);
type Answered = (QuestionId, Vec<ModelOutputs>);

impl Run {
    /// Runs to the end, with the inference loop on this thread. Says whether `duration` cut a
    /// recording short.
    pub fn run(
        &self,
        changes: Receiver<Change>,
        backends: Vec<&mut (dyn Backend + 'static)>,
        capacity: &Capacity,
        outputs: Dispatcher,
    ) -> Result<bool> {
        // Unbounded, like the way to postprocessing: the sources' slots are the bound.
        let ((requests, requested), mut threads) = (unbounded(), Vec::new());
        let (outputs, (open, inboxes)) = (Arc::new(outputs), Default::default());
        let stages = Stages { run: self, open, requests, outputs, inboxes, threads: &mut threads };
        let ran = supervise_beside(self.schedule, capacity, changes, stages, &self.stop, || {
            let heartbeat = &self.monitor.heartbeat;
            // A recording's results are all of one back end, also when an engine is rebuilt.
            let mut executor = Executor::new(backends).deferring(Deferral {
                builds: capacity.builds.clone(),
                applies_to: |(stage, _): &Tag| !stage.source.live,
                stop: self.stop.clone(),
            });
            let served = executor.serve(requested, heartbeat, |it| self.hand_over(it));
            heartbeat.pause();
            served
        });
        let ended = threads.into_iter().map(join).fold(Ok(()), Result::and);
        ran.and_then(|((), is_cut)| ended.map(|()| is_cut))
    }

    /// The store's totals, for a source that goes on from them.
    fn earlier_totals(&self, source: &SourceInfo, plan: &AnalysisPlan) -> Result<Counts> {
        let store = self.store.as_ref().filter(|_| source.live || plan.resumes);
        store.map_or(Ok(Counts::new()), |store| store.totals(source.name()))
    }

    /// Sends a finished job's answers to their stages' threads, and says whether those took them.
    fn hand_over(&self, job: Job<Tag>) -> Result<bool> {
        if let Some(trace) = &self.trace {
            let frames = job.answers.iter().filter_map(|Answer { tag: (shared, tag), .. }| {
                Some((shared.source.stats.name.clone(), lock(&shared.stage).meta(*tag)?.clone()))
            });
            trace.add_job(job.model, &frames.collect::<Vec<_>>(), &job.timing);
        }
        let mut tasks: [Vec<Task>; 2 * POSTPROCESSING_THREADS] = Default::default();
        for Answer { tag: (shared, tag), outputs } in job.answers {
            tasks[shared.thread.0].push((shared, Some((tag, outputs?))));
        }
        let send = |tasks: Vec<Task>| match tasks.first() {
            Some((shared, _)) => shared.clone().thread.1.send(tasks).is_ok(),
            None => true,
        };
        Ok(tasks.into_iter().all(send))
    }
}

/// Whether a postprocessing thread is for cameras, and its share of those sources.
type Share = (bool, usize);

/// Gives each source a stage, and each stage a postprocessing thread.
struct Stages<'a> {
    run: &'a Run,
    open: BTreeMap<SourceId, Weak<SharedStage>>,
    requests: Sender<Request<Tag>>,
    outputs: Arc<Dispatcher>,
    inboxes: Vec<(Share, Sender<Vec<Task>>)>,
    threads: &'a mut Vec<JoinHandle<Result<()>>>,
}

impl Downstream for Stages<'_> {
    fn connect(&mut self, source: &Producer, stop: &Stop) -> Result<Arc<dyn FrameConsumer>> {
        let Run { chain, trace, .. } = self.run;
        // A recording may wait for a blocked output, so no camera shares its thread.
        let key = (source.info.live, source.info.id.0 % cores().min(POSTPROCESSING_THREADS));
        let number = self.inboxes.iter().position(|it| it.0 == key).unwrap_or(self.inboxes.len());
        if number == self.inboxes.len() {
            let ((inbox, tasks), outputs, trace) =
                (unbounded(), self.outputs.clone(), trace.clone());
            let work = move || postprocess(number, &tasks, &outputs, trace.as_deref());
            let (name, stop) = ("postprocessing", self.run.stop.clone());
            self.threads.push(spawn(name, move || guard(name, &stop, work))?);
            self.inboxes.push((key, inbox));
        }
        let mut stage = Stage::with_plan(source.info.clone(), source.plan.clone(), chain.clone());
        let every_picture = self.outputs.wants_frames();
        stage.pictures.wants_all = every_picture;
        let needs = Needs {
            every_picture,
            frames: source.needs.frames || every_picture || chain.depth() > 0,
            packets: source.needs.packets,
            from_ms: 0.0,
            next_picture: source.info.next_picture.clone(),
        };
        self.run.store.iter().for_each(|store| store.begin(source.info.name()));
        self.run.store.iter().zip(&source.camera).for_each(|(store, camera)| store.note(camera));
        source.info.stats.status().is_camera = source.info.live;
        stage.start_from(&self.run.earlier_totals(&source.info, &source.plan)?);
        let shared = Arc::new(SharedStage {
            stage: Mutex::new(stage),
            source: source.info.clone(),
            needs,
            stop: stop.clone(),
            requests: self.requests.clone(),
            thread: (number, self.inboxes[number].1.clone()),
            ended: self.run.stop.child(),
        });
        self.open.retain(|_, stage| stage.strong_count() > 0);
        self.open.insert(source.info.id, Arc::downgrade(&shared));
        Ok(Arc::new(shared))
    }

    fn replan(&mut self, source: SourceId, plan: AnalysisPlan) {
        let Some(shared) = self.open.get(&source).and_then(Weak::upgrade) else { return };
        let earlier = self.run.earlier_totals(&shared.source, &plan);
        let earlier = earlier.inspect_err(|error| log::warn!("{error}; new totals start at 0"));
        lock(&shared.stage).replan(plan, earlier.unwrap_or_default());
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

    /// Makes what can be made of `answers`, and says whether the source's last result was among it.
    /// A fault of the source's, or a panic, ends that source alone.
    fn advance(self: &Arc<Self>, answers: Vec<Answered>, batch: &mut Batch) -> Result<bool> {
        let (mut stage, mut requests) = (lock(&self.stage), Vec::new());
        let advanced = catch_panic("postprocessing", || {
            answers.into_iter().for_each(|(id, outputs)| stage.answer(id, outputs));
            Ok(stage.advance(batch, &mut requests))
        });
        let panicked = |error: Error| error.ending(Scope::Source);
        match advanced.context(self.source.name()).map_err(panicked).flatten() {
            Err(error) if error.scope() == Scope::Source => {
                stage.fail(error);
                self.stop.raise();
                stage.advance(batch, &mut requests)
            }
            advanced => advanced.inspect(|_| _ = self.ask(requests)),
        }
    }

    /// Has its thread look at it though no answer has come. False once that thread is gone.
    fn wake(self: &Arc<Self>) -> bool {
        self.thread.1.send(vec![(self.clone(), None)]).is_ok()
    }
}

impl FrameConsumer for Arc<SharedStage> {
    fn frame(&self, staged: Staged) -> bool {
        let requests = lock(&self.stage).accept(staged);
        if requests.is_empty() { self.wake() } else { self.ask(requests) }
    }

    fn packet(&self, packet: Packet) {
        lock(&self.stage).keep_packet(packet);
    }

    fn settings(&self) -> SourceSettings {
        lock(&self.stage).settings()
    }

    fn needs(&self) -> Needs {
        self.needs.clone()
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
    outputs: &Dispatcher,
    trace: Option<&RunTrace>,
) -> Result<()> {
    for tasks in inbox {
        let (start, mut batch, mut ended) = (Instant::now(), Batch::default(), Vec::new());
        let mut tasks = tasks.into_iter().peekable();
        let mut advanced = Ok(());
        while let Some((shared, answer)) = tasks.next().filter(|_| advanced.is_ok()) {
            // A frame's tiles and objects are answered together.
            let more = from_fn(|| tasks.next_if(|(next, _)| Arc::ptr_eq(next, &shared)));
            let answers = answer.into_iter().chain(more.filter_map(|(_, answer)| answer)).collect();
            advanced = (shared.advance(answers, &mut batch))
                .map(|is_last| ended.extend(is_last.then(|| shared.ended.clone())));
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
