//! Reads objects, one at a time.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range, RangeInclusive};
use std::sync::Arc;

use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::de::DeserializeOwned;

use super::path;
use crate::analytics::{Object, Traits};
use crate::base::coverage::Spans;
use crate::base::followed::Certainty;
use crate::store::schema;

/// Objects that last longer have an index of their own.
const LONG_MS: i64 = 60_000;
/// What lines and zones ask of an object.
const COLUMNS: &str = "number, class, class_id, first_ms, has_pieces, path, step_ms, detections,
    certainty, attributes, holds, is_well_seen, open_as NOT NULL";
const DETAILS: &str = ", width, height, score, track, same_as, file, offset_ms, source";
const BEGUN: &str =
    "INDEXED BY objects_by_time WHERE source = ?1 AND first_ms >= ?2 AND first_ms < ?3";

/// Which of one source's objects to read.
#[derive(Debug, Clone)]
pub struct Selection<'a> {
    pub source: &'a str,
    /// They were there at some time of this.
    pub within: Range<i64>,
    /// Without these, a row is read much sooner: its `frame`, `score`, `track`,
    /// `same_as` and `place`.
    pub needs_details: bool,
}

/// False for a store of version 1.
pub fn has_objects(store: &Connection) -> Result<bool> {
    schema::version(store).map(|version| version > 1)
}

/// By source, the times at which objects were kept.
pub fn coverage(store: &Connection) -> Result<BTreeMap<String, Spans>> {
    let mut all = BTreeMap::<_, Spans>::new();
    if has_objects(store)? {
        let spans = "SELECT source, start_ms, end_ms FROM watched WHERE has_objects";
        for row in store.prepare(spans)?.query_map([], |row| row.try_into())? {
            let (source, start_ms, end_ms) = row?;
            all.entry(source).or_default().add(start_ms..end_ms);
        }
    }
    Ok(all)
}

/// The names of all that the objects of `source` have had.
pub fn attributes(store: &Connection, source: &str) -> Result<Vec<String>> {
    let mut names = store.prepare("SELECT name FROM attributes WHERE source = ?")?;
    names.query_map([source], |row| row.get(0))?.collect()
}

/// From the lowest number of an object to the highest. Some between may be missing.
pub fn numbers(store: &Connection) -> Result<Option<RangeInclusive<i64>>> {
    if !has_objects(store)? {
        return Ok(None);
    }
    let ends = "SELECT (SELECT min(number) FROM objects), (SELECT max(number) FROM objects)";
    let (least, most): (Option<_>, _) = store.query_row(ends, [], |row| row.try_into())?;
    Ok(least.zip(most).map(|(least, most)| least..=most))
}

pub fn object(store: &Connection, number: i64) -> Result<Option<Object>> {
    if !has_objects(store)? {
        return Ok(None);
    }
    let mut one = store
        .prepare_cached(&format!("SELECT {COLUMNS}{DETAILS} FROM objects WHERE number = ?"))?;
    one.query_row([number], |row| detailed(row, read(store, row, row.get(20)?)?)).optional()
}

/// The number of the object whose `track` had an event at `time_ms`.
pub fn of_event(store: &Connection, source: &str, track: u64, time_ms: i64) -> Result<Option<i64>> {
    // An exit comes when the tracker gives its object up, and a camera's times waver.
    let (within, mut found) = (time_ms - LONG_MS..time_ms + 2_000, None);
    each(store, &Selection { source, within, needs_details: true }, |object| {
        found = (object.track == Some(track)).then_some(object.number).or(found);
        ControlFlow::Continue(())
    })?;
    Ok(found)
}

/// Gives `take` whole objects in the order of their first times, until it breaks.
pub fn each(
    store: &Connection,
    selection: &Selection,
    take: impl FnMut(Object) -> ControlFlow<()>,
) -> Result<()> {
    let early = format!(
        "INDEXED BY long_objects WHERE source = ?1 AND last_ms - first_ms > {LONG_MS}
         AND last_ms >= ?2 AND first_ms < min(?2 - {LONG_MS}, ?3)"
    );
    let rest = format!(
        "INDEXED BY objects_by_time WHERE source = ?1 AND last_ms >= ?2
         AND first_ms >= ?2 - {LONG_MS} AND first_ms < ?3"
    );
    select(store, &[&early, &rest], selection, take)
}

/// The same for those that began `within`.
pub fn begun(
    store: &Connection,
    selection: &Selection,
    take: impl FnMut(Object) -> ControlFlow<()>,
) -> Result<()> {
    select(store, &[BEGUN], selection, take)
}

/// How many of the objects of `source` began `within`.
pub fn count(store: &Connection, source: &str, within: &Range<i64>) -> Result<u64> {
    if !has_objects(store)? {
        return Ok(0);
    }
    let mut count = store.prepare_cached(&format!("SELECT count(*) FROM objects {BEGUN}"))?;
    count.query_row(params![source, within.start, within.end], |row| {
        row.get(0).map(i64::unsigned_abs)
    })
}

/// Each of `conditions` takes the source and the two ends of the time.
fn select(
    store: &Connection,
    conditions: &[&str],
    Selection { source, within, needs_details }: &Selection,
    mut take: impl FnMut(Object) -> ControlFlow<()>,
) -> Result<()> {
    if !has_objects(store)? {
        return Ok(());
    }
    let (name, details) = (Arc::<str>::from(*source), if *needs_details { DETAILS } else { "" });
    for condition in conditions {
        let query =
            format!("SELECT {COLUMNS}{details} FROM objects {condition} ORDER BY first_ms, number");
        let mut query = store.prepare_cached(&query)?;
        let mut rows = query.query(params![source, within.start, within.end])?;
        while let Some(row) = rows.next()? {
            let object = read(store, row, name.clone())?;
            if take(if *needs_details { detailed(row, object)? } else { object }).is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// `row` has the [`COLUMNS`].
fn read(store: &Connection, row: &Row, source: Arc<str>) -> Result<Object> {
    let (number, first_ms, mut points) = (row.get(0)?, row.get(3)?, Vec::new());
    if row.get(4)? {
        let mut query =
            store.prepare_cached("SELECT path FROM pieces WHERE object = ? ORDER BY rowid")?;
        let mut pieces = query.query([number])?;
        while let Some(piece) = pieces.next()? {
            path::decode(piece.get_ref(0)?.as_blob()?, first_ms, &mut points)?;
        }
    }
    path::decode(row.get_ref(5)?.as_blob()?, first_ms, &mut points)?;
    if points.is_empty() {
        let cause = format!("object {number} has no path").into();
        return Err(rusqlite::Error::FromSqlConversionFailure(5, Type::Blob, cause));
    }
    Ok(Object {
        number,
        source,
        label: row.get(1)?,
        class: row.get(2)?,
        path: points,
        step_ms: row.get::<_, Option<_>>(6)?.unwrap_or(0),
        detections: row.get(7)?,
        certainty: match row.get(8)? {
            0 => Certainty::Confirmed,
            1 => Certainty::MayCross,
            _ => Certainty::Proven,
        },
        traits: Traits {
            attributes: json(row, 9)?,
            holds: json(row, 10)?,
            is_well_seen: row.get(11)?,
        },
        is_open: row.get(12)?,
        frame: [0; 2],
        score: 0.0,
        track: None,
        same_as: None,
        place: None,
    })
}

/// `row` has the [`DETAILS`] too.
fn detailed(row: &Row, object: Object) -> Result<Object> {
    Ok(Object {
        frame: [row.get(13)?, row.get(14)?],
        score: row.get(15)?,
        track: row.get::<_, Option<i64>>(16)?.map(i64::cast_unsigned),
        same_as: row.get(17)?,
        place: row.get::<_, Option<_>>(18)?.zip(row.get(19)?),
        ..object
    })
}

/// NULL is the empty value.
pub(super) fn json<T: DeserializeOwned + Default>(row: &Row, column: usize) -> Result<T> {
    let Some(text) = row.get_ref(column)?.as_str_or_null()? else { return Ok(T::default()) };
    serde_json::from_str(text).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
    })
}
