//! The keys at the top of a config and in a `[[source]]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::alert::AlertConfig;
use super::choices::{BackendChoice, DecoderChoice, MemoryMode, Precision, Transport};
use super::model::{self, ClassName, ModelConfig, PreprocessConfig};
use super::rules::{GroundConfig, IgnoreConfig, LineConfig, ZoneConfig};
use super::service::{MqttConfig, ServeConfig};
use super::{address, values};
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

/// One `[[source]]`.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SourceConfig {
    /// A file, a folder, a URL, a device or `gst:PIPELINE`.
    #[serde(deserialize_with = "values::uri")]
    pub uri: String,
    /// Marks its results; the file's stem or `camN` if not set.
    #[serde(default, deserialize_with = "values::text")]
    pub name: Option<String>,
    /// Whether to keep only the newest frame and reconnect; by the kind of source if not set.
    pub live: Option<bool>,
    /// The camera's user, in place of one in `uri`.
    pub username: Option<String>,
    /// The camera's password exactly as it is, in place of one in `uri`.
    #[serde(default, deserialize_with = "values::secret")]
    pub password: Option<String>,
    /// The environment variable that holds the camera's password.
    pub password_env: Option<String>,
    /// PEM certificates to trust for `rtsps://` and `https://`, besides the system's.
    #[serde(default, deserialize_with = "values::path")]
    pub ca_file: Option<PathBuf>,
    /// How an RTSP camera sends its video; TCP if not set.
    pub transport: Option<Transport>,
    /// How long a camera may be silent before it is reconnected; 5 if not set.
    pub timeout_seconds: Option<f64>,
    /// The picture width to ask of a V4L2 or CSI camera.
    pub width: Option<u32>,
    /// The picture height to ask of a V4L2 or CSI camera.
    pub height: Option<u32>,
    /// The frame rate to ask of a V4L2 or CSI camera or a snapshot URL, or that of a folder of images
    /// or of raw video that states none.
    pub fps: Option<f64>,
    /// In place of the config's `files`.
    pub files: Option<String>,
    /// The part of its frames that goes to the models, in place of the config's `roi`.
    #[serde(default, deserialize_with = "values::corners")]
    pub roi: Option<[f64; 4]>,
    /// In place of the config's `tile`.
    pub tile: Option<u32>,
    /// In place of the config's `tile_overlap`.
    pub tile_overlap: Option<f64>,
    /// In place of the config's `min_size`.
    pub min_size: Option<f32>,
    /// Areas whose objects are left out, besides the config's.
    #[serde(default, rename = "ignore", deserialize_with = "values::tables")]
    pub ignores: Vec<IgnoreConfig>,
    /// In place of the config's `detect_fps`.
    pub detect_fps: Option<f64>,
    /// In place of the config's `keyframes`.
    pub keyframes: Option<bool>,
    /// In place of the config's `motion`.
    pub motion: Option<bool>,
    /// In place of the config's `fill`.
    pub fill: Option<bool>,
    /// In place of the config's `time_from_name`.
    pub time_from_name: Option<String>,
    /// In place of the config's `start_time`.
    #[serde(default, deserialize_with = "values::time")]
    pub start_time: Option<String>,
    /// In place of the config's `timezone`.
    pub timezone: Option<String>,
}
