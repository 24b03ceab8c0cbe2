//! The latest alerts, from before a restart too.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::base::report::EventKind;
use crate::base::sync::lock;
use crate::service::message::EventMessage;
use crate::sink::evidence;
use crate::store::{StoredAlert, recent_alerts};

const MAX_ALERTS: usize = 50;

/// Newest first.
pub struct RecentAlerts {
    raised: Mutex<VecDeque<EventMessage>>,
    earlier: Vec<StoredAlert>,
}

impl RecentAlerts {
    /// Starts with those in the store, or else those that have left evidence.
    pub fn open(store: Option<&Path>, folder: Option<&Path>) -> Self {
        let stored = store.and_then(|store| {
            let warn = |error: &_| log::warn!("{error}; the page may lack earlier alerts");
            recent_alerts(store, MAX_ALERTS).inspect_err(warn).ok()
        });
        let of_file = |(time, source, event): (jiff::Timestamp, _, _)| StoredAlert {
            time: time.to_string(),
            source,
            event,
        };
        let files = folder.iter().flat_map(|folder| evidence::recent(folder, MAX_ALERTS));
        let earlier = stored.unwrap_or_else(|| files.map(of_file).collect());
        Self { raised: Mutex::default(), earlier }
    }

    pub fn record(&self, message: &EventMessage) {
        if message.event.kind == EventKind::Alert {
            let mut alerts = lock(&self.raised);
            alerts.truncate(MAX_ALERTS - 1);
            alerts.push_front(message.clone());
        }
    }

    pub fn list(&self) -> Vec<Value> {
        let raised = lock(&self.raised).clone().into_iter().map(|alert| json!(alert.dated()));
        raised.chain(self.earlier.iter().map(|alert| json!(alert))).take(MAX_ALERTS).collect()
    }
}
