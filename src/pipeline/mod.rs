//! The whole pipeline: sources, the executor, a stage for each source, and sinks.

mod control;
mod event_ids;
mod footage;
mod frames;
mod inferencer;
mod objects;
mod outputs;
mod own_source;
mod pass;
mod pictures;
mod planned;
mod results;
mod roster;
mod round;
mod run;
mod saved_edits;
mod stage;
mod summary;
mod supervisor;
#[cfg(test)]
mod tests;
mod threads;
mod trace;

pub(crate) use control::open_sources;
pub use control::{Control, Reloader};
pub(crate) use footage::read_footage;
pub(crate) use frames::{Sample, read_samples};
pub use inferencer::{Inferencer, Ticket};
pub use own_source::Source;
pub use results::{Messages, Results};
pub use run::{Builder, Pipeline};
pub(crate) use stage::{Batch, Stage};
