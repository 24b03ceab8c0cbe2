//! What earlier runs have stored of a source's recordings.

use std::collections::BinaryHeap;

use rusqlite::{Connection, params};

use super::file;
use super::identity::{self, Listing, OnDisk, Others, Past, Peers, Rules};
use crate::base::coverage::Coverage;
use crate::base::error::{Context, Result};
use crate::base::recording::StoredRecording;
use crate::config::{Config, SourceSettings};

/// The longest stay that `resume` tracks again from its start.
const LONGEST_STAY_MS: i64 = 24 * 3_600_000;
/// How far an exit's `dwell_ms` may be from the time since its entry.
const DWELL_TOLERANCE_MS: i64 = 1_000;

/// One source's past.
#[derive(Default)]
pub struct History {
    past: Past,
    /// With `resume`, how long anyone has been in a zone where the store ends.
    pub stay_ms: i64,
}

impl History {
    /// `None` if the config has no store. Without a clock, it warns that times are made up.
    pub fn read(
        config: &Config,
        source: &str,
        settings: &SourceSettings,
        peers: &Peers,
        has_clock: bool,
    ) -> Result<Option<Self>> {
        let Some(path) = &config.store else { return Ok(None) };
        if !has_clock && config.is_tracking() {
            log::warn!(
                "{source} has no clock time, so it is stored as if it began when it was first \
                 played; give --start-time or --time-from-name"
            );
        }
        let history = file::snapshot(path)?.map(|store| Self::query(&store, config, source, peers));
        let mut history = history.transpose().context(path.display())?.unwrap_or_default();
        history.past.rules = Rules::new(config, source, settings, peers.models(config));
        (history.past.source, history.past.resumes) = (source.to_owned(), config.resume);
        Ok(Some(history))
    }

    fn query(
        store: &Connection,
        config: &Config,
        source: &str,
        peers: &Peers,
    ) -> rusqlite::Result<Self> {
        let (watched, mut coverage) = (identity::watched(store)?, Coverage::default());
        let own = watched.iter().filter(|it| it.source == source);
        own.for_each(|it| coverage.add(it.span.clone(), &it.names));
        let mut counted = identity::counted(store, &watched)?;
        counted.retain(|it| it.source == source || !peers.has(&it.source));
        let mut stay_ms = 0;
        for zone in config.zones_on(source).filter(|_| config.resume) {
            if let Some(watched) = coverage.by_name.get(&zone.name).and_then(|it| it.extent()) {
                stay_ms = stay_ms.max(open_stay_ms(store, source, &zone.name, watched.end)?);
            }
        }
        let (coverage, filmed) = (coverage.into(), identity::filmed(store, source)?);
        Ok(Self { past: Past { counted, coverage, filmed, ..Past::default() }, stay_ms })
    }

    /// What is known of each file, and the source's recordings that are not among them. Refuses what
    /// would be counted twice, or be answered with counts that are not its own.
    pub fn recognise(&self, listing: &Listing) -> Result<(Vec<StoredRecording>, Others)> {
        self.past.recognise(listing, &OnDisk)
    }
}

/// How the camera `source`, which began with `settings`, is counted under `config`, as JSON.
pub fn camera_rules(config: &Config, source: &str, settings: &SourceSettings) -> String {
    let changed = config.source(source).map(|it| config.settings_of(it));
    // Only `replay` is compared with them, and it has no models.
    let models = "unread".into();
    let rules = Rules::new(config, source, changed.as_ref().unwrap_or(settings), Some(&models));
    serde_json::json!(rules).to_string()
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
