//! `save` as a file or as the address of a stream. No error quotes one.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};
use url::{Position, Url};

use super::login::split_url;
use super::path::local_path;
use crate::base::error::{Error, Result};

const SCHEMES: [&str; 2] = ["rtsp", "rtsps"];

/// The RTSP server and path that `save` names.
#[derive(Clone)]
pub struct StreamUrl {
    /// Without the login. Its query may hold a key.
    pub url: Url,
    /// The user and the password.
    pub login: [Option<String>; 2],
}

impl StreamUrl {
    /// `None` if `save` is a file or a folder.
    pub(super) fn parse(save: &Path) -> Result<Option<Self>> {
        let Some(text) = save.to_str().filter(|_| is_stream(save)) else { return Ok(None) };
        match split_url(text, SCHEMES)?.filter(|(url, _)| url.path().len() > 1) {
            Some((url, login)) => Ok(Some(Self { url, login })),
            None => Err(Error::usage("expected a server and a name, as in rtsp://HOST:8554/NAME")),
        }
    }

    /// That of one of several sources.
    pub fn under(&self, source: &str) -> Self {
        let mut own = self.clone();
        let _ = own.url.path_segments_mut().map(|mut path| _ = path.pop_if_empty().push(source));
        own
    }
}

/// Leaves out whatever may be secret.
impl fmt::Display for StreamUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url[..Position::AfterPath])
    }
}

impl fmt::Debug for StreamUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What a typed `save` means: an RTSP address as it is, and anything else as [`local_path`] says.
pub fn save_path(path: &Path) -> Result<PathBuf> {
    if is_stream(path) { Ok(path.to_owned()) } else { local_path(path) }
}

pub(super) fn save<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    save_path(&PathBuf::deserialize(input)?).map(Some).map_err(serde::de::Error::custom)
}

pub(super) fn is_stream(save: &Path) -> bool {
    let scheme = save.to_str().and_then(|text| text.trim().split_once("://"));
    scheme.is_some_and(|(scheme, _)| SCHEMES.iter().any(|it| scheme.eq_ignore_ascii_case(it)))
}
