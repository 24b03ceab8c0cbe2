//! What the commands other than `run` do.

mod bench;
mod doctor;
mod engines;
mod replay;
mod report;
mod search;
mod verify;

pub use bench::bench;
pub use doctor::doctor;
pub use engines::{build, inspect};
pub use replay::{ReplayOptions, replay};
pub use report::{ReportFiles, report, save_report};
pub use search::{SearchFlags, search};
pub use verify::verify;
