//! Reads the stores of a report: when their sources were watched, and their events.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use rusqlite::{Connection, Result};

use crate::base::coverage::Coverage;
use crate::base::error::{self, Context, Error};
use crate::store::file;
use crate::store::identity::{self, WatchedSpan};

/// The `direction` of an alert's rows.
pub const ALERT: &str = "alert";
/// Between the fields of a key.
const SEPARATOR: u8 = 0xFF;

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
    fn has(&self, name: &str, is_alert: bool, time: i64) -> bool {
        match is_alert {
            true => self.coverage.any.contains(time) && !self.own_alerts.contains(name),
            false => self.coverage.covers(time, &[name]),
        }
    }
}

/// The number of events in each period that has any, by their source, name, direction (`alert` for
/// an alert) and further columns.
#[derive(Default)]
pub struct Tallies(HashMap<Vec<u8>, BTreeMap<usize, u64>>);

impl Tallies {
    pub fn into_series(self) -> impl Iterator<Item = (Vec<String>, BTreeMap<usize, u64>)> {
        self.0.into_iter().map(|(key, counts)| {
            let fields = key.split(|&byte| byte == SEPARATOR).skip(1);
            (fields.map(|field| String::from_utf8_lossy(field).into_owned()).collect(), counts)
        })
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

    /// Adds the events `within` a time to the periods between `boundaries`. One pass over the rows
    /// takes a fraction of the time in which SQLite sorts them into groups.
    pub fn count(
        &self,
        within: &Range<i64>,
        boundaries: &[i64],
        by: &[String],
        Tallies(tallies): &mut Tallies,
    ) -> Result<()> {
        let column = |name: &String| match name.as_str() {
            "class" => ", class".to_owned(),
            name => {
                let path = format!("$.{}.label", serde_json::Value::from(name));
                format!(", json_extract(attributes, '{}')", path.replace('\'', "''"))
            }
        };
        // Rows come twice as fast without the index.
        let is_most = self.extent()?.is_none_or(|all| {
            let asked = within.end.min(all.end).saturating_sub(within.start.max(all.start));
            asked > all.end.saturating_sub(all.start) / 2
        });
        let mut query = self.store.prepare(&format!(
            "SELECT time_ms, source, name, iif(type = 'alert', type, direction) {}
             FROM events {} WHERE time_ms >= ? AND time_ms < ?",
            String::from_iter(by.iter().map(column)),
            if is_most { "NOT INDEXED" } else { "" },
        ))?;
        let (mut rows, mut key, mut period) = (query.query([within.start, within.end])?, vec![], 0);
        while let Some(row) = rows.next()? {
            let time: i64 = row.get(0)?;
            if !self.repeated.is_empty()
                && let Some(repeated) = self.repeated.get(row.get_ref(1)?.as_str()?)
                && repeated.has(
                    row.get_ref(2)?.as_str()?,
                    row.get_ref(3)?.as_str() == Ok(ALERT),
                    time,
                )
            {
                continue;
            }
            key.clear();
            for column in 1..4 + by.len() {
                key.push(SEPARATOR);
                key.extend(row.get_ref(column)?.as_bytes_or_null()?.unwrap_or_default());
            }
            if !(boundaries[period]..boundaries[period + 1]).contains(&time) {
                period = boundaries.partition_point(|&start| start <= time) - 1;
            }
            match tallies.get_mut(&key) {
                Some(counts) => *counts.entry(period).or_default() += 1,
                None => _ = tallies.insert(key.clone(), [(period, 1)].into()),
            }
        }
        Ok(())
    }
}
