//! Turns moves into running totals.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::rule::{Move, Rule};
use crate::base::report::{Count, Counts, Direction, Event, rounded};

/// One source's totals.
#[derive(Debug, Default)]
pub struct Tally {
    /// Shared with the sinks, and copied only when a total changes.
    pub counts: Arc<Counts>,
    dwell_sums_ms: BTreeMap<Arc<str>, f64>,
}

impl Tally {
    /// Starts `rule` at zero, unless it has totals.
    pub fn add(&mut self, rule: &Rule) {
        let zero = Count { occupancy: rule.is_zone().then_some(0), ..Count::default() };
        Arc::make_mut(&mut self.counts).entry(rule.name.clone()).or_insert(zero);
    }

    pub fn remove(&mut self, rule: &Rule) {
        Arc::make_mut(&mut self.counts).remove(&rule.name);
        self.dwell_sums_ms.remove(&rule.name);
    }

    /// Takes all but the occupancy from `earlier`.
    pub fn start_from(&mut self, earlier: &Counts) {
        for (name, count) in Arc::make_mut(&mut self.counts) {
            let Some(earlier) = earlier.get(name) else { continue };
            *count = Count { occupancy: count.occupancy, ..earlier.clone() };
            let sum = count.mean_dwell_ms.unwrap_or(0.0) * count.total.outward as f64;
            self.dwell_sums_ms.insert(name.clone(), sum);
        }
    }

    pub fn set_occupancy(&mut self, inside: &BTreeMap<Arc<str>, u64>) {
        for (name, &now) in inside {
            if self.counts[name].occupancy != Some(now) {
                Arc::make_mut(&mut self.counts).entry(name.clone()).or_default().occupancy =
                    Some(now);
            }
        }
    }

    pub fn record(&mut self, rule: &Rule, track: u64, label: &Arc<str>, what: Move) -> Event {
        let count = Arc::make_mut(&mut self.counts).entry(rule.name.clone()).or_default();
        for totals in [&mut count.total, count.classes.entry(label.clone()).or_default()] {
            match what {
                Move::Cross(Direction::In) | Move::Enter => totals.inward += 1,
                Move::Cross(Direction::Out) | Move::Exit { .. } => totals.outward += 1,
            }
        }
        if let Move::Exit { dwell_ms } = what {
            let sum = self.dwell_sums_ms.entry(rule.name.clone()).or_default();
            *sum += dwell_ms;
            count.mean_dwell_ms = Some(rounded(*sum / count.total.outward as f64, 1));
        }
        rule.event(track, label, what)
    }
}
