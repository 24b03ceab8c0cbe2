//! Video files and cameras in, a neural network's results out, as fast as the GPU allows.
//!
//! Start with [`Pipeline`] for whole runs, or [`Inferencer`] for single pictures.

// Each module imports only from those above it.
mod base;

mod frame;

pub mod config;
mod telemetry;

mod model;

mod analytics;

mod store;

mod backend;
mod sink;
mod source;

mod clip;

mod search;

mod service;

mod pipeline;

mod commands;

pub mod cli;

pub use analytics::Rules;
pub use backend::cuda::{AfterInference, DeviceBatch, DeviceTensor};
pub use base::error::{Error, ErrorKind, Result};
pub use base::geometry::{Resize, Size};
pub use base::report;
pub use base::sync::Stop;
pub use base::tensor::{DType, TensorInfo};
pub use clip::{ClipOptions, clip};
pub use commands::{ReportFiles, save_report};
pub use config::Config;
pub use frame::preprocess::Channels;
pub use frame::{DevicePicture, Frame, Image, Picture};
pub use pipeline::{
    Builder, Control, Inferencer, Messages, Pipeline, Reloader, Results, Source, Ticket,
};
pub use search::{Hit, Hits, Query, SearchOptions, Searcher, search};
pub use sink::draw::Painter;
pub use sink::{Delivery, Message, Sink, SourceId, SourceInfo};
pub use store::{Cell, Report, ReportOptions, ReportRow, Table, report};
pub use telemetry::Monitor;

/// The README's example must compile.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
