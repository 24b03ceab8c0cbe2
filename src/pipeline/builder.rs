//! Puts a pipeline together from a config and the program's own parts.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Pipeline, Source};
use crate::backend::cuda::AfterInference;
use crate::base::error::Result;
use crate::config::{Config, ModelConfig, SourceConfig};
use crate::sink::Sink;

/// Made by [`Pipeline::builder`]. The calls may come in any order.
#[derive(Default)]
#[must_use]
pub struct Builder {
    config: Config,
    models: Vec<ModelConfig>,
    sources: Vec<SourceConfig>,
    track: bool,
    parts: Parts,
}

/// What the program adds to a config.
#[derive(Default)]
pub(super) struct Parts {
    pub sources: Vec<(String, Box<dyn Source>)>,
    pub sinks: Vec<Box<dyn Sink>>,
    pub after: Option<Arc<dyn AfterInference>>,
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
        self.parts.sources.push((name.to_owned(), Box::new(source)));
        self
    }

    /// Adds an output of your own to the config's.
    pub fn sink(mut self, sink: impl Sink + 'static) -> Self {
        self.parts.sinks.push(Box::new(sink));
        self
    }

    /// Gives detections track ids.
    pub fn track(self) -> Self {
        Self { track: true, ..self }
    }

    /// Queues GPU work of your own behind each model. It needs the TensorRT back end.
    pub fn after_inference(mut self, work: impl AfterInference + 'static) -> Self {
        self.parts.after = Some(Arc::new(work));
        self
    }

    /// Checks everything and loads the models, as [`Pipeline::new`] does. There need be no source
    /// yet: [`Pipeline::control`] adds them later.
    pub fn build(self) -> Result<Pipeline> {
        let Self { mut config, models, sources, track, parts } = self;
        if !models.is_empty() {
            config.models = models;
        }
        config.sources.extend(sources);
        config.track |= track;
        Pipeline::open(config, parts)
    }
}
