//! A run whose tables can be edited.

use std::sync::Arc;

use super::change::{Edit, NamedTable, TableKind};
use crate::base::error::Result;
use crate::config::Config;

/// Its calls may block.
pub trait Controller: Send + Sync {
    /// The config in force, in which every source has its name.
    fn config(&self) -> Arc<Config>;

    fn tables(&self, kind: TableKind) -> Vec<NamedTable> {
        kind.tables(&self.config())
    }

    /// Changes the run and, if asked to `save`, its config file; or else neither.
    fn edit(&self, edit: &Edit, save: bool) -> Result<Saved>;
}

/// Whether a change is in the config file too, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    Yes,
    NotAsked,
    NoFile,
    Overridden,
    SourceNotInFile,
    /// Nor is it in the run.
    EditedByHand,
}

impl Saved {
    pub fn note(self) -> Option<&'static str> {
        match self {
            Self::Yes | Self::NotAsked => None,
            Self::NoFile => Some("the run has no config file, so this lasts until it ends"),
            Self::Overridden => {
                Some("the command line wins over the config file here, so a reload undoes this")
            }
            Self::EditedByHand => Some(
                "it was changed by hand in the config file, and this would undo that; reload the \
                 file first (SIGHUP)",
            ),
            Self::SourceNotInFile => {
                Some("its source is not in the config file, so a reload undoes this")
            }
        }
    }
}
