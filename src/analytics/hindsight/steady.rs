//! Takes stray boxes and trembling out of a path, as the tracker's filter does during a run.

use std::array::from_fn;

use crate::analytics::object::{Object, PathPoint};

/// Each box is compared with those this long before and after it.
const REACH_MS: i64 = 100;
/// With frames further apart than this, one box may be all that there is of a turn.
const LONGEST_STEP_MS: i64 = 150;

/// Gives each edge the median of itself and its neighbours, which leaves any steady move as it is.
/// An end's outer neighbour is extrapolated, by Tukey's rule.
pub fn steady(object: &mut Object) {
    let (first, last) = (object.first_ms(), object.last_ms());
    let reach = i64::from(object.step_ms).max(REACH_MS);
    if reach > LONGEST_STEP_MS || last - first < 3 * reach {
        return;
    }
    let path = &object.path;
    let (mut behind, mut ahead) = (Cursor { path, next: 1 }, Cursor { path, next: 1 });
    let end = |inner: [i64; 2]| {
        let [near, far] = inner.map(|time_ms| object.box_at(time_ms).unwrap_or_default());
        [near, from_fn(|i| 3.0 * near[i] - 2.0 * far[i])]
    };
    let steadied = path.iter().map(|point @ &PathPoint { time_ms, bbox, .. }| {
        let [a, b] = match time_ms {
            _ if time_ms - reach < first => end([time_ms + reach, time_ms + 2 * reach]),
            _ if time_ms + reach > last => end([time_ms - reach, time_ms - 2 * reach]),
            _ => [behind.box_at(time_ms - reach), ahead.box_at(time_ms + reach)],
        };
        let bbox: [f32; 4] = from_fn(|i| median(a[i], bbox[i], b[i]));
        if bbox[0] < bbox[2] && bbox[1] < bbox[3] { PathPoint { bbox, ..*point } } else { *point }
    });
    // With room for the ends that are added later.
    let mut path = Vec::with_capacity(path.len() + 2);
    path.extend(steadied);
    object.path = path;
}

/// Plain comparisons need no handling of NaN, unlike `f32::min` and `max`.
fn median(a: f32, b: f32, c: f32) -> f32 {
    let (low, high) = if a < c { (a, c) } else { (c, a) };
    let raised = if b < low { low } else { b };
    if raised > high { high } else { raised }
}

/// Reads a path of two points or more at rising times within it.
struct Cursor<'a> {
    path: &'a [PathPoint],
    next: usize,
}

impl Cursor<'_> {
    fn box_at(&mut self, time_ms: i64) -> [f32; 4] {
        while self.path[self.next].time_ms < time_ms {
            self.next += 1;
        }
        self.path[self.next - 1].towards(&self.path[self.next], time_ms)
    }
}
