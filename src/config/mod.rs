//! What to run: the TOML file's keys, which are also the flags' names.

pub(crate) mod address;
mod alert;
mod changes;
mod check;
pub(crate) mod edit;
mod keys;
mod model;
mod nearest;
mod parse;
mod path;
mod rules;
mod service;
mod settings;
mod source;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::Deserialize;

pub use address::save_path;
pub use alert::{AlertConfig, ClipConfig};
pub use model::{ClassName, ModelConfig, PreprocessConfig};
pub(crate) use path::is_like_address;
pub use path::local_path;
pub use rules::{Anchor, GroundConfig, IgnoreConfig, LineConfig, ZoneConfig};
pub use service::{MqttConfig, ServeConfig};
pub(crate) use settings::SourceSettings;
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
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Videos, images and cameras.
    #[serde(rename = "source", deserialize_with = "values::tables")]
    pub sources: Vec<SourceConfig>,
    /// The models that see each frame, and those that see the objects found in it.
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
    /// Labels under which several classes are reported and counted.
    pub merge: BTreeMap<String, Vec<ClassName>>,
    /// With tracking, the most objects of one frame that a classifier or reader looks at.
    pub max_crops: usize,

    /// Where the models run.
    pub backend: BackendChoice,
    /// The GPU's number.
    #[serde(deserialize_with = "values::device")]
    pub device: u32,
    /// The precision of engines built from ONNX; FP16 where possible if not set.
    pub precision: Option<Precision>,
    /// The video or images on which an INT8 engine is calibrated.
    #[serde(deserialize_with = "values::uri")]
    pub calibrate: Option<String>,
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
    /// A glob that says which files of a folder belong to its source, such as `**/front/*.mp4`.
    pub files: Option<String>,
    /// The `fps` of every source that has none.
    pub fps: Option<f64>,
    /// A strftime pattern that finds a recording's start in its path.
    pub time_from_name: Option<String>,
    /// When a recording's first frame was taken, in RFC 3339, or `metadata` for its own stamp.
    #[serde(deserialize_with = "values::time")]
    pub start_time: Option<String>,
    /// The IANA zone of times without an offset; the system's if not set.
    pub timezone: Option<String>,

    /// The part of each frame that goes to the models: x1, y1, x2 and y2, as fractions.
    #[serde(deserialize_with = "values::corners")]
    pub roi: Option<[f64; 4]>,
    /// Also run the models on tiles with sides of this many frame pixels.
    pub tile: Option<u32>,
    /// The least share of a tile that it has in common with the next; 0.2 if not set.
    pub tile_overlap: Option<f64>,
    /// Leave out boxes whose shorter side has fewer pixels.
    pub min_size: Option<f32>,
    /// Areas whose objects are left out.
    #[serde(rename = "ignore", deserialize_with = "values::tables")]
    pub ignores: Vec<IgnoreConfig>,
    /// Infer at most this many frames for each second of the stream.
    pub detect_fps: Option<f64>,
    /// Decode and infer keyframes only.
    pub keyframes: bool,
    /// Infer only while something moves, and every 2 s otherwise.
    pub motion: bool,
    /// Write a result for skipped frames too.
    pub fill: bool,

    /// Give detections track ids. Lines, zones, `mot` and control turn it on too.
    pub track: bool,
    /// A model of appearance, with which whoever was hidden or away gets the same id again.
    #[serde(deserialize_with = "values::path")]
    pub reid: Option<PathBuf>,
    /// How long `reid` remembers; 30 if not set.
    pub reid_seconds: Option<f64>,
    /// Write the objects' vectors, from `reid` or an `embedding` model, into the results.
    pub embeddings: bool,
    /// Lines to count crossings of.
    #[serde(rename = "line", deserialize_with = "values::tables")]
    pub lines: Vec<LineConfig>,
    /// Zones to count visits to.
    #[serde(rename = "zone", deserialize_with = "values::tables")]
    pub zones: Vec<ZoneConfig>,
    /// Where points of the picture lie on the ground, which gives speeds.
    #[serde(rename = "ground", deserialize_with = "values::tables")]
    pub grounds: Vec<GroundConfig>,
    /// What to raise an alert for.
    #[serde(rename = "alert", deserialize_with = "values::tables")]
    pub alerts: Vec<AlertConfig>,

    /// Results as JSON Lines; `-` is stdout.
    #[serde(deserialize_with = "values::path")]
    pub jsonl: Option<PathBuf>,
    /// The annotated video; a folder for images or several sources; or an `rtsp://` address.
    #[serde(deserialize_with = "address::save")]
    pub save: Option<PathBuf>,
    /// The longest side of the saved picture. A smaller frame is saved as it is.
    pub save_size: Option<u32>,
    /// Start a new annotated video after this many seconds of the stream.
    pub rotate_seconds: Option<f64>,
    /// The classes to hide in every picture.
    #[serde(deserialize_with = "model::classes")]
    pub blur: Vec<ClassName>,
    /// An SQLite file that keeps events, and when each source was watched.
    #[serde(deserialize_with = "values::path")]
    pub store: Option<PathBuf>,
    /// Leave out what the store already covers.
    pub resume: bool,
    /// The folder for alerts' snapshots and clips.
    #[serde(deserialize_with = "values::path")]
    pub evidence: Option<PathBuf>,
    /// Delete snapshots and clips after this many days.
    pub keep_days: Option<f64>,
    /// Delete the oldest snapshots and clips beyond this many GiB.
    pub keep_gib: Option<f64>,
    /// The end-of-run JSON.
    #[serde(deserialize_with = "values::path")]
    pub summary: Option<PathBuf>,
    /// A timeline for Perfetto.
    #[serde(deserialize_with = "values::path")]
    pub trace: Option<PathBuf>,
    /// Tracks in MOTChallenge format; a folder for several sources.
    #[serde(deserialize_with = "values::path")]
    pub mot: Option<PathBuf>,
    /// A row of CSV for each detection.
    #[serde(deserialize_with = "values::path")]
    pub csv: Option<PathBuf>,
    /// A folder for a JPEG of each detection, or of each track's best view.
    #[serde(deserialize_with = "values::path")]
    pub crops: Option<PathBuf>,
    /// A folder for frames and their boxes, in the YOLO layout.
    #[serde(deserialize_with = "values::path")]
    pub dataset: Option<PathBuf>,
    /// The live page, `/metrics` and `/healthz`.
    #[serde(deserialize_with = "values::table")]
    pub serve: Option<ServeConfig>,
    /// A broker for events and totals.
    #[serde(deserialize_with = "values::table")]
    pub mqtt: Option<MqttConfig>,

    /// The file that this was loaded from.
    #[serde(skip)]
    pub(crate) origin: Option<PathBuf>,
    /// Its one model sees small crops of objects, so batches are larger by default.
    #[serde(skip)]
    pub(crate) sees_small_crops: bool,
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
    /// 8-bit integers, calibrated on `calibrate` unless the model has its own Q/DQ nodes.
    Int8,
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
            merge: BTreeMap::new(),
            max_crops: 32,
            backend: BackendChoice::Auto,
            device: 0,
            precision: None,
            calibrate: None,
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
            files: None,
            fps: None,
            time_from_name: None,
            start_time: None,
            timezone: None,
            roi: None,
            tile: None,
            tile_overlap: None,
            min_size: None,
            ignores: Vec::new(),
            detect_fps: None,
            keyframes: false,
            motion: false,
            fill: false,
            track: false,
            reid: None,
            reid_seconds: None,
            embeddings: false,
            lines: Vec::new(),
            zones: Vec::new(),
            grounds: Vec::new(),
            alerts: Vec::new(),
            jsonl: None,
            save: None,
            save_size: None,
            rotate_seconds: None,
            blur: Vec::new(),
            store: None,
            resume: false,
            evidence: None,
            keep_days: None,
            keep_gib: None,
            summary: None,
            trace: None,
            mot: None,
            csv: None,
            crops: None,
            dataset: None,
            serve: None,
            mqtt: None,
            origin: None,
            sees_small_crops: false,
        }
    }
}

impl Config {
    /// Reads a TOML file. Paths in it are relative to the working folder, as flags are.
    pub fn load(path: &Path) -> Result<Self> {
        let in_file = |error| Error::usage(format!("{}: {error}", path.display()));
        let config = parse::parse(&read_text(path).map_err(Error::usage)?).map_err(in_file)?;
        config.check_ranges().map_err(in_file)?;
        Ok(Self { origin: Some(path.to_owned()), ..config })
    }

    /// Adds a model that runs on the boxes of the last one, as `--then` does.
    pub fn then(&mut self, path: impl Into<PathBuf>) {
        let on = self.models.last().map(ModelConfig::name);
        self.models.push(ModelConfig { on, ..ModelConfig::new(path) });
    }

    /// Whether detections get track ids.
    pub fn is_tracking(&self) -> bool {
        let has_rules =
            !(self.lines.is_empty() && self.zones.is_empty() && self.grounds.is_empty());
        self.track || self.mot.is_some() || self.reid.is_some() || self.has_control() || has_rules
    }

    /// This config with nothing written or served, and tracking as it was.
    pub(crate) fn without_outputs(&self) -> Self {
        let (jsonl, save, rotate_seconds, summary, trace, mot, serve, mqtt) = Default::default();
        let (store, resume, evidence, alerts, csv, crops, dataset) = Default::default();
        let track = self.is_tracking();
        Self {
            track,
            jsonl,
            save,
            rotate_seconds,
            summary,
            trace,
            mot,
            csv,
            crops,
            dataset,
            serve,
            mqtt,
            store,
            resume,
            evidence,
            alerts,
            ..self.clone()
        }
    }

    /// The files besides the sources that the config names for a run to read.
    pub(crate) fn files_read(&self) -> impl Iterator<Item = &Path> {
        let models =
            self.models.iter().flat_map(|model| [Some(&model.path), model.labels.as_ref()]);
        let own = [&self.origin, &self.labels, &self.timing_cache, &self.reid].map(Option::as_ref);
        let broker =
            self.mqtt.iter().flat_map(|mqtt| [&mqtt.ca_file, &mqtt.cert_file, &mqtt.key_file]);
        let certificates = self.sources.iter().map(|source| &source.ca_file).chain(broker);
        models.chain(own).chain(certificates.map(Option::as_ref)).flatten().map(PathBuf::as_path)
    }
}
