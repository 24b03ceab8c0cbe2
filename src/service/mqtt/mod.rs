//! Events, totals and this machine's status, published to an MQTT broker.

mod broker;
mod outbox;
mod publisher;
mod topics;
mod totals;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use outbox::{Outbox, QueueStats};
use topics::Topics;
use totals::RetainedTotals;

use super::health::SourceHealth;
use super::message::EventMessage;
use super::thread::ServiceThread;
use crate::config::MqttConfig;
use crate::error::{Error, Result};
use crate::sink::{Audience, Delivery, Sink, SourceInfo};
use crate::sync::Stop;
use crate::telemetry::OutputHealth;

const DEFAULT_MAX_QUEUED_EVENTS: usize = 10_000;

/// Queues events for the publisher's thread.
pub struct MqttSink {
    outbox: Arc<Outbox>,
    topics: Arc<Topics>,
    totals: Arc<RetainedTotals>,
    /// The numbers of the live sources, and of the others.
    cameras: BTreeSet<usize>,
    files: BTreeSet<usize>,
    /// Whether the end must wait for the broker. A file's events may outlast the file.
    has_had_file: bool,
    outputs: OutputHealth,
    stop: Stop,
    /// From when a raised `stop` is the end of the run's `duration`, and no interrupt.
    planned_end: Option<Instant>,
    thread: ServiceThread,
}

impl MqttSink {
    /// Checks the settings. The broker need not be there yet.
    pub fn open(config: &MqttConfig, duration: Option<f64>, audience: &Audience) -> Result<Self> {
        let limit = config.max_queued_events.unwrap_or(DEFAULT_MAX_QUEUED_EVENTS);
        if !(1..=10_000_000).contains(&limit) {
            return Err(Error::usage("mqtt: max_queued_events must be from 1 to 10,000,000"));
        }
        let (options, topics) = (broker::options(config)?, Arc::new(Topics::new(config)?));
        topics.check_room_for(audience.sources.len())?;
        let (outbox, totals) = (Arc::new(Outbox::new(limit)), Arc::<RetainedTotals>::default());
        let publisher =
            publisher::Publisher::new(options, topics.clone(), outbox.clone(), totals.clone());
        let duration = duration.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let mut sink = Self {
            outbox,
            topics,
            totals,
            cameras: BTreeSet::new(),
            files: BTreeSet::new(),
            has_had_file: false,
            outputs: audience.outputs.clone(),
            stop: audience.stop.clone(),
            planned_end: duration.and_then(|duration| Instant::now().checked_add(duration)),
            thread: ServiceThread::spawn("mqtt", |shutdown| publisher.run(shutdown))?,
        };
        for (number, source) in audience.sources.iter().enumerate() {
            sink.add_source(number, source)?;
        }
        Ok(sink)
    }

    /// `number` is the source's in [`Delivery::source`].
    pub fn add_source(&mut self, number: usize, source: &SourceInfo) -> Result<()> {
        self.topics.check_room_for(self.cameras.len() + self.files.len() + 1)?;
        if source.live { &mut self.cameras } else { &mut self.files }.insert(number);
        self.has_had_file |= !source.live;
        self.totals.add(number, SourceHealth::new(source.stats.clone(), self.outputs.clone()));
        Ok(())
    }

    /// Its queued events are still sent, and its retained totals are marked as ended.
    #[allow(dead_code, reason = "a run's sources do not change yet")]
    pub fn remove_source(&mut self, number: usize) {
        self.cameras.remove(&number);
        self.files.remove(&number);
        self.totals.end(number);
    }

    pub fn outbox(&self) -> Arc<Outbox> {
        self.outbox.clone()
    }
}

impl Sink for MqttSink {
    fn name(&self) -> &'static str {
        "MQTT"
    }

    /// Files wait for a slow broker. Beside a camera, which would wait too, the queue grows instead.
    fn write(&mut self, delivery: &Arc<Delivery>) -> Result<()> {
        if !delivery.report.lost {
            self.totals.record_result(delivery.source);
        }
        for message in EventMessage::all_in(delivery) {
            if self.cameras.is_empty() {
                self.outbox.wait_for_room(|| self.stop.is_raised());
            }
            self.outbox.push(message, !self.files.is_empty());
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let planned = self.planned_end.is_some_and(|end| Instant::now() >= end);
        if self.has_had_file {
            self.outbox.wait_until_empty(|| self.stop.is_raised() && !planned);
        }
        self.thread.finish()?;
        let queue = self.outbox.stats();
        let lost = queue.lost + queue.queued;
        if lost > 0 {
            log::warn!("mqtt: {lost} of {} events did not reach the broker", lost + queue.sent);
        }
        Ok(())
    }
}
