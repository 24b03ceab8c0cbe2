//! A run keeps the outcomes of each batch under its own rules, so that a table over a long time need
//! not follow every path again. One is used only if the paths would give the same: triggers withdraw
//! it when any of its objects changes, and its digest is of all else that it was made from.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use rusqlite::{Connection, OptionalExtension, params};

use super::options::ReportOptions;
use super::parts::Connections;
use super::scan::{Batch, Detail, Paths, SourcePaths};
use super::stores::Stores;
use crate::analytics::Outcome;
use crate::base::error::{Context, Result};
use crate::store::identity::digest;

/// Raise it whenever the same objects and rules give other outcomes, or other bytes for them.
const METHOD: u32 = 1;

/// A row of `summaries` that is ready to be written.
pub struct Summary {
    source: String,
    batch: i64,
    stamp: i64,
    reach: Range<i64>,
    digest: String,
    pub outcomes: Vec<u8>,
}

impl Summary {
    /// Does nothing if any of its objects has changed since they were read.
    pub fn write(&self, store: &Connection) -> rusqlite::Result<()> {
        let Self { source, batch, stamp, reach, digest, outcomes } = self;
        let mut write = store.prepare_cached(
            "UPDATE summaries SET from_ms = ?, to_ms = ?, digest = ?, outcomes = ?
             WHERE source = ? AND batch = ? AND stamp = ?",
        )?;
        write
            .execute(params![reach.start, reach.end, digest, outcomes, source, batch, stamp])
            .map(drop)
    }
}

/// One source's.
pub struct Summaries<'a> {
    source: &'a SourcePaths,
    /// A digest of its rules, and of how they are applied.
    rules: String,
}

impl<'a> Summaries<'a> {
    pub fn of(source: &'a SourcePaths) -> Self {
        let rules = format!("{METHOD} {:?}", source.hindsight.rules);
        Self { source, rules: digest(&[rules.as_bytes()]) }
    }

    /// Those of all the batch's objects, from its summary or else from their paths.
    pub fn outcomes(
        &self,
        batch: &Batch,
        detail: Detail,
        stores: &mut Connections,
    ) -> Result<Vec<Outcome>> {
        let read = |store: &Connection| {
            self.find(store, batch, "outcomes", |row, holds| {
                let bytes = row.get_ref(3)?.as_blob_or_null()?.filter(|_| holds);
                Ok(bytes.and_then(|bytes| postcard::from_bytes(bytes).ok()))
            })
        };
        let store = self.source.parts.only_store(&batch.begun).filter(|_| !batch.is_first);
        match store.map(|store| stores.ask(store, read)).transpose()?.flatten() {
            Some(outcomes) => Ok(outcomes),
            None => Ok(batch.follow(detail, stores)?.map(|it| it.outcome).collect()),
        }
    }

    /// Gives `read` the batch's row with `column` as its fourth, and whether its summary holds.
    fn find<T>(
        &self,
        store: &Connection,
        batch: &Batch,
        column: &str,
        read: impl FnOnce(&rusqlite::Row, bool) -> rusqlite::Result<Option<T>>,
    ) -> rusqlite::Result<Option<T>> {
        let mut query = store.prepare_cached(&format!(
            "SELECT from_ms, to_ms, digest, {column} FROM summaries WHERE source = ? AND batch = ?"
        ))?;
        let found = query.query_row(params![self.source.name, batch.number()], |row| {
            let (reach, digest) = (row.get(0)?..row.get(1)?, row.get_ref(2)?.as_str_or_null()?);
            read(row, digest == Some(&self.digest(reach)))
        });
        found.optional().map(Option::flatten)
    }

    /// Paths are joined and extended only where the source was watched, so that is in it too.
    fn digest(&self, reach: Range<i64>) -> String {
        let watched = self.source.hindsight.watched.within(reach);
        let ends = watched.flat_map(|span| [span.start, span.end]).flat_map(i64::to_le_bytes);
        digest(&[self.rules.as_bytes(), &Vec::from_iter(ends)])
    }

    /// `None` if the store has it, or the batch has no objects.
    fn make(&self, batch: &Batch, stores: &mut Connections) -> Result<Option<Summary>> {
        let stale = |row: &rusqlite::Row, holds: bool| (!holds).then(|| row.get(3)).transpose();
        let Some(stamp) = stores.ask(0, |store| self.find(store, batch, "stamp", stale))? else {
            return Ok(None);
        };
        let (mut reach, mut outcomes) = (batch.begun.start..batch.begun.start, Vec::new());
        for followed in batch.follow(Detail::Speeds, stores)? {
            let own = followed.journey.reach();
            reach = reach.start.min(own.start)..reach.end.max(own.end);
            outcomes.push(followed.outcome);
        }
        let outcomes = postcard::to_allocvec(&outcomes).context("a summary")?;
        let (source, digest) = (self.source.name.clone(), self.digest(reach.clone()));
        Ok(Some(Summary { source, batch: batch.number(), stamp, reach, digest, outcomes }))
    }
}

/// Gives `take` those that `store` lacks for the lines and zones that each source had last, until it
/// breaks.
pub fn summarise(store: &Path, mut take: impl FnMut(Summary) -> ControlFlow<()>) -> Result<()> {
    let options = ReportOptions { timezone: Some("UTC".into()), ..ReportOptions::default() };
    let paths = Paths::new(&Stores::open(&[store], &options)?)?;
    for source in paths.sources.iter().filter(|it| it.hindsight.rules.names().next().is_some()) {
        let (summaries, mut stores) = (Summaries::of(source), paths.connections());
        for batch in paths.batches(source) {
            let made = summaries.make(&Batch { is_first: false, ..batch }, &mut stores)?;
            if made.is_some_and(|summary| take(summary).is_break()) {
                return Ok(());
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analytics::{Hindsight, Object, PathPoint, Rules};
    use crate::base::coverage::Spans;
    use crate::base::followed::Certainty;
    use crate::base::report::Attribute;

    const LINE: &str = "name = 'a'\nfrom = [0.5, 0.3]\nto = [0.45, 1]\nattributes.colour = ['red']";
    const ZONE: &str = "name = 'b'\npoints = [[0.3, 0.4], [0.7, 0.5], [0.5, 0.6], [0.6, 0.9]]";
    const GROUND: &str =
        "points = [[0, 0], [1, 0], [1, 1], [0, 1]]\nmetres = [[0, 0], [9, 0], [9, 9], [0, 9]]";

    /// Many, close together in time, so that some are joined; with glimpses, cut boxes and trembling.
    fn objects() -> Vec<Object> {
        let mut random = fastrand::Rng::with_seed(1);
        let object = |number: i64| {
            let step_ms = [40, 100, 400][random.usize(..3)];
            let [mut x, mut y, across, down] = [(); 4].map(|()| random.f32());
            let point = |step: i64| {
                x += 0.03 * (across - 0.5) + 0.01 * (random.f32() - 0.5);
                y += 0.03 * (down - 0.5) + 0.01 * (random.f32() - 0.5);
                let (time_ms, bbox) =
                    (300 * number + step * step_ms, [x - 0.05, y - 0.2, x + 0.05, y]);
                PathPoint { time_ms, bbox, is_cut: x < 0.05, follows_gap: false }
            };
            let path = (0..=number * 7 % 40).map(point).collect();
            let certainty = [Certainty::MayCross, Certainty::Proven][random.usize(..2)];
            let mut object =
                Object { path, step_ms: step_ms as u32, certainty, ..Object::default() };
            let colour = ["red", "blue"].get(random.usize(..3));
            let answer =
                |&label: &&str| ("colour".into(), Attribute { label: label.into(), score: 0.5 });
            object.traits.attributes.extend(colour.map(answer));
            object
        };
        (0..2000).map(object).collect()
    }

    #[test]
    fn the_method_is_raised_when_outcomes_change() {
        let (line, zone) = (toml::from_str(LINE).unwrap(), toml::from_str(ZONE).unwrap());
        let mut rules = Rules::drawn(vec![line], vec![zone]).on("a");
        rules.ground = Some(toml::from_str(GROUND).unwrap());
        let mut watched = Spans::default();
        watched.add(0..600_000);
        let hindsight = Hindsight::new(rules, watched);
        let outcomes =
            Vec::from_iter(hindsight.journeys(objects()).map(|it| hindsight.outcome(&it, true)));
        let speeds = outcomes.iter().flat_map(|it| &it.meetings).filter_map(|it| it.speed_kmh);
        assert!(outcomes.len() < 2000 && speeds.count() > 10);
        let bytes = postcard::to_allocvec(&outcomes).unwrap();
        assert_eq!(
            (METHOD, &*digest(&[&bytes])),
            (1, "f7d280e7efa2c53a"),
            "stores have summaries that were made the old way: raise METHOD, and put both values here"
        );
    }
}
