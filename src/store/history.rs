//! What earlier runs have stored of a source's recordings.

use std::collections::BinaryHeap;
use std::ops::ControlFlow;

use rusqlite::{Connection, params};

use super::checkpoints;
use super::identity::{self, History, Peers};
use super::objects::{self, Selection};
use crate::analytics::track::MAX_PATIENCE;
use crate::base::coverage::Coverage;
use crate::base::recording::CHECKPOINT_MS;

/// The longest stay that `resume` tracks again from its start.
const LONGEST_STAY_MS: i64 = 24 * 3_600_000;
/// The same for an object. One that is older is found again by its box.
const LONGEST_OBJECT_MS: i64 = 30_000;
/// How far an exit's `dwell_ms` may be from the time since its entry.
const DWELL_TOLERANCE_MS: i64 = 1_000;

impl History {
    /// With the stays in `zones`, and the objects under way, if it `resumes`.
    pub(super) fn query(
        store: &Connection,
        source: &str,
        zones: &[&str],
        resumes: bool,
        peers: &Peers,
    ) -> rusqlite::Result<Self> {
        let (watched, mut coverage) = (identity::watched(store)?, Coverage::default());
        let own = watched.iter().filter(|it| it.source == source);
        own.for_each(|it| it.add_to(&mut coverage));
        let mut counted = identity::counted(store, &watched)?;
        counted.retain(|it| it.source == source || !peers.has(&it.source));
        let end_ms = coverage.objects.extent().filter(|_| resumes).map(|it| it.end);
        let mut stay_ms = end_ms.map_or(Ok(0), |end_ms| under_way_ms(store, source, end_ms))?;
        for zone in zones.iter().filter(|_| resumes) {
            if let Some(watched) = coverage.by_name.get(*zone).and_then(|it| it.extent()) {
                stay_ms = stay_ms.max(open_stay_ms(store, source, zone, watched.end)?);
            }
        }
        let (coverage, filmed) = (coverage.into(), identity::filmed(store, source)?);
        let checkpoints = if resumes { checkpoints::read(store, source)? } else { Vec::new() };
        // Tracking begins at the first of them in the lead-in.
        stay_ms += if checkpoints.is_empty() { 0 } else { CHECKPOINT_MS };
        Ok(Self { counted, coverage, filmed, stay_ms, checkpoints, ..Self::default() })
    }
}

/// How long before `end_ms` the oldest object began that the tracker may still have had then.
fn under_way_ms(store: &Connection, source: &str, end_ms: i64) -> rusqlite::Result<i64> {
    let (within, mut first_ms) = (end_ms - MAX_PATIENCE as i64 * 1000..end_ms, end_ms);
    objects::each(store, &Selection { source, within, needs_details: false }, |object| {
        // It waits for an object at most as long as it has seen it.
        let is_under_way = end_ms - object.last_ms() <= object.last_ms() - object.first_ms();
        first_ms = if is_under_way { first_ms.min(object.first_ms()) } else { first_ms };
        ControlFlow::Continue(())
    })?;
    Ok((end_ms - first_ms).min(LONGEST_OBJECT_MS))
}

/// The length at `end_ms` of the longest stay in `zone` that has no exit yet.
fn open_stay_ms(
    store: &Connection,
    source: &str,
    zone: &str,
    end_ms: i64,
) -> rusqlite::Result<i64> {
    let inside = "SELECT total(inward - outward) FROM totals WHERE source = ? AND name = ?";
    let mut inside: f64 = store.query_row(inside, [source, zone], |row| row.get(0))?;
    let mut query = store.prepare(
        "SELECT time_ms, dwell_ms FROM events
         WHERE time_ms > ? AND source = ? AND name = ? AND type IN ('enter', 'exit')
         ORDER BY time_ms DESC, type DESC",
    )?;
    let mut events = query.query(params![end_ms - LONGEST_STAY_MS, source, zone])?;
    // When the stays began that have ended. Tracks' ids do not outlast a run.
    let (mut ended, mut stay_ms) = (BinaryHeap::new(), 0);
    while inside > 0.0
        && let Some(event) = events.next()?
    {
        let (time_ms, dwell_ms): (i64, Option<f64>) = event.try_into()?;
        if let Some(dwell_ms) = dwell_ms {
            ended.push(time_ms - dwell_ms as i64);
        } else if ended.peek().is_some_and(|&since| since > time_ms - DWELL_TOLERANCE_MS) {
            ended.pop();
        } else {
            (inside, stay_ms) = (inside - 1.0, end_ms - time_ms);
        }
    }
    Ok(stay_ms)
}
