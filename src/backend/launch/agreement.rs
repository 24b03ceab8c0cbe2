//! Whether two back ends found the same things. FP16 tensors differ by a few percent from FP32
//! ones, so results are what counts.

use std::collections::BTreeMap;
use std::fmt;

use crate::base::geometry::iou;
use crate::base::report::{Detection, FrameReport, Mask};

const SAME_SHAPE_IOU: f32 = 0.8;
const CLASS_SCORE_TOLERANCE: f32 = 0.1;
const SURE_SYMBOL: f32 = 0.6;
const SAME_VECTOR_COSINE: f32 = 0.98;
/// As a share of the box's longer side.
const KEYPOINT_TOLERANCE: f32 = 0.1;
/// A smaller share of the frame is a speck, whose outline a rounding can change.
const SMALLEST_MASK: f32 = 0.001;
/// For `raw` models, whose tensors are the results.
const RAW_TOLERANCE: f64 = 0.05;

/// How TensorRT's answers compare with the CPU's. Its `Display` is the report for people.
#[derive(Debug, Clone, Default)]
pub struct Agreement {
    /// A detection with a higher score on either side must be found on the other.
    sure: f32,
    frames: u64,
    /// Those that had something to compare.
    telling_frames: u64,
    results: u64,
    /// Of the CPU's results, and of TensorRT's.
    missed: [u64; 2],
    tensors: BTreeMap<String, Distance>,
    raw: BTreeMap<String, Distance>,
    fault: Option<String>,
    /// Those of the models on objects, by name. Each must agree too.
    on_objects: Vec<(String, Agreement)>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Distance {
    squared_error: f64,
    squared_size: f64,
    largest: f32,
}

impl Distance {
    fn add(&mut self, reference: &[f32], trial: &[f32]) {
        for (&reference, &trial) in reference.iter().zip(trial) {
            self.squared_error += f64::from(trial - reference).powi(2);
            self.squared_size += f64::from(reference).powi(2);
            self.largest = self.largest.max((trial - reference).abs());
        }
    }

    fn relative(&self) -> f64 {
        // Next to zero, as for a black frame, any rounding would be a large share.
        (self.squared_error / self.squared_size.max(1e-4)).sqrt()
    }
}

impl Agreement {
    /// A score near `conf` may fall on either side of it, so only clearly higher ones count.
    pub fn new(conf: f32) -> Self {
        Self { sure: (conf + 0.2).max(0.5), ..Self::default() }
    }

    /// Whether 95% of the results match, or all but one a side, and no output was unusable.
    pub fn agrees(&self) -> bool {
        let missed = self.results - self.matched();
        let results_match = missed * 20 <= self.results
            || (self.missed.iter().all(|&side| side <= 1) && self.matched() > 0);
        self.fault.is_none()
            && results_match
            && self.on_objects.iter().all(|(_, model)| model.agrees())
            && self.raw.values().all(|raw| raw.relative() <= RAW_TOLERANCE)
    }

    /// The verdict, unless the frames gave nothing to compare.
    pub fn verdict(&self) -> Option<bool> {
        (self.results > 0 || !self.raw.is_empty() || self.fault.is_some()).then(|| self.agrees())
    }

    fn matched(&self) -> u64 {
        self.results - self.missed[0] - self.missed[1]
    }

    pub fn frames(&self) -> u64 {
        self.frames
    }

    pub fn telling_frames(&self) -> u64 {
        self.telling_frames
    }

    pub fn add_tensor(&mut self, name: String, reference: &[f32], trial: &[f32]) {
        self.tensors.entry(name).or_default().add(reference, trial);
    }

    /// This one, which may have counted tiles for frames, with those of the models on objects.
    pub fn of_chain(self, frames: u64, on_objects: Vec<(String, Self)>) -> Self {
        Self { frames, on_objects, ..self }
    }

    /// For a frame whose output could not be read at all.
    pub fn add_fault(&mut self, fault: String) {
        self.frames += 1;
        self.fault.get_or_insert(fault);
    }

    pub fn add_reports(&mut self, reference: &FrameReport, trial: &FrameReport) {
        self.frames += 1;
        let before = self.results;
        for (side, one, other) in [(0, reference, trial), (1, trial, reference)] {
            let sure = self.sure;
            for detection in
                one.detections.iter().filter(|found| found.score > sure && !is_speck(found))
            {
                self.count(
                    side,
                    other.detections.iter().any(|candidate| is_same(detection, candidate)),
                );
            }
            for best in one.top.chunk_by(|a, b| a.model == b.model).map(|answers| &answers[0]) {
                // A text that is barely legible may be read either way.
                if !best.symbols.iter().all(|(_, score)| *score > SURE_SYMBOL) {
                    continue;
                }
                let twin = other.top.iter().find(|answer| {
                    (&answer.model, answer.class, &answer.label)
                        == (&best.model, best.class, &best.label)
                });
                self.count(
                    side,
                    (twin.map_or(0.0, |twin| twin.score) - best.score).abs()
                        <= CLASS_SCORE_TOLERANCE,
                );
            }
        }
        if !reference.embedding.is_empty() {
            let cosine: f32 =
                reference.embedding.iter().zip(&trial.embedding).map(|(a, b)| a * b).sum();
            self.count(0, cosine > SAME_VECTOR_COSINE);
        }
        for tensor in &reference.tensors {
            match trial
                .tensors
                .iter()
                .find(|other| (&other.model, &other.name) == (&tensor.model, &tensor.name))
            {
                Some(other) => {
                    self.raw.entry(tensor.name.clone()).or_default().add(&tensor.data, &other.data)
                }
                None => self.fault = Some(format!("no output {}", tensor.name)),
            }
        }
        let has_values = reference.tensors.iter().flat_map(|it| &it.data).any(|&it| it != 0.0);
        self.telling_frames += u64::from(self.results > before || has_values);
    }

    fn count(&mut self, side: usize, matched: bool) {
        self.results += 1;
        self.missed[side] += u64::from(!matched);
    }

    /// The decisive fact, in a few words.
    pub fn reason(&self) -> String {
        let worst_raw = self.raw.iter().max_by(|a, b| a.1.relative().total_cmp(&b.1.relative()));
        match (&self.fault, worst_raw) {
            (Some(fault), _) => fault.clone(),
            (_, Some((name, raw))) if self.results == 0 || raw.relative() > RAW_TOLERANCE => {
                format!("output {name} differs by {:.3}%", raw.relative() * 100.0)
            }
            _ if self.results == 0 => {
                "neither found anything, so this says little; try other footage".into()
            }
            _ => {
                let matched = self.matched();
                let share = matched as f64 * 100.0 / self.results as f64;
                format!("{matched} of {} confident results match ({share:.1}%)", self.results)
            }
        }
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on_objects = self.on_objects.iter().flat_map(|(_, model)| &model.tensors);
        for (name, distance) in self.tensors.iter().chain(on_objects) {
            let percent = distance.relative() * 100.0;
            writeln!(
                f,
                "{name}: relative L2 error {percent:.3}%, largest error {:.4}",
                distance.largest
            )?;
        }
        let verdict = |it: &Self| if it.agrees() { "agrees" } else { "DISAGREES" };
        let (frames, reason) = (self.frames, self.reason());
        write!(f, "TensorRT {} with the CPU over {frames} frames: {reason}", verdict(self))?;
        for (name, model) in &self.on_objects {
            let (objects, reason) = (model.frames, model.reason());
            write!(f, "\n  {name} {} over {objects} objects: {reason}", verdict(model))?;
        }
        if !self.agrees() {
            let remedies = "--precision fp16 for an INT8 engine, fp32 for an FP16 one";
            write!(f, "\nTry {remedies}, and else --backend cpu.")?;
        }
        Ok(())
    }
}

fn is_speck(detection: &Detection) -> bool {
    let is_small =
        |mask: &Mask| (area(mask) as f32) < SMALLEST_MASK * (mask.size[0] * mask.size[1]) as f32;
    detection.mask.as_ref().is_some_and(is_small)
}

fn is_same(a: &Detection, b: &Detection) -> bool {
    let overlap = match (&a.mask, &b.mask) {
        (Some(a), Some(b)) => mask_iou(a, b),
        _ => iou(a.bbox, b.bbox),
    };
    let reach = KEYPOINT_TOLERANCE * (a.bbox[2] - a.bbox[0]).max(a.bbox[3] - a.bbox[1]);
    let near =
        |(a, b): (&[f32; 3], &[f32; 3])| a[2] < 0.5 || (a[0] - b[0]).hypot(a[1] - b[1]) <= reach;
    (&a.model, a.class) == (&b.model, b.class)
        && overlap > SAME_SHAPE_IOU
        && a.keypoints.iter().zip(&b.keypoints).all(near)
}

fn area(mask: &Mask) -> u32 {
    mask.counts.iter().skip(1).step_by(2).sum()
}

fn mask_iou(a: &Mask, b: &Mask) -> f32 {
    let (mut left, mut right, mut both) = (a.runs().peekable(), b.runs().peekable(), 0);
    while let (Some(one), Some(other)) = (left.peek().cloned(), right.peek().cloned()) {
        both += one.end.min(other.end).saturating_sub(one.start.max(other.start));
        if one.end < other.end {
            left.next()
        } else {
            right.next()
        };
    }
    both as f32 / (area(a) + area(b) - both).max(1) as f32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::report::RawTensor;

    fn row_of_boxes(count: usize, score: f32) -> FrameReport {
        let at =
            |x: f32| Detection { score, bbox: [x, 0.0, x + 10.0, 10.0], ..Detection::default() };
        FrameReport {
            detections: (0..count).map(|index| at(index as f32 * 20.0)).collect(),
            ..FrameReport::default()
        }
    }

    fn agree(reference: &FrameReport, trial: &FrameReport) -> bool {
        let mut agreement = Agreement::new(0.25);
        agreement.add_reports(reference, trial);
        agreement.agrees()
    }

    #[test]
    fn lost_and_invented_detections_both_count() {
        assert!(agree(&row_of_boxes(5, 0.9), &row_of_boxes(5, 0.3)));
        assert!(agree(&row_of_boxes(5, 0.9), &row_of_boxes(4, 0.9)));
        assert!(!agree(&row_of_boxes(5, 0.9), &row_of_boxes(3, 0.9)));
        assert!(!agree(&row_of_boxes(3, 0.9), &row_of_boxes(5, 0.9)));
        assert!(!agree(&row_of_boxes(1, 0.9), &row_of_boxes(0, 0.9)));
    }

    #[test]
    fn one_displaced_box_is_forgiven_and_an_empty_scene_gives_no_verdict() {
        let mut displaced = row_of_boxes(3, 0.9);
        displaced.detections[0].bbox[3] = 20.0;
        assert!(agree(&row_of_boxes(3, 0.9), &displaced));
        let mut agreement = Agreement::new(0.25);
        agreement.add_reports(&row_of_boxes(0, 0.9), &row_of_boxes(2, 0.3));
        assert_eq!(agreement.verdict(), None);
    }

    #[test]
    fn raw_tensors_must_be_close() {
        let raw = |value| FrameReport {
            tensors: vec![RawTensor { data: vec![value; 4], ..RawTensor::default() }],
            ..FrameReport::default()
        };
        assert!(agree(&raw(1.0), &raw(1.02)));
        assert!(!agree(&raw(1.0), &raw(1.2)));
    }

    #[test]
    fn mask_overlap_equals_that_of_the_pixels() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let mut random = || Mask {
                size: [1, 1],
                counts: (0..rng.usize(1..9)).map(|_| rng.u32(0..6)).collect(),
            };
            let (a, b) = (random(), random());
            let pixels = |mask: &Mask| -> Vec<bool> {
                let runs = mask.counts.iter().enumerate();
                runs.flat_map(|(run, &length)| std::iter::repeat_n(run % 2 == 1, length as usize))
                    .collect()
            };
            let both = pixels(&a).iter().zip(pixels(&b)).filter(|&(&a, b)| a && b).count() as u32;
            assert_eq!(mask_iou(&a, &b), both as f32 / (area(&a) + area(&b) - both).max(1) as f32);
        }
    }
}
