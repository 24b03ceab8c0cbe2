//! What a run knows about itself: live counters and the timeline.

mod monitor;
mod stats;
mod trace;

pub use monitor::{Heartbeat, Monitor, OutputHealth, OutputStatus};
pub use stats::{DropReason, SourceState, SourceStats};
pub use trace::Trace;
