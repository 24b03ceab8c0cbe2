//! Plain types and tools that everything else uses.

pub mod error;
pub mod files;
pub mod geometry;
pub mod plugins;
pub mod pool;
pub mod progress;
pub mod report;
pub mod rotated;
pub mod sync;
pub mod tensor;
