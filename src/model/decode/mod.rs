//! What the families' decoders share: reading outputs safely, choosing among boxes, and writing
//! results as the format wants them.

mod extras;
mod mask;
mod select;

use std::ops::Range;
use std::sync::Arc;

pub use extras::Extras;
pub use mask::{Plane, class_masks, mask_union};
pub use select::{Candidate, Duplicates, Limits, written_pixels, written_score};

use super::reduce::{Fetched, Health, any_non_finite};
use crate::base::error::{Error, Result, Scope};
use crate::base::geometry::{Placement, Size};
use crate::base::report::{Detection, FrameReport};

/// Turns one frame's outputs into results.
pub trait Decoder: Send + Sync {
    fn decode(&self, frame: &mut FrameOutputs) -> Result<()>;

    fn yields(&self) -> Yields {
        Yields::Boxes
    }

    /// A classifier's.
    fn heads(&self) -> &[Head] {
        &[]
    }

    /// Why a reader never gives `text`, if it never does.
    fn cannot_read(&self, _text: &str) -> Option<String> {
        None
    }
}

/// A function serves where the results are boxes.
impl<F: Fn(&mut FrameOutputs) -> Result<()> + Send + Sync> Decoder for F {
    fn decode(&self, frame: &mut FrameOutputs) -> Result<()> {
        self(frame)
    }
}

/// One output of a classifier.
#[derive(Debug, Clone)]
pub struct Head {
    /// Set if there are several.
    pub name: Option<Arc<str>>,
    /// Classes are numbered through all heads.
    pub classes: Range<usize>,
    /// Any number of its classes may hold, and not just the best.
    pub is_multi_label: bool,
}

impl Head {
    /// The score from which one of several labels holds, unless the model has a `conf`.
    pub const HOLDS: f32 = 0.5;
}

/// Which part of a report a model fills.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Yields {
    /// `detections` and `weak`.
    Boxes,
    /// `top`: classes, or a text.
    Attribute,
    Embedding,
    /// `tensors`, or nothing if it only feeds other models.
    Tensors,
}

/// One model's outputs for one frame, and the report that its results go to.
pub struct FrameOutputs<'a> {
    pub fetched: &'a [Fetched],
    /// The network's input size.
    pub input: Size,
    pub placement: Placement,
    pub limits: &'a Limits,
    pub labels: &'a [Arc<str>],
    /// Set with several models.
    pub model: Option<&'a Arc<str>>,
    pub report: &'a mut FrameReport,
    /// Some score was not exactly zero.
    pub scored: bool,
}

impl<'a> FrameOutputs<'a> {
    /// An output that was fetched whole.
    pub fn floats(&self, output: usize) -> Result<Vec<f32>> {
        let Some(Fetched::Whole(tensor)) = self.fetched.get(output) else {
            return Err(not_fetched());
        };
        let values = tensor.to_f32();
        if any_non_finite(&values) { Err(non_finite()) } else { Ok(values) }
    }

    /// An output that was fetched whole, and holds scores or their logits.
    pub fn scores(&mut self, output: usize) -> Result<Vec<f32>> {
        let values = self.floats(output)?;
        self.scored |= values.iter().any(|&value| value != 0.0);
        Ok(values)
    }

    /// An output that was reduced to candidate records.
    pub fn records(&mut self, output: usize) -> Result<&'a [f32]> {
        match self.fetched.get(output) {
            Some(Fetched::Candidates(records, health)) => self.note(*health).map(|()| &records[..]),
            _ => Err(not_fetched()),
        }
    }

    /// An output that was reduced to a class for each pixel.
    pub fn class_map(&mut self, output: usize) -> Result<&'a [u8]> {
        match self.fetched.get(output) {
            Some(Fetched::Classes(classes, health)) => self.note(*health).map(|()| &classes[..]),
            _ => Err(not_fetched()),
        }
    }

    fn note(&mut self, health: Health) -> Result<()> {
        self.scored |= health.non_zero;
        if health.non_finite { Err(non_finite()) } else { Ok(()) }
    }

    pub fn label(&self, class: u32) -> Arc<str> {
        self.labels.get(class as usize).cloned().unwrap_or_else(|| class.to_string().into())
    }

    /// A result with nothing but its box, which is in frame pixels.
    pub fn detection(&self, class: u32, score: f32, bbox: [f32; 4]) -> Detection {
        Detection {
            class,
            label: self.label(class),
            score,
            bbox,
            model: self.model.cloned(),
            ..Detection::default()
        }
    }

    /// Reports the best of `candidates`. `complete` adds the mask or pose to those at or over
    /// `conf`; the tracker needs only the boxes of the weak ones.
    pub fn report_boxes(
        &mut self,
        mut candidates: Vec<Candidate>,
        duplicates: Duplicates,
        mut complete: impl FnMut(&Self, &Candidate, &mut Detection) -> Result<()>,
    ) -> Result<()> {
        let scale = self.to_pixels(candidates.iter().flat_map(|candidate| candidate.bbox));
        for Candidate { bbox, .. } in &mut candidates {
            *bbox = [0, 1, 2, 3].map(|side| bbox[side] * scale[side % 2]);
        }
        if self.limits.blurs {
            self.report_for_blur(&candidates, duplicates);
        }
        for (candidate, bbox) in self.limits.select(candidates, duplicates, &self.placement) {
            let mut detection =
                self.detection(candidate.class, written_score(candidate.score), bbox);
            detection.rotated = candidate.rotated_in_frame(&self.placement);
            if detection.score >= self.limits.conf {
                complete(self, &candidate, &mut detection)?;
                self.report.detections.push(detection);
            } else {
                self.report.weak.push(detection);
            }
        }
        Ok(())
    }

    /// The same for boxes with nothing more to them.
    pub fn report_plain(&mut self, boxes: Vec<Candidate>, duplicates: Duplicates) -> Result<()> {
        check_scores(&boxes).and_then(|()| self.report_boxes(boxes, duplicates, |_, _, _| Ok(())))
    }

    /// What is to be hidden, and what a model on objects might find more of that in.
    fn report_for_blur(&mut self, candidates: &[Candidate], duplicates: Duplicates) {
        let hiding = self.limits.for_hiding(Some(self.limits.hidden.clone()));
        let boxes = hiding.select(candidates.to_vec(), duplicates, &self.placement);
        let is_cut_short = boxes.len() == hiding.max_det;
        self.report.to_hide.extend(boxes.into_iter().map(|(_, bbox)| bbox));
        self.report.to_hide.extend(is_cut_short.then(|| self.placement.region.corners()));
        if self.model.is_some() {
            let all = self.limits.for_hiding(None);
            for (found, bbox) in all.select(candidates.to_vec(), duplicates, &self.placement) {
                self.report.to_search.push(self.detection(found.class, found.score, bbox));
            }
        }
    }

    /// What takes these coordinates to pixels of the input, across and down. TFLite's exports give
    /// fractions of it, and nothing that a model finds lies within two pixels of one corner.
    fn to_pixels(&self, mut coordinates: impl Iterator<Item = f32>) -> [f32; 2] {
        let are_fractions = coordinates.all(|value| value.abs() < 2.0);
        if are_fractions { [self.input.width as f32, self.input.height as f32] } else { [1.0; 2] }
    }

    /// A box given as centre and size in fractions of the input, as corners in its pixels.
    pub fn unit_box(&self, values: &[f32]) -> [f32; 4] {
        let (width, height) = (self.input.width as f32, self.input.height as f32);
        corners([values[0] * width, values[1] * height, values[2] * width, values[3] * height])
    }
}

/// From centre and size to corners.
pub fn corners([x, y, width, height]: [f32; 4]) -> [f32; 4] {
    [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]
}

/// A class number that the model wrote as a float. Anything else means another layout.
pub fn class_number(value: f32) -> Result<u32> {
    if value >= 0.0 && value.fract() == 0.0 {
        return Ok(value as u32);
    }
    Err(wrong_layout(format!("{value} stands where a class number should")))
}

/// A score over 1 is a logit, a class number or a coordinate. Quantised models overshoot a little.
fn check_scores(candidates: &[Candidate]) -> Result<()> {
    match candidates.iter().map(|candidate| candidate.score).reduce(f32::max) {
        Some(score) if score > 1.05 => Err(wrong_layout(format!("a score is {score}"))),
        _ => Ok(()),
    }
}

/// The error for values that the chosen family cannot have produced.
pub fn wrong_layout(finding: String) -> Error {
    Error::failure(format!(
        "{finding}, so the outputs are not laid out as this family's; check --family"
    ))
}

pub fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

pub fn softmax(logits: &mut [f32]) {
    let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    logits.iter_mut().for_each(|logit| *logit = (*logit - largest).exp());
    let sum: f32 = logits.iter().sum();
    logits.iter_mut().for_each(|value| *value /= sum);
}

/// An engine does not show its last layer, but a softmax shows in its values.
pub fn is_distribution(values: &[f32]) -> bool {
    values.iter().all(|&value| value >= 0.0) && (values.iter().sum::<f32>() - 1.0).abs() < 0.005
}

fn not_fetched() -> Error {
    Error::failure("the back end did not deliver an output in the form that was asked for")
}

fn non_finite() -> Error {
    let fault = "its output is non-finite (NaN or infinity); if it runs in FP16, try --precision fp32 \
                 or an FP32 export, and otherwise check the preprocessing with `framepipe inspect`";
    Error::failure(fault).ending(Scope::Frame)
}
