//! When a recording began: as the config says, as its name does, or as its container does.

use std::ops::Range;
use std::path::Path;

use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::address::local;
use super::demuxer::mp4;
use crate::base::clock;
use crate::base::error::{Context, Error, Result};

/// Seconds from 1904, where MP4 counts from, to 1970.
const MP4_EPOCH: i64 = 2_082_844_800;
/// Milliseconds from 1970 to 2001, where Matroska counts from.
const MATROSKA_EPOCH: i64 = 978_307_200_000;
/// The identifier and the size of Matroska's `DateUTC`.
const MATROSKA_DATE: &[u8] = b"\x44\x61\x88";

/// How far the time when a file was written may be from that of its last frame.
const WRITING_MS: i64 = 5_000;

/// Where a source's recordings have their times from.
#[derive(Debug, Clone)]
pub enum Clock {
    /// The first begins then, and each of the others follows on.
    Start(i64),
    Name(String, TimeZone),
    Metadata,
}

impl Clock {
    /// From the keys `time_from_name`, `start_time` and `timezone`.
    pub fn new(
        pattern: Option<&str>,
        start: Option<&str>,
        zone: Option<&str>,
    ) -> Result<Option<Self>> {
        let zone = clock::zone(zone)?;
        Ok(Some(match (pattern, start) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(Error::usage("give either time_from_name or start_time, not both"));
            }
            (Some(pattern), _) => {
                check_pattern(pattern).map(|()| Self::Name(pattern.into(), zone))?
            }
            (_, Some("metadata")) => Self::Metadata,
            (_, Some(time)) => Self::Start(start_time(time, &zone)?),
        }))
    }

    /// The times at which `file` may have begun, unless it lacks them. A name or a stamp is rounded
    /// down. `written` tells, in order, when its folder's files were last written.
    pub fn stamp<'a>(
        &self,
        file: &Path,
        written: &dyn Fn() -> &'a [i64],
    ) -> Result<Option<Range<i64>>> {
        Ok(match self {
            Self::Start(time) => Some(*time..time + 1),
            Self::Name(..) => {
                let Some(Named { times: [first, second], precision_ms, .. }) = self.named(file)
                else {
                    return Ok(None);
                };
                let choose =
                    || tell_apart([first, second], modified(file)?, length_ms(file), written());
                let time = if first == second { Some(first) } else { choose() };
                let time = time.ok_or_else(|| {
                    let [first, second] = [first, second].map(clock::format);
                    Error::failure(format!(
                        "the clocks went back that night, so its name means {first} or {second}, and \
                         the time when it was written does not tell which; copy the files with \
                         their times (cp -p), or set this one's to its end (touch -d)"
                    ))
                })?;
                Some(time..time + precision_ms)
            }
            Self::Metadata => created(file).map(|time| time..time + 1000),
        })
    }

    /// The stamp of a file that must have one, and has no others beside it.
    pub fn stamp_alone(&self, file: &Path) -> Result<Range<i64>> {
        self.stamp(file, &|| &[])?.ok_or_else(|| Error::failure(self.lack()))
    }

    /// Why a file has no stamp.
    pub fn lack(&self) -> String {
        match self {
            Self::Name(pattern, _) => format!("its path has no time in the form `{pattern}`"),
            _ => "it has no creation time, as an MP4 or Matroska file may; use time_from_name, or \
                  give the time itself as start_time"
                .to_owned(),
        }
    }

    /// Whether its pattern has a word of its own, such as a camera's name, and so picks files.
    pub fn picks_files(&self) -> bool {
        let Self::Name(pattern, _) = self else { return false };
        let literals = pattern.split('%').enumerate().map(|(at, piece)| match at {
            0 => piece,
            _ => piece.split_once(|it: char| it.is_ascii_alphabetic()).map_or("", |it| it.1),
        });
        literals.flat_map(str::chars).any(char::is_alphanumeric)
    }

    /// Where the time is in the path of `file`, in bytes back from the path's end.
    pub fn place_in_name(&self, file: &Path) -> Option<Range<usize>> {
        Some(self.named(file)?.from_end)
    }

    fn named(&self, file: &Path) -> Option<Named> {
        let Self::Name(pattern, zone) = self else { return None };
        find(pattern, std::path::absolute(file).ok()?.as_os_str().as_encoded_bytes(), zone)
    }
}

/// Reads that key, unless it is a local time that the clock shows twice.
pub fn start_time(text: &str, zone: &TimeZone) -> Result<i64> {
    let local = text.parse().ok().filter(|_| clock::read(text).is_none());
    match local.map(|time| zone.to_ambiguous_timestamp(time).offset()) {
        Some(AmbiguousOffset::Fold { before, after }) => Err(Error::usage(format!(
            "the clock shows {text} twice that night; add its offset, {before} or {after}"
        ))),
        _ => clock::parse(text, zone),
    }
    .context("start_time")
}

/// A time in a path.
struct Named {
    /// They differ if the clock shows it twice.
    times: [i64; 2],
    precision_ms: i64,
    from_end: Range<usize>,
}

/// Which of two `times` a file began at that was last written at `end_ms`. `written` is the same of
/// all of its folder's files, in order.
fn tell_apart(
    times: [i64; 2],
    end_ms: i64,
    length_ms: Option<i64>,
    written: &[i64],
) -> Option<i64> {
    let [first, second] = times;
    let shift_ms = second - first;
    if let Some(length_ms) = length_ms {
        let fits = |time: &i64| (end_ms - length_ms - time).abs() < shift_ms / 2;
        return times.into_iter().find(fits);
    }
    // It began when the one before it ended, or else it is shorter than the clock's step.
    let before = written[..written.partition_point(|&it| it < end_ms)].last();
    let is_near = |a: i64, b: i64| (a - b).abs() < WRITING_MS;
    let follows = times.into_iter().find(|&time| before.is_some_and(|&it| is_near(it, time)));
    let is_within = |time: &i64| (-WRITING_MS..shift_ms + WRITING_MS).contains(&(end_ms - time));
    follows.or_else(|| times.into_iter().rfind(is_within))
}

/// When `file` was last written.
pub fn modified(file: &Path) -> Option<i64> {
    Some(jiff::Timestamp::try_from(file.metadata().ok()?.modified().ok()?).ok()?.as_millisecond())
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
fn find(pattern: &str, path: &[u8], zone: &TimeZone) -> Option<Named> {
    let found = (0..path.len()).filter_map(|at| {
        let (fields, length) = BrokenDownTime::parse_prefix(pattern, &path[at..]).ok()?;
        let folders = path[at + length..].iter().filter(|&&byte| byte == b'/').count();
        let is_inside = path[..at].last().is_some_and(u8::is_ascii_digit);
        let ((times, precision_ms), end) = (times_of(&fields, zone)?, path.len() - at);
        Some(((folders, is_inside), Named { times, precision_ms, from_end: end - length..end }))
    });
    found.min_by_key(|(rank, _)| *rank).map(|(_, named)| named)
}

fn times_of(fields: &BrokenDownTime, zone: &TimeZone) -> Option<([i64; 2], i64)> {
    let local = |_| {
        let time = zone.to_ambiguous_timestamp(fields.to_datetime()?);
        Ok::<_, jiff::Error>([time.compatible()?, time.later()?])
    };
    let times = fields.to_timestamp().map(|time| [time; 2]).or_else(local).ok()?;
    // Any number passes for `%s`, and any four digits for a year.
    let earliest = if fields.timestamp().is_some() { 1990 } else { 1969 };
    let precision = match (fields.subsec_nanosecond(), fields.second(), fields.timestamp()) {
        (Some(_), ..) => 1,
        (_, None, None) => 60_000,
        _ => 1000,
    };
    let year = TimeZone::UTC.to_datetime(times[0]).year();
    (earliest..2200).contains(&year).then_some((times.map(|it| it.as_millisecond()), precision))
}

/// The length of an MP4, if its header has that.
pub fn length_ms(path: &Path) -> Option<i64> {
    mp4::times(path)?.1
}

/// The creation time in an MP4's or a Matroska file's header, unless that is left at zero.
fn created(path: &Path) -> Option<i64> {
    if let Some((seconds, _)) = mp4::times(path) {
        return (seconds > MP4_EPOCH).then_some((seconds - MP4_EPOCH) * 1000);
    }
    let head = path.is_file().then(|| local::head(path, 4096))?;
    let head = head.strip_prefix(b"\x1a\x45\xdf\xa3")?;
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
            let found = (clock::format(found.times[1]), found.precision_ms);
            assert_eq!(found, ("2026-03-02T07:00:05.000Z".to_owned(), 1000), "{path}");
        }
        assert!(find("%Y%m%d_%H%M%S", b"/20261302_080005.mp4", &zone).is_none());
        for pattern in ["%H%M%S", "YYYYMMDD", "%Y%m%d%", ""] {
            assert!(check_pattern(pattern).is_err(), "{pattern}");
        }
    }

    #[test]
    fn a_recorder_s_files_get_their_true_times_when_the_clocks_go_back() {
        const HOUR: i64 = 3_600_000;
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            // The clock shows the hour from 0 again from HOUR on.
            let (is_continuous, mut time, mut files) = (random.bool(), -3 * HOUR, Vec::new());
            let has_lengths = random.bool();
            let longest = if is_continuous || has_lengths { 2 * HOUR } else { HOUR - 10_000 };
            let longest = random.i64(20_000..longest);
            while time < 3 * HOUR {
                let length = random.i64(10_000..longest);
                files.push((time, length, time + length + random.i64(0..2000)));
                time += length + if is_continuous { 0 } else { random.i64(10_000..HOUR) };
            }
            let written = Vec::from_iter(files.iter().map(|file| file.2));
            for &(start, length, end) in files.iter().filter(|it| (0..2 * HOUR).contains(&it.0)) {
                let (times, length) =
                    ([start % HOUR, start % HOUR + HOUR], has_lengths.then_some(length));
                let is_decoy = written.iter().any(|it| (it - (start - HOUR)).abs() < WRITING_MS);
                if has_lengths || is_continuous || !is_decoy {
                    assert_eq!(tell_apart(times, end, length, &written), Some(start), "{files:?}");
                }
                assert_eq!(tell_apart(times, 99 * HOUR, length, &[98 * HOUR]), None);
            }
        }
    }
}
