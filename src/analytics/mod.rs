//! From detections to answers: track ids, events at lines and zones, and running totals.

mod alert;
mod blur;
mod carry;
mod check;
mod crossing;
mod event_attributes;
mod filter;
mod found;
mod ground;
mod idle;
mod merge;
pub mod reid;
mod rule;
mod scene;
mod shapes;
mod speed;
mod tally;
#[cfg(test)]
mod tests;
pub mod track;
mod transit;
mod votes;

pub use alert::Alerts;
pub use blur::Blur;
pub use carry::carry_over;
pub use check::check_rules;
pub use event_attributes::EventAttributes;
pub use filter::Filter;
pub use found::FoundCounter;
pub use idle::check_classes_found;
pub use merge::Merge;
pub use scene::Scene;
pub use votes::{Turn, Votes};
