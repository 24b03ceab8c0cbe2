//! The tables by period that come from the stored paths.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::options::Table;
use super::scan::{Batch, Followed, Paths, SourcePaths};
use super::series::Periodic;
use super::stores::Stores;
use super::tally::{Fact, Tally};
use crate::analytics::{Deed, Doubts, Hindsight, Meeting, Object, movement};
use crate::base::error::{Error, Result};
use crate::base::report::Direction;

/// The classes that objects had, by number and label.
type Classes = BTreeSet<(u32, Arc<str>)>;

/// What a batch gives.
type Gathered = (Vec<Fact>, Classes, Doubts);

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
        let (mut classes, mut doubts) = (Classes::new(), Doubts::default());
        let gather = |(facts, classes, doubts): &mut Gathered, _: &Batch, followed: Followed| {
            let Object { class, label, .. } = &followed.journey.object;
            classes.insert((*class, label.clone()));
            doubts.add(&source.hindsight, &followed.journey, &paths.within);
            add_facts(table, by, &source.hindsight, &followed, facts);
        };
        paths.scan(&paths.batches(source), gather, |batch, (facts, mut more, more_doubts)| {
            facts.into_iter().for_each(|fact| tally.add(fact));
            tally.settle(batch.begun.end);
            classes.append(&mut more);
            doubts.join(more_doubts);
            ControlFlow::Continue(())
        })?;
        warn_of_absent(source, &classes);
        doubts.warn(&source.name, &source.hindsight);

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

fn add_facts(
    table: Table,
    by: &[String],
    hindsight: &Hindsight,
    followed: &Followed,
    facts: &mut Vec<Fact>,
) {
    let Followed { journey, meetings, .. } = followed;
    let fact = |pair, time_ms| {
        let by = by.iter().map(|name| value_of(&journey.object, name).to_owned()).collect();
        Fact { key: (pair, by), time_ms, value: None, left_ms: None }
    };
    let way = |direction| usize::from(direction != Direction::In);
    if table == Table::Movements {
        let whole = movement(meetings);
        return facts
            .extend(whole.map(|[first, last]| fact([first.rule, last.rule], first.from_ms)));
    }
    for meeting @ &Meeting { rule, deed, from_ms, to_ms } in meetings {
        match (table, deed) {
            (Table::Counts, _) => {
                let events = meeting.events(journey);
                facts.extend(events.map(|(direction, ms)| fact([rule, way(direction)], ms)));
            }
            (Table::Speeds, Deed::Cross(direction)) => {
                let speed = hindsight.speed_kmh(journey, from_ms).map(f64::from);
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
fn value_of<'a>(object: &'a Object, name: &str) -> &'a str {
    match name {
        "class" => &object.label,
        name => object.traits.attributes.get(name).map_or("", |answer| &answer.label),
    }
}

/// No model is at hand to say that a class is misspelt.
fn warn_of_absent(SourcePaths { name: source, hindsight, .. }: &SourcePaths, classes: &Classes) {
    for (name, counted) in hindsight.rules.names().zip(hindsight.rules.classes()) {
        let is_counted =
            |(class, label): &(u32, Arc<str>)| counted.iter().any(|it| it.matches(*class, label));
        if !counted.is_empty() && !classes.is_empty() && !classes.iter().any(is_counted) {
            let labels =
                Vec::from_iter(BTreeSet::from_iter(classes.iter().map(|it| &*it.1))).join(", ");
            log::warn!("{source}: no object is of the `classes` of `{name}`; there are: {labels}");
        }
    }
}
