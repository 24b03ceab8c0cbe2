//! Sets a count that was made by hand beside ours.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use csv::StringRecord;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use super::cell::Cell;
use super::periods::Calendar;
use super::series::Periodic;
use crate::base::clock;
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::report::rounded;

const HOUR_MS: f64 = 3_600_000.0;

/// As spreadsheets write them. Whether the day or the month is first follows from the report's periods.
const DATES: [&str; 8] = [
    "%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%d/%m/%y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y", "%d.%m.%y",
];
const TIMES: [&str; 4] = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"];

/// One row for each of the manual count's.
#[derive(Debug)]
pub struct Comparison {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

/// Both counts of one thing.
#[derive(Default)]
struct Pair {
    keys: Vec<String>,
    manual: u64,
    ours: u64,
}

/// Ours is summed over any column that the file lacks.
pub fn compare(ours: &Periodic, path: &Path) -> Result<Comparison> {
    let text = files::read_text(path)?;
    let all = ours.key_columns();
    let (used, mut pairs) = read(&text, ours).context(path.display())?;
    if used[0] == 0 {
        warn_of_longer(&pairs, &ours.calendar, path);
    }
    let places: HashMap<_, _> =
        pairs.iter().enumerate().map(|(at, it)| (folded(&it.keys), at)).collect();
    // By period, or for all of them: how long each series was watched, and how long that is.
    let mut watched = HashMap::<_, BTreeMap<usize, (i64, f64)>>::new();
    let scope = |keys: &[String]| folded(&keys[..used.partition_point(|&column| column < 2)]);
    for (period, line) in ours.lines() {
        let keys = Vec::from_iter(ours.keys(&line));
        let keys = Vec::from_iter(used.iter().map(|&column| keys[column].clone()));
        if let Some(&place) = places.get(&folded(&keys)) {
            (pairs[place].keys, pairs[place].ours) =
                (keys.clone(), pairs[place].ours + line.figures.count);
        }
        let (ms, share) = watched.entry(scope(&keys)).or_default().entry(period).or_default();
        (*ms, *share) = (line.watched_ms.max(*ms), line.coverage.max(*share));
    }
    let rows = pairs.iter().map(|Pair { keys, manual, ours }| {
        let periods = watched.get(&scope(keys)).into_iter().flat_map(BTreeMap::values);
        let hours = periods.clone().map(|it| it.0).sum::<i64>() as f64 / HOUR_MS;
        let coverage = periods.clone().map(|it| it.1).sum::<f64>() / periods.count().max(1) as f64;
        let (difference, sum) = (*ours as i64 - *manual as i64, (ours + manual).max(1));
        let geh = (2.0 * (difference as f64).powi(2) / sum as f64).sqrt();
        let counts = [*ours as i64, *manual as i64, difference].map(Cell::Integer);
        let [geh, hourly] = [geh, geh / hours.sqrt()].map(|it| Cell::rounded(Some(it), 2));
        let figures = counts.into_iter().chain([geh, hourly, Cell::Number(rounded(coverage, 4))]);
        keys.iter().map(Cell::text).chain(figures).collect()
    });
    let figures =
        [ours.table.figures()[0], "manual", "difference", "geh", "geh_hourly", "coverage"];
    let columns = used.iter().map(|&column| all[column].clone()).chain(figures.map(String::from));
    Ok(Comparison { columns: columns.collect(), rows: rows.collect() })
}

fn folded(keys: &[String]) -> Vec<String> {
    keys.iter().map(|key| key.to_lowercase()).collect()
}

/// The key columns that the file has, by their places among ours, and its rows.
fn read(text: &str, ours: &Periodic) -> Result<(Vec<usize>, Vec<Pair>)> {
    let (all, count) = (ours.key_columns(), ours.table.figures()[0]);
    // Any title above the heading is left out.
    let from_heading = |separator| {
        let mut csv = csv::ReaderBuilder::new();
        csv.delimiter(separator).trim(csv::Trim::All).has_headers(false).flexible(true);
        let is_heading = |record: &StringRecord| {
            let has = |name: &str| record.iter().any(|cell| cell.eq_ignore_ascii_case(name));
            has(count) && has(ours.table.keys()[0])
        };
        let records = csv.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
        Some(Vec::from_iter(records.skip_while(|it| !is_heading(it)))).filter(|it| !it.is_empty())
    };
    let records = [b',', b';', b'\t'].into_iter().find_map(from_heading).unwrap_or_default();
    let heading = Vec::from_iter(records.first().into_iter().flatten().map(str::to_lowercase));
    let place = |name: &str| heading.iter().position(|it| *it == name.to_lowercase());
    let Some(counts) = place(count) else {
        return Err(Error::usage(format!(
            "its heading must have this table's columns, such as {},{count}; --table names another",
            all.join(",")
        )));
    };
    if place("class").is_some() && !all.iter().any(|it| it == "class") {
        return Err(Error::usage("it has a column `class`, so add --by class"));
    }
    let used =
        Vec::from_iter((0..all.len()).filter_map(|column| Some((column, place(&all[column])?))));
    let (mut pairs, mut places) = (Vec::<Pair>::new(), HashMap::new());
    for record in &records[1..] {
        let cell = |place| record.get(place).unwrap_or_default().trim_start_matches('\'');
        let keys = Vec::from_iter(used.iter().map(|&(_, place)| cell(place)));
        // An empty cell was not counted.
        if cell(counts).is_empty() || is_total(&keys, ours) {
            continue;
        }
        let row = || {
            let keys = used.iter().zip(&keys).map(|(&(column, _), text)| key(ours, column, text));
            let manual = whole_number(cell(counts))?;
            Ok::<_, Error>((keys.collect::<Result<Vec<_>>>()?, manual))
        };
        let (keys, manual) = row()
            .with_context(|| format!("line {}", record.position().map_or(0, |it| it.line())))?;
        let place = *places.entry(folded(&keys)).or_insert_with(|| {
            pairs.push(Pair { keys, ..Pair::default() });
            pairs.len() - 1
        });
        pairs[place].manual += u64::from(manual);
    }
    if pairs.is_empty() {
        return Err(Error::usage("it has no counts under its heading"));
    }
    Ok((used.into_iter().map(|(column, _)| column).collect(), pairs))
}

/// Whether a row with these `keys` adds up others.
fn is_total(keys: &[&str], ours: &Periodic) -> bool {
    let says_so = |text: &str| text.eq_ignore_ascii_case("total");
    let mut names = ours.names.iter().chain(ours.series.iter().map(|series| &series.source));
    keys.iter().any(|it| says_so(it)) && !names.any(|it| says_so(it))
}

/// As a spreadsheet may write it. `1.000` may be a thousand, so it is refused.
fn whole_number(text: &str) -> Result<u32> {
    let is_ambiguous = text.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 3);
    let number = text.parse::<f64>().ok().filter(|&it| f64::from(it as u32) == it && !is_ambiguous);
    let refusal = || Error::usage(format!("`{text}` is not a count, which is a whole number"));
    number.map(|it| it as u32).ok_or_else(refusal)
}

/// A manual row's `text` in one of our key columns, as we would write it.
fn key(ours: &Periodic, column: usize, text: &str) -> Result<String> {
    let (calendar, keys) = (&ours.calendar, ours.table.keys());
    let known: BTreeSet<_> = match column {
        0 => return start(calendar, text).map(|start| calendar.local(start)),
        1 => ours.series.iter().map(|series| &series.source).collect(),
        _ if column - 2 >= keys.len() => return Ok(text.to_owned()),
        _ if keys[column - 2] == "direction" => ours.series.iter().map(|it| &it.keys[1]).collect(),
        _ => ours.names.iter().collect(),
    };
    known
        .iter()
        .find(|it| it.to_lowercase() == text.to_lowercase())
        .map(|&it| it.clone())
        .ok_or_else(|| {
            let (name, known) =
                (&ours.key_columns()[column], Vec::from_iter(known.iter().map(|it| it.as_str())));
            Error::usage(format!("no `{name}` is `{text}`; there are: {}", known.join(", ")))
        })
}

/// The start of the period that `text` names: by its time, or by a time of day that only one has.
fn start(calendar: &Calendar, text: &str) -> Result<i64> {
    let starts = calendar.boundaries.split_last().map_or(&[][..], |(_, starts)| starts);
    let found = match time_of_day(text) {
        Some(time) => {
            let is_then =
                |start: &&i64| calendar.zone.to_datetime(clock::timestamp(**start)).time() == time;
            Vec::from_iter(starts.iter().filter(is_then).take(2).copied())
        }
        None => {
            let named = instants(text, &calendar.zone)?.into_iter();
            Vec::from_iter(named.filter(|it| starts.binary_search(it).is_ok()))
        }
    };
    let [from, to] = [calendar.within.start, calendar.within.end].map(|it| calendar.local(it));
    match found[..] {
        [start] => Ok(start),
        [] => Err(Error::usage(format!(
            "no period starts at {text}; the report runs from {from} to {to}, so check --every and --timezone"
        ))),
        _ => Err(Error::usage(format!(
            "several periods start at {text}; write its date as YYYY-MM-DD, or give --from and --to"
        ))),
    }
}

fn time_of_day(text: &str) -> Option<Time> {
    TIMES.iter().find_map(|it| Time::strptime(it, text).ok())
}

/// All that `text` may mean.
fn instants(text: &str, zone: &TimeZone) -> Result<BTreeSet<i64>> {
    let (date, time) = text.split_once(' ').unwrap_or((text, "0:00"));
    let readings = DATES.iter().filter_map(|it| {
        let local = Date::strptime(it, date).ok()?.to_datetime(time_of_day(time)?);
        clock::parse(&local.to_string(), zone).ok()
    });
    match BTreeSet::from_iter(readings) {
        none if none.is_empty() => Ok([clock::parse(text, zone)?].into()),
        all => Ok(all),
    }
}

/// Says so if the count by hand seems to be of longer periods than ours.
fn warn_of_longer(pairs: &[Pair], calendar: &Calendar, path: &Path) {
    let starts = pairs.iter().filter_map(|pair| clock::read(&pair.keys[0]));
    let periods = BTreeSet::from_iter(starts.map(|start| calendar.period_of(start)));
    if periods.len() > 1 && !periods.iter().any(|period| periods.contains(&(period + 1))) {
        log::warn!(
            "{}: no two of its periods follow each other; if they are longer than the report's, give --every their length",
            path.display()
        );
    }
}
