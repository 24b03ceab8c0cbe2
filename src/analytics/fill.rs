//! Fills a skipped frame with what the last inferred one showed.

use std::collections::HashMap;

use super::merge::retain_detections;
use super::track::Movement;
use crate::base::report::{Detection, FrameReport, rounded};

/// The last inferred frame's detections, and its height.
#[derive(Debug, Default)]
pub struct Filler {
    shown: Vec<Detection>,
    height: u32,
}

impl Filler {
    pub fn remember(&mut self, report: &FrameReport) {
        let copy = |found: &Detection| Detection {
            label: found.label.clone(),
            model: found.model.clone(),
            keypoints: found.keypoints.clone(),
            attributes: found.attributes.clone(),
            mask: None,
            embedding: Vec::new(),
            ..*found
        };
        self.height = report.height;
        self.shown.clear();
        self.shown.extend(report.detections.iter().map(copy));
    }

    /// Gives `report` the tracked ones, and those found inside them, each moved as its track has.
    pub fn fill(&self, report: &mut FrameReport, by_id: &HashMap<u64, Movement>) {
        let Self { shown, height } = self;
        let mut movements = Vec::with_capacity(shown.len());
        for found in shown {
            movements.push(match found.parent {
                Some(parent) => movements.get(parent).copied().flatten(),
                None => found.track.and_then(|id| by_id.get(&id)),
            });
        }
        let (from, limits) = (*height as f32, [report.width, report.height].map(|it| it as f32));
        report.detections.clone_from(shown);
        retain_detections(report, |index, found| {
            let Some(movement) = movements[index] else { return false };
            let carry = |x: f32, y: f32| {
                let point = movement.apply([x / from, y / from]).map(|it| it * limits[1]);
                [0, 1].map(|axis| rounded(point[axis].clamp(0.0, limits[axis]).into(), 1) as f32)
            };
            let [x1, y1, x2, y2] = found.bbox;
            let ([x1, y1], [x2, y2]) = (carry(x1, y1), carry(x2, y2));
            found.bbox = [x1, y1, x2, y2];
            for [x, y, _] in &mut found.keypoints {
                [*x, *y] = carry(*x, *y);
            }
            if let Some([x, y, width, height, _]) = &mut found.rotated {
                let scale = f64::from(movement.scale * limits[1] / from);
                [*x, *y] = carry(*x, *y);
                [*width, *height] =
                    [*width, *height].map(|it| rounded(f64::from(it) * scale, 1) as f32);
            }
            x1 < x2 && y1 < y2
        });
    }
}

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
