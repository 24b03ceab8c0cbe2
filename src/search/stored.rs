//! Reads a store's vectors, and the thumbnails that still lack one.

use std::ops::{Range, RangeInclusive};

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::likeness::{Looks, Sought};
use super::maker::VectorModel;
use super::vector;
use crate::store::objects::has_objects;

/// The maker of its vectors of one `kind`, which is `search` or `reid`.
pub fn model(store: &Connection, kind: &str) -> Result<Option<VectorModel>> {
    if !has_objects(store)? {
        return Ok(None);
    }
    let sql = "SELECT model, fingerprint FROM embedders WHERE kind = ?";
    let read =
        |row: &rusqlite::Row| Ok(VectorModel { path: row.get(0)?, fingerprint: row.get(1)? });
    store.query_row(sql, [kind], read).optional()
}

/// A thumbnail that waits for its vector.
pub struct Waiting {
    pub view: i64,
    pub object: i64,
    pub jpeg: Vec<u8>,
}

/// Those that wait. Views are embedded in the order of their ids, which only rise.
const WAITING: &str = "FROM views WHERE id > (SELECT ifnull(max(view), 0) FROM vectors)";

/// The oldest, up to `limit`.
pub fn waiting(store: &Connection, limit: usize) -> Result<Vec<Waiting>> {
    let sql = format!("SELECT id, object, jpeg {WAITING} ORDER BY id LIMIT ?");
    let mut query = store.prepare_cached(&sql)?;
    let rows = query.query_map([limit as i64], |row| {
        Ok(Waiting { view: row.get(0)?, object: row.get(1)?, jpeg: row.get(2)? })
    });
    rows?.collect()
}

pub fn count_waiting(store: &Connection) -> Result<u64> {
    if !has_objects(store)? {
        return Ok(0);
    }
    store.query_row(&format!("SELECT count(*) {WAITING}"), [], |row| {
        row.get(0).map(i64::cast_unsigned)
    })
}

/// From the first view with a vector to the last.
pub fn embedded(store: &Connection) -> Result<Option<RangeInclusive<i64>>> {
    if !has_objects(store)? {
        return Ok(None);
    }
    let ends = "SELECT (SELECT min(view) FROM vectors), (SELECT max(view) FROM vectors)";
    let (first, last): (Option<_>, _) = store.query_row(ends, [], |row| row.try_into())?;
    Ok(first.zip(last).map(|(first, last)| first..=last))
}

pub fn looks(store: &Connection, object: i64) -> Result<Option<Looks>> {
    let sql = "SELECT vectors.vector, appearances.vector
               FROM views JOIN vectors ON vectors.view = id
               LEFT JOIN appearances ON appearances.view = id WHERE object = ?";
    let read = |row: &rusqlite::Row| {
        let column = |at| -> Result<_> {
            Ok(vector::decode(row.get_ref(at)?.as_blob_or_null()?.unwrap_or_default()))
        };
        Ok(Looks { vector: column(0)?, appearance: column(1)? })
    };
    store.prepare_cached(sql)?.query_row([object], read).optional()
}

/// The object of `view`, unless a run has replaced that or made it only since.
pub fn object_of(store: &Connection, view: i64) -> Result<Option<i64>> {
    let mut query = store.prepare_cached("SELECT object FROM views WHERE id = ?")?;
    query.query_row([view], |row| row.get(0)).optional()
}

/// The views of those of `objects` that were there `within` that time. An empty list leaves none out.
pub fn chosen(
    store: &Connection,
    objects: RangeInclusive<i64>,
    within: &Range<i64>,
    lists: [&[String]; 2],
) -> Result<Vec<i64>> {
    let mut query = store.prepare(
        "SELECT id FROM objects NOT INDEXED CROSS JOIN views ON object = number
         WHERE number BETWEEN ?1 AND ?2 AND last_ms >= ?3 AND first_ms < ?4
         AND (?5 = '[]' OR source IN (SELECT value FROM json_each(?5)))
         AND (?6 = '[]' OR class IN (SELECT value FROM json_each(?6)))",
    )?;
    let [sources, classes] = lists.map(|list| serde_json::json!(list).to_string());
    let values =
        params![objects.start(), objects.end(), within.start, within.end, sources, classes];
    query.query_map(values, |row| row.get(0))?.collect()
}

/// Gives `take` each of `views` that has a vector, with its score.
pub fn score(
    store: &Connection,
    views: RangeInclusive<i64>,
    sought: &Sought,
    mut take: impl FnMut(i64, f32),
) -> Result<()> {
    let from = match sought.has_appearance() {
        true => "appearances.vector FROM vectors LEFT JOIN appearances USING (view)",
        false => "NULL FROM vectors",
    };
    let sql = format!("SELECT view, vectors.vector, {from} WHERE view BETWEEN ? AND ?");
    let mut query = store.prepare(&sql)?;
    let mut rows = query.query(params![views.start(), views.end()])?;
    while let Some(row) = rows.next()? {
        let appearance = row.get_ref(2)?.as_blob_or_null()?.unwrap_or_default();
        if let Some(score) = sought.score(row.get_ref(1)?.as_blob()?, appearance) {
            take(row.get(0)?, score);
        }
    }
    Ok(())
}
