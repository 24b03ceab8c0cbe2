//! The whole pipeline: sources, a back end, postprocessing and sinks, each on its own thread.

mod event_ids;
mod infer;
mod post;
mod reorder;
mod results;
mod sources;
mod stages;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use post::{Post, blank_report};
pub use results::Results;
pub(crate) use sources::Sources;
pub(crate) use stages::with_sources;

use crate::backend::Extras;
use crate::backend::cuda::AfterInference;
use crate::config::Config;
use crate::error::Result;
use crate::launch::{self, Launched};
use crate::report::Summary;
use crate::sink::{self, Audience, Sink};
use crate::sync::Stop;
use crate::telemetry::{Heartbeat, Monitor};
use crate::{analytics, service};

/// A run with its models loaded, ready to start.
///
/// ```no_run
/// use framepipe::config::{Config, ModelConfig, SourceConfig};
///
/// let mut config = Config::default();
/// config.sources = vec![SourceConfig::new("street.mp4")];
/// config.models = vec![ModelConfig::new("yolox_nano.onnx")];
/// for report in framepipe::Pipeline::new(config)?.results() {
///     let report = report?;
///     println!("frame {}: {} objects", report.frame, report.detections.len());
/// }
/// # Ok::<(), framepipe::Error>(())
/// ```
pub struct Pipeline {
    config: Config,
    sources: Sources,
    launched: Launched,
    stop: Stop,
    heartbeat: Heartbeat,
}

impl Pipeline {
    /// Checks the config and loads the models. The first time, that can mean a download and an
    /// engine build of several minutes.
    pub fn new(config: Config) -> Result<Self> {
        Self::open(config, None)
    }

    /// Like [`Pipeline::new`], with GPU work of your own queued behind each model.
    /// It needs the TensorRT back end.
    pub fn with_after_inference(
        config: Config,
        work: impl AfterInference + 'static,
    ) -> Result<Self> {
        Self::open(config, Some(Arc::new(work)))
    }

    fn open(config: Config, after: Option<Arc<dyn AfterInference>>) -> Result<Self> {
        let sources = Sources::plan(&config)?;
        let names: Vec<_> = sources.stats.iter().map(|stats| &*stats.name).collect();
        analytics::check_rules(&config, &names, &[])?;
        sources.check_outputs(&config, &[])?;

        let heartbeat = Heartbeat::default();
        let extras = Extras { timed: config.trace.is_some(), ..Extras::default() };
        let launched = launch::open_checked(&config, extras, after, &heartbeat)?;
        let labels: Vec<_> = launched.specs.iter().map(|spec| spec.labels.clone()).collect();
        analytics::check_rules(&config, &names, &labels)?;
        Ok(Self { config, sources, launched, stop: Stop::default(), heartbeat })
    }

    /// For a back end that is open already.
    pub(crate) fn launched(config: Config, launched: Launched) -> Result<Self> {
        let sources = Sources::plan(&config)?;
        Ok(Self {
            config,
            sources,
            launched,
            stop: Stop::default(),
            heartbeat: Heartbeat::default(),
        })
    }

    /// The signal that ends this run early. What is already decoded is finished and written.
    pub fn stop(&self) -> Stop {
        self.stop.clone()
    }

    /// A view of the run for another thread.
    pub fn monitor(&self) -> Monitor {
        Monitor { sources: self.sources.stats.clone(), heartbeat: self.heartbeat.clone() }
    }

    /// Runs to the end on this thread, writing the config's outputs.
    ///
    /// A source that fails does not stop the others and is no error here: see
    /// [`Summary::failure`].
    pub fn run(self) -> Result<Summary> {
        self.run_into(None)
    }

    /// Runs in the background, writing the config's outputs, and yields each frame's report.
    pub fn results(self) -> Results {
        Results::start(self.stop(), |sink| self.run_into(Some(sink)))
    }

    fn run_into(mut self, extra: Option<Box<dyn Sink>>) -> Result<Summary> {
        let Self { config, sources, stop, heartbeat, launched: Launched { backend, specs } } =
            &mut self;
        let audience =
            Audience { sources: sources.infos(), stop: stop.clone(), outputs: Default::default() };
        let mut sinks = sink::open(config, &audience)?;
        sinks.extend(service::open(config, &audience)?);
        sinks.extend(extra);
        let timed = |sink: Box<dyn Sink>| {
            Box::new(Timed(audience.outputs.heartbeat(sink.name()), sink)) as Box<dyn Sink>
        };
        let sinks = sinks.into_iter().map(timed).collect();

        let mut post = Post::new(config, specs, &sources.stats);
        let ran = stages::run(
            config,
            sources.producers(),
            backend.as_mut(),
            &mut post,
            sinks,
            stop,
            heartbeat,
        );
        heartbeat.pause();

        sources.stats.iter().for_each(|stats| stats.settle());
        let each = sources.stats.iter().map(|stats| stats.summary()).collect();
        let summary = Summary::new(backend.capacity().name, post.elapsed(), each);
        let written = [
            config.summary.as_ref().map(|path| summary.write(path)),
            config.trace.as_ref().zip(post.trace).map(|(path, trace)| trace.write(path)),
        ];
        written.into_iter().flatten().fold(ran, Result::and).map(|()| summary)
    }
}

/// A sink whose writes are timed.
struct Timed(Heartbeat, Box<dyn Sink>);

impl Sink for Timed {
    fn write(&mut self, delivery: &Arc<sink::Delivery>) -> Result<()> {
        self.0.beat();
        self.1.write(delivery).inspect(|()| self.0.pause())
    }

    fn tick(&mut self) -> Result<()> {
        self.0.beat();
        self.1.tick().inspect(|()| self.0.pause())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.1.finish()
    }
}
