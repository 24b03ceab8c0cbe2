//! From a config to a working back end: which one, and whether to trust it.

mod agreement;
mod batch_check;
mod changeover;
mod engine_check;
#[cfg(test)]
mod fixtures;
mod reference;

use std::sync::Arc;

pub use agreement::Agreement;
pub use batch_check::with_batch_check;
use changeover::{Opened, open_with_stand_in, read_as};
use engine_check::{CheckedBackend, EngineCheck};
pub use reference::CpuReference;

use super::cpu::{self, CpuBackend};
use super::cuda::{
    AfterInference, CachedPlan, Engines, Machine, expected_capacity, has_nvidia_gpu,
};
use super::{Backend, BackendOptions, BackendPlan, Builds, Capacity, Footage, ReadFootage};
use crate::analytics::track::WEAK_FLOOR;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::config::{BackendChoice, Config, Precision};
use crate::model::{Chain, Groups, ModelSet, lighter_choice};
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
    let models = Groups::open(config, config.is_tracking().then_some(WEAK_FLOOR))?;
    let prompts = cpu::changed_prompts(models.iter().flat_map(|it| it.prompts()), &config.models)?;
    prompts.into_iter().for_each(|(prompts, vectors)| prompts.set(vectors));
    Ok((models, backend_plan(config, read)))
}

pub fn backend_plan(config: &Config, read: ReadFootage) -> BackendPlan {
    BackendPlan {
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
        on_build: None,
    }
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
    let builds = Builds::default();
    let (chain, backends) = models.load(|models| {
        let (models, plan, heartbeat) = (models.clone(), plan.clone(), heartbeat.clone());
        let (after, builds) = (after.clone(), builds.clone());
        let order = Order { models, plan, extras, after, heartbeat, builds };
        match &machine {
            Some(machine) if extras.stands_in => order.open_behind_cpu(machine),
            Some(machine) => order.open_on_gpu(machine),
            None => order.open_on_cpu(),
        }
    })?;
    for name in chain.unwritten_vectors() {
        log::warn!("model {name} gives vectors, which the results have only with --embeddings");
    }
    Ok(Launched { backends, chain: chain.into() })
}

/// The back end of `models` that are in no chain, on a GPU or else on the CPU.
pub fn open_alone(
    machine: Option<&Machine>,
    models: ModelSet,
    plan: BackendPlan,
) -> Result<Opened> {
    let (extras, after, heartbeat, builds) = Default::default();
    let order = Order { models: models.into(), plan, extras, after, heartbeat, builds };
    match machine {
        Some(machine) => order.open_on_gpu(machine),
        None => order.open_on_cpu(),
    }
}

/// All that it takes to open one group's back end.
#[derive(Clone)]
struct Order {
    models: Arc<ModelSet>,
    plan: BackendPlan,
    extras: BackendOptions,
    after: Option<Arc<dyn AfterInference>>,
    heartbeat: Heartbeat,
    builds: Builds,
}

impl Order {
    fn open_on_cpu(&self) -> Result<Opened> {
        let (backend, specs) = CpuBackend::open(&self.models, &self.plan, self.extras)?;
        Ok((with_batch_check(backend, &specs, &self.heartbeat), specs))
    }

    /// Returns at once even if an engine must be built.
    fn open_behind_cpu(self, machine: &Machine) -> Result<Opened> {
        let (mut order, gpu) = (self.clone(), machine.clone());
        let open = move |on_build| {
            order.plan.on_build = Some(on_build);
            order.open_on_gpu(&gpu)
        };
        let stand_in = || {
            if self.after.is_some() {
                return Err(Error::failure("there is work after inference"));
            }
            let opened = self.open_on_cpu()?;
            let capacity = expected_capacity(machine, &self.models, &self.plan, &opened.1)?;
            Ok((opened, capacity))
        };
        open_with_stand_in(&self.builds, open, stand_in)
    }

    fn open_on_gpu(self, machine: &Machine) -> Result<Opened> {
        let Self { models, plan, extras, after, heartbeat, .. } = &self;
        let engines = Engines::load(machine, models, plan)?;
        let backend = engines.start(plan, *extras, after.clone())?;
        let cached = engines.unchecked();
        let specs = engines.specs;
        let backend = with_batch_check(backend, &specs, heartbeat);
        let Some(suspect) = CachedPlan::suspects(&cached).next() else {
            return Ok((backend, specs));
        };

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
        let (machine, wanted, has_recordings) =
            (machine.clone(), specs.clone(), extras.has_recordings);
        let check = EngineCheck {
            reference,
            precision,
            next,
            has_recordings,
            record: Box::new(move |agrees| CachedPlan::record_check(&cached, agrees)),
            heartbeat: heartbeat.clone(),
            rebuild: Box::new(move || match self.extras.stands_in {
                true => read_as(&wanted, self.open_behind_cpu(&machine)?),
                false => read_as(&wanted, self.open_on_gpu(&machine)?),
            }),
        };
        Ok((Box::new(CheckedBackend::new(backend, check)), specs))
    }
}
