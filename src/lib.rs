//! Video files and cameras in, a neural network's results out, as fast as the GPU allows.

mod error;
mod files;
mod geometry;
mod layout;
mod pool;
mod progress;
mod reduce;
mod sync;
mod tensor;

mod frame;
mod preprocess;
pub mod report;

pub mod config;
mod telemetry;

mod analytics;
mod model;
mod track;

mod backend;
mod sink;
mod source;

mod launch;
mod service;

mod pipeline;

mod commands;
mod inferencer;
mod replay;

pub use backend::cuda::{AfterInference, DeviceBatch, DeviceTensor};
pub use commands::{Benchmark, Diagnosis, bench, build, doctor, inspect, verify};
pub use config::Config;
pub use error::{Error, ErrorKind, Result};
pub use frame::{Frame, Image, Picture};
pub use geometry::{Resize, Size};
pub use inferencer::{Inferencer, Ticket};
pub use launch::Agreement;
pub use model::family_names;
pub use pipeline::{Builder, Control, Pipeline, Results, Source};
pub use preprocess::Channels;
pub use progress::bars as progress_bars;
pub use replay::{ReplayOptions, replay};
pub use sink::draw::Painter;
pub use sink::{Delivery, Message, Sink, SourceId, SourceInfo};
pub use sync::Stop;
pub use telemetry::Monitor;
pub use tensor::{DType, TensorInfo};
