//! What the server knows of the run: each source's recent pace, its preview, and the last events.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prometheus::{Histogram, HistogramVec};
use serde_json::{Value, json};

use super::metrics;
use super::preview::{Budget, Preview};
use crate::config::Config;
use crate::error::Result;
use crate::report::rounded;
use crate::service::mqtt::Outbox;
use crate::service::notice::Notice;
use crate::sink::{Audience, Delivery};
use crate::sync::lock;
use crate::telemetry::{SourceState, SourceStats};

const RECENT_EVENTS: usize = 50;
const READING_EVERY: Duration = Duration::from_millis(500);
/// The page's rate and latency are means over this many readings.
const READINGS: usize = 10;

pub struct Board {
    sources: Vec<Source>,
    latencies: HistogramVec,
    /// Newest first.
    events: Mutex<VecDeque<Notice>>,
    outbox: Option<Arc<Outbox>>,
}

struct Source {
    stats: Arc<SourceStats>,
    preview: Arc<Preview>,
    latency: Histogram,
    readings: Mutex<VecDeque<Reading>>,
}

/// A source's running sums at one moment.
#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    frames: u64,
    latency_seconds: f64,
}

impl Board {
    pub fn new(config: &Config, audience: &Audience, outbox: Option<Arc<Outbox>>) -> Result<Self> {
        let (latencies, budget) = (metrics::latencies()?, Arc::new(Budget::new()));
        let sources = audience.sources.iter().map(|source| Source {
            stats: source.stats.clone(),
            preview: Arc::new(Preview::new(config, source.stats.clone(), budget.clone())),
            latency: latencies.with_label_values(&[&*source.stats.name]),
            readings: Mutex::default(),
        });
        Ok(Self { sources: sources.collect(), latencies, events: Mutex::default(), outbox })
    }

    pub fn record(&self, delivery: &Arc<Delivery>) {
        let source = &self.sources[delivery.source];
        source.latency.observe(delivery.report.latency_ms / 1e3);
        source.preview.offer(delivery);
    }

    pub fn post(&self, notice: Notice) {
        let mut events = lock(&self.events);
        events.truncate(RECENT_EVENTS - 1);
        events.push_front(notice);
    }

    pub fn take_readings(&self) {
        for source in &self.sources {
            let mut readings = lock(&source.readings);
            if readings.front().is_some_and(|last| last.at.elapsed() < READING_EVERY) {
                return;
            }
            readings.truncate(READINGS - 1);
            readings.push_front(source.reading());
        }
    }

    pub fn preview(&self, source: &str) -> Option<&Arc<Preview>> {
        self.sources.iter().find(|found| &*found.stats.name == source).map(|found| &found.preview)
    }

    /// Everything on the page but the pictures.
    pub fn state(&self) -> Value {
        json!({
            "sources": self.sources.iter().map(Source::state).collect::<Vec<_>>(),
            "events": *lock(&self.events),
            "mqtt": self.outbox.as_ref().map(|outbox| outbox.tally()),
        })
    }

    /// How many sources are running or have reached their end, and how many there are.
    pub fn health(&self) -> (usize, usize) {
        let well = |source: &&Source| {
            matches!(source.stats.status().state, SourceState::Running | SourceState::Ended)
        };
        (self.sources.iter().filter(well).count(), self.sources.len())
    }

    pub fn metrics(&self) -> prometheus::Result<String> {
        let sources = self.sources.iter().map(|source| &*source.stats);
        metrics::render(sources, &self.latencies, self.outbox.as_ref().map(|outbox| outbox.tally()))
    }
}

impl Source {
    fn reading(&self) -> Reading {
        let (frames, sum) = (self.latency.get_sample_count(), self.latency.get_sample_sum());
        Reading { at: Instant::now(), frames, latency_seconds: sum }
    }

    fn state(&self) -> Value {
        let then = lock(&self.readings).back().copied();
        let (now, status) = (self.reading(), self.stats.status().clone());
        let then = then.unwrap_or(now);
        let frames = (now.frames - then.frames) as f64;
        let latency_ms = (now.latency_seconds - then.latency_seconds) * 1e3 / frames;
        let summary = self.stats.summary();
        json!({
            "name": summary.name,
            "state": status.state,
            "error": status.error,
            "fps": rounded(frames / (now.at - then.at).as_secs_f64().max(1e-3), 1),
            "latency_ms": (frames > 0.0).then(|| rounded(latency_ms, 1)),
            "dropped": summary.dropped,
            "reconnects": summary.reconnects,
            "counts": summary.counts,
        })
    }
}
