//! Gives a skipped frame what the models on objects said of the last inferred one.

use crate::base::report::{Detection, FrameReport, rounded};

/// `report` has the tracks' predicted boxes. Each gets its attributes from `last`, and the objects
/// that were found in it, at the same place within its box.
pub fn carry_over(last: &[Detection], report: &mut FrameReport) {
    let mut places: Vec<Option<usize>> = Vec::with_capacity(last.len());
    for old in last {
        let place = match old.parent {
            Some(parent) => places[parent].map(|place| {
                let child = moved(old, last[parent].bbox, report.detections[place].bbox);
                report.detections.push(Detection { parent: Some(place), ..child });
                report.detections.len() - 1
            }),
            None => old.track.and(report.detections.iter().position(|now| now.track == old.track)),
        };
        if let Some(place) = place {
            report.detections[place].attributes.clone_from(&old.attributes);
        }
        places.push(place);
    }
}

fn moved(found: &Detection, from: [f32; 4], to: [f32; 4]) -> Detection {
    let along = |value: f32, axis: usize| {
        let share = (value - from[axis]) / (from[axis + 2] - from[axis]);
        rounded((to[axis] + share * (to[axis + 2] - to[axis])).into(), 1) as f32
    };
    let keypoints = found.keypoints.iter().map(|&[x, y, score]| [along(x, 0), along(y, 1), score]);
    Detection {
        bbox: std::array::from_fn(|side| along(found.bbox[side], side % 2)),
        keypoints: keypoints.collect(),
        rotated: found
            .rotated
            .map(|[x, y, width, height, angle]| [along(x, 0), along(y, 1), width, height, angle]),
        label: found.label.clone(),
        model: found.model.clone(),
        class: found.class,
        score: found.score,
        ..Detection::default()
    }
}
