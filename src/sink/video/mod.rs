//! H.264 out: videos, streams and clips.

mod choice;
mod clip;
mod encoder;
mod encoding;
mod file;
mod gops;
mod pipeline;
mod salvage;
mod stream;

pub use choice::{Encoders, working_encoders};
pub use clip::{Clip, encode_to_ring, mp4_like};
pub use encoding::Encoding;
pub use file::VideoFile;
pub use pipeline::FedPipeline;
pub use stream::Stream;
