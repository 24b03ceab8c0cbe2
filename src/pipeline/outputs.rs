//! Passes the stages' messages to every sink, each on its own thread.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use super::event_ids::EventIds;
use super::stage::Batch;
use crate::base::error::{Error, Result, Scope};
use crate::base::sync::{Stop, catch_panic, lock, spawn};
use crate::model::Chain;
use crate::service::{self, Controller, Setup};
use crate::sink::queue::{Queue, Queued, TICK, queue};
use crate::sink::{self, Delivery, Message, Sink, StoreSink};
use crate::store::Writer;
use crate::telemetry::{OutputHealth, OutputStatus};

/// Once the run is stopping, a file that has taken nothing for this long is given up.
const PATIENCE: Duration = Duration::from_secs(8);
/// How long a camera waits for one output, if the run has others.
const CAMERA_PATIENCE: Duration = Duration::from_secs(1);
/// How many batches may wait for an output. A frame holds a decoder's buffer, whereas a report is
/// only a few hundred bytes.
const DEPTH: [usize; 2] = [256, 4];
/// The same if only some results have frames, and the store waits for a few pictures at each commit.
const VIEWS_DEPTH: usize = 24;
/// How many may wait for a blocked one, as they have events: without their frames, and with them.
const BACKLOG: [usize; 2] = [100_000, 64];

/// What the run does when an output fails or is blocked.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A pipe that nobody reads blocks it for ever, so it is given up once the run is stopping.
    File,
    /// The same, and its error ends the run.
    Store,
    /// The page, MQTT or webhooks.
    Service,
    /// The program's own, which says whether its error ends the run.
    Own,
}

/// An output's thread, as the rest of the run sees it.
struct OutputState {
    status: OutputStatus,
    role: Role,
    wants_frames: bool,
    stop: Stop,
    is_given_up: AtomicBool,
    has_lost_events: AtomicBool,
    /// Gives its outcome as it ends.
    ended: Receiver<Result<()>>,
}

impl OutputState {
    fn is_given_up(&self) -> bool {
        let is_stuck = matches!(self.role, Role::File | Role::Store)
            && self.stop.is_raised()
            && self.status.busy.silence() > PATIENCE;
        self.is_given_up.fetch_or(is_stuck, Relaxed) || is_stuck
    }

    /// Whether its `queue` has room within `patience`.
    fn admits(&self, queue: &Queue<Arc<Batch>>, patience: Option<Duration>) -> bool {
        if patience.is_none() {
            return queue.wait(|_| {
                self.status.holds_up.store(true, Relaxed);
                self.is_given_up()
            });
        }
        let (was_blocked, admits, name) =
            (queue.is_overflowing(), queue.admits(patience), self.status.name);
        if !(was_blocked || admits) {
            log::warn!(
                "{name} is blocked; meanwhile it gets only the cameras' results with events"
            );
        }
        admits
    }

    /// Waits for its thread.
    fn outcome(&self) -> Result<()> {
        let name = self.status.name;
        while !self.is_given_up() {
            match self.ended.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => self.status.holds_up.store(true, Relaxed),
                Ok(Ok(())) if self.has_lost_events.load(Relaxed) => break,
                ended => return ended.map_err(|_| Error::failure(format!("{name} panicked")))?,
            }
        }
        Err(Error::failure(format!(
            "{name} is blocked, as by a pipe that nobody reads, so it lacks results"
        )))
    }

    /// What it is still given of a camera's `message` while `waiting` batches fill its queue.
    fn spared(&self, message: &Message, waiting: usize) -> Option<Message> {
        let Message::Result(delivery) = message else { return Some(message.clone()) };
        let events = Some(&delivery.report.events).filter(|events| !events.is_empty())?;
        if waiting >= BACKLOG[usize::from(self.wants_frames)] {
            // Events are nothing to a file of pictures.
            self.has_lost_events.fetch_or(!(self.wants_frames && self.role == Role::File), Relaxed);
            return None;
        }
        let is_evidence = events.iter().any(|it| it.snapshot.is_some() || it.clip.is_some());
        let keeps = self.wants_frames || is_evidence && waiting < BACKLOG[1];
        let frame = delivery.frame.clone().filter(|_| keeps);
        Some(Message::Result(Arc::new(Delivery { frame, ..Delivery::clone(delivery) })))
    }
}

/// The outputs' queues. They close when this is dropped.
pub struct Dispatcher {
    queues: Vec<(Queue<Arc<Batch>>, Arc<OutputState>)>,
    /// Held while a batch is queued, so that every sink sees the same order, and ids rise in it.
    ids: Mutex<EventIds>,
    /// A camera waits for ever for the run's only output.
    patience: Option<Duration>,
    serial: bool,
}

/// What the outputs need to know of the run.
#[derive(Clone, Copy, Default)]
pub struct DispatchPlan {
    pub serial: bool,
    pub is_published: bool,
    /// Alerts are work to do, even with no output left.
    pub has_alerts: bool,
    /// Results with an alert come with their frames.
    pub has_evidence: bool,
    /// So do those with an object's best view.
    pub has_views: bool,
}

pub struct OutputThreads {
    threads: Vec<Arc<OutputState>>,
    /// It outlasts them, as the services' last deliveries are noted in the store too.
    store: Option<Writer>,
}

impl Dispatcher {
    /// Opens the run's outputs, and starts them and the program's `own`.
    pub fn start(
        run: Setup,
        chain: &Chain,
        controller: Option<Arc<dyn Controller>>,
        own: Vec<Box<dyn Sink>>,
    ) -> Result<(Self, OutputThreads)> {
        let Setup { config, stop, .. } = run;
        let files = sink::open_files(config, Some(chain), run.store, stop)?;
        let stored = run.store.map(|store| StoreSink::start(store, config, stop));
        let (stored, store) = stored.transpose()?.unzip();
        let with = |role| move |sink| (sink, role);
        let mut sinks = Vec::from_iter(files.into_iter().map(with(Role::File)));
        sinks.extend(stored.map(with(Role::Store)));
        sinks.extend(service::open(run, controller)?.into_iter().map(with(Role::Service)));
        sinks.extend(own.into_iter().map(with(Role::Own)));
        let plan = DispatchPlan {
            serial: config.serial,
            is_published: sink::is_published(config),
            has_alerts: !config.alerts.is_empty(),
            has_evidence: config.evidence.is_some(),
            has_views: config.keeps_thumbnails(),
        };
        let (dispatcher, threads) = Self::new(sinks, plan, run.outputs, stop)?;
        Ok((dispatcher, OutputThreads { store, ..threads }))
    }

    pub fn new(
        sinks: Vec<(Box<dyn Sink>, Role)>,
        plan: DispatchPlan,
        health: &OutputHealth,
        stop: &Stop,
    ) -> Result<(Self, OutputThreads)> {
        let has_frames = plan.has_evidence || sinks.iter().any(|(sink, _)| sink.wants_frames());
        // The services count as one, and not at all if they only stand by for a later webhook.
        let working =
            sinks.iter().filter(|(_, role)| matches!(role, Role::File | Role::Own)).count()
                + usize::from(plan.is_published || plan.has_alerts);
        let patience =
            (working > 1 || sinks.len() > 1 && plan.is_published).then_some(CAMERA_PATIENCE);
        let (working, mut queues) = (Arc::new(AtomicUsize::new(working)), Vec::new());
        for (sink, role) in sinks {
            let depth = if sink.has_own_queue() { 1 } else { DEPTH[usize::from(has_frames)] };
            let depth = if plan.has_views { depth.min(VIEWS_DEPTH) } else { depth };
            let ((queue, queued), (end, ended)) = (queue(depth), bounded(1));
            let state = Arc::new(OutputState {
                status: health.add(sink.name()),
                role,
                wants_frames: sink.wants_frames(),
                stop: stop.clone(),
                is_given_up: false.into(),
                has_lost_events: false.into(),
                ended,
            });
            queues.push((queue, state.clone()));
            let working = working.clone();
            spawn("output", move || end.send(serve(sink, queued, &state, &working)))?;
        }
        let threads = queues.iter().map(|(_, state)| state.clone()).collect();
        let ids = Mutex::new(EventIds::new(plan.is_published));
        let dispatcher = Self { queues, ids, patience, serial: plan.serial };
        Ok((dispatcher, OutputThreads { threads, store: None }))
    }

    pub fn wants_frames(&self) -> bool {
        self.queues.iter().any(|(_, state)| state.wants_frames)
    }

    /// Waits while an output's queue is full, but with cameras' results not for long.
    pub fn send(&self, mut batch: Batch) {
        // In a serial run, a source gets its slot back only when the sinks are through.
        if !self.serial {
            batch.slots.clear();
        }
        if batch.messages.is_empty() {
            return;
        }
        let is_recorded = |message: &_| matches!(message, Message::Result(it) if !it.is_live);
        let patience = self.patience.filter(|_| !batch.messages.iter().any(is_recorded));
        // No lock is held while it waits, so that a recording keeps no camera waiting.
        let waits = batch.messages.iter().any(|it| matches!(it, Message::Result(_)));
        let admits = |(queue, it): &(_, Arc<OutputState>)| !waits || it.admits(queue, patience);
        let admitted = Vec::from_iter(self.queues.iter().map(admits));
        let mut ids = lock(&self.ids);
        for message in &mut batch.messages {
            if let Message::Result(delivery) = message
                && let Some(delivery) = Arc::get_mut(delivery)
            {
                ids.number(&mut delivery.report);
            }
        }
        let batch = Arc::new(batch);
        for ((queue, state), is_admitted) in self.queues.iter().zip(admitted) {
            if is_admitted {
                queue.push(batch.clone());
            } else if !state.is_given_up() {
                let spare = |it| state.spared(it, queue.waiting());
                let messages = Vec::from_iter(batch.messages.iter().filter_map(spare));
                (!messages.is_empty())
                    .then(|| queue.push(Batch { messages, slots: Vec::new() }.into()));
            }
        }
    }

    pub fn announce(&self, message: Message) {
        self.send(Batch { messages: vec![message], slots: Vec::new() });
    }
}

impl OutputThreads {
    /// The store is written for as long as this is held.
    pub fn writer(&self) -> Option<Writer> {
        self.store.clone()
    }

    /// Waits until the outputs are finished, and gives the first one's error.
    pub fn join(self) -> Result<()> {
        let ended = self.threads.iter().map(|it| it.outcome()).fold(Ok(()), Result::and);
        ended.and(self.store.map_or(Ok(()), Writer::finish))
    }
}

/// An output's thread. The sink is finished whatever becomes of its messages. Its error ends the run
/// only if it says so, or if it was the last one `working`.
fn serve(
    mut sink: Box<dyn Sink>,
    queued: Queued<Arc<Batch>>,
    state: &OutputState,
    working: &AtomicUsize,
) -> Result<()> {
    let OutputState { status, role, stop, .. } = state;
    let sent = catch_panic(status.name, || deliver(sink.as_mut(), queued, status));
    status.busy.pause();
    let ends_run = || match role {
        Role::Store => true,
        Role::Service => false,
        Role::Own if sink.ends_run() => true,
        Role::Own | Role::File => working.fetch_sub(1, Relaxed) == 1,
    };
    let sent = sent.map_err(|it| it.ending(if ends_run() { Scope::Run } else { Scope::Output }));
    status.set_problem(sent.as_ref().err().map(Error::to_string));
    match &sent {
        Err(it) if it.scope() == Scope::Output => {
            log::warn!("{it}; the run goes on without {}", status.name)
        }
        Err(_) => stop.raise(),
        Ok(()) => {}
    }
    sent.and(catch_panic(status.name, || sink.finish()))
}

fn deliver(sink: &mut dyn Sink, queued: Queued<Arc<Batch>>, status: &OutputStatus) -> Result<()> {
    let shows_skipped = sink.shows_skipped_frames();
    for batch in queued {
        for message in batch.iter().flat_map(|batch| &batch.messages) {
            if matches!(message, Message::Result(it) if it.is_only_shown && !shows_skipped) {
                continue;
            }
            status.busy.beat();
            sink.send(message)?;
        }
        if batch.is_none() {
            status.busy.beat();
            sink.tick()?;
            status.set_problem(sink.problem());
        }
        status.busy.pause();
        status.holds_up.store(false, Relaxed);
    }
    Ok(())
}
