//! The last few states of each source's tracker, from which `resume` tracks again.

use rusqlite::{Connection, Result, params};

use super::objects::has_objects;
use crate::base::recording::Checkpoint;

/// They reach back further than a usual lead-in.
const KEPT: i64 = 10;

pub(super) fn write(source: &str, checkpoint: &Checkpoint, store: &Connection) -> Result<()> {
    let Checkpoint { recording, time_ms, state } = checkpoint;
    let mut add = store.prepare_cached("INSERT INTO checkpoints VALUES (?, ?, ?, ?)")?;
    add.execute(params![source, recording, time_ms, state])?;
    let mut prune = store.prepare_cached(
        "DELETE FROM checkpoints WHERE source = ?1 AND rowid <= (SELECT rowid FROM checkpoints
         WHERE source = ?1 ORDER BY rowid DESC LIMIT 1 OFFSET ?2)",
    )?;
    prune.execute(params![source, KEPT]).map(drop)
}

/// In order of time.
pub(super) fn read(store: &Connection, source: &str) -> Result<Vec<Checkpoint>> {
    if !has_objects(store)? {
        return Ok(Vec::new());
    }
    let mut query = store
        .prepare("SELECT recording, time_ms, state FROM checkpoints WHERE source = ? ORDER BY 2")?;
    let all = query.query_map([source], |row| {
        let (recording, time_ms, state) = row.try_into()?;
        Ok(Checkpoint { recording, time_ms, state })
    })?;
    all.collect()
}
