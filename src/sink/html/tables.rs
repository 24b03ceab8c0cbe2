//! The part of the page that one table makes: its totals, its chart, and its periods.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;

use super::chart::Pivot;
use super::markup::{self, heading};
use crate::base::error::{Error, Result};
use crate::store::{Cell, ReportOptions, Table, report};

/// Of one table. Nobody reads more, and a browser would choke.
const MAX_ROWS: usize = 200_000;

/// A table in memory.
pub struct Grid {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Grid {
    pub fn new(stores: &[impl AsRef<Path>], options: &ReportOptions) -> Result<Self> {
        let (report, mut rows) = (report(stores, options)?, Vec::new());
        report.each_row(|row| {
            rows.push(row.to_vec());
            if rows.len() > MAX_ROWS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if rows.len() > MAX_ROWS {
            let remedy = "use a longer --every, or --from and --to";
            return Err(Error::usage(format!(
                "html: the limit is {MAX_ROWS} rows in a table; {remedy}"
            )));
        }
        Ok(Self { columns: report.columns(), rows })
    }

    fn of<'a>(&'a self, source: &'a str) -> impl Iterator<Item = &'a Vec<Cell>> {
        self.rows.iter().filter(move |row| matches!(&row[1], Cell::Text(own) if own == source))
    }

    /// The rows of `source`, without that column, and without `start` unless it `is_dated`.
    fn html(&self, source: &str, is_dated: bool) -> String {
        fn kept<T: Clone>(all: &[T], is_dated: bool) -> Vec<T> {
            [&all[..usize::from(is_dated)], &all[2..]].concat()
        }
        let rows = Vec::from_iter(self.of(source).map(|row| kept(row, is_dated)));
        markup::table(&kept(&self.columns, is_dated), rows)
    }

    fn place(&self, column: &str) -> usize {
        self.columns.iter().rposition(|it| it == column).unwrap_or_default()
    }
}

/// One table of all sources: by period, and for the whole time with the columns of `by`.
pub struct Part {
    table: Table,
    periods: Grid,
    whole: Grid,
}

impl Part {
    pub fn new(stores: &[impl AsRef<Path>], options: &ReportOptions, table: Table) -> Result<Self> {
        let mut options = ReportOptions { table, against: None, ..options.clone() };
        let periods = Grid::new(stores, &ReportOptions { by: Vec::new(), ..options.clone() })?;
        options.every = "all".into();
        Ok(Self { table, periods, whole: Grid::new(stores, &options)? })
    }

    pub fn sources(&self) -> impl Iterator<Item = String> {
        self.whole.rows.iter().map(|row| row[1].to_string())
    }

    pub fn html(&self, source: &str) -> String {
        if self.whole.of(source).next().is_none() {
            return String::new();
        }
        let (title, note, figure, unit) = match self.table {
            Table::Movements => ("Movements", MOVEMENTS, "count", "Objects in each period"),
            Table::Stays => ("Stays", STAYS, "mean_inside", "Mean number inside"),
            Table::Speeds => ("Speeds", SPEEDS, "mean_kmh", "Mean speed in km/h"),
            _ => ("Counts", COUNTS, "count", "Count in each period"),
        };
        let (pivot, mut html) = (self.pivot(source, figure), heading(title, note));
        if self.table == Table::Movements {
            html += &self.matrix(source);
        }
        if self.table != Table::Movements || self.whole.columns.len() > self.periods.columns.len() {
            html += &self.whole.html(source, false);
        }
        if pivot.periods() > 0 {
            html += &pivot.chart(unit);
        }
        if pivot.periods() > 1 {
            html += &format!("<h4>{title} by period</h4>\n");
            html += &match pivot.busiest().filter(|_| figure == "count") {
                Some(start) => format!(
                    "{}<p class=\"note\">The busiest period began at {start}.</p>\n",
                    pivot.tables()
                ),
                None => self.periods.html(source, true),
            };
        }
        html
    }

    fn pivot(&self, source: &str, figure: &str) -> Pivot {
        let (mut pivot, keys) = (Pivot::default(), self.table.keys().len());
        let [figure, coverage] = [figure, "coverage"].map(|column| self.periods.place(column));
        let joint = if self.table == Table::Movements { " → " } else { ": " };
        for row in self.periods.of(source) {
            let name = Vec::from_iter(row[2..2 + keys].iter().map(Cell::to_string)).join(joint);
            if let Some((value, coverage)) = row[figure].number().zip(row[coverage].number()) {
                pivot.add(row[0].to_string(), name, value, coverage);
            }
        }
        pivot
    }

    /// A row for each place that objects came from, and a column for each that they went to.
    fn matrix(&self, source: &str) -> String {
        let (mut counts, count) = (BTreeMap::<_, i64>::new(), self.whole.place("count"));
        for row in self.whole.of(source) {
            let pair = [2, 3].map(|column| row[column].to_string());
            *counts.entry(pair).or_default() += row[count].number().unwrap_or_default() as i64;
        }
        let names = BTreeSet::from_iter(counts.keys().flatten());
        let ends = || names.iter().map(|&name| Some(name)).chain([None]);
        let sum = |ends: [Option<&String>; 2]| {
            let own = counts
                .iter()
                .filter(|(pair, _)| (0..2).all(|i| ends[i].is_none_or(|it| *it == pair[i])));
            Cell::Integer(own.map(|(_, count)| count).sum())
        };
        let rows = ends().map(|from| {
            let sums = ends().map(|to| sum([from, to]));
            Vec::from_iter([Cell::text(from.map_or("All", String::as_str))].into_iter().chain(sums))
        });
        let columns = ends().map(|to| to.map_or("All".into(), |name| format!("To {name}")));
        markup::table(&Vec::from_iter(["from".into()].into_iter().chain(columns)), rows.collect())
    }
}

const COUNTS: &str = "Crossings of each line, and entries (in) and exits (out) of each zone. A line's arrow shows its first direction.";
const MOVEMENTS: &str = "Each object once, by the first and the last line or zone that it met. Where the two are the same, it turned back or was seen at no other.";
const STAYS: &str = "Visits to each zone, by the time at which they began.";
const SPEEDS: &str = "Speeds over the ground at each line. The count is of the crossings whose speed could be measured.";
