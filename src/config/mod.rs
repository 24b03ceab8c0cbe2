//! What to run: the TOML file's keys, which are also the flags' names.

mod model;
mod rules;
mod service;
mod source;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::Deserialize;

pub use model::{ClassName, ModelConfig, PreprocessConfig};
pub use rules::{LineConfig, ZoneConfig};
pub use service::{MqttConfig, ServeConfig};
pub use source::{DecoderChoice, SourceConfig, Transport};

use crate::error::{Error, Result};
use crate::files::read_text;
use crate::geometry::Size;

/// The most sources in one run.
pub const MAX_SOURCES: usize = 256;
/// The largest batch.
pub const MAX_BATCH: usize = 256;

/// A whole run. Start from [`Config::default`] or [`Config::load`] and set fields.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Videos, images and cameras.
    #[serde(rename = "source")]
    pub sources: Vec<SourceConfig>,
    /// The models that see each frame.
    #[serde(rename = "model", deserialize_with = "model::one_or_many")]
    pub models: Vec<ModelConfig>,
    /// The family of every model that names none.
    pub family: Option<String>,
    /// The label file of every model that names none.
    pub labels: Option<PathBuf>,
    /// The input size of every model that names none, where the model leaves it open.
    pub imgsz: Option<Size>,
    /// Changes to the family's preprocessing, for every model that has none of its own.
    pub preprocess: Option<PreprocessConfig>,
    /// The lowest score to report.
    pub conf: f32,
    /// The overlap above which the weaker of two boxes of one class is removed.
    pub iou: f32,
    /// The most detections per frame and model.
    pub max_det: usize,
    /// The classes to keep; all if empty.
    pub classes: Vec<ClassName>,

    /// Where the models run.
    pub backend: BackendChoice,
    /// The GPU's number.
    pub device: u32,
    /// The precision of engines built from ONNX; FP16 where possible if not set.
    pub precision: Option<Precision>,
    /// The largest batch, for models that leave it open.
    pub batch: Option<usize>,
    /// TensorRT's timing cache; in the cache folder if not set.
    pub timing_cache: Option<PathBuf>,
    /// The most scratch memory that an engine may use, in MiB.
    pub workspace_mib: Option<u32>,
    /// The Jetson DLA core to use, with the GPU for layers that it lacks.
    pub dla: Option<u32>,
    /// How many batches may be on the GPU at once.
    pub contexts: Option<usize>,
    /// Replay each batch as a CUDA graph.
    pub graphs: bool,
    /// How a frame in host memory reaches the GPU.
    pub memory: MemoryMode,

    /// Which video decoders to use.
    pub decoder: DecoderChoice,
    /// How many decoders may share one file; 1 never splits a file.
    pub split: Option<usize>,
    /// Stop each source after this many frames.
    pub max_frames: Option<u64>,
    /// Stop after this many seconds of wall time, counted once the files are open.
    pub duration: Option<f64>,
    /// Play files as a live camera would.
    pub realtime: bool,
    /// Repeat files.
    #[serde(rename = "loop")]
    pub repeat: bool,
    /// No overlap: one frame at a time through every stage.
    pub serial: bool,

    /// The part of each frame that goes to the models: x1, y1, x2 and y2, as fractions.
    pub roi: Option<[f64; 4]>,

    /// Give detections track ids. Lines, zones and `mot` turn it on too.
    pub track: bool,
    /// Lines to count crossings of.
    #[serde(rename = "line")]
    pub lines: Vec<LineConfig>,
    /// Zones to count visits to.
    #[serde(rename = "zone")]
    pub zones: Vec<ZoneConfig>,

    /// Results as JSON Lines; `-` is stdout.
    pub jsonl: Option<PathBuf>,
    /// The annotated video; a folder for images or several sources.
    pub save: Option<PathBuf>,
    /// The longest side of the saved picture. A smaller frame is saved as it is.
    pub save_size: Option<u32>,
    /// Start a new annotated video after this many seconds of the stream.
    pub rotate_seconds: Option<f64>,
    /// The end-of-run JSON.
    pub summary: Option<PathBuf>,
    /// A timeline for Perfetto.
    pub trace: Option<PathBuf>,
    /// Tracks in MOTChallenge format; a folder for several sources.
    pub mot: Option<PathBuf>,
    /// The live page, `/metrics` and `/healthz`.
    #[serde(deserialize_with = "service::text_or_table")]
    pub serve: Option<ServeConfig>,
    /// A broker for events and totals.
    #[serde(deserialize_with = "service::text_or_table")]
    pub mqtt: Option<MqttConfig>,

    /// The file that this was loaded from.
    #[serde(skip)]
    pub(crate) origin: Option<PathBuf>,
}

/// Where the models run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BackendChoice {
    /// TensorRT if it works here, else the CPU.
    #[default]
    Auto,
    /// TensorRT on an NVIDIA GPU.
    Tensorrt,
    /// ONNX Runtime on the CPU.
    Cpu,
}

/// The arithmetic that an engine may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// Half precision where it is faster.
    Fp16,
    /// Full precision.
    Fp32,
}

/// How a frame in host memory reaches the GPU.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MemoryMode {
    /// Mapped on an integrated GPU, else upload.
    #[default]
    Auto,
    /// Copy it from pinned memory to the GPU's.
    Upload,
    /// Let the kernel read pinned memory in place.
    Mapped,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            sources: Vec::new(),
            models: vec![ModelConfig::new(model::DEFAULT_MODEL)],
            family: None,
            labels: None,
            imgsz: None,
            preprocess: None,
            conf: 0.25,
            iou: 0.45,
            max_det: 300,
            classes: Vec::new(),
            backend: BackendChoice::Auto,
            device: 0,
            precision: None,
            batch: None,
            timing_cache: None,
            workspace_mib: None,
            dla: None,
            contexts: None,
            graphs: true,
            memory: MemoryMode::Auto,
            decoder: DecoderChoice::Auto,
            split: None,
            max_frames: None,
            duration: None,
            realtime: false,
            repeat: false,
            serial: false,
            roi: None,
            track: false,
            lines: Vec::new(),
            zones: Vec::new(),
            jsonl: None,
            save: None,
            save_size: None,
            rotate_seconds: None,
            summary: None,
            trace: None,
            mot: None,
            serve: None,
            mqtt: None,
            origin: None,
        }
    }
}

impl Config {
    /// Reads a TOML file. Paths in it are relative to the working folder, as flags are.
    pub fn load(path: &Path) -> Result<Self> {
        let in_file = |error| Error::usage(format!("{}: {error}", path.display()));
        let config = Self::parse(&read_text(path).map_err(Error::usage)?).map_err(in_file)?;
        config.check().map_err(in_file)?;
        Ok(Self { origin: Some(path.to_owned()), ..config })
    }

    fn parse(text: &str) -> Result<Self> {
        // The parser's own wording quotes the line, which may hold a password.
        toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
            Error::usage(format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
        })
    }

    /// Whether detections get track ids.
    pub fn is_tracking(&self) -> bool {
        self.track || self.mot.is_some() || !self.lines.is_empty() || !self.zones.is_empty()
    }

    /// This config with nothing written or served, and tracking as it was.
    pub(crate) fn without_outputs(&self) -> Self {
        let (jsonl, save, rotate_seconds, summary, trace, mot, serve, mqtt) = Default::default();
        let track = self.is_tracking();
        Self {
            track,
            jsonl,
            save,
            rotate_seconds,
            summary,
            trace,
            mot,
            serve,
            mqtt,
            ..self.clone()
        }
    }

    /// The files besides the sources that a run reads, and so must not overwrite.
    pub(crate) fn files_read(&self) -> impl Iterator<Item = &Path> {
        let models =
            self.models.iter().flat_map(|model| [Some(&model.path), model.labels.as_ref()]);
        let own = [&self.origin, &self.labels, &self.timing_cache].map(Option::as_ref);
        models.chain(own).flatten().map(PathBuf::as_path)
    }

    /// Refuses values that are out of range.
    pub(crate) fn check(&self) -> Result<()> {
        let seconds = |value: Option<f64>| value.is_none_or(|value| value > 0.0 && value < 1e9);
        let within =
            |value: Option<usize>, most| value.is_none_or(|value| (1..=most).contains(&value));
        let rules = [
            ((0.0..=1.0).contains(&self.conf), "conf must be from 0 to 1"),
            ((0.0..=1.0).contains(&self.iou), "iou must be from 0 to 1"),
            (self.max_det > 0, "max_det must be at least 1"),
            (within(self.batch, MAX_BATCH), "batch must be from 1 to 256"),
            (within(self.contexts, 16), "contexts must be from 1 to 16"),
            (within(self.split, 32), "split must be from 1 to 32"),
            (self.workspace_mib != Some(0), "workspace_mib must be at least 1"),
            (self.max_frames != Some(0), "max_frames must be at least 1"),
            (seconds(self.duration), "duration must be a positive number of seconds"),
            (seconds(self.rotate_seconds), "rotate_seconds must be a positive number of seconds"),
            (
                self.save_size.is_none_or(|side| (16..=8192).contains(&side)),
                "save_size must be from 16 to 8192",
            ),
            (self.sources.len() <= MAX_SOURCES, "the limit is 256 sources"),
            (!self.models.is_empty(), "there must be at least one model"),
        ];
        if let Some((_, rule)) = rules.into_iter().find(|(holds, _)| !holds) {
            return Err(Error::usage(rule));
        }
        source::check_roi(self.roi)?;
        self.sources.iter().try_for_each(SourceConfig::check_roi)
    }
}
