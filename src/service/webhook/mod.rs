//! Posts alerts to their webhooks. A URL is often its own password, so messages name the alert, and
//! the store keeps none.

mod client;
mod queues;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use url::Url;

use super::message::EventMessage;
use crate::base::error::Result;
use crate::base::report::EventKind;
use crate::base::sync::Stop;
use crate::config::AlertConfig;
use crate::sink::{Message, Sink};
use crate::store::{Store, Unsent};
use queues::{MAX_QUEUED, Queues};

pub struct Webhooks {
    urls: Urls,
    queues: Arc<Queues>,
    unsent: Option<Unsent>,
    /// The run's.
    stop: Stop,
}

impl Webhooks {
    /// Starts with the alerts that earlier runs have left. Those that `alerts` have no webhook for
    /// stay in the store.
    pub fn open(alerts: &[AlertConfig], store: Option<&Store>, stop: &Stop) -> Result<Self> {
        let unsent = store.map(|store| Unsent::new(store, "webhook"));
        let (urls, queues) = (Urls::new(alerts), Queues::new(unsent.clone()));
        let hooks = Self { urls, queues, unsent, stop: stop.clone() };
        if let Some(unsent) = &hooks.unsent {
            for message in EventMessage::kept_in(unsent, 0, MAX_QUEUED)? {
                if let Some(url) = hooks.urls.of(&message) {
                    hooks.queues.push(url, message, None)?;
                }
            }
        }
        Ok(hooks)
    }
}

/// By an alert's name, each source that it is limited to and its webhook there.
struct Urls(HashMap<String, Vec<(Option<String>, Url)>>);

impl Urls {
    /// A config's URLs have been checked.
    fn new(alerts: &[AlertConfig]) -> Self {
        let mut urls = HashMap::<_, Vec<_>>::new();
        for alert in alerts {
            if let Ok(Some(url)) = alert.webhook_url() {
                urls.entry(alert.name.clone()).or_default().push((alert.source.clone(), url));
            }
        }
        Self(urls)
    }

    fn of(&self, message: &EventMessage) -> Option<Url> {
        let mut urls = self.0.get(&*message.event.name)?.iter();
        let is_its = |source: &String| **source == *message.source;
        urls.find(|(source, _)| source.as_ref().is_none_or(is_its)).map(|(_, url)| url.clone())
    }

    fn has(&self, url: &Url) -> bool {
        self.0.values().flatten().any(|(_, known)| known == url)
    }
}

impl Sink for Webhooks {
    fn name(&self) -> &'static str {
        "webhooks"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Result(delivery) if !delivery.report.events.is_empty() => {
                let all = EventMessage::all_in(delivery, delivery.is_live);
                for message in all.filter(|message| message.event.kind == EventKind::Alert) {
                    if let Some(url) = self.urls.of(&message) {
                        let message = message.kept(self.unsent.as_ref());
                        self.queues.push(url, message, Some(Instant::now()))?;
                    }
                }
            }
            Message::Changed(config) => {
                self.urls = Urls::new(&config.alerts);
                // An alert that was renamed has no webhook of its own, but its address may remain.
                self.queues.redirect(|old, message| {
                    self.urls.of(message).or_else(|| self.urls.has(old).then(|| old.clone()))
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
