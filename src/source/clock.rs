//! When a recording began: as the config says, as its name does, or as its container does.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;

use super::demuxer::container;
use crate::base::clock;
use crate::base::error::{Context, Error, Result};
use crate::config::{Config, SourceConfig};

/// Seconds from 1904, where MP4 counts from, to 1970.
const MP4_EPOCH: i64 = 2_082_844_800;
/// Milliseconds from 1970 to 2001, where Matroska counts from.
const MATROSKA_EPOCH: i64 = 978_307_200_000;
/// The identifier and the size of Matroska's `DateUTC`.
const MATROSKA_DATE: &[u8] = b"\x44\x61\x88";

/// Where a source's recordings have their times from.
#[derive(Debug, Clone)]
pub enum Clock {
    /// The first begins then, and each of the others follows on.
    Start(i64),
    Name(String, TimeZone),
    Metadata,
}

impl Clock {
    /// A source's own key wins over both of the config's.
    pub fn new(config: &Config, source: &SourceConfig) -> Result<Option<Self>> {
        let zone = source.timezone.as_deref().or(config.timezone.as_deref());
        let zone = clock::zone(zone)?;
        let keys = match (&source.time_from_name, &source.start_time) {
            (None, None) => (&config.time_from_name, &config.start_time),
            own => own,
        };
        Ok(Some(match (keys.0.as_deref(), keys.1.as_deref()) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(Error::usage("give either time_from_name or start_time, not both"));
            }
            (Some(pattern), _) => {
                check_pattern(pattern).map(|()| Self::Name(pattern.into(), zone))?
            }
            (_, Some("metadata")) => Self::Metadata,
            (_, Some(time)) => Self::Start(clock::parse(time, &zone).context("start_time")?),
        }))
    }

    /// The times at which `file` may have begun. A name or a stamp is rounded down.
    pub fn stamp(&self, file: &Path) -> Result<Range<i64>> {
        match self {
            Self::Start(time) => Ok(*time..time + 1),
            Self::Name(pattern, zone) => {
                let path = std::path::absolute(file).map_err(Error::failure)?;
                find(pattern, path.as_os_str().as_encoded_bytes(), zone).ok_or_else(|| {
                    Error::failure(format!("its path has no time in the form `{pattern}`"))
                })
            }
            Self::Metadata => created(file).map(|time| time..time + 1000).ok_or_else(|| {
                Error::failure(
                    "it has no creation time, as an MP4 or Matroska file may; use time_from_name, \
                     or give the time itself as start_time",
                )
            }),
        }
    }
}

fn check_pattern(pattern: &str) -> Result<()> {
    let sample = clock::timestamp(MATROSKA_EPOCH).to_zoned_datetime(TimeZone::UTC);
    let cause = match strtime::format(pattern, &sample) {
        Ok(name) if find(pattern, name.as_bytes(), &TimeZone::UTC).is_some() => return Ok(()),
        Ok(_) => "it needs a whole date".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::usage(format!(
        "time_from_name: `{pattern}` is no pattern such as '%Y%m%d_%H%M%S': {cause}"
    )))
}

/// The first time in the file's name, or else in the nearest folder's. One that starts inside a
/// number comes last.
fn find(pattern: &str, path: &[u8], zone: &TimeZone) -> Option<Range<i64>> {
    let found = (0..path.len()).filter_map(|at| {
        let (fields, length) = BrokenDownTime::parse_prefix(pattern, &path[at..]).ok()?;
        let folders = path[at + length..].iter().filter(|&&byte| byte == b'/').count();
        let is_inside = path[..at].last().is_some_and(u8::is_ascii_digit);
        Some(((folders, is_inside), times_of(&fields, zone)?))
    });
    found.min_by_key(|(rank, _)| *rank).map(|(_, times)| times)
}

fn times_of(fields: &BrokenDownTime, zone: &TimeZone) -> Option<Range<i64>> {
    let time = fields.to_timestamp().or_else(|_| zone.to_timestamp(fields.to_datetime()?)).ok()?;
    // Any number passes for `%s`, and any four digits for a year.
    let earliest = if fields.timestamp().is_some() { 1990 } else { 1969 };
    let precision = match (fields.subsec_nanosecond(), fields.second(), fields.timestamp()) {
        (Some(_), ..) => 1,
        (_, None, None) => 60_000,
        _ => 1000,
    };
    let (year, time) = (TimeZone::UTC.to_datetime(time).year(), time.as_millisecond());
    (earliest..2200).contains(&year).then_some(time..time + precision)
}

/// The creation time in an MP4's or a Matroska file's header, unless that is left at zero.
fn created(path: &Path) -> Option<i64> {
    let file = File::open(path).ok().filter(|_| path.is_file())?;
    let (bytes, mut head) = (|at, into: &mut [u8]| file.read_exact_at(into, at).is_ok(), [0; 4096]);
    let length = file.read_at(&mut head, 0).ok()?;
    if container::is_mp4(&head) {
        let inside = |within, wanted: &[u8; 4]| {
            container::boxes(&bytes, within).find(|(name, _)| name == wanted).map(|(_, body)| body)
        };
        let header = inside(inside(0..file.metadata().ok()?.len(), b"moov")?, b"mvhd")?;
        let mut fields = [0; 12];
        bytes(header.start, &mut fields).then_some(())?;
        // Version 1 has eight bytes, of which the low half lasts until 2040.
        let at = if fields[0] == 1 { 8 } else { 4 };
        let seconds = i64::from(u32::from_be_bytes(*fields[at..].first_chunk()?));
        return (seconds > MP4_EPOCH).then_some((seconds - MP4_EPOCH) * 1000);
    }
    let head = head[..length].strip_prefix(b"\x1a\x45\xdf\xa3")?;
    let date = &head[memchr::memmem::find(head, MATROSKA_DATE)? + MATROSKA_DATE.len()..];
    let nanoseconds = i64::from_be_bytes(*date.first_chunk()?);
    (nanoseconds > 0).then_some(MATROSKA_EPOCH + nanoseconds / 1_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_found_where_recorders_put_them() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for (pattern, path) in [
            ("%Y%m%d_%H%M%S", "/20250101_000000/cam2-20260302_080005.mp4"),
            ("%Y%m%d_%H%M%S", "/20260302_080005/video.mp4"),
            ("%Y%m%d%H%M%S", "/ch01_20260302080005_20260302081500.dav"),
            ("%Y%m%d%H%M%S", "/D0120260302080005.mp4"),
            ("%Y-%m-%d/%H/door/%M.%S", "/nvr/2026-03-02/08/door/00.05.mp4"),
            ("%y%m%d-%H%M%S", "/7/260302-080005.mkv"),
            ("%FT%T%z", "/2026-03-02T02:00:05-0500.ts"),
            ("%s", "/2/cam1_1772434805.mp4"),
        ] {
            check_pattern(pattern).unwrap();
            let found = find(pattern, path.as_bytes(), &zone).expect(path);
            let found = (clock::format(found.start), found.end - found.start);
            assert_eq!(found, ("2026-03-02T07:00:05.000Z".to_owned(), 1000), "{path}");
        }
        assert_eq!(find("%Y%m%d_%H%M%S", b"/20261302_080005.mp4", &zone), None);
        for pattern in ["%H%M%S", "YYYYMMDD", "%Y%m%d%", ""] {
            assert!(check_pattern(pattern).is_err(), "{pattern}");
        }
    }
}
