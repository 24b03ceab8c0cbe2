//! Videos, images and cameras, decoded into frame slots.
//!
//! The `planner` makes a `plan` of each source's `address`. To `play` a video, a GStreamer pipeline
//! is built of an `input`, a `demuxer` and a decoder (`decode`), whose frames get a time, a number
//! and a slot, and go to the consumer in its `context`.

// Each module imports only from those above it.
mod bus;
mod context;

mod address;

mod plan;

mod decode;
mod demuxer;

mod clock;
mod input;

mod play;

mod warm_up;

mod planner;
mod survey;

#[cfg(test)]
mod stand_ins;
#[cfg(test)]
mod tests;

pub use address::Address;
pub use clock::start_time;
pub use context::{FrameConsumer, Needs, SourceContext};
pub use planner::{PlannedSource, Planner};
pub use play::skip::Skipper;
pub use survey::survey;
pub use warm_up::WarmUp;

/// How many inputs a fuzz test tries. `FRAMEPIPE_FUZZ` multiplies them, for a longer run.
#[cfg(test)]
fn fuzz_rounds(quick: usize) -> usize {
    quick * std::env::var("FRAMEPIPE_FUZZ").map_or(1, |times| times.parse().unwrap())
}
