//! Brings a login to the parts of an HLS stream that are on its own server, and to no others.
//!
//! The demuxer fetches them itself, and takes a login only from a URL. It also tells every server
//! the playlist's URL, as the `Referer`. So that one has no login, and the playlist's entries do.

use gst::prelude::*;
use url::Url;

use crate::source::address::remote::Remote;

/// Takes the login out of the answer to a query for the stream's URL.
pub fn hide_login(query: &mut gst::query::Uri) {
    let hide = |url: Option<gst::glib::GString>| {
        let mut url = Url::parse(&url?).ok()?;
        url.set_password(None).and(url.set_username("")).ok()?;
        Some(String::from(url))
    };
    let (url, redirect) = (hide(query.uri()), hide(query.redirection().0));
    query.set_uri(url.as_deref());
    query.set_redirection(redirect.as_deref(), query.redirection().1);
}

/// `playlist`, which comes through `pad`, with the login in each URL that may have it.
pub fn add_login(playlist: &str, pad: &gst::Pad, remote: &Remote) -> String {
    let mut query = gst::query::Uri::new();
    pad.query(&mut query);
    let base = query.redirection().0.or(query.uri()).and_then(|url| Url::parse(&url).ok());
    let sign = |name: &str| {
        let url = base.as_ref().and_then(|base| base.join(name).ok());
        let url = url.filter(|url| url.username().is_empty() && remote.is_server_of(url.as_str()));
        url.map_or(name.to_owned(), |url| remote.with_login(url.as_str()))
    };
    let line = |line: &str| {
        let quoted =
            line.split_once("URI=\"").and_then(|(tag, rest)| Some((tag, rest.split_once('"')?)));
        match quoted {
            Some((tag, (name, rest))) => format!("{tag}URI=\"{}\"{rest}\n", sign(name)),
            None if line.is_empty() || line.starts_with('#') => format!("{line}\n"),
            None => sign(line) + "\n",
        }
    };
    playlist.trim_start_matches('\u{feff}').lines().map(str::trim).map(line).collect()
}
