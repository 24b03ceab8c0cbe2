//! Takes out of a path what lies in `[[ignore]]` areas, where a run would have found nothing.

use std::collections::BTreeSet;

use crate::analytics::object::{Object, PathPoint};
use crate::analytics::shapes::{self, Point};
use crate::base::followed::Certainty;
use crate::config::IgnoreConfig;

/// A part that is shorter than this would not have been proven to be an object.
const PROOF_MS: i64 = 1000;

/// The parts of `object` that are outside all `areas`, each as an object.
pub fn outside(mut object: Object, areas: &[&IgnoreConfig]) -> Vec<Object> {
    let anchor = |area: &IgnoreConfig, bbox: [f32; 4]| -> Point {
        shapes::anchor_point(area.anchor, bbox.map(f64::from))
    };
    let is_free =
        |bbox| !areas.iter().any(|area| shapes::contains(&area.points, anchor(area, bbox)));
    let mut points = vec![object.path[0]];
    for pair in object.path.windows(2) {
        let (from, to) = (pair[0], pair[1]);
        let cuts = areas.iter().flat_map(|area| {
            shapes::cuts(&area.points, [from, to].map(|point| anchor(area, point.bbox)))
        });
        // A point on either side of each boundary.
        let times =
            cuts.map(|share| from.time_ms + (share * (to.time_ms - from.time_ms) as f64) as i64);
        let times = times
            .flat_map(|ms| [ms - 1, ms + 2])
            .filter(|&ms| from.time_ms < ms && ms < to.time_ms);
        let between = BTreeSet::from_iter(times).into_iter();
        points.extend(between.map(|time_ms| PathPoint {
            time_ms,
            bbox: from.towards(&to, time_ms),
            ..to
        }));
        points.push(to);
    }
    if points.iter().all(|point| is_free(point.bbox)) {
        return vec![object];
    }
    let whole_ms = (object.last_ms() - object.first_ms()).max(1);
    object.path.clear();
    let parts = points.split(|point| !is_free(point.bbox)).filter_map(|path| {
        let ms = path.last()?.time_ms - path[0].time_ms;
        let most = if ms < PROOF_MS { Certainty::MayCross } else { Certainty::Proven };
        let detections = (i64::from(object.detections) * ms / whole_ms) as u32;
        let place = (object.place.clone())
            .map(|(file, offset_ms)| (file, offset_ms + path[0].time_ms - points[0].time_ms));
        let (path, certainty) = (path.to_vec(), object.certainty.min(most));
        (detections > 1).then(|| Object { path, certainty, detections, place, ..object.clone() })
    });
    parts.collect()
}
