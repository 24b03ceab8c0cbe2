//! `verify`: TensorRT against the CPU on the user's own frames.

use std::path::Path;

use crate::backend::cuda::{Engines, Machine};
use crate::backend::launch::{self, Agreement, CpuReference};
use crate::backend::{Backend, BackendOptions};
use crate::base::error::{Context, Error, Result};
use crate::base::progress;
use crate::config::Config;
use crate::model::Format;
use crate::pipeline::{open_sources, read_frames};

/// Per source, unless the config sets `max_frames`.
const FRAMES: u64 = 50;

/// Runs the sources' first frames through the engine of the config's precision and through the
/// CPU. A model that is an `.engine` file needs the ONNX file that it was made from as `reference`.
pub fn verify(config: &Config, reference: Option<&Path>) -> Result<Agreement> {
    let max_frames = config.max_frames.or(Some(FRAMES));
    let config = &Config { max_frames, serial: true, ..config.without_outputs() };
    let sources = open_sources(config)?;
    let models = launch::models(config)?;
    let mut on_cpu = config.clone();
    match (reference, on_cpu.models.as_mut_slice()) {
        (Some(path), [model]) => model.path = path.to_owned(),
        (Some(_), _) => {
            return Err(Error::usage(
                "--reference stands for one model, but the config has several",
            ));
        }
        (None, _) => {}
    }
    let references = launch::models(&on_cpu)?;
    if let Some(engine) = references.files().iter().find(|file| file.format == Format::Engine) {
        let path = engine.path.display();
        return Err(Error::usage(format!(
            "{path}: the CPU cannot run an engine; name its ONNX file with --reference"
        )));
    }

    let machine = Machine::open(config.device).context("verify needs TensorRT")?;
    let engines = Engines::load(&machine, &models, config, false)?;
    let mut backend = engines.start(
        config,
        BackendOptions { keep_tensors: true, ..BackendOptions::default() },
        None,
    )?;
    let mut cpu = CpuReference::new(&references, &on_cpu, &engines.specs)?;
    let bar = progress::bar(None, "{spinner} {pos} frames compared");
    read_frames(config, sources, &backend.capacity(), |frames| {
        bar.wrap_iter(frames.iter()).try_for_each(|frame| cpu.compare(&mut backend, &frame.crop))
    })?;

    let agreement = cpu.agreement;
    if let Some(error) = cpu.passed_over.filter(|_| agreement.frames() == 0) {
        return Err(error).context("on the CPU");
    }
    if let Some(agrees) = agreement.verdict() {
        engines.plans().try_for_each(|plan| plan.record_check(agrees))?;
    }
    Ok(agreement)
}
