//! The whole pipeline: sources, the executor, a stage for each source, and sinks.

mod builder;
mod control;
mod event_ids;
mod footage;
mod frames;
mod inferencer;
mod objects;
mod outputs;
mod own_source;
mod pass;
mod pictures;
mod reload;
mod reorder;
mod results;
mod round;
mod stage;
mod supervisor;
#[cfg(test)]
mod tests;
mod threads;
mod trace;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use builder::Builder;
use builder::Parts;
pub use control::Control;
pub(crate) use control::Opened;
pub(crate) use footage::{footage, read_footage};
pub(crate) use frames::{Sample, read_frames, read_samples, read_skipping};
pub use inferencer::{Inferencer, Ticket};
pub use own_source::Source;
pub use reload::Reloader;
pub use results::{Messages, Results};
pub(crate) use stage::{Batch, Stage};
use threads::Run;
use trace::RunTrace;

use crate::backend::BackendOptions;
use crate::backend::cuda::AfterInference;
use crate::backend::launch::{self, Launched};
use crate::base::error::{Error, Result};
use crate::base::report::Summary;
use crate::base::sync::{Stop, lock};
use crate::config::Config;
use crate::sink::{self, Sink, StoreSink};
use crate::store::{Store, Writer};
use crate::telemetry::{Monitor, SourceState, SourceStats};
use crate::{analytics, service};

/// A run with its models loaded, ready to start.
///
/// ```no_run
/// let pipeline = framepipe::Pipeline::builder().model("yolox_nano.onnx").source("street.mp4").build()?;
/// for report in pipeline.results() {
///     let report = report?;
///     println!("frame {}: {} objects", report.frame, report.detections.len());
/// }
/// # Ok::<(), framepipe::Error>(())
/// ```
pub struct Pipeline {
    config: Config,
    sources: Opened,
    launched: Launched,
    sinks: Vec<Box<dyn Sink>>,
    stop: Stop,
    /// Whether the program has taken a [`Control`].
    is_controlled: AtomicBool,
}

impl Pipeline {
    /// Checks the config and loads the models. The first time, that can mean a download and an
    /// engine build of several minutes.
    pub fn new(config: Config) -> Result<Self> {
        if !config.has_control() {
            require_source(&config)?;
        }
        Self::open(config, Parts::default())
    }

    /// For a pipeline with sources or sinks of your own, or without a config.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Like [`Pipeline::new`], with GPU work of your own queued behind each model.
    /// It needs the TensorRT back end.
    pub fn with_after_inference(
        config: Config,
        work: impl AfterInference + 'static,
    ) -> Result<Self> {
        require_source(&config)?;
        Self::builder().config(config).after_inference(work).build()
    }

    fn open(config: Config, parts: Parts) -> Result<Self> {
        let sources = Control::open(&config, parts.sources)?;
        let mut names: Vec<_> = sources.infos.iter().map(|source| source.name()).collect();
        if names.is_empty() {
            // All of the sources are yet to come, so a line or zone may name any.
            names = config.sources_of_rules();
        }
        analytics::check_rules(&config, &names, &[])?;

        let extras = BackendOptions {
            footage: Some(footage),
            has_recordings: sources.infos.iter().any(|source| !source.is_live()),
            timed: config.trace.is_some(),
            ..BackendOptions::default()
        };
        let launched =
            launch::open_checked(&config, extras, parts.after, &sources.monitor.heartbeat)?;
        reload::check_against_models(&config, &names, &launched.chain)?;
        sources.control.set_chain(launched.chain.clone());
        let (stop, is_controlled) = Default::default();
        Ok(Self { config, sources, launched, sinks: parts.sinks, stop, is_controlled })
    }

    /// For a back end that is open already.
    pub(crate) fn launched(config: Config, launched: Launched) -> Result<Self> {
        let sources = open_sources(&config)?;
        let (sinks, stop, is_controlled) = Default::default();
        Ok(Self { config, sources, launched, sinks, stop, is_controlled })
    }

    /// The signal that ends this run early. What is already decoded is finished and written.
    pub fn stop(&self) -> Stop {
        self.stop.clone()
    }

    /// A view of the run for another thread.
    pub fn monitor(&self) -> Monitor {
        self.sources.monitor.clone()
    }

    /// A handle that adds and removes sources. The run stays open for as long as it is held.
    pub fn control(&self) -> Control {
        self.is_controlled.store(true, Relaxed);
        self.sources.control.clone()
    }

    /// Runs to the end on this thread, writing the config's outputs.
    ///
    /// A source that fails does not stop the others and is no error here: see
    /// [`Summary::failure`].
    pub fn run(self) -> Result<Summary> {
        let Self { config, sources, launched, sinks, stop, is_controlled } = self;
        let (capacity, Launched { mut backends, chain }) = (launched.capacity(), launched);
        let Opened { control, changes, infos, monitor, schedule } = sources;
        let controller = config.has_control().then(|| Arc::new(control.clone()) as _);
        let may_have_sources = control.may_have_sources();
        let (sources, _over) = (control.into_sources(), stop.raise_on_drop());
        if !may_have_sources {
            return Err(Error::usage(
                "no source: give the builder one, or keep a Control to add some",
            ));
        }
        let (mut files, store) = (sink::open(&config, &stop)?, Store::open(&config)?);
        let stored = store.as_ref().map(|store| StoreSink::start(store, &config, &stop));
        let (sink, writer) = stored.transpose()?.unzip();
        files.extend(sink);
        let setup = service::Setup {
            config: &config,
            may_change: config.origin.is_some() || is_controlled.into_inner(),
            sources: &infos,
            backend: capacity.name,
            outputs: &monitor.outputs,
            store: store.as_ref(),
            stop: &stop,
        };
        let mut others = service::open(setup, controller)?;
        others.extend(sinks);
        drop(infos);

        let trace = config.trace.as_ref().map(|_| Arc::new(RunTrace::new(chain.clone())));
        let run = Run { config, schedule, chain, trace, monitor, store, stop: stop.clone() };
        let ran = run.run(
            changes,
            backends.iter_mut().map(Box::as_mut).collect(),
            &capacity,
            files,
            others,
        );
        // The services' last deliveries are noted in the store too.
        let stored = writer.map_or(Ok(()), Writer::finish);
        let ran = ran.and_then(|is_cut| stored.map(|()| is_cut));
        let summary = conclude(&run, capacity.name, ran);
        lock(&sources).close();
        summary
    }
}

/// A config's sources, of which there must be one.
pub(crate) fn open_sources(config: &Config) -> Result<Opened> {
    require_source(config)?;
    Control::open(config, Vec::new())
}

fn require_source(config: &Config) -> Result<()> {
    config.check()?;
    if config.sources.is_empty() {
        return Err(Error::usage(
            "no source: name a video, images or a camera, or give a config with [[source]]",
        ));
    }
    Ok(())
}

/// If no camera gave a frame, each has failed, so that the run does not pass for a quiet hour. A run
/// that `was_stopped` may only have been too short, unless a camera has an error.
fn fail_blind_cameras(sources: &[Arc<SourceStats>], was_stopped: bool) {
    let cameras = || sources.iter().filter(|source| source.status().is_camera);
    let is_too_soon = was_stopped && cameras().all(|camera| camera.status().error.is_none());
    if is_too_soon || cameras().any(|camera| camera.processed() > 0) {
        return;
    }
    let unreported = || cameras().filter(|camera| camera.status().state != SourceState::Failed);
    if unreported().next().is_some() {
        log::error!("no camera gave a frame");
    }
    for camera in unreported() {
        let mut status = camera.status();
        status.state = SourceState::Failed;
        status.error.get_or_insert_with(|| format!("{}: it never gave a frame", camera.name));
    }
}

/// Makes the summary, and writes it and the trace. `ran` says whether a recording was cut short.
fn conclude(run: &Run, backend: &str, ran: Result<bool>) -> Result<Summary> {
    let sources = run.monitor.sources();
    // A model that gave nothing but NaN has failed, however short the run.
    let only_nan = sources.iter().find_map(|source| source.status().non_finite.clone());
    let ran = ran.and_then(|is_cut| {
        only_nan.filter(|_| !run.chain.on_frames().has_decoded()).map_or(Ok(is_cut), Err)
    });

    sources.iter().for_each(|source| source.settle());
    if ran.is_ok() {
        fail_blind_cameras(&sources, run.stop.is_raised());
    }
    let times = Vec::from_iter(sources.iter().filter_map(|source| source.status().busy).flatten());
    let elapsed = times.iter().max().zip(times.iter().min()).map(|(last, first)| *last - *first);
    let each = sources.iter().map(|source| source.summary()).collect();
    let mut summary = Summary::new(backend, elapsed.unwrap_or_default(), each);
    let broke_off = ran.is_err() || run.stop.is_raised() || summary.failure().is_some();
    let all_gave_frames = sources.iter().all(|source| {
        let status = source.status();
        source.processed() > 0 || status.error.is_none() && !status.is_camera
    });

    let frames = summary.frames;
    let may_write = |path: &&Path| {
        let is_kept = broke_off && frames == 0 && path.is_file();
        if is_kept {
            log::warn!("no results, so {} was left as it was", path.display());
        }
        !is_kept
    };
    let Config { summary: summary_path, trace, .. } = &run.config;
    let trace = trace.as_deref().filter(may_write).zip(run.trace.as_ref());
    let traced = trace.map_or(Ok(()), |(path, trace)| trace.write(path));
    summary.complete = !broke_off && all_gave_frames && matches!(ran, Ok(false)) && traced.is_ok();
    let written =
        summary_path.as_deref().filter(may_write).map_or(Ok(()), |path| summary.write(path));
    let ended = ran.and(traced).and(written);
    if ended.is_err() && frames > 0 {
        run.monitor.failed.get_or_init(|| summary.clone());
    }
    ended.map(|()| summary)
}
