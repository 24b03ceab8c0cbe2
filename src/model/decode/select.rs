//! Choosing which boxes to report: threshold, class filter, non-maximum suppression and the limit.

use std::sync::{Arc, Once};

use crate::base::geometry::{Placement, area, intersection, iou};
use crate::base::report::rounded;
use crate::base::rotated;

/// What is probably nothing is still hidden, as a face that shows once has been shown.
const HIDING_FLOOR: f32 = 0.1;
const MOST_HIDDEN: usize = 1000;

/// A box that the model proposes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Candidate {
    /// Its row in the model's output, which settles ties.
    pub row: u32,
    /// Where the decoder finds the rest of its values.
    pub at: usize,
    pub class: u32,
    pub score: f32,
    /// Corners in pixels of the network's input.
    pub bbox: [f32; 4],
    /// Set if the box is then turned about its centre.
    pub angle: Option<f32>,
}

impl Candidate {
    /// An upright box with nothing more to it.
    pub fn new(row: u32, class: u32, score: f32, bbox: [f32; 4]) -> Self {
        Self { row, at: 0, class, score, bbox, angle: None }
    }

    fn rotated(&self) -> Option<[f32; 5]> {
        let [x1, y1, x2, y2] = self.bbox;
        Some([(x1 + x2) / 2.0, (y1 + y2) / 2.0, x2 - x1, y2 - y1, self.angle?])
    }

    /// The share of the smaller box that lies in the other.
    fn nesting(&self, other: &Self) -> f32 {
        area(intersection(self.bbox, other.bbox)) / area(self.bbox).min(area(other.bbox))
    }

    fn iou(&self, other: &Self) -> f32 {
        match self.rotated().zip(other.rotated()) {
            Some((a, b)) => rotated::iou(a, b),
            None => iou(self.bbox, other.bbox),
        }
    }

    /// The turned box in frame pixels, as it is written. It is not clipped, which would bend it.
    pub(super) fn rotated_in_frame(&self, placement: &Placement) -> Option<[f32; 5]> {
        let [x, y, width, height, angle] = self.rotated()?;
        let ([across, down], [left, top]) = (placement.step(), placement.region.origin);
        let (sin, cos) = angle.sin_cos();
        let [x, y, width, height] = [
            left as f32 + (x - placement.left as f32) * across,
            top as f32 + (y - placement.top as f32) * down,
            width * (cos * across).hypot(sin * down),
            height * (sin * across).hypot(cos * down),
        ]
        .map(written_pixels);
        Some([x, y, width, height, rounded((sin * down).atan2(cos * across).into(), 4) as f32])
    }
}

/// Two boxes are of one object if more than this share of the smaller lies in the larger.
const NESTED: f32 = 0.7;

/// Whether a model proposes several boxes for one object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Duplicates {
    Suppress,
    /// Also for its parts, which lie inside a better box.
    SuppressNested,
    None,
}

/// What the user wants reported.
#[derive(Debug, Clone, Default)]
pub struct Limits {
    pub conf: f32,
    /// The lowest score of a weak detection; `conf` if none are wanted.
    pub floor: f32,
    /// A model that needs no NMS by design gets it all the same.
    pub one_box_each: bool,
    pub iou: f32,
    pub max_det: usize,
    /// Set unless the user chose `max_det`.
    pub crowd_warning: Option<Arc<Once>>,
    /// All if not set.
    pub classes: Option<Vec<u32>>,
    /// Whether the run has `blur`, and which of this model's classes that hides.
    pub blurs: bool,
    pub hidden: Vec<u32>,
}

impl Limits {
    /// Every score that rounds up to the floor is over this.
    pub fn threshold(&self) -> f32 {
        let floor = if self.blurs { self.floor.min(HIDING_FLOOR) } else { self.floor };
        (floor - 1e-4).max(0.0)
    }

    /// Those for the boxes of `classes` that `blur` needs, whether or not they are reported.
    pub(super) fn for_hiding(&self, classes: Option<Vec<u32>>) -> Self {
        Self {
            floor: self.floor.min(HIDING_FLOOR),
            max_det: self.max_det.max(MOST_HIDDEN),
            crowd_warning: None,
            classes,
            hidden: Vec::new(),
            ..*self
        }
    }

    pub fn keeps(&self, class: u32) -> bool {
        self.classes.as_ref().is_none_or(|classes| classes.contains(&class))
    }

    fn would_warn_of(&self, score: f32) -> bool {
        written_score(score) >= self.conf
            && self.crowd_warning.as_ref().is_some_and(|once| !once.is_completed())
    }

    /// `score` is that of the best box for which `max_det` has no room.
    pub fn leave_out(&self, score: f32) {
        let most = self.max_det;
        if let Some(once) = self.crowd_warning.as_ref().filter(|_| self.would_warn_of(score)) {
            once.call_once(|| {
                log::warn!("a frame has over {most} objects, and the rest are lost; raise max_det")
            });
        }
    }

    /// The survivors, best first, each with its box in the frame as it will be written. A box is
    /// only ever removed by a better one, so lowering the floor changes nothing above it.
    pub(super) fn select(
        &self,
        mut candidates: Vec<Candidate>,
        duplicates: Duplicates,
        placement: &Placement,
    ) -> Vec<(Candidate, [f32; 4])> {
        candidates.retain(|candidate| {
            written_score(candidate.score) >= self.floor && self.keeps(candidate.class)
        });
        candidates.sort_unstable_by(|a, b| {
            b.score.total_cmp(&a.score).then((a.row, a.class).cmp(&(b.row, b.class)))
        });
        let mut kept: Vec<(Candidate, [f32; 4])> = Vec::new();
        for candidate in candidates {
            let is_full = kept.len() == self.max_det;
            if is_full && !self.would_warn_of(candidate.score) {
                break;
            }
            let covers = |(better, _): &(Candidate, _)| {
                better.class == candidate.class
                    && (better.iou(&candidate) > self.iou
                        || duplicates == Duplicates::SuppressNested
                            && better.nesting(&candidate) > self.iou.max(NESTED))
            };
            if duplicates != Duplicates::None && kept.iter().any(covers) {
                continue;
            }
            let upright = candidate.rotated().map_or(candidate.bbox, rotated::enclosing);
            let bbox = placement.box_in_frame(upright).map(written_pixels);
            // A box that lies wholly in the padding has nothing left after clipping.
            if bbox[0] < bbox[2] && bbox[1] < bbox[3] {
                if is_full {
                    self.leave_out(candidate.score);
                    break;
                }
                kept.push((candidate, bbox));
            }
        }
        kept
    }
}

pub fn written_score(score: f32) -> f32 {
    rounded(score.into(), 4) as f32
}

pub fn written_pixels(position: f32) -> f32 {
    rounded(position.into(), 1) as f32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::geometry::{Resize, Size};

    fn crowd(rng: &mut fastrand::Rng) -> Vec<Candidate> {
        let candidate = |row| {
            let [x, y, width, height] = [(); 4].map(|()| rng.f32() * 40.0);
            // Few distinct scores, so that there are ties.
            let score = rng.u8(1..10) as f32 / 10.0;
            Candidate::new(row, rng.u32(..2), score, [x, y, x + width, y + height])
        };
        (0..60).map(candidate).collect()
    }

    #[test]
    fn selection_ignores_order_and_weak_boxes_and_leaves_no_overlap() {
        let mut rng = fastrand::Rng::with_seed(2);
        let placement =
            Placement::new(Resize::Letterbox, 1.0, Size::new(160, 90), 1.0, Size::new(64, 64));
        for _ in 0..100 {
            let mut candidates = crowd(&mut rng);
            let (max_det, crowd_warning) = (rng.usize(1..40), Some(Once::new().into()));
            let limits = Limits {
                conf: 0.5,
                floor: 0.5,
                iou: 0.3,
                max_det,
                crowd_warning,
                ..Limits::default()
            };
            let strong = limits.select(candidates.clone(), Duplicates::Suppress, &placement);
            assert!((1..=limits.max_det).contains(&strong.len()));
            for (index, (a, bbox)) in strong.iter().enumerate() {
                assert!(bbox[0] >= 0.0 && bbox[1] >= 0.0 && bbox[2] <= 160.0 && bbox[3] <= 90.0);
                for (b, _) in &strong[index + 1..] {
                    assert!(
                        a.score >= b.score && (a.class != b.class || iou(a.bbox, b.bbox) <= 0.3)
                    );
                }
            }

            rng.shuffle(&mut candidates);
            let mut all = Limits { floor: 0.1, ..limits }.select(
                candidates,
                Duplicates::Suppress,
                &placement,
            );
            all.retain(|(candidate, _)| candidate.score >= 0.5);
            assert_eq!(all, strong);
        }
    }
}
