//! Whether results are really coming, judged once for the page, `/healthz`, metrics and MQTT.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::base::sync::lock;
use crate::telemetry::{OutputHealth, SourceState, SourceStats};

/// An output is blocked once one write has taken this long.
const BLOCKED_AFTER: Duration = Duration::from_secs(3);
/// A source is stalled after three of its usual gaps between results, kept within these bounds.
const STALLED_AFTER: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(60)];

/// A sentence that names the output which holds up the results, if one does.
pub fn blocked_output(outputs: &OutputHealth) -> Option<String> {
    let (name, time) = outputs.slowest().filter(|&(_, time)| time >= BLOCKED_AFTER)?;
    Some(format!("No results are coming: {name} has been blocked for {} s", time.as_secs()))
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
    outputs: OutputHealth,
    results: Mutex<ResultTimes>,
}

struct ResultTimes {
    last: Instant,
    /// The longest recent gap, as results may come in bursts.
    usual_gap: Duration,
}

impl ResultTimes {
    fn record(&mut self, now: Instant) {
        self.usual_gap = (self.usual_gap * 9 / 10).max(now - self.last).min(STALLED_AFTER[1]);
        self.last = now;
    }

    fn is_overdue(&self, now: Instant) -> bool {
        now - self.last > (self.usual_gap * 3).clamp(STALLED_AFTER[0], STALLED_AFTER[1])
    }
}

impl SourceHealth {
    pub fn new(stats: Arc<SourceStats>, outputs: OutputHealth) -> Self {
        let results = ResultTimes { last: Instant::now(), usual_gap: Duration::ZERO };
        Self { stats, outputs, results: Mutex::new(results) }
    }

    pub fn record_result(&self) {
        lock(&self.results).record(Instant::now());
    }

    /// The time since the last result, or else since the source was added.
    pub fn silence(&self) -> Duration {
        lock(&self.results).last.elapsed()
    }

    pub fn activity(&self) -> Activity {
        let overdue = lock(&self.results).is_overdue(Instant::now());
        let stalled = overdue || blocked_output(&self.outputs).is_some();
        match self.stats.status().state {
            SourceState::Running if stalled => Activity::Stalled,
            state => Activity::Reported(state),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_source_is_given_longer_and_an_outage_is_soon_forgotten() {
        let mut times = ResultTimes { last: Instant::now(), usual_gap: Duration::ZERO };
        let mut overdue_after = |results: usize, gap_ms: u64| {
            (0..results).for_each(|_| times.record(times.last + Duration::from_millis(gap_ms)));
            (0..).find(|&s| times.is_overdue(times.last + Duration::from_secs(s))).unwrap()
        };
        assert_eq!(overdue_after(10, 40), 6);
        assert_eq!(overdue_after(3, 10_000), 31);
        assert_eq!(overdue_after(1, 3_600_000), 61);
        assert_eq!(overdue_after(50, 40), 6);
    }
}
