//! From coded video to frames that the back end can read.

pub mod bitstream;
pub mod decoder;
mod format;
mod guards;
pub mod hints;
pub mod jetson;
pub mod jpeg;
mod levels;
pub mod nvcodec;
pub mod nvdec;
pub mod nvmm;
pub mod picture;
pub mod pinned;
pub mod pixels;
pub mod still;
pub mod timeline;
pub mod times;
