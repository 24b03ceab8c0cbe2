//! H.264 out: videos, streams and clips.

mod choice;
mod clip;
mod encoder;
mod encoding;
mod file;
mod pipeline;
mod salvage;
mod stream;

pub use choice::{Encoders, working_encoders};
pub use clip::{Clip, RawEncoder};
pub use file::VideoFile;
pub use stream::Stream;
