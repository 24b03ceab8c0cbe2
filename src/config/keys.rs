//! The table of keys. A key's field, default, range, flag, help and behaviour all follow from its
//! entry, and so do Python's keyword and the key in an HTTP body. An entry has these parts, in order:
//!
//! | Part | Meaning |
//! |---|---|
//! | A doc comment | Also the flag's help |
//! | `#[serde(...)]` | How TOML is read, if not as the type says |
//! | `field as "key": Type = default` | The key is spelled as the field, and is unset, if not said |
//! | `flag("VALUE", parser)` | It has a flag, which is its name with dashes |
//! | `valid(range, "rule")` | Any other value is refused |
//! | `source(Type = fallback)` | A `[[source]]` may have its own |
//! | `[Mark, ...]` | See [`Mark`] |

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::alert::AlertConfig;
use super::choices::{BackendChoice, DecoderChoice, MemoryMode, Precision, Transport};
use super::declare::{Flag, Key, KeyGroup, Mark, first, if_same, is_outside, keys};
use super::flag_value::FlagValue;
use super::model::{self, ClassName, ModelConfig, PreprocessConfig};
use super::rules::{GroundConfig, IgnoreConfig, LineConfig, ZoneConfig};
use super::service::{MqttConfig, ServeConfig};
use super::{address, values};
use crate::base::geometry::Size;

/// The most sources in one run.
pub const MAX_SOURCES: usize = 256;
/// The largest batch.
pub const MAX_BATCH: usize = 256;
const POSITIVE: Range<f64> = f64::MIN_POSITIVE..1e9;

keys! {
    Model {
        /// The models that see each frame, and those that see the objects found in it.
        #[serde(deserialize_with = "values::tables")]
        models as "model": Vec<ModelConfig> = vec![ModelConfig::new(model::DEFAULT_MODEL)];
        /// How to read the model's outputs; found from the model if not set.
        family: Option<String>, flag("FAMILY"), [PerModel, Tuning];
        /// Class names, one a line, with their numbers or without; the model's if not set.
        #[serde(deserialize_with = "values::path")]
        labels: Option<PathBuf>, flag("FILE"), [PerModel];
        /// The input size, where the model leaves it open.
        imgsz: Option<Size>, flag("N|WxH"), [PerModel];
        /// Changes to the family's preprocessing, for every model that has none of its own.
        preprocess: Option<PreprocessConfig>, [PerModel];
        /// The lowest score to report; for detr-resnet-50, 0.8 if not set.
        conf: f32 = 0.25, flag("SCORE"), valid(0.0..=1.0, "must be from 0 to 1"), [PerModel];
        /// The overlap above which the weaker of two boxes of one class is removed.
        iou: f32 = 0.45, flag("SHARE"), valid(0.0..=1.0, "must be from 0 to 1"), [Tuning];
        /// The most detections for each frame and model.
        max_det: usize = 300, flag("N"), valid(1.., "must be at least 1"), [Counts, Tuning];
        /// Keep only these classes, by name or number, with commas between.
        #[serde(deserialize_with = "model::classes")]
        classes: Vec<ClassName>, flag("CLASSES"), [PerModel];
        /// Labels under which several classes are reported and counted.
        merge: BTreeMap<String, Vec<ClassName>>;
        /// With tracking, the most objects of one frame that a classifier or reader looks at.
        max_crops: usize = 32, flag("N"), valid(1.., "must be at least 1"), [Tuning];
        /// A model of appearance, with which whoever was hidden or away gets the same id again.
        #[serde(deserialize_with = "values::path")]
        reid: Option<PathBuf>, flag("MODEL");
    }

    Backend {
        /// Where the models run.
        backend: BackendChoice, flag("auto|tensorrt|cpu");
        /// The GPU's number.
        #[serde(deserialize_with = "values::device")]
        device: u32, flag("N", values::device_number);
        /// The precision of engines built from ONNX; FP16 where possible if not set.
        precision: Option<Precision>, flag("fp16|fp32|int8");
        /// The video or images on which an INT8 engine is calibrated.
        #[serde(deserialize_with = "values::uri")]
        calibrate: Option<String>, flag("SOURCE"), [Tuning];
        /// The largest batch, where the model leaves it open; automatic if not set.
        batch: Option<usize>, flag("N"), valid(1..=MAX_BATCH, "must be from 1 to 256"), [Tuning];
        /// TensorRT's timing cache; in the cache folder if not set.
        #[serde(deserialize_with = "values::path")]
        timing_cache: Option<PathBuf>, flag("FILE"), [Tuning];
        /// The most scratch memory for an engine, in MiB; by the GPU's size if not set.
        workspace_mib: Option<u32>, flag("MIB"), valid(1.., "must be at least 1"), [Tuning];
        /// Run on this Jetson DLA core, with the GPU for layers that it lacks.
        dla: Option<u32>, flag("N"), [Tuning];
        /// How many batches may be on the GPU at once; automatic if not set.
        contexts: Option<usize>, flag("N"), valid(1..=16, "must be from 1 to 16"), [Tuning];
        /// Replay each batch as a CUDA graph.
        graphs: bool = true, flag(), [Tuning];
        /// How frames reach the GPU.
        memory: MemoryMode, flag("auto|upload|mapped|nvmm"), [Tuning];
    }

    Sources {
        /// Videos, images and cameras.
        #[serde(deserialize_with = "values::tables")]
        sources as "source": Vec<SourceConfig>, [Reloads];
        /// Give the models only this part of each frame, in fractions: 0,0.5,1,1 is the lower half.
        #[serde(deserialize_with = "values::corners")]
        roi: Option<[f64; 4]>, flag("X1,Y1,X2,Y2"),
            source(#[serde(deserialize_with = "values::corners")] [f64; 4]), [Reloads, Counts];
        /// Also run the models on tiles with sides of this many pixels, to find small objects.
        tile: Option<u32>, flag("PIXELS"), valid(32.., "must be at least 32 pixels"),
            source(u32), [Reloads, Counts];
        /// The least share of a tile that it has in common with the next; 0.2 if not set.
        tile_overlap: Option<f64>, flag("SHARE"),
            valid(0.0..=0.75, "is a share of a tile, from 0 to 0.75"),
            source(f64 = 0.2), [Reloads, Tuning];
        /// Leave out boxes whose shorter side has fewer pixels.
        min_size: Option<f32>, flag("PIXELS"),
            valid(0.0..1e6, "must be a number of pixels from 0 up"),
            source(f32 = 0.0), [Reloads, Tuning];
        /// Areas whose objects are left out.
        #[serde(deserialize_with = "values::tables")]
        ignores as "ignore": Vec<IgnoreConfig>, [Reloads];
        /// Infer at most this many frames for each second of the stream.
        detect_fps: Option<f64>, flag("RATE"), valid(POSITIVE, "must be a positive number"),
            source(f64), [Reloads, Counts];
        /// Decode and infer keyframes only.
        keyframes: bool, flag(), source(bool), [Reloads, Counts, Tuning];
        /// Infer only while something moves, and every 2 s otherwise.
        motion: bool, flag(), source(bool), [Reloads, Counts];
        /// Write a result for skipped frames too, with the tracks' predicted boxes.
        fill: bool, flag(), source(bool), [Reloads, Tuning];
        /// Read only these files of a folder, such as `**/front/*.mp4`.
        files: Option<String>, flag("GLOB"), source(String);
        /// The frame rate of raw H.264 or H.265 that states none, of a folder of images, or to ask
        /// of a camera.
        fps: Option<f64>, flag("RATE"), valid(0.1..=1000.0, "must be from 0.1 to 1000"),
            source(f64), [Counts];
        /// Find each recording's start in its path, with a pattern such as `%Y%m%d_%H%M%S`.
        time_from_name: Option<String>, flag("PATTERN"), source(String);
        /// Which video decoders to use.
        decoder: DecoderChoice, flag("auto|hardware|software"), [Tuning];
        /// How many decoders may share one file; 1 never splits it; automatic if not set.
        split: Option<usize>, flag("N"), valid(1..=32, "must be from 1 to 32"), [Tuning];
        /// Stop each source after this many frames.
        max_frames: Option<u64>, flag("N"), valid(1.., "must be at least 1");
        /// Stop after this much wall time, counted once the files are open.
        duration: Option<f64>, flag("SECONDS"),
            valid(POSITIVE, "must be a positive number of seconds");
        /// Play files as a live camera would.
        realtime: bool, flag(), [Tuning];
        /// Repeat files.
        repeat as "loop": bool, flag();
        /// No overlap: one frame at a time through every stage.
        serial: bool, flag(), [Tuning];
    }

    Results {
        /// Give detections track ids. Lines, zones, `mot`, `reid` and control turn it on too.
        track: bool, flag();
        /// How long `reid` remembers; 30 if not set.
        reid_seconds: Option<f64>, flag("SECONDS"),
            valid(POSITIVE, "must be a positive number of seconds"), [Counts, Tuning];
        /// Write the objects' vectors, from `reid` or an `embedding` model, into the results.
        embeddings: bool, flag(), [Tuning];
        /// Lines to count crossings of.
        #[serde(deserialize_with = "values::tables")]
        lines as "line": Vec<LineConfig>, [Reloads];
        /// Zones to count visits to.
        #[serde(deserialize_with = "values::tables")]
        zones as "zone": Vec<ZoneConfig>, [Reloads];
        /// Where points of the picture lie on the ground, which gives speeds.
        #[serde(deserialize_with = "values::tables")]
        grounds as "ground": Vec<GroundConfig>, [Reloads];
        /// What to raise an alert for.
        #[serde(deserialize_with = "values::tables")]
        alerts as "alert": Vec<AlertConfig>, [Reloads, Output];
        /// Keep events in this SQLite file, for `framepipe report`.
        #[serde(deserialize_with = "values::path")]
        store: Option<PathBuf>, flag("PATH"), [Written];
        /// Keep each object's best view in the store.
        thumbnails: bool, flag(), [Output];
        /// Keep each object's best view and its vector in the store, for `framepipe search`.
        search: bool, flag(), [Output];
        /// A folder with SigLIP 2's files, for `search`; `siglip2` is downloaded if not set.
        #[serde(deserialize_with = "values::path")]
        search_model: Option<PathBuf>, flag("FOLDER"), [Output, Tuning];
        /// Leave out what the store already covers.
        resume: bool, flag(), [Output];
        /// When the first frame was taken, in RFC 3339, or `metadata` for the file's own stamp.
        #[serde(deserialize_with = "values::time")]
        start_time: Option<String>, flag("TIME"),
            source(#[serde(deserialize_with = "values::time")] String);
        /// The zone of times without an offset, such as Europe/London; the system's if not set.
        timezone: Option<String>, flag("ZONE"), source(String);
        /// Write a line of JSON for each frame; `-` is stdout.
        #[serde(deserialize_with = "values::path")]
        jsonl: Option<PathBuf>, flag("PATH"), [Written];
        /// Write a row of CSV for each detection; `-` is stdout.
        #[serde(deserialize_with = "values::path")]
        csv: Option<PathBuf>, flag("PATH"), [Written];
        /// Write tracks in MOTChallenge format; a folder for several sources.
        #[serde(deserialize_with = "values::path")]
        mot: Option<PathBuf>, flag("PATH"), [Written];
        /// Write the end-of-run JSON.
        #[serde(deserialize_with = "values::path")]
        summary: Option<PathBuf>, flag("PATH"), [Written];
    }

    Outputs {
        /// Write the annotated video; a folder for images or several sources; or an `rtsp://` address.
        #[serde(deserialize_with = "address::save")]
        save: Option<PathBuf>, flag("PATH"), [Written];
        /// The longest side of the saved picture. A smaller frame is saved as it is.
        save_size: Option<u32>, flag("PIXELS"), valid(16..=8192, "must be from 16 to 8192"), [Tuning];
        /// Start a new annotated video after this many seconds of the stream.
        rotate_seconds: Option<f64>, flag("SECONDS"),
            valid(POSITIVE, "must be a positive number of seconds"), [Output, Tuning];
        /// Write a JPEG of each detection, or of each track's best view.
        #[serde(deserialize_with = "values::path")]
        crops: Option<PathBuf>, flag("FOLDER"), [Written];
        /// Write frames and their boxes for training, in the YOLO layout.
        #[serde(deserialize_with = "values::path")]
        dataset: Option<PathBuf>, flag("FOLDER"), [Written];
        /// Hide these classes in every picture, with commas between.
        #[serde(deserialize_with = "model::classes")]
        blur: Vec<ClassName>, flag("CLASSES");
        /// The folder for alerts' snapshots and clips.
        #[serde(deserialize_with = "values::path")]
        evidence: Option<PathBuf>, flag("FOLDER"), [Written];
        /// Delete snapshots, clips, thumbnails and vectors after this many days; never if not set.
        keep_days: Option<f64>, flag("DAYS"), valid(POSITIVE, "must be a positive number");
        /// Delete the oldest snapshots and clips beyond this many GiB; never if not set.
        keep_gib: Option<f64>, flag("GIB"), valid(POSITIVE, "must be a positive number");
        /// Write a timeline for Perfetto.
        #[serde(deserialize_with = "values::path")]
        trace: Option<PathBuf>, flag("PATH"), [Written, Tuning];
        /// The live page, `/metrics` and `/healthz`.
        #[serde(deserialize_with = "values::table")]
        serve: Option<ServeConfig>, [Output];
        /// A broker for events and totals.
        #[serde(deserialize_with = "values::table")]
        mqtt: Option<MqttConfig>, [Output];
    };

    source_only {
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
        /// Areas whose objects are left out, besides the config's.
        #[serde(default, rename = "ignore", deserialize_with = "values::tables")]
        pub ignores: Vec<IgnoreConfig>,
    }
}

#[cfg(test)]
mod tests {
    use super::KEYS;

    #[test]
    fn the_manual_has_a_row_for_every_key() {
        let manual = include_str!("../../docs/configuration.md");
        let first_cells =
            manual.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
        let quoted = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
        let listed = Vec::from_iter(quoted.map(|name| name.trim_matches(['[', ']'])));
        let missing = KEYS.iter().map(|key| key.name).filter(|name| !listed.contains(name));
        assert_eq!(Vec::from_iter(missing), [""; 0], "docs/configuration.md has no row for these");
    }
}
