//! Changes to one source, line, zone or alert, in a config and in the text of its file.

mod change;
mod comments;
mod controller;
mod document;
mod file;
mod merge;
mod tables;
#[cfg(test)]
mod tests;

pub use change::{Edit, NamedTable, TableKind};
pub use controller::{Controller, Saved};
pub use file::ConfigFile;
pub use tables::to_json;
