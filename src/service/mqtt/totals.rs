//! Each source's state and counts, as the broker should retain them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::base::report::Counts;
use crate::base::sync::lock;
use crate::service::health::{Activity, SourceHealth};
use crate::telemetry::SourceState;

/// The sources by number. A removed one stays until the broker has confirmed its last totals.
#[derive(Default)]
pub struct RetainedTotals(Mutex<BTreeMap<usize, TotalsEntry>>);

struct TotalsEntry {
    health: SourceHealth,
    removed: bool,
}

#[derive(Clone, PartialEq)]
pub struct SourceTotals {
    pub name: Arc<str>,
    pub state: Activity,
    pub counts: Arc<Counts>,
    /// No later totals will follow these.
    pub removed: bool,
}

impl RetainedTotals {
    pub fn add(&self, number: usize, health: SourceHealth) {
        let mut sources = lock(&self.0);
        // An earlier source of this name has the same topic.
        sources.retain(|_, earlier| earlier.health.stats.name != health.stats.name);
        sources.insert(number, TotalsEntry { health, removed: false });
    }

    pub fn end(&self, number: usize) {
        lock(&self.0).entry(number).and_modify(|source| source.removed = true);
    }

    pub fn forget(&self, number: usize) {
        lock(&self.0).remove(&number);
    }

    pub fn record_result(&self, number: usize) {
        lock(&self.0).entry(number).and_modify(|source| source.health.record_result());
    }

    /// Once the run is `over`, no source is left `running`, whatever ended it.
    pub fn current(&self, over: bool) -> BTreeMap<usize, SourceTotals> {
        let totals = |&TotalsEntry { ref health, removed }: &TotalsEntry| {
            let mut state = health.activity();
            if (over || removed) && state != Activity::Reported(SourceState::Failed) {
                state = Activity::Reported(SourceState::Ended);
            }
            let counts = health.stats.status().counts.clone();
            SourceTotals { name: health.stats.name.clone(), state, counts, removed }
        };
        lock(&self.0).iter().map(|(&number, source)| (number, totals(source))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::SourceStats;

    #[test]
    fn a_removed_source_ends_and_never_overwrites_its_successor() {
        let totals = RetainedTotals::default();
        let add = |number, name| {
            let stats = Arc::new(SourceStats::new(name));
            totals.add(number, SourceHealth::new(stats));
        };
        let states = |over| {
            let state = |(number, source): (_, SourceTotals)| (number, source.state);
            serde_json::to_string(&Vec::from_iter(totals.current(over).into_iter().map(state)))
        };
        add(0, "door");
        add(1, "yard");
        totals.end(0);
        assert_eq!(states(false).unwrap(), r#"[[0,"ended"],[1,"connecting"]]"#);
        add(2, "door");
        totals.end(1);
        totals.forget(1);
        assert_eq!(states(false).unwrap(), r#"[[2,"connecting"]]"#);
        assert_eq!(states(true).unwrap(), r#"[[2,"ended"]]"#);
    }
}
