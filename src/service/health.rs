//! Whether results are really coming, judged once for the page, `/healthz`, metrics and MQTT.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::base::sync::lock;
use crate::telemetry::{OutputHealth, SourceState, SourceStats};

/// An output is blocked once one write has taken this long.
const BLOCKED_AFTER: Duration = Duration::from_secs(3);
/// A source is stalled after three of its usual gaps between results, kept within these bounds.
const STALLED_AFTER: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(60)];

/// A sentence that names the output which is blocked, if one is.
pub fn blocked_output(outputs: &OutputHealth) -> Option<String> {
    let (name, time) = outputs.slowest().filter(|&(_, time)| time >= BLOCKED_AFTER)?;
    Some(format!("{name} has been blocked for {} s", time.as_secs()))
}

/// A source's state as the outside is told it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    /// It says that it is running, but its results do not arrive.
    Stalled,
    #[serde(untagged)]
    Reported(SourceState),
}

/// Holds what a source says of itself against the results that arrive.
pub struct SourceHealth {
    pub stats: Arc<SourceStats>,
    results: Mutex<ResultTimes>,
}

struct ResultTimes {
    last: Instant,
    /// The longest recent gap, as results may come in bursts.
    usual_gap: Duration,
    /// How many frames were left out on purpose, and when that number was seen to change.
    skipped: (u64, Instant),
}

impl ResultTimes {
    fn new() -> Self {
        let now = Instant::now();
        Self { last: now, usual_gap: Duration::ZERO, skipped: (0, now) }
    }

    fn record(&mut self, now: Instant) {
        self.usual_gap = (self.usual_gap * 9 / 10).max(now - self.last).min(STALLED_AFTER[1]);
        self.last = now;
    }

    /// A source that is skipping frames is given the longest time.
    fn is_overdue(&mut self, now: Instant, skipped: u64) -> bool {
        if skipped != self.skipped.0 {
            self.skipped = (skipped, now);
        }
        let [least, most] = STALLED_AFTER;
        let is_skipping = now - self.skipped.1 < least;
        now - self.last > if is_skipping { most } else { (self.usual_gap * 3).clamp(least, most) }
    }
}

impl SourceHealth {
    pub fn new(stats: Arc<SourceStats>) -> Self {
        Self { stats, results: Mutex::new(ResultTimes::new()) }
    }

    pub fn record_result(&self) {
        lock(&self.results).record(Instant::now());
    }

    /// The time since the last result, or else since the source was added.
    pub fn silence(&self) -> Duration {
        lock(&self.results).last.elapsed()
    }

    /// The longest recent time between two results.
    pub fn usual_gap(&self) -> Duration {
        lock(&self.results).usual_gap
    }

    pub fn activity(&self) -> Activity {
        let skipped = self.stats.skipped.load(Relaxed);
        let overdue = lock(&self.results).is_overdue(Instant::now(), skipped);
        match self.stats.status().state {
            SourceState::Running if overdue => Activity::Stalled,
            state => Activity::Reported(state),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_source_is_given_longer_and_an_outage_is_soon_forgotten() {
        let mut times = ResultTimes::new();
        let mut overdue_after = |results: usize, gap_ms: u64| {
            (0..results).for_each(|_| times.record(times.last + Duration::from_millis(gap_ms)));
            (0..).find(|&s| times.is_overdue(times.last + Duration::from_secs(s), 0)).unwrap()
        };
        assert_eq!(overdue_after(10, 40), 6);
        assert_eq!(overdue_after(3, 10_000), 31);
        assert_eq!(overdue_after(1, 3_600_000), 61);
        assert_eq!(overdue_after(50, 40), 6);
    }

    #[test]
    fn a_source_is_not_stalled_between_two_keyframes() {
        let mut times = ResultTimes::new();
        let mut is_overdue =
            |second, skipped| times.is_overdue(times.last + Duration::from_secs(second), skipped);
        assert!((1..20).all(|second| !is_overdue(second, second * 30)));
        assert!(is_overdue(25, 19 * 30) && is_overdue(61, 61 * 30));
    }
}
