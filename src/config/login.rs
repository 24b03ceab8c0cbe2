//! The login in an address as it is pasted: a camera's, a broker's, a webhook's or that of `save`.
//! No error quotes an address.

use std::net::Ipv4Addr;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::base::error::{Error, Result};

/// The `user:password` of an address, as it was written. It may be empty.
pub struct Login(String);

impl Login {
    /// Parts what follows `://` into the login and the rest, whose variables are filled in.
    pub fn split(scheme: &str, text: &str) -> Result<(Self, String)> {
        let (login, rest) = split_login(scheme, text)?;
        let rest = expand(rest)?;
        // A variable may have held the login too.
        let (login, rest) =
            if login.is_empty() { split_login(scheme, &rest)? } else { (login, &*rest) };
        Ok((Self(login.to_owned()), rest.to_owned()))
    }

    pub fn user(&self) -> Result<String> {
        expand(&decode(self.0.split_once(':').map_or(&self.0, |(user, _)| user)))
    }

    pub fn password(&self) -> Result<String> {
        expand(&decode(self.0.split_once(':').map_or("", |(_, password)| password)))
    }
}

/// A URL without its login, and the user and password. `None` if it is no URL of these `schemes`.
pub fn split_url(text: &str, schemes: [&str; 2]) -> Result<Option<(Url, [Option<String>; 2])>> {
    let text = if text.trim().starts_with("${") { &expand(text)? } else { text };
    let Some((scheme, rest)) = text.trim().split_once("://") else { return Ok(None) };
    let Some(scheme) = schemes.iter().find(|known| scheme.eq_ignore_ascii_case(known)) else {
        return Ok(None);
    };
    let (login, rest) = Login::split(scheme, rest)?;
    let login = [login.user()?, login.password()?].map(|it| Some(it).filter(|it| !it.is_empty()));
    Ok(Url::parse(&format!("{scheme}://{rest}")).ok().filter(Url::has_host).map(|url| (url, login)))
}

/// Parts the host and port, or what stands in their place, from the path and query.
pub fn split_server(text: &str) -> (&str, &str) {
    text.split_at(text.find(['/', '?', '#']).unwrap_or(text.len()))
}

/// What stands where a URL has its host and port.
#[derive(Clone, Copy)]
struct HostText {
    /// It is a host, with a port or without.
    is_valid: bool,
    /// Its name is an IP address or `localhost`.
    is_numeric: bool,
    /// Its name is that or has a dot inside, as a piece of a login seldom has.
    is_full: bool,
    has_port: bool,
}

impl HostText {
    fn of(text: &str) -> Self {
        let text = expand(text).unwrap_or_else(|_| text.to_owned());
        let text = split_server(&text).0;
        let colon = text.rfind(':').filter(|&at| !text[at..].contains(']'));
        let (name, port) = colon.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])));
        let is_numeric = name.parse::<Ipv4Addr>().is_ok()
            || name.starts_with('[') && url::Host::parse(name).is_ok()
            || name.eq_ignore_ascii_case("localhost");
        let is_name =
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-._".contains(c));
        let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok();
        Self {
            is_valid: (is_numeric || is_name) && port.is_none_or(is_port),
            is_numeric,
            is_full: is_numeric || is_name && name.trim_matches('.').contains('.'),
            has_port: port.is_some(),
        }
    }
}

/// By the grammar, a login ends at the last `@` before the first `/`, `?` or `#`. People also paste
/// passwords that hold those unescaped. Such a login is taken where the grammar finds no host, and
/// an address that reads well both ways is refused, as a guess could hand out the password.
fn split_login<'a>(scheme: &str, text: &'a str) -> Result<(&'a str, &'a str)> {
    // A broker's address has no path.
    if scheme.starts_with("mqtt") {
        return Ok(text.rsplit_once('@').unwrap_or(("", text)));
    }
    let (authority, target) = split_server(text);
    let split_at = |at: usize| (&text[..at], &text[at + 1..]);
    let by_grammar = authority.rfind('@').map_or(("", text), split_at);
    let has_login = authority.contains('@');
    let later: Vec<_> = (target.match_indices('@').map(|(at, _)| split_at(authority.len() + at)))
        .map(|reading| (reading, HostText::of(split_server(reading.1).0)))
        .filter(|(_, place)| place.is_valid)
        .collect();
    // Without a colon there is no password, and a colon that starts the text is a listener's.
    let has_password = !authority.starts_with([':', '[']) && authority.contains(':');
    let (Some(&(unescaped, _)), true) = (later.first(), has_password) else {
        return Ok(by_grammar);
    };
    let named = HostText::of(split_server(by_grammar.1).0);
    // No camera's address has a fragment straight after the host.
    if named.is_valid && !target.starts_with('#') {
        let before = &unescaped.0[authority.len()..];
        let is_in_query = before.split_once('?').is_some_and(|(_, query)| query.contains('='));
        let has_rival = later.iter().any(|(_, place)| place.is_full || place.has_port);
        if named.is_full || is_in_query || named.has_port && (has_login || !has_rival) {
            return Ok(by_grammar);
        }
        // In `me:p@ss/word@cam.test/a`, a bare word loses to a full name: a camera's path has no `@`,
        // though a web server's may. Only an e-mail address might end it, as in `nvr/a@b.test`.
        if let [(_, rival)] = later[..]
            && scheme.starts_with("rtsp")
            && has_login
            && !named.has_port
            && rival.is_full
            && (rival.is_numeric || rival.has_port || split_server(unescaped.1).1.starts_with('/'))
            && !before.contains(['?', '#'])
        {
            return Ok(unescaped);
        }
    } else {
        // Such as a server whose port was mistyped.
        let port_is_near = authority
            .split(':')
            .nth(1)
            .is_some_and(|port| port.starts_with(|c: char| c.is_ascii_digit()) || port.is_empty());
        let may_be_host = named.is_numeric || named.is_full && (has_login || port_is_near);
        if later.len() == 1 && !may_be_host {
            return Ok(unescaped);
        }
    }
    Err(Error::usage(
        "it is not clear which @ ends the login; in a password write / ? and # as %2F %3F and %23, \
         or use a variable or a source's `password` key; in a path write @ as %40, or name the host by its IP address",
    ))
}

/// Escapes each `%` that starts no escape, which strict parsers refuse.
pub fn escape_stray_percent(text: &str) -> String {
    let mut pieces = text.split('%');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| text + if is_escape(piece) { "%" } else { "%25" } + piece)
}

fn is_escape(after_percent: &str) -> bool {
    after_percent.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2
}

/// Undoes percent-encoding. Text with a stray `%` was never encoded, and stays as it is.
pub fn decode(text: &str) -> String {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) => decoded.into_owned(),
        _ => text.to_owned(),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_reads_the_same_in_every_kind_of_address() {
        for scheme in ["rtsp", "https", "mqtt"] {
            let read = |rest| split_url(&format!("{scheme}://{rest}"), [scheme, "other"]);
            for (rest, password) in [
                ("me:p@ss@a.test/", "p@ss"),
                ("me:p/w#1@a.test/", "p/w#1"),
                ("me:p%2Fw@a.test/", "p/w"),
                ("me:100%41%@a.test/", "100%41%"),
                ("me:${CARGO_PKG_NAME}@a.test/", "framepipe"),
            ] {
                let (url, login) = read(rest).unwrap().unwrap();
                assert_eq!(url.as_str(), format!("{scheme}://a.test/"));
                assert_eq!(login, ["me", password].map(|it| Some(it.to_owned())), "{scheme}");
            }
        }
    }

    #[test]
    fn an_at_sign_in_a_path_does_not_send_the_login_elsewhere() {
        let read = |text| split_url(text, ["rtsp", "http"]);
        let (url, _) = read("rtsp://me:pw@a.test/door@b.test/c").unwrap().unwrap();
        assert_eq!(url.host_str(), Some("a.test"));
        assert!(read("http://me:123/4@a.test/hook").is_err());
    }
}
