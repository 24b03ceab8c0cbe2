//! The table of what was counted at the time.

use std::collections::BTreeMap;

use super::count::{ALERT, Tallies};
use super::options::Table;
use super::series::{Figures, Groups, Periodic};
use super::stores::Stores;
use crate::base::coverage::{Coverage, Spans};
use crate::base::error::{Context, Result};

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
        let counted = reader.count(&calendar.within, &calendar.boundaries, by, &mut tallies);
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
