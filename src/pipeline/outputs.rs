//! Passes the stages' messages to every sink, each on its own thread.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::event_ids::EventIds;
use super::stage::Batch;
use crate::base::error::{Error, Result};
use crate::base::sync::{Stop, catch_panic, lock};
use crate::config::Config;
use crate::sink::{Message, Sink};
use crate::telemetry::{OutputHealth, OutputStatus};

const TICK: Duration = Duration::from_millis(250);
/// Once the run is stopping, a file that has taken nothing for this long is given up.
const PATIENCE: Duration = Duration::from_secs(8);

/// A sink's thread, as the rest of the run sees it.
pub struct SinkState {
    pub status: OutputStatus,
    /// The run's, for a sink that writes files: a pipe that nobody reads blocks it for ever.
    stop: Option<Stop>,
    is_given_up: AtomicBool,
    has_own_queue: bool,
}

impl SinkState {
    pub fn new(sink: &dyn Sink, health: &OutputHealth, stop: Option<Stop>) -> Self {
        let (status, has_own_queue) = (health.add(sink.name()), sink.has_own_queue());
        Self { status, stop, is_given_up: false.into(), has_own_queue }
    }

    fn is_given_up(&self) -> bool {
        let is_stuck = self.stop.as_ref().is_some_and(Stop::is_raised)
            && self.status.busy.silence() > PATIENCE;
        self.is_given_up.fetch_or(is_stuck, Relaxed) || is_stuck
    }

    /// Waits for the sink's thread, which closes `running` as it ends.
    pub fn wait(&self, running: &Receiver<()>) -> Result<()> {
        while !self.is_given_up() {
            if running.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout) {
                return Ok(());
            }
        }
        Err(Error::failure(format!(
            "{} is blocked, as by a pipe that nobody reads, so it lacks the last results",
            self.status.name
        )))
    }
}

/// The sinks' queues. They close when this is dropped.
pub struct Outputs {
    queues: Vec<(Sender<Arc<Batch>>, Arc<SinkState>)>,
    /// Held while a batch is queued, so that every sink sees the same order, and ids rise in it.
    ids: Mutex<EventIds>,
    serial: bool,
    depth: usize,
}

impl Outputs {
    pub fn new(config: &Config, with_frames: bool) -> Self {
        // A queued frame holds a decoder's buffer; a queued report is only a few hundred bytes.
        let depth = if with_frames || config.evidence.is_some() { 4 } else { 256 };
        let has_webhook = config.alerts.iter().any(|alert| alert.webhook.is_some());
        let ids = Mutex::new(EventIds::new(
            config.mqtt.is_some()
                || config.serve.is_some()
                || config.store.is_some()
                || has_webhook,
        ));
        Self { queues: Vec::new(), ids, serial: config.serial, depth }
    }

    /// Adds a sink's queue, and returns its receiving end.
    pub fn add(&mut self, state: Arc<SinkState>) -> Receiver<Arc<Batch>> {
        let (queue, queued) = bounded(if state.has_own_queue { 1 } else { self.depth });
        self.queues.push((queue, state));
        queued
    }

    /// Waits while a sink's queue is full.
    pub fn send(&self, mut batch: Batch) {
        // In a serial run, a source gets its slot back only when the sinks are through.
        if !self.serial {
            batch.slots.clear();
        }
        if batch.messages.is_empty() {
            return;
        }
        let mut ids = lock(&self.ids);
        for message in &mut batch.messages {
            if let Message::Result(delivery) = message
                && let Some(delivery) = Arc::get_mut(delivery)
            {
                ids.number(&mut delivery.report);
            }
        }
        let batch = Arc::new(batch);
        // A sink that has failed reports that itself; the others still get every result.
        for (queue, state) in &self.queues {
            let is_full =
                || queue.send_timeout(batch.clone(), TICK).is_err_and(|it| it.is_timeout());
            while !state.is_given_up() && is_full() {}
        }
    }

    pub fn announce(&self, message: Message) {
        self.send(Batch { messages: vec![message], slots: Vec::new() });
    }
}

/// Gives `sink` its messages until the queue closes, and finishes it whatever becomes of that.
pub fn drain(
    queued: Receiver<Arc<Batch>>,
    mut sink: Box<dyn Sink>,
    status: &OutputStatus,
) -> Result<()> {
    let busy = &status.busy;
    let mut next_tick = Instant::now() + TICK;
    // The sources whose skipped frames are not for this sink.
    let (mut unfilled, shows_skipped) = (HashSet::new(), sink.shows_skipped_frames());
    let sent = catch_panic("output", || {
        loop {
            busy.pause();
            let batch = match queued.recv_deadline(next_tick) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                batch => batch.unwrap_or_default(),
            };
            for message in &batch.messages {
                match message {
                    Message::Opened(source) if !source.settings.fill && !shows_skipped => {
                        unfilled.insert(source.id);
                    }
                    Message::Ended(source) => _ = unfilled.remove(source),
                    Message::Result(it)
                        if it.report.inferred == Some(false)
                            && !it.report.lost
                            && unfilled.contains(&it.source) =>
                    {
                        continue;
                    }
                    _ => {}
                }
                busy.beat();
                sink.send(message)?;
            }
            if Instant::now() >= next_tick {
                busy.beat();
                sink.tick()?;
                status.set_problem(sink.problem());
                next_tick = Instant::now() + TICK;
            }
        }
    });
    drop(queued);
    busy.pause();
    sent.and(sink.finish())
}
