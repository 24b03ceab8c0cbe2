//! Where the server listens, and whom it answers.

use std::net::{IpAddr, TcpListener, ToSocketAddrs};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use percent_encoding::percent_decode_str;
use subtle::ConstantTimeEq;

use crate::base::error::{Context, Error, Result};
use crate::config::ServeConfig;
use crate::service::secret::secret;

/// A bound port.
pub struct HttpListener {
    pub(super) socket: TcpListener,
    pub(super) auth: Auth,
    /// Whether to open its page in a browser.
    pub(super) is_shown: bool,
}

impl HttpListener {
    pub fn bind(config: &ServeConfig) -> Result<Self> {
        let written = &config.address;
        if written.is_empty() && config.control {
            return Err(Error::usage("control needs the server: add --serve PORT"));
        }
        let full = match written.rsplit_once(':').unwrap_or(("", written)) {
            ("", port) => format!("127.0.0.1:{port}"),
            _ => written.clone(),
        };
        let address = full.to_socket_addrs().ok().and_then(|mut found| found.next());
        let address = address.ok_or_else(|| {
            Error::usage(format!("serve: `{written}` is not PORT or HOST:PORT with a known host"))
        })?;
        let token = secret(config.token.as_deref(), "FRAMEPIPE_TOKEN");
        match &token {
            None if !address.ip().is_loopback() => {
                return Err(Error::usage(format!(
                    "serve: other machines can reach {address}, so it needs a token; \
                     set FRAMEPIPE_TOKEN, or `token` under [serve]"
                )));
            }
            None if config.control => {
                return Err(Error::usage(
                    "serve: control needs a token, on loopback too; set FRAMEPIPE_TOKEN, or `token` \
                     under [serve]",
                ));
            }
            Some(token) if !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                return Err(Error::usage("serve: the token must be ASCII, with no spaces"));
            }
            _ => {}
        }
        let socket = TcpListener::bind(address)
            .and_then(|socket| socket.set_nonblocking(true).map(|()| socket))
            .with_context(|| format!("serve: cannot listen on {address}"))?;
        Ok(Self { socket, auth: Auth { token }, is_shown: config.show })
    }
}

/// Decides who sees pictures and figures.
#[derive(Clone)]
pub struct Auth {
    token: Option<String>,
}

impl Auth {
    /// The refusal for a request, if it is refused.
    pub fn refusal(&self, uri: &Uri, headers: &HeaderMap) -> Option<(StatusCode, &'static str)> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let Some(token) = &self.token else {
            // Any web site can point a name of its own at 127.0.0.1 and have a browser read it.
            let local = text(header::HOST).is_none_or(names_loopback);
            return (!local).then_some((StatusCode::FORBIDDEN, "this host name needs a token\n"));
        };
        let bearer = text(header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let right = bearer
            .is_some_and(|(_, offered)| same(offered.trim().as_bytes(), token.as_bytes()))
            || uri.query().is_some_and(|query| query_holds(query, token));
        (!right).then_some((StatusCode::UNAUTHORIZED, "the token is missing or wrong\n"))
    }
}

/// Whether a browser sent the request for another site's page. `Sec-Fetch-Site` holds behind a proxy
/// that changes `Host`, but browsers leave it out over plain HTTP to other machines.
pub fn is_from_another_site(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let origin_host = text(header::ORIGIN).and_then(|origin| Some(origin.split_once("://")?.1));
    let is_ours =
        origin_host.zip(text(header::HOST)).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
    headers.contains_key(header::ORIGIN) && !is_ours
}

fn same(offered: &[u8], token: &[u8]) -> bool {
    offered.ct_eq(token).into()
}

/// Whether `token=` has the token, percent-encoded or pasted as it is. A pasted one may hold `&`,
/// so any `&` may be its end, and what looks like an escape in it is decoded on both sides.
fn query_holds(query: &str, token: &str) -> bool {
    let rest = query.strip_prefix("token=").or_else(|| Some(query.split_once("&token=")?.1));
    let Some(rest) = rest else { return false };
    let decoded = |text| percent_decode_str(text).collect::<Vec<u8>>();
    let ends = rest.match_indices('&').map(|(at, _)| at).chain([rest.len()]);
    ends.take(token.len() + 1).any(|end| {
        let offered = decoded(&rest[..end]);
        same(&offered, token.as_bytes()) || same(&offered, &decoded(token))
    })
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

    use super::*;

    #[test]
    fn any_token_is_found_pasted_or_encoded_and_no_other_is() {
        let mut rng = fastrand::Rng::with_seed(11);
        for _ in 0..2000 {
            let letters =
                (0..rng.usize(1..12)).map(|_| char::from(rng.choice(*b"+&%=?/41aF").unwrap()));
            let token: String = letters.collect();
            for written in
                [token.clone(), utf8_percent_encode(&token, NON_ALPHANUMERIC).to_string()]
            {
                assert!(query_holds(&format!("token={written}"), &token), "{written}");
                assert!(query_holds(&format!("a=b&token={written}&c=d"), &token), "{written}");
                assert!(!query_holds(&format!("token={written}x"), &token), "{written}");
                assert!(!query_holds(&format!("token={written}"), &format!("{token}x")));
            }
        }
    }
}
