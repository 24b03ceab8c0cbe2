//! From detections to answers: track ids, events at lines and zones, and running totals.

mod alert;
mod analysis;
mod best_view;
mod blur;
mod check;
mod checkpoint;
mod crossing;
mod fill;
mod filter;
mod follow;
mod found;
mod ground;
mod hindsight;
mod idle;
mod merge;
mod object;
mod plan;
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
mod who;

pub use analysis::Analysis;
pub use best_view::Quality;
pub use blur::Blur;
pub use check::{check_against_models, check_rules};
pub use fill::carry_over;
pub use filter::Filter;
pub use hindsight::{Deed, Doubts, Hindsight, Journey, Meeting, Outcome, Rules, SourceRules};
pub use merge::{Merge, find_repeats};
pub use object::{Object, PathPoint};
pub use plan::{AnalysisPlan, Needs};
pub use scene::Occupants;
pub use votes::{Turn, Votes};
pub use who::{TrackTraits, Traits};
