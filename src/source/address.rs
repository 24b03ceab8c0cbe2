//! What a source's `uri` points at, and how to speak of it without giving a password away.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use super::images;
use crate::config::SourceConfig;
use crate::error::{Error, Result};

/// Where frames come from.
#[derive(Clone)]
pub(super) enum Address {
    File(PathBuf),
    /// One image, or a folder of them.
    Images(PathBuf),
    Network(Remote),
    V4l2(String),
    Csi(u8),
    /// A GStreamer pipeline, as `gst-launch-1.0` takes it.
    Custom(String),
}

/// A URL and its login, kept apart.
#[derive(Clone)]
pub(super) struct Remote {
    /// Holds no login, but its path and query may hold a key.
    pub url: Url,
    pub login: Option<(String, String)>,
}

impl Address {
    pub fn parse(config: &SourceConfig) -> Result<Self> {
        let uri = config.uri.as_str();
        if let Some(pipeline) = uri.strip_prefix("gst:") {
            return Ok(Self::Custom(expand(pipeline)?));
        }
        let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        let Some((scheme, rest)) = uri.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
        else {
            return Self::local(uri);
        };
        match scheme.to_ascii_lowercase().as_str() {
            "file" => Ok(Self::file(decode(rest.trim_start_matches("localhost")).into())),
            "v4l2" => Ok(Self::V4l2(rest.to_owned())),
            "csi" => rest.parse().map(Self::Csi).map_err(|_| {
                Error::usage("a CSI camera is `csi://N`, where N is the sensor's number")
            }),
            _ => Remote::parse(scheme, rest, config).map(Self::Network),
        }
    }

    fn local(text: &str) -> Result<Self> {
        let has_login = text.split_once(':').is_some_and(|(_, rest)| rest.contains('@'));
        if text.is_empty() {
            Err(Error::usage("the uri is empty"))
        } else if text.starts_with("/dev/video") || text.starts_with("/dev/v4l/") {
            Ok(Self::V4l2(text.to_owned()))
        } else if has_login && !Path::new(text).exists() {
            // As a missing file it would be printed, password and all.
            Err(Error::usage("no such file; a camera's address starts with rtsp:// or http://"))
        } else {
            Ok(Self::file(text.into()))
        }
    }

    fn file(path: PathBuf) -> Self {
        if path.is_dir() || images::is_image(&path) { Self::Images(path) } else { Self::File(path) }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::Images(path) => Some(path),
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
            Self::Network(remote) => remote.url[..url::Position::BeforePath].to_owned(),
            Self::V4l2(device) => device.clone(),
            Self::Csi(sensor) => format!("csi://{sensor}"),
            Self::Custom(_) => "a gst: pipeline".to_owned(),
        }
    }

    /// Takes URLs and this source's secrets out of a message from GStreamer.
    pub fn scrub(&self, message: &str) -> String {
        let secrets = match self {
            Self::Network(Remote { url, login }) => {
                let password = login.as_ref().map(|(_, password)| password.as_str());
                let path = Some(url.path()).filter(|path| path.len() > 1);
                [password, url.query(), path].into_iter().flatten().collect()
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

/// The values in a pipeline that may be or hold a password.
pub(super) fn secret_words(pipeline: &str) -> Vec<&str> {
    let settings = pipeline.split_whitespace().filter_map(|word| word.split_once('='));
    settings
        .filter(|(key, value)| key.contains("pw") || key.contains("pass") || value.contains("://"))
        .map(|(_, value)| value.trim_matches(['"', '\'']))
        .collect()
}

impl Remote {
    fn parse(scheme: &str, rest: &str, config: &SourceConfig) -> Result<Self> {
        let (login, rest) = split_login(rest);
        let url = Url::parse(&format!("{scheme}://{}", expand(rest)?))
            .map_err(|error| Error::usage(format!("not a valid {scheme}:// address: {error}")))?;
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let user = config.username.clone().map_or_else(|| expand(&decode(user)), Ok)?;
        let password = match (&config.password, &config.password_env) {
            (Some(_), Some(_)) => {
                return Err(Error::usage("set either password or password_env, not both"));
            }
            (Some(password), None) => password.clone(),
            (None, Some(name)) => variable(name)?,
            (None, None) => expand(&decode(password))?,
        };
        if user.is_empty() && !password.is_empty() {
            return Err(Error::usage("there is a password but no username"));
        }
        Ok(Self { url, login: (!user.is_empty()).then_some((user, password)) })
    }

    pub fn is_rtsp(&self) -> bool {
        self.url.scheme().starts_with("rtsp")
    }

    pub fn is_http(&self) -> bool {
        matches!(self.url.scheme(), "http" | "https")
    }

    /// Whether it names a video file on a web server.
    pub fn is_recording(&self) -> bool {
        self.serves(&["mp4", "m4v", "mov", "mkv", "webm", "avi"])
    }

    /// Whether it is HLS or DASH, which deliver several seconds of video at a time.
    pub fn is_playlist(&self) -> bool {
        self.serves(&["m3u8", "mpd"])
    }

    fn serves(&self, extensions: &[&str]) -> bool {
        let extension = Path::new(self.url.path()).extension().unwrap_or_default();
        self.is_http() && extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
    }
}

/// Splits at the last `@`, as people paste passwords that hold `@`, `/` and `#` unescaped.
fn split_login(text: &str) -> (&str, &str) {
    let user = |login: &str| !login.split(':').next().unwrap_or(login).contains(['/', '?', '[']);
    text.rsplit_once('@').filter(|(login, _)| user(login)).unwrap_or(("", text))
}

/// Undoes percent-encoding. Text with a stray `%` was never encoded, and stays as it is.
fn decode(text: &str) -> String {
    let is_escape =
        |rest: &str| rest.bytes().take(2).filter(|byte| byte.is_ascii_hexdigit()).count() == 2;
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) => decoded.into_owned(),
        _ => text.to_owned(),
    }
}

/// Replaces each `${NAME}` with that environment variable.
fn expand(text: &str) -> Result<String> {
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

fn variable(name: &str) -> Result<String> {
    std::env::var(name)
        .map_err(|_| Error::usage(format!("the environment variable {name} is not set")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remote(uri: &str) -> (String, Option<(String, String)>) {
        match Address::parse(&SourceConfig::new(uri)).unwrap() {
            Address::Network(remote) => (remote.url.into(), remote.login),
            _ => panic!("{uri} is not remote"),
        }
    }

    #[test]
    fn any_password_is_parted_from_the_url_whether_escaped_or_not() {
        let mut random = fastrand::Rng::with_seed(2);
        let characters: Vec<_> = "@:/#?!&=+ []\\\"'$äz9".chars().collect();
        for _ in 0..500 {
            let password: String =
                (0..8).map(|_| characters[random.usize(..characters.len())]).collect();
            let escaped = percent_encoding::utf8_percent_encode(
                &password,
                percent_encoding::NON_ALPHANUMERIC,
            );
            for written in [password.clone(), escaped.to_string()] {
                let (url, login) = remote(&format!("rtsp://me:{written}@cam.test:554/a?b=c"));
                assert_eq!(url, "rtsp://cam.test:554/a?b=c");
                assert_eq!(login, Some(("me".to_owned(), password.clone())));
            }
        }
        assert_eq!(remote("rtsp://me:100%41%@cam.test").1.unwrap().1, "100%41%");
    }

    #[test]
    fn an_at_sign_in_the_path_is_no_login() {
        assert_eq!(remote("https://a.test/@me/v.mp4"), ("https://a.test/@me/v.mp4".into(), None));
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
