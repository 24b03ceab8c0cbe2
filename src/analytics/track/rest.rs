//! The place in the picture where an object stands. While something passes in front of it, its box
//! shrinks to the part that shows, or is missing, and yet it has not moved.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::measurement::sides;
use crate::base::geometry::{area, intersection, iou};

/// An edge is in place within this share of the box's side.
const IN_PLACE: f32 = 0.1;
/// The same for a part of the object, whose edges are less sure.
const PART_IN_PLACE: f32 = 0.17;
/// An object is at rest once its edges have been in place for this many seconds.
const SETTLING: f32 = 1.0;
/// It is parked after this many.
const PARKING: f32 = 4.0;
/// It has left once they have been out of place for this long.
const LEAVING: f32 = 0.5;
/// It has left at once if its box overlaps the place by less than this.
const NEARBY: f32 = 0.6;
/// The time over which the place follows the box, in seconds.
const REST_MEMORY: f32 = 3.0;
/// A box that has shrunk both ways is a part only if its proportions have changed by this factor.
/// Otherwise the object is further away.
const OTHER_SHAPE: f32 = 1.5;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rest {
    pub bbox: [f32; 4],
    /// The seconds for which the object has been seen here.
    seconds: f32,
    /// The seconds for which it has been seen elsewhere.
    away: f32,
}

impl Rest {
    pub fn new(bbox: [f32; 4]) -> Self {
        Self { bbox, seconds: 0.0, away: 0.0 }
    }

    /// How long the object has been at rest, even if its last boxes were out of place: one that is
    /// being covered has such.
    pub fn seconds(&self) -> f32 {
        if self.seconds >= SETTLING { self.seconds } else { 0.0 }
    }

    /// Takes the object's box after a `step`.
    pub fn follow(&mut self, bbox: [f32; 4], step: f32) {
        if self.insets(bbox).iter().all(|inset| inset.abs() < IN_PLACE) {
            let share = (step / REST_MEMORY).min(0.5);
            self.bbox = from_fn(|i| self.bbox[i] + share * (bbox[i] - self.bbox[i]));
            self.stay(step);
        } else if self.seconds >= SETTLING && self.away < LEAVING && iou(self.bbox, bbox) > NEARBY {
            self.away += step;
        } else {
            *self = Self::new(bbox);
        }
    }

    pub fn stay(&mut self, step: f32) {
        (self.seconds, self.away) = (self.seconds + step, 0.0);
    }

    /// Whether `bbox` is the object at rest or a part of it: it lies within its box, and has one of
    /// the corners.
    pub fn holds(&self, bbox: [f32; 4]) -> bool {
        if self.seconds < SETTLING {
            return false;
        }
        let insets = self.insets(bbox);
        let [width, height] = [0, 1].map(|axis| 1.0 - insets[axis] - insets[axis + 2]);
        let (more, less) = (width.max(height), width.min(height));
        insets.iter().all(|inset| *inset > -PART_IN_PLACE)
            && (0..2).all(|axis| insets[axis].min(insets[axis + 2]) < PART_IN_PLACE)
            && (more > 1.0 - PART_IN_PLACE || more > OTHER_SHAPE * less)
    }

    /// Whether `bbox` is a part of the object at rest, and not all of it.
    pub fn has_part(&self, bbox: [f32; 4]) -> bool {
        let insets = self.insets(bbox);
        self.holds(bbox) && (0..2).any(|axis| insets[axis] + insets[axis + 2] >= PART_IN_PLACE)
    }

    /// Whether it has stood for too long to have left unseen just as something came before it.
    pub fn is_parked(&self) -> bool {
        self.seconds >= PARKING
    }

    /// Whether `bbox` is of something larger that hides most of the place.
    pub fn is_behind(&self, bbox: [f32; 4]) -> bool {
        let own = area(self.bbox);
        area(bbox) > 3.0 * own && area(intersection(bbox, self.bbox)) > own / 2.0
    }

    /// All of the object that is seen as `bbox`. One at rest has moved as far as both edges have.
    pub fn whole(&self, bbox: [f32; 4]) -> [f32; 4] {
        let moved = |i: usize| {
            let [a, b] = [i % 2, i % 2 + 2].map(|i| bbox[i] - self.bbox[i]);
            self.bbox[i] + (a.min(b).max(0.0) + a.max(b).min(0.0))
        };
        if self.seconds >= SETTLING && self.away == 0.0 { from_fn(moved) } else { bbox }
    }

    /// How far each edge of `bbox` is inside this box, as a share of the side.
    fn insets(&self, bbox: [f32; 4]) -> [f32; 4] {
        let sides = sides(self.bbox);
        from_fn(|i| (bbox[i] - self.bbox[i]) / sides[i % 2] * if i < 2 { 1.0 } else { -1.0 })
    }
}
