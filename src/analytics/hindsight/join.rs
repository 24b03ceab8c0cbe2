//! Finds the tracks that are fragments of one object: each begins where the one before was heading.

use super::ends::{End, Flow, Velocity};
use crate::analytics::object::Object;
use crate::base::coverage::Spans;
use crate::base::geometry::area;

/// The longest that an object may be lost between two fragments.
pub const GAP_MS: i64 = 2000;
/// The longest that two may both be followed, as a new track takes over from the old.
const OVERLAP_MS: i64 = 500;
/// How far a fragment may begin from where it should, in sides of its box, and how much further for
/// each side that it went unseen.
const MISS: [f32; 2] = [0.6, 0.25];
/// What a side that is e times as long counts for, as a share of that.
const OTHER_SIZE: f32 = 0.7;

/// `objects` are in the order of their first times. A joined one keeps its first fragment's place.
pub fn join(objects: Vec<Object>, flow: &Flow, watched: &Spans) -> Vec<Object> {
    let ends = Vec::from_iter(objects.iter().map(|object| End::both(object, flow)));
    let mut pairs = Vec::new();
    for (earlier, [_, end]) in ends.iter().enumerate() {
        let lost_ms = end.point.time_ms;
        let until_ms = watched.first_missing(lost_ms).min(lost_ms + GAP_MS + 1);
        let from = ends.partition_point(|[it, _]| it.point.time_ms <= lost_ms - OVERLAP_MS);
        let later = (from.max(earlier + 1)..ends.len())
            .take_while(|&later| ends[later][0].point.time_ms < until_ms)
            .filter(|&later| ends[later][1].point.time_ms > lost_ms);
        for later in later.filter(|&later| are_alike(&objects[earlier], &objects[later])) {
            let misfit = misfit(end, &ends[later][0]);
            pairs.extend((misfit < 1.0).then_some((misfit, earlier, later)));
        }
    }
    if pairs.is_empty() {
        return objects;
    }
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut next, mut is_taken) = (vec![None; objects.len()], vec![false; objects.len()]);
    for (_, earlier, later) in pairs {
        if next[earlier].is_none() && !is_taken[later] {
            (next[earlier], is_taken[later]) = (Some(later), true);
        }
    }
    let mut objects = Vec::from_iter(objects.into_iter().map(Some));
    let whole = (0..objects.len()).filter_map(|first| {
        let mut object = objects[first].take()?;
        let rest = std::iter::successors(next[first], |&fragment| next[fragment]);
        rest.filter_map(|it| objects[it].take()).for_each(|it| object.go_on_as(it));
        Some(object)
    });
    whole.collect()
}

/// They are of one class, not of photos, and no model has told them apart.
fn are_alike(a: &Object, b: &Object) -> bool {
    let (own, other) = (&a.traits.attributes, &b.traits.attributes);
    a.step_ms > 0
        && a.label == b.label
        && own.iter().all(|(name, it)| other.get(name).is_none_or(|that| that.label == it.label))
}

/// Under 1 if each of the two, carried across the gap, comes to about the other.
fn misfit(end: &End, beginning: &End) -> f32 {
    let (from, to) = (end.point.bbox, beginning.point.bbox);
    let gap = (beginning.point.time_ms - end.point.time_ms) as f32;
    let miss = |velocity: Velocity| {
        let off = |i: usize| to[i] - from[i] - velocity[i] * gap;
        let sides = |i: usize| from[i + 2] - from[i] + to[i + 2] - to[i];
        let [x, y] = [0, 1].map(|i| (off(i) + off(i + 2)) / sides(i));
        (x * x + y * y).sqrt()
    };
    let [a, b] = [end.velocity.or(beginning.velocity), beginning.velocity.or(end.velocity)];
    let allowed = MISS[0] + MISS[1] * miss(Velocity::default());
    let miss = (miss(a.unwrap_or_default()) + miss(b.unwrap_or_default())) / 2.0;
    if miss >= allowed {
        return 1.0;
    }
    miss / allowed + OTHER_SIZE * (area(from) / area(to)).ln().abs() / 2.0
}

impl Object {
    /// Adds what a `later` track of the same object has beyond this one's end.
    pub fn go_on_as(&mut self, mut later: Self) {
        let (points, last_ms) = (later.path.len(), self.last_ms());
        later.path.retain(|point| point.time_ms > last_ms);
        self.detections += (later.detections as usize * later.path.len() / points) as u32;
        self.is_open = if later.path.is_empty() { self.is_open } else { later.is_open };
        self.path.append(&mut later.path);
        self.certainty = self.certainty.max(later.certainty);
        self.traits.join(&later.traits);
    }
}
