//! When a source was watched.

use std::collections::BTreeMap;
use std::ops::Range;

/// A set of times, in milliseconds.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spans(
    /// In order, and none touches the next.
    Vec<Range<i64>>,
);

impl Spans {
    pub fn add(&mut self, span: Range<i64>) {
        if span.is_empty() {
            return;
        }
        let first = self.0.partition_point(|it| it.end < span.start);
        let touched = first..self.0.partition_point(|it| it.start <= span.end);
        let join = |a: Range<i64>, b: &Range<i64>| a.start.min(b.start)..a.end.max(b.end);
        let joined = self.0[touched.clone()].iter().fold(span, join);
        self.0.splice(touched, [joined]);
    }

    pub fn contains(&self, time: i64) -> bool {
        self.first_missing(time) > time
    }

    /// The first time from `time` on that is not in the set.
    pub fn first_missing(&self, time: i64) -> i64 {
        self.after(time).first().filter(|it| it.start <= time).map_or(time, |it| it.end)
    }

    /// How much of `period` is in the set.
    pub fn overlap(&self, period: Range<i64>) -> i64 {
        self.within(period).map(|it| it.end - it.start).sum()
    }

    /// The parts of `period` that are.
    pub fn within(&self, period: Range<i64>) -> impl Iterator<Item = Range<i64>> {
        let spans = self.after(period.start).iter().take_while(move |it| it.start < period.end);
        spans.map(move |it| it.start.max(period.start)..it.end.min(period.end))
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<i64>> {
        self.0.iter().cloned()
    }

    /// From the first time to the last.
    pub fn extent(&self) -> Option<Range<i64>> {
        Some(self.0.first()?.start..self.0.last()?.end)
    }

    fn after(&self, time: i64) -> &[Range<i64>] {
        &self.0[self.0.partition_point(|it| it.end <= time)..]
    }
}

/// When one source was watched at all, and when at each line and zone.
#[derive(Debug, Default, PartialEq)]
pub struct Coverage {
    pub any: Spans,
    pub by_name: BTreeMap<String, Spans>,
    /// When its objects were kept, as they were not in version 1.
    pub objects: Spans,
}

impl Coverage {
    pub fn add(&mut self, span: Range<i64>, names: &[String]) {
        for name in names {
            self.by_name.entry(name.clone()).or_default().add(span.clone());
        }
        self.any.add(span);
    }

    /// The first time from `time` on at which the source, or one of `names`, was not watched.
    pub fn first_missing(&self, time: i64, names: &[impl AsRef<str>]) -> i64 {
        let each = names.iter().map(|name| {
            self.by_name.get(name.as_ref()).map_or(time, |spans| spans.first_missing(time))
        });
        each.fold(self.any.first_missing(time), i64::min)
    }

    pub fn covers(&self, time: i64, names: &[impl AsRef<str>]) -> bool {
        self.first_missing(time, names) > time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_answer_as_a_plain_set_of_times_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut spans, mut set) = (Spans::default(), std::collections::BTreeSet::new());
            for _ in 0..random.u8(..12) {
                let start = random.i64(0..60);
                let span = start..start + random.i64(-1..12);
                set.extend(span.clone());
                spans.add(span);
            }
            for time in -1..75 {
                let period = time..time + random.i64(0..30);
                assert_eq!(spans.overlap(period.clone()), set.range(period).count() as i64);
                assert_eq!(Some(spans.first_missing(time)), (time..).find(|it| !set.contains(it)));
            }
        }
    }
}
