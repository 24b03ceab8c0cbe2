//! Runs crops through a back end and through the CPU, and keeps score.

use super::agreement::Agreement;
use crate::backend::cpu::CpuBackend;
use crate::backend::{Backend, BackendOptions, Crop, run_alone};
use crate::base::error::{Context, Error, Result};
use crate::base::report::FrameReport;
use crate::config::Config;
use crate::model::reduce::ModelOutputs;
use crate::model::{Decoding, Interpreter, ModelSet, ModelSpec};

/// The models on the CPU, and how far another back end has agreed with them.
pub struct CpuReference {
    cpu: CpuBackend,
    expected: Side,
    found: Side,
    pub agreement: Agreement,
    /// Why the last crop that the CPU itself made nothing of was passed over.
    pub passed_over: Option<Error>,
}

struct Side {
    specs: Vec<ModelSpec>,
    interpreter: Interpreter,
}

impl Side {
    fn new(specs: Vec<ModelSpec>) -> Self {
        Self { interpreter: Interpreter::new(&specs, false), specs }
    }

    /// Runs `crop` in each of a batch's `rows`, and reads the last.
    fn run(
        &self,
        backend: &mut dyn Backend,
        crop: &Crop,
        rows: usize,
        report: &mut FrameReport,
    ) -> Result<(Vec<ModelOutputs>, Result<Decoding>)> {
        let outputs = run_alone(backend, vec![crop.clone(); rows])?.pop().unwrap_or_default();
        let decoding = self.interpreter.fill(crop.frame.layout(), crop.region, &outputs, report);
        Ok((outputs, decoding))
    }
}

impl CpuReference {
    /// `models` run on the CPU; `tested` describes them as the back end under test loaded them.
    pub fn new(models: &ModelSet, config: &Config, tested: &[ModelSpec]) -> Result<Self> {
        let (cpu, specs) = CpuBackend::open(
            models,
            config,
            BackendOptions { keep_tensors: true, ..BackendOptions::default() },
        )?;
        let conf = config.models.iter().filter_map(|model| model.conf).fold(config.conf, f32::max);
        Ok(Self {
            cpu,
            expected: Side::new(specs),
            found: Side::new(tested.to_vec()),
            agreement: Agreement::new(conf),
            passed_over: None,
        })
    }

    /// The models as the CPU loaded them.
    pub fn specs(&self) -> &[ModelSpec] {
        &self.expected.specs
    }

    /// `backend` must be idle. It gets a full batch and a single crop by turns, and its tensors are
    /// compared too if it keeps them. Returns the CPU's outputs.
    pub fn compare(&mut self, backend: &mut dyn Backend, crop: &Crop) -> Result<Vec<ModelOutputs>> {
        let [mut expected_report, mut found_report] = Default::default();
        let (expected, decoding) =
            self.expected.run(&mut self.cpu, crop, 1, &mut expected_report)?;
        if let Decoding::NonFinite(error) = decoding.context("on the CPU")? {
            self.passed_over = Some(error);
            return Ok(expected);
        }
        let rows = if self.agreement.frames().is_multiple_of(2) { backend.room() } else { 1 };
        let (found, decoding) = self.found.run(backend, crop, rows, &mut found_report)?;
        let models =
            self.expected.specs.iter().zip(&expected).zip(self.found.specs.iter().zip(&found));
        for ((spec, expected), (tested, found)) in models {
            // The back ends may list a model's outputs in different orders.
            for ((info, _), tensor) in tested.outputs.iter().zip(&found.whole) {
                if let Some(twin) =
                    spec.outputs.iter().position(|(other, _)| other.name == info.name)
                {
                    let name = format!("{} {}", spec.name, info.name);
                    self.agreement.add_tensor(
                        name,
                        &expected.whole[twin].to_f32(),
                        &tensor.to_f32(),
                    );
                }
            }
        }
        match decoding.and_then(Decoding::into_result) {
            Ok(()) => self.agreement.add_reports(&expected_report, &found_report),
            Err(fault) => self.agreement.add_fault(fault.to_string()),
        }
        Ok(expected)
    }
}
