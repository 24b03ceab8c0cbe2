//! How one recording joins the next: at a cut, after a gap, or with an overlap.

use std::ops::Range;

use super::cameras::Cameras;
use super::chapters;
use super::entries::{Playlist, PlaylistItem};
use crate::base::clock;
use crate::base::error::Result;
use crate::base::recording::{CUT_TOLERANCE_MS as TOLERANCE_MS, MAX_REPEAT_MS, RecordingStart};
use crate::source::clock::length_ms;

/// The most that a camera repeats when it goes on under another kind of name, as a dashcam does for
/// an event.
const MAX_HANDOVER_MS: i64 = 5_000;

/// The last recording that had frames.
pub struct LastFile {
    pub entry: PlaylistItem,
    pub start: RecordingStart,
    /// Skipped ones too.
    pub frames: u64,
    pub length_ms: f64,
    pub is_damaged: bool,
}

/// Where the source's first recording starts. `given` is its `start_time`.
pub fn first(entry: &PlaylistItem, given: Option<i64>) -> RecordingStart {
    let time_ms = entry.known_start().or(given).unwrap_or_else(clock::now);
    RecordingStart { time_ms, ..RecordingStart::default() }
}

/// Refuses several cameras before anything is played, where the files' headers show them.
pub fn check_ahead(Playlist { entries, cameras, .. }: &Playlist) -> Result<()> {
    let is_at_once = |[entry, next]: &&[PlaylistItem; 2]| {
        let stamps = entry.stamp.as_ref().zip(next.stamp.as_ref());
        stamps.filter(|_| cameras.are_of_two_series(entry.number, next.number)).is_some_and(
            |(own, next)| {
                length_ms(&entry.path).is_some_and(|ms| is_another_camera(own.start + ms, ms, next))
            },
        )
    };
    let pair = entries.windows(2).filter_map(|pair| pair.first_chunk()).find(is_at_once);
    let pair = pair.or_else(|| numbered_cameras(entries));
    pair.map_or(Ok(()), |[entry, next]| Err(cameras.refusal([entry.number, next.number])))
}

/// Files with one stamp and a number each may be chapters or cameras. A recording's last chapter is
/// as long as the one before only by chance, so not in every one of several recordings.
fn numbered_cameras(entries: &[PlaylistItem]) -> Option<&[PlaylistItem; 2]> {
    let is_numbered = |[_, last]: &&[PlaylistItem; 2]| {
        last.stamp.as_ref().is_some_and(|it| it.end - it.start <= 1000)
            && chapters::of(&last.path).is_none()
    };
    let are_as_long = |pair: &&[PlaylistItem; 2]| {
        let [a, b] = pair.each_ref().map(|it| length_ms(&it.path));
        a.zip(b).is_some_and(|(a, b)| (a - b).abs() < TOLERANCE_MS / 2)
    };
    let together = entries.chunk_by(|a, b| a.stamp == b.stamp).filter_map(<[_]>::last_chunk);
    let pairs = Vec::from_iter(together.filter(is_numbered));
    (pairs.len() > 1 && pairs.iter().all(are_as_long)).then(|| pairs[0])
}

/// Whether a file with `stamp` and another kind of name overlaps one that ends at `end_ms`.
fn is_another_camera(end_ms: i64, length_ms: i64, stamp: &Range<i64>) -> bool {
    end_ms - stamp.end >= 0 && end_ms - stamp.start > MAX_HANDOVER_MS.min(length_ms / 4)
}

impl LastFile {
    /// Where `next` starts. Frames' numbers and `pts_ms` go straight on; a gap is a new epoch.
    pub fn start_of(&self, next: &PlaylistItem, cameras: &Cameras) -> Result<RecordingStart> {
        let Self { entry, start, .. } = self;
        let length_ms = self.length_ms.round() as i64;
        let end_ms = start.time_ms + length_ms;
        let is_broken_off = next.number > entry.number + 1
            || self.is_damaged
            || chapters::follows(&entry.path, &next.path) == Some(false);
        // The chapters of one recording may all bear its stamp.
        let (time_ms, cut) = match next.stamp.as_ref().filter(|_| next.stamp != entry.stamp) {
            Some(stamp)
                if cameras.are_of_two_series(entry.number, next.number)
                    && is_another_camera(end_ms, length_ms, stamp) =>
            {
                (stamp.start, Cut::Overlap)
            }
            Some(stamp) => join(end_ms, length_ms, stamp),
            None if is_broken_off => (end_ms, Cut::Gap),
            None => (end_ms, Cut::Clean),
        };
        let time_ms = next.stored_start().unwrap_or(time_ms);
        match cut {
            Cut::Repeat => {
                let (seconds, [next, last]) =
                    ((end_ms - time_ms) as f64 / 1e3, [next, entry].map(|it| it.path.display()));
                log::warn!("{next}: its first {seconds:.1} s overlap {last}, and are left out");
            }
            Cut::Overlap => return Err(cameras.refusal([entry.number, next.number])),
            Cut::Clean | Cut::Gap => {}
        }
        let repeated_ms = if cut == Cut::Repeat { (end_ms - time_ms) as f64 } else { 0.0 };
        let goes_on = matches!(cut, Cut::Clean | Cut::Repeat);
        let first_ms = start.pts_ms.or(entry.recording.first_ms.get().copied()).unwrap_or(0.0);
        Ok(RecordingStart {
            time_ms,
            pts_ms: Some(first_ms + self.length_ms - repeated_ms),
            frame: start.frame + self.frames,
            epoch: start.epoch + u32::from(!goes_on),
            after: Some((end_ms, goes_on)),
            repeated_ms,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Cut {
    Clean,
    Gap,
    /// The next recording starts with the end of this one.
    Repeat,
    /// More than that, which is another camera, or a fault of the clock or the frame rate.
    Overlap,
}

/// When a recording with `stamp` starts, after one of `length_ms` that ends at `end_ms`.
fn join(end_ms: i64, length_ms: i64, stamp: &Range<i64>) -> (i64, Cut) {
    let overlap_ms = end_ms - stamp.start;
    if overlap_ms <= -TOLERANCE_MS {
        (stamp.start, Cut::Gap)
    } else if overlap_ms < TOLERANCE_MS.max(stamp.end - stamp.start + TOLERANCE_MS / 2) {
        (end_ms.clamp(stamp.start, stamp.end - 1), Cut::Clean)
    } else if overlap_ms <= MAX_REPEAT_MS.min(length_ms / 2) {
        (stamp.start, Cut::Repeat)
    } else {
        (stamp.start, Cut::Overlap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_in_whole_seconds_make_no_gap_and_no_drift_wherever_the_cuts_are() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let (mut real_ms, mut time_ms) = (random.i64(0..1000), 0);
            for _ in 0..200 {
                let length_ms = random.i64(1..90_000);
                real_ms += length_ms;
                let named = real_ms / 1000 * 1000;
                let (next_ms, cut) = join(time_ms + length_ms, length_ms, &(named..named + 1000));
                assert_eq!(cut, Cut::Clean);
                assert!(next_ms >= time_ms + length_ms && (named..=real_ms).contains(&next_ms));
                time_ms = next_ms;
            }
        }
    }

    #[test]
    fn gaps_and_overlaps_are_told_apart() {
        let cuts =
            [65, 62, 61, 59, 55, 5].map(|s| join(60_000, 60_000, &(s * 1000..s * 1000 + 1000)).1);
        assert_eq!(cuts, [Cut::Gap, Cut::Gap, Cut::Clean, Cut::Clean, Cut::Repeat, Cut::Overlap]);
    }
}
