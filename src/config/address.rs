//! Addresses as a config has them, with logins and environment variables. No error quotes one.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer};
use url::{Position, Url};

use super::path::local_path;
use crate::base::error::{Error, Result};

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
        let Some((scheme, rest)) = split_stream(save) else { return Ok(None) };
        let rest = expand(rest)?;
        let (login, place) = split_login(&rest);
        let url = Url::parse(&format!("{scheme}://{place}")).ok();
        match url.filter(|url| url.has_host() && url.path().len() > 1) {
            Some(url) => Ok(Some(Self { url, login })),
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
    if split_stream(path).is_some() { Ok(path.to_owned()) } else { local_path(path) }
}

pub(super) fn save<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    save_path(&PathBuf::deserialize(input)?).map(Some).map_err(serde::de::Error::custom)
}

pub(super) fn split_stream(save: &Path) -> Option<(&str, &str)> {
    let is_rtsp = |scheme: &str| ["rtsp", "rtsps"].iter().any(|it| scheme.eq_ignore_ascii_case(it));
    save.to_str()?.trim().split_once("://").filter(|(scheme, _)| is_rtsp(scheme))
}

/// Parts what follows `://` into the user and password, and the rest. The password is whatever lies
/// before the last `@`, so it needs no escaping.
pub fn split_login(text: &str) -> ([Option<String>; 2], &str) {
    let (login, place) = text.rsplit_once('@').unwrap_or(("", text));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    ([user, password].map(|text| (!text.is_empty()).then(|| decode(text))), place)
}

/// Replaces each `${NAME}` with that environment variable.
pub fn expand(text: &str) -> Result<String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').filter(|(name, _)| is_name(name)) {
            Some((name, rest)) => expanded.extend([&variable(name)?, rest]),
            None => expanded.extend(["${", piece]),
        }
    }
    Ok(expanded)
}

pub fn variable(name: &str) -> Result<String> {
    std::env::var(name)
        .map_err(|_| Error::usage(format!("the environment variable {name} is not set")))
}
