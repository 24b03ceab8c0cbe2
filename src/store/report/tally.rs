//! Sums up what happened, period by period. A period that is over keeps only its figures.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::periods::Calendar;
use super::series::{Figures, Groups};

/// Values are kept to one part in this many of their unit.
const FINENESS: f64 = 100.0;

/// A rule and its direction, or two rules, by number; and the values of `by`.
pub type Key = ([usize; 2], Vec<String>);

/// One crossing, movement or visit.
pub struct Fact {
    pub key: Key,
    pub time_ms: i64,
    /// Its seconds or its speed.
    pub value: Option<f64>,
    /// When a visit ended.
    pub left_ms: Option<i64>,
}

/// One source's.
pub struct Tally<'a> {
    calendar: &'a Calendar,
    /// The high percentile, as a share.
    high: f64,
    numbers: HashMap<Key, usize>,
    /// By period and the key's number.
    open: BTreeMap<(usize, usize), Open>,
    closed: Vec<Vec<(usize, Figures)>>,
}

/// A period to which more may come.
#[derive(Default)]
struct Open {
    figures: Figures,
    /// How often each value came.
    values: BTreeMap<i64, u64>,
    /// The entries and exits that an earlier one may yet come before, and how many were inside.
    changes: Vec<(i64, i32)>,
    inside: i32,
}

impl<'a> Tally<'a> {
    pub fn new(calendar: &'a Calendar, high: f64) -> Self {
        let (numbers, open, closed) = Default::default();
        Self { calendar, high, numbers, open, closed }
    }

    pub fn add(&mut self, Fact { key, time_ms, value, left_ms }: Fact) {
        let Range { start, end } = self.calendar.within;
        let last_ms = left_ms.unwrap_or(time_ms);
        if last_ms < start || time_ms >= end {
            return;
        }
        let number = *self.numbers.entry(key).or_insert_with(|| {
            self.closed.push(Vec::new());
            self.closed.len() - 1
        });
        let first = self.calendar.period_of(time_ms.max(start));
        if time_ms >= start {
            let open = self.open.entry((first, number)).or_default();
            open.figures.count += 1;
            if let Some(value) = value {
                *open.values.entry((value * FINENESS).round() as i64).or_default() += 1;
            }
        }
        let Some(left_ms) = left_ms else { return };
        for period in first..=self.calendar.period_of(left_ms.min(end - 1)) {
            let asked = self.calendar.asked(period);
            let (from, to) = (time_ms.max(asked.start), left_ms.min(asked.end));
            if from < to || time_ms >= asked.start {
                let open = self.open.entry((period, number)).or_default();
                open.figures.inside_ms += to - from;
                open.changes.extend([(from, 1), (to.max(from + 1), -1)]);
            }
        }
    }

    /// Nothing before `time_ms` will be added.
    pub fn settle(&mut self, time_ms: i64) {
        let boundaries = &self.calendar.boundaries;
        for (_, open) in
            self.open.iter_mut().take_while(|((period, _), _)| boundaries[*period] < time_ms)
        {
            open.changes.sort_unstable();
            for (_, change) in
                open.changes.drain(..open.changes.partition_point(|it| it.0 < time_ms))
            {
                open.inside += change;
                open.figures.most_inside = open.figures.most_inside.max(open.inside.unsigned_abs());
            }
        }
        while let Some(entry) =
            self.open.first_entry().filter(|it| boundaries[it.key().0 + 1] <= time_ms)
        {
            let ((period, number), Open { figures, values, .. }) = entry.remove_entry();
            self.closed[number]
                .push((period, Figures { spread: spread(&values, self.high), ..figures }));
        }
    }

    /// By the numbers in their keys.
    pub fn finish(mut self) -> BTreeMap<[usize; 2], Groups> {
        self.settle(i64::MAX);
        let mut all = BTreeMap::<_, Groups>::new();
        for ((pair, by), number) in self.numbers {
            all.entry(pair).or_default().insert(by, std::mem::take(&mut self.closed[number]));
        }
        all
    }
}

/// The mean, the median and the `high` percentile, each between its two nearest values as in a
/// spreadsheet.
fn spread(values: &BTreeMap<i64, u64>, high: f64) -> Option<[f32; 3]> {
    let count = values.values().sum::<u64>();
    let ranked = |rank: f64| {
        let mut passed = 0;
        let found = values.iter().find(|(_, times)| {
            passed += **times;
            passed as f64 > rank
        });
        found.map(|(&value, _)| value as f64)
    };
    let percentile = |share: f64| {
        let rank = share * count.checked_sub(1)? as f64;
        let (below, above) = (ranked(rank.floor())?, ranked(rank.ceil())?);
        Some(below + rank.fract() * (above - below))
    };
    let sum: f64 = values.iter().map(|(&value, &times)| value as f64 * times as f64).sum();
    Some([sum / count as f64, percentile(0.5)?, percentile(high)?].map(|it| (it / FINENESS) as f32))
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::super::periods::Every;
    use super::*;

    #[test]
    fn percentiles_lie_between_their_neighbours() {
        let values = BTreeMap::from([(100, 2), (200, 1), (1000, 1)]);
        assert_eq!(spread(&values, 0.9), Some([3.5, 1.5, 7.6]));
        assert_eq!(spread(&BTreeMap::new(), 0.9), None);
    }

    #[test]
    fn visits_add_up_as_a_look_at_every_moment_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let calendar = Calendar::new(Every::Seconds(1), TimeZone::UTC, 1500..5200, &[]).unwrap();
        for _ in 0..20 {
            let (mut tally, mut visits) = (Tally::new(&calendar, 0.9), Vec::new());
            for start in (0..6000).step_by(700) {
                for _ in 0..random.u8(1..5) {
                    let time_ms = start + random.i64(0..1500);
                    let left_ms = time_ms + random.i64(1..2500);
                    visits.push(time_ms..left_ms);
                    tally.add(Fact {
                        key: Key::default(),
                        time_ms,
                        value: None,
                        left_ms: Some(left_ms),
                    });
                }
                tally.settle(start + 700);
            }
            let found = BTreeMap::from_iter(tally.finish()[&[0, 0]][&Vec::new()].clone());
            for (period, _) in calendar.periods() {
                let (asked, it) =
                    (calendar.asked(period), found.get(&period).copied().unwrap_or_default());
                let inside =
                    asked.clone().map(|ms| visits.iter().filter(|it| it.contains(&ms)).count());
                let begun = visits.iter().filter(|it| asked.contains(&it.start)).count();
                assert_eq!(
                    (it.count as usize, it.inside_ms as usize, it.most_inside as usize),
                    (begun, inside.clone().sum(), inside.max().unwrap())
                );
            }
        }
    }
}
