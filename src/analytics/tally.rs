//! Turns events into running totals.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::plan::AnalysisPlan;
use crate::base::report::{Count, Counts, Direction, Event, EventKind, FrameReport, rounded};

/// One source's totals.
#[derive(Debug, Default)]
pub struct Tally {
    /// Shared with the sinks, and copied only when a total changes.
    pub counts: Arc<Counts>,
    dwell_sums_ms: BTreeMap<Arc<str>, f64>,
}

impl Tally {
    /// Changes to the plan's lines and zones. Totals go on by name, and new ones start at zero.
    pub fn set_rules(&mut self, plan: &AnalysisPlan) {
        let lines = plan.lines.iter().map(|line| (&line.name, None));
        let all = lines.chain(plan.zones.iter().map(|zone| (&zone.name, Some(0))));
        let counts = Counts::from_iter(all.map(|(name, occupancy)| {
            let old = self.counts.get(&**name);
            let kept = old.filter(|old| old.occupancy.is_some() == occupancy.is_some()).cloned();
            (name[..].into(), kept.unwrap_or(Count { occupancy, ..Count::default() }))
        }));
        self.dwell_sums_ms.retain(|name, _| counts.get(name) == self.counts.get(name));
        self.counts = counts.into();
    }

    /// Goes on from `earlier`, for the lines and zones that it has. Occupancy stays as it is.
    pub fn start_from(&mut self, earlier: &Counts) {
        for (name, count) in Arc::make_mut(&mut self.counts) {
            let Some(earlier) = earlier.get(name) else { continue };
            *count = Count { occupancy: count.occupancy, ..earlier.clone() };
            let sum = count.mean_dwell_ms.unwrap_or(0.0) * count.total.outward as f64;
            self.dwell_sums_ms.insert(name.clone(), sum);
        }
    }

    /// Takes a report that has no alerts yet. It may name lines and zones that a reload has removed.
    pub fn add(&mut self, report: &FrameReport) {
        report.events.iter().for_each(|event| self.record(event));
        for (name, &now) in &report.inside {
            if self.counts.get(name).and_then(|it| it.occupancy).is_some_and(|old| old != now) {
                Arc::make_mut(&mut self.counts).entry(name.clone()).or_default().occupancy =
                    Some(now);
            }
        }
    }

    fn record(&mut self, event: &Event) {
        let is_its = |it: &&mut Count| it.occupancy.is_none() == (event.kind == EventKind::Cross);
        let Some(count) = Arc::make_mut(&mut self.counts).get_mut(&event.name).filter(is_its)
        else {
            return;
        };
        for totals in [&mut count.total, count.classes.entry(event.label.clone()).or_default()] {
            match event.kind == EventKind::Enter || event.direction == Some(Direction::In) {
                true => totals.inward += 1,
                false => totals.outward += 1,
            }
        }
        if let Some(dwell_ms) = event.dwell_ms {
            let sum = self.dwell_sums_ms.entry(event.name.clone()).or_default();
            *sum += dwell_ms;
            count.mean_dwell_ms = Some(rounded(*sum / count.total.outward as f64, 1));
        }
    }
}
