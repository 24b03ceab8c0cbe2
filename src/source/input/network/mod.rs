//! The first elements of a network source's pipeline, for each protocol.

mod answer;
mod playlist;
mod rtsp;
mod truncation;

use gst::prelude::*;
use url::{Position, Url};

use super::Input;
use crate::base::error::{Error, Result};
use crate::base::plugins::{make, pad, set_if_present};
use crate::source::address::remote::{self, Remote, escape_stray_percent};
use crate::source::bus::{Cause, Fault};
use crate::source::plan::SourcePlan;

/// An SRT `latency` from here on is in ffmpeg's microseconds, not in milliseconds.
const SRT_MICROSECONDS: u64 = 20_000;

pub fn open(remote: &Remote, plan: &SourcePlan) -> Result<Input> {
    let source = match remote.server.scheme() {
        _ if remote.is_http() => return http(remote, plan),
        _ if remote.is_rtsp() => rtsp::source(remote, plan)?,
        "rtmp" | "rtmps" if gst::ElementFactory::find("rtmp2src").is_some() => rtmp(remote, plan)?,
        "srt" => by_uri(remote, &srt_uri(remote))?,
        _ => by_uri(remote, &remote.with_login(&remote.location()))?,
    };
    Input::of(&[source])
}

/// The login goes in the URL, which ties it to this server: the client gives one from its
/// properties to any server that it is redirected to.
fn http(remote: &Remote, plan: &SourcePlan) -> Result<Input> {
    let source = make("souphttpsrc")?;
    source.set_property("location", escape_stray_percent(&remote.with_login(&remote.location())));
    set_if_present(&source, "timeout", plan.timeout.as_secs().max(1));
    if plan.reconnects {
        set_if_present(&source, "retries", 0);
    }
    if !remote.is_recording() && !remote.is_playlist() {
        set_if_present(&source, "is-live", plan.reconnects);
        set_if_present(&source, "do-timestamp", true);
    }
    let snapshot = std::sync::Arc::default();
    let sorter = answer::sorter(remote, &snapshot)?;
    let is_cut = truncation::watch(&pad(&sorter, "src")?);
    Ok(Input { snapshot, is_cut, ..Input::of(&[source, sorter])? })
}

/// Where to bring the login when `url`, to which `remote` redirected, asks for it. `None` if it has
/// been there already.
pub fn follow(remote: &Remote, url: &str) -> Result<Option<Remote>, Fault> {
    let Ok(parsed) = Url::parse(url) else { return Ok(None) };
    if !remote.is_server_of(url) {
        let other = &parsed[Position::BeforeHost..Position::AfterPort];
        let text = format!(
            "it redirects to {other}, which asks for a login; a password goes only to the server \
             in the address, so name that one if you trust it"
        );
        return Err(Fault::new(Cause::Login, text));
    }
    let target = parsed[Position::BeforePath..].to_owned();
    let is_new = parsed.scheme() != remote.server.scheme() || target != remote.target;
    let server = Url::parse(&parsed.origin().ascii_serialization()).ok();
    let moved = server.map(|server| Remote { server, target, login: remote.login.clone() });
    Ok(moved.filter(|_| is_new && parsed.username().is_empty()))
}

/// What a refusal means when no login was sent. There is then no account to lock, so a camera that
/// answers 403 while it starts is tried again.
pub fn refusal_without_login(remote: &Remote, refusal: &Fault) -> Option<Fault> {
    // Some cameras take their password in the path or the query.
    let target = remote.target.to_ascii_lowercase();
    if remote.login.is_some() || ["pass", "pw"].iter().any(|word| target.contains(word)) {
        None
    } else if refusal.http_status == Some(403) {
        let text = "the server forbids access (403); it may be starting, or need a login";
        Some(Fault::new(Cause::Access, text))
    } else {
        let text = "the server asks for a username and password, and none was given";
        Some(Fault::new(Cause::Login, text))
    }
}

/// The element's own parser needs two parts in the path, and cuts a query at its slashes.
fn rtmp(remote: &Remote, plan: &SourcePlan) -> Result<gst::Element> {
    let source = make("rtmp2src")?;
    let (application, stream) = rtmp_names(remote);
    set_if_present(&source, "scheme", remote.server.scheme());
    let host = remote.server.host_str().unwrap_or_default();
    source.set_property("host", host.trim_matches(['[', ']']));
    set_if_present(&source, "port", remote::port(&remote.server).unwrap_or_default());
    set_if_present(&source, "timeout", plan.timeout.as_secs().max(1));
    source.set_property("application", application);
    source.set_property("stream", stream);
    if let Some((user, password)) = &remote.login {
        source.set_property("username", user);
        source.set_property("password", password);
    }
    Ok(source)
}

/// The application and the stream. The last part of a path is the stream, unless it is the only one.
fn rtmp_names(remote: &Remote) -> (&str, &str) {
    let whole = remote.target.strip_prefix('/').unwrap_or(&remote.target);
    let path = &whole[..whole.len() - remote.path_and_query().1.len()];
    path.rfind('/').map_or((whole, ""), |at| (&whole[..at], &whole[at + 1..]))
}

/// A stream id starts with `#!::`, which is no fragment.
fn srt_uri(remote: &Remote) -> String {
    let setting = |pair: &str| match pair.strip_prefix("latency=").map(str::parse::<u64>) {
        Some(Ok(time)) if time >= SRT_MICROSECONDS => format!("latency={}", time / 1000),
        _ => escape_stray_percent(pair).replace('#', "%23"),
    };
    let location = remote.location();
    let query = location.split_once('?').map_or("", |(_, query)| query);
    let mut settings: Vec<_> =
        query.split('&').filter(|pair| !pair.is_empty()).map(setting).collect();
    if remote.server.host_str() == Some("0.0.0.0") && !query.contains("mode=") {
        settings.push("mode=listener".into());
    }
    format!("{}?{}", remote.origin(), settings.join("&")).trim_end_matches('?').to_owned()
}

/// Whatever GStreamer has a source for.
fn by_uri(remote: &Remote, uri: &str) -> Result<gst::Element> {
    gst::Element::make_from_uri(gst::URIType::Src, uri, None).map_err(|_| {
        Error::failure(format!(
            "no GStreamer plugin opens `{}` addresses; check the spelling, or install \
             gstreamer1.0-plugins-bad",
            remote.server.scheme()
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remote(scheme: &str, rest: &str) -> Remote {
        Remote::parse(scheme, rest, &Default::default()).unwrap()
    }

    #[test]
    fn rtmp_and_srt_addresses_keep_every_part() {
        for (rest, names) in [
            ("a.test/cam?key=a/b", ("cam?key=a/b", "")),
            ("a.test/bcs/main.bcs?password=a/b@c%40", ("bcs", "main.bcs?password=a/b@c%40")),
            ("a.test/a/b/c", ("a/b", "c")),
        ] {
            assert_eq!(rtmp_names(&remote("rtmp", rest)), names);
        }
        let uri = |rest| srt_uri(&remote("srt", rest));
        assert_eq!(
            uri("a.test:9?streamid=#!::r=a&latency=200000"),
            "srt://a.test:9?streamid=%23!::r=a&latency=200"
        );
        assert_eq!(uri(":9?latency=200"), "srt://0.0.0.0:9?latency=200&mode=listener");
    }
}
