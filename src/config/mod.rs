//! What to run: the TOML file's keys, which are also the flags' names.

mod check;
mod model;
mod nearest;
mod parse;
mod path;
mod rules;
mod service;
mod source;
mod values;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::Deserialize;

pub use model::{ClassName, ModelConfig, PreprocessConfig};
pub(crate) use path::is_like_address;
pub use path::local_path;
pub use rules::{LineConfig, ZoneConfig};
pub use service::{MqttConfig, ServeConfig};
pub use source::{DecoderChoice, SourceConfig, Transport};
pub use values::device_number;

use crate::base::error::{Error, Result};
use crate::base::files::read_text;
use crate::base::geometry::Size;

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
    #[serde(rename = "source", deserialize_with = "values::tables")]
    pub sources: Vec<SourceConfig>,
    /// The models that see each frame.
    #[serde(rename = "model", deserialize_with = "values::tables")]
    pub models: Vec<ModelConfig>,
    /// The family of every model that names none.
    pub family: Option<String>,
    /// The label file of every model that names none.
    #[serde(deserialize_with = "values::path")]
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
    #[serde(deserialize_with = "model::classes")]
    pub classes: Vec<ClassName>,

    /// Where the models run.
    pub backend: BackendChoice,
    /// The GPU's number.
    #[serde(deserialize_with = "values::device")]
    pub device: u32,
    /// The precision of engines built from ONNX; FP16 where possible if not set.
    pub precision: Option<Precision>,
    /// The largest batch, for models that leave it open.
    pub batch: Option<usize>,
    /// TensorRT's timing cache; in the cache folder if not set.
    #[serde(deserialize_with = "values::path")]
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
    #[serde(deserialize_with = "values::corners")]
    pub roi: Option<[f64; 4]>,

    /// Give detections track ids. Lines, zones and `mot` turn it on too.
    pub track: bool,
    /// Lines to count crossings of.
    #[serde(rename = "line", deserialize_with = "values::tables")]
    pub lines: Vec<LineConfig>,
    /// Zones to count visits to.
    #[serde(rename = "zone", deserialize_with = "values::tables")]
    pub zones: Vec<ZoneConfig>,

    /// Results as JSON Lines; `-` is stdout.
    #[serde(deserialize_with = "values::path")]
    pub jsonl: Option<PathBuf>,
    /// The annotated video; a folder for images or several sources.
    #[serde(deserialize_with = "values::path")]
    pub save: Option<PathBuf>,
    /// The longest side of the saved picture. A smaller frame is saved as it is.
    pub save_size: Option<u32>,
    /// Start a new annotated video after this many seconds of the stream.
    pub rotate_seconds: Option<f64>,
    /// The end-of-run JSON.
    #[serde(deserialize_with = "values::path")]
    pub summary: Option<PathBuf>,
    /// A timeline for Perfetto.
    #[serde(deserialize_with = "values::path")]
    pub trace: Option<PathBuf>,
    /// Tracks in MOTChallenge format; a folder for several sources.
    #[serde(deserialize_with = "values::path")]
    pub mot: Option<PathBuf>,
    /// The live page, `/metrics` and `/healthz`.
    #[serde(deserialize_with = "values::table")]
    pub serve: Option<ServeConfig>,
    /// A broker for events and totals.
    #[serde(deserialize_with = "values::table")]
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

/// How frames reach the GPU.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MemoryMode {
    /// On a Jetson, NVMM once it has proved itself, and else the faster of the next two. On a card, upload.
    #[default]
    Auto,
    /// Copy it from pinned memory to the GPU's.
    Upload,
    /// Let the kernel read pinned memory in place.
    Mapped,
    /// Read a Jetson's decoded and CSI frames where they are, and fail where that does not work.
    Nvmm,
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
        let config = parse::parse(&read_text(path).map_err(Error::usage)?).map_err(in_file)?;
        config.check().map_err(in_file)?;
        Ok(Self { origin: Some(path.to_owned()), ..config })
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

    /// The files besides the sources that the config names for a run to read.
    pub(crate) fn files_read(&self) -> impl Iterator<Item = &Path> {
        let models =
            self.models.iter().flat_map(|model| [Some(&model.path), model.labels.as_ref()]);
        let own = [&self.origin, &self.labels, &self.timing_cache].map(Option::as_ref);
        let broker =
            self.mqtt.iter().flat_map(|mqtt| [&mqtt.ca_file, &mqtt.cert_file, &mqtt.key_file]);
        let certificates = self.sources.iter().map(|source| &source.ca_file).chain(broker);
        models.chain(own).chain(certificates.map(Option::as_ref)).flatten().map(PathBuf::as_path)
    }
}
