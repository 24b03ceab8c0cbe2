//! Goes through the stored objects on several threads, about an hour of one source at a time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;

use jiff::tz::TimeZone;

use super::parts::{Connections, Part, Parts};
use super::reader::StoreReader;
use super::stored_rules;
use super::stores::Stores;
use super::warnings::Warnings;
use crate::analytics::{Doubts, Hindsight, Journey, Outcome};
use crate::base::coverage::Spans;
use crate::base::error::{Context, Error, Result};
use crate::base::sync::cores;
use crate::store::objects::{self, Selection};

/// The objects that begin within one multiple of this are read together, and only they are joined.
/// So the answer depends neither on the time that is asked for nor on the number of threads. The
/// triggers in `objects.sql` have the same number.
const BATCH_MS: i64 = 1 << 22;
const MAX_THREADS: usize = 8;

/// The paths that a report is about.
#[derive(Debug)]
pub struct Paths {
    pub zone: TimeZone,
    pub within: Range<i64>,
    pub sources: Vec<SourcePaths>,
    pub warnings: Warnings,
    stores: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct SourcePaths {
    pub name: String,
    pub hindsight: Hindsight,
    pub parts: Parts,
}

/// One source's objects that began in one stretch of time.
pub struct Batch<'a> {
    pub source: &'a SourcePaths,
    /// No later batch of the source has anything before its end.
    pub begun: Range<i64>,
    /// It also has those that began earlier and are still there.
    pub is_first: bool,
}

/// What is needed of objects beyond their meetings.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    None,
    Speeds,
    /// Their frames and places.
    Footage,
}

/// An object, and what it did.
pub struct Followed {
    pub journey: Journey,
    pub outcome: Outcome,
    /// Its store, by its place among the report's.
    pub store: usize,
}

impl Paths {
    /// It has no source if no store has any paths.
    pub fn new(stores: &Stores) -> Result<Self> {
        let given = stores.options.rules.clone().unwrap_or_default();
        let (mut all, mut extent) = (BTreeMap::new(), Spans::default());
        for (store, reader) in stores.readers.iter().enumerate() {
            let kept = objects::coverage(&reader.store).context(reader.path.display())?;
            for (name, spans) in kept.into_iter().filter(|(name, _)| stores.wants(name)) {
                let (watched, parts): &mut (Spans, Vec<_>) = all.entry(name.clone()).or_default();
                spans.iter().for_each(|span| watched.add(span));
                extent.add(spans.extent().unwrap_or_default());
                let repeated = reader.repeated.get(&name).map(|it| it.coverage.any.clone());
                parts.push(Part { store, watched: spans, repeated: repeated.unwrap_or_default() });
            }
        }
        let paths = Vec::from_iter(stores.readers.iter().map(|reader| reader.path.to_owned()));
        let mut connections = Connections::new(&paths);
        let sources = all.into_iter().map(|(name, (watched, parts))| {
            // The store that watched last says where a line is, in whatever order they are named.
            let (mut rules, mut latest) = (given.on(&name), Vec::from_iter(&parts));
            latest.sort_by_key(|part| Reverse(part.watched.extent().map(|it| it.end)));
            for reader in latest.iter().map(|part| &stores.readers[part.store]) {
                stored_rules::complete(&mut rules, reader, &name, !given.draws_any())
                    .context(reader.path.display())?;
            }
            let parts = Parts::new(&name, parts, &mut connections)?;
            Ok(SourcePaths { name, hindsight: Hindsight::new(rules, watched), parts })
        });
        let (sources, within) = (sources.collect::<Result<_>>()?, stores.within(extent.extent()));
        Ok(Self {
            zone: stores.times.zone.clone(),
            within,
            sources,
            warnings: stores.options.warnings.clone(),
            stores: paths,
        })
    }

    /// Refuses stores that have watched something, and kept no path of it.
    pub fn required(stores: &Stores) -> Result<Self> {
        let paths = Self::new(stores)?;
        let has_watched =
            |reader: &&StoreReader| reader.watched.iter().any(|it| stores.wants(&it.source));
        match stores.readers.iter().find(has_watched).filter(|_| paths.sources.is_empty()) {
            None => Ok(paths),
            Some(reader) => Err(Error::failure(format!(
                "{}: it has no objects' paths, as an earlier framepipe wrote it; it can give only \
                 the table `counts`, without --config or --line, until the video is played again",
                reader.path.display()
            ))),
        }
    }

    pub fn connections(&self) -> Connections<'_> {
        Connections::new(&self.stores)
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

    pub fn warn(&self, source: &SourcePaths, doubts: &Doubts, is_whole: bool) {
        for text in doubts.warnings(&source.hindsight.rules, is_whole) {
            self.warnings.say(format!("{}: {text}", source.name));
        }
    }

    /// Has each batch `read` on some thread, and hands what that gives to `take` in the batches'
    /// order, until it breaks. Only a few are held at a time.
    pub fn scan<T: Send>(
        &self,
        batches: &[Batch],
        read: impl Fn(&Batch, &mut Connections) -> Result<T> + Sync,
        mut take: impl FnMut(&Batch, T) -> ControlFlow<()>,
    ) -> Result<()> {
        let threads = cores().min(MAX_THREADS).min(batches.len());
        std::thread::scope(|scope| {
            let start = |first: usize| {
                let ((results, queue), read) = (crossbeam_channel::bounded(2), &read);
                scope.spawn(move || {
                    let mut connections = self.connections();
                    let mut own = batches.iter().skip(first).step_by(threads);
                    own.try_for_each(|batch| results.send(read(batch, &mut connections)).ok())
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
}

impl<'a> Batch<'a> {
    pub fn number(&self) -> i64 {
        self.begun.start / BATCH_MS
    }

    /// All of its objects, whatever time was asked for.
    pub fn follow(
        &self,
        detail: Detail,
        stores: &mut Connections,
    ) -> Result<impl Iterator<Item = Followed> + use<'a>> {
        let SourcePaths { name: source, hindsight, parts } = self.source;
        let selection = Selection {
            source,
            within: self.begun.clone(),
            needs_details: detail == Detail::Footage,
        };
        let objects = parts.objects(&selection, self.is_first, stores)?;
        Ok(hindsight.journeys(objects).map(move |mut journey| {
            let (store, number) = parts.origin(&journey.object);
            journey.object.number = number;
            Followed {
                outcome: hindsight.outcome(&journey, detail == Detail::Speeds),
                journey,
                store,
            }
        }))
    }
}
