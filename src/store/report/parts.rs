//! One source's objects from several stores, each once and whole, although the stores overlap.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;

use rusqlite::Connection;

use crate::analytics::Object;
use crate::base::coverage::Spans;
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::iou;
use crate::store::file;
use crate::store::objects::{self, Selection};

/// Objects that are there within this time of a seam may be in the stores on both sides.
const NEAR_MS: i64 = 3000;
/// Two stores' boxes that overlap by this much are of one object.
const SAME: f32 = 0.5;

/// One thread's connections to a report's stores, which it knows by their places.
pub struct Connections<'a> {
    paths: &'a [PathBuf],
    open: BTreeMap<usize, Connection>,
}

impl<'a> Connections<'a> {
    pub fn new(paths: &'a [PathBuf]) -> Self {
        Self { paths, open: BTreeMap::new() }
    }

    pub fn ask<T>(
        &mut self,
        store: usize,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let path = &self.paths[store];
        let gone = || Error::failure(format!("{}: it is gone", path.display()));
        let connection = match self.open.entry(store) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(file::snapshot(path)?.ok_or_else(gone)?),
        };
        query(connection).context(path.display())
    }
}

/// What one store has of a source.
#[derive(Debug)]
pub struct Part {
    pub store: usize,
    pub watched: Spans,
    /// The times that another store has too, and counts.
    pub repeated: Spans,
}

/// All of one source's. An object's number here is made of its own and its store's place.
#[derive(Debug)]
pub struct Parts {
    parts: Vec<Part>,
    stores: i64,
    /// The objects that go on from one store into another.
    sewn: Vec<Object>,
    /// By the number of each of their pieces, its object's place among those.
    pieces: HashMap<i64, usize>,
}

impl Parts {
    pub fn new(source: &str, mut parts: Vec<Part>, stores: &mut Connections) -> Result<Self> {
        // The other store has no paths.
        if let [only] = &mut parts[..] {
            only.repeated = Spans::default();
        }
        let repeated = parts.iter().flat_map(|part| part.repeated.iter());
        let mut seams = Vec::from_iter(repeated.flat_map(|span| [span.start, span.end]));
        seams.sort_unstable();
        let (sewn, pieces) = Default::default();
        let mut all = Self { parts, stores: stores.paths.len() as i64, sewn, pieces };
        for seam in seams {
            let within = seam - NEAR_MS..seam + NEAR_MS;
            let near =
                all.stored(&Selection { source, within, needs_details: true }, true, stores)?;
            for (place, earlier) in near.iter().enumerate() {
                for later in &near[place + 1..] {
                    all.sew(earlier, later);
                }
            }
        }
        Ok(all)
    }

    pub fn stores(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|part| part.store)
    }

    /// The store that has all objects of that time just as they are, if there is one.
    pub fn only_store(&self, within: &Range<i64>) -> Option<usize> {
        let mut there = self.parts.iter().filter(|part| part.watched.overlap(within.clone()) > 0);
        let overlap = self.parts.iter().any(|part| part.repeated.extent().is_some());
        there.next().filter(|_| !overlap && there.next().is_none()).map(|part| part.store)
    }

    /// An object's store, and its number there.
    pub fn origin(&self, object: &Object) -> (usize, i64) {
        (object.number.rem_euclid(self.stores) as usize, object.number.div_euclid(self.stores))
    }

    /// Makes one of the two if they are two stores' views of one object.
    fn sew(&mut self, earlier: &Object, later: &Object) {
        let both_ms = earlier.last_ms().min(later.last_ms());
        let boxes = earlier.box_at(both_ms).zip(later.box_at(both_ms));
        if self.origin(earlier).0 == self.origin(later).0
            || self.pieces.contains_key(&later.number)
            || boxes.is_none_or(|(a, b)| iou(a, b) < SAME)
        {
            return;
        }
        let place = *self.pieces.entry(earlier.number).or_insert_with(|| {
            self.sewn.push(earlier.clone());
            self.sewn.len() - 1
        });
        self.sewn[place].go_on_as(later.clone());
        self.pieces.insert(later.number, place);
    }

    /// Those that begin in the selection's time, and `with_earlier` also the others that are there in it,
    /// in the order of their first times.
    pub fn objects(
        &self,
        selection @ Selection { within, .. }: &Selection,
        with_earlier: bool,
        stores: &mut Connections,
    ) -> Result<Vec<Object>> {
        let mut all = self.stored(selection, with_earlier, stores)?;
        if !self.sewn.is_empty() {
            let from = |it: &Object| if with_earlier { it.last_ms() } else { it.first_ms() };
            let sewn = self
                .sewn
                .iter()
                .filter(|it| from(it) >= within.start && it.first_ms() < within.end);
            all.retain(|object| !self.pieces.contains_key(&object.number));
            all.extend(sewn.cloned());
            all.sort_by_key(Object::first_ms);
        }
        Ok(all)
    }

    /// The same as they are stored, without those that another store has whole.
    fn stored(
        &self,
        selection @ Selection { within, .. }: &Selection,
        with_earlier: bool,
        stores: &mut Connections,
    ) -> Result<Vec<Object>> {
        let mut all = Vec::new();
        for Part { store, watched, repeated } in &self.parts {
            let keep = |mut object: Object| {
                object.number = object.number.wrapping_mul(self.stores).wrapping_add(*store as i64);
                all.extend(
                    (repeated.first_missing(object.first_ms()) <= object.last_ms())
                        .then_some(object),
                );
                ControlFlow::Continue(())
            };
            match with_earlier {
                _ if watched.overlap(within.clone()) == 0 => {}
                true => stores.ask(*store, |store| objects::each(store, selection, keep))?,
                false => stores.ask(*store, |store| objects::begun(store, selection, keep))?,
            }
        }
        if self.parts.len() > 1 {
            all.sort_by_key(Object::first_ms);
        }
        Ok(all)
    }
}
