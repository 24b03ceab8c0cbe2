//! Goes through the stored objects on several threads, about an hour of one source at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;

use jiff::tz::TimeZone;
use rusqlite::Connection;

use super::stored_rules;
use super::stores::Stores;
use crate::analytics::{Hindsight, Journey, Meeting};
use crate::base::coverage::Spans;
use crate::base::error::{Context, Error, Result};
use crate::store::file;
use crate::store::objects::{self, Selection};

/// The objects that begin within one multiple of this are read together, and only they are joined.
/// So the answer depends neither on the time that is asked for nor on the number of threads.
const BATCH_MS: i64 = 1 << 22;
const MAX_THREADS: usize = 8;

/// The paths that a report is about.
#[derive(Debug)]
pub struct Paths {
    pub zone: TimeZone,
    pub within: Range<i64>,
    pub sources: Vec<SourcePaths>,
    stores: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct SourcePaths {
    pub name: String,
    pub hindsight: Hindsight,
    /// The stores that have some, each with the times that another counts.
    parts: Vec<(usize, Spans)>,
}

/// One source's objects that began in one stretch of time.
pub struct Batch<'a> {
    pub source: &'a SourcePaths,
    /// No later batch of the source has anything before its end.
    pub begun: Range<i64>,
    /// It also has those that began earlier and are still there.
    is_first: bool,
}

/// An object, and what it did.
pub struct Followed<'a> {
    pub journey: Journey,
    pub meetings: Vec<Meeting>,
    /// Its store, by its place among the report's.
    pub store: usize,
    repeated: &'a Spans,
}

impl Followed<'_> {
    /// Whether what it did at that time is not counted from another store.
    pub fn is_own(&self, time_ms: i64) -> bool {
        !self.repeated.contains(time_ms)
    }
}

impl Paths {
    /// It has no source if no store has any paths.
    pub fn new(stores: &Stores) -> Result<Self> {
        let given = stores.options.rules.clone().unwrap_or_default();
        let (mut all, mut extent) = (BTreeMap::new(), Spans::default());
        for (store, reader) in stores.readers.iter().enumerate() {
            let kept = objects::coverage(&reader.store).context(reader.path.display())?;
            for (name, spans) in kept.into_iter().filter(|(name, _)| stores.wants(name)) {
                let (rules, watched, parts) = (all.entry(name.clone()))
                    .or_insert_with(|| (given.on(&name), Spans::default(), Vec::new()));
                stored_rules::complete(rules, reader, &name, !given.draws_any())
                    .context(reader.path.display())?;
                spans.iter().for_each(|span| watched.add(span));
                extent.add(spans.extent().unwrap_or_default());
                let repeated = reader.repeated.get(&name).map(|it| it.coverage.any.clone());
                parts.push((store, repeated.unwrap_or_default()));
            }
        }
        let sources = all.into_iter().map(|(name, (rules, watched, parts))| SourcePaths {
            name,
            hindsight: Hindsight::new(rules, watched),
            parts,
        });
        Ok(Self {
            zone: stores.zone.clone(),
            within: stores.within(extent.extent()),
            sources: sources.collect(),
            stores: stores.readers.iter().map(|reader| reader.path.to_owned()).collect(),
        })
    }

    /// Refuses stores that have watched something, and kept no path of it.
    pub fn required(stores: &Stores) -> Result<Self> {
        let paths = Self::new(stores)?;
        let has_watched = |reader: &&super::count::StoreReader| {
            reader.watched.iter().any(|it| stores.wants(&it.source))
        };
        match stores.readers.iter().find(has_watched).filter(|_| paths.sources.is_empty()) {
            None => Ok(paths),
            Some(reader) => Err(Error::failure(format!(
                "{}: it has no objects' paths, as an earlier framepipe wrote it; it can give only \
                 the table `counts`, without --config or --line, until the video is played again",
                reader.path.display()
            ))),
        }
    }

    /// Asks one of the stores.
    pub fn ask<T>(
        &self,
        store: usize,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        query(&self.connect(store)?).context(self.stores[store].display())
    }

    fn connect(&self, store: usize) -> Result<Connection> {
        let path = &self.stores[store];
        file::snapshot(path)?
            .ok_or_else(|| Error::failure(format!("{}: it is gone", path.display())))
    }

    /// Those of `source`, in order of time.
    pub fn batches<'a>(&self, source: &'a SourcePaths) -> Vec<Batch<'a>> {
        let mut numbers = BTreeSet::new();
        for span in source.hindsight.watched.iter() {
            let [start, end] = [span.start.max(self.within.start), span.end.min(self.within.end)];
            if start < end {
                numbers.extend(start.div_euclid(BATCH_MS)..=(end - 1).div_euclid(BATCH_MS));
            }
        }
        let batch = |(place, number): (usize, i64)| Batch {
            source,
            begun: number * BATCH_MS..(number + 1) * BATCH_MS,
            is_first: place == 0,
        };
        numbers.into_iter().enumerate().map(batch).collect()
    }

    /// Gathers each batch's objects into a `T` on some thread, and hands those to `take` in the
    /// batches' order, until it breaks. Only a few are held at a time.
    pub fn scan<T: Default + Send>(
        &self,
        batches: &[Batch],
        gather: impl Fn(&mut T, &Batch, Followed) + Sync,
        mut take: impl FnMut(&Batch, T) -> ControlFlow<()>,
    ) -> Result<()> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = cores.min(MAX_THREADS).min(batches.len());
        std::thread::scope(|scope| {
            let start = |first: usize| {
                let ((results, queue), gather) = (crossbeam_channel::bounded(2), &gather);
                scope.spawn(move || {
                    let mut connections = BTreeMap::new();
                    let mut own = batches.iter().skip(first).step_by(threads);
                    own.try_for_each(|batch| {
                        results.send(self.read(batch, &mut connections, gather)).ok()
                    })
                });
                queue
            };
            let queues = Vec::from_iter((0..threads).map(start));
            for (batch, queue) in batches.iter().zip(queues.iter().cycle()) {
                if take(batch, queue.recv().map_err(Error::failure)??).is_break() {
                    break;
                }
            }
            Ok(())
        })
    }

    fn read<T: Default>(
        &self,
        batch: &Batch,
        connections: &mut BTreeMap<usize, Connection>,
        gather: impl Fn(&mut T, &Batch, Followed),
    ) -> Result<T> {
        let (SourcePaths { name, hindsight, parts }, mut gathered) = (batch.source, T::default());
        for &(store, ref repeated) in parts {
            let connection = match connections.remove(&store) {
                Some(connection) => connection,
                None => self.connect(store)?,
            };
            let mut all = Vec::new();
            let keep = |object| {
                all.push(object);
                ControlFlow::Continue(())
            };
            let selection = Selection { source: name, within: batch.begun.clone(), classes: &[] };
            let read = match batch.is_first {
                true => objects::each(&connection, &selection, keep),
                false => objects::begun(&connection, &selection, keep),
            };
            read.context(self.stores[store].display())?;
            connections.insert(store, connection);
            for journey in hindsight.journeys(all) {
                if journey.seen.start < self.within.end && journey.seen.end > self.within.start {
                    let meetings = hindsight.meetings(&journey);
                    gather(&mut gathered, batch, Followed { journey, meetings, store, repeated });
                }
            }
        }
        Ok(gathered)
    }
}

impl SourcePaths {
    /// The places of the stores that have some of them.
    pub fn stores(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|(store, _)| *store)
    }
}
