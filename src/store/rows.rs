//! What a run writes, and the totals and open stays that follow from it.

use std::ops::Range;
use std::sync::Arc;

use rusqlite::types::Value;
use rusqlite::{Connection, Result, params, params_from_iter};

use super::objects::{self, EmptyScene, ObjectUpdate};
use super::videos::SavedMark;
use super::{checkpoints, identity};
use crate::base::recording::{Checkpoint, Recording};
use crate::base::report::{Count, Counts, Direction, Event, EventKind, InOut, rounded};

/// Rows with their sources' names, which are committed together.
pub type Rows = Vec<(Arc<str>, Row)>;

/// One thing to write about a source. A camera's times are steady ones.
pub enum Row {
    /// The source starts, so whoever an earlier one of its name left in a zone leaves it.
    Begin,
    /// The digest of a camera's address.
    Address(String),
    /// A camera's [rules](super::camera_rules), and when the first span begins that has them.
    Rules(String, i64),
    Event(Box<StoredEvent>),
    Watched(Watched),
    Recording {
        recording: Arc<Recording>,
        /// Once it has been played to its end.
        length_ms: Option<i64>,
        fps: Option<f64>,
        is_blurred: bool,
    },
    Saved(SavedMark),
    Checkpoint(Checkpoint),
    /// A line's names for `in` and `out`.
    Directions(String, [String; 2]),
    Object(Box<ObjectUpdate>),
    /// All the objects in one photo.
    Photo(Vec<ObjectUpdate>),
    Scene(Box<EmptyScene>),
    /// What the model of `table` made of a view. It is dropped if the view has gone meanwhile.
    Vector {
        table: &'static str,
        view: i64,
        vector: Vec<u8>,
    },
    /// The model that makes the vectors of a kind.
    Embedder {
        kind: String,
        model: String,
        fingerprint: String,
    },
    /// The pictures that were made before this time are deleted.
    Expiry(i64),
    /// Nothing more comes from the source.
    End,
}

pub struct StoredEvent {
    pub time_ms: i64,
    pub event: Event,
    /// Its recording, and how far into that it happened. A camera's has none.
    pub place: Option<(Arc<Recording>, i64)>,
}

pub struct Watched {
    pub span: Range<i64>,
    /// Its lines and zones, as JSON.
    pub names: Arc<str>,
    pub recording: Option<Arc<Recording>>,
}

/// Gives a snapshot or a clip the name that it has for a time, and returns that.
pub type Retime = fn(&str, i64) -> String;

/// Turns a camera's steady times, and the paths that they name, into those that are written.
#[derive(Clone, Copy)]
pub(super) struct Dating {
    pub steps_ms: i64,
    pub retime: Retime,
}

impl Dating {
    pub fn by(steps_ms: i64) -> Self {
        Self { steps_ms, retime: |path, _| path.to_owned() }
    }
}

impl Row {
    pub(super) fn write(&self, source: &str, store: &Connection, dating: Dating) -> Result<()> {
        match self {
            Self::Begin => close_stays(store, Some(source))
                .and_then(|()| objects::close_all(store, Some(source))),
            Self::Address(digest) => {
                execute(store, "REPLACE INTO addresses VALUES (?, ?)", params![source, digest])
            }
            Self::Rules(rules, since_ms) => execute(
                store,
                "INSERT INTO camera_settings SELECT ?1, ?2, ?3 WHERE ?3 IS NOT
                 (SELECT settings FROM camera_settings WHERE source = ?1 ORDER BY rowid DESC)",
                params![source, since_ms + dating.steps_ms, identity::write_rules(rules, store)?],
            ),
            Self::Event(event) => event.write(source, store, dating),
            Self::Watched(watched) => watched.write(source, store, dating),
            Self::Recording { recording, length_ms, fps, is_blurred } => {
                let (Some(stored), Some(start)) = (&recording.stored, recording.start.get()) else {
                    return Ok(());
                };
                identity::write(source, stored, store)?;
                let (file, bytes) = (&recording.path, stored.bytes as i64);
                // A link to it may not last.
                let path = std::fs::canonicalize(file).ok().map(|it| it.display().to_string());
                execute(
                    store,
                    "REPLACE INTO recordings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    params![
                        source,
                        stored.fingerprint,
                        file,
                        bytes,
                        start.time_ms,
                        length_ms,
                        path,
                        fps,
                        is_blurred
                    ],
                )
            }
            Self::Directions(name, [inward, outward]) => execute(
                store,
                "REPLACE INTO directions VALUES (?, ?, ?, ?)",
                params![source, name, inward, outward],
            ),
            Self::Checkpoint(checkpoint) => checkpoints::write(source, checkpoint, store),
            Self::Saved(mark) => mark.write(source, store, dating.steps_ms),
            Self::Object(update) => update.write(source, store, dating.steps_ms),
            Self::Photo(found) => objects::write_photo(found, source, store),
            Self::Scene(scene) => scene.write(source, store),
            Self::Vector { table, view, vector } => execute(
                store,
                &format!("REPLACE INTO {table} SELECT id, ? FROM views WHERE id = ?"),
                params![vector, view],
            ),
            Self::Embedder { kind, model, fingerprint } => execute(
                store,
                "REPLACE INTO embedders VALUES (?, ?, ?)",
                params![kind, model, fingerprint],
            ),
            Self::Expiry(time_ms) => objects::expire(store, *time_ms),
            Self::End => Ok(()),
        }
    }
}

pub(super) fn execute(
    store: &Connection,
    sql: &str,
    values: &[&dyn rusqlite::ToSql],
) -> Result<()> {
    store.prepare_cached(sql)?.execute(values).map(drop)
}

impl Watched {
    /// Lengthens the span that ends where this one starts, if there is one.
    fn write(&self, source: &str, store: &Connection, dating: Dating) -> Result<()> {
        let steps_ms = if self.recording.is_none() { dating.steps_ms } else { 0 };
        let [start_ms, end_ms] = [self.span.start, self.span.end].map(|time| time + steps_ms);
        let stored = self.recording.as_ref().and_then(|recording| recording.stored.as_ref());
        let fingerprint = stored.map(|stored| &stored.fingerprint);
        let values = params![source, start_ms, end_ms, self.names, fingerprint];
        let lengthen = "UPDATE watched SET end_ms = ?3 WHERE has_objects
                        AND source = ?1 AND end_ms = ?2 AND names = ?4 AND recording IS ?5";
        match store.prepare_cached(lengthen)?.execute(values)? {
            0 => execute(store, "INSERT INTO watched VALUES (?, ?, ?, ?, ?, 1)", values),
            _ => Ok(()),
        }
    }
}

impl StoredEvent {
    fn write(&self, source: &str, store: &Connection, dating: Dating) -> Result<()> {
        let Self { time_ms, event, place } = self;
        let Event { id, name, label, dwell_ms, snapshot, clip, .. } = event;
        let Dating { steps_ms, retime } = if place.is_none() { dating } else { Dating::by(0) };
        let time_ms = time_ms + steps_ms;
        let [snapshot, clip] =
            [snapshot, clip].map(|path| path.as_ref().map(|path| retime(path, time_ms)));
        let (kind, direction) = match event.kind {
            EventKind::Cross => ("cross", event.direction),
            EventKind::Enter => ("enter", Some(Direction::In)),
            EventKind::Exit => ("exit", Some(Direction::Out)),
            EventKind::Alert => ("alert", event.direction),
        };
        let way = direction.map(|it| if it == Direction::In { "in" } else { "out" });
        let (track, speed) = (event.track as i64, event.speed_kmh.map(|it| rounded(it.into(), 2)));
        let attributes = Some(&event.attributes).filter(|all| !all.is_empty());
        let attributes = attributes.and_then(|all| serde_json::to_string(all).ok());
        let (file, offset_ms) = place.as_ref().map(|(it, offset)| (&it.path, offset)).unzip();
        execute(
            store,
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                time_ms, source, name, kind, way, label, track, dwell_ms, speed, attributes,
                snapshot, clip, id, file, offset_ms
            ],
        )?;
        // A recording's stays are not cut by a crash: `resume` goes on with them.
        match event.kind {
            EventKind::Alert => return Ok(()),
            EventKind::Enter if place.is_none() => execute(
                store,
                "REPLACE INTO stays VALUES (?, ?, ?, ?, ?, ?)",
                params![source, name, track, label, time_ms, id],
            )?,
            EventKind::Exit if place.is_none() => execute(
                store,
                "DELETE FROM stays WHERE source = ? AND name = ? AND track = ?",
                params![source, name, track],
            )?,
            _ => {}
        }
        execute(
            store,
            "INSERT INTO totals VALUES (?1, ?2, ?3, ?4, NOT ?4, ?5) ON CONFLICT DO UPDATE
             SET inward = inward + ?4, outward = outward + (NOT ?4), dwell_ms = dwell_ms + ?5",
            params![source, name, label, direction == Some(Direction::In), dwell_ms.unwrap_or(0.0)],
        )
    }
}

/// Whoever was in a zone of `source`, or of any source, leaves it as of when that was last watched.
pub(super) fn close_stays(store: &Connection, source: Option<&str>) -> Result<()> {
    let mut open = store.prepare_cached(
        "SELECT source, name, track, class, id || '-cut', since_ms,
                (SELECT end_ms - 1 FROM watched
                 WHERE source = stays.source AND recording IS NULL ORDER BY rowid DESC)
         FROM stays WHERE ?1 IS NULL OR source = ?1",
    )?;
    let exits = open.query_map([source], |row| {
        let since_ms: i64 = row.get(5)?;
        let time_ms = row.get::<_, Option<i64>>(6)?.unwrap_or(since_ms).max(since_ms);
        let track = row.get::<_, i64>(2)? as u64;
        let exit = Event::new(EventKind::Exit, row.get(1)?, track, row.get(3)?);
        let event = Event { id: row.get(4)?, dwell_ms: Some((time_ms - since_ms) as f64), ..exit };
        Ok((row.get::<_, String>(0)?, StoredEvent { time_ms, event, place: None }))
    })?;
    let exits = exits.collect::<Result<Vec<_>>>()?;
    exits.iter().try_for_each(|(source, exit)| exit.write(source, store, Dating::by(0)))
}

/// Copies what the totals of `source` go on from.
pub(super) fn copy_state(from: &Connection, to: &Connection, source: &str) -> Result<()> {
    let last_span = "AND recording IS NULL ORDER BY rowid DESC LIMIT 1";
    for (table, which) in [("totals", ""), ("stays", ""), ("watched", last_span)] {
        let mut query = from.prepare(&format!("SELECT * FROM {table} WHERE source = ? {which}"))?;
        let (names, columns) =
            (Vec::from_iter(query.column_names()).join(","), query.column_count());
        let values = vec!["?"; columns].join(",");
        let mut insert = to.prepare(&format!("INSERT INTO {table} ({names}) VALUES ({values})"))?;
        let mut rows = query.query([source])?;
        while let Some(row) = rows.next()? {
            insert
                .execute(params_from_iter((0..columns).map(|at| row.get_unwrap::<_, Value>(at))))?;
        }
    }
    Ok(())
}

/// All that the lines and zones of `source` have ever counted.
pub(super) fn totals(store: &Connection, source: &str) -> Result<Counts> {
    let mut query = store.prepare_cached(
        "SELECT name, class, inward, outward, sum(dwell_ms) OVER rule / sum(outward) OVER rule
         FROM totals WHERE source = ? WINDOW rule AS (PARTITION BY name)",
    )?;
    let mut counts = Counts::new();
    for row in query.query_map([source], |row| row.try_into())? {
        let (name, class, inward, outward, mean): (_, _, i64, i64, Option<f64>) = row?;
        let (inward, outward) = (inward as u64, outward as u64);
        let Count { total, mean_dwell_ms, classes, .. } = counts.entry(name).or_default();
        *total = InOut { inward: total.inward + inward, outward: total.outward + outward };
        *mean_dwell_ms = mean.filter(|&mean| mean > 0.0).map(|mean| rounded(mean, 1));
        classes.insert(class, InOut { inward, outward });
    }
    Ok(counts)
}
