//! Objects' thumbnails, and the pictures of the empty scenes.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::read::has_objects;
use crate::base::clock;

const DAY_MS: i64 = 24 * 3_600_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Jpeg {
    pub bytes: Vec<u8>,
    /// The run that made it had `blur`.
    pub is_blurred: bool,
}

/// A picture of a source with nobody in it.
pub struct EmptyScene {
    pub jpeg: Jpeg,
    pub time_ms: i64,
    /// How many it is made of.
    pub frames: u32,
    pub brightness: u8,
}

/// The frame and box that a thumbnail was cut from.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct View {
    pub time_ms: i64,
    /// Its recording or photo, and how far into that. A camera's has none.
    pub place: Option<(String, i64)>,
    /// x1, y1, x2, y2 in the frame's pixels.
    pub bbox: [f32; 4],
    /// Higher for a view that is large, sure, whole and not covered.
    pub quality: f32,
}

/// That of the object's thumbnail, if it has one.
pub fn view(store: &Connection, object: i64) -> Result<Option<View>> {
    let sql = "SELECT time_ms, file, offset_ms, x1, y1, x2, y2, quality
               FROM views WHERE object = ?";
    one(store, sql, [object], |row| {
        let (time_ms, file, offset_ms, x1, y1, x2, y2, quality) = row.try_into()?;
        Ok(View { time_ms, place: Option::zip(file, offset_ms), bbox: [x1, y1, x2, y2], quality })
    })
}

/// A picture of the object's box.
pub fn thumbnail(store: &Connection, object: i64) -> Result<Option<Jpeg>> {
    one(store, "SELECT jpeg, is_blurred FROM views WHERE object = ?", [object], jpeg)
}

/// All that `source` shows, in its true shape and with nobody in it, from as near to `time_ms` as
/// there is a picture.
pub fn scene(store: &Connection, source: &str, time_ms: i64) -> Result<Option<Jpeg>> {
    let nearest = "SELECT jpeg, is_blurred FROM scenes WHERE rowid = (SELECT rowid FROM scenes
                   WHERE source = ? ORDER BY abs(day - ?), day DESC)";
    one(store, nearest, params![source, time_ms.div_euclid(DAY_MS)], jpeg)
}

impl View {
    /// Replaces the object's thumbnail, unless that is better.
    pub(super) fn write(
        &self,
        jpeg: &Jpeg,
        object: i64,
        store: &Connection,
        steps_ms: i64,
    ) -> Result<()> {
        let Self { time_ms, place, bbox: [x1, y1, x2, y2], quality } = self;
        let (file, offset_ms) = place.as_ref().map(|(file, offset_ms)| (file, offset_ms)).unzip();
        let worse = "DELETE FROM views WHERE object = ? AND quality < ?";
        store.prepare_cached(worse)?.execute(params![object, quality])?;
        let add = "INSERT OR IGNORE INTO views VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let (time_ms, Jpeg { bytes, is_blurred }) = (time_ms + steps_ms, jpeg);
        let values = params![
            object,
            time_ms,
            file,
            offset_ms,
            x1,
            y1,
            x2,
            y2,
            quality,
            is_blurred,
            clock::now(),
            bytes
        ];
        store.prepare_cached(add)?.execute(values).map(drop)
    }
}

impl EmptyScene {
    /// A day keeps its brightest, so that it is none of the night.
    pub(in crate::store) fn write(&self, source: &str, store: &Connection) -> Result<()> {
        let Self { jpeg: Jpeg { bytes, is_blurred }, time_ms, frames, brightness } = self;
        let (day, now) = (time_ms.div_euclid(DAY_MS), clock::now());
        let mut better = store.prepare_cached(
            "REPLACE INTO scenes SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 WHERE NOT EXISTS (
                 SELECT 1 FROM scenes WHERE source = ?1 AND day = ?2 AND is_blurred = ?6
                 AND (frames, brightness) > (?4, ?5))",
        )?;
        let values = params![source, day, time_ms, frames, brightness, is_blurred, now, bytes];
        better.execute(values).map(drop)
    }
}

/// Deletes the thumbnails that were made before `time_ms` with their vectors, and such scenes but for
/// each source's last.
pub(in crate::store) fn expire(store: &Connection, time_ms: i64) -> Result<()> {
    store.execute_batch(&format!(
        "DELETE FROM views WHERE made_ms < {time_ms};
         DELETE FROM scenes WHERE made_ms < {time_ms}
         AND day < (SELECT max(day) FROM scenes AS own WHERE own.source = scenes.source)"
    ))
}

fn jpeg(row: &rusqlite::Row) -> Result<Jpeg> {
    Ok(Jpeg { bytes: row.get(0)?, is_blurred: row.get(1)? })
}

fn one<T>(
    store: &Connection,
    sql: &str,
    values: impl rusqlite::Params,
    read: impl FnOnce(&rusqlite::Row) -> Result<T>,
) -> Result<Option<T>> {
    if !has_objects(store)? {
        return Ok(None);
    }
    store.prepare_cached(sql)?.query_row(values, read).optional()
}
