//! Gives each source a thread, and sees sources come and go.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, after, at, never, select, unbounded};

use crate::analytics::{AnalysisPlan, Needs};
use crate::backend::Capacity;
use crate::base::error::{Context, Result};
use crate::base::heap;
use crate::base::pool::Pool;
use crate::base::sync::{Stop, catch_panic, join, spawn};
use crate::sink::{Message, SourceId, SourceInfo};
use crate::source::{FrameConsumer, SourceContext};
use crate::store::CameraAddress;
use crate::telemetry::{SourceState, SourceStats};

const OPENING_TICK: Duration = Duration::from_millis(5);

/// How a run's sources are played.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// One frame at a time.
    pub serial: bool,
    /// They stop after this long, counted once the files are open.
    pub duration: Option<Duration>,
}

/// A source, ready to be given a thread.
pub struct Producer {
    pub info: Arc<SourceInfo>,
    pub plan: AnalysisPlan,
    /// What that plan needs of it. The models and the sinks may need more.
    pub needs: Needs,
    /// A file or folder on disk, which gives a frame or fails within seconds.
    pub stored: bool,
    /// It is no camera or loop, so stopping it cuts it short.
    pub has_end: bool,
    pub camera: Option<CameraAddress>,
    pub run: Produce,
}

/// Delivers a source's frames until it ends or the context's `stop` is raised. It is told how many
/// sources share the machine.
pub type Produce = Box<dyn FnOnce(&SourceContext, usize) -> Result<()> + Send>;

/// A change to the run.
pub enum Change {
    Add(Box<Producer>),
    Remove(SourceId),
    /// For a source that goes on.
    Replan(SourceId, Box<AnalysisPlan>),
    Announce(Message),
    /// With no moment between them at which the run could end for want of a source.
    Together(Vec<Change>),
    /// The run is to end with its last source.
    Close,
}

/// What the sources' frames are for.
pub trait Downstream {
    /// `stop` ends that source.
    fn connect(&mut self, source: &Producer, stop: &Stop) -> Result<Arc<dyn FrameConsumer>>;

    /// Hears that a source was opened or removed, or the config changed.
    fn announce(&self, _: Message) {}

    fn replan(&mut self, _: SourceId, _: AnalysisPlan) {}
}

struct Supervisor<'a, C> {
    schedule: Schedule,
    capacity: &'a Capacity,
    consumer: C,
    /// Ends the run.
    stop: &'a Stop,
    /// Ends every source: with the run, or when its `duration` is over.
    stop_sources: Stop,
    waiting: VecDeque<Producer>,
    running: BTreeMap<SourceId, RunningSource>,
    /// Those of either that are on their way out.
    removed: BTreeSet<SourceId>,
    /// Each thread's last act.
    ending: Sender<SourceId>,
    /// Whether to wait for more sources when there is none.
    is_open: bool,
}

struct RunningSource {
    stats: Arc<SourceStats>,
    stored: bool,
    has_end: bool,
    stop: Stop,
    thread: JoinHandle<()>,
}

/// Supervises the sources on another thread while `infer` takes their frames on this one. Also says
/// whether the duration cut a recording short.
pub fn supervise_beside<T>(
    schedule: Schedule,
    capacity: &Capacity,
    changes: Receiver<Change>,
    consumer: impl Downstream + Send,
    stop: &Stop,
    infer: impl FnOnce() -> Result<T>,
) -> Result<(T, bool)> {
    std::thread::scope(|scope| {
        let sources = || supervise(schedule, capacity, changes, consumer, stop);
        let thread = std::thread::Builder::new().name("sources".to_owned());
        let thread = thread.spawn_scoped(scope, || guard("the sources", stop, sources));
        let thread = thread.context("cannot start a thread")?;
        let inferred = guard("inference", stop, infer);
        let supervised = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok((inferred?, supervised?))
    })
}

/// Turns a panic into an error, and stops the run on either.
pub fn guard<T>(what: &str, stop: &Stop, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(what, work).inspect_err(|_| stop.raise())
}

/// Runs sources until all have ended and no more can come: `changes` is closed, `stop` is raised
/// or the duration is over.
fn supervise(
    schedule: Schedule,
    capacity: &Capacity,
    mut changes: Receiver<Change>,
    consumer: impl Downstream,
    stop: &Stop,
) -> Result<bool> {
    let (ending, ended) = unbounded();
    let ((waiting, running, removed), stop_sources) = (Default::default(), stop.child());
    let mut all = Supervisor {
        schedule,
        capacity,
        consumer,
        stop,
        stop_sources,
        waiting,
        running,
        removed,
        ending,
        is_open: true,
    };
    let (mut outcome, mut is_cut) = (Ok(()), false);
    let (mut duration, mut deadline) = (schedule.duration, never());
    let mut stopped = all.stop_sources.channel().clone();
    loop {
        changes.try_iter().for_each(|change| all.change(change));
        outcome = outcome.and(all.start_waiting());
        if !all.is_open && all.running.is_empty() {
            return outcome.map(|()| is_cut);
        }
        // Opening hardware decoders takes seconds, which could be all of the duration.
        let is_opening = || all.running.values().any(|file| file.stored && file.stats.is_opening());
        if let Some(duration) = duration.take_if(|_| !is_opening()) {
            deadline = at(Instant::now() + duration);
        }
        select! {
            recv(changes) -> change => match change {
                Ok(change) => all.change(change),
                Err(_) => (changes, all.is_open) = (never(), false),
            },
            recv(ended) -> id => id.into_iter().for_each(|id| all.join(id)),
            recv(deadline) -> _ => {
                is_cut = all.running.values().any(|source| source.has_end);
                all.stop_sources.raise();
            },
            recv(stopped) -> _ => (changes, stopped, all.is_open) = (never(), never(), false),
            recv(duration.map_or_else(never, |_| after(OPENING_TICK))) -> _ => {}
        }
    }
}

impl<C: Downstream> Supervisor<'_, C> {
    fn change(&mut self, change: Change) {
        match change {
            Change::Add(source) => self.waiting.push_back(*source),
            Change::Remove(id) => {
                let running = self.running.get(&id).inspect(|source| source.stop.raise());
                if running.is_some() || self.waiting.iter().any(|source| source.info.id == id) {
                    self.removed.insert(id);
                } else {
                    self.consumer.announce(Message::Removed(id));
                }
            }
            Change::Replan(id, plan) => match self.waiting.iter_mut().find(|it| it.info.id == id) {
                Some(source) => source.plan = *plan,
                None => self.consumer.replan(id, *plan),
            },
            Change::Announce(message) => self.consumer.announce(message),
            Change::Together(changes) => changes.into_iter().for_each(|it| self.change(it)),
            Change::Close => self.is_open = false,
        }
    }

    /// A source that bears a removed one's name waits until that is gone.
    fn start_waiting(&mut self) -> Result<()> {
        let count = self.waiting.len() + self.running.len();
        for source in std::mem::take(&mut self.waiting) {
            let is_namesake = |other: &RunningSource| other.stats.name == source.info.stats.name;
            if self.removed.iter().filter_map(|id| self.running.get(id)).any(is_namesake) {
                self.waiting.push_back(source);
            } else {
                self.start(source, count).inspect_err(|_| self.stop.raise())?;
            }
        }
        Ok(())
    }

    /// `count` sources share the back end.
    fn start(&mut self, source: Producer, count: usize) -> Result<()> {
        let Capacity { jobs, batch, allocator, gpu, .. } = self.capacity;
        let (id, stats, stop) =
            (source.info.id, source.info.stats.clone(), self.stop_sources.child());
        if self.removed.contains(&id) {
            stop.raise();
        }
        let consumer = self.consumer.connect(&source, &stop)?;
        // A frame keeps its slot while the models on objects look at it, and wait for a full batch.
        let has_card = gpu.as_ref().is_some_and(|gpu| !gpu.integrated);
        let rounds = if has_card && consumer.needs().frames { 3 } else { 1 };
        let slots = match (self.schedule.serial, source.info.live) {
            (true, _) => 1,
            (false, true) if *jobs > 2 => 4,
            (false, true) => 2,
            // Each of its frames is many requests, and a camera's frame queues behind them all.
            (false, false) if source.info.settings.tile.is_some() => {
                (jobs * batch / 4).div_ceil(count).clamp(4, 16)
            }
            // Jobs that share a GPU tend to end together, so files may have a full batch ready for each.
            (false, false) => (2 * jobs * batch).div_ceil(count).clamp(2, 48) * rounds,
        };
        let context = SourceContext {
            index: id.0,
            pool: Pool::new(slots, allocator.clone()),
            consumer,
            stop: stop.clone(),
            stats: stats.clone(),
            gpu: gpu.clone(),
        };
        // A recording's clock and decoders start once its requests would be answered.
        let builds = (!source.info.live).then(|| self.capacity.builds.clone());
        self.consumer.announce(Message::Opened(source.info));
        let (name, ending) = (format!("source {}", stats.name), self.ending.clone());
        let thread = spawn(&name.clone(), move || {
            builds.inspect(|builds| builds.wait(&context.stop));
            record_end(&context.stats, catch_panic(&name, || (source.run)(&context, count)));
            context.consumer.end();
            drop(context);
            let _ = ending.send(id);
        })?;
        self.running.insert(
            id,
            RunningSource { stats, stored: source.stored, has_end: source.has_end, stop, thread },
        );
        Ok(())
    }

    fn join(&mut self, id: SourceId) {
        let Some(source) = self.running.remove(&id) else { return };
        source.stop.raise();
        join(source.thread);
        // Once the run is stopping, its last results may still be on their way.
        if self.removed.remove(&id) && !self.stop.is_raised() {
            source.stats.retire();
            self.consumer.announce(Message::Removed(id));
            heap::trim();
        }
    }
}

/// A failed source is reported at once, and the others go on. A camera that never gave a frame
/// stays as it was, with its last error.
fn record_end(stats: &SourceStats, result: Result<()>) {
    if let Err(error) = result {
        stats.fail(&error);
        return log::error!("{error}");
    }
    let mut status = stats.status();
    match status.state {
        SourceState::Connecting | SourceState::Failed if status.error.is_some() => {}
        _ => status.state = SourceState::Ended,
    }
}
