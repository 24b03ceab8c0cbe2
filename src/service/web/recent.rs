//! The latest events and alerts, from before a restart too.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::base::clock;
use crate::base::error::{Context, Result};
use crate::base::report::EventKind;
use crate::base::sync::lock;
use crate::service::message::EventMessage;
use crate::sink::{OutputRules, evidence};
use crate::store::file;
use crate::store::review::{Narrowing, PastEvent};

const MOST_SHOWN: usize = 50;
/// Without a store, Review has only these.
const MOST_ALERTS: usize = 10_000;
/// How long the writing of a snapshot or a clip may take.
const WRITING: Duration = Duration::from_secs(20);

pub struct Recent {
    pub events: Latest,
    pub alerts: Latest,
    /// Snapshots and clips, each with the time until which it may not have been written yet.
    awaited: Mutex<VecDeque<(String, Instant)>>,
}

/// Newest first.
pub struct Latest {
    own: Mutex<VecDeque<EventMessage>>,
    earlier: Vec<PastEvent>,
    most: usize,
}

impl Recent {
    /// Starts with those in the store, or else the alerts that have left evidence.
    pub fn open(store: Option<&Path>, folder: Option<&Path>) -> Self {
        let stored = |are_alerts| {
            let warn = |error: &_| log::warn!("{error}; the page may lack earlier events");
            stored(store?, are_alerts).inspect_err(warn).ok()
        };
        let most = if store.is_some() { MOST_SHOWN } else { MOST_ALERTS };
        let files = folder.iter().flat_map(|folder| evidence::recent(folder, most));
        let files = files.map(|(time, on, event)| PastEvent::new(time.as_millisecond(), on, event));
        let latest = |earlier, most| Latest { own: Mutex::default(), earlier, most };
        Self {
            events: latest(stored(false).unwrap_or_default(), MOST_SHOWN),
            alerts: latest(stored(true).unwrap_or_else(|| files.collect()), most),
            awaited: Mutex::default(),
        }
    }

    pub fn record(&self, message: EventMessage, rules: &OutputRules) {
        let (event, now) = (&message.event, Instant::now());
        for path in event.snapshot.iter().chain(&event.clip) {
            let clips = rules.alerts.iter().filter(|it| it.name == *event.name);
            let after = clips.filter_map(|it| Some(it.clip?.after_seconds)).fold(0.0, f64::max);
            let mut awaited = lock(&self.awaited);
            awaited.truncate(MOST_ALERTS);
            awaited.push_front((path.clone(), now + Duration::from_secs_f64(after) + WRITING));
        }
        if event.kind == EventKind::Alert {
            self.alerts.add(message.clone());
        }
        self.events.add(message);
    }

    pub fn awaits(&self, path: &str) -> bool {
        lock(&self.awaited).iter().any(|(own, until)| own == path && Instant::now() < *until)
    }
}

impl Latest {
    fn add(&self, message: EventMessage) {
        let mut own = lock(&self.own);
        own.truncate(self.most - 1);
        own.push_front(message);
    }

    fn dated(&self, most: usize) -> impl Iterator<Item = EventMessage> {
        Vec::from_iter(lock(&self.own).iter().take(most).cloned()).into_iter().map(|it| it.dated())
    }

    pub fn shown(&self) -> Vec<Value> {
        let own = self.dated(MOST_SHOWN).map(|it| json!(it));
        own.chain(self.earlier.iter().map(|it| json!(it))).take(MOST_SHOWN).collect()
    }

    pub fn all(&self) -> Vec<PastEvent> {
        let own = self.dated(self.most).map(|it| {
            let time_ms = clock::read(&it.time).unwrap_or_default();
            PastEvent::new(time_ms, it.source.to_string(), it.event)
        });
        own.chain(self.earlier.iter().cloned()).collect()
    }
}

fn stored(path: &Path, are_alerts: bool) -> Result<Vec<PastEvent>> {
    let Some(store) = file::snapshot(path)? else { return Ok(Vec::new()) };
    Narrowing::latest(MOST_SHOWN).events(&store, are_alerts).context(path.display())
}
