//! Judges the views of a tracked object, so that its best one can be kept.

use crate::base::geometry::{area, intersection};
use crate::base::report::{Detection, FrameReport};

/// A view replaces another if it is this much better, so that an object costs few pictures.
const GAIN: f32 = 1.05;
/// A box within this share of the frame from its edge shows only a part of its object. A detector
/// stops a few of its own pixels short of the edge.
const EDGE: f32 = 0.015;
/// Beyond about this side in pixels, more adds little to a view. Whoever is nearest is often cut off.
const AMPLE_SIDE: f32 = 200.0;

/// How good a picture of an object one frame gives: large, sure, whole and not covered.
#[derive(Debug, Clone, Copy)]
pub struct Quality(pub f32);

impl Quality {
    /// That of the detection at `object`.
    pub fn of(report: &FrameReport, object: usize) -> Self {
        let (found, root) = (&report.detections[object], report.root_of(object));
        let [x1, y1, x2, y2] = found.bbox;
        let [width, height] = [report.width, report.height].map(|side| side as f32);
        let margins = [x1 / width, y1 / height, 1.0 - x2 / width, 1.0 - y2 / height];
        let whole = if margins.iter().all(|&margin| margin > EDGE) { 1.0 } else { 0.2 };
        let size = area(found.bbox).max(1.0);
        let others = report.detections.iter().filter(|other| {
            other.parent.is_none() && !std::ptr::eq(*other, root) && other.track != root.track
        });
        // Whatever stands lower in the picture is in front. What is behind only distracts.
        let shares = others.map(|other| {
            let weight = if other.bbox[3] > root.bbox[3] { 1.0 } else { 0.25 };
            weight * area(intersection(found.bbox, other.bbox)) / size
        });
        let clear = (1.0 - shares.sum::<f32>()).max(0.2);
        Self(Self::at_most(found).0 * whole * clear * clear)
    }

    /// What that of `found` is at most, which is quicker to tell.
    pub fn at_most(found: &Detection) -> Self {
        Self(AMPLE_SIDE * (area(found.bbox).max(1.0).sqrt() / AMPLE_SIDE).tanh() * found.score)
    }

    pub fn beats(self, other: Self) -> bool {
        self.0 > other.0 * GAIN
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_large_sure_and_free_view_beats_each_other_kind() {
        let quality = |boxes: &[[f32; 4]], score| {
            let found = |(track, &bbox)| Detection { bbox, score, track, ..Detection::default() };
            let detections = (1..).map(Some).zip(boxes).map(found).collect();
            Quality::of(&FrameReport { width: 99, height: 99, detections, ..Default::default() }, 0)
        };
        let (good, in_front) = ([20.0, 20.0, 40.0, 60.0], [30.0, 30.0, 50.0, 70.0]);
        let cut_off = quality(&[[0.0, 10.0, 40.0, 90.0]], 0.9);
        let (small, unsure) = (quality(&[[20.0, 20.0, 30.0, 40.0]], 0.9), quality(&[good], 0.5));
        for worse in [cut_off, small, unsure, quality(&[good, in_front], 0.9)] {
            assert!(quality(&[good], 0.9).beats(worse), "{worse:?}");
        }
        assert!(quality(&[in_front, good], 0.9).beats(quality(&[good, in_front], 0.9)));
    }
}
