//! Events, totals and this machine's status, published to an MQTT broker.

mod broker;
mod outbox;
mod publisher;
mod topics;

use std::sync::Arc;

pub use outbox::{Outbox, Tally};

use super::notice::Notices;
use super::worker::Worker;
use crate::config::MqttConfig;
use crate::error::{Error, Result};
use crate::sink::{Audience, Delivery, Sink};

const DEFAULT_MAX_QUEUED_EVENTS: usize = 10_000;

/// Queues events for the publisher's thread.
pub struct Mqtt {
    outbox: Arc<Outbox>,
    notices: Notices,
    worker: Worker,
}

impl Mqtt {
    /// Checks the settings. The broker need not be there yet.
    pub fn open(config: &MqttConfig, audience: &Audience) -> Result<Self> {
        let limit = config.max_queued_events.unwrap_or(DEFAULT_MAX_QUEUED_EVENTS);
        if !(1..=10_000_000).contains(&limit) {
            return Err(Error::usage("mqtt: max_queued_events must be from 1 to 10,000,000"));
        }
        let outbox = Arc::new(Outbox::new(limit));
        let publisher = publisher::Publisher::new(
            broker::options(config)?,
            topics::Topics::new(config, audience.sources.len())?,
            outbox.clone(),
            audience.sources.iter().map(|source| source.stats.clone()).collect(),
        );
        let worker = Worker::spawn("mqtt", |closing| publisher.run(closing))?;
        Ok(Self { outbox, notices: Notices::new(), worker })
    }

    pub fn outbox(&self) -> Arc<Outbox> {
        self.outbox.clone()
    }
}

impl Sink for Mqtt {
    fn write(&mut self, delivery: &Arc<Delivery>) -> Result<()> {
        self.notices.of(delivery).for_each(|notice| self.outbox.push(notice));
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.worker.finish()?;
        let tally = self.outbox.tally();
        let lost = tally.lost + tally.queued;
        if lost > 0 {
            log::warn!("mqtt: {lost} of {} events did not reach the broker", lost + tally.sent);
        }
        Ok(())
    }
}
