//! The SQLite file that keeps events, and when each source was watched.

mod file;
pub mod identity;

mod alerts;
mod history;
mod report;
mod rows;

mod writer;

pub use alerts::recent_alerts;
pub use file::check;
pub use history::History;
pub use report::{Report, ReportOptions, ReportRow, report};
pub use rows::{Row, StoredEvent, Watched};
pub use writer::{Rows, Store, Writer};
