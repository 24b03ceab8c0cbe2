//! Tables and overviews of one store or several.

mod afterwards;
mod against;
mod cell;
mod events;
mod listing;
mod options;
mod overview;
mod parts;
mod periods;
mod reader;
mod repeats;
mod scan;
mod series;
mod stills;
mod stored_rules;
mod stores;
mod summaries;
mod tally;
mod text;
mod warnings;

use std::ops::ControlFlow;
use std::path::Path;

use serde::Serialize;

use crate::base::error::{Error, Result};
use crate::store::inputs::Inputs;
use against::Comparison;
pub use cell::Cell;
use listing::Listing;
pub use options::{ReportOptions, Table};
pub use overview::{HEAT_GRID, Overview, Spot, Trail, overviews};
use scan::Paths;
use series::Periodic;
use stores::Stores;
pub(super) use summaries::{Summary, summarise};

/// One table. It displays as such.
#[derive(Debug)]
pub struct Report {
    contents: Contents,
    inputs: Inputs,
}

#[derive(Debug)]
enum Contents {
    Periods(Periodic, Option<Comparison>),
    Objects(Listing),
}

/// What every table by period has in a row. [`Report::each_row`] gives all columns of any table.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ReportRow<'a> {
    /// When the period starts, in RFC 3339 with the local offset.
    pub start: String,
    /// The source's name.
    pub source: &'a str,
    /// The line's, zone's or alert's name, or where a movement is from.
    pub name: &'a str,
    /// `in` or `out`, a line's own name for that, `alert`, or where a movement is to.
    pub direction: &'a str,
    /// A value for each of [`ReportOptions::by`]; empty where an event has none.
    pub by: &'a [String],
    /// The number of events.
    pub count: u64,
    /// The share of the period in which the source was watched with this line or zone.
    pub coverage: f64,
}

/// Makes a table of `stores`, which runs may be writing.
pub fn report(stores: &[impl AsRef<Path>], options: &ReportOptions) -> Result<Report> {
    let contents = contents(&Stores::open(stores, options)?)?;
    Ok(Report { contents, inputs: options.inputs(stores) })
}

fn contents(stores: &Stores) -> Result<Contents> {
    let options = stores.options;
    let table = match options.table {
        Table::Objects if options.against.is_some() => {
            return Err(Error::usage("against: the table `objects` has no counts to compare"));
        }
        Table::Objects => {
            return Listing::new(Paths::required(stores)?, &options.by).map(Contents::Objects);
        }
        Table::Counts if options.rules.is_none() => events::counts(stores)?,
        table => afterwards::table(stores, table)?,
    };
    if !table.calendar.within.is_empty() {
        table.unknown_attributes().for_each(|name| options.warnings.say_unknown("event", name));
    }
    let comparison = options.against.as_ref().map(|manual| against::compare(&table, manual));
    Ok(Contents::Periods(table, comparison.transpose()?))
}

/// If nothing was watched in the time that `options` ask for, a notice that says when something was.
pub fn unwatched(stores: &[impl AsRef<Path>], options: &ReportOptions) -> Result<Option<String>> {
    Ok(Stores::open(stores, options)?.unwatched())
}

impl Report {
    /// The names of the columns.
    pub fn columns(&self) -> Vec<String> {
        match &self.contents {
            Contents::Periods(_, Some(comparison)) => comparison.columns.clone(),
            Contents::Periods(table, None) => table.columns(),
            Contents::Objects(listing) => listing.columns(),
        }
    }

    /// Gives `take` each row's cells in order of time, until it breaks. Objects are read from the
    /// stores meanwhile, which may fail.
    pub fn each_row(&self, mut take: impl FnMut(&[Cell]) -> ControlFlow<()>) -> Result<()> {
        match &self.contents {
            Contents::Periods(_, Some(it)) => _ = it.rows.iter().try_for_each(|row| take(row)),
            Contents::Periods(table, None) => table.each_row(&mut take),
            Contents::Objects(listing) => listing.each_row(&mut take)?,
        }
        Ok(())
    }

    /// In order of time. A period with no event has rows too. The table `objects` has none.
    pub fn rows(&self) -> impl Iterator<Item = ReportRow<'_>> {
        self.periodic().into_iter().flat_map(Periodic::lines).map(|(_, line)| {
            let ([name, direction], source) = (&line.series.keys, &line.series.source);
            let (start, by, count, coverage) =
                (line.start, line.by, line.figures.count, line.coverage);
            ReportRow { start, source, name, direction, by, count, coverage }
        })
    }

    /// The periods' starts and the end of the last, in milliseconds since 1970.
    pub fn boundaries(&self) -> &[i64] {
        self.periodic().map_or(&[], |table| &table.calendar.boundaries)
    }

    fn periodic(&self) -> Option<&Periodic> {
        match &self.contents {
            Contents::Periods(table, _) => Some(table),
            Contents::Objects(_) => None,
        }
    }
}
