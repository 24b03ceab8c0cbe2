//! A desktop or server GPU's video decoders, through the driver's own library.
//!
//! GStreamer's plugin for them takes seconds to load, and makes a new decoder for every stream.

mod decoder;
mod parser;
mod pool;
mod sys;

pub use decoder::{Codec, Coding};
pub use parser::{Output, Parser, Picture};
pub use pool::add_spare;
