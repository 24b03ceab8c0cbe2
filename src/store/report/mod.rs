//! Counts by period, over one store or several.

mod count;
mod periods;
mod repeats;
mod text;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::path::Path;

use jiff::tz::TimeZone;
use serde::Serialize;

use crate::base::clock;
use crate::base::coverage::{Coverage, Spans};
use crate::base::error::{Context, Error, Result};
use crate::base::report::rounded;
use count::{ALERT, StoreReader, Tallies};
use periods::Every;

/// What [`report`] counts. Each field is the flag of that name, as it is typed.
#[derive(Debug, Clone, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct ReportOptions {
    /// The length of a period, such as `15m`, `1h`, `1d`, `1w` or `1mo`.
    #[arg(long, value_name = "PERIOD", default_value = "1h")]
    pub every: String,
    /// `class` and the names of attributes, each a further column.
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub by: Vec<String>,
    /// The first time that counts: a date, a local time or RFC 3339.
    #[arg(long, value_name = "TIME")]
    pub from: Option<String>,
    /// The first time that does not.
    #[arg(long, value_name = "TIME")]
    pub to: Option<String>,
    /// The IANA zone of the periods; the system's if not set.
    #[arg(long, value_name = "ZONE")]
    pub timezone: Option<String>,
}

impl Default for ReportOptions {
    fn default() -> Self {
        Self { every: "1h".to_owned(), by: Vec::new(), from: None, to: None, timezone: None }
    }
}

/// Counts by period, source, line or zone, and direction. It displays as a table.
#[derive(Debug)]
pub struct Report {
    by: Vec<String>,
    zone: TimeZone,
    within: Range<i64>,
    /// The periods' starts, and the end of the last.
    boundaries: Vec<i64>,
    /// The starts of the long pauses between them, which have no rows.
    pauses: Vec<i64>,
    series: Vec<Series>,
}

/// One direction of one line or zone, or one alert.
#[derive(Debug)]
struct Series {
    source: String,
    name: String,
    direction: String,
    watched: Spans,
    /// The values of `by` that have a row in every period.
    always: BTreeSet<Vec<String>>,
    /// By period, and the values of `by`.
    counts: PeriodCounts,
}

type PeriodCounts = BTreeMap<usize, BTreeMap<Vec<String>, u64>>;

/// One line of a [`Report`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ReportRow<'a> {
    /// When the period starts, in RFC 3339 with the local offset.
    pub start: String,
    /// The source's name.
    pub source: &'a str,
    /// The line's, zone's or alert's name.
    pub name: &'a str,
    /// `in` or `out`, a line's own name for that, or `alert`.
    pub direction: &'a str,
    /// A value for each of [`ReportOptions::by`]; empty where an event has none.
    pub by: &'a [String],
    /// The number of events.
    pub count: u64,
    /// The share of the period in which the source was watched with this line or zone.
    pub coverage: f64,
}

/// Adds up the events in `stores`, which runs may be writing.
pub fn report(stores: &[impl AsRef<Path>], options: &ReportOptions) -> Result<Report> {
    let (every, zone) =
        (options.every.parse::<Every>()?, clock::zone(options.timezone.as_deref())?);
    let time = |key, text: &Option<String>| {
        text.as_ref().map(|text| clock::parse(text, &zone).context(key)).transpose()
    };
    let (from, to) = (time("from", &options.from)?, time("to", &options.to)?);
    if from.zip(to).is_some_and(|(from, to)| from >= to) {
        return Err(Error::usage(
            "to is the first time that is left out, so it must be after from",
        ));
    }
    let mut seen = HashSet::new();
    let stores = stores.iter().map(AsRef::as_ref);
    let stores = stores.filter(|path| path.canonicalize().map_or(true, |real| seen.insert(real)));
    let mut readers = stores.map(StoreReader::open).collect::<Result<Vec<_>>>()?;
    repeats::leave_out(&mut readers)?;

    let (mut coverage, mut extent) = (BTreeMap::<_, Coverage>::new(), Spans::default());
    let mut directions = Vec::new();
    for reader in &readers {
        for watched in &reader.watched {
            let of_source = coverage.entry(watched.source.as_str()).or_default();
            of_source.add(watched.span.clone(), &watched.names);
        }
        extent.add(reader.extent().context(reader.path.display())?.unwrap_or_default());
        directions.extend(reader.directions().context(reader.path.display())?);
    }
    coverage.values().filter_map(|it| it.any.extent()).for_each(|span| extent.add(span));
    let (is_whole, extent) = (from.is_none(), extent.extent());
    let from = from.or(extent.as_ref().map(|extent| extent.start));
    let within = from.zip(to.or(extent.map(|extent| extent.end))).unwrap_or_default();
    let (within, by) = (within.0..within.1, options.by.clone());
    let (boundaries, pauses) = Default::default();
    let mut report = Report { by, zone, within, boundaries, pauses, series: Vec::new() };
    if report.within.is_empty() {
        return Ok(report);
    }
    let pauses = if is_whole { long_pauses(&readers, &report.within)? } else { Vec::new() };
    let starts = [report.within.start].into_iter().chain(pauses.iter().map(|it| it.end));
    for (start, end) in starts.zip(pauses.iter().map(|it| it.start).chain([report.within.end])) {
        let last = report.boundaries.last().copied();
        if last >= Some(end) {
            continue;
        }
        let mut more = every.boundaries(&(start..end), &report.zone)?;
        report.pauses.extend(last.filter(|&last| last < more[0]));
        more.retain(|&time| Some(time) > last);
        report.boundaries.extend(more);
    }
    let mut tallies = Tallies::default();
    for reader in &readers {
        let counted = reader.count(&report.within, &report.boundaries, &report.by, &mut tallies);
        counted.context(reader.path.display())?;
    }
    report.series = series(tallies, &coverage, &report.by);
    for Series { source, name, direction, .. } in &mut report.series {
        match directions.iter().rfind(|line| line.0 == *source && line.1 == *name) {
            Some((_, _, inward, _)) if direction == "in" => direction.clone_from(inward),
            Some((_, _, _, outward)) if direction == "out" => direction.clone_from(outward),
            _ => {}
        }
    }
    Ok(report)
}

/// The times `within` at which no store has anything for over a year, or since a clock that was not
/// set yet, in order.
fn long_pauses(readers: &[StoreReader], within: &Range<i64>) -> Result<Vec<Range<i64>>> {
    const MONTH_MS: i64 = 31 * 24 * 3_600_000;
    let mut used = Spans::default();
    readers.iter().flat_map(|it| &it.watched).for_each(|it| used.add(it.span.clone()));
    let mut pauses = Vec::new();
    for (before, after) in used.iter().zip(used.iter().skip(1)) {
        let (pause, months) =
            (before.end..after.start, if clock::is_set(before.end) { 12 } else { 1 });
        let mut is_pause = pause.end - pause.start > months * MONTH_MS && pause.end < within.end;
        for reader in readers {
            is_pause = is_pause && !reader.has_events(&pause).context(reader.path.display())?;
        }
        pauses.extend(is_pause.then_some(pause));
    }
    Ok(pauses)
}

/// Both directions of each line and zone that was ever watched, and each alert that was raised.
fn series(tallies: Tallies, coverage: &BTreeMap<&str, Coverage>, by: &[String]) -> Vec<Series> {
    // By source, name and whether it is an alert: the values of `by`, and each direction's counts.
    let mut names = BTreeMap::<_, (BTreeSet<Vec<String>>, BTreeMap<String, PeriodCounts>)>::new();
    for (&source, Coverage { by_name, .. }) in coverage {
        let keys = by_name.keys().map(|name| (source.to_owned(), name.clone(), false));
        names.extend(keys.map(|key| (key, Default::default())));
    }
    for (fields, counts) in tallies.into_series() {
        let [source, name, direction, values @ ..] = &fields[..] else { continue };
        let key = (source.clone(), name.clone(), direction == ALERT);
        let (seen, directions) = names.entry(key).or_default();
        seen.insert(values.to_vec());
        let counted = directions.entry(direction.clone()).or_default();
        for (period, count) in counts {
            counted.entry(period).or_default().insert(values.to_vec(), count);
        }
    }
    for (column, name) in by.iter().enumerate().filter(|(_, name)| *name != "class") {
        if names.values().flat_map(|(seen, _)| seen).all(|values| values[column].is_empty()) {
            log::warn!("no event has an attribute `{name}`; --by takes `class` and models' names");
        }
    }
    let mut all = Vec::new();
    for ((source, name, is_alert), (mut always, mut directions)) in names {
        // An attribute, such as a number plate, may have any number of values.
        if always.is_empty() || by.iter().any(|name| name != "class") {
            always = [vec![String::new(); by.len()]].into();
        }
        for direction in ["in", "out"].into_iter().filter(|_| !is_alert) {
            directions.entry(direction.to_owned()).or_default();
        }
        let watched = (coverage.get(source.as_str()))
            .and_then(|it| if is_alert { Some(&it.any) } else { it.by_name.get(&name) });
        all.extend(directions.into_iter().map(|(direction, counts)| Series {
            source: source.clone(),
            name: name.clone(),
            direction,
            watched: watched.cloned().unwrap_or_default(),
            always: always.clone(),
            counts,
        }));
    }
    all
}

impl Report {
    /// In order of time. A period with no event has rows too.
    pub fn rows(&self) -> impl Iterator<Item = ReportRow<'_>> {
        let periods = self.boundaries.windows(2).enumerate();
        periods.filter(|(_, ends)| !self.pauses.contains(&ends[0])).flat_map(
            move |(period, ends)| {
                let start = clock::timestamp(ends[0]);
                let start = start.display_with_offset(self.zone.to_offset(start)).to_string();
                let asked = ends[0].max(self.within.start)..ends[1].min(self.within.end);
                self.series.iter().flat_map(move |series| {
                    let Series { source, name, direction, watched, .. } = series;
                    let share = watched.overlap(asked.clone()) as f64 / (ends[1] - ends[0]) as f64;
                    let (start, coverage) = (start.clone(), rounded(share, 4));
                    series.counts_in(period).into_iter().map(move |(by, count)| ReportRow {
                        start: start.clone(),
                        source,
                        name,
                        direction,
                        by,
                        count,
                        coverage,
                    })
                })
            },
        )
    }
}

impl Series {
    fn counts_in(&self, period: usize) -> BTreeMap<&Vec<String>, u64> {
        let counts = self.counts.get(&period);
        let is_needed = |by: &&Vec<String>| counts.is_none() || !by.concat().is_empty();
        let zeros = self.always.iter().filter(is_needed).map(|by| (by, 0));
        zeros.chain(counts.into_iter().flatten().map(|(by, &count)| (by, count))).collect()
    }
}
