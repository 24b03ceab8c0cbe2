//! `verify`: TensorRT against the CPU on the user's own frames.

use std::path::Path;

use crate::backend::cuda::{CachedPlan, Engines, Machine};
use crate::backend::launch::{self, Agreement, CpuReference, with_batch_check};
use crate::backend::{Backend, BackendOptions, BackendPlan, Crop, Request};
use crate::base::error::{Context, Error, Result, Scope};
use crate::base::progress;
use crate::config::{Config, ModelConfig};
use crate::model::{Chain, Format};
use crate::pipeline::{Sample, open_sources, read_footage, read_samples};
use crate::telemetry::Heartbeat;

/// Per source, unless the config sets `max_frames`.
const FRAMES: u64 = 50;

/// Runs the sources' first frames through the engine of the config's precision and through the
/// CPU, alone and in full batches: each tile too, and for a model on objects, those that the CPU
/// found. A model that is an `.engine` file needs the ONNX file that it was made from as `reference`.
pub fn verify(config: &Config, reference: Option<&Path>) -> Result<Agreement> {
    let max_frames = config.max_frames.or(Some(FRAMES));
    let config = &Config { max_frames, serial: true, ..config.without_outputs() };
    let sources = open_sources(config)?;
    let (models, plan) = launch::plan(config, read_footage)?;
    let mut on_cpu = config.clone();
    if let Some(path) = reference {
        let is_engine = |model: &&mut ModelConfig| {
            models.files().any(|file| file.format == Format::Engine && file.path == model.path)
        };
        let is_alone = on_cpu.models.len() == 1;
        let mut engines = on_cpu.models.iter_mut().filter(|model| is_alone || is_engine(model));
        let (Some(model), None) = (engines.next(), engines.next()) else {
            return Err(Error::usage(
                "--reference stands for one engine, but the config has several models",
            ));
        };
        (model.name, model.path) = (Some(model.name()), path.to_owned());
    }
    let (references, _) = launch::plan(&on_cpu, read_footage)?;
    if let Some(engine) = references.engine_file() {
        let path = engine.path.display();
        return Err(Error::usage(format!(
            "{path}: the CPU cannot run an engine; name its ONNX file with --reference"
        )));
    }

    let machine = Machine::open(plan.device).context("verify needs TensorRT")?;
    let mut twins = references.iter();
    let plan = BackendPlan { ignores_checks: true, serial: false, contexts: Some(1), ..plan };
    let extras = BackendOptions { keep_tensors: true, ..BackendOptions::default() };
    let (_, mut pairs) = models.load(|models| {
        let engines = Engines::load(&machine, models, &plan)?;
        let specs = engines.specs.clone();
        let cpu = CpuReference::new(twins.next().unwrap_or(models), &plan, &specs)?;
        let gpu = engines.start(&plan, extras, None)?;
        let gpu = with_batch_check(gpu, &specs, &Heartbeat::default());
        Ok((BothBackends { gpu, engines, cpu }, specs))
    })?;
    let mut on_cpu = pairs.iter().map(|pair| pair.cpu.specs().to_vec());
    let (chain, _) = references.load(|_| Ok(((), on_cpu.next().unwrap_or_default())))?;
    let bar = progress::bar(None, "{spinner} {pos} frames compared");
    let frames = read_samples(sources, &pairs[0].gpu.capacity(), false, |frames| {
        bar.wrap_iter(frames.iter()).try_fold(0, |count, sample| {
            compare(&chain, &mut pairs, &sample).map(|compared| count + u64::from(compared))
        })
    })?;

    for BothBackends { engines, cpu, .. } in &pairs {
        if let Some(error) = cpu.passed_over.clone().filter(|_| cpu.agreement.frames() == 0) {
            return Err(error).context("on the CPU");
        }
        if let Some(agrees) = cpu.agreement.verdict() {
            CachedPlan::record_check(&Vec::from_iter(engines.plans().cloned()), agrees)?;
        }
    }
    let on_objects = (1..)
        .zip(&pairs[1..])
        .map(|(group, pair)| (chain.name(group).to_string(), pair.cpu.agreement.clone()));
    Ok(pairs[0].cpu.agreement.clone().of_chain(frames, on_objects.collect()))
}

/// One group of models on both back ends.
struct BothBackends {
    gpu: Box<dyn Backend>,
    engines: Engines,
    cpu: CpuReference,
}

/// False if the CPU itself made nothing of the frame.
fn compare(chain: &Chain, pairs: &mut [BothBackends], sample: &Sample) -> Result<bool> {
    let mut pass = sample.start_pass()?;
    let mut compare = |group: usize, crop: Crop| {
        let BothBackends { gpu, cpu, .. } = &mut pairs[group];
        cpu.compare(&mut **gpu, &crop)
    };
    let answer =
        |round: Vec<Request<_>>| round.into_iter().map(|it| compare(it.model, it.crop)).collect();
    if let Err(error) = pass.run(chain, &sample.filter, answer) {
        return if error.scope() == Scope::Frame { Ok(false) } else { Err(error) };
    }
    let objects = 0..pass.report.detections.len();
    for asked in objects.filter_map(|at| chain.ask_appearance(&pass.report, at)) {
        compare(asked.group, Crop { frame: sample.frame.clone(), region: asked.region })?;
    }
    Ok(true)
}
