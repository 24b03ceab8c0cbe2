//! A file of a source's timeline, and a frame's place in it. Clock times are in milliseconds since
//! 1970.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::coverage::Coverage;

/// Recorders name their files a little late or early. A gap or an overlap must be this long.
pub const CUT_TOLERANCE_MS: i64 = 2_000;
/// The most that a recorder repeats at the start of a file.
pub const MAX_REPEAT_MS: i64 = 30_000;
/// The time between two [`Checkpoint`]s.
pub const CHECKPOINT_MS: i64 = 20_000;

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
    /// With `resume`, the source's last few, in order.
    pub checkpoints: Arc<[Checkpoint]>,
}

/// A tracker's state after one frame.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Checkpoint {
    /// The fingerprint of the frame's recording.
    pub recording: String,
    pub time_ms: i64,
    pub state: Vec<u8>,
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
