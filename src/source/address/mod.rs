//! What a source's `uri` points at, and how to speak of it without giving a password away.

pub mod jpeg;
pub mod keys;
pub mod local;
pub mod remote;
pub mod tls;
pub mod trust;
pub mod unread;
pub mod videos;

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::config::{SourceConfig, is_like_address};
use remote::{Remote, decode, expand};
use videos::Videos;

/// What `-` stands for.
pub const STDIN: &str = "/dev/stdin";

/// A stream's name that is shorter is a plain word, and no secret.
const SHORTEST_KEY: usize = 8;

/// Where frames come from.
#[derive(Clone)]
pub enum Address {
    File(PathBuf),
    /// One image, or a folder until its [`videos::FolderContents`] says that it is one of videos.
    Images(PathBuf),
    Videos(Videos),
    Network(Remote),
    V4l2(String),
    Csi(u8),
    /// A GStreamer pipeline, as `gst-launch-1.0` takes it.
    Custom(String),
}

impl Address {
    pub fn parse(config: &SourceConfig) -> Result<Self> {
        // Spaces come along when an address is pasted, but a file may really have them.
        let exists = |text| Path::new(text).exists();
        let uri = if exists(&*config.uri) { &config.uri } else { config.uri.trim() };
        if uri.contains('\0') {
            return Err(Error::usage("the uri holds a zero byte"));
        } else if let Some(pipeline) = uri.strip_prefix("gst:") {
            return Ok(Self::Custom(expand(pipeline)?));
        } else if let Some(path) = file_uri(uri).filter(|_| !exists(uri)) {
            return Ok(Self::file(path));
        }
        let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        let Some((scheme, rest)) = uri.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
        else {
            return Self::local(uri);
        };
        refuse_file_scheme(uri)?;
        match scheme.to_ascii_lowercase().as_str() {
            "v4l2" => Ok(Self::V4l2(rest.to_owned())),
            "csi" => rest.parse().map(Self::Csi).map_err(|_| {
                Error::usage("a CSI camera is `csi://N`, where N is the sensor's number")
            }),
            scheme => Remote::parse(scheme, rest, config).map(Self::Network),
        }
    }

    fn local(text: &str) -> Result<Self> {
        let path = at_home(text);
        if text.is_empty() {
            Err(Error::usage("the uri is empty"))
        } else if text == "-" {
            Ok(Self::file(STDIN.into()))
        } else if text.bytes().all(|byte| byte.is_ascii_digit()) && !path.exists() {
            Ok(Self::V4l2(format!("/dev/video{text}")))
        } else if text.starts_with("/dev/video") || text.starts_with("/dev/v4l/") {
            Ok(Self::V4l2(text.to_owned()))
        } else if is_like_address(text) && !path.exists() {
            // As a missing file it would be printed, password and all.
            Err(Error::usage("no such file; a camera's address starts with rtsp:// or http://"))
        } else {
            Ok(Self::file(path))
        }
    }

    fn file(path: PathBuf) -> Self {
        if path.is_dir() || local::is_image(&path) { Self::Images(path) } else { Self::File(path) }
    }

    pub fn remote(&self) -> Option<&Remote> {
        if let Self::Network(remote) = self { Some(remote) } else { None }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::Images(path) => Some(path),
            Self::Videos(videos) => Some(&videos.folder),
            _ => None,
        }
    }

    /// Whether it is a camera for certain, however its frames are to be delivered.
    pub fn is_camera(&self) -> bool {
        match self {
            Self::Network(remote) => remote.is_rtsp(),
            _ => matches!(self, Self::V4l2(_) | Self::Csi(_)),
        }
    }

    /// Enough of the address to recognise it. Some cameras take their password in the path or the
    /// query, so a URL stops at the port.
    pub fn shown(&self) -> String {
        match self {
            Self::File(path) | Self::Images(path) => path.display().to_string(),
            Self::Videos(videos) => videos.folder.display().to_string(),
            Self::Network(remote) => remote.origin().to_owned(),
            Self::V4l2(device) => device.clone(),
            Self::Csi(sensor) => format!("csi://{sensor}"),
            Self::Custom(_) => "a gst: pipeline".to_owned(),
        }
    }

    /// Takes URLs and this source's secrets out of a message from GStreamer.
    pub fn scrub(&self, message: &str) -> String {
        let secrets = match self {
            Self::Network(remote) => {
                let password = remote.login.as_ref().map(|(_, password)| password.as_str());
                let (path, query) = remote.path_and_query();
                let path = Some(path).filter(|path| path.len() > 1);
                // RTMP's errors quote the last part of the path alone.
                let stream = path.filter(|_| remote.server.scheme().starts_with("rtmp"));
                let stream = stream.and_then(|path| path.rsplit('/').next());
                let stream = stream.filter(|key| key.len() >= SHORTEST_KEY);
                [password, query.get(1..), path, stream].into_iter().flatten().collect()
            }
            Self::Custom(pipeline) => secret_words(pipeline),
            _ => return message.to_owned(),
        };
        let words = message.split(' ').map(|word| if word.contains("://") { "***" } else { word });
        let message = words.collect::<Vec<_>>().join(" ");
        let secrets = secrets.into_iter().filter(|secret: &&str| !secret.is_empty());
        secrets.fold(message, |message, secret| message.replace(secret, "***"))
    }
}

/// Refuses the schemes other than `file:` by which GStreamer reads local files. Each has its own
/// rules for what it reads, so an output could be written over an input.
pub fn refuse_file_scheme(uri: &str) -> Result<()> {
    let scheme = uri.split_once(':').map_or("", |(scheme, _)| scheme).to_ascii_lowercase();
    let remedy = match &*scheme {
        "splitmux" => "`gst:splitmuxsrc location=PATTERN`",
        "splitfile" => "`gst:splitfilesrc location=PATTERN`",
        "multifile" | "imagesequence" => {
            "the folder's path, or `gst:multifilesrc location=PATTERN`"
        }
        "fd" => "`-` for standard input, or `/dev/fd/N`",
        "pushfile" | "admin" | "burn" | "recent" | "starred" | "trash" => "the file's path",
        _ => return Ok(()),
    };
    Err(Error::usage(format!("{scheme}:// is not read; as the source, write {remedy}")))
}

/// The values in a pipeline that may be or hold a password.
pub fn secret_words(pipeline: &str) -> Vec<&str> {
    let settings = pipeline.split_whitespace().filter_map(|word| word.split_once('='));
    settings
        .filter(|(key, value)| key.contains("pw") || key.contains("pass") || value.contains("://"))
        .map(|(_, value)| value.trim_matches(['"', '\'']))
        .collect()
}

/// The path of `file:///a`, `file://localhost/a`, `file:/a`, or the relative `file:a` or `file://a`.
pub fn file_uri(uri: &str) -> Option<PathBuf> {
    fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
        let (head, rest) = text.split_at_checked(start.len())?;
        head.eq_ignore_ascii_case(start).then_some(rest)
    }
    let rest = after(uri, "file:")?;
    let local = after(rest, "//localhost").filter(|path| path.starts_with('/'));
    let written = local.or(after(rest, "//")).unwrap_or(rest);
    let (decoded, literal) = (at_home(&decode(written)), at_home(written));
    Some(if !decoded.exists() && literal.exists() { literal } else { decoded })
}

/// Puts the home folder for a leading `~`, as no shell does inside quotes or a config.
fn at_home(text: &str) -> PathBuf {
    let path = Path::new(text);
    match (path.strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) if !path.exists() => home.join(rest),
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(uri: &str) -> Address {
        Address::parse(&SourceConfig::new(uri)).unwrap()
    }

    #[test]
    fn every_spelling_of_a_local_source_leads_to_it() {
        let home = dirs::home_dir().unwrap().join("no such.mp4").display().to_string();
        for (uri, shown) in [
            ("file:///a/b%20c.mp4", "/a/b c.mp4"),
            ("FILE://LOCALHOST/a/b c.mp4", "/a/b c.mp4"),
            ("file:/a/100%.mp4", "/a/100%.mp4"),
            ("file:a.mp4", "a.mp4"),
            ("file://localhost.mp4", "localhost.mp4"),
            ("file://~/no%20such.mp4", &home),
            (" ~/no such.mp4\n", &home),
            ("~a.mp4", "~a.mp4"),
            ("-", STDIN),
            ("12", "/dev/video12"),
            (" RTSP://cam.test/a\r\n", "rtsp://cam.test"),
        ] {
            assert_eq!(parse(uri).shown(), shown);
        }
        assert!(parse("12").is_camera() && parse("RTSP://cam.test").is_camera());
    }

    #[test]
    fn messages_lose_passwords_wherever_the_address_had_them() {
        let uri = "http://me:one@cam.test:81/user=a_password=two?token=three";
        let address = Address::parse(&SourceConfig::new(uri)).unwrap();
        assert_eq!(address.shown(), "http://cam.test:81");
        let message = format!("404, URL: {uri}, for /user=a_password=two as one with token=three");
        assert_eq!(address.scrub(&message), "404, URL: *** for *** as *** with ***");
    }
}
