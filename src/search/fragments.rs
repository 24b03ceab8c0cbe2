//! Which objects are one person or thing that the tracker lost and found again. To join two
//! strangers would hide one of them from a search, so in doubt they stay apart.

use super::likeness::Looks;
use crate::analytics::Object;
use crate::base::geometry::{area, intersection};

/// Objects that look this alike are one, if no more than `LONGEST_GAP_MS` lies between them.
const ALIKE: f32 = 0.92;
const LONGEST_GAP_MS: i64 = 60_000;
/// This is enough for one that begins about where and when the other ends.
const ALIKE_IN_PLACE: f32 = 0.85;
const SHORT_GAP_MS: i64 = 3_000;
/// Boxes of one moment are on one object if this much of the smaller lies in the other.
const SAME_PLACE: f32 = 0.6;

pub struct Fragment {
    /// Its store's position.
    pub store: usize,
    pub object: Object,
    pub looks: Looks,
}

impl Fragment {
    pub fn belongs_to(&self, group: &[Self]) -> bool {
        group.iter().any(|other| self.continues(other))
            && !group.iter().any(|other| self.is_beside(other))
    }

    fn continues(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.object, &other.object);
        let identity = |it: &Self| (it.store, it.object.same_as.unwrap_or(it.object.number));
        if identity(self) == identity(other) {
            return true;
        }
        let (early, late) =
            if ours.first_ms() <= theirs.first_ms() { (ours, theirs) } else { (theirs, ours) };
        let gap_ms = late.first_ms() - early.last_ms();
        let is_in_photo = ours.track.is_none() || theirs.track.is_none();
        if ours.source != theirs.source || is_in_photo || gap_ms > LONGEST_GAP_MS {
            return false;
        }
        let ends =
            early.box_at(late.first_ms().min(early.last_ms())).zip(late.box_at(late.first_ms()));
        let is_in_place = gap_ms <= SHORT_GAP_MS && ends.is_some_and(|(a, b)| is_near(a, b));
        self.looks.likeness(&other.looks) >= if is_in_place { ALIKE_IN_PLACE } else { ALIKE }
    }

    /// Whether both were in view at once, in different places.
    fn is_beside(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.object, &other.object);
        let (from, to) =
            (ours.first_ms().max(theirs.first_ms()), ours.last_ms().min(theirs.last_ms()));
        let middle = from.midpoint(to);
        ours.box_at(middle)
            .zip(theirs.box_at(middle))
            .is_some_and(|(a, b)| area(intersection(a, b)) < SAME_PLACE * area(a).min(area(b)))
    }
}

/// Whether their middles are no further apart than the larger is wide and, by half, high.
fn is_near(a: [f32; 4], b: [f32; 4]) -> bool {
    [(0, 1.0), (1, 0.5)].into_iter().all(|(axis, reach)| {
        let distance = (a[axis] + a[axis + 2] - b[axis] - b[axis + 2]).abs() / 2.0;
        distance <= reach * (a[axis + 2] - a[axis]).max(b[axis + 2] - b[axis])
    })
}
