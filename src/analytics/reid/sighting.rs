//! What the boxes alone say of a tracked object: how well it can be seen, and whether the tracker
//! may have mistaken it for another.

use super::clock::StreamTime;
use crate::base::geometry::iou;
use crate::base::report::{Detection, FrameReport};

/// Boxes that overlap by more than this can be mixed up.
const CLOSE_IOU: f32 = 0.1;
/// A track that was missed, and for more seconds than this, may come back on someone else.
const GAP: f64 = 0.15;
/// How long a doubt outlasts its cause, in seconds.
const DOUBT: f64 = 1.0;
/// A box within this share of the picture from its left or right edge is cut off by it.
const EDGE: f32 = 0.005;
/// The clarity of a box that is cut off.
const CUT_OFF: f32 = 0.5;
/// A crop with less clarity shows mostly someone else.
const MIN_CLARITY: f32 = 0.2;

/// The area that two boxes share.
pub fn shared_area(a: [f32; 4], b: [f32; 4]) -> f32 {
    let side = |axis: usize| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0.0);
    side(0) * side(1)
}

/// The other tracked objects with the label of `found` whose boxes pass `test`.
pub fn peers<'a>(
    found: &'a Detection,
    report: &'a FrameReport,
    test: impl Fn([f32; 4]) -> bool,
) -> impl Iterator<Item = &'a Detection> {
    let others = report.tracked().map(|(.., other)| other).filter(|it| it.track != found.track);
    others.filter(move |other| test(other.bbox) && other.label == found.label)
}

/// How much of its crop shows the object, up to 1; `None` if too little to go by.
pub fn clarity(found: &Detection, report: &FrameReport) -> Option<f32> {
    let [left, _, right, bottom] = found.bbox;
    let in_front = peers(found, report, |other| other[3] > bottom);
    let hidden = in_front.map(|other| shared_area(found.bbox, other.bbox)).fold(0.0, f32::max);
    let is_cut = left.min(report.width as f32 - right) < EDGE * report.width as f32;
    let visible = 1.0 - hidden / shared_area(found.bbox, found.bbox);
    Some(if is_cut { CUT_OFF * visible } else { visible }).filter(|&it| it >= MIN_CLARITY)
}

/// Follows whether one track is surely still on the object that it was on.
#[derive(Debug, Default)]
pub struct Continuity {
    /// When it was last seen, in seconds.
    pub seen: f64,
    /// Whether it overlapped another then.
    pub is_close: bool,
    doubted_until: f64,
}

impl Continuity {
    /// Whether it was missing from the frame before this one, and has been for a while.
    pub fn has_gap(&self, clock: &StreamTime) -> bool {
        self.seen > 0.0 && clock.now - self.seen > GAP && clock.has_frame_since(self.seen)
    }

    pub fn see(&mut self, found: &Detection, report: &FrameReport, clock: &StreamTime) {
        let mut close = peers(found, report, |other| iou(found.bbox, other) > CLOSE_IOU);
        self.is_close = close.next().is_some();
        if self.has_gap(clock) || self.is_close {
            self.doubted_until = clock.now + DOUBT.max(1.5 * clock.step);
        }
        self.seen = clock.now;
    }

    pub fn is_in_doubt(&self) -> bool {
        self.seen < self.doubted_until
    }
}
