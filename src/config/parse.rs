//! From a file's text to a config, with errors that name the line and the remedy.

use serde::de::{self, DeserializeOwned, Visitor};
use toml::de::{DeTable, DeValue};

use super::nearest::did_you_mean;
use super::{
    AlertConfig, ClipConfig, Config, GroundConfig, IgnoreConfig, LineConfig, ModelConfig,
    MqttConfig, PreprocessConfig, ServeConfig, SourceConfig, ZoneConfig,
};
use crate::base::error::{Error, Result};

type Keys = &'static [&'static str];

pub(super) fn parse(text: &str) -> Result<Config> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    parse_with(text, &|offset, fault| in_line(text, offset, fault))
}

/// `place` makes the error for a fault at an offset in `text`.
pub(super) fn parse_with(text: &str, place: &dyn Fn(usize, String) -> Error) -> Result<Config> {
    // The parser's own wording quotes the line, which may hold a password.
    let explain = |error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
        let line = before.rsplit('\n').next().unwrap_or("");
        let key = line.split_once('=').map(|(key, _)| key.trim());
        let key = key.filter(|key| key.chars().all(|c| c.is_ascii_lowercase() || c == '_'));
        let key = key.map(|key| format!("{key}: ")).unwrap_or_default();
        let whole = text[before.len() - line.len()..].lines().next().unwrap_or("");
        let hint = match whole.contains(['\u{a0}', '“', '”', '‘', '’']) {
            true => "; the line has curly quotes or no-break spaces, so type it again",
            false => "",
        };
        place(before.len(), format!("{key}{}{hint}", in_plain_words(error.message())))
    };
    check_keys(place, DeTable::parse(text).map_err(explain)?.get_ref(), keys_of::<Config>())?;
    toml::from_str(text).map_err(explain)
}

fn in_line(text: &str, offset: usize, fault: String) -> Error {
    Error::usage(format!("line {}: {fault}", text[..offset].matches('\n').count() + 1))
}

fn in_plain_words(message: &str) -> String {
    let types = [
        (&["f32", "f64"][..], "a number, without quotes"),
        (&["u32", "u64", "usize"], "a whole number from 0 up, without quotes"),
        (&["a boolean"], "true or false, without quotes"),
    ];
    let plain = types.iter().find_map(|(names, words)| {
        let start = names.iter().find_map(|name| message.strip_suffix(name))?;
        Some(format!("{start}{words}"))
    });
    plain.unwrap_or_else(|| message.to_owned())
}

/// Refuses a key of `table` that is not `known`, and so on for the tables within it.
fn check_keys(place: &dyn Fn(usize, String) -> Error, table: &DeTable, known: Keys) -> Result<()> {
    for (key, value) in table {
        let name: &str = key.get_ref();
        if !known.contains(&name) {
            let hint = match did_you_mean(name, known.iter().copied()) {
                _ if keys_of::<Config>().contains(&name) => {
                    "; it is a top-level key, so move it above the first [table]".to_owned()
                }
                nearest if nearest.is_empty() => {
                    format!("; the keys here are {}", known.join(", "))
                }
                nearest => nearest,
            };
            return Err(place(key.span().start, format!("unknown field `{name}`{hint}")));
        }
        let inner = match name {
            "source" => keys_of::<SourceConfig>(),
            "model" => keys_of::<ModelConfig>(),
            "preprocess" => keys_of::<PreprocessConfig>(),
            "line" => keys_of::<LineConfig>(),
            "zone" => keys_of::<ZoneConfig>(),
            "ignore" => keys_of::<IgnoreConfig>(),
            "ground" => keys_of::<GroundConfig>(),
            "alert" => keys_of::<AlertConfig>(),
            "clip" => keys_of::<ClipConfig>(),
            "serve" => keys_of::<ServeConfig>(),
            "mqtt" => keys_of::<MqttConfig>(),
            _ => continue,
        };
        let items = match value.get_ref() {
            DeValue::Array(items) => &items[..],
            _ => std::slice::from_ref(value),
        };
        let mut tables = items.iter().filter_map(|item| item.get_ref().as_table());
        tables.try_for_each(|table| check_keys(place, table, inner))?;
    }
    Ok(())
}

/// The keys of the struct `T`, which it tells a deserializer as it asks to be read.
fn keys_of<T: DeserializeOwned>() -> Keys {
    struct Listener<'a>(&'a mut Keys);
    impl<'de> de::Deserializer<'de> for Listener<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("there is nothing to read"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            keys: Keys,
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = keys;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }
    let mut keys: Keys = &[];
    let _ = T::deserialize(Listener(&mut keys));
    keys
}
