//! Reports several classes under one label, and finds what several models have found alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::geometry::iou;
use crate::base::report::{Detection, FrameReport};
use crate::config::ClassName;

/// The overlap above which two models' boxes of one class are of one object.
const SAME_OBJECT: f32 = 0.4;

/// The config's `merge`.
#[derive(Debug, Clone, PartialEq)]
pub struct Merge {
    groups: Vec<(Arc<str>, Vec<ClassName>)>,
    iou: f32,
}

impl Merge {
    pub fn new(groups: &BTreeMap<String, Vec<ClassName>>, iou: f32) -> Self {
        let groups = groups.iter().map(|(label, classes)| (label[..].into(), classes.clone()));
        Self { groups: groups.collect(), iou }
    }

    fn group_of(&self, class: u32, label: &str) -> Option<&Arc<str>> {
        let group = self.groups.iter().find(|(name, classes)| {
            **name == *label || classes.iter().any(|it| it.matches(class, label))
        });
        group.map(|(name, _)| name)
    }

    /// The label under which a class is reported.
    pub fn label_of<'a>(&'a self, class: u32, label: &'a Arc<str>) -> &'a Arc<str> {
        self.group_of(class, label).unwrap_or(label)
    }

    /// Gives the merged classes their label, and keeps the best box of an object that was found as
    /// several of them. `class` stays the model's number. A second time changes nothing.
    pub fn apply(&self, report: &mut FrameReport) {
        if self.groups.is_empty() {
            return;
        }
        let mut merged = Vec::new();
        for (index, found) in report.detections.iter_mut().chain(&mut report.weak).enumerate() {
            let group = self.group_of(found.class, &found.label);
            if let Some(label) = group.filter(|_| found.parent.is_none()) {
                found.label = label.clone();
                merged.push((index, &*found));
            }
        }
        merged.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
        let (mut kept, mut repeats) = (Vec::<&Detection>::new(), Vec::new());
        for (index, found) in merged {
            if kept.iter().any(|better| self.is_same_object(better, found)) {
                repeats.push(index);
            } else {
                kept.push(found);
            }
        }
        repeats.sort_unstable();
        retain_detections(report, |index, _| repeats.binary_search(&index).is_err());
    }

    /// Boxes of one class have been through the model's own suppression.
    fn is_same_object(&self, a: &Detection, b: &Detection) -> bool {
        a.class != b.class
            && overlap(a, b) > self.iou
            && (&a.label, &a.model, a.parent) == (&b.label, &b.model, b.parent)
    }
}

/// The objects that several models have found under one label. From the index of each lesser
/// detection, among strong and weak ones, to that of the best.
pub fn find_repeats(report: &FrameReport) -> BTreeMap<usize, usize> {
    let all = report.detections.iter().chain(&report.weak).enumerate();
    let mut all = Vec::from_iter(all.filter(|(_, it)| it.model.is_some() && it.parent.is_none()));
    all.sort_by(|(_, a), (_, b)| a.label.cmp(&b.label).then(b.score.total_cmp(&a.score)));
    let mut repeats = BTreeMap::new();
    for class in all.chunk_by(|(_, a), (_, b)| a.label == b.label) {
        if class.iter().all(|(_, it)| it.model == class[0].1.model) {
            continue;
        }
        // Each object's detections, best first. It has one of each model at most.
        let mut objects: Vec<Vec<(usize, &Detection)>> = Vec::new();
        for &(index, found) in class {
            let open =
                objects.iter_mut().filter(|it| it.iter().all(|it| it.1.model != found.model));
            let alike = open.map(|object| (overlap(object[0].1, found), object));
            match alike.filter(|it| it.0 > SAME_OBJECT).max_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((_, object)) => {
                    repeats.insert(index, object[0].0);
                    object.push((index, found));
                }
                None => objects.push(vec![(index, found)]),
            }
        }
    }
    repeats
}

/// Intersection over union. Rotated boxes are compared as if `b` were parallel to `a`.
fn overlap(a: &Detection, b: &Detection) -> f32 {
    let Some(([ax, ay, a_width, a_height, angle], [bx, by, width, height, b_angle])) =
        a.rotated.zip(b.rotated)
    else {
        return iou(a.bbox, b.bbox);
    };
    let around =
        |x: f32, y: f32, [w, h]: [f32; 2]| [x - w / 2., y - h / 2., x + w / 2., y + h / 2.];
    let sides = if (b_angle - angle).tan().abs() > 1.0 { [height, width] } else { [width, height] };
    let ((sin, cos), x, y) = (angle.sin_cos(), bx - ax, by - ay);
    iou(around(0.0, 0.0, [a_width, a_height]), around(x * cos + y * sin, y * cos - x * sin, sides))
}

/// Keeps the detections, and then the weak ones, that `keep` chooses by their index among both. It
/// may change them. What was found inside one that goes, goes too, and `parent` follows the rest.
pub fn retain_detections(
    report: &mut FrameReport,
    mut keep: impl FnMut(usize, &mut Detection) -> bool,
) {
    let mut places: Vec<Option<usize>> = Vec::with_capacity(report.detections.len());
    for list in [&mut report.detections, &mut report.weak] {
        let mut next = 0;
        list.retain_mut(|found| {
            let parent = found.parent.map(|parent| places.get(parent).copied().flatten());
            found.parent = parent.flatten();
            let stays = parent != Some(None) && keep(places.len(), found);
            places.push(stays.then_some(next));
            next += usize::from(stays);
            stays
        });
    }
}
