//! Events, totals and this machine's status, published to an MQTT broker.

mod broker;
mod home_assistant;
mod outbox;
mod publisher;
mod snapshot;
mod topics;
mod totals;

use std::collections::BTreeSet;
use std::sync::Arc;

use home_assistant::{Discovery, HomeAssistant};
pub use outbox::{Outbox, QueueStats};
use publisher::Publisher;
pub use topics::Topics;
use totals::RetainedTotals;

use super::health::SourceHealth;
use super::message::EventMessage;
use super::thread::ServiceThread;
use crate::base::error::{Result, require};
use crate::base::sync::Stop;
use crate::config::MqttConfig;
use crate::sink::{Delivery, Message, OutputRules, Sink, SourceId, SourceInfo};
use crate::store::{Store, Unsent};

const DEFAULT_MAX_QUEUED_EVENTS: usize = 10_000;

/// Queues events for the publisher's thread.
pub struct MqttSink {
    pub outbox: Arc<Outbox>,
    totals: Arc<RetainedTotals>,
    home_assistant: Option<HomeAssistant>,
    /// The live sources, and the others.
    cameras: BTreeSet<SourceId>,
    files: BTreeSet<SourceId>,
    /// Whether the end must wait for the broker. A file's events may outlast the file.
    has_had_file: bool,
    stop: Stop,
    thread: ServiceThread,
}

impl MqttSink {
    /// Checks the settings. The broker need not be there yet.
    pub fn open(
        config: &MqttConfig,
        rules: OutputRules,
        sources: &[Arc<SourceInfo>],
        store: Option<&Store>,
        stop: &Stop,
    ) -> Result<Self> {
        let limit = config.max_queued_events.unwrap_or(DEFAULT_MAX_QUEUED_EVENTS);
        let is_in_range = (1..=10_000_000).contains(&limit);
        require(is_in_range, "mqtt: max_queued_events must be from 1 to 10,000,000")?;
        let (options, topics) = (broker::options(config)?, Arc::new(Topics::new(config)?));
        topics.check_room_for(sources.len())?;
        let outbox = Arc::new(Outbox::new(limit, store.map(|store| Unsent::new(store, "mqtt")))?);
        let totals = Arc::<RetainedTotals>::default();
        let discovery = Arc::<Discovery>::default();
        let home_assistant = (config.home_assistant)
            .then(|| HomeAssistant::new(rules, topics.clone(), discovery.clone()));
        let publisher = {
            let (outbox, totals, snapshots) = (outbox.clone(), totals.clone(), Default::default());
            Publisher { options, topics, outbox, totals, discovery, snapshots }
        };
        let mut sink = Self {
            outbox,
            totals,
            home_assistant,
            cameras: BTreeSet::new(),
            files: BTreeSet::new(),
            has_had_file: false,
            stop: stop.clone(),
            thread: ServiceThread::spawn("mqtt", |shutdown| publisher.run(shutdown))?,
        };
        sources.iter().for_each(|source| sink.add_source(source));
        Ok(sink)
    }

    fn add_source(&mut self, source: &SourceInfo) {
        let alike = if source.live { &mut self.cameras } else { &mut self.files };
        if alike.insert(source.id) {
            self.has_had_file |= !source.live;
            self.totals.add(source.id.0, SourceHealth::new(source.stats.clone()));
        }
    }

    /// Its queued events are still sent, and its retained totals are marked as ended.
    fn remove_source(&mut self, id: SourceId) {
        self.cameras.remove(&id);
        self.files.remove(&id);
        self.totals.end(id.0);
    }

    /// Files wait for a slow broker. Beside a camera, which would wait too, the queue grows instead.
    fn queue_events(&self, delivery: &Delivery) {
        if !delivery.report.lost {
            self.totals.record_result(delivery.source.0);
        }
        for message in EventMessage::all_in(delivery, delivery.is_live) {
            if self.cameras.is_empty() && !self.outbox.has_store() {
                self.outbox.wait_for_fewer_than(self.outbox.limit, &self.stop);
            }
            self.outbox.push(message, !self.files.is_empty());
        }
    }
}

impl Sink for MqttSink {
    fn name(&self) -> &'static str {
        "MQTT"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        if let Some(home_assistant) = &mut self.home_assistant {
            home_assistant.follow(message);
        }
        match message {
            Message::Opened(source) => self.add_source(source),
            Message::Result(delivery) => self.queue_events(delivery),
            Message::Removed(source) => self.remove_source(*source),
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        if self.has_had_file {
            self.outbox.wait_for_fewer_than(1, &self.stop);
        }
        self.thread.finish()?;
        let queue = self.outbox.stats();
        let lost = queue.lost + queue.queued;
        if lost > 0 {
            let (all, is_kept) = (lost + queue.sent, self.outbox.has_store());
            let kept = if is_kept { "; the store keeps them for the next run" } else { "" };
            log::warn!("mqtt: {lost} of {all} events did not reach the broker{kept}");
        }
        Ok(())
    }
}
