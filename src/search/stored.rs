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

/// The names of those that were watched, or have objects.
pub fn sources(store: &Connection) -> Result<Vec<String>> {
    let mut names = store.prepare("SELECT source FROM watched UNION SELECT source FROM classes")?;
    names.query_map([], |row| row.get(0))?.collect()
}

/// A sorted list, which is asked about numbers that only rise.
pub struct Ascending<'a>(&'a [i64]);

impl<'a> Ascending<'a> {
    pub fn from(list: &'a [i64], least: i64) -> Self {
        Self(&list[list.partition_point(|&it| it < least)..])
    }

    pub fn has(&mut self, number: i64) -> bool {
        self.0 = &self.0[self.0.iter().take_while(|&&it| it < number).count()..];
        self.0.first() == Some(&number)
    }
}

/// The views of those of `objects` that were there `within` that time. An empty list leaves none out.
pub fn chosen(
    store: &Connection,
    objects: RangeInclusive<i64>,
    within: &Range<i64>,
    lists: [&[String]; 2],
) -> Result<Vec<i64>> {
    let mut query = store.prepare(
        "SELECT number FROM objects NOT INDEXED
         WHERE number BETWEEN ?1 AND ?2 AND last_ms >= ?3 AND first_ms < ?4
         AND (?5 = '[]' OR source IN (SELECT value FROM json_each(?5)))
         AND (?6 = '[]' OR class IN (SELECT value FROM json_each(?6))) ORDER BY number",
    )?;
    let [sources, classes] = lists.map(|list| serde_json::json!(list).to_string());
    let values =
        params![objects.start(), objects.end(), within.start, within.end, sources, classes];
    let numbers = query.query_map(values, |row| row.get(0))?.collect::<Result<Vec<i64>>>()?;
    // SQLite's join looks each one up, which takes several times as long as reading both in order.
    let mut query = store
        .prepare("SELECT object, id FROM views WHERE object BETWEEN ? AND ? ORDER BY object")?;
    let mut rows = query.query([numbers.first(), numbers.last()])?;
    let (mut rest, mut views) = (Ascending(&numbers), Vec::with_capacity(numbers.len()));
    while let Some(row) = rows.next()? {
        if rest.has(row.get(0)?) {
            views.push(row.get(1)?);
        }
    }
    Ok(views)
}

/// The score and id of each of `views` that has a vector and `is_chosen`, which is asked in order.
pub fn scores(
    store: &Connection,
    views: RangeInclusive<i64>,
    sought: &Sought,
    mut is_chosen: impl FnMut(i64) -> bool,
) -> Result<Vec<(f32, i64)>> {
    let from = match sought.has_appearance() {
        true => "appearances.vector FROM vectors LEFT JOIN appearances USING (view)",
        false => "NULL FROM vectors",
    };
    let sql =
        format!("SELECT view, vectors.vector, {from} WHERE view BETWEEN ? AND ? ORDER BY view");
    let mut query = store.prepare(&sql)?;
    let (mut rows, mut scores) = (query.query(params![views.start(), views.end()])?, Vec::new());
    while let Some(row) = rows.next()? {
        let view = row.get(0)?;
        if is_chosen(view) {
            let appearance = row.get_ref(2)?.as_blob_or_null()?.unwrap_or_default();
            let score = sought.score(row.get_ref(1)?.as_blob()?, appearance);
            scores.extend(score.map(|score| (score, view)));
        }
    }
    Ok(scores)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::file;

    #[test]
    fn the_chosen_views_are_those_of_a_join() {
        let (store, mut rng) = (file::in_memory().unwrap(), fastrand::Rng::with_seed(27));
        let mut numbers = Vec::from_iter((1..300).filter(|_| rng.u8(..9) > 0));
        rng.shuffle(&mut numbers);
        for number in numbers {
            let (class, source) = (["car", "person"][rng.usize(..2)], ["a", "b"][rng.usize(..2)]);
            store.execute_batch(&format!(
                "INSERT INTO objects (number, source, class, first_ms, last_ms, is_well_seen, class_id,
                     detections, score, certainty, width, height, has_pieces, path)
                 VALUES ({number}, '{source}', '{class}', {number}, {number} + 9, 0, 0, 0, 0, 0, 0, 0, 0, '');
                 INSERT INTO views SELECT NULL, {number}, 0, NULL, NULL, 0, 0, 0, 0, 0, 0, 0, ''
                 WHERE {number} % 5"
            )).unwrap();
        }
        let join = "SELECT id FROM objects JOIN views ON object = number WHERE number >= 50
                    AND last_ms >= ? AND first_ms < ? AND source = 'a' AND class = 'car' ORDER BY number";
        for (within, least) in [(0..999, 30), (100..200, 10), (500..600, 0)] {
            let mut join = store.prepare(join).unwrap();
            let joined = join.query_map([within.start, within.end], |row| row.get(0)).unwrap();
            let chosen =
                chosen(&store, 50..=999, &within, [&["a".into()], &["car".into()]]).unwrap();
            assert_eq!(chosen, joined.collect::<Result<Vec<i64>>>().unwrap());
            assert!(chosen.len() >= least);
        }
    }
}
