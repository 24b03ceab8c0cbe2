//! Takes stray boxes and trembling out of a path, as the tracker's filter does during a run.

use std::array::from_fn;

use crate::analytics::object::{Object, PathPoint};

/// Each box is compared with those this long before and after it.
const REACH_MS: i64 = 100;
/// With frames further apart than this, one box may be all that there is of a turn.
const LONGEST_STEP_MS: i64 = 150;

/// Gives each edge the median of itself and its neighbours, which leaves any steady move as it is.
/// An end's outer neighbour is extrapolated, by Tukey's rule.
pub fn steady(objects: &mut [Object]) {
    let mut raw = Object::default();
    for object in objects {
        let reach = i64::from(object.step_ms).max(REACH_MS);
        if reach <= LONGEST_STEP_MS && object.last_ms() - object.first_ms() >= 3 * reach {
            raw.path.clone_from(&object.path);
            steady_path(&raw, reach, &mut object.path);
        }
    }
}

fn steady_path(raw: &Object, reach: i64, steadied: &mut [PathPoint]) {
    let (path, first, last) = (&raw.path[..], raw.first_ms(), raw.last_ms());
    let end = |inner: [i64; 2]| {
        let [near, far] = inner.map(|time_ms| raw.box_at(time_ms).unwrap_or_default());
        [near, from_fn(|i| 3.0 * near[i] - 2.0 * far[i])]
    };
    for (at, PathPoint { time_ms, bbox, .. }) in steadied.iter_mut().enumerate() {
        let (before, after) = (*time_ms - reach, *time_ms + reach);
        let [a, b] = if before < first {
            end([after, after + reach])
        } else if after > last {
            end([before, before - reach])
        } else {
            let (mut behind, mut ahead) = (at, at + 1);
            while behind > 1 && path[behind - 1].time_ms >= before {
                behind -= 1;
            }
            while path[ahead].time_ms < after {
                ahead += 1;
            }
            [
                path[behind - 1].towards(&path[behind], before),
                path[ahead - 1].towards(&path[ahead], after),
            ]
        };
        let median: [f32; 4] = from_fn(|i| median(a[i], bbox[i], b[i]));
        if median[0] < median[2] && median[1] < median[3] {
            *bbox = median;
        }
    }
}

/// Plain comparisons need no handling of NaN, unlike `f32::min` and `max`.
fn median(a: f32, b: f32, c: f32) -> f32 {
    let (low, high) = if a < c { (a, c) } else { (c, a) };
    let raised = if b < low { low } else { b };
    if raised > high { high } else { raised }
}
