//! What the server knows of one source: its health, rate and preview.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prometheus::Histogram;
use serde_json::{Value, json};

use super::metrics;
use super::preview::{Preview, RateLimiter};
use crate::base::clock;
use crate::base::error::Result;
use crate::base::report::rounded;
use crate::base::sync::lock;
use crate::service::health::{Activity, SourceHealth};
use crate::sink::{Delivery, OutputRules, SourceInfo};
use crate::telemetry::{DropReason, SourceState};

const SAMPLE_EVERY: Duration = Duration::from_millis(500);
/// The page's rate and latency are means over this many samples.
const SAMPLES: usize = 10;

pub struct SourceView {
    number: usize,
    started_ms: i64,
    pub is_live: bool,
    pub health: SourceHealth,
    pub preview: Arc<Preview>,
    pub latency: Histogram,
    samples: Mutex<VecDeque<RateSample>>,
}

/// A source's running sums at one moment.
#[derive(Clone, Copy)]
struct RateSample {
    at: Instant,
    frames: u64,
    dropped: u64,
    latency_seconds: f64,
}

impl SourceView {
    pub fn new(info: &SourceInfo, rules: &OutputRules, limiter: Arc<RateLimiter>) -> Result<Self> {
        Ok(Self {
            number: info.id.0,
            started_ms: clock::now(),
            is_live: info.live,
            health: SourceHealth::new(info.stats.clone()),
            preview: Arc::new(Preview::new(rules, info, limiter)),
            latency: metrics::latency_histogram(&info.stats.name)?,
            samples: Mutex::default(),
        })
    }

    pub fn record(&self, delivery: &Arc<Delivery>) {
        if !delivery.report.lost {
            self.health.record_result();
            self.preview.offer(delivery);
            if delivery.report.is_inferred() {
                self.latency.observe(delivery.report.latency_ms / 1e3);
            }
        }
    }

    pub fn sample_rate(&self) {
        // Skipped frames are noticed only as it is judged.
        self.health.activity();
        let mut samples = lock(&self.samples);
        if samples.front().is_none_or(|last| last.at.elapsed() >= SAMPLE_EVERY) {
            samples.truncate(SAMPLES - 1);
            samples.push_front(self.sample());
        }
    }

    fn sample(&self) -> RateSample {
        let (frames, sum) = (self.latency.get_sample_count(), self.latency.get_sample_sum());
        let dropped = DropReason::ALL.map(|reason| self.health.stats.dropped(reason)).iter().sum();
        RateSample { at: Instant::now(), frames, dropped, latency_seconds: sum }
    }

    pub fn state(&self, rules: &OutputRules) -> Value {
        let activity = self.health.activity();
        let running = activity == Activity::Reported(SourceState::Running);
        let then = lock(&self.samples).back().copied().filter(|_| running);
        let now = self.sample();
        let then = then.unwrap_or(now);
        let frames = (now.frames - then.frames) as f64;
        let latency_ms = (now.latency_seconds - then.latency_seconds) * 1e3 / frames;
        let dropped = now.dropped.saturating_sub(then.dropped) as f64;
        let summary = self.health.stats.summary();
        let error = self.health.stats.status().error.clone();
        let lines = rules.on(&summary.name).lines.into_iter();
        let directions = lines.filter_map(|line| Some((line.name, line.directions?)));
        json!({
            "id": self.number,
            "name": summary.name,
            "state": activity,
            "error": error,
            "result_age_ms": self.health.silence().as_millis() as u64,
            "fps": rounded(frames / (now.at - then.at).as_secs_f64().max(1e-3), 1),
            "latency_ms": (frames > 0.0).then(|| rounded(latency_ms, 1)),
            "dropped": summary.dropped,
            "dropped_share": rounded(dropped / (dropped + frames).max(1.0), 2),
            "skipped": summary.skipped,
            "deferred_crops": summary.deferred_crops,
            "reconnects": summary.reconnects,
            "directions": BTreeMap::from_iter(directions),
            "live": self.is_live,
            "started": self.started_ms,
            "result_gap_ms": self.health.usual_gap().as_millis() as u64,
            "counts": summary.counts,
        })
    }
}
