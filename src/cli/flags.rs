//! The commands and their flags, besides those that make a config.

use std::path::PathBuf;

use crate::commands::SearchFlags;
use crate::config::device_number;
use crate::{ReportFiles, ReportOptions, Size};
use clap::{Parser, Subcommand};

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
    Run,
    /// Time each stage alone, then serial and pipelined, and name the bottleneck
    Bench {
        /// Also write the figures as JSON; `-` is stdout
        #[arg(long, value_name = "PATH")]
        json: Option<PathBuf>,
    },
    /// Build and cache a TensorRT engine ahead of time
    Build {
        /// Also write the plan here
        #[arg(short, long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Show a model's tensors, family, preprocessing and labels, as `run` would use them
    Inspect,
    /// Compare TensorRT with the CPU on your own frames; exits with 1 if they disagree
    Verify {
        /// The ONNX file that an `.engine` model was made from
        #[arg(long, value_name = "ONNX")]
        reference: Option<PathBuf>,
    },
    /// Track and count again over saved results or a MOTChallenge det.txt
    Replay {
        /// JSON Lines from `run`, or a det.txt
        file: PathBuf,
        /// A det.txt's frame rate
        #[arg(long)]
        fps: Option<f64>,
        /// A det.txt's frame size
        #[arg(long, value_name = "WxH")]
        size: Option<Size>,
        /// The name of a det.txt's class; `person` if not set
        #[arg(long, value_name = "NAME")]
        label: Option<String>,
    },
    /// Ask a store for counts, movements, stays, speeds or objects, as a table, pictures or a page
    #[command(
        after_help = "Examples:\n  framepipe report site.db --line 0.5,0,0.5,1 --heatmap heat.png --csv -\n  \
        framepipe report site.db --config arms.toml --table movements --every 15m --by class"
    )]
    Report {
        /// Files that `--store` has written; several are added up
        #[arg(required = true, value_name = "STORE")]
        stores: Vec<PathBuf>,
        #[command(flatten)]
        options: ReportOptions,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Cut an object or a span of time out of a store's recordings or saved video
    #[command(after_help = "Examples:\n  framepipe clip site.db --object 1234 -o out.mp4\n  \
        framepipe clip site.db --source door --from 2026-03-02T08:00 --to 2026-03-02T08:05 -o out.mp4")]
    Clip {
        /// A file that `--store` has written
        store: PathBuf,
        #[command(flatten)]
        options: crate::ClipOptions,
        /// The MP4 to write
        #[arg(short, long, value_name = "PATH")]
        output: PathBuf,
    },
    /// Find objects in a store by words or by example
    #[command(
        override_usage = "framepipe search [OPTIONS] <STORE>... <WORDS | --like PHOTO | --like NUMBER>",
        after_help = "Examples:\n  framepipe search site.db \"a woman in a red jacket\" --sheet hits.jpg\n  \
        framepipe search site.db --like 1234 --clips hits/"
    )]
    Search(SearchFlags),
    /// Serve a store's Review and Reports, with no run
    Serve {
        /// A file that `--store` has written
        store: PathBuf,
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
