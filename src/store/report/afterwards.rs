//! The tables by period that come from the stored paths.

use std::ops::ControlFlow;

use super::options::Table;
use super::parts::Connections;
use super::scan::{Batch, Detail, Paths};
use super::series::Periodic;
use super::stores::Stores;
use super::summaries::Summaries;
use super::tally::{Fact, Tally};
use crate::analytics::{Deed, Doubts, Hindsight, Meeting, Outcome};
use crate::base::error::{Error, Result};
use crate::base::report::Direction;

pub fn table(stores: &Stores, table: Table) -> Result<Periodic> {
    let (paths, by) = (Paths::required(stores)?, &stores.options.by);
    let sources = Vec::from_iter(paths.sources.iter().filter(|it| suits(table, &it.hindsight)));
    if sources.is_empty() && !paths.sources.is_empty() {
        return Err(Error::usage(match table {
            Table::Stays => "stays need a [[zone]]; give --config a file that has one",
            Table::Speeds => {
                "speeds need a line and a [[ground]]; give --config a file that has both"
            }
            _ => {
                "there is no line or zone to count at; give --line, or --config a file that has one"
            }
        }));
    }
    let mut all = Periodic::new(table, by, stores.calendar(paths.within.clone())?);
    for source in sources {
        let mut tally = Tally::new(&all.calendar, if table == Table::Speeds { 0.85 } else { 0.9 });
        let (summaries, mut doubts) = (Summaries::of(source), Doubts::default());
        let read = |batch: &Batch, stores: &mut Connections| {
            let detail = if table == Table::Speeds { Detail::Speeds } else { Detail::None };
            let (mut facts, mut doubts) = (Vec::new(), Doubts::default());
            let outcomes = summaries.outcomes(batch, detail, stores)?;
            for outcome in outcomes.iter().filter(|it| it.is_in(&paths.within)) {
                doubts.add(outcome, &paths.within);
                add_facts(table, by, outcome, &mut facts);
            }
            Ok((facts, doubts))
        };
        paths.scan(&paths.batches(source), read, |batch, (facts, more)| {
            facts.into_iter().for_each(|fact| tally.add(fact));
            tally.settle(batch.begun.end);
            doubts.join(more);
            ControlFlow::Continue(())
        })?;
        paths.warn(source, &doubts, true);

        let (Hindsight { rules, watched, .. }, mut found) = (&source.hindsight, tally.finish());
        let (names, pairs) = (Vec::from_iter(rules.names()), Vec::from_iter(found.keys().copied()));
        let mut order = Vec::from_iter(0..names.len());
        order.sort_by_key(|&rule| names[rule]);
        for &rule in &order {
            let is_line = rule < rules.lines.len();
            let seconds = match table {
                Table::Movements => {
                    let ends = order.iter().filter(|&&to| pairs.binary_search(&[rule, to]).is_ok());
                    ends.map(|&to| (to, names[to].as_str())).collect()
                }
                Table::Stays if !is_line => vec![(0, "")],
                Table::Stays => continue,
                Table::Speeds if !is_line => continue,
                _ => Vec::from_iter(rules.directions(rule).into_iter().enumerate()),
            };
            let series = seconds.into_iter().map(|(second, name)| {
                (
                    [names[rule].clone(), name.to_owned()],
                    found.remove(&[rule, second]).unwrap_or_default(),
                )
            });
            all.add(&source.name, watched, series.collect());
        }
        all.names.extend(names.into_iter().cloned());
    }
    Ok(all)
}

/// Whether a source has the rules that `table` needs.
pub fn suits(table: Table, Hindsight { rules, .. }: &Hindsight) -> bool {
    match table {
        Table::Stays => !rules.zones.is_empty(),
        Table::Speeds => !rules.lines.is_empty() && rules.ground.is_some(),
        _ => rules.names().next().is_some(),
    }
}

fn add_facts(table: Table, by: &[String], outcome: &Outcome, facts: &mut Vec<Fact>) {
    let fact = |pair, time_ms| {
        let by = by.iter().map(|name| value_of(outcome, name).to_owned()).collect();
        Fact { key: (pair, by), time_ms, value: None, left_ms: None }
    };
    let way = |direction| usize::from(direction != Direction::In);
    if table == Table::Movements {
        let whole = outcome.movement();
        return facts
            .extend(whole.map(|[first, last]| fact([first.rule, last.rule], first.from_ms)));
    }
    for meeting @ &Meeting { rule, deed, from_ms, to_ms, speed_kmh } in &outcome.meetings {
        match (table, deed) {
            (Table::Counts, _) => {
                let events = outcome.events(meeting);
                facts.extend(events.map(|(direction, ms)| fact([rule, way(direction)], ms)));
            }
            (Table::Speeds, Deed::Cross(direction)) => {
                let speed = speed_kmh.map(f64::from);
                facts.extend(
                    speed.map(|_| Fact { value: speed, ..fact([rule, way(direction)], from_ms) }),
                );
            }
            (Table::Stays, Deed::Pass | Deed::Remain) => {
                // One that was only in a path's extension has no length that was seen.
                let value = (to_ms > from_ms).then(|| (to_ms - from_ms) as f64 / 1e3);
                facts.push(Fact { value, left_ms: Some(to_ms), ..fact([rule, 0], from_ms) });
            }
            _ => {}
        }
    }
}

/// Its class, or its answer for the attribute `name`.
fn value_of<'a>(outcome: &'a Outcome, name: &str) -> &'a str {
    match name {
        "class" => &outcome.label,
        name => outcome.attributes.get(name).map_or("", |answer| &answer.label),
    }
}
