//! Turns moves into events and running totals.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::rule::{Move, Rule};
use crate::base::report::{Count, Counts, Direction, Event, EventKind, rounded};

/// One source's totals.
#[derive(Debug)]
pub struct Tally {
    /// Shared with the sinks, and copied only when a total changes.
    pub counts: Arc<Counts>,
    dwell_sums_ms: BTreeMap<Arc<str>, f64>,
}

impl Tally {
    /// Zero for every rule.
    pub fn new(rules: &[Rule]) -> Self {
        let zero =
            |rule: &Rule| Count { occupancy: rule.is_zone().then_some(0), ..Count::default() };
        let counts = rules.iter().map(|rule| (rule.name.clone(), zero(rule))).collect();
        Self { counts: Arc::new(counts), dwell_sums_ms: BTreeMap::new() }
    }

    pub fn record(&mut self, rule: &Rule, track: u64, label: &Arc<str>, what: Move) -> Event {
        let count = Arc::make_mut(&mut self.counts).entry(rule.name.clone()).or_default();
        for totals in [&mut count.total, count.classes.entry(label.clone()).or_default()] {
            match what {
                Move::Cross(Direction::In) | Move::Enter => totals.inward += 1,
                Move::Cross(Direction::Out) | Move::Exit { .. } => totals.outward += 1,
            }
        }
        if rule.is_zone() {
            count.occupancy = Some(count.total.inward - count.total.outward);
        }
        let (kind, direction, dwell_ms) = match what {
            Move::Cross(direction) => (EventKind::Cross, Some(direction), None),
            Move::Enter => (EventKind::Enter, None, None),
            Move::Exit { dwell_ms } => {
                let sum = self.dwell_sums_ms.entry(rule.name.clone()).or_default();
                *sum += dwell_ms;
                count.mean_dwell_ms = Some(rounded(*sum / count.total.outward as f64, 1));
                (EventKind::Exit, None, Some(rounded(dwell_ms, 1)))
            }
        };
        let (name, label) = (rule.name.clone(), label.clone());
        Event { direction, dwell_ms, ..Event::new(kind, name, track, label) }
    }
}
