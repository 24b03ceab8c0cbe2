//! An event apart from its frame's results, as MQTT, webhooks and the live page get it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::clock;
use crate::base::error::{Context, Result};
use crate::base::report::{Event, EventKind, FORMAT_VERSION, InOut};
use crate::sink::{Delivery, evidence};
use crate::store::{Letter, Unsent};

/// An event, with where and when it happened.
#[derive(Clone, Serialize, Deserialize)]
pub struct EventMessage {
    v: u32,
    pub source: Arc<str>,
    pub frame: u64,
    pts_ms: f64,
    pub time: String,
    #[serde(flatten)]
    pub event: Event,
    /// The line's or zone's totals after this frame, so that a lost event loses no count.
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<InOut>,
    /// Its time, if a step of the clock would move that.
    #[serde(skip)]
    steady_ms: Option<i64>,
    /// Its number among the store's unsent messages.
    #[serde(skip)]
    pub letter: i64,
}

impl EventMessage {
    pub fn all_in(delivery: &Delivery, is_live: bool) -> impl Iterator<Item = Self> {
        let Delivery { report, counts, .. } = delivery;
        let made = || report.made.map(|time| humantime::format_rfc3339_millis(time).to_string());
        let steady = move |time| clock::read(time).filter(|_| is_live).map(clock::steady);
        report.events.iter().map(move |event| Self {
            v: FORMAT_VERSION,
            source: report.source.clone(),
            frame: report.frame,
            pts_ms: report.pts_ms,
            time: report.time.clone().or_else(made).unwrap_or_else(|| clock::format(clock::now())),
            event: event.clone(),
            total: (event.kind != EventKind::Alert)
                .then(|| counts.get(&event.name).map(|count| count.total).unwrap_or_default()),
            steady_ms: report.time.as_deref().and_then(steady),
            letter: 0,
        })
    }

    /// As it is to be sent: with its true time, also if the clock was set while it waited.
    pub fn dated(&self) -> Self {
        let mut message = self.clone();
        self.steady_ms.inspect(|steady_ms| message.move_to(*steady_ms + clock::steps()));
        message
    }

    fn move_to(&mut self, time_ms: i64) {
        self.time = clock::format(time_ms);
        for path in self.event.snapshot.iter_mut().chain(&mut self.event.clip) {
            *path = evidence::retime(path, time_ms);
        }
    }

    /// Has the store keep it until it is [forgotten](Self::forget).
    pub fn kept(self, unsent: Option<&Unsent>) -> Self {
        let Some(unsent) = unsent else { return self };
        let json = serde_json::to_string(&self).expect("its keys are text");
        let is_steady = self.steady_ms.is_some();
        Self { letter: unsent.add(Letter { json, time_ms: self.steady_ms, is_steady }), ..self }
    }

    pub fn forget(&self, unsent: Option<&Unsent>) {
        unsent.inspect(|unsent| unsent.remove(self.letter));
    }

    /// Up to `most` of the messages that were kept after `letter`, in any run.
    pub fn kept_in(unsent: &Unsent, letter: i64, most: usize) -> Result<Vec<Self>> {
        let read = |(letter, Letter { json, time_ms, is_steady })| {
            let subject = || format!("the store's unsent message {letter}");
            let mut message = Self { letter, ..serde_json::from_str(&json).with_context(subject)? };
            match time_ms {
                Some(time_ms) if !is_steady => message.move_to(time_ms),
                steady_ms => message.steady_ms = steady_ms,
            }
            Ok(message)
        };
        unsent.after(letter, most)?.into_iter().map(read).collect()
    }

    #[cfg(test)]
    pub fn sample(frame: u64) -> Self {
        let message = serde_json::json!({
            "v": 1, "source": "door", "frame": frame, "pts_ms": 0, "time": "2026-03-02T08:00:00.000Z",
            "type": "alert", "name": "late", "track": 1, "label": "person",
        });
        serde_json::from_value(message).unwrap()
    }
}
