//! The keys that describe a source.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use clap::ValueEnum;
use serde::Deserialize;

use super::path::source_uri;
use super::rules::IgnoreConfig;
use super::values::{self, KeyedTable};
use crate::base::error::{Error, Result};

/// One `[[source]]`.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SourceConfig {
    /// A file, a folder, a URL, a device or `gst:PIPELINE`.
    #[serde(deserialize_with = "values::uri")]
    pub uri: String,
    /// Marks its results; the file's stem or `camN` if not set.
    #[serde(default, deserialize_with = "values::text")]
    pub name: Option<String>,
    /// Whether to keep only the newest frame and reconnect; by the kind of source if not set.
    pub live: Option<bool>,
    /// The camera's user, in place of one in `uri`.
    pub username: Option<String>,
    /// The camera's password exactly as it is, in place of one in `uri`.
    #[serde(default, deserialize_with = "values::secret")]
    pub password: Option<String>,
    /// The environment variable that holds the camera's password.
    pub password_env: Option<String>,
    /// PEM certificates to trust for `rtsps://` and `https://`, besides the system's.
    #[serde(default, deserialize_with = "values::path")]
    pub ca_file: Option<PathBuf>,
    /// How an RTSP camera sends its video; TCP if not set.
    pub transport: Option<Transport>,
    /// How long a camera may be silent before it is reconnected; 5 if not set.
    pub timeout_seconds: Option<f64>,
    /// The picture width to ask of a V4L2 or CSI camera.
    pub width: Option<u32>,
    /// The picture height to ask of a V4L2 or CSI camera.
    pub height: Option<u32>,
    /// The frame rate to ask of a V4L2 or CSI camera or a snapshot URL, or that of a folder of images
    /// or of raw video that states none.
    pub fps: Option<f64>,
    /// In place of the config's `files`.
    pub files: Option<String>,
    /// The part of its frames that goes to the models, in place of the config's `roi`.
    #[serde(default, deserialize_with = "values::corners")]
    pub roi: Option<[f64; 4]>,
    /// In place of the config's `tile`.
    pub tile: Option<u32>,
    /// In place of the config's `tile_overlap`.
    pub tile_overlap: Option<f64>,
    /// In place of the config's `min_size`.
    pub min_size: Option<f32>,
    /// Areas whose objects are left out, besides the config's.
    #[serde(default, rename = "ignore", deserialize_with = "values::tables")]
    pub ignores: Vec<IgnoreConfig>,
    /// In place of the config's `detect_fps`.
    pub detect_fps: Option<f64>,
    /// In place of the config's `keyframes`.
    pub keyframes: Option<bool>,
    /// In place of the config's `motion`.
    pub motion: Option<bool>,
    /// In place of the config's `fill`.
    pub fill: Option<bool>,
    /// In place of the config's `time_from_name`.
    pub time_from_name: Option<String>,
    /// In place of the config's `start_time`.
    #[serde(default, deserialize_with = "values::time")]
    pub start_time: Option<String>,
    /// In place of the config's `timezone`.
    pub timezone: Option<String>,
}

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

/// How an RTSP camera sends its video.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Transport {
    /// Over the RTSP connection, which loses no packets.
    Tcp,
    /// In datagrams.
    Udp,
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
