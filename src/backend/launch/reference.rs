//! Runs crops through a back end and through the CPU, and keeps score.

use super::agreement::Agreement;
use crate::backend::cpu::CpuBackend;
use crate::backend::{Backend, BackendOptions, BackendPlan, Crop, run_alone};
use crate::base::error::{Context, Error, Result, Scope};
use crate::base::report::FrameReport;
use crate::model::reduce::ModelOutputs;
use crate::model::{Interpreter, ModelSet, ModelSpec};

/// The models on the CPU, and how far another back end has agreed with them.
pub struct CpuReference {
    cpu: CpuBackend,
    expected: Interpreter,
    found: Interpreter,
    pub agreement: Agreement,
    /// Why the last crop that the CPU itself made nothing of was passed over.
    pub passed_over: Option<Error>,
}

/// Runs `crop` in each of a batch's `rows`, and reads the last.
fn run(
    backend: &mut dyn Backend,
    interpreter: &Interpreter,
    crop: &Crop,
    rows: usize,
) -> Result<(Vec<ModelOutputs>, FrameReport, Result<()>)> {
    let outputs = run_alone(backend, vec![crop.clone(); rows])?.pop().unwrap_or_default();
    let mut report = FrameReport::default();
    let decoding = interpreter.fill(crop.frame.layout(), crop.region, &outputs, &mut report);
    Ok((outputs, report, decoding))
}

impl CpuReference {
    /// `models` run on the CPU; `tested` describes them as the back end under test loaded them.
    pub fn new(models: &ModelSet, plan: &BackendPlan, tested: &[ModelSpec]) -> Result<Self> {
        let options = BackendOptions { keep_tensors: true, ..BackendOptions::default() };
        let (cpu, specs) = CpuBackend::open(models, plan, options)?;
        Ok(Self {
            cpu,
            expected: Interpreter::new(&specs, false),
            found: Interpreter::new(tested, false),
            agreement: Agreement::new(models.conf),
            passed_over: None,
        })
    }

    /// The models as the CPU loaded them.
    pub fn specs(&self) -> &[ModelSpec] {
        self.expected.specs()
    }

    /// `backend` must be idle. It gets a full batch and a single crop by turns, and its tensors are
    /// compared too if it keeps them. Returns the CPU's outputs.
    pub fn compare(&mut self, backend: &mut dyn Backend, crop: &Crop) -> Result<Vec<ModelOutputs>> {
        let (expected, expected_report, decoding) = run(&mut self.cpu, &self.expected, crop, 1)?;
        if let Err(error) = decoding {
            self.passed_over = Some(error.clone());
            return if error.scope() == Scope::Frame {
                Ok(expected)
            } else {
                Err(error).context("on the CPU")
            };
        }
        let rows = if self.agreement.frames().is_multiple_of(2) { backend.room() } else { 1 };
        let (found, found_report, decoding) = run(backend, &self.found, crop, rows)?;
        let models =
            self.expected.specs().iter().zip(&expected).zip(self.found.specs().iter().zip(&found));
        for ((spec, expected), (tested, found)) in models {
            // The back ends may list a model's outputs in different orders.
            for ((info, _), tensor) in tested.outputs.iter().zip(&found.whole) {
                let mut twins = spec.outputs.iter().zip(&expected.whole);
                if let Some((_, twin)) = twins.find(|((other, _), _)| other.name == info.name) {
                    let name = format!("{} {}", spec.name, info.name);
                    self.agreement.add_tensor(name, &twin.to_f32(), &tensor.to_f32());
                }
            }
        }
        match decoding {
            Ok(()) => self.agreement.add_reports(&expected_report, &found_report),
            Err(fault) => self.agreement.add_fault(fault.to_string()),
        }
        Ok(expected)
    }
}
