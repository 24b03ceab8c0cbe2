//! Figures by period, as a chart and as a table with a column for each series.

use std::collections::BTreeMap;

use super::markup::{self, escape, short_times};
use crate::store::Cell;

/// They differ in print and to the colour-blind. A chart has no more series than this.
const COLOURS: [&str; 8] =
    ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#777"];
/// The left, top, width and height of the area for the data.
const PLOT: [f64; 4] = [48.0, 8.0, 804.0, 170.0];
/// More bars than this would be too thin, so the series are lines.
const MOST_BARS: usize = 120;
/// Of one table, so that it fits the page.
const MOST_COLUMNS: usize = 10;

/// One figure of one source's series, in each period.
#[derive(Default)]
pub struct Pivot {
    /// Each period's start and coverage.
    periods: Vec<(String, f64)>,
    /// By name, and then by period.
    series: BTreeMap<String, BTreeMap<usize, f64>>,
}

impl Pivot {
    /// Periods come in order. Values for one series and period are added up.
    pub fn add(&mut self, start: String, name: String, value: f64, coverage: f64) {
        match self.periods.last_mut().filter(|(last, _)| *last == start) {
            Some((_, most)) => *most = most.max(coverage),
            None => self.periods.push((start, coverage)),
        }
        *self.series.entry(name).or_default().entry(self.periods.len() - 1).or_default() += value;
    }

    pub fn periods(&self) -> usize {
        self.periods.len()
    }

    fn starts(&self) -> Vec<String> {
        short_times(self.periods.iter().map(|(start, _)| start.as_str()))
    }

    /// The start of the period with the highest sum.
    pub fn busiest(&self) -> Option<String> {
        let sum = |period| self.series.values().filter_map(|it| it.get(&period)).sum::<f64>();
        let starts = self.starts().into_iter().enumerate().rev();
        starts.max_by(|a, b| sum(a.0).total_cmp(&sum(b.0))).map(|(_, start)| start)
    }

    /// For whole numbers. A period in which nothing was watched has no figures.
    pub fn tables(&self) -> String {
        let all = Vec::from_iter(&self.series);
        let tables = all.chunks(MOST_COLUMNS).map(|some| {
            let names = some.iter().map(|(name, _)| name.as_str());
            let columns = Vec::from_iter(
                ["start"].into_iter().chain(names).chain(["coverage"]).map(String::from),
            );
            let rows = self.periods.iter().enumerate().map(|(period, &(ref start, coverage))| {
                let values = some.iter().map(|(_, values)| match values.get(&period) {
                    Some(&value) if value > 0.0 || coverage > 0.0 => Cell::Integer(value as i64),
                    _ => Cell::Empty,
                });
                Vec::from_iter(
                    [Cell::text(start)].into_iter().chain(values).chain([Cell::Number(coverage)]),
                )
            });
            markup::table(&columns, rows.collect())
        });
        tables.collect()
    }

    /// Of the largest series. Periods that were not wholly watched are shaded.
    pub fn chart(&self, unit: &str) -> String {
        let mut shown = Vec::from_iter(&self.series);
        shown.sort_by(|a, b| b.1.values().sum::<f64>().total_cmp(&a.1.values().sum()));
        shown.truncate(COLOURS.len());
        shown.sort_by_key(|(name, _)| *name);
        let ([left, top, width, height], count) = (PLOT, self.periods.len());
        let values = shown.iter().flat_map(|(_, it)| it.values().copied());
        let least = if values.clone().all(|value| value.fract() == 0.0) { 4.0 } else { 0.0 };
        let step = tick(values.fold(least, f64::max));
        let (slot, y) =
            (width / count as f64, |value: f64| top + height * (1.0 - value / (4.0 * step)));
        let x = |period: usize| left + slot * period as f64;
        let mut svg = String::new();
        for (period, (_, coverage)) in
            self.periods.iter().enumerate().filter(|(_, it)| it.1 < 0.995)
        {
            let (x, shade) = (x(period), 0.03 + 0.05 * (1.0 - coverage));
            svg += &format!(
                r#"<rect x="{x:.2}" y="{top}" width="{slot:.2}" height="{height}" opacity="{shade:.2}" shape-rendering="crispEdges"/>"#
            );
        }
        for value in (0..=4).map(|line| f64::from(line) * step) {
            let (y, end, label) = (y(value), left - 6.0, (value * 1e3).round() / 1e3);
            svg += &format!(r##"<path d="M{left} {y:.1}h{width}" stroke="#d5dae2"/>"##);
            svg +=
                &format!(r#"<text x="{end}" y="{y:.1}" dy="4" text-anchor="end">{label}</text>"#);
        }
        for (period, start) in self.starts().iter().enumerate().step_by(count.div_ceil(8)) {
            let (x, start) = (x(period) + slot / 2.0, escape(start));
            let (date, time) = start.split_once(' ').unwrap_or_default();
            svg += &format!(
                r#"<text x="{x:.1}" y="195" text-anchor="middle">{time}<tspan x="{x:.1}" dy="14">{date}</tspan></text>"#
            );
        }
        let (mut key, bar) = (String::new(), (0.8 * slot / shown.len() as f64).min(48.0));
        for (place, ((name, values), colour)) in shown.iter().zip(COLOURS).enumerate() {
            key += &format!(r#"<span><i style="background:{colour}"></i>{}</span> "#, escape(name));
            let (mut path, mut last) = (String::new(), None);
            let has_bars = count * shown.len() <= MOST_BARS;
            for (&period, &value) in
                values.iter().filter(|(period, _)| self.periods[**period].1 > 0.0)
            {
                let (middle, y) = (x(period) + slot / 2.0, y(value));
                path += &match last.replace(period + 1) == Some(period) {
                    _ if has_bars => {
                        let x = middle + bar * (place as f64 + 0.5 - shown.len() as f64 / 2.0);
                        format!("M{x:.1} {}V{y:.1}", top + height)
                    }
                    true => format!("L{middle:.1} {y:.1}"),
                    false => format!("M{middle:.1} {y:.1}h1"),
                };
            }
            let width = if has_bars { 0.92 * bar } else { 1.5 };
            svg += &format!(
                r#"<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width:.1}" stroke-linejoin="round"/>"#
            );
        }
        let rest = match self.series.len() - shown.len() {
            0 => String::new(),
            more => format!("; {more} smaller series are not drawn"),
        };
        format!(
            "<figure><svg viewBox=\"0 0 860 214\" role=\"img\" aria-label=\"{unit}\">{svg}</svg>\n\
             <figcaption><div class=\"key\">{key}</div>{unit}{rest}. Shaded periods were not wholly watched.\
             </figcaption></figure>\n"
        )
    }
}

/// A round step, of which four reach `most`.
fn tick(most: f64) -> f64 {
    let least = most / 4.0;
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 3.0, 5.0, 10.0]
        .map(|it| it * power)
        .into_iter()
        .find(|&it| it >= least)
        .unwrap_or(least)
}
