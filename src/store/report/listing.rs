//! The table with one row for each object. Its rows are read as they are wanted.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use super::cell::{Cell, TakeRow, attribute_column};
use super::parts::Connections;
use super::periods::local;
use super::scan::{Batch, Detail, Followed, Paths, SourcePaths};
use crate::analytics::{Deed, Doubts, Journey, Meeting, SourceRules};
use crate::base::error::Result;
use crate::base::report::Direction;
use crate::store::objects;

const COLUMNS: [&str; 8] =
    ["object", "source", "class", "first", "last", "file", "offset_ms", "rules"];

#[derive(Debug)]
pub struct Listing {
    paths: Paths,
    attributes: BTreeSet<String>,
}

impl Listing {
    /// It has a column for every attribute, whatever `by` names.
    pub fn new(paths: Paths, by: &[String]) -> Result<Self> {
        let (mut attributes, mut stores) = (BTreeSet::new(), paths.connections());
        for SourcePaths { name, parts, .. } in &paths.sources {
            for store in parts.stores() {
                attributes.extend(stores.ask(store, |store| objects::attributes(store, name))?);
            }
        }
        let unknown = by.iter().filter(|&name| name != "class" && !attributes.contains(name));
        unknown.for_each(|name| paths.warnings.say_unknown("object", name));
        Ok(Self { paths, attributes })
    }

    pub fn columns(&self) -> Vec<String> {
        let all = [&COLUMNS[..], &["coverage"]].concat();
        let attributes = self.attributes.iter().map(|name| attribute_column(name, &all));
        COLUMNS.map(String::from).into_iter().chain(attributes).chain(["coverage".into()]).collect()
    }

    /// In the order of their first times.
    pub fn each_row(&self, take: TakeRow) -> Result<()> {
        let mut batches =
            Vec::from_iter(self.paths.sources.iter().flat_map(|it| self.paths.batches(it)));
        batches.sort_by_key(|batch| batch.begun.start);
        let within = &self.paths.within;
        let read = |batch: &Batch, stores: &mut Connections| {
            let (mut rows, mut doubts) = (Vec::new(), Doubts::default());
            for followed in
                batch.follow(Detail::Footage, stores)?.filter(|it| it.outcome.is_in(within))
            {
                doubts.add(&followed.outcome, within);
                rows.push((followed.journey.seen.start, self.row(batch, &followed)));
            }
            Ok((rows, doubts))
        };
        // The rows of all sources for one stretch of time are sorted together.
        let (mut held, mut rest) = (Vec::new(), &batches[..]);
        let mut doubts = BTreeMap::<_, Doubts>::new();
        self.paths.scan(&batches, read, |batch, (mut rows, more)| {
            held.append(&mut rows);
            doubts.entry(&rest[0].source.name).or_default().join(more);
            rest = &rest[1..];
            if rest.first().is_some_and(|next| next.begun == batch.begun) {
                return ControlFlow::Continue(());
            }
            held.sort_by_key(|(first_ms, _)| *first_ms);
            held.drain(..).try_for_each(|(_, row)| take(&row))
        })?;
        for source in self.paths.sources.iter().filter(|_| rest.is_empty()) {
            self.paths.warn(source, &doubts.remove(&source.name).unwrap_or_default(), true);
        }
        Ok(())
    }

    fn row(&self, Batch { source, .. }: &Batch, followed: &Followed) -> Vec<Cell> {
        let Followed { journey: Journey { object, seen, .. }, outcome, .. } = followed;
        let [first, last] = [seen.start, seen.end - 1]
            .map(|ms| Cell::Text(format!("{:.3}", local(ms, &self.paths.zone))));
        let (file, offset_ms) =
            object.place.as_ref().map(|(file, ms)| (Cell::text(file), Cell::Integer(*ms))).unzip();
        let met =
            Vec::from_iter(outcome.meetings.iter().map(|it| describe(&source.hindsight.rules, it)));
        let mut cells =
            vec![Cell::Integer(object.number), Cell::text(&source.name), Cell::text(&object.label)];
        cells.extend([first, last, file.unwrap_or(Cell::Empty), offset_ms.unwrap_or(Cell::Empty)]);
        cells.push(Cell::Text(met.join("; ")));
        cells.extend(self.attributes.iter().map(|name| {
            let answer = object.traits.attributes.get(name.as_str());
            answer.map_or(Cell::Empty, |answer| Cell::text(&answer.label))
        }));
        let frames = (seen.end - 1 - seen.start) as f64 / f64::from(object.step_ms.max(1)) + 1.0;
        cells.push(Cell::rounded(Some((f64::from(object.detections) / frames).min(1.0)), 2));
        cells
    }
}

/// A zone's name, or a line's with the direction.
pub fn describe(rules: &SourceRules, meeting: &Meeting) -> String {
    let name = rules.names().nth(meeting.rule).map_or("", String::as_str);
    match meeting.deed {
        Deed::Cross(way) => {
            format!("{name} {}", rules.directions(meeting.rule)[usize::from(way != Direction::In)])
        }
        Deed::Pass | Deed::Remain => name.to_owned(),
    }
}
