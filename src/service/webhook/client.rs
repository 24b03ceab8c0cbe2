//! One post to a webhook, and what its answer means.

use std::io::Read;
use std::time::Duration;

use jiff::fmt::rfc2822;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::json;
use ureq::http::HeaderMap;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use url::{Position, Url};

use crate::base::error::Context;
use crate::base::{USER_AGENT, clock};
use crate::service::message::EventMessage;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The longest pause that a server is given at a time.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// How many characters are shown of a name, and of an answer.
const SHOWN: usize = 200;

pub struct Client<'a> {
    agent: ureq::Agent,
    url: &'a Url,
}

pub struct Failure {
    pub fault: FailureKind,
    pub cause: String,
    /// The start of what the server said.
    pub answer: Option<String>,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FailureKind {
    /// The server is not there, or is busy. That says nothing of the alert.
    Away,
    /// It broke down, perhaps over this alert.
    Failed,
    Refused,
}

/// Slack needs `text`, and Discord `content`.
#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    message: &'a EventMessage,
    text: String,
    content: String,
    allowed_mentions: serde_json::Value,
}

impl<'a> Body<'a> {
    /// Names are set as code, in which neither sees markup, a link or a mention.
    fn new(message: &'a EventMessage) -> Self {
        let code = |name: &str| {
            let name = name.replace('`', "'").replace(char::is_control, " ");
            format!("`{}`", &name[..name.floor_char_boundary(SHOWN)])
        };
        let EventMessage { source, time, event, .. } = message;
        let [name, source, label] = [&event.name, source, &event.label].map(|name| code(name));
        let content = format!("Alert {name} on {source}: {label} at {time}");
        let text = content.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        Self { message, text, content, allowed_mentions: json!({ "parse": [] }) }
    }
}

impl<'a> Client<'a> {
    pub fn new(url: &'a Url) -> Self {
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(RootCerts::PlatformVerifier);
        let agent = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(TIMEOUT))
            // A redirect would turn the POST into a GET, which would then pass for a delivery.
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(USER_AGENT)
            .build()
            .new_agent();
        Self { agent, url }
    }

    pub fn post(&self, message: &EventMessage) -> Result<(), Failure> {
        let url = self.url;
        // The client would send a login as the URL has it, with its percent signs.
        let [scheme, place] = [&url[..Position::BeforeUsername], &url[Position::BeforeHost..]];
        let mut request =
            self.agent.post([scheme, place].concat()).content_type("application/json");
        if let Some(login) = self.login() {
            request = request.header("authorization", format!("Basic {login}"));
        }
        let body = serde_json::to_string(&Body::new(message)).context("JSON");
        let answer =
            body.and_then(|body| request.send(body).context("its webhook cannot be reached"));
        let mut answer = answer.map_err(|error| Failure {
            fault: FailureKind::Away,
            cause: error.to_string(),
            answer: None,
            retry_after: None,
        })?;
        let status = answer.status().as_u16();
        let fault = match status {
            200..300 => return Ok(()),
            408 | 429 | 502..=504 => FailureKind::Away,
            500.. => FailureKind::Failed,
            _ => FailureKind::Refused,
        };
        let mut said = Vec::new();
        let _ = answer.body_mut().as_reader().take(64 << 10).read_to_end(&mut said);
        Err(Failure {
            fault,
            cause: format!("its webhook answered with status {status}"),
            answer: Some(self.without_url(&String::from_utf8_lossy(&said)))
                .filter(|it| !it.is_empty()),
            retry_after: retry_after(answer.headers()),
        })
    }

    /// For basic authentication.
    fn login(&self) -> Option<String> {
        let login = format!("{}:{}", self.url.username(), self.url.password().unwrap_or_default());
        let login = Vec::from_iter(percent_decode_str(&login));
        (login != b":").then(|| gst::glib::base64_encode(&login).into())
    }

    /// The start of `text` on one line, without any word of the URL, which servers like to repeat.
    fn without_url(&self, text: &str) -> String {
        let is_gap = |letter: char| !letter.is_alphanumeric();
        let url = &self.url[Position::BeforeUsername..];
        let decoded = percent_decode_str(url).decode_utf8_lossy();
        let secrets = format!("{url} {decoded} {}", self.login().unwrap_or_default());
        let shown = text.split_inclusive(is_gap).map(|piece| {
            let word = piece.trim_end_matches(is_gap);
            let is_secret = !word.is_empty() && secrets.split(is_gap).any(|secret| secret == word);
            if is_secret { piece.replacen(word, "***", 1) } else { piece.to_owned() }
        });
        let shown = String::from_iter(shown).replace(char::is_control, " ");
        shown[..shown.floor_char_boundary(SHOWN)].trim().to_owned()
    }
}

/// Seconds, or a date. That is by the server's clock, as ours may not be set.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let date = |name| Some(rfc2822::parse(header(name)?).ok()?.timestamp().as_millisecond());
    let until =
        || Some((date("retry-after")? - date("date").unwrap_or_else(clock::now)) as f64 / 1e3);
    let seconds = header("retry-after")?.parse().ok().or_else(until)?;
    Duration::try_from_secs_f64(LONGEST_PAUSE.as_secs_f64().min(seconds)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_read_in_each_of_its_forms() {
        for (value, ms) in [
            ("9", Some(9000)),
            ("0.25", Some(250)),
            ("Mon, 02 Mar 2026 08:00:30 GMT", Some(30_000)),
            ("Mon, 02 Mar 2026 07:00:00 GMT", None),
            ("99999999999999999999999", Some(3_600_000)),
            ("-1", None),
            ("soon", None),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert("date", "Mon, 02 Mar 2026 08:00:00 GMT".parse().unwrap());
            headers.insert("retry-after", value.parse().unwrap());
            assert_eq!(retry_after(&headers).map(|it| it.as_millis()), ms, "{value}");
        }
    }

    #[test]
    fn names_stay_text_in_a_chat() {
        let mut message = EventMessage::sample(0);
        message.event.name = "`<!channel>\n@everyone *a* & b".into();
        let body = json!(Body::new(&message));
        let rest = "on `door`: `person` at 2026-03-02T08:00:00.000Z";
        assert_eq!(body["content"], format!("Alert `'<!channel> @everyone *a* & b` {rest}"));
        assert_eq!(body["text"], format!("Alert `'&lt;!channel&gt; @everyone *a* &amp; b` {rest}"));
        assert_eq!(body["allowed_mentions"], json!({"parse": []}));
        assert_eq!(body["name"], *message.event.name);
    }
}
