//! What a run knows about itself: live counters.

mod monitor;
mod stats;

pub use monitor::{Heartbeat, Monitor, OutputHealth, OutputStatus};
pub use stats::{DropReason, SourceState, SourceStats};
