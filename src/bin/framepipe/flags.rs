//! The commands and their flags, and how flags override a config.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use framepipe::config::{
    BackendChoice, ClassName, DecoderChoice, MemoryMode, ModelConfig, Precision, device_number,
};
use framepipe::{Config, Result, Size};

use crate::values::corners;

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
        self.flags.config(self.model)
    }
}

#[derive(Args)]
struct ModelFlags {
    /// TOML with any of these settings; flags win
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How to read the model's outputs [default: from the model]
    #[arg(long, help_heading = "Model", value_parser = framepipe::family_names())]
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
    #[arg(long, help_heading = "Back end", hide_possible_values = true, value_name = "fp16|fp32")]
    precision: Option<Precision>,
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
    fn config(self, model: Option<PathBuf>) -> Result<Config> {
        let mut config = base(self.config)?;
        if let Some(path) = model {
            config.models = vec![ModelConfig::new(path)];
        }
        // A flag also wins over a model's own table.
        for model in &mut config.models {
            model.family.take_if(|_| self.family.is_some());
            model.labels.take_if(|_| self.labels.is_some());
            model.imgsz.take_if(|_| self.imgsz.is_some());
            model.conf.take_if(|_| self.conf.is_some());
            model.classes.take_if(|_| self.classes.is_some());
        }
        overlay!(self => config; family, labels, imgsz, conf, iou, max_det, classes);
        overlay!(self => config; backend, device, precision, batch, timing_cache, workspace_mib);
        overlay!(self => config; dla, contexts, memory);
        config.graphs &= !self.no_graphs;
        Ok(config)
    }
}

#[derive(Args)]
pub struct InputFlags {
    /// Videos, images, folders of images, rtsp:// or http(s):// URLs, /dev/videoN, csi://N, gst:PIPELINE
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
        let mut config = self.model_flags.config(self.model)?;
        if !self.sources.is_empty() {
            config.sources = self.sources.iter().map(|uri| uri.parse()).collect::<Result<_>>()?;
        }
        if self.live || self.every_frame {
            config.sources.iter_mut().for_each(|source| source.live = Some(self.live));
        }
        if self.roi.is_some() {
            config.sources.iter_mut().for_each(|source| source.roi = None);
        }
        overlay!(self => config; roi, decoder, split, max_frames, duration);
        config.realtime |= self.realtime;
        config.repeat |= self.repeat;
        config.serial |= self.serial;
        Ok(config)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
pub struct ResultFlags {
    /// Give detections track ids [default: on with lines, zones or --mot]
    #[arg(long)]
    track: bool,
    /// Write a line of JSON for each frame; `-` is stdout
    #[arg(long, value_name = "PATH")]
    jsonl: Option<PathBuf>,
    /// Write tracks in MOTChallenge format
    #[arg(long, value_name = "PATH")]
    mot: Option<PathBuf>,
    /// Write the end-of-run JSON
    #[arg(long, value_name = "PATH")]
    summary: Option<PathBuf>,
}

impl ResultFlags {
    pub fn apply(self, config: &mut Config) {
        overlay!(self => config; jsonl, mot, summary);
        config.track |= self.track;
    }
}

#[derive(Args)]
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
    /// Write a timeline for Perfetto
    #[arg(long, value_name = "PATH")]
    trace: Option<PathBuf>,
    /// Serve the live page, /metrics and /healthz at PORT or HOST:PORT
    #[arg(long, value_name = "ADDR")]
    serve: Option<String>,
    /// Publish events and totals to this broker
    #[arg(long, value_name = "URL")]
    mqtt: Option<String>,
}

impl OutputFlags {
    pub fn apply(self, config: &mut Config) {
        overlay!(self => config; save, save_size, rotate_seconds, trace);
        if let Some(address) = self.serve {
            config.serve.get_or_insert_default().address = address;
        }
        if let Some(url) = self.mqtt {
            config.mqtt.get_or_insert_default().url = url;
        }
    }
}
