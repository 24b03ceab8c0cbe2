//! From the models' outputs to a frame's results.

use super::decode::Frame;
use super::spec::ModelSpec;
use crate::error::{Context, Result};
use crate::layout::Layout;
use crate::reduce::ModelOutputs;
use crate::report::FrameReport;

/// A model that has scored nothing by then gets a warning.
const TRIAL_FRAMES: u64 = 30;

/// Decodes each frame's outputs.
pub struct Interpreter {
    specs: Vec<ModelSpec>,
    /// For each model, whether all its scores so far were exactly zero.
    all_zero: Vec<bool>,
    frames: u64,
}

impl Interpreter {
    pub fn new(specs: &[ModelSpec]) -> Self {
        for spec in specs.iter().filter(|spec| spec.notes.labels.assumed) {
            log::info!(
                "{} does not name its classes, so COCO's are assumed; --labels gives others",
                spec.name
            );
        }
        Self { specs: specs.to_vec(), all_zero: vec![true; specs.len()], frames: 0 }
    }

    /// Adds each model's detections, weak detections, top classes and raw tensors to `report`.
    pub fn fill(
        &mut self,
        layout: &Layout,
        outputs: &[ModelOutputs],
        report: &mut FrameReport,
    ) -> Result<()> {
        self.frames += 1;
        let several = self.specs.len() > 1;
        for ((spec, outputs), all_zero) in self.specs.iter().zip(outputs).zip(&mut self.all_zero) {
            let mut frame = Frame {
                fetched: &outputs.fetched,
                input: spec.view.size,
                placement: spec.view.placement(layout),
                limits: &spec.limits,
                labels: &spec.labels,
                model: several.then_some(&spec.name),
                report,
                // Without classes there are no scores to warn about.
                scored: spec.labels.is_empty(),
            };
            spec.decoder.decode(&mut frame).with_context(|| format!("model {}", spec.name))?;
            *all_zero &= !frame.scored;
            if *all_zero && self.frames == TRIAL_FRAMES {
                log::warn!(
                    "model {}: all scores are zero in the first {TRIAL_FRAMES} frames; the export or its \
                     quantisation may be broken, or the family, preprocessing or precision wrong (see \
                     `framepipe inspect` and `framepipe verify`)",
                    spec.name
                );
            }
        }
        Ok(())
    }
}
