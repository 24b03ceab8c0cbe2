//! Clock times, which are kept as milliseconds since 1970, and their zones.

mod steps;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

pub use steps::{is_set, steady, steady_boot_time, steps};

use super::error::{Error, Result};

/// The zone that the key `timezone` names, or the system's.
pub fn zone(name: Option<&str>) -> Result<TimeZone> {
    let Some(name) = name else { return Ok(TimeZone::system()) };
    TimeZone::get(name).map_err(|_| {
        Error::usage(format!(
            "timezone: `{name}` is not in this system's tzdata; write a name such as Europe/London"
        ))
    })
}

/// Reads RFC 3339, or a date or a time without an offset, which is then in `zone`.
pub fn parse(text: &str, zone: &TimeZone) -> Result<i64> {
    let local = |_| zone.to_timestamp(text.parse::<DateTime>()?);
    text.parse().or_else(local).map(Timestamp::as_millisecond).map_err(|_| {
        Error::usage(format!(
            "`{text}` is not a time such as 2026-03-02, 2026-03-02T08:00 or 2026-03-02T08:00:00+01:00"
        ))
    })
}

/// Reads a result's `time`.
pub fn read(text: &str) -> Option<i64> {
    text.parse().map(Timestamp::as_millisecond).ok()
}

/// RFC 3339 in UTC, as results have it.
pub fn format(ms: i64) -> String {
    format!("{:.3}", timestamp(ms))
}

/// The nearest time that there is.
pub fn timestamp(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(ms).unwrap_or(if ms < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}
