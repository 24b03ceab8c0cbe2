//! The SQLite file that keeps objects, events, and when each source was watched.

pub mod file;
pub mod identity;
pub mod objects;
pub mod question;
pub mod review;
pub mod videos;

mod cameras;
mod checkpoints;
mod dating;
mod held;
mod history;
mod inputs;
mod letters;
mod report;
mod resolve;
mod rows;
mod run;
mod schema;
mod summariser;
mod unsent;
mod writer;

pub use cameras::{CameraAddress, check_cameras};
pub use identity::History;
pub use inputs::Inputs;
pub use letters::Letter;
pub use report::{
    Cell, HEAT_GRID, Overview, Report, ReportOptions, ReportRow, Spot, Table, Trail, overviews,
    report, unwatched,
};
pub use resolve::{camera_rules, check};
pub use rows::{Row, Rows, StoredEvent, Watched};
pub use run::Store;
pub use unsent::Unsent;
pub use writer::Writer;
