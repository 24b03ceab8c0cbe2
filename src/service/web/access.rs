//! Where the server listens, and whom it answers.

use std::collections::HashMap;
use std::net::{IpAddr, TcpListener, ToSocketAddrs};

use axum::extract::Query;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use subtle::ConstantTimeEq;

use crate::config::ServeConfig;
use crate::error::{Context, Error, Result};
use crate::service::secret;

/// A bound port.
pub struct Listener {
    pub(super) socket: TcpListener,
    pub(super) gate: Gate,
}

impl Listener {
    pub fn bind(config: &ServeConfig) -> Result<Self> {
        let written = &config.address;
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
            Some(token) if !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                return Err(Error::usage("serve: the token must be ASCII, with no spaces"));
            }
            _ => {}
        }
        let socket = TcpListener::bind(address)
            .and_then(|socket| socket.set_nonblocking(true).map(|()| socket))
            .with_context(|| format!("serve: cannot listen on {address}"))?;
        Ok(Self { socket, gate: Gate { token } })
    }
}

/// Decides who sees pictures and figures.
#[derive(Clone)]
pub struct Gate {
    token: Option<String>,
}

impl Gate {
    /// The refusal for a request, if it is refused.
    pub fn refusal(&self, uri: &Uri, headers: &HeaderMap) -> Option<(StatusCode, &'static str)> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let Some(token) = &self.token else {
            // Any web site can point a name of its own at 127.0.0.1 and have a browser read it.
            let local = text(header::HOST).is_none_or(names_loopback);
            return (!local).then_some((StatusCode::FORBIDDEN, "this host name needs a token\n"));
        };
        let query = Query::<HashMap<String, String>>::try_from_uri(uri).unwrap_or_default();
        let bearer = text(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        let offered = bearer.or(query.get("token").map(String::as_str)).unwrap_or_default();
        let right = bool::from(offered.as_bytes().ct_eq(token.as_bytes()));
        (!right).then_some((StatusCode::UNAUTHORIZED, "the token is missing or wrong\n"))
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
