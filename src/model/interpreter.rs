//! From the models' outputs to a frame's results.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::decode::FrameOutputs;
use super::reduce::ModelOutputs;
use super::spec::ModelSpec;
use crate::base::error::{Context, Result};
use crate::base::geometry::Region;
use crate::base::report::FrameReport;
use crate::frame::layout::Layout;

/// A model that has scored nothing by then gets a warning.
const TRIAL_FRAMES: u64 = 30;

/// A model that has given only NaN this many times is broken. A video's black opening is shorter.
pub const NON_FINITE_LIMIT: u64 = 300;

/// Decodes each region's outputs. One serves all of a run's threads.
pub struct Interpreter {
    specs: Vec<ModelSpec>,
    /// Results bear their model's name.
    several: bool,
    /// For each model, whether any score so far was not exactly zero.
    has_scored: Vec<AtomicBool>,
    decoded: AtomicU64,
}

impl Interpreter {
    /// `has_company` if the run has further models.
    pub fn new(specs: &[ModelSpec], has_company: bool) -> Self {
        for spec in specs.iter().filter(|spec| spec.notes.labels.assumed) {
            log::info!(
                "{} does not name its classes, so COCO's are assumed; --labels gives others",
                spec.name
            );
        }
        let has_scored = specs.iter().map(|_| AtomicBool::default()).collect();
        let several = has_company || specs.len() > 1;
        Self { specs: specs.to_vec(), several, has_scored, decoded: AtomicU64::default() }
    }

    pub fn specs(&self) -> &[ModelSpec] {
        &self.specs
    }

    /// How many crops' outputs so far were finite.
    pub fn decoded(&self) -> u64 {
        self.decoded.load(Relaxed)
    }

    pub fn has_decoded(&self) -> bool {
        self.decoded() > 0
    }

    /// Adds each model's detections, weak detections, top classes and raw tensors to `report`.
    /// NaN or infinity may be this one picture's doing, so that error ends only the frame.
    pub fn fill(
        &self,
        layout: &Layout,
        region: Region,
        outputs: &[ModelOutputs],
        report: &mut FrameReport,
    ) -> Result<()> {
        for ((spec, outputs), has_scored) in self.specs.iter().zip(outputs).zip(&self.has_scored) {
            let mut frame = FrameOutputs {
                fetched: &outputs.fetched,
                input: spec.view.size,
                placement: spec.view.placement(layout, region),
                limits: &spec.limits,
                labels: &spec.labels,
                model: self.several.then_some(&spec.name),
                report,
                // Without classes there are no scores to warn about.
                scored: spec.labels.is_empty(),
            };
            spec.decoder.decode(&mut frame).with_context(|| format!("model {}", spec.name))?;
            has_scored.fetch_or(frame.scored, Relaxed);
        }
        if self.decoded.fetch_add(1, Relaxed) + 1 == TRIAL_FRAMES {
            self.warn_of_zeros();
        }
        Ok(())
    }

    fn warn_of_zeros(&self) {
        for (spec, _) in
            self.specs.iter().zip(&self.has_scored).filter(|(_, has)| !has.load(Relaxed))
        {
            log::warn!(
                "model {}: all scores are zero in the first {TRIAL_FRAMES} frames; the export or its \
                 quantisation may be broken, or the family, preprocessing or precision wrong (see \
                 `framepipe inspect` and `framepipe verify`)",
                spec.name
            );
        }
    }
}
