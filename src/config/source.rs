//! The keys that describe a source.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use clap::ValueEnum;
use serde::Deserialize;

use super::path::source_uri;
use super::values::{self, KeyedTable};
use crate::base::error::{Error, Result};

/// One `[[source]]`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SourceConfig {
    /// A file, a folder of images, a URL, a device or `gst:PIPELINE`.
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
    /// The frame rate to ask of a V4L2 or CSI camera or a snapshot URL, or of a folder of images.
    pub fps: Option<f64>,
    /// The part of its frames that goes to the models, in place of the config's `roi`.
    #[serde(default, deserialize_with = "values::corners")]
    pub roi: Option<[f64; 4]>,
}

impl SourceConfig {
    /// A source with nothing overridden.
    pub fn new(uri: impl Into<String>) -> Self {
        Self { uri: uri.into(), ..Self::default() }
    }

    pub(crate) fn uses_udp(&self) -> bool {
        self.transport == Some(Transport::Udp)
    }

    /// Refuses a `roi` that is no part of a frame.
    pub(crate) fn check_roi(&self) -> Result<()> {
        check_roi(self.roi)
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

pub(super) fn check_roi(roi: Option<[f64; 4]>) -> Result<()> {
    let Some(roi @ [x1, y1, x2, y2]) = roi else { return Ok(()) };
    let rule = if roi.iter().any(|&value| value > 1.0) {
        "must be fractions of the frame from 0 to 1, not pixels: divide by its width and height"
    } else if !roi.iter().all(|&value| value >= 0.0) {
        "must be fractions of the frame from 0 to 1"
    } else if x1 >= x2 || y1 >= y2 {
        "is x1, y1, x2, y2: the top left corner and then the bottom right, so x1 < x2 and y1 < y2"
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("roi {roi:?} {rule}")))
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
