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

mod service;

mod replay;

pub use config::Config;
pub use error::{Error, ErrorKind, Result};
pub use geometry::{Resize, Size};
pub use preprocess::Channels;
pub use progress::bars as progress_bars;
pub use sync::Stop;
pub use tensor::{DType, TensorInfo};
