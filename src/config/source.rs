//! Methods of a source's keys.

use std::fmt;
use std::str::FromStr;

use super::choices::Transport;
use super::keys::{SourceConfig, SourceSettings};
use super::path::source_uri;
use super::values::KeyedTable;
use crate::base::error::{Error, Result};

impl SourceConfig {
    /// A source with nothing overridden.
    pub fn new(uri: impl Into<String>) -> Self {
        Self { uri: uri.into(), ..Self::default() }
    }

    pub(crate) fn uses_udp(&self) -> bool {
        self.transport == Some(Transport::Udp)
    }
}

impl KeyedTable for SourceConfig {
    const FORMS: &str = "a source's uri, or [[source]] tables";

    fn from_text(uri: &str) -> Result<Self> {
        uri.parse()
    }
}

/// Reads a `uri` as people type it, where a leading `~` is the home folder.
impl FromStr for SourceConfig {
    type Err = Error;

    fn from_str(uri: &str) -> Result<Self> {
        source_uri(uri.to_owned()).map(Self::new)
    }
}

/// Leaves out whatever may hold a password.
impl fmt::Debug for SourceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceConfig").field("name", &self.name).finish_non_exhaustive()
    }
}

impl SourceSettings {
    /// Whether some frames go by without being inferred.
    pub fn skips_frames(&self) -> bool {
        self.detect_fps.is_some() || self.keyframes || self.motion
    }
}
