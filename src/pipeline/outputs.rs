//! Passes the stages' messages to every sink, each on its own thread.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::event_ids::EventIds;
use super::stage::Batch;
use crate::base::error::Result;
use crate::base::sync::{catch_panic, lock};
use crate::config::Config;
use crate::sink::{Message, Sink};
use crate::telemetry::Heartbeat;

const TICK: Duration = Duration::from_millis(250);

/// The sinks' queues. They close when this is dropped.
pub struct Outputs {
    queues: Vec<Sender<Arc<Batch>>>,
    /// Held while a batch is queued, so that every sink sees the same order, and ids rise in it.
    ids: Mutex<EventIds>,
    serial: bool,
}

impl Outputs {
    /// With the receiving end of each of `sinks`' queues.
    pub fn new(config: &Config, sinks: &[Box<dyn Sink>]) -> (Self, Vec<Receiver<Arc<Batch>>>) {
        // A queued frame holds a decoder's buffer; a queued report is only a few hundred bytes.
        let depth = if sinks.iter().any(|sink| sink.wants_frames()) { 4 } else { 256 };
        let (queues, queued) = sinks.iter().map(|_| bounded(depth)).unzip();
        let ids = Mutex::new(EventIds::new(config.mqtt.is_some() || config.serve.is_some()));
        (Self { queues, ids, serial: config.serial }, queued)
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
        self.queues.iter().for_each(|queue| drop(queue.send(batch.clone())));
    }

    pub fn announce(&self, message: Message) {
        self.send(Batch { messages: vec![message], slots: Vec::new() });
    }
}

/// Gives `sink` its messages until the queue closes, and finishes it whatever becomes of that.
pub fn drain(
    queued: Receiver<Arc<Batch>>,
    mut sink: Box<dyn Sink>,
    busy: &Heartbeat,
) -> Result<()> {
    let mut next_tick = Instant::now() + TICK;
    let sent = catch_panic("output", || {
        loop {
            busy.pause();
            let batch = match queued.recv_deadline(next_tick) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                batch => batch.unwrap_or_default(),
            };
            for message in &batch.messages {
                busy.beat();
                sink.send(message)?;
            }
            if Instant::now() >= next_tick {
                busy.beat();
                sink.tick()?;
                next_tick = Instant::now() + TICK;
            }
        }
    });
    drop(queued);
    busy.pause();
    sent.and(sink.finish())
}
