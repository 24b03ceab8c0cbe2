//! From a config to a working back end: which one, and whether to trust it.

mod agreement;
mod batch_check;
mod engine_check;
#[cfg(test)]
mod fixtures;
mod reference;

use std::sync::Arc;

pub use agreement::Agreement;
pub use batch_check::with_batch_check;
use engine_check::{CheckedBackend, EngineCheck};
pub use reference::CpuReference;

use super::cpu::{self, CpuBackend};
use super::cuda::{AfterInference, CachedPlan, Engines, Machine, has_nvidia_gpu};
use super::{Backend, BackendOptions, Capacity};
use crate::analytics::track::WEAK_FLOOR;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::config::{BackendChoice, Config, Precision};
use crate::model::{Chain, Group, Groups, ModelSpec, lighter_choice};
use crate::telemetry::Heartbeat;

/// A back end for each of the chain's groups, with its models loaded.
pub struct Launched {
    pub backends: Vec<Box<dyn Backend>>,
    pub chain: Arc<Chain>,
}

impl Launched {
    /// `open` opens one group's back end.
    pub fn of(
        models: &Groups,
        open: impl FnMut(&Group) -> Result<(Box<dyn Backend>, Vec<ModelSpec>)>,
    ) -> Result<Self> {
        let (chain, backends) = models.load(open)?;
        Ok(Self { backends, chain: Arc::new(chain) })
    }

    /// The first back end's, but a frame is in flight for as long as any of them has it.
    pub fn capacity(&self) -> Capacity {
        let jobs = self.backends.iter().map(|backend| backend.capacity().jobs).sum();
        Capacity { jobs, ..self.backends[0].capacity() }
    }
}

/// Finds the config's models, with the thresholds that its run needs.
pub fn models(config: &Config) -> Result<Groups> {
    config.check()?;
    Groups::open(config, config.is_tracking().then_some(WEAK_FLOOR))
}

/// The GPU to use, or `None` for the CPU. Says which it chose and why.
pub fn choose(config: &Config, models: &Groups) -> Result<Option<Machine>> {
    let engine = models.engine_file();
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

/// Opens the back end for a run, behind the check of its batches, and that of any engine which was
/// never compared with the CPU.
pub fn open_checked(
    config: &Config,
    extras: BackendOptions,
    after: Option<Arc<dyn AfterInference>>,
    heartbeat: &Heartbeat,
) -> Result<Launched> {
    let models = models(config)?;
    let machine = choose(config, &models)?;
    if machine.as_ref().is_none_or(|machine| machine.gpu.integrated)
        && let Some(advice) = config.models.iter().find_map(|model| lighter_choice(&model.path))
    {
        log::info!("{advice}");
    }
    if machine.is_none() && config.precision == Some(Precision::Int8) {
        log::warn!("precision int8 has no effect on the CPU, which runs the model as it is");
    }
    let launched = match machine {
        Some(machine) => Launched::of(&models, |group| {
            open_on_gpu(&machine, group, extras, after.clone(), heartbeat)
        }),
        None if after.is_some() => {
            Err(Error::usage("work after inference needs the TensorRT back end"))
        }
        None => Launched::of(&models, |group| {
            let (backend, specs) = CpuBackend::open(&group.models, &group.config, extras)?;
            Ok((with_batch_check(backend, &specs, heartbeat), specs))
        }),
    }?;
    for name in launched.chain.unwritten_vectors() {
        log::warn!("model {name} gives vectors, which the results have only with --embeddings");
    }
    Ok(launched)
}

pub fn open_on_cpu(
    group: &Group,
    extras: BackendOptions,
) -> Result<(Box<dyn Backend>, Vec<ModelSpec>)> {
    let (backend, specs) = CpuBackend::open(&group.models, &group.config, extras)?;
    Ok((Box::new(backend), specs))
}

fn open_on_gpu(
    machine: &Machine,
    Group { config, models }: &Group,
    extras: BackendOptions,
    after: Option<Arc<dyn AfterInference>>,
    heartbeat: &Heartbeat,
) -> Result<(Box<dyn Backend>, Vec<ModelSpec>)> {
    let engines = Engines::load(machine, models, config, true, extras.footage)?;
    let backend = engines.start(config, extras, after.clone())?;
    let plans: Vec<_> = engines.plans().filter(|plan| plan.needs_check()).cloned().collect();
    let specs = engines.specs;
    let backend = with_batch_check(backend, &specs, heartbeat);
    let Some(suspect) = CachedPlan::suspects(&plans).next() else { return Ok((backend, specs)) };

    let (precision, next) = (suspect.precision(), suspect.next_precision());
    let reference = cpu::runtime(!suspect.was_left_unchecked())
        .and_then(|_| CpuReference::new(models, config, &specs));
    let reference = match reference {
        Ok(reference) => reference,
        Err(reason) => {
            log::warn!("the {precision} engine cannot be compared with the CPU: {reason}");
            suspect.leave_unchecked();
            return Ok((backend, specs));
        }
    };
    let group = Group { config: config.clone(), models: models.clone() };
    let (machine, beat) = (machine.clone(), heartbeat.clone());
    let check = EngineCheck {
        reference,
        precision,
        next,
        has_recordings: extras.has_recordings,
        record: Box::new(move |agrees| CachedPlan::record_check(&plans, agrees)),
        rebuild: Box::new(move || Ok(open_on_gpu(&machine, &group, extras, after, &beat)?.0)),
        heartbeat: heartbeat.clone(),
    };
    Ok((Box::new(CheckedBackend::new(backend, check)), specs))
}
