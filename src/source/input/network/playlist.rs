//! Keeps an HLS stream's secrets on its own server.
//!
//! The demuxer fetches the stream's parts itself, and takes a login only from a URL. It also tells
//! every server the playlist's URL, as the `Referer`, and a path or a query may hold a password. So
//! it is told only the server, and gets a playlist whose entries are whole URLs.

use gst::prelude::*;
use url::Url;

use crate::source::address::remote::Remote;

/// Takes the login out of the answer to a query for the stream's URL, and the path and the query
/// too once the playlist `is_resolved`.
pub fn hide_secrets(query: &mut gst::query::Uri, is_resolved: bool) {
    let hide = |url: Option<gst::glib::GString>| {
        let mut url = Url::parse(&url?).ok()?;
        url.set_password(None).and(url.set_username("")).ok()?;
        Some(String::from(if is_resolved { url.join("/").ok()? } else { url }))
    };
    let (url, redirect) = (hide(query.uri()), hide(query.redirection().0));
    query.set_uri(url.as_deref());
    query.set_redirection(redirect.as_deref(), query.redirection().1);
}

/// `playlist`, which comes through `pad`, with whole URLs, and the login in those that may have it.
pub fn resolve(playlist: &str, pad: &gst::Pad, remote: &Remote) -> String {
    let mut query = gst::query::Uri::new();
    pad.query(&mut query);
    let base = query.redirection().0.or(query.uri()).and_then(|url| Url::parse(&url).ok());
    let whole = |name: &str| match base.as_ref().and_then(|base| base.join(name).ok()) {
        Some(url) if url.username().is_empty() && remote.is_server_of(url.as_str()) => {
            remote.with_login(url.as_str())
        }
        url => url.map_or(name.to_owned(), String::from),
    };
    // One that grows is fetched again, so the demuxer must find its URL in a list of variants.
    if !playlist.contains("#EXT-X-ENDLIST") && !playlist.contains("#EXT-X-STREAM-INF") {
        return format!("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{}\n", whole(""));
    }
    let line = |line: &str| {
        let quoted =
            line.split_once("URI=\"").and_then(|(tag, rest)| Some((tag, rest.split_once('"')?)));
        match quoted {
            Some((tag, (name, rest))) => format!("{tag}URI=\"{}\"{rest}\n", whole(name)),
            None if line.is_empty() || line.starts_with('#') => format!("{line}\n"),
            None => whole(line) + "\n",
        }
    };
    playlist.trim_start_matches('\u{feff}').lines().map(str::trim).map(line).collect()
}
