//! The keys of the live page and of MQTT.

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// `serve = "ADDRESS"`, or a `[serve]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServeConfig {
    /// `PORT`, which is on loopback, or `HOST:PORT`.
    pub address: String,
    /// What viewers and scrapers must present; `FRAMEPIPE_TOKEN` if not set.
    /// Any address beyond loopback needs one.
    #[serde(deserialize_with = "secret")]
    pub token: Option<String>,
}

impl From<String> for ServeConfig {
    fn from(address: String) -> Self {
        Self { address, ..Self::default() }
    }
}

/// Leaves out the token.
impl fmt::Debug for ServeConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServeConfig").field("address", &self.address).finish_non_exhaustive()
    }
}

/// `mqtt = "URL"`, or an `[mqtt]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MqttConfig {
    /// `mqtt://HOST[:PORT]` or `mqtts://HOST[:PORT]`.
    pub url: String,
    /// For a URL without one; `FRAMEPIPE_MQTT_USERNAME` if not set.
    pub username: Option<String>,
    /// For a URL without one; `FRAMEPIPE_MQTT_PASSWORD` if not set.
    #[serde(deserialize_with = "secret")]
    pub password: Option<String>,
    /// A PEM certificate to trust, besides the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM client certificate.
    pub cert_file: Option<PathBuf>,
    /// The client certificate's key, as PEM in PKCS #8.
    pub key_file: Option<PathBuf>,
    /// For brokers that admit clients by id; `framepipe-` and random letters if not set.
    pub client_id: Option<String>,
    /// This machine's name in topics; the host name if not set.
    pub node: Option<String>,
    /// Where events go. It may hold `{node}`, `{source}` and `{name}`, the line's or zone's.
    pub events_topic: Option<String>,
    /// Where each source's retained totals go. It may hold `{node}` and `{source}`.
    pub totals_topic: Option<String>,
    /// Where the retained `online` or `offline` goes. It may hold `{node}`.
    pub status_topic: Option<String>,
    /// How many events may wait for the broker before the oldest are lost; 10,000 if not set.
    pub max_queued_events: Option<usize>,
}

impl From<String> for MqttConfig {
    fn from(url: String) -> Self {
        Self { url, ..Self::default() }
    }
}

/// Leaves out whatever may hold a password.
impl fmt::Debug for MqttConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MqttConfig").finish_non_exhaustive()
    }
}

/// Reads a string. The usual complaint about any other type would quote the value.
fn secret<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    String::deserialize(input).map(Some).map_err(|_| de::Error::custom("expected a quoted string"))
}

/// Reads a table, or a string for its main key. An untagged enum would lose an error's line.
pub(super) fn text_or_table<'de, D, T>(input: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + From<String>,
{
    struct Either<T>(PhantomData<T>);
    impl<'de, T: Deserialize<'de> + From<String>> Visitor<'de> for Either<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string or a table")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            Ok(text.to_owned().into())
        }

        fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<T, A::Error> {
            T::deserialize(MapAccessDeserializer::new(table))
        }
    }
    input.deserialize_any(Either(PhantomData)).map(Some)
}
