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
use super::{Backend, BackendOptions, BackendPlan, Capacity, Footage, ReadFootage};
use crate::analytics::track::WEAK_FLOOR;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::config::{BackendChoice, Config, Precision};
use crate::model::{Chain, Groups, ModelSet, ModelSpec, lighter_choice};
use crate::telemetry::Heartbeat;

/// A back end for each of the chain's groups, with its models loaded.
pub struct Launched {
    pub backends: Vec<Box<dyn Backend>>,
    pub chain: Arc<Chain>,
}

impl Launched {
    /// The first back end's, but a frame is in flight for as long as any of them has it.
    pub fn capacity(&self) -> Capacity {
        let jobs = self.backends.iter().map(|backend| backend.capacity().jobs).sum();
        Capacity { jobs, ..self.backends[0].capacity() }
    }
}

/// Finds the config's models, with the thresholds that its run needs, and says how to run them.
pub fn plan(config: &Config, read: ReadFootage) -> Result<(Groups, BackendPlan)> {
    config.check()?;
    let plan = BackendPlan {
        backend: config.backend,
        device: config.device,
        precision: config.precision,
        calibrate: config.calibrate.clone().map(|source| Footage { source, roi: config.roi, read }),
        batch: config.batch,
        timing_cache: config.timing_cache.clone(),
        workspace_mib: config.workspace_mib,
        dla: config.dla,
        contexts: config.contexts,
        graphs: config.graphs,
        memory: config.memory,
        serial: config.serial,
        ignores_checks: false,
    };
    Ok((Groups::open(config, config.is_tracking().then_some(WEAK_FLOOR))?, plan))
}

/// The GPU to use, or `None` for the CPU. Says which it chose and why.
pub fn choose(plan: &BackendPlan, models: &Groups) -> Result<Option<Machine>> {
    let engine = models.engine_file();
    let machine = match (plan.backend, engine) {
        (BackendChoice::Cpu, _) => return Ok(None),
        (_, Some(file)) => Machine::open(plan.device).with_context(|| {
            format!(
                "{} is an engine, which only TensorRT runs (the CPU takes the .onnx file)",
                file.path.display()
            )
        })?,
        (BackendChoice::Tensorrt, None) => {
            Machine::open(plan.device).context("TensorRT cannot be used")?
        }
        (BackendChoice::Auto, None) if !has_nvidia_gpu() => {
            log::info!("back end: the CPU, as this machine has no NVIDIA GPU");
            return Ok(None);
        }
        (BackendChoice::Auto, None) => match Machine::open(plan.device) {
            Err(error) if error.kind() != ErrorKind::Usage => {
                log::warn!("back end: the CPU, as the NVIDIA GPU cannot be used: {error}");
                return Ok(None);
            }
            opened => opened?,
        },
    };
    let why =
        if plan.backend == BackendChoice::Auto { ", the fastest that works here" } else { "" };
    log::info!("back end: {machine}{why}");
    Ok(Some(machine))
}

/// Opens the back end for a run, behind the check of its batches, and that of any engine which was
/// never compared with the CPU.
pub fn open(
    config: &Config,
    read: ReadFootage,
    extras: BackendOptions,
    after: Option<Arc<dyn AfterInference>>,
    heartbeat: &Heartbeat,
) -> Result<Launched> {
    let (models, plan) = plan(config, read)?;
    let machine = choose(&plan, &models)?;
    if machine.as_ref().is_none_or(|machine| machine.gpu.integrated)
        && let Some(advice) = config.models.iter().find_map(|model| lighter_choice(&model.path))
    {
        log::info!("{advice}");
    }
    if machine.is_none() && plan.precision == Some(Precision::Int8) {
        log::warn!("precision int8 has no effect on the CPU, which runs the model as it is");
    }
    if machine.is_none() && after.is_some() {
        return Err(Error::usage("work after inference needs the TensorRT back end"));
    }
    let (chain, backends) = models.load(|models| match &machine {
        Some(machine) => open_on_gpu(machine, models, &plan, extras, after.clone(), heartbeat),
        None => {
            let (backend, specs) = CpuBackend::open(models, &plan, extras)?;
            Ok((with_batch_check(backend, &specs, heartbeat), specs))
        }
    })?;
    for name in chain.unwritten_vectors() {
        log::warn!("model {name} gives vectors, which the results have only with --embeddings");
    }
    Ok(Launched { backends, chain: chain.into() })
}

fn open_on_gpu(
    machine: &Machine,
    models: &Arc<ModelSet>,
    plan: &BackendPlan,
    extras: BackendOptions,
    after: Option<Arc<dyn AfterInference>>,
    heartbeat: &Heartbeat,
) -> Result<(Box<dyn Backend>, Vec<ModelSpec>)> {
    let engines = Engines::load(machine, models, plan)?;
    let backend = engines.start(plan, extras, after.clone())?;
    let cached = engines.unchecked();
    let specs = engines.specs;
    let backend = with_batch_check(backend, &specs, heartbeat);
    let Some(suspect) = CachedPlan::suspects(&cached).next() else { return Ok((backend, specs)) };

    let (precision, next) = (suspect.precision(), suspect.next_precision());
    let reference = cpu::runtime(!suspect.was_left_unchecked())
        .and_then(|_| CpuReference::new(models, plan, &specs));
    let reference = match reference {
        Ok(reference) => reference,
        Err(reason) => {
            log::warn!("the {precision} engine cannot be compared with the CPU: {reason}");
            suspect.leave_unchecked();
            return Ok((backend, specs));
        }
    };
    let (machine, models, plan, beat) =
        (machine.clone(), models.clone(), plan.clone(), heartbeat.clone());
    let check = EngineCheck {
        reference,
        precision,
        next,
        has_recordings: extras.has_recordings,
        record: Box::new(move |agrees| CachedPlan::record_check(&cached, agrees)),
        rebuild: Box::new(move || {
            Ok(open_on_gpu(&machine, &models, &plan, extras, after, &beat)?.0)
        }),
        heartbeat: heartbeat.clone(),
    };
    Ok((Box::new(CheckedBackend::new(backend, check)), specs))
}
