//! A file of a source's timeline, and a frame's place in it. Clock times are in milliseconds since
//! 1970.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::clock;
use super::coverage::Coverage;
use super::report::{Counts, FrameReport, rounded};

/// Recorders name their files a little late or early. A gap or an overlap must be this long.
pub const CUT_TOLERANCE_MS: i64 = 2_000;
/// The most that a recorder repeats at the start of a file.
pub const MAX_REPEAT_MS: i64 = 30_000;

/// One video file or other recording.
#[derive(Debug, Default, PartialEq)]
pub struct Recording {
    pub path: String,
    /// Whether its results get a `time`.
    pub has_clock: bool,
    /// Whether they get an `offset_ms`.
    pub is_in_folder: bool,
    /// Set if the run has a store.
    pub stored: Option<StoredRecording>,
    /// The `pts_ms` that its decoder gave its first frame.
    pub first_ms: OnceLock<f64>,
    /// Set when the recording before it has ended, and so before its own results are in order.
    pub start: OnceLock<RecordingStart>,
    /// Set once all of it has been played.
    pub length_ms: OnceLock<i64>,
}

/// What the store knew of a recording when the source began.
#[derive(Debug, Default, PartialEq)]
pub struct StoredRecording {
    /// Tells it from the source's other recordings, also while it grows.
    pub fingerprint: String,
    pub bytes: u64,
    pub digests: Digests,
    /// As JSON, the keys with which this run and earlier ones have counted it.
    pub rules: Arc<str>,
    /// The line or zone that each alert watches.
    pub alerts: Arc<BTreeMap<String, String>>,
    /// When it began, if an earlier run has played some of it.
    pub start_ms: Option<i64>,
    /// Its length, if one has played all of it.
    pub length_ms: Option<i64>,
    /// What must not be stored again.
    pub coverage: Arc<Coverage>,
    /// With `resume`, the source's lines and zones. Where all are covered, frames only lead in.
    pub resumed: Option<Arc<[String]>>,
}

/// Tell a file from others, whatever its name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Digests {
    /// Of its length, its start and its end.
    pub ends: String,
    /// Of its middle, which stays as it is while the file grows.
    pub middle: String,
}

/// Where a recording's first frame lies in its source.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct RecordingStart {
    /// Without a clock, this is made up for the store.
    pub time_ms: i64,
    /// A source's first recording keeps its own.
    pub pts_ms: Option<f64>,
    /// What is added to its frames' numbers, and to their epochs.
    pub frame: u64,
    pub epoch: u32,
    /// When the recording before it ended, and whether this one goes on from there. If it does,
    /// and starts earlier, its first `repeated_ms` are left out.
    pub after: Option<(i64, bool)>,
    pub repeated_ms: f64,
}

/// Where a frame lies in its recording and on the clock.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Place {
    pub recording: Arc<Recording>,
    pub time_ms: i64,
    /// From the start of its recording.
    pub offset_ms: i64,
    /// The frame brought its time along, as an image or a saved result does.
    pub has_own_time: bool,
    /// The store has it already, so it is tracked for the sake of later frames, and has no result.
    pub is_lead_in: bool,
}

impl Recording {
    /// From its decoder's scale to its source's.
    pub fn source_ms(&self, pts_ms: f64) -> f64 {
        let start = self.start.get().and_then(|start| start.pts_ms);
        start.map_or(pts_ms, |start| rounded(start + self.offset_ms(pts_ms), 3))
    }

    /// How far into it the frame at `pts_ms` is.
    pub fn offset_ms(&self, pts_ms: f64) -> f64 {
        pts_ms - self.first_ms.get().unwrap_or(&pts_ms)
    }

    /// Moves one of its results to its place in the source. False if that has shown it already.
    pub fn place(self: &Arc<Self>, report: &mut FrameReport) -> bool {
        let start = self.start.get().copied().unwrap_or_default();
        if self.is_in_folder {
            report.offset_ms = Some(rounded(self.offset_ms(report.pts_ms), 3));
        }
        let offset_ms = self.offset_ms(report.pts_ms).round() as i64;
        report.pts_ms = self.source_ms(report.pts_ms);
        report.frame += start.frame;
        report.epoch += start.epoch;
        let own = report.time.as_deref().and_then(clock::read);
        let time_ms = own.unwrap_or(start.time_ms.saturating_add(offset_ms));
        let time_ms = clock::timestamp(time_ms).as_millisecond();
        if self.has_clock && own.is_none() {
            report.time = Some(clock::format(time_ms));
        }
        report.place =
            self.stored.as_ref().map(|StoredRecording { coverage, resumed, .. }| Place {
                recording: self.clone(),
                time_ms,
                offset_ms,
                has_own_time: own.is_some(),
                is_lead_in: resumed.as_ref().is_some_and(|names| coverage.covers(time_ms, names)),
            });
        start.repeated_ms == 0.0 || offset_ms as f64 >= start.repeated_ms
    }
}

impl FrameReport {
    pub(crate) fn is_lead_in(&self) -> bool {
        self.place.as_ref().is_some_and(|place| place.is_lead_in)
    }

    /// With `resume`, those of `counts` that the store has this frame's events in already.
    pub(crate) fn already_counted(&self, counts: &Counts) -> Option<Counts> {
        let place = self.place.as_ref().filter(|_| !self.events.is_empty())?;
        let stored = place.recording.stored.as_ref().filter(|it| it.resumed.is_some())?;
        let mut counts = counts.clone();
        counts.retain(|name, _| stored.coverage.covers(place.time_ms, &[name]));
        Some(counts)
    }
}
