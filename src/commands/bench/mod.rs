//! `bench`: each stage alone, then all of them serial and pipelined.

mod report;
mod stages;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use report::{Benchmark, Inference, Rate};

use crate::analytics::AnalysisPlan;
use crate::backend::cpu::CpuBackend;
use crate::backend::cuda::Engines;
use crate::backend::launch::{self, Launched};
use crate::backend::{Backend, BackendOptions, BackendPlan};
use crate::base::error::{Error, Result};
use crate::base::files::write_json;
use crate::config::Config;
use crate::model::Chain;
use crate::pipeline::{Pipeline, open_sources, read_footage, read_samples};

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

    let (models, plan) = launch::plan(config, read_footage)?;
    let load = |machine| {
        models.load(|models| {
            let engines = Engines::load(&machine, models, &plan)?;
            let specs = engines.specs.clone();
            Ok((engines, specs))
        })
    };
    let gpu = launch::choose(&plan, &models)?.map(load).transpose()?.map(|(_, engines)| engines);
    let open = |serial: bool| {
        let (mut engines, options) = (gpu.iter().flatten(), BackendOptions::default());
        let plan = BackendPlan { serial, ..plan.clone() };
        let (chain, backends) = models.load::<Box<dyn Backend>>(|models| match engines.next() {
            Some(it) => Ok((Box::new(it.start(&plan, options, None)?), it.specs.clone())),
            None => CpuBackend::open(models, &plan, options).map(|it| (Box::new(it.0) as _, it.1)),
        })?;
        Ok::<_, Error>(Launched { backends, chain: chain.into() })
    };

    log::info!("timing each stage alone");
    let mut launched = open(false)?;
    let capacity = launched.backends[0].capacity();
    let sources = open_sources(config)?;
    let infos = sources.infos.clone();
    // A source's own failure says more than the lack of frames.
    let decode = |frames| Ok(stages::decode(frames, &infos, &capacity));
    let (decoded, frame) = read_samples(sources, &capacity, true, decode)??;
    if decoded.rate.frames < FEWEST_FRAMES {
        log::warn!("too few frames for the figures to mean much; use a longer source or --loop");
    }
    let analysis = AnalysisPlan::new(config, "bench", &frame.settings);
    let postprocess = stages::postprocess(analysis, &mut launched, &frame, time)?;
    let Launched { backends, chain } = launched;
    let crops = (0..).map(|group| frame.crop(group));
    let each: Result<Vec<_>> = match &gpu {
        Some(engines) => {
            drop(backends);
            let time =
                |(engines, crop)| stages::on_gpu(&plan, engines, &crop, decoded.on_gpu, time);
            engines.iter().zip(crops).map(time).collect()
        }
        None => {
            let groups = backends.into_iter().zip(chain.groups()).zip(crops);
            groups
                .map(|((backend, models), crop)| {
                    stages::on_cpu(backend, models.specs(), &crop, time)
                })
                .collect()
        }
    };
    let each = each?;

    let whole = |serial: bool| -> Result<(Rate, f64, Arc<Chain>)> {
        log::info!("timing the {} run", if serial { "serial" } else { "pipelined" });
        let launched = open(serial)?;
        let chain = launched.chain.clone();
        // The results are written, as they would be, but not kept.
        let config = Config { jsonl: Some("/dev/null".into()), serial, ..config.clone() };
        let pipeline = Pipeline::launched(config, launched)?;
        let (sources, summary) = (pipeline.monitor().sources(), pipeline.run()?);
        let frames = sources.iter().map(|source| source.inferred()).sum();
        let rate = Rate::new(frames, Duration::from_secs_f64(summary.seconds));
        let (skipped, decoded) = (summary.sources.iter())
            .fold((0, 0), |sum, it| (sum.0 + it.skipped, sum.1 + it.decoded));
        summary.failure().map_or(Ok((rate, skipped as f64 / decoded.max(1) as f64, chain)), Err)
    };
    let ((serial, ..), (pipelined, skipped, chain)) = (whole(true)?, whole(false)?);

    let inference = match &each[..] {
        [plain] if !models.is_tiled => plain.clone(),
        each => Inference::of_chain(each, &chain, pipelined.frames),
    };
    let benchmark =
        Benchmark::new(&capacity, &decoded, inference, postprocess, serial, pipelined, skipped);
    json.map_or(Ok(()), |path| write_json(path, &benchmark))?;
    Ok(benchmark)
}
