//! The results of a frame and of a run, as they are written: format version 1.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::{Error, Result};
use super::files::write_json;
use super::followed::Followed;
use super::recording::Place;

/// The `v` of every result line and summary.
pub const FORMAT_VERSION: u32 = 1;

/// Everything found in one frame: one line of JSON Lines.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FrameReport {
    /// The format's version.
    pub v: u32,
    /// The source's name.
    pub source: Arc<str>,
    /// Counts decoded frames from 0, so a dropped frame leaves a gap.
    pub frame: u64,
    /// The frame's own time in the stream.
    pub pts_ms: f64,
    /// The wall clock in RFC 3339, for live sources and recordings whose start is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// The path, for images and a folder's videos.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// For a folder's videos, the time within `file`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset_ms: Option<f64>,
    /// How often the source has reconnected.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub epoch: u32,
    /// This is no new frame: the camera was lost after this one, and `events` empties its zones.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost: bool,
    /// False for a skipped frame, whose boxes are the tracks' predictions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inferred: Option<bool>,
    /// The upright frame's width.
    pub width: u32,
    /// The upright frame's height.
    pub height: u32,
    /// From the decoded frame to the finished result.
    pub latency_ms: f64,
    /// The objects found, best first for each model.
    pub detections: Vec<Detection>,
    /// With tracking on, the detections under `conf` that the tracker saw.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub weak: Vec<Detection>,
    /// A classifier's best classes, best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub top: Vec<ClassScore>,
    /// The outputs of `raw` models.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tensors: Vec<RawTensor>,
    /// The vector that an `embedding` model made of the frame.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub embedding: Vec<f32>,
    /// What happened at lines and zones.
    #[serde(default)]
    pub events: Vec<Event>,
    /// How many objects are in each zone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inside: BTreeMap<Arc<str>, u64>,
    /// With `blur`, the boxes of its classes, however weak. Once the report is finished, what is
    /// hidden in its frame.
    #[serde(skip)]
    pub(crate) to_hide: Vec<[f32; 4]>,
    /// With `blur`, the objects in which a model on objects could find its classes, however weak.
    #[serde(skip)]
    pub(crate) to_search: Vec<Detection>,
    /// The positions of the `detections` that a detector on objects has looked into. A saved result
    /// does not say, and is taken to mean all.
    #[serde(skip)]
    pub(crate) searched: Option<Vec<usize>>,
    /// When it was finished, if it has an alert: one time for all who publish that.
    #[serde(skip)]
    pub(crate) made: Option<std::time::SystemTime>,
    /// Set for a recording's frame if the run has a store.
    #[serde(skip)]
    pub(crate) place: Option<Place>,
    /// With a store, what that needs to keep the frame's objects.
    #[serde(skip)]
    pub(crate) followed: Followed,
    /// With `resume`, the last frames that were only tracked again, if they came just before.
    #[serde(skip)]
    pub(crate) lead_in: Vec<FrameReport>,
}

impl FrameReport {
    /// Whether the models saw this frame.
    pub fn is_inferred(&self) -> bool {
        self.inferred != Some(false)
    }

    /// The detection at `object`, or the outermost one in which it was found.
    pub(crate) fn root_of(&self, mut object: usize) -> &Detection {
        while let Some(parent) = self.detections[object].parent.filter(|&parent| parent < object) {
            object = parent;
        }
        &self.detections[object]
    }

    /// Each track's first detection, after its index among strong and weak ones and its track.
    /// Where two models find one object, both of their detections have its track.
    pub(crate) fn tracked(&self) -> impl Iterator<Item = (usize, u64, &Detection)> {
        let (all, mut seen) = (self.detections.iter().chain(&self.weak), HashSet::new());
        let tracked = all.enumerate().filter_map(|(at, found)| Some((at, found.track?, found)));
        tracked.filter(move |(_, track, found)| found.model.is_none() || seen.insert(*track))
    }

    /// A report about the same frame in which nothing was found.
    pub(crate) fn without_findings(&self) -> Self {
        let Self { v, frame, pts_ms, epoch, width, height, .. } = *self;
        let (source, time) = (self.source.clone(), self.time.clone());
        Self { v, source, frame, pts_ms, time, epoch, width, height, ..Self::default() }
    }
}

fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// One object.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Detection {
    /// The model's number for the class.
    pub class: u32,
    /// The class's name.
    pub label: Arc<str>,
    /// From 0 to 1.
    pub score: f32,
    /// x1, y1, x2, y2 in pixels of the upright frame, clipped to it.
    #[serde(rename = "box")]
    pub bbox: [f32; 4],
    /// Its track, once that is confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub track: Option<u64>,
    /// With several models, the name of the one that found it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Arc<str>>,
    /// A pose: x, y and score for each point.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keypoints: Vec<[f32; 3]>,
    /// The pixels that belong to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask: Option<Mask>,
    /// A turned box: its centre, width and height in pixels, and its angle in radians, clockwise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rotated: Option<[f32; 5]>,
    /// The position in the frame's `detections` of the object in which it was found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<usize>,
    /// What classifiers and readers say of it; with tracking, their best answer so far.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: Attributes,
    /// Its speed over the ground, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speed_kmh: Option<f32>,
    /// Its appearance, as a vector of length 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub embedding: Vec<f32>,
}

impl Detection {
    pub(crate) fn shorter_side(&self) -> f32 {
        let [x1, y1, x2, y2] = self.bbox;
        self.rotated.map_or((x2 - x1).min(y2 - y1), |[_, _, width, height, _]| width.min(height))
    }
}

/// Answers about one object, by the name of the model that gave them.
pub type Attributes = BTreeMap<Arc<str>, Attribute>;

/// A classifier's best class, or a reader's text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attribute {
    /// The class's name, or the text.
    pub label: Arc<str>,
    /// From 0 to 1.
    pub score: f32,
}

/// A mask over the whole frame, in COCO's uncompressed run-length encoding.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mask {
    /// Height, then width.
    pub size: [u32; 2],
    /// Lengths of runs down each column in turn, outside the mask first.
    pub counts: Vec<u32>,
}

impl Mask {
    /// The stretches of pixels that are inside it, counted down each column in turn.
    pub(crate) fn runs(&self) -> impl Iterator<Item = Range<u32>> {
        self.counts.as_chunks().0.iter().scan(0, |end, &[outside, inside]| {
            *end += outside + inside;
            Some(*end - inside..*end)
        })
    }
}

/// One of a classifier's answers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClassScore {
    /// The model's number for the class.
    pub class: u32,
    /// The class's name.
    pub label: Arc<str>,
    /// From 0 to 1.
    pub score: f32,
    /// With several models, the name of the one that answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Arc<str>>,
    /// The symbols of a text, each with its score.
    #[serde(skip)]
    pub(crate) symbols: Vec<(Arc<str>, f32)>,
}

/// One frame's share of an output tensor.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RawTensor {
    /// The output's name.
    pub name: String,
    /// With several models, the name of the one that made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Arc<str>>,
    /// Its shape for a batch of one.
    pub shape: Vec<i64>,
    /// Its values, row by row.
    pub data: Vec<f32>,
}

/// A track crossed a line, entered or left a zone, or raised an alert.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// The same in results, on the page and in MQTT. Only an event that `replay` adds has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Arc<str>>,
    /// What happened.
    #[serde(rename = "type")]
    pub kind: EventKind,
    /// The line's, zone's or alert's name.
    pub name: Arc<str>,
    /// Who did it.
    pub track: u64,
    /// The track's class name.
    pub label: Arc<str>,
    /// Which way a line was crossed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub direction: Option<Direction>,
    /// On leaving a zone, the time spent in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dwell_ms: Option<f64>,
    /// The track's speed over the ground, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speed_kmh: Option<f32>,
    /// Those of the track, and of the objects found in it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: Attributes,
    /// The path of an alert's picture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// The path of an alert's video.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clip: Option<String>,
}

impl Event {
    /// An event with none of the optional fields.
    pub(crate) fn new(kind: EventKind, name: Arc<str>, track: u64, label: Arc<str>) -> Self {
        let (id, direction, dwell_ms, speed_kmh, attributes, snapshot, clip) = Default::default();
        Self {
            id,
            kind,
            name,
            track,
            label,
            direction,
            dwell_ms,
            speed_kmh,
            attributes,
            snapshot,
            clip,
        }
    }
}

/// The kinds of [`Event`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EventKind {
    /// A line was crossed.
    Cross,
    /// A zone was entered.
    Enter,
    /// A zone was left, or the track ended inside it.
    Exit,
    /// An `[[alert]]` was raised.
    Alert,
}

/// The way across a line, for someone standing at its `from` and facing its `to`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From left to right.
    In,
    /// From right to left.
    Out,
}

/// A source's running totals, by line or zone name.
pub type Counts = BTreeMap<Arc<str>, Count>;

/// The totals of one line (crossings) or zone (entries and exits).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Count {
    /// Over all classes.
    #[serde(flatten)]
    pub total: InOut,
    /// For a zone, how many are in it now: the last result's `inside`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub occupancy: Option<u64>,
    /// For a zone, the mean length of the finished stays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean_dwell_ms: Option<f64>,
    /// By class name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub classes: BTreeMap<Arc<str>, InOut>,
}

/// A total in each direction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InOut {
    /// Crossings in the direction `in`, or entries.
    #[serde(rename = "in")]
    pub inward: u64,
    /// Crossings in the direction `out`, or exits.
    #[serde(rename = "out")]
    pub outward: u64,
}

/// A finished run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The format's version.
    pub v: u32,
    /// `tensorrt`, `cpu` or `replay`.
    pub backend: String,
    /// Results made, over all sources.
    pub frames: u64,
    /// Wall time from the first decoded frame to the last result.
    pub seconds: f64,
    /// `frames` over `seconds`.
    pub fps: f64,
    /// False if the run was interrupted, or it or a source failed.
    #[serde(default = "yes")]
    pub complete: bool,
    /// In the config's order.
    pub sources: Vec<SourceSummary>,
}

fn yes() -> bool {
    true
}

impl Summary {
    pub(crate) fn new(backend: &str, elapsed: Duration, sources: Vec<SourceSummary>) -> Self {
        let frames = sources.iter().map(|source| source.processed).sum();
        let seconds = rounded(elapsed.as_secs_f64(), 6);
        let fps = if seconds > 0.0 { rounded(frames as f64 / seconds, 3) } else { 0.0 };
        let (backend, complete) = (backend.to_owned(), true);
        Self { v: FORMAT_VERSION, backend, frames, seconds, fps, complete, sources }
    }

    /// Writes this as JSON; `-` is stdout.
    pub fn write(&self, path: &Path) -> Result<()> {
        write_json(path, self)
    }

    /// The errors of the sources that failed, if any did.
    pub fn failure(&self) -> Option<Error> {
        let errors: Vec<_> =
            self.sources.iter().filter_map(|source| source.error.as_deref()).collect();
        (!errors.is_empty()).then(|| Error::failure(errors.join("; ")))
    }
}

/// One source's part in a run. `decoded` is always `processed` plus `dropped` plus `skipped`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceSummary {
    /// The source's name.
    pub name: String,
    /// Frames that left the decoder.
    pub decoded: u64,
    /// Frames with a result.
    pub processed: u64,
    /// Frames that should have had one.
    pub dropped: u64,
    /// Frames left out on purpose.
    #[serde(default)]
    pub skipped: u64,
    /// How often an object's turn with a classifier or reader was put off, as `max_crops` were taken.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub deferred_crops: u64,
    /// `dropped` by reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub drop_reasons: BTreeMap<String, u64>,
    /// Signs of damage: decoder errors, missing data, unreadable images.
    #[serde(default)]
    pub damaged: u64,
    /// How often the source came back after being lost.
    pub reconnects: u64,
    /// Of the results' `latency_ms`.
    pub latency_ms: Percentiles,
    /// The totals of its lines and zones.
    pub counts: Counts,
    /// The decoder's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decoder: Option<String>,
    /// Why the source failed, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What the models found. It is not written to the summary's file.
    #[serde(skip)]
    pub found: Found,
    #[serde(skip)]
    pub(crate) is_camera: bool,
}

/// How much of each class a source showed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// What the numbers count.
    pub unit: FoundUnit,
    /// By class name. A classifier's best class counts once a frame.
    pub classes: BTreeMap<Arc<str>, u64>,
    /// How often each alert was raised, if it was.
    pub alerts: BTreeMap<Arc<str>, u64>,
}

/// What [`Found`] counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FoundUnit {
    /// Detections, for images.
    #[default]
    Objects,
    /// Tracks, with tracking on.
    Tracks,
    /// The frames that show the class, for a video without tracking.
    Frames,
}

/// The middle and the tail of a distribution.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Percentiles {
    /// The median.
    pub p50: f64,
    /// One value in a hundred is larger.
    pub p99: f64,
}

/// `value` with at most `decimals` places, which keeps result lines short.
pub(crate) fn rounded(value: f64, decimals: i32) -> f64 {
    let unit = 10f64.powi(decimals);
    (value * unit).round() / unit
}
