//! The keys that take one of a few words.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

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

/// How an RTSP camera sends its video.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Transport {
    /// Over the RTSP connection, which loses no packets.
    Tcp,
    /// In datagrams.
    Udp,
}

/// Which video decoders to use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DecoderChoice {
    /// The GPU's where it can decode the video, else software.
    #[default]
    Auto,
    /// The GPU's, or fail.
    Hardware,
    /// The CPU.
    Software,
}
