//! The stores that a report reads, and the sources and the time that it is about.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::Path;

use super::options::ReportOptions;
use super::periods::{Calendar, Every, local};
use super::reader::StoreReader;
use super::repeats;
use crate::base::clock;
use crate::base::coverage::Spans;
use crate::base::error::{Context, Result};
use crate::store::question::{Times, chosen_sources};

const MONTH_MS: i64 = 31 * 24 * 3_600_000;

pub struct Stores<'a> {
    pub readers: Vec<StoreReader<'a>>,
    pub options: &'a ReportOptions,
    pub times: Times,
    every: Every,
    /// Those that were asked for; none stands for all.
    sources: Vec<String>,
}

impl<'a> Stores<'a> {
    pub fn open(paths: &'a [impl AsRef<Path>], options: &'a ReportOptions) -> Result<Self> {
        let (every, times) = (options.every.parse()?, options.own_times()?);
        let mut seen = HashSet::new();
        let paths = paths.iter().map(AsRef::as_ref);
        let paths = paths.filter(|path| path.canonicalize().map_or(true, |real| seen.insert(real)));
        let mut readers = paths.map(StoreReader::open).collect::<Result<Vec<_>>>()?;
        repeats::leave_out(&mut readers, &options.warnings)?;
        let mut known = BTreeSet::new();
        known.extend(readers.iter().flat_map(|it| &it.watched).map(|it| it.source.as_str()));
        let sources = chosen_sources(&options.source, &known)?;
        options.rules.iter().try_for_each(|rules| rules.check(known.iter().copied()))?;
        Ok(Self { readers, options, times, every, sources })
    }

    pub fn wants(&self, source: &str) -> bool {
        self.sources.is_empty() || self.sources.iter().any(|name| name == source)
    }

    /// The time that was asked for. An end that was left open is that of the `extent` of the data.
    pub fn within(&self, extent: Option<Range<i64>>) -> Range<i64> {
        let from = self.times.from.or(extent.as_ref().map(|extent| extent.start));
        let to = self.times.to.or(extent.map(|extent| extent.end));
        let (from, to) = from.zip(to).unwrap_or_default();
        from..to
    }

    /// See [`unwatched`](super::unwatched).
    pub fn unwatched(&self) -> Option<String> {
        let mut watched = Spans::default();
        let all = self.readers.iter().flat_map(|it| &it.watched);
        all.filter(|it| self.wants(&it.source)).for_each(|it| watched.add(it.span.clone()));
        let Range { start, end } = watched.extent()?;
        let [from, to] = [start, end].map(|time_ms| local(time_ms, &self.times.zone));
        (watched.overlap(self.times.range()) == 0).then(|| {
            format!("nothing was watched in this time; the footage runs from {from:.0} to {to:.0}")
        })
    }

    pub fn calendar(&self, within: Range<i64>) -> Result<Calendar> {
        let pauses =
            if self.times.from.is_none() { self.long_pauses(&within)? } else { Vec::new() };
        Calendar::new(self.every, self.times.zone.clone(), within, &pauses)
    }

    /// The times `within` at which no store has anything for over a year, or since a clock that was
    /// not set yet, in order.
    fn long_pauses(&self, within: &Range<i64>) -> Result<Vec<Range<i64>>> {
        let mut used = Spans::default();
        self.readers.iter().flat_map(|it| &it.watched).for_each(|it| used.add(it.span.clone()));
        let mut pauses = Vec::new();
        for (before, after) in used.iter().zip(used.iter().skip(1)) {
            let (pause, months) =
                (before.end..after.start, if clock::is_set(before.end) { 12 } else { 1 });
            let mut is_pause = pause.end - pause.start > months * MONTH_MS
                && within.start < pause.start
                && pause.end < within.end;
            for reader in &self.readers {
                is_pause = is_pause && !reader.has_events(&pause).context(reader.path.display())?;
            }
            pauses.extend(is_pause.then_some(pause));
        }
        Ok(pauses)
    }
}
