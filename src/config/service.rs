//! The keys of the live page and of MQTT.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use super::values::{self, KeyedTable};
use crate::base::error::Result;

/// `serve = "ADDRESS"`, or a `[serve]` table.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServeConfig {
    /// `PORT`, which is on loopback, or `HOST:PORT`.
    #[serde(deserialize_with = "values::text")]
    pub address: String,
    /// What viewers and scrapers must present; `FRAMEPIPE_TOKEN` if not set.
    /// Any address beyond loopback needs one.
    #[serde(deserialize_with = "values::secret")]
    pub token: Option<String>,
    /// Let whoever has the token change cameras, lines and zones. It needs a token, on loopback too.
    pub control: bool,
    /// Open the page in a browser.
    #[serde(skip)]
    pub(crate) show: bool,
}

impl From<String> for ServeConfig {
    fn from(address: String) -> Self {
        Self { address, ..Self::default() }
    }
}

impl KeyedTable for ServeConfig {
    const FORMS: &str = "a port, \"HOST:PORT\" or one [serve] table";

    fn from_text(address: &str) -> Result<Self> {
        Ok(address.to_owned().into())
    }
}

/// Leaves out the token.
impl fmt::Debug for ServeConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServeConfig").field("address", &self.address).finish_non_exhaustive()
    }
}

/// `mqtt = "URL"`, or an `[mqtt]` table.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MqttConfig {
    /// `mqtt://HOST[:PORT]` or `mqtts://HOST[:PORT]`.
    pub url: String,
    /// For a URL without one; `FRAMEPIPE_MQTT_USERNAME` if not set.
    pub username: Option<String>,
    /// For a URL without one; `FRAMEPIPE_MQTT_PASSWORD` if not set.
    #[serde(deserialize_with = "values::secret")]
    pub password: Option<String>,
    /// A PEM certificate to trust, besides the system's.
    #[serde(deserialize_with = "values::path")]
    pub ca_file: Option<PathBuf>,
    /// A PEM client certificate.
    #[serde(deserialize_with = "values::path")]
    pub cert_file: Option<PathBuf>,
    /// The client certificate's key, as PEM in PKCS #8.
    #[serde(deserialize_with = "values::path")]
    pub key_file: Option<PathBuf>,
    /// For brokers that admit clients by id; `framepipe-` and random letters if not set.
    #[serde(deserialize_with = "values::text")]
    pub client_id: Option<String>,
    /// This machine's name in topics; the host name if not set.
    #[serde(deserialize_with = "values::text")]
    pub node: Option<String>,
    /// Where events go. It may hold `{node}`, `{source}` and `{name}`, the line's or zone's.
    pub events_topic: Option<String>,
    /// Where each source's retained totals go. It may hold `{node}` and `{source}`.
    pub totals_topic: Option<String>,
    /// Where the retained `online` or `offline` goes. It may hold `{node}`.
    pub status_topic: Option<String>,
    /// How many events may wait for the broker before the oldest are lost; 10,000 if not set.
    pub max_queued_events: Option<usize>,
    /// Announce each camera to Home Assistant.
    pub home_assistant: bool,
}

impl From<String> for MqttConfig {
    fn from(url: String) -> Self {
        Self { url, ..Self::default() }
    }
}

impl KeyedTable for MqttConfig {
    const FORMS: &str = "a URL or one [mqtt] table";

    fn from_text(url: &str) -> Result<Self> {
        Ok(url.to_owned().into())
    }
}

/// Leaves out whatever may hold a password.
impl fmt::Debug for MqttConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MqttConfig").finish_non_exhaustive()
    }
}
