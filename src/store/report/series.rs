//! A table by period: which rows it has, and their figures.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use super::cell::{Cell, TakeRow, attribute_column};
use super::options::Table;
use super::periods::Calendar;
use crate::base::coverage::Spans;
use crate::base::report::rounded;

/// What happened in one period.
#[derive(Debug, Clone, Copy, Default)]
pub struct Figures {
    pub count: u64,
    /// Of the seconds or the speeds: the mean, the median, and the table's high percentile.
    pub spread: Option<[f32; 3]>,
    /// The time that all visitors together were inside, and the most of them at once.
    pub inside_ms: i64,
    pub most_inside: u32,
}

/// By the values of `by`, the figures of each period that has any.
pub type Groups = BTreeMap<Vec<String>, Vec<(usize, Figures)>>;

/// One direction of one line or zone, one alert, one movement, or one zone's stays.
#[derive(Debug)]
pub struct Series {
    pub source: String,
    /// Its values for the table's keys.
    pub keys: [String; 2],
    watched: Spans,
    /// Values of `by` in order, and whether each has a row in every period.
    groups: Vec<(Vec<String>, bool)>,
    /// By period, and then by place among the groups.
    figures: Vec<(usize, usize, Figures)>,
}

/// One row, before it is put in columns.
pub struct Line<'a> {
    pub start: String,
    pub series: &'a Series,
    pub by: &'a [String],
    pub figures: Figures,
    pub coverage: f64,
    /// How long its line or zone was watched in its period.
    pub watched_ms: i64,
}

/// A whole table.
#[derive(Debug)]
pub struct Periodic {
    pub table: Table,
    pub by: Vec<String>,
    pub calendar: Calendar,
    pub series: Vec<Series>,
    /// Those of all its lines and zones, whether or not they have rows.
    pub names: BTreeSet<String>,
}

impl Periodic {
    pub fn new(table: Table, by: &[String], calendar: Calendar) -> Self {
        Self { table, by: by.to_vec(), calendar, series: Vec::new(), names: BTreeSet::new() }
    }

    /// Adds the series of one rule, each with its keys. A class that one has, all have.
    pub fn add(&mut self, source: &str, watched: &Spans, all: Vec<([String; 2], Groups)>) {
        let mut always = BTreeSet::from_iter(all.iter().flat_map(|(_, it)| it.keys().cloned()));
        // An attribute, such as a number plate, may have any number of values.
        if always.is_empty() || self.by.iter().any(|name| name != "class") {
            always = [vec![String::new(); self.by.len()]].into();
        }
        for (keys, mut own) in all {
            always.iter().for_each(|by| _ = own.entry(by.clone()).or_default());
            let (mut groups, mut figures) = (Vec::new(), Vec::new());
            for (group, (by, periods)) in own.into_iter().enumerate() {
                figures.extend(periods.into_iter().map(|(period, it)| (period, group, it)));
                let is_always = always.contains(&by);
                groups.push((by, is_always));
            }
            figures.sort_unstable_by_key(|&(period, group, _)| (period, group));
            let (source, watched) = (source.to_owned(), watched.clone());
            self.series.push(Series { source, keys, watched, groups, figures });
        }
    }

    /// Those of `by` that nothing has a value for.
    pub fn unknown_attributes(&self) -> impl Iterator<Item = &String> {
        let groups = || self.series.iter().flat_map(|it| &it.groups);
        let is_unknown = move |&(column, name): &(usize, &String)| {
            name != "class" && groups().all(|(by, _)| by[column].is_empty())
        };
        self.by.iter().enumerate().filter(is_unknown).map(|(_, name)| name)
    }

    /// In order of time. A period in which nothing happened has rows too.
    pub fn lines(&self) -> impl Iterator<Item = (usize, Line<'_>)> {
        self.calendar.periods().flat_map(move |(period, whole)| {
            let (start, asked) = (self.calendar.local(whole.start), self.calendar.asked(period));
            self.series.iter().flat_map(move |series| {
                let (start, watched_ms) = (start.clone(), series.watched.overlap(asked.clone()));
                let coverage = rounded(watched_ms as f64 / (whole.end - whole.start) as f64, 4);
                series.in_period(period).into_iter().map(move |(group, figures)| {
                    let by = &series.groups[group].0;
                    (
                        period,
                        Line { start: start.clone(), series, by, figures, coverage, watched_ms },
                    )
                })
            })
        })
    }

    /// The columns that say what a row is about.
    pub fn key_columns(&self) -> Vec<String> {
        let keys = [&["start", "source"], self.table.keys()].concat();
        let all = [&keys, self.table.figures(), &["coverage"]].concat();
        let by = self.by.iter().map(|name| attribute_column(name, &all));
        keys.into_iter().map(String::from).chain(by).collect()
    }

    /// A line's values for those.
    pub fn keys<'a>(&self, line: &'a Line) -> impl Iterator<Item = &'a String> + use<'a> {
        let keys = &line.series.keys[..self.table.keys().len()];
        [&line.start, &line.series.source].into_iter().chain(keys).chain(line.by)
    }

    pub fn columns(&self) -> Vec<String> {
        let figures = self.table.figures().iter().chain(&["coverage"]).map(|&it| it.to_owned());
        self.key_columns().into_iter().chain(figures).collect()
    }

    pub fn each_row(&self, take: TakeRow) {
        let _ = self.lines().try_for_each(|(_, line)| -> ControlFlow<()> {
            let Figures { count, spread, inside_ms, most_inside } = line.figures;
            let [mean, median, high] =
                [0, 1, 2].map(|i| Cell::rounded(spread.map(|it| it[i].into()), 1));
            let mut cells = Vec::from_iter(self.keys(&line).map(Cell::text));
            cells.push(Cell::Integer(count as i64));
            match self.table {
                Table::Speeds => cells.extend([mean, high]),
                Table::Stays => {
                    let inside = Cell::rounded(Some(inside_ms as f64 / line.watched_ms as f64), 3);
                    cells.extend([mean, median, high, inside, Cell::Integer(most_inside.into())]);
                }
                _ => {}
            }
            cells.push(Cell::Number(line.coverage));
            take(&cells)
        });
    }
}

impl Series {
    /// By group. The row for no value at all is there only where there is no other.
    fn in_period(&self, period: usize) -> BTreeMap<usize, Figures> {
        let from = self.figures.partition_point(|it| it.0 < period);
        let own = self.figures[from..].iter().take_while(|it| it.0 == period);
        let is_quiet = own.clone().next().is_none();
        // Either all groups are always there, or only the first, which is that of no value.
        let always = self.groups.iter().take_while(|(_, is_always)| *is_always).enumerate();
        let zeros = always.filter(|(_, (by, _))| is_quiet || !by.concat().is_empty());
        let zeros = zeros.map(|(group, _)| (group, Figures::default()));
        zeros.chain(own.map(|&(_, group, figures)| (group, figures))).collect()
    }
}
