//! The latest alerts, for the live page.

use std::path::Path;

use serde::Serialize;

use super::file;
use crate::base::clock;
use crate::base::error::{Context, Result};
use crate::base::report::{Direction, Event, EventKind};

/// An alert, with where and when it was raised.
#[derive(Debug, Clone, Serialize)]
pub struct StoredAlert {
    /// In RFC 3339.
    pub time: String,
    pub source: String,
    #[serde(flatten)]
    pub event: Event,
}

/// The last `limit` alerts, newest first.
pub fn recent_alerts(path: &Path, limit: usize) -> Result<Vec<StoredAlert>> {
    let Some(store) = file::snapshot(path)? else { return Ok(Vec::new()) };
    let alert = |row: &rusqlite::Row| {
        let text = |column: &str| row.get::<_, Option<String>>(column);
        let track = row.get::<_, Option<i64>>("track")?.unwrap_or(0) as u64;
        let way = |way: String| if way == "in" { Direction::In } else { Direction::Out };
        let attributes = text("attributes")?.and_then(|json| serde_json::from_str(&json).ok());
        let event = Event {
            id: row.get("id")?,
            direction: text("direction")?.map(way),
            dwell_ms: row.get("dwell_ms")?,
            speed_kmh: row.get("speed_kmh")?,
            attributes: attributes.unwrap_or_default(),
            snapshot: text("snapshot")?,
            clip: text("clip")?,
            ..Event::new(EventKind::Alert, row.get("name")?, track, row.get("class")?)
        };
        let time = clock::format(row.get("time_ms")?);
        Ok(StoredAlert { time, source: row.get("source")?, event })
    };
    let latest = "SELECT * FROM events WHERE type = 'alert' ORDER BY time_ms DESC LIMIT ?";
    (store.prepare(latest))
        .and_then(|mut query| query.query_map([limit as i64], alert)?.collect())
        .context(path.display())
}
