//! The keys that describe a source.

use std::fmt;

use clap::ValueEnum;
use serde::Deserialize;

/// One `[[source]]`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SourceConfig {
    /// A file, a folder of images, a URL, a device or `gst:PIPELINE`.
    pub uri: String,
    /// Marks its results; the file's stem or `camN` if not set.
    pub name: Option<String>,
    /// Whether to keep only the newest frame and reconnect; by the kind of source if not set.
    pub live: Option<bool>,
}

impl SourceConfig {
    /// A source with nothing overridden.
    pub fn new(uri: impl Into<String>) -> Self {
        Self { uri: uri.into(), ..Self::default() }
    }
}

/// Leaves out whatever may hold a password.
impl fmt::Debug for SourceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceConfig").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Which video decoders to use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DecoderChoice {
    /// The GPU's where it can decode the video, else software.
    #[default]
    Auto,
    /// The GPU's, or fail.
    Hardware,
    /// The CPU.
    Software,
}
