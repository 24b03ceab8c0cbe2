//! Puts a run together from a config and the program's own parts.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::control::{Control, Opened, Reloader, open_sources, require_source};
use super::footage::read_footage;
use super::outputs::Dispatcher;
use super::own_source::Source;
use super::summary::conclude;
use super::threads::Run;
use super::trace::RunTrace;
use crate::backend::BackendOptions;
use crate::backend::cuda::AfterInference;
use crate::backend::launch::{self, Launched};
use crate::base::error::{Result, require};
use crate::base::report::Summary;
use crate::base::sync::{Stop, lock};
use crate::config::{BackendChoice, Config, ModelConfig, SourceConfig};
use crate::search::{IndexPlan, Indexer, Indexing};
use crate::sink::Sink;
use crate::store::Store;
use crate::telemetry::Monitor;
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
    pub(super) sources: Opened,
    launched: Launched,
    indexer: Option<Indexer>,
    pub(super) sinks: Vec<Box<dyn Sink>>,
    stop: Stop,
    /// Whether the program has taken a [`Control`].
    is_controlled: AtomicBool,
}

impl Pipeline {
    /// Checks the config and loads the models. The first time, that can mean a download and an
    /// engine build of several minutes, which with cameras goes on beside the run.
    pub fn new(config: Config) -> Result<Self> {
        if !config.has_control() {
            require_source(&config)?;
        }
        Self::builder().config(config).build()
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

    /// For a back end that is open already.
    pub(crate) fn launched(config: Config, launched: Launched) -> Result<Self> {
        let sources = open_sources(&config)?;
        let (indexer, sinks, stop, is_controlled) = Default::default();
        Ok(Self { config, sources, launched, indexer, sinks, stop, is_controlled })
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

    /// A handle that applies the file from which the config was [loaded](Config::load), as it is
    /// then. `overrides` repeats whatever was changed after loading, as flags do.
    pub fn reloader(
        &self,
        overrides: impl Fn(Config) -> Result<Config> + Send + 'static,
    ) -> Reloader {
        let sources = self.control().into_sources();
        lock(&sources).overrides = Box::new(overrides);
        Reloader(sources)
    }

    /// Runs to the end on this thread, writing the config's outputs.
    ///
    /// A source that fails does not stop the others and is no error here: see
    /// [`Summary::failure`].
    pub fn run(self) -> Result<Summary> {
        let Self { config, sources, launched, indexer, sinks, stop, is_controlled } = self;
        let (capacity, Launched { mut backends, chain }) = (launched.capacity(), launched);
        let Opened { control, changes, infos, monitor, schedule } = sources;
        let controller = config.has_control().then(|| Arc::new(control.clone()) as _);
        let may_have_sources = control.may_have_sources();
        let (sources, _over) = (control.into_sources(), stop.raise_on_drop());
        require(
            may_have_sources,
            "no source: give the builder one, or keep a Control to add some",
        )?;
        let store = Store::open(&config)?;
        let setup = service::Setup {
            config: &config,
            may_change: config.origin.is_some() || is_controlled.into_inner(),
            sources: &infos,
            backend: capacity.name,
            outputs: &monitor.outputs,
            store: store.as_ref(),
            stop: &stop,
        };
        let (outputs, output_threads) = Dispatcher::start(setup, &chain, controller, sinks)?;
        drop(infos);
        let indexing = indexer.zip(store.clone()).zip(output_threads.writer());
        let indexing = indexing.map(|((it, store), writer)| it.start(store, writer, stop.clone()));

        let trace = config.trace.as_ref().map(|_| Arc::new(RunTrace::new(chain.clone())));
        let run = Run { schedule, chain, trace, monitor, store, stop: stop.clone() };
        let ran =
            run.run(changes, backends.iter_mut().map(Box::as_mut).collect(), &capacity, outputs);
        let written =
            output_threads.join().and(indexing.map_or(Ok(()), |it| it.and_then(Indexing::finish)));
        let ran = ran.and_then(|is_cut| written.map(|()| is_cut));
        let paths = [config.summary.as_deref(), config.trace.as_deref()];
        let is_building = capacity.builds.is_under_way();
        let summary = conclude(&run, if is_building { "cpu" } else { capacity.name }, ran, paths);
        lock(&sources).close();
        // Else short runs would never get an engine.
        if is_building && !stop.is_raised() {
            log::info!("finishing the engine, for the next run; Ctrl-C gives it up");
            run.monitor.heartbeat.pause();
            drop(backends);
            capacity.builds.wait(&stop);
        }
        summary
    }
}

/// Made by [`Pipeline::builder`]. The calls may come in any order.
#[derive(Default)]
#[must_use]
pub struct Builder {
    config: Config,
    models: Vec<ModelConfig>,
    sources: Vec<SourceConfig>,
    track: bool,
    own: Vec<(String, Box<dyn Source>)>,
    sinks: Vec<Box<dyn Sink>>,
    after: Option<Arc<dyn AfterInference>>,
}

impl Builder {
    /// Takes every other setting from `config`.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Adds an `.onnx` or `.engine` file, or a downloadable model by name. The models given here
    /// replace the config's.
    pub fn model(mut self, path: impl Into<PathBuf>) -> Self {
        self.models.push(ModelConfig::new(path));
        self
    }

    /// Adds a video, images or a camera to the config's sources.
    pub fn source(mut self, source: impl Into<SourceConfig>) -> Self {
        self.sources.push(source.into());
        self
    }

    /// Adds frames of your own under `name`.
    pub fn own_source(mut self, name: &str, source: impl Source + 'static) -> Self {
        self.own.push((name.to_owned(), Box::new(source)));
        self
    }

    /// Adds an output of your own to the config's.
    pub fn sink(mut self, sink: impl Sink + 'static) -> Self {
        self.sinks.push(Box::new(sink));
        self
    }

    /// Gives detections track ids.
    pub fn track(self) -> Self {
        Self { track: true, ..self }
    }

    /// Queues GPU work of your own behind each model. It needs the TensorRT back end.
    pub fn after_inference(mut self, work: impl AfterInference + 'static) -> Self {
        self.after = Some(Arc::new(work));
        self
    }

    /// Checks everything and loads the models, as [`Pipeline::new`] does. There need be no source
    /// yet: [`Pipeline::control`] adds them later.
    pub fn build(self) -> Result<Pipeline> {
        let Self { mut config, models, sources, track, own, sinks, after } = self;
        if !models.is_empty() {
            config.models = models;
        }
        config.sources.extend(sources);
        config.track |= track;
        let sources = Control::open(&config, own)?;
        let mut names: Vec<_> = sources.infos.iter().map(|source| source.name()).collect();
        if names.is_empty() {
            // All of the sources are yet to come, so a line or zone may name any.
            names = config.sources_of_rules();
        }
        analytics::check_rules(&config, &names, &[])?;

        let extras = BackendOptions {
            has_recordings: sources.infos.iter().any(|source| !source.is_live()),
            stands_in: config.serve.is_some()
                || sources.infos.is_empty()
                || sources.infos.iter().any(|source| source.is_live()),
            timed: config.trace.is_some(),
            ..BackendOptions::default()
        };
        let may_use_gpu = cfg!(tensorrt) && config.backend != BackendChoice::Cpu;
        let warm_up = lock(&sources.control.roster).warm_up.take().filter(|_| may_use_gpu);
        let (loaded, device) = (&Stop::default(), config.device);
        let launched = std::thread::scope(|scope| {
            let _loaded = loaded.raise_on_drop();
            let _ = warm_up.map(|it| scope.spawn(move || it.run(device, loaded)));
            launch::open(&config, read_footage, extras, after, &sources.monitor.heartbeat)
        })?;
        analytics::check_against_models(&config, &names, &launched.chain)?;
        lock(&sources.control.roster).chain = Some(launched.chain.clone());
        let index_plan = config.store.clone().filter(|_| config.search).map(|store| IndexPlan {
            store,
            model: config.search_model.clone(),
            reid: config.reid.clone(),
            backend: launch::backend_plan(&config, read_footage),
        });
        let indexer =
            index_plan.map(|plan| Indexer::open(plan, &launched.capacity())).transpose()?;
        let (stop, is_controlled) = Default::default();
        Ok(Pipeline { config, sources, launched, indexer, sinks, stop, is_controlled })
    }
}
