//! Which objects are one person or thing that the tracker lost and found again. To join two
//! strangers would hide one of them from a search, so in doubt they stay apart.

use super::likeness::Looks;
use crate::analytics::Object;
use crate::base::geometry::{area, intersection};
use crate::store::objects::View;

/// How alike two must look if one begins where the other ends, and if it only might have got there.
/// Looks alone never do: strangers in one scene, and cars of one colour, are often more alike.
const ALIKE_IN_PLACE: f32 = 0.85;
const ALIKE_IN_REACH: f32 = 0.9;
/// For how long each of the two holds. What stands still may be hidden for long.
const IN_PLACE_MS: i64 = 2_000;
const IN_REACH_MS: i64 = 8_000;
const AT_REST_MS: i64 = 600_000;
/// How far an object may go in a second while it is hidden, in heights of its box.
const PACE: f32 = 0.5;
/// Its box is never so many times higher or lower when it is found again.
const OTHER_SIZE: f32 = 1.4;
/// Poor views all look alike, so none hides one that is so many times better.
const CLEARER: f32 = 1.5;
/// Boxes of one moment are on one object if this much of the smaller lies in the other.
const SAME_PLACE: f32 = 0.6;

pub struct Fragment {
    /// Its store's position.
    pub store: usize,
    pub object: Object,
    pub view: View,
    pub looks: Looks,
    pub score: f32,
}

impl Fragment {
    /// The first of `group` is the one that is shown.
    pub fn belongs_to(&self, group: &[Self]) -> bool {
        let identity = |it: &Self| (it.store, it.object.same_as.unwrap_or(it.object.number));
        let may_hide = self.view.quality <= CLEARER * group[0].view.quality;
        group
            .iter()
            .any(|other| identity(self) == identity(other) || may_hide && self.continues(other))
            && !group.iter().any(|other| self.is_beside(other))
    }

    fn continues(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.object, &other.object);
        let (early, late) =
            if ours.first_ms() <= theirs.first_ms() { (ours, theirs) } else { (theirs, ours) };
        let gap_ms = late.first_ms() - early.last_ms();
        let is_in_photo = ours.step_ms.min(theirs.step_ms) == 0;
        let end = early.box_at(late.first_ms().min(early.last_ms()));
        let Some((end, start)) = end.zip(late.box_at(late.first_ms())) else { return false };
        let has_left = early.path.last().is_some_and(|point| point.is_cut);
        let [width, height] = ours.frame.map(|side| side as f32);
        let distance = distance(end, start, width / height);
        let growth = (start[3] - start[1]) / (end[3] - end[1]);
        let have_parted = are_apart(ours, theirs, ours.last_ms().min(theirs.last_ms()));
        let least = match gap_ms {
            _ if (self.store, &ours.source) != (other.store, &theirs.source) => None,
            _ if ours.label != theirs.label || is_in_photo => None,
            _ if !(1.0 / OTHER_SIZE..OTHER_SIZE).contains(&growth) => None,
            ..=IN_PLACE_MS if distance < PACE / 2.0 && !have_parted => Some(ALIKE_IN_PLACE),
            1.. if has_left => None,
            ..=IN_REACH_MS if distance < PACE * (1.0 + gap_ms.max(0) as f32 / 1e3) => {
                Some(ALIKE_IN_REACH)
            }
            ..=AT_REST_MS if is_at_rest(early) && is_same_place(end, start) => Some(ALIKE_IN_REACH),
            _ => None,
        };
        least.is_some_and(|least| self.looks.likeness(&other.looks) >= least)
    }

    /// Whether each was elsewhere in the picture when the other's view was taken. That their tracks
    /// are apart at some other time proves less, as one may have passed on to somebody else.
    fn is_beside(&self, other: &Self) -> bool {
        [self, other].iter().all(|it| are_apart(&self.object, &other.object, it.view.time_ms))
    }
}

fn are_apart(a: &Object, b: &Object, time_ms: i64) -> bool {
    a.box_at(time_ms).zip(b.box_at(time_ms)).is_some_and(|(a, b)| !is_same_place(a, b))
}

fn is_same_place(a: [f32; 4], b: [f32; 4]) -> bool {
    area(intersection(a, b)) >= SAME_PLACE * area(a).min(area(b))
}

/// Whether it had not moved for some time when it was lost.
fn is_at_rest(object: &Object) -> bool {
    let [before, end] = [IN_PLACE_MS, 0].map(|earlier| object.box_at(object.last_ms() - earlier));
    before.zip(end).is_some_and(|(before, end)| is_same_place(before, end))
}

/// From one's middle to the other's in heights of the larger, in a frame of that `aspect`.
fn distance(a: [f32; 4], b: [f32; 4], aspect: f32) -> f32 {
    let [across, down] = [0, 1].map(|axis| (a[axis] + a[axis + 2] - b[axis] - b[axis + 2]) / 2.0);
    (across * aspect).hypot(down) / (a[3] - a[1]).max(b[3] - b[1])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analytics::PathPoint;

    /// From one second and place to another, with a look whose cosine to the first's is `alike`.
    fn walk(number: i64, ends: [(i64, f32); 2], alike: f32) -> Fragment {
        let point = |(second, x): (i64, f32)| PathPoint {
            time_ms: second * 1000,
            bbox: [x, 0.4, x + 0.1, 0.6],
            is_cut: x > 0.89,
            ..PathPoint::default()
        };
        let (path, frame) = (ends.map(point).into(), [100; 2]);
        let object = Object { number, path, frame, step_ms: 100, ..Object::default() };
        let looks = Looks { vector: vec![alike, (1.0 - alike * alike).sqrt()], ..Looks::default() };
        let view = View { time_ms: ends[0].0 * 1000, ..View::default() };
        Fragment { store: 0, object, view, looks, score: 0.0 }
    }

    #[test]
    fn only_what_looks_alike_and_could_have_got_there_is_the_same_object() {
        let (lost, left, parked) =
            ([(0, 0.1), (5, 0.4)], [(0, 0.1), (5, 0.9)], [(0, 0.4), (5, 0.4)]);
        for (first, second, alike, expected) in [
            (lost, [(6, 0.43), (9, 0.8)], 0.86, true),
            (lost, [(6, 0.45), (9, 0.8)], 0.8, false),
            (lost, [(8, 0.7), (9, 0.8)], 0.95, true),
            (lost, [(8, 0.7), (9, 0.8)], 0.86, false),
            (lost, [(99, 0.4), (100, 0.8)], 1.0, false),
            (parked, [(99, 0.4), (100, 0.8)], 0.95, true),
            // The next car, and somebody in the same uniform.
            (left, [(12, 0.2), (15, 0.9)], 1.0, false),
            (lost, [(0, 0.18), (5, 0.48)], 1.0, false),
        ] {
            let (first, mut second) = ([walk(1, first, 1.0)], walk(2, second, alike));
            assert_eq!(second.belongs_to(&first), expected, "{:?}", second.object.path);
            second.store = 1;
            assert!(!second.belongs_to(&first));
            (second.store, second.object.source) = (0, "another".into());
            assert!(!second.belongs_to(&first));
        }
        let mut returned = walk(2, [(20, 0.1), (25, 0.4)], 0.0);
        returned.object.same_as = Some(1);
        assert!(returned.belongs_to(&[walk(1, left, 1.0)]));
    }
}
