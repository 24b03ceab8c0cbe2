//! Posts alerts to their webhooks. A URL is often its own password, so messages name the alert, and
//! the store keeps none.

mod client;
mod queues;

use std::sync::Arc;
use std::time::Instant;

use url::Url;

use super::message::EventMessage;
use crate::base::error::Result;
use crate::base::report::EventKind;
use crate::base::sync::Stop;
use crate::config::Config;
use crate::sink::{Message, Sink, SourceId};
use crate::store::{Store, Unsent};
use queues::{MAX_QUEUED, Queues};

pub struct Webhooks {
    config: Arc<Config>,
    queues: Arc<Queues>,
    unsent: Option<Unsent>,
    cameras: Vec<SourceId>,
    /// The run's.
    stop: Stop,
}

impl Webhooks {
    /// Starts with the alerts that earlier runs have left. Those that `config` has no webhook for
    /// stay in the store.
    pub fn open(config: &Config, store: Option<&Store>, stop: &Stop) -> Result<Self> {
        let unsent = store.map(|store| Unsent::new(store, "webhook"));
        let (config, queues) = (Arc::new(config.clone()), Queues::new(unsent.clone()));
        let hooks = Self { config, queues, unsent, cameras: Vec::new(), stop: stop.clone() };
        if let Some(unsent) = &hooks.unsent {
            for message in EventMessage::kept_in(unsent, 0, MAX_QUEUED)? {
                if let Some(url) = url_of(&hooks.config, &message) {
                    hooks.queues.push(url, message, None)?;
                }
            }
        }
        Ok(hooks)
    }
}

/// A config's URLs have been checked.
fn url_of(config: &Config, message: &EventMessage) -> Option<Url> {
    let mut alerts = config.alerts_on(&message.source);
    alerts.find(|alert| *alert.name == *message.event.name)?.webhook_url().ok()?
}

impl Sink for Webhooks {
    fn name(&self) -> &'static str {
        "webhooks"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Opened(source) if source.live => self.cameras.push(source.id),
            Message::Ended(source) => self.cameras.retain(|camera| camera != source),
            Message::Result(delivery) if !delivery.report.events.is_empty() => {
                let all = EventMessage::all_in(delivery, self.cameras.contains(&delivery.source));
                for message in all.filter(|message| message.event.kind == EventKind::Alert) {
                    if let Some(url) = url_of(&self.config, &message) {
                        let message = message.kept(self.unsent.as_ref());
                        self.queues.push(url, message, Some(Instant::now()))?;
                    }
                }
            }
            Message::Changed(config) => {
                self.config = config.clone();
                let urls = config.alerts.iter().filter_map(|alert| alert.webhook_url().ok()?);
                let urls = Vec::from_iter(urls);
                // An alert that was renamed has no webhook of its own, but its address may remain.
                self.queues.redirect(|old, message| {
                    url_of(config, message).or_else(|| urls.contains(old).then(|| old.clone()))
                })?;
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.queues.last_call(&self.stop);
        Ok(())
    }
}

impl Drop for Webhooks {
    fn drop(&mut self) {
        self.queues.close();
    }
}
