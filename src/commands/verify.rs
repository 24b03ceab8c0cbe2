//! `verify`: TensorRT against the CPU on the user's own frames.

use std::path::Path;

use crate::backend::cuda::{Engines, Machine, pixels_on_host};
use crate::backend::{Backend, Extras};
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::launch::{self, Agreement, Referee};
use crate::model::Format;
use crate::pipeline::{Sources, with_sources};
use crate::progress;
use crate::sync::Stop;

/// Per source, unless the config sets `max_frames`.
const FRAMES: u64 = 50;

/// Runs the sources' first frames through the engine of the config's precision and through the
/// CPU. A model that is an `.engine` file needs the ONNX file that it was made from as `reference`.
pub fn verify(config: &Config, reference: Option<&Path>) -> Result<Agreement> {
    let max_frames = config.max_frames.or(Some(FRAMES));
    let config = &Config { max_frames, serial: true, ..config.clone() };
    let sources = Sources::plan(config)?;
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
    let mut backend =
        engines.start(config, Extras { keep_tensors: true, ..Extras::default() }, None)?;
    let mut referee = Referee::new(&references, &on_cpu, &engines.specs)?;
    let bar = progress::bar(None, "{spinner} {pos} frames compared");
    with_sources(config, sources.producers(), &backend.capacity(), &Stop::default(), |frames| {
        bar.wrap_iter(frames.iter()).try_for_each(|frame| {
            referee.judge(&mut backend, frame.meta.layout, &pixels_on_host(&machine.gpu, &frame)?)
        })
    })?;
    sources.require_frames()?;

    let agreement = referee.agreement;
    if let Some(agrees) = agreement.verdict() {
        engines.plans().try_for_each(|plan| plan.record_check(agrees))?;
    }
    Ok(agreement)
}
