//! An object as a store remembers it: what it was, and where it went.

use std::sync::Arc;

use super::who::Traits;
use crate::base::followed::Certainty;

/// One track from its first detection to its last, or one detection in a photo. Times are in
/// milliseconds since 1970.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Object {
    /// Tells it from the store's others.
    pub number: i64,
    pub source: Arc<str>,
    /// The class that most of its detections had, and the model's number for that.
    pub label: Arc<str>,
    pub class: u32,
    /// In order of time, and never empty. Between two points it moved evenly.
    pub path: Vec<PathPoint>,
    /// The frame's width and height in pixels.
    pub frame: [u32; 2],
    /// The time between the frames that the model saw; 0 for a photo's.
    pub step_ms: u32,
    pub detections: u32,
    /// The best of their scores.
    pub score: f32,
    pub certainty: Certainty,
    pub traits: Traits,
    /// Its `track` in results and events.
    pub track: Option<u64>,
    /// The first object that `reid` takes for the same one.
    pub same_as: Option<i64>,
    /// The recording or photo in which it begins, and how far into that. A camera's has none.
    pub place: Option<(String, i64)>,
    /// As it is read: a run is still following it, or was when it was killed.
    pub is_open: bool,
}

/// Where an object was found in one frame.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PathPoint {
    pub time_ms: i64,
    /// x1, y1, x2, y2 in fractions of the frame. That of an object at rest is whole, however little
    /// of it showed.
    pub bbox: [f32; 4],
    /// The box touches the edge of what the model sees, so it may be of a part.
    pub is_cut: bool,
    /// It was missed in the frames between the point before and this one.
    pub follows_gap: bool,
}

impl Object {
    pub fn first_ms(&self) -> i64 {
        self.path.first().map_or(0, |point| point.time_ms)
    }

    pub fn last_ms(&self) -> i64 {
        self.path.last().map_or(0, |point| point.time_ms)
    }

    /// Its box at that time, unless that is before its first point or after its last.
    pub fn box_at(&self, time_ms: i64) -> Option<[f32; 4]> {
        let next = self.path.partition_point(|point| point.time_ms < time_ms);
        let after = self.path.get(next)?;
        if after.time_ms == time_ms {
            return Some(after.bbox);
        }
        Some(self.path[next.checked_sub(1)?].towards(after, time_ms))
    }
}

impl PathPoint {
    /// The box at `time_ms` of what moves evenly from here to a `later` point.
    #[inline]
    pub fn towards(&self, later: &Self, time_ms: i64) -> [f32; 4] {
        let share = (time_ms - self.time_ms) as f32 / (later.time_ms - self.time_ms).max(1) as f32;
        std::array::from_fn(|i| self.bbox[i] + share * (later.bbox[i] - self.bbox[i]))
    }
}
