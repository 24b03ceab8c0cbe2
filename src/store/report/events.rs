//! The table of what was counted at the time.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::options::Table;
use super::reader::StoreReader;
use super::series::{Figures, Groups, Periodic};
use super::stores::Stores;
use crate::base::coverage::{Coverage, Spans};
use crate::base::error::{Context, Result};

/// The `direction` of an alert's rows.
const ALERT: &str = "alert";
/// Between the fields of a key.
const SEPARATOR: u8 = 0xFF;

/// Both directions of each line and zone that was ever watched, and each alert that was raised.
pub fn counts(stores: &Stores) -> Result<Periodic> {
    let (mut coverage, mut extent) = (BTreeMap::<_, Coverage>::new(), Spans::default());
    let mut directions = Vec::new();
    for reader in &stores.readers {
        for watched in reader.watched.iter().filter(|it| stores.wants(&it.source)) {
            let of_source = coverage.entry(watched.source.as_str()).or_default();
            of_source.add(watched.span.clone(), &watched.names);
        }
        if stores.options.source.is_empty() {
            extent.add(reader.extent().context(reader.path.display())?.unwrap_or_default());
        }
        directions.extend(reader.directions().context(reader.path.display())?);
    }
    coverage.values().filter_map(|it| it.any.extent()).for_each(|span| extent.add(span));
    let calendar = stores.calendar(stores.within(extent.extent()))?;
    let (by, mut tallies) = (&stores.options.by, Tallies::default());
    for reader in stores.readers.iter().filter(|_| !calendar.within.is_empty()) {
        let counted = count(reader, &calendar.within, &calendar.boundaries, by, &mut tallies);
        counted.context(reader.path.display())?;
    }

    // By source, name and whether it is an alert, and then by direction.
    let mut rules = BTreeMap::<_, BTreeMap<String, Groups>>::new();
    for (&source, Coverage { by_name, .. }) in &coverage {
        let keys = by_name.keys().map(|name| (source.to_owned(), name.clone(), false));
        rules.extend(keys.map(|key| (key, BTreeMap::new())));
    }
    for (fields, counts) in tallies.into_series().filter(|(fields, _)| stores.wants(&fields[0])) {
        let [source, name, direction, values @ ..] = &fields[..] else { continue };
        let ways = rules.entry((source.clone(), name.clone(), direction == ALERT)).or_default();
        let counts = counts
            .into_iter()
            .map(|(period, count)| (period, Figures { count, ..Figures::default() }));
        ways.entry(direction.clone()).or_default().insert(values.to_vec(), counts.collect());
    }
    let mut table = Periodic::new(Table::Counts, by, calendar);
    for ((source, name, is_alert), mut ways) in rules {
        for direction in ["in", "out"].into_iter().filter(|_| !is_alert) {
            ways.entry(direction.to_owned()).or_default();
        }
        let watched = (coverage.get(source.as_str()))
            .and_then(|it| if is_alert { Some(&it.any) } else { it.by_name.get(&name) });
        let line = directions.iter().rfind(|line| line.0 == source && line.1 == name);
        let named = ways.into_iter().map(|(direction, groups)| match line {
            Some((_, _, inward, _)) if direction == "in" => {
                ([name.clone(), inward.clone()], groups)
            }
            Some((_, _, _, outward)) if direction == "out" => {
                ([name.clone(), outward.clone()], groups)
            }
            _ => ([name.clone(), direction], groups),
        });
        table.add(&source, watched.unwrap_or(&Spans::default()), named.collect());
        table.names.insert(name);
    }
    Ok(table)
}

/// The number of events in each period that has any, by their source, name, direction (`alert` for
/// an alert) and further columns.
#[derive(Default)]
struct Tallies(HashMap<Vec<u8>, BTreeMap<usize, u64>>);

impl Tallies {
    fn into_series(self) -> impl Iterator<Item = (Vec<String>, BTreeMap<usize, u64>)> {
        self.0.into_iter().map(|(key, counts)| {
            let fields = key.split(|&byte| byte == SEPARATOR).skip(1);
            (fields.map(|field| String::from_utf8_lossy(field).into_owned()).collect(), counts)
        })
    }
}

/// Adds the events `within` a time to the periods between `boundaries`. One pass over the rows
/// takes a fraction of the time in which SQLite sorts them into groups.
fn count(
    reader: &StoreReader,
    within: &Range<i64>,
    boundaries: &[i64],
    by: &[String],
    Tallies(tallies): &mut Tallies,
) -> rusqlite::Result<()> {
    let column = |name: &String| match name.as_str() {
        "class" => ", class".to_owned(),
        name => {
            let path = format!("$.{}.label", serde_json::Value::from(name));
            format!(", json_extract(attributes, '{}')", path.replace('\'', "''"))
        }
    };
    // Rows come twice as fast without the index.
    let is_most = reader.extent()?.is_none_or(|all| {
        let asked = within.end.min(all.end).saturating_sub(within.start.max(all.start));
        asked > all.end.saturating_sub(all.start) / 2
    });
    let mut query = reader.store.prepare(&format!(
        "SELECT time_ms, source, name, iif(type = 'alert', type, direction) {}
             FROM events {} WHERE time_ms >= ? AND time_ms < ?",
        String::from_iter(by.iter().map(column)),
        if is_most { "NOT INDEXED" } else { "" },
    ))?;
    let (mut rows, mut key, mut period) = (query.query([within.start, within.end])?, vec![], 0);
    while let Some(row) = rows.next()? {
        let time: i64 = row.get(0)?;
        if !reader.repeated.is_empty()
            && let Some(repeated) = reader.repeated.get(row.get_ref(1)?.as_str()?)
            && repeated.has(row.get_ref(2)?.as_str()?, row.get_ref(3)?.as_str() == Ok(ALERT), time)
        {
            continue;
        }
        key.clear();
        for column in 1..4 + by.len() {
            key.push(SEPARATOR);
            key.extend(row.get_ref(column)?.as_bytes_or_null()?.unwrap_or_default());
        }
        if !(boundaries[period]..boundaries[period + 1]).contains(&time) {
            period = boundaries.partition_point(|&start| start <= time) - 1;
        }
        match tallies.get_mut(&key) {
            Some(counts) => *counts.entry(period).or_default() += 1,
            None => _ = tallies.insert(key.clone(), [(period, 1)].into()),
        }
    }
    Ok(())
}
