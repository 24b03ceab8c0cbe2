//! Gives cameras' rows their true times, and moves them when the clock is stepped.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::objects;
use super::rows::{self, Dating, Retime};
use super::schema;
use crate::base::clock;

/// A run, as the table `clock` knows it.
pub(super) struct RunClock {
    pub run: String,
    boot: String,
}

impl RunClock {
    pub fn new() -> Self {
        let run = format!("{:08x}", fastrand::u32(..));
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
        Self { boot: boot.map_or(run.clone(), |id| id.trim().to_owned()), run }
    }

    /// The steps that the store's latest rows have had, if this run's clock can tell their times:
    /// they are its own, or of a run that ended in this boot before the clock was set.
    pub fn steps_in(&self, store: &Connection) -> Result<Option<i64>> {
        if !schema::has_table(store, "clock")? {
            return Ok(None);
        }
        let last = "SELECT run = ?, boot_ms FROM clock WHERE boot = ?";
        let last = store.query_row(last, [&self.run, &self.boot], |row| row.try_into());
        let last = last.optional()?.filter(|&(is_own, boot_ms)| is_own || !clock::is_set(boot_ms));
        Ok(last.map(|(_, boot_ms): (bool, i64)| boot_ms - clock::steady_boot_time()))
    }

    /// Readies the store for this run's rows, which `dating` will date. Whoever another run left in
    /// a zone leaves it.
    pub fn take_over(&self, store: &Connection, dating: Dating) -> Result<()> {
        let is_own = "SELECT count(*) FROM clock WHERE run = ?";
        if !store.query_row(is_own, [&self.run], |row| row.get(0))? {
            rows::close_stays(store, None)?;
            objects::close_all(store, None)?;
        }
        match self.steps_in(store)? {
            Some(steps_ms) if steps_ms == dating.steps_ms => {}
            Some(steps_ms) => move_rows(store, dating.steps_ms - steps_ms, dating.retime)?,
            None => store.execute_batch(&format!(
                "UPDATE unsent SET is_steady = 0 WHERE is_steady;
                 UPDATE saved SET is_steady = 0 WHERE is_steady;
                 DELETE FROM clock; INSERT INTO clock VALUES ('', '', 0, {0}, {0}, {0})",
                i64::MAX
            ))?,
        }
        // SQLite gives the numbers of deleted rows out again.
        let note = "UPDATE clock SET run = ?, boot = ?, boot_ms = ?,
            events_after = min(events_after, (SELECT ifnull(max(rowid), 0) FROM events)),
            objects_after = min(objects_after, (SELECT ifnull(max(number), 0) FROM objects)),
            watched_after = min(watched_after, (SELECT ifnull(max(rowid), 0) FROM watched))";
        let boot_ms = clock::steady_boot_time() + dating.steps_ms;
        store.prepare_cached(note)?.execute(params![self.run, self.boot, boot_ms]).map(drop)
    }
}

fn move_rows(store: &Connection, by_ms: i64, retime: Retime) -> Result<()> {
    let events = "rowid > (SELECT events_after FROM clock) AND file IS NULL";
    let watched = "rowid > (SELECT watched_after FROM clock) AND recording IS NULL";
    let objects = "> (SELECT objects_after FROM clock) AND file IS NULL";
    store.execute_batch(&format!(
        "UPDATE events SET time_ms = time_ms + {by_ms} WHERE {events};
         UPDATE camera_settings SET since_ms = since_ms + {by_ms} WHERE EXISTS (
             SELECT 1 FROM watched WHERE {watched} AND source = camera_settings.source
             AND since_ms BETWEEN start_ms AND end_ms - 1);
         UPDATE watched SET start_ms = start_ms + {by_ms}, end_ms = end_ms + {by_ms} WHERE {watched};
         UPDATE objects SET first_ms = first_ms + {by_ms}, last_ms = last_ms + {by_ms}
         WHERE number {objects};
         UPDATE views SET time_ms = time_ms + {by_ms}, made_ms = made_ms + {by_ms}
         WHERE object {objects};
         UPDATE saved SET start_ms = start_ms + {by_ms} WHERE is_steady;
         UPDATE stays SET since_ms = since_ms + {by_ms};
         UPDATE unsent SET time_ms = time_ms + {by_ms} WHERE is_steady"
    ))?;
    for column in ["snapshot", "clip"] {
        let named = format!("SELECT rowid, time_ms, {column} FROM events");
        let named: Vec<(i64, i64, String)> = store
            .prepare(&format!("{named} WHERE {events} AND {column} IS NOT NULL"))?
            .query_map([], |row| row.try_into())?
            .collect::<Result<_>>()?;
        let mut rename =
            store.prepare(&format!("UPDATE events SET {column} = ? WHERE rowid = ?"))?;
        for (row, time_ms, path) in named {
            rename.execute(params![retime(&path, time_ms), row])?;
        }
    }
    Ok(())
}
