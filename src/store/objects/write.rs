//! Adds objects to the store, and what has become of them since the last commit.

use std::ops::ControlFlow;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Result, params};
use serde::Serialize;

use super::path;
use super::pictures::{Jpeg, View};
use super::read::{Selection, each, json};
use crate::analytics::{Object, PathPoint, Traits};
use crate::base::geometry::iou;
use crate::base::report::rounded;

/// With this many points that will not change, they become a piece, and are not written again.
const PIECE_POINTS: usize = 256;
/// A stored object is one that was tracked again if their boxes overlap by this much.
const SAME_BOX: f32 = 0.5;

/// How often an object was found as each class: the label, the model's number, and the count.
pub type Votes = Vec<(Arc<str>, u32, u32)>;

/// What is new of an object.
#[derive(Default)]
pub struct ObjectUpdate {
    /// Tells it from the source's others in this run.
    pub key: u64,
    /// Its `path` replaces the stored one from its first point on, and its `detections` are added.
    /// Its class follows from the votes. Without a path, only the view is new.
    pub object: Object,
    pub votes: Votes,
    /// Where it was found in a time that an earlier run has stored, which may have it already.
    pub overlap: Vec<PathPoint>,
    /// The first time of an earlier object that has its `track`.
    pub namesake_ms: Option<i64>,
    pub view: Option<(View, Jpeg)>,
    pub has_ended: bool,
}

/// What an update builds on.
#[derive(Default)]
struct Stored {
    first_ms: i64,
    /// What follows its pieces.
    path: Vec<PathPoint>,
    votes: Votes,
    traits: Traits,
}

impl ObjectUpdate {
    /// `steps_ms` dates a camera's times.
    pub(in crate::store) fn write(
        &self,
        source: &str,
        store: &Connection,
        steps_ms: i64,
    ) -> Result<()> {
        let Self { key, object, has_ended, .. } = self;
        if object.path.is_empty() {
            return self
                .number(source, store)?
                .map_or(Ok(()), |number| self.write_view(number, store, 0));
        }
        let steps_ms = if object.place.is_none() { steps_ms } else { 0 };
        let (known, first_ms) = (self.number(source, store)?, object.first_ms() + steps_ms);
        let new = || Ok(Stored { first_ms, ..Stored::default() });
        let mut stored = known.map_or_else(new, |number| Stored::read(store, number))?;
        let fixed = stored.add(self, steps_ms);
        let Stored { first_ms, mut path, votes, traits } = stored;
        let Some((label, class, _)) = votes.iter().rev().max_by_key(|vote| vote.2) else {
            return Ok(());
        };
        let piece = known.filter(|_| fixed >= PIECE_POINTS);
        if let Some(number) = piece {
            let piece = path::encode(path.drain(..fixed).as_slice(), first_ms);
            store
                .prepare_cached("INSERT INTO pieces VALUES (?, ?)")?
                .execute(params![number, piece])?;
        }
        let (file, offset_ms) = object.place.as_ref().map(|(file, at)| (file, at)).unzip();
        let mut upsert = store.prepare_cached(
            "INSERT INTO objects VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11,
                 (SELECT number FROM objects WHERE source = ?2 AND first_ms = ?12 AND track = ?11),
                 ?13, ?14, ?15, ?16, ?17, ?18, ?19, nullif(?20, 0), ?21, ?22, ?23)
             ON CONFLICT (number) DO UPDATE SET class = ?3, last_ms = ?5, attributes = ?8, holds = ?9,
                 is_well_seen = ?10, track = ifnull(?11, track), class_id = ?13, votes = ?14,
                 same_as = ifnull(same_as, excluded.same_as), detections = detections + ?15,
                 score = max(score, ?16), certainty = max(certainty, ?17), step_ms = excluded.step_ms,
                 open_as = ?21, has_pieces = has_pieces OR ?22, path = ?23",
        )?;
        upsert.execute(params![
            known,
            source,
            label,
            first_ms,
            object.last_ms() + steps_ms,
            file,
            offset_ms,
            text(&traits.attributes, !traits.attributes.is_empty()),
            text(&traits.holds, !traits.holds.is_empty()),
            traits.is_well_seen,
            object.track.map(u64::cast_signed),
            self.namesake_ms.map(|time_ms| time_ms + steps_ms),
            class,
            text(&votes, votes.len() > 1),
            object.detections,
            rounded(object.score.into(), 4),
            object.certainty as u8,
            object.frame[0],
            object.frame[1],
            object.step_ms,
            (!has_ended).then_some(key.cast_signed()),
            piece.is_some(),
            path::encode(&path, first_ms),
        ])?;
        let number = known.unwrap_or(store.last_insert_rowid());
        let mut note = store.prepare_cached("INSERT OR IGNORE INTO classes VALUES (?, ?)")?;
        note.execute(params![source, label])?;
        for name in object.traits.attributes.keys() {
            let mut note =
                store.prepare_cached("INSERT OR IGNORE INTO attributes VALUES (?, ?)")?;
            note.execute(params![source, name])?;
        }
        self.write_view(number, store, steps_ms)
    }

    fn write_view(&self, number: i64, store: &Connection, steps_ms: i64) -> Result<()> {
        self.view.as_ref().map_or(Ok(()), |(view, jpeg)| view.write(jpeg, number, store, steps_ms))
    }

    /// That of the stored object that this is about.
    fn number(&self, source: &str, store: &Connection) -> Result<Option<i64>> {
        let (Some(first), Some(last)) = (self.overlap.first(), self.overlap.last()) else {
            let open = "SELECT number FROM objects WHERE source = ? AND open_as = ?";
            let values = params![source, self.key.cast_signed()];
            return store.prepare_cached(open)?.query_row(values, |row| row.get(0)).optional();
        };
        // One that another track has gone on with ends later.
        let (within, again) = (
            first.time_ms..last.time_ms + 1,
            Object { path: self.overlap.clone(), ..Object::default() },
        );
        let mut best = (SAME_BOX, None);
        each(store, &Selection { source, within, needs_details: false }, |stored| {
            let end = stored.path[stored.path.len() - 1];
            let shared = again.box_at(end.time_ms).map_or(0.0, |bbox| iou(bbox, end.bbox));
            // Of two tracks that it passed through, the later one goes on.
            let fit = shared + f32::from(shared > SAME_BOX && end.time_ms == last.time_ms);
            best = if fit > best.0 { (fit, Some(stored.number)) } else { best };
            ControlFlow::Continue(())
        })?;
        Ok(best.1)
    }
}

impl Stored {
    fn read(store: &Connection, number: i64) -> Result<Self> {
        let mut query = store.prepare_cached(
            "SELECT first_ms, path, votes, class, class_id, detections, attributes, holds, is_well_seen
             FROM objects WHERE number = ?",
        )?;
        query.query_row([number], |row| {
            let (first_ms, mut points, mut votes) =
                (row.get(0)?, Vec::new(), json::<Votes>(row, 2)?);
            path::decode(row.get_ref(1)?.as_blob()?, first_ms, &mut points)?;
            if votes.is_empty() {
                votes.push((row.get(3)?, row.get(4)?, row.get(5)?));
            }
            let traits = Traits {
                attributes: json(row, 6)?,
                holds: json(row, 7)?,
                is_well_seen: row.get(8)?,
            };
            Ok(Self { first_ms, path: points, votes, traits })
        })
    }

    /// Says how many of its points have stayed as they were.
    fn add(&mut self, ObjectUpdate { object, votes, .. }: &ObjectUpdate, steps_ms: i64) -> usize {
        let floor_ms = self.path.first().map_or(i64::MIN, |point| point.time_ms);
        let dated = |it: &PathPoint| PathPoint { time_ms: it.time_ms + steps_ms, ..*it };
        let mut new = object.path.iter().map(dated).peekable();
        // What lies before is in its pieces, or before its `first_ms`.
        while new.next_if(|it| it.time_ms < floor_ms).is_some() {}
        let from_ms = new.peek().map_or(i64::MAX, |point| point.time_ms);
        let fixed = self.path.partition_point(|point| point.time_ms < from_ms);
        self.path.splice(fixed.., new);
        for (label, class, count) in votes {
            match self.votes.iter_mut().find(|vote| vote.0 == *label) {
                Some(vote) => vote.2 = vote.2.saturating_add(*count),
                None => self.votes.push((label.clone(), *class, *count)),
            }
        }
        self.traits.join(&object.traits);
        fixed
    }
}

fn text(value: &impl Serialize, is_needed: bool) -> Option<String> {
    is_needed.then(|| serde_json::to_string(value).ok()).flatten()
}

/// Adds a photo's objects, or only their thumbnails if the store has those of that file.
pub(in crate::store) fn write_photo(
    all: &[ObjectUpdate],
    source: &str,
    store: &Connection,
) -> Result<()> {
    let file = all.first().and_then(|it| it.object.place.as_ref()).map(|(file, _)| file);
    let mut query = store.prepare_cached(
        "SELECT number, path FROM objects WHERE source = ? AND file = ? AND step_ms IS NULL",
    )?;
    let stored: Vec<(i64, Vec<u8>)> =
        query.query_map(params![source, file], |row| row.try_into())?.collect::<Result<_>>()?;
    if stored.is_empty() {
        return all.iter().try_for_each(|update| update.write(source, store, 0));
    }
    for (number, bytes) in stored {
        let mut points = Vec::new();
        path::decode(&bytes, 0, &mut points)?;
        let shared = |it: &ObjectUpdate| {
            points.first().map_or(0.0, |own| iou(own.bbox, it.object.path[0].bbox))
        };
        let same = all
            .iter()
            .filter(|it| shared(it) > SAME_BOX)
            .max_by(|a, b| shared(a).total_cmp(&shared(b)));
        same.map_or(Ok(()), |update| update.write_view(number, store, 0))?;
    }
    Ok(())
}

/// Ends the objects that an earlier run was following in `source`, or in any.
pub(in crate::store) fn close_all(store: &Connection, source: Option<&str>) -> Result<()> {
    let close = "UPDATE objects SET open_as = NULL WHERE open_as IS NOT NULL AND source = ifnull(?, source)";
    store.prepare_cached(close)?.execute([source]).map(drop)
}
