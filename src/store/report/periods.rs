//! Divides time into periods of the local clock.

use std::fmt::Display;
use std::ops::Range;
use std::str::FromStr;

use jiff::ToSpan;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use crate::base::clock;
use crate::base::error::{Error, Result};

const MAX_PERIODS: i64 = 2_000_000;
const DAY_SECONDS: i64 = 24 * 3600;

/// The length of a period.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Every {
    /// Less than a day. They start anew at each midnight.
    Seconds(i64),
    Days(i64),
    /// From Mondays.
    Weeks(i64),
    Months(i64),
    /// The whole time that is asked for.
    All,
}

impl FromStr for Every {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = || {
            if text == "all" {
                return Some(Self::All);
            }
            let span: jiff::Span = text.parse().ok()?;
            let time = span.years(0).months(0).weeks(0).days(0);
            let time = jiff::SignedDuration::try_from(time).ok()?;
            let seconds = time.as_secs() + i64::from(span.get_days()) * DAY_SECONDS;
            let months = i64::from(span.get_years()) * 12 + i64::from(span.get_months());
            match (months, i64::from(span.get_weeks()), seconds, time.subsec_nanos()) {
                (1.., 0, 0, 0) => Some(Self::Months(months)),
                (0, weeks @ 1.., 0, 0) => Some(Self::Weeks(weeks)),
                (0, 0, 1..DAY_SECONDS, 0) => Some(Self::Seconds(seconds)),
                (0, 0, 1.., 0) if seconds % DAY_SECONDS == 0 => {
                    Some(Self::Days(seconds / DAY_SECONDS))
                }
                _ => None,
            }
        };
        read().ok_or_else(|| {
            Error::usage(format!(
                "every: `{text}` is not a period; write a part of a day, such as 30s, 15m or 1h, \
                 or whole days, weeks or months, such as 1d, 1w or 1mo, or all"
            ))
        })
    }
}

impl Every {
    /// The starts of the periods that `within` touches, and the end of the last.
    fn boundaries(self, within: &Range<i64>, zone: &TimeZone) -> Result<Vec<i64>> {
        let shortest = if let Self::Seconds(seconds) = self { seconds } else { DAY_SECONDS };
        if within.end.saturating_sub(within.start) / 1000 / shortest > MAX_PERIODS {
            let [from, to] = [within.start, within.end].map(clock::format);
            return Err(Error::usage(format!(
                "from {from} to {to} is more than the limit of {MAX_PERIODS} periods; use a longer \
                 --every, or --from and --to"
            )));
        }
        let mut all = self.over_days(within, zone).map_err(Error::usage)?;
        all.sort_unstable();
        all.dedup();
        all.truncate(all.partition_point(|&it| it < within.end) + 1);
        all.drain(..all.partition_point(|&it| it <= within.start).saturating_sub(1));
        Ok(all)
    }

    fn over_days(self, within: &Range<i64>, zone: &TimeZone) -> Result<Vec<i64>, jiff::Error> {
        let (today, span) = (zone.to_datetime(clock::timestamp(within.start)).date(), 0.days());
        let (mut day, step): (Date, _) = match self {
            Self::Seconds(_) => (today, 1.day()),
            Self::Days(days) => (today, span.try_days(days)?),
            Self::Weeks(weeks) => {
                let monday = today.checked_sub(today.weekday().to_monday_zero_offset().days())?;
                (monday, span.try_weeks(weeks)?)
            }
            Self::All => return Ok(vec![within.start, within.end]),
            Self::Months(months) => (today.first_of_month(), span.try_months(months)?),
        };
        let mut all = Vec::new();
        loop {
            let midnight = day.to_datetime(Time::midnight());
            let start = zone.to_timestamp(midnight)?.as_millisecond();
            all.push(start);
            if start >= within.end {
                return Ok(all);
            }
            if let Self::Seconds(seconds) = self {
                // A time that the clock shows twice starts two periods.
                for time in midnight.series(seconds.seconds()).take_while(|it| it.date() == day) {
                    let time = zone.to_ambiguous_timestamp(time);
                    all.extend([time.compatible()?, time.later()?].map(|it| it.as_millisecond()));
                }
            }
            day = day.checked_add(step)?;
        }
    }
}

/// A report's periods.
#[derive(Debug)]
pub struct Calendar {
    pub zone: TimeZone,
    pub within: Range<i64>,
    /// The periods' starts, and the end of the last.
    pub boundaries: Vec<i64>,
    /// The starts of the long pauses between them, which have no rows.
    pauses: Vec<i64>,
}

impl Calendar {
    pub fn new(
        every: Every,
        zone: TimeZone,
        within: Range<i64>,
        pauses: &[Range<i64>],
    ) -> Result<Self> {
        let pauses = if every == Every::All { &[] } else { pauses };
        let starts = [within.start].into_iter().chain(pauses.iter().map(|it| it.end));
        let parts = starts.zip(pauses.iter().map(|it| it.start).chain([within.end]));
        let (mut boundaries, mut pauses) = (Vec::new(), Vec::new());
        for (start, end) in parts.filter(|_| !within.is_empty()) {
            let last = boundaries.last().copied();
            if last >= Some(end) {
                continue;
            }
            let mut more = every.boundaries(&(start..end), &zone)?;
            pauses.extend(last.filter(|&last| last < more[0]));
            more.retain(|&time| Some(time) > last);
            boundaries.extend(more);
        }
        Ok(Self { zone, within, boundaries, pauses })
    }

    /// Those that have rows, each with its number.
    pub fn periods(&self) -> impl Iterator<Item = (usize, Range<i64>)> {
        let all = self.boundaries.windows(2).map(|ends| ends[0]..ends[1]).enumerate();
        all.filter(|(_, period)| !self.pauses.contains(&period.start))
    }

    /// The number of the period that a time `within` is in.
    pub fn period_of(&self, time_ms: i64) -> usize {
        self.boundaries.partition_point(|&start| start <= time_ms) - 1
    }

    /// The part of a period that was asked for.
    pub fn asked(&self, period: usize) -> Range<i64> {
        self.boundaries[period].max(self.within.start)
            ..self.boundaries[period + 1].min(self.within.end)
    }

    pub fn local(&self, time_ms: i64) -> String {
        local(time_ms, &self.zone).to_string()
    }
}

/// RFC 3339, with the offset of `zone`.
pub fn local(time_ms: i64, zone: &TimeZone) -> impl Display {
    let time = clock::timestamp(time_ms);
    time.display_with_offset(zone.to_offset(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONDON: &str = "GMT0BST,M3.5.0/1,M10.5.0";

    /// The periods' lengths in minutes.
    fn lengths(every: &str, zone: &str, from: &str, to: &str) -> Vec<i64> {
        let zone = TimeZone::posix(zone).unwrap();
        let [from, to] = [from, to].map(|time| clock::parse(time, &zone).unwrap());
        let all = every.parse::<Every>().unwrap().boundaries(&(from..to), &zone).unwrap();
        assert!(all[0] <= from && from < all[1] && to <= all[all.len() - 1]);
        all.windows(2).map(|pair| (pair[1] - pair[0]) / 60_000).collect()
    }

    #[test]
    fn periods_follow_the_clock_through_daylight_saving() {
        let hours = |every, from, to| {
            Vec::from_iter(lengths(every, LONDON, from, to).iter().map(|minutes| minutes / 60))
        };
        assert_eq!(hours("1h", "2026-03-29", "2026-03-30"), [1; 23]);
        assert_eq!(hours("1h", "2026-10-25", "2026-10-26"), [1; 25]);
        assert_eq!(hours("6h", "2026-10-25", "2026-10-26"), [7, 6, 6, 6]);
        assert_eq!(hours("24h", "2026-03-28T12:00", "2026-03-31"), [24, 23, 24]);
        assert_eq!(hours("1w", "2026-03-29", "2026-03-31"), [167, 168]);
        assert_eq!(hours("1mo", "2026-02-10", "2026-03-02"), [28 * 24, 31 * 24 - 1]);
        assert_eq!(lengths("15m", LONDON, "2026-10-25", "2026-10-26"), [15; 100]);
    }

    #[test]
    fn a_day_may_lack_its_midnight_and_an_offset_need_not_be_whole_hours() {
        let santiago = "<-04>4<-03>,M9.1.6/24,M4.1.6/24";
        assert_eq!(lengths("1d", santiago, "2026-09-05", "2026-09-07"), [24 * 60, 23 * 60]);
        assert_eq!(lengths("1h", santiago, "2026-04-04", "2026-04-05"), [60; 25]);
        assert_eq!(lengths("1h", "<+0545>-5:45", "2026-03-02T08:00", "2026-03-02T10:00"), [60; 2]);
    }

    #[test]
    fn what_is_no_period_is_refused() {
        for text in ["", "15", "0m", "-1h", "36h", "1.5s", "1mo 1d", "hourly"] {
            assert!(text.parse::<Every>().is_err(), "{text}");
        }
        assert!(Every::Seconds(1).boundaries(&(0..clock::now()), &TimeZone::UTC).is_err());
    }
}
