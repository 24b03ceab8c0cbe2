//! The keys of the live page and of MQTT.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// `serve = "ADDRESS"`, or a `[serve]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServeConfig {
    /// `PORT` or `HOST:PORT`.
    #[serde(default)]
    pub address: String,
}

impl From<String> for ServeConfig {
    fn from(address: String) -> Self {
        Self { address }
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
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MqttConfig {
    /// `mqtt://HOST[:PORT]` or `mqtts://HOST[:PORT]`.
    #[serde(default)]
    pub url: String,
}

impl From<String> for MqttConfig {
    fn from(url: String) -> Self {
        Self { url }
    }
}

/// Leaves out whatever may hold a password.
impl fmt::Debug for MqttConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MqttConfig").finish_non_exhaustive()
    }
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
