//! What a run knows about itself: live counters and the timeline.

mod stats;

pub use stats::{DropReason, SourceState, SourceStats, Status};
