//! `build` and `inspect`: models without any frames.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::backend::cpu::CpuBackend;
use crate::backend::cuda::{Engines, Machine};
use crate::backend::{BackendOptions, BackendPlan, launch};
use crate::base::error::{Context, Error, Result};
use crate::base::files::{self, write_atomically};
use crate::config::{Config, SourceConfig};
use crate::model::Format;
use crate::pipeline::read_footage;
use crate::sink::Paths;

/// Builds the engines that a run of `config` would use, unless they are cached, and returns their
/// paths in the cache. `output` gets a copy of the plan, for a config with one model.
pub fn build(config: &Config, output: Option<&Path>) -> Result<Vec<PathBuf>> {
    let (models, plan) = launch::plan(config, read_footage)?;
    if let Some(file) =
        models.engine_file().filter(|_| models.files().all(|file| file.format == Format::Engine))
    {
        return Err(Error::usage(format!(
            "{} is an engine already; pass the .onnx file",
            file.path.display()
        )));
    }
    if output.is_some() && models.files().count() > 1 {
        return Err(Error::usage("-o holds one plan, but the config has several models"));
    }
    // The plan is checked and claimed as a run's summary would be.
    let with_plan = Config { summary: output.map(Path::to_owned), ..config.without_outputs() };
    let _claim = Paths::new(&with_plan, &[], &[])?;
    let machine =
        Machine::open(plan.device).context("an engine is built on the GPU that will run it")?;
    let (_, plans) = models.load(|models| {
        let engines = Engines::load(&machine, models, &plan)?;
        Ok((Vec::from_iter(engines.plans().map(|plan| plan.path.clone())), engines.specs))
    })?;
    let plans = plans.concat();
    if let Some(output) = output {
        let plan = std::fs::read(&plans[0]).context(plans[0].display())?;
        // A link such as /dev/stdout, a pipe or a device is written to, not replaced.
        if output.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            let written = files::create(output).and_then(|mut file| file.write_all(&plan));
            written.with_context(|| format!("cannot write {}", output.display()))?;
        } else {
            write_atomically(output, &plan)?;
        }
    }
    Ok(plans)
}

/// Describes the config's models as a run would use them. Only `.engine` files need a GPU.
pub fn inspect(config: &Config) -> Result<String> {
    let (models, plan) = launch::plan(config, read_footage)?;
    let machine =
        models.engine_file().map(|_| launch::choose(&plan, &models)).transpose()?.flatten();
    let one_copy = BackendPlan { serial: true, ..plan.clone() };
    let (chain, _) = models.load(|models| match &machine {
        Some(machine) if models.files().iter().any(|file| file.format == Format::Engine) => {
            Ok(((), Engines::load(machine, models, &plan)?.specs))
        }
        _ => Ok(((), CpuBackend::open(models, &one_copy, BackendOptions::default())?.1)),
    })?;
    let settings = config.settings_of(&SourceConfig::default());
    let mut models = Vec::new();
    for (group, interpreter) in chain.groups().enumerate() {
        let sees = chain.describe(group, &settings).map(|crops| format!("\nsees     {crops}"));
        let sees = sees.unwrap_or_default();
        models.extend(interpreter.specs().iter().map(|spec| format!("{spec}{sees}")));
    }
    Ok(models.join("\n\n"))
}
