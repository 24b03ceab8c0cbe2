//! From a config to a working back end: which one, and whether to trust it.

mod agreement;
mod probation;
mod referee;

use std::sync::Arc;

pub use agreement::Agreement;
use probation::{Probation, Trial};
pub use referee::Referee;

use crate::backend::cpu::{self, CpuBackend};
use crate::backend::cuda::{AfterInference, Engines, Machine, has_nvidia_gpu};
use crate::backend::{Backend, Extras};
use crate::config::{BackendChoice, Config};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::model::{Format, ModelSet, ModelSpec};
use crate::telemetry::Heartbeat;
use crate::track::WEAK_FLOOR;

/// A back end with its models loaded.
pub struct Launched {
    pub backend: Box<dyn Backend>,
    pub specs: Vec<ModelSpec>,
}

/// Finds the config's models, with the thresholds that its run needs.
pub fn models(config: &Config) -> Result<ModelSet> {
    config.check()?;
    ModelSet::open(config, config.is_tracking().then_some(WEAK_FLOOR))
}

/// The GPU to use, or `None` for the CPU. Says which it chose and why.
pub fn choose(config: &Config, models: &ModelSet) -> Result<Option<Machine>> {
    let engine = models.files().iter().find(|file| file.format == Format::Engine);
    let machine = match (config.backend, engine) {
        (BackendChoice::Cpu, _) => return Ok(None),
        (_, Some(file)) => Machine::open(config.device).with_context(|| {
            format!(
                "{} is an engine, which only TensorRT runs (the CPU takes the .onnx file)",
                file.path.display()
            )
        })?,
        (BackendChoice::Tensorrt, None) => {
            Machine::open(config.device).context("TensorRT cannot be used")?
        }
        (BackendChoice::Auto, None) if !has_nvidia_gpu() => {
            log::info!("back end: the CPU, as this machine has no NVIDIA GPU");
            return Ok(None);
        }
        (BackendChoice::Auto, None) => match Machine::open(config.device) {
            Err(error) if error.kind() != ErrorKind::Usage => {
                log::warn!("back end: the CPU, as the NVIDIA GPU cannot be used: {error}");
                return Ok(None);
            }
            opened => opened?,
        },
    };
    let why =
        if config.backend == BackendChoice::Auto { ", the fastest that works here" } else { "" };
    log::info!("back end: {machine}{why}");
    Ok(Some(machine))
}

/// Opens the back end for a run. FP16 engines that were never compared with the CPU are on
/// probation for their first frames.
pub fn open_checked(
    config: &Config,
    extras: Extras,
    after: Option<Arc<dyn AfterInference>>,
    heartbeat: &Heartbeat,
) -> Result<Launched> {
    let models = models(config)?;
    let Some(machine) = choose(config, &models)? else {
        if after.is_some() {
            return Err(Error::usage("work after inference needs the TensorRT back end"));
        }
        let (backend, specs) = CpuBackend::open(&models, config, extras)?;
        return Ok(Launched { backend: Box::new(backend), specs });
    };
    let engines = Engines::load(&machine, &models, config, true)?;
    let backend = engines.start(config, extras, after.clone())?;
    let plans: Vec<_> = engines.plans().filter(|plan| plan.needs_check()).cloned().collect();
    let specs = engines.specs;
    if plans.is_empty() {
        return Ok(Launched { backend: Box::new(backend), specs });
    }

    let referee = match after {
        Some(_) => Err(Error::failure("the CPU cannot repeat the work queued after inference")),
        None => cpu::runtime(false).and_then(|_| Referee::new(&models, config, &specs)),
    };
    let referee = referee.inspect_err(|reason| {
        log::info!("the FP16 engine has not been compared with the CPU, which `framepipe verify` does: {reason}");
    });
    let config = config.clone();
    let trial = referee.ok().map(|referee| Trial {
        referee,
        plans,
        machine: machine.clone(),
        reopen: Box::new(move || {
            Engines::load(&machine, &models, &config, true)?.start(&config, extras, None)
        }),
        heartbeat: heartbeat.clone(),
    });
    Ok(Launched { backend: Box::new(Probation { backend: Some(backend), trial }), specs })
}
