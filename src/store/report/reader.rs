//! One store of a report, and when its sources were watched.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::Path;

use rusqlite::{Connection, Result};

use crate::base::coverage::Coverage;
use crate::base::error::{self, Context, Error};
use crate::store::file;
use crate::store::identity::{self, WatchedSpan};

/// One store, as of one moment.
pub struct StoreReader<'a> {
    pub path: &'a Path,
    pub store: Connection,
    pub watched: Vec<WatchedSpan>,
    /// By source, what another store counts.
    pub repeated: BTreeMap<String, Repeated>,
}

/// The times of one source whose events another store has too.
#[derive(Default)]
pub struct Repeated {
    pub coverage: Coverage,
    /// The alerts that the other store did not have.
    pub own_alerts: HashSet<String>,
}

impl Repeated {
    pub fn has(&self, name: &str, is_alert: bool, time: i64) -> bool {
        match is_alert {
            true => self.coverage.any.contains(time) && !self.own_alerts.contains(name),
            false => self.coverage.covers(time, &[name]),
        }
    }
}

impl<'a> StoreReader<'a> {
    pub fn open(path: &'a Path) -> error::Result<Self> {
        path.metadata().context(path.display())?;
        let empty = || Error::failure(format!("{}: the file is empty", path.display()));
        Self::read(path, file::snapshot(path)?.ok_or_else(empty)?).context(path.display())
    }

    fn read(path: &'a Path, store: Connection) -> Result<Self> {
        let watched = identity::watched(&store)?;
        Ok(Self { path, store, watched, repeated: BTreeMap::new() })
    }

    /// From the first event to the last.
    pub fn extent(&self) -> Result<Option<Range<i64>>> {
        let ends = "SELECT (SELECT min(time_ms) FROM events), (SELECT max(time_ms) FROM events)";
        let (first, last): (Option<i64>, Option<i64>) =
            self.store.query_row(ends, [], |row| row.try_into())?;
        Ok(first.zip(last).map(|(first, last)| first..last.saturating_add(1)))
    }

    pub fn has_events(&self, within: &Range<i64>) -> Result<bool> {
        let any = "SELECT 1 FROM events WHERE time_ms >= ? AND time_ms < ?";
        self.store.prepare(any)?.exists([within.start, within.end])
    }

    /// Each line's source, name, and names for `in` and `out`.
    pub fn directions(&self) -> Result<Vec<(String, String, String, String)>> {
        let mut query =
            self.store.prepare("SELECT source, name, in_name, out_name FROM directions")?;
        query.query_map([], |row| row.try_into())?.collect()
    }
}
