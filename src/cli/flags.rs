//! The commands and their flags, and how flags override a config.

use std::path::PathBuf;

use crate::config::{
    BackendChoice, ClassName, DecoderChoice, LineConfig, MemoryMode, ModelConfig, Precision,
    device_number,
};
use crate::{Config, Result, Size};
use clap::{Args, Parser, Subcommand};

use super::report::ReportFlags;
use super::values::corners;

/// Video files and cameras in, a neural network's results out, as fast as the GPU allows.
#[derive(Parser)]
#[command(name = "framepipe", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Also print what TensorRT and the stages have to say
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    /// Run a model over videos, images and cameras
    #[command(after_help = "Examples:\n  framepipe run street.mp4 --save street-boxes.mp4\n  \
        framepipe run rtsp://camera.local/stream -m yolox_nano.onnx --track --serve 8080")]
    Run {
        #[command(flatten)]
        input: InputFlags,
        #[command(flatten)]
        results: ResultFlags,
        #[command(flatten)]
        output: OutputFlags,
    },
    /// Time each stage alone, then serial and pipelined, and name the bottleneck
    Bench {
        #[command(flatten)]
        input: InputFlags,
        /// Also write the figures as JSON; `-` is stdout
        #[arg(long, value_name = "PATH")]
        json: Option<PathBuf>,
    },
    /// Build and cache a TensorRT engine ahead of time
    Build {
        #[command(flatten)]
        model: OneModel,
        /// Also write the plan here
        #[arg(short, long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Show a model's tensors, family, preprocessing and labels, as `run` would use them
    Inspect {
        #[command(flatten)]
        model: OneModel,
    },
    /// Compare TensorRT with the CPU on your own frames; exits with 1 if they disagree
    Verify {
        #[command(flatten)]
        input: InputFlags,
        /// The ONNX file that an `.engine` model was made from
        #[arg(long, value_name = "ONNX")]
        reference: Option<PathBuf>,
    },
    /// Track and count again over saved results or a MOTChallenge det.txt
    Replay {
        /// JSON Lines from `run`, or a det.txt
        file: PathBuf,
        /// TOML with lines and zones; flags win
        #[arg(short, long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// A det.txt's frame rate
        #[arg(long)]
        fps: Option<f64>,
        /// A det.txt's frame size
        #[arg(long, value_name = "WxH")]
        size: Option<Size>,
        #[command(flatten)]
        results: ResultFlags,
    },
    /// Count a store's events by period, as a table or CSV
    Report(ReportFlags),
    /// Report what this machine has and lacks, with the remedy for each
    Doctor {
        /// Also run checks and a short bench on generated video
        #[arg(long)]
        self_test: bool,
        /// The GPU's number
        #[arg(long, value_name = "N", default_value_t = 0, value_parser = device_number)]
        device: u32,
    },
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

/// Sets each of a config's fields whose flag, of the same name, was given.
macro_rules! overlay {
    ($flags:expr => $config:expr; $($field:ident),+) => {
        $(if let Some(value) = $flags.$field { $config.$field = value.into(); })+
    };
}

/// The config that flags start from.
pub fn base(path: Option<PathBuf>) -> Result<Config> {
    path.map_or_else(|| Ok(Config::default()), |path| Config::load(&path))
}

#[derive(Args)]
pub struct OneModel {
    /// An .onnx or .engine file, or the name of a downloadable model
    #[arg(required_unless_present = "config")]
    model: Option<PathBuf>,
    #[command(flatten)]
    flags: ModelFlags,
}

impl OneModel {
    pub fn config(self) -> Result<Config> {
        let config = base(self.flags.config.clone())?;
        self.flags.apply(config, self.model)
    }
}

#[derive(Args, Clone)]
struct ModelFlags {
    /// TOML with any of these settings; flags win
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How to read the model's outputs [default: from the model]
    #[arg(long, help_heading = "Model", value_parser = crate::family_names())]
    family: Option<String>,
    /// Class names, one a line, with their numbers or without [default: from the model]
    #[arg(long, help_heading = "Model", value_name = "FILE")]
    labels: Option<PathBuf>,
    /// The input size, where the model leaves it open
    #[arg(long, help_heading = "Model", value_name = "N|WxH")]
    imgsz: Option<Size>,
    /// The lowest score to report [default: 0.25]
    #[arg(long, help_heading = "Model")]
    conf: Option<f32>,
    /// The overlap above which the weaker box is removed [default: 0.45]
    #[arg(long, help_heading = "Model")]
    iou: Option<f32>,
    /// The most detections a frame [default: 300]
    #[arg(long, help_heading = "Model", value_name = "N")]
    max_det: Option<usize>,
    /// Keep only these classes, by name or number, with commas between
    #[arg(long, help_heading = "Model", value_delimiter = ',')]
    classes: Option<Vec<ClassName>>,
    /// Run this model on the boxes of the one before it; repeat for a longer chain
    #[arg(long, help_heading = "Model", value_name = "MODEL")]
    then: Vec<PathBuf>,
    /// With tracking, the most objects of a frame that a classifier or reader sees [default: 32]
    #[arg(long, help_heading = "Model", value_name = "N")]
    max_crops: Option<usize>,
    /// A model of appearance, with which whoever was hidden or away gets the same id again
    #[arg(long, help_heading = "Model", value_name = "MODEL")]
    reid: Option<PathBuf>,

    /// Where the model runs [default: auto]
    #[arg(
        long,
        help_heading = "Back end",
        hide_possible_values = true,
        value_name = "auto|tensorrt|cpu"
    )]
    backend: Option<BackendChoice>,
    /// The GPU's number [default: 0]
    #[arg(long, help_heading = "Back end", value_name = "N", value_parser = device_number)]
    device: Option<u32>,
    /// The precision of an engine built from ONNX [default: fp16]
    #[arg(
        long,
        help_heading = "Back end",
        hide_possible_values = true,
        value_name = "fp16|fp32|int8"
    )]
    precision: Option<Precision>,
    /// The video or images on which an INT8 engine is calibrated
    #[arg(long, help_heading = "Back end", value_name = "SOURCE")]
    calibrate: Option<String>,
    /// The largest batch, where the model leaves it open [default: automatic]
    #[arg(long, help_heading = "Back end", value_name = "N")]
    batch: Option<usize>,
    /// TensorRT's timing cache [default: in the cache folder]
    #[arg(long, help_heading = "Back end", value_name = "FILE")]
    timing_cache: Option<PathBuf>,
    /// The most scratch memory for an engine [default: by the GPU's size]
    #[arg(long, help_heading = "Back end", value_name = "MIB")]
    workspace_mib: Option<u32>,
    /// Run on this Jetson DLA core, with the GPU for layers that it lacks
    #[arg(long, help_heading = "Back end", value_name = "N")]
    dla: Option<u32>,
    /// How many batches may be on the GPU at once [default: automatic]
    #[arg(long, help_heading = "Back end", value_name = "N")]
    contexts: Option<usize>,
    /// Enqueue each batch afresh, without a CUDA graph
    #[arg(long, help_heading = "Back end")]
    no_graphs: bool,
    /// How frames reach the GPU [default: auto]
    #[arg(
        long,
        help_heading = "Back end",
        hide_possible_values = true,
        value_name = "auto|upload|mapped|nvmm"
    )]
    memory: Option<MemoryMode>,
}

impl ModelFlags {
    fn apply(self, mut config: Config, model: Option<PathBuf>) -> Result<Config> {
        if let Some(path) = model {
            config.models = vec![ModelConfig::new(path)];
        }
        // A flag also wins over a model's own table.
        for model in config.models.iter_mut().filter(|model| model.on.is_none()) {
            model.family.take_if(|_| self.family.is_some());
            model.labels.take_if(|_| self.labels.is_some());
            model.imgsz.take_if(|_| self.imgsz.is_some());
            model.conf.take_if(|_| self.conf.is_some());
            model.classes.take_if(|_| self.classes.is_some());
        }
        self.then.into_iter().for_each(|path| config.then(path));
        overlay!(self => config; family, labels, imgsz, conf, iou, max_det, classes);
        overlay!(self => config; backend, device, precision, batch, timing_cache, workspace_mib);
        overlay!(self => config; dla, contexts, memory, calibrate, max_crops, reid);
        config.graphs &= !self.no_graphs;
        Ok(config)
    }
}

#[derive(Args, Clone)]
pub struct InputFlags {
    /// Videos, images, folders of either, rtsp:// or http(s):// URLs, /dev/videoN, csi://N, gst:PIPELINE
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// An .onnx or .engine file, or a downloadable model such as yolox-nano [default: detr-resnet-50]
    #[arg(short, long, help_heading = "Model")]
    model: Option<PathBuf>,
    #[command(flatten)]
    model_flags: ModelFlags,

    /// Give the model only this part of each frame, in fractions: 0,0.5,1,1 is the lower half
    #[arg(long, help_heading = "Sources", value_name = "X1,Y1,X2,Y2", value_parser = corners)]
    roi: Option<[f64; 4]>,
    /// Also run the model on tiles of this size, to find small objects
    #[arg(long, help_heading = "Sources", value_name = "PIXELS")]
    tile: Option<u32>,
    /// The share of a tile that it has in common with the next [default: 0.2]
    #[arg(long, help_heading = "Sources", value_name = "SHARE")]
    tile_overlap: Option<f64>,
    /// Leave out boxes whose shorter side is smaller
    #[arg(long, help_heading = "Sources", value_name = "PIXELS")]
    min_size: Option<f32>,
    /// Infer at most this many frames for each second of the stream
    #[arg(long, help_heading = "Sources", value_name = "RATE")]
    detect_fps: Option<f64>,
    /// Decode and infer keyframes only
    #[arg(long, help_heading = "Sources")]
    keyframes: bool,
    /// Infer only while something moves, and every 2 s otherwise
    #[arg(long, help_heading = "Sources")]
    motion: bool,
    /// Write a result for skipped frames too, with the tracks' predicted boxes
    #[arg(long, help_heading = "Sources")]
    fill: bool,
    /// Read only these files of a folder, such as '**/front/*.mp4'
    #[arg(long, help_heading = "Sources", value_name = "GLOB")]
    files: Option<String>,
    /// The frame rate of raw H.264 or H.265 that states none, of a folder of images, or to ask of a camera
    #[arg(long, help_heading = "Sources", value_name = "RATE")]
    fps: Option<f64>,
    /// Find each recording's start in its path, with a pattern such as %Y%m%d_%H%M%S
    #[arg(long, help_heading = "Sources", value_name = "PATTERN")]
    time_from_name: Option<String>,
    /// Which video decoders to use [default: auto]
    #[arg(
        long,
        help_heading = "Sources",
        hide_possible_values = true,
        value_name = "auto|hardware|software"
    )]
    decoder: Option<DecoderChoice>,
    /// How many decoders may share one file; 1 never splits it [default: automatic]
    #[arg(long, help_heading = "Sources", value_name = "N")]
    split: Option<usize>,
    /// Stop each source after this many frames
    #[arg(long, help_heading = "Sources", value_name = "N")]
    max_frames: Option<u64>,
    /// Stop after this much wall time
    #[arg(long, help_heading = "Sources", value_name = "SECONDS")]
    duration: Option<f64>,
    /// Play files as a live camera would
    #[arg(long, help_heading = "Sources")]
    realtime: bool,
    /// Repeat files
    #[arg(long = "loop", help_heading = "Sources")]
    repeat: bool,
    /// Treat every source as a camera: keep only its newest frame, and reconnect
    #[arg(long, help_heading = "Sources", conflicts_with = "every_frame")]
    live: bool,
    /// Treat every source as a recording: never drop a frame
    #[arg(long, help_heading = "Sources")]
    every_frame: bool,
    /// No overlap: one frame at a time through every stage
    #[arg(long, help_heading = "Sources")]
    serial: bool,
}

impl InputFlags {
    pub fn config(self) -> Result<Config> {
        let config = self.base()?;
        self.apply(config)
    }

    pub fn base(&self) -> Result<Config> {
        base(self.model_flags.config.clone())
    }

    pub fn apply(self, config: Config) -> Result<Config> {
        let mut config = self.model_flags.apply(config, self.model)?;
        if !self.sources.is_empty() {
            config.sources = self.sources.iter().map(|uri| uri.parse()).collect::<Result<_>>()?;
        }
        if self.live || self.every_frame {
            config.sources.iter_mut().for_each(|source| source.live = Some(self.live));
        }
        // A flag also wins over a source's own table.
        for source in &mut config.sources {
            source.roi.take_if(|_| self.roi.is_some());
            source.tile.take_if(|_| self.tile.is_some());
            source.tile_overlap.take_if(|_| self.tile_overlap.is_some());
            source.min_size.take_if(|_| self.min_size.is_some());
            source.detect_fps.take_if(|_| self.detect_fps.is_some());
            source.keyframes.take_if(|_| self.keyframes);
            source.motion.take_if(|_| self.motion);
            source.fill.take_if(|_| self.fill);
            source.files.take_if(|_| self.files.is_some());
            source.fps.take_if(|_| self.fps.is_some());
            source.time_from_name.take_if(|_| self.time_from_name.is_some());
        }
        overlay!(self => config; roi, tile, tile_overlap, min_size, detect_fps, time_from_name);
        overlay!(self => config; files, fps);
        config.keyframes |= self.keyframes;
        config.motion |= self.motion;
        config.fill |= self.fill;
        overlay!(self => config; decoder, split, max_frames, duration);
        config.realtime |= self.realtime;
        config.repeat |= self.repeat;
        config.serial |= self.serial;
        Ok(config)
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Results")]
pub struct ResultFlags {
    /// Give detections track ids [default: on with lines, zones or --mot]
    #[arg(long)]
    track: bool,
    /// Count the crossings of this line, in fractions of the frame; repeat for more
    #[arg(long, value_name = "X1,Y1,X2,Y2", value_parser = corners)]
    line: Vec<[f64; 4]>,
    /// How long --reid remembers [default: 30]
    #[arg(long, value_name = "SECONDS")]
    reid_seconds: Option<f64>,
    /// Write the objects' vectors into the results; replay then uses them as --reid did
    #[arg(long)]
    embeddings: bool,
    /// Keep events in this SQLite file, for `framepipe report`
    #[arg(long, value_name = "PATH")]
    store: Option<PathBuf>,
    /// Leave out what the store already covers
    #[arg(long)]
    resume: bool,
    /// When the first frame was taken, in RFC 3339, or `metadata` for the file's own stamp
    #[arg(long, value_name = "TIME")]
    start_time: Option<String>,
    /// The zone of times without an offset, such as Europe/London [default: the system's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Write a line of JSON for each frame; `-` is stdout
    #[arg(long, value_name = "PATH")]
    jsonl: Option<PathBuf>,
    /// Write tracks in MOTChallenge format
    #[arg(long, value_name = "PATH")]
    mot: Option<PathBuf>,
    /// Write a row of CSV for each detection; `-` is stdout
    #[arg(long, value_name = "PATH")]
    csv: Option<PathBuf>,
    /// Write the end-of-run JSON
    #[arg(long, value_name = "PATH")]
    summary: Option<PathBuf>,
}

impl ResultFlags {
    pub fn apply(self, config: &mut Config) {
        for source in &mut config.sources {
            source.start_time.take_if(|_| self.start_time.is_some());
            source.timezone.take_if(|_| self.timezone.is_some());
        }
        overlay!(self => config; jsonl, mot, summary, reid_seconds, store, start_time, timezone);
        overlay!(self => config; csv);
        for (index, [x1, y1, x2, y2]) in self.line.into_iter().enumerate() {
            let mut line = LineConfig::default();
            (line.name, line.from, line.to) = (format!("line{}", index + 1), [x1, y1], [x2, y2]);
            config.lines.retain(|other| other.name != line.name);
            config.lines.push(line);
        }
        config.embeddings |= self.embeddings;
        config.resume |= self.resume;
        config.track |= self.track;
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Results")]
pub struct OutputFlags {
    /// Write the annotated video; a folder for images or several sources
    #[arg(long, value_name = "PATH")]
    save: Option<PathBuf>,
    /// The longest side of the saved picture [default: the frame's own]
    #[arg(long, value_name = "PIXELS")]
    save_size: Option<u32>,
    /// Start a new annotated video this often
    #[arg(long, value_name = "SECONDS")]
    rotate_seconds: Option<f64>,
    /// Write a JPEG of each detection, or of each track's best view
    #[arg(long, value_name = "FOLDER")]
    crops: Option<PathBuf>,
    /// Write frames and their boxes for training, in the YOLO layout
    #[arg(long, value_name = "FOLDER")]
    dataset: Option<PathBuf>,
    /// Hide these classes in every picture, with commas between
    #[arg(long, value_name = "CLASSES", value_delimiter = ',')]
    blur: Option<Vec<ClassName>>,
    /// The folder for alerts' snapshots and clips
    #[arg(long, value_name = "FOLDER")]
    evidence: Option<PathBuf>,
    /// Delete snapshots and clips after this long [default: never]
    #[arg(long, value_name = "DAYS")]
    keep_days: Option<f64>,
    /// Delete the oldest snapshots and clips beyond this size [default: never]
    #[arg(long, value_name = "GIB")]
    keep_gib: Option<f64>,
    /// Write a timeline for Perfetto
    #[arg(long, value_name = "PATH")]
    trace: Option<PathBuf>,
    /// Serve the live page, /metrics and /healthz at PORT or HOST:PORT
    #[arg(long, value_name = "ADDR")]
    serve: Option<String>,
    /// Let whoever has the token change cameras, lines and zones over HTTP
    #[arg(long)]
    control: bool,
    /// Publish events and totals to this broker
    #[arg(long, value_name = "URL")]
    mqtt: Option<String>,
}

impl OutputFlags {
    pub fn apply(self, config: &mut Config) {
        overlay!(self => config; save, save_size, rotate_seconds, trace, crops, dataset);
        overlay!(self => config; blur, evidence, keep_days, keep_gib);
        if let Some(address) = self.serve {
            config.serve.get_or_insert_default().address = address;
        }
        if self.control {
            config.serve.get_or_insert_default().control = true;
        }
        if let Some(url) = self.mqtt {
            config.mqtt.get_or_insert_default().url = url;
        }
    }
}
