//! Plain types and tools that everything else uses.

pub mod ahead;
mod attributes;
pub mod clock;
pub mod coverage;
pub mod error;
pub mod files;
pub mod followed;
pub mod geometry;
pub mod heap;
pub mod plugins;
pub mod pool;
pub mod priority;
pub mod progress;
pub mod recording;
pub mod report;
pub mod rotated;
pub mod sync;
pub mod tensor;
mod timeline;

/// What the program calls itself to a server.
pub const USER_AGENT: &str = concat!("framepipe/", env!("CARGO_PKG_VERSION"));
