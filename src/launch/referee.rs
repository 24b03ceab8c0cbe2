//! Runs frames through a back end and through the CPU, and keeps score.

use super::agreement::Agreement;
use crate::backend::cpu::CpuBackend;
use crate::backend::{Backend, Extras, run_job};
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::frame::Staged;
use crate::layout::Layout;
use crate::model::{Interpreter, ModelSet, ModelSpec};
use crate::reduce::ModelOutputs;
use crate::report::FrameReport;

/// The CPU reference, and the score so far.
pub struct Referee {
    cpu: CpuBackend,
    reference: Side,
    trial: Side,
    pub agreement: Agreement,
}

struct Side {
    specs: Vec<ModelSpec>,
    interpreter: Interpreter,
}

impl Side {
    fn new(specs: Vec<ModelSpec>) -> Self {
        Self { interpreter: Interpreter::new(&specs), specs }
    }

    fn run(
        &mut self,
        backend: &mut dyn Backend,
        layout: Layout,
        pixels: &[u8],
    ) -> Result<(Vec<ModelOutputs>, Result<FrameReport>)> {
        let frame = Staged::copy_of(layout, pixels, backend.capacity().allocator)?;
        let done = run_job(backend, vec![frame])?.frames.pop();
        let outputs = done.ok_or_else(|| Error::failure("the back end lost a frame"))?.outputs;
        let mut report = FrameReport::default();
        let filled = self.interpreter.fill(&layout, &outputs, &mut report);
        Ok((outputs, filled.map(|()| report)))
    }
}

impl Referee {
    /// `models` run on the CPU; `trial` describes them as the back end under test loaded them.
    pub fn new(models: &ModelSet, config: &Config, trial: &[ModelSpec]) -> Result<Self> {
        let (cpu, specs) =
            CpuBackend::open(models, config, Extras { keep_tensors: true, ..Extras::default() })?;
        let conf = config.models.iter().filter_map(|model| model.conf).fold(config.conf, f32::max);
        Ok(Self {
            cpu,
            reference: Side::new(specs),
            trial: Side::new(trial.to_vec()),
            agreement: Agreement::new(conf),
        })
    }

    /// `backend` must be idle. Its tensors are compared too if it keeps them.
    pub fn judge(
        &mut self,
        backend: &mut dyn Backend,
        layout: Layout,
        pixels: &[u8],
    ) -> Result<()> {
        let (expected, expected_report) = self.reference.run(&mut self.cpu, layout, pixels)?;
        let (found, found_report) = self.trial.run(backend, layout, pixels)?;
        let models =
            self.reference.specs.iter().zip(&expected).zip(self.trial.specs.iter().zip(&found));
        for ((spec, expected), (trial_spec, found)) in models {
            // The back ends may list a model's outputs in different orders.
            for ((info, _), tensor) in trial_spec.outputs.iter().zip(&found.whole) {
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
        let expected_report = expected_report.context("on the CPU")?;
        match found_report {
            Ok(report) => self.agreement.add_reports(&expected_report, &report),
            Err(fault) => self.agreement.add_fault(fault.to_string()),
        }
        Ok(())
    }
}
