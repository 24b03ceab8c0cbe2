//! Changes to one source, line or zone, in a config and in the text of its file.

mod change;
mod document;
mod file;
mod tables;
#[cfg(test)]
mod tests;

pub use change::{Edit, TableKind};
pub use file::ConfigFile;
