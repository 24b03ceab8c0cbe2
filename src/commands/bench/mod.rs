//! `bench`: each stage alone, then all of them serial and pipelined.

mod report;
mod stages;

use std::path::Path;
use std::time::Duration;

pub use report::Benchmark;
use report::Rate;

use crate::backend::cpu::CpuBackend;
use crate::backend::cuda::Engines;
use crate::backend::launch::{self, Launched};
use crate::backend::{Backend, BackendOptions};
use crate::base::error::Result;
use crate::base::files::write_json;
use crate::config::Config;
use crate::pipeline::{Pipeline, open_sources};

/// The longest that each measurement on the sources takes, unless the config sets `duration`.
const SECONDS: f64 = 4.0;
const FEWEST_FRAMES: u64 = 30;

/// Measures the config's sources and models. Its outputs are not written; `json` is.
pub fn bench(config: &Config, json: Option<&Path>) -> Result<Benchmark> {
    let seconds = config.duration.unwrap_or(SECONDS);
    let config = &Config { duration: Some(seconds), serial: false, ..config.without_outputs() };
    // The report is checked and claimed as a run's summary would be.
    let with_report = Config { summary: json.map(Path::to_owned), ..config.clone() };
    let _claim = open_sources(&with_report)?.control.into_sources();
    // The other stages are steady at once, and need less time.
    let time = Duration::from_secs_f64(seconds / 4.0);

    let models = launch::models(config)?;
    let gpu = launch::choose(config, &models)?
        .map(|machine| Engines::load(&machine, &models, config, true))
        .transpose()?;
    let open = |config: &Config, extras| -> Result<Launched> {
        let (backend, specs): (Box<dyn Backend>, _) = match &gpu {
            Some(engines) => {
                (Box::new(engines.start(config, extras, None)?), engines.specs.clone())
            }
            None => CpuBackend::open(&models, config, extras)
                .map(|(backend, specs)| (Box::new(backend) as _, specs))?,
        };
        Ok(Launched { backend, specs })
    };

    log::info!("timing each stage alone");
    let mut launched = open(config, BackendOptions::default())?;
    let capacity = launched.backend.capacity();
    let decoded = stages::decode(config, &capacity)?;
    if decoded.rate.frames < FEWEST_FRAMES {
        log::warn!("too few frames for the figures to mean much; use a longer source or --loop");
    }
    let postprocess = stages::postprocess(config, &mut launched, &decoded.sample, time)?;
    let inference = match &gpu {
        Some(engines) => {
            drop(launched);
            stages::on_gpu(config, engines, &decoded, time)?
        }
        None => stages::on_cpu(launched, &decoded.sample, time)?,
    };

    let whole = |config: Config| -> Result<Rate> {
        log::info!("timing the {} run", if config.serial { "serial" } else { "pipelined" });
        let launched = open(&config, BackendOptions::default())?;
        // The results are written, as they would be, but not kept.
        let pipeline =
            Pipeline::launched(Config { jsonl: Some("/dev/null".into()), ..config }, launched)?;
        let (sources, summary) = (pipeline.monitor().sources(), pipeline.run()?);
        let frames = sources.iter().map(|source| source.inferred()).sum();
        summary
            .failure()
            .map_or(Ok(Rate::new(frames, Duration::from_secs_f64(summary.seconds))), Err)
    };
    let serial = whole(Config { serial: true, ..config.clone() })?;
    let pipelined = whole(config.clone())?;

    let benchmark = Benchmark::new(&capacity, &decoded, inference, postprocess, serial, pipelined);
    json.map_or(Ok(()), |path| write_json(path, &benchmark))?;
    Ok(benchmark)
}
