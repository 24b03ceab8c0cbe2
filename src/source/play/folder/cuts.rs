//! How one recording joins the next: at a cut, after a gap, or with an overlap.

use std::ops::Range;

use super::entries::Entry;
use crate::base::clock;
use crate::base::recording::RecordingStart;

/// Recorders name their files a little late or early. A gap or an overlap must be this long.
const TOLERANCE_MS: i64 = 2_000;
/// The most that a recorder repeats at the start of a file. More is a fault of the clock or the frame
/// rate, or another camera, and is no reason to leave frames out.
const MAX_REPEAT_MS: i64 = 30_000;

/// The last recording that had frames.
pub struct Played {
    pub entry: Entry,
    pub start: RecordingStart,
    /// Skipped ones too.
    pub frames: u64,
    pub length_ms: f64,
    pub is_damaged: bool,
}

/// Where the source's first recording starts. `given` is its `start_time`.
pub fn first(entry: &Entry, given: Option<i64>) -> RecordingStart {
    let time_ms = entry.known_start().or(given).unwrap_or_else(clock::now);
    RecordingStart { time_ms, ..RecordingStart::default() }
}

impl Played {
    /// Where `next` starts. Frames' numbers and `pts_ms` go straight on; a gap is a new epoch.
    pub fn start_of(&self, next: &Entry) -> RecordingStart {
        let Self { entry, start, .. } = self;
        let length_ms = self.length_ms.round() as i64;
        let end_ms = start.time_ms + length_ms;
        // The chapters of one recording may all bear its stamp.
        let (time_ms, cut) = match next.stamp.as_ref().filter(|_| next.stamp != entry.stamp) {
            Some(stamp) => join(end_ms, length_ms, stamp),
            None if next.number > entry.number + 1 || self.is_damaged => (end_ms, Cut::Gap),
            None => (end_ms, Cut::Clean),
        };
        let time_ms = next.stored_start().unwrap_or(time_ms);
        let overlap = |outcome| {
            let (seconds, [next, last]) =
                ((end_ms - time_ms) as f64 / 1e3, [next, entry].map(|it| it.path.display()));
            log::warn!("{next}: its first {seconds:.1} s overlap {last}, {outcome}");
        };
        match cut {
            Cut::Repeat => overlap("and are left out"),
            Cut::Overlap => overlap("and both are counted; is it another camera's?"),
            Cut::Clean | Cut::Gap => {}
        }
        let repeated_ms = if cut == Cut::Repeat { (end_ms - time_ms) as f64 } else { 0.0 };
        let goes_on = matches!(cut, Cut::Clean | Cut::Repeat);
        let first_ms = start.pts_ms.or(entry.recording.first_ms.get().copied()).unwrap_or(0.0);
        RecordingStart {
            time_ms,
            pts_ms: Some(first_ms + self.length_ms - repeated_ms),
            frame: start.frame + self.frames,
            epoch: start.epoch + u32::from(!goes_on),
            after: Some((end_ms, goes_on)),
            repeated_ms,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Cut {
    Clean,
    Gap,
    /// The next recording starts with the end of this one.
    Repeat,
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
