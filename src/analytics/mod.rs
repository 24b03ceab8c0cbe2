//! From detections to answers: track ids, events at lines and zones, and running totals.

mod check;
mod found;
mod ground;
mod merge;
pub mod reid;
mod rule;
mod scene;
mod shapes;
mod tally;
#[cfg(test)]
mod tests;
pub mod track;

pub use check::check_rules;
pub use found::FoundCounter;
pub use merge::{Merge, retain_detections};
pub use scene::Scene;
