//! Reads a key's value in each of the forms that people write it.

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Value;

use super::path::{local_path, source_uri};
use crate::base::error::{Error, Result};

pub(super) fn path<'de, D: Deserializer<'de>, T: From<PathBuf>>(input: D) -> Result<T, D::Error> {
    local_path(&PathBuf::deserialize(input)?).map(T::from).map_err(de::Error::custom)
}

/// A string, or a whole number that stands for one: a port, or a camera named `1`.
pub(super) fn text<'de, D: Deserializer<'de>, T: From<String>>(input: D) -> Result<T, D::Error> {
    match Value::deserialize(input)? {
        Value::String(text) => Ok(text.into()),
        Value::Integer(number) => Ok(number.to_string().into()),
        _ => Err(de::Error::custom("expected a quoted string")),
    }
}

/// A string, or a TOML date and time, which has no quotes.
pub(super) fn time<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(input)? {
        Value::String(text) => Ok(Some(text)),
        Value::Datetime(time) => Ok(Some(time.to_string())),
        _ => Err(de::Error::custom("expected a time such as \"2026-03-02T08:00:00+01:00\"")),
    }
}

pub(super) fn uri<'de, D: Deserializer<'de>, T: From<String>>(input: D) -> Result<T, D::Error> {
    source_uri(text(input)?).map(T::from).map_err(de::Error::custom)
}

/// Reads a string. The usual complaint about any other type would quote the value.
pub(super) fn secret<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    String::deserialize(input).map(Some).map_err(|_| de::Error::custom("expected a quoted string"))
}

pub(super) fn device<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    device_number(&text::<_, String>(input)?).map_err(de::Error::custom)
}

/// Reads a GPU's number, and answers the names that other tools give to devices.
pub fn device_number(text: &str) -> Result<u32> {
    text.trim().parse().map_err(|_| {
        let name = text.trim().to_lowercase();
        let number = name.trim_start_matches(|c: char| !c.is_ascii_digit());
        Error::usage(if name == "cpu" {
            "a device is a GPU's number; for the CPU, use --backend cpu (backend = \"cpu\")".into()
        } else if name.starts_with("cuda") || name.starts_with("gpu") {
            let number: u32 = number.parse().unwrap_or(0);
            format!("a device is a GPU's number; use --device {number} (device = {number})")
        } else {
            "a device is one GPU's number, counted from 0".into()
        })
    })
}

/// Exactly `N` numbers. An array read as it is would drop any further ones without a word.
struct Numbers<const N: usize>([f64; N]);

impl<'de, const N: usize> Deserialize<'de> for Numbers<N> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let form = if N == 2 { "a point, [x, y]" } else { "[x1, y1, x2, y2]" };
        let numbers = Vec::<f64>::deserialize(input)
            .map_err(|_| de::Error::custom(format!("expected {form}, with {N} numbers")))?;
        let count = numbers.len();
        let hint = if count > N { "; the decimal mark is a dot, as in 0.5" } else { "" };
        numbers.try_into().map(Self).map_err(|_| {
            de::Error::custom(format!("expected {form}, with {N} numbers and not {count}{hint}"))
        })
    }
}

pub(super) fn point<'de, D: Deserializer<'de>>(input: D) -> Result<[f64; 2], D::Error> {
    Ok(Numbers::deserialize(input)?.0)
}

pub(super) fn points<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<[f64; 2]>, D::Error> {
    Ok(Vec::<Numbers<2>>::deserialize(input)?.into_iter().map(|point| point.0).collect())
}

pub(super) fn corners<'de, D: Deserializer<'de>>(input: D) -> Result<Option<[f64; 4]>, D::Error> {
    Ok(Some(Numbers::deserialize(input)?.0))
}

/// A value that stands for a list of one, or a list.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum OneOrMore<T> {
    One(T),
    More(Vec<T>),
}

impl<T> OneOrMore<T> {
    pub fn map<U>(self, each: fn(T) -> U) -> Vec<U> {
        match self {
            Self::One(one) => vec![each(one)],
            Self::More(list) => list.into_iter().map(each).collect(),
        }
    }
}

pub(super) fn per_channel<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Vec<f32>>, D::Error> {
    let wrong = |_| de::Error::custom("expected a number or a list of them");
    Ok(Some(OneOrMore::<f32>::deserialize(input).map_err(wrong)?.map(f32::from)))
}

/// A table that may be written as the value of its main key alone.
pub(super) trait KeyedTable: Sized {
    /// The forms that it takes, for error messages.
    const FORMS: &str;

    fn from_text(_text: &str) -> Result<Self> {
        Err(Error::usage(format!("expected {}", Self::FORMS)))
    }
}

/// Reads a [`KeyedTable`], or a list of them. An untagged enum would lose an error's line.
struct TablesVisitor<T>(PhantomData<T>);

impl<'de, T: KeyedTable + Deserialize<'de>> Visitor<'de> for TablesVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::FORMS)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![T::from_text(text).map_err(E::custom)?])
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Vec<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
        Ok(vec![T::deserialize(MapAccessDeserializer::new(table))?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
        #[derive(Deserialize)]
        #[serde(transparent, bound = "T: KeyedTable + Deserialize<'de>")]
        struct Item<T>(#[serde(deserialize_with = "tables")] Vec<T>);
        let items = Vec::<Item<T>>::deserialize(SeqAccessDeserializer::new(list))?;
        Ok(items.into_iter().flat_map(|item| item.0).collect())
    }
}

pub(super) fn tables<'de, D: Deserializer<'de>, T: KeyedTable + Deserialize<'de>>(
    input: D,
) -> Result<Vec<T>, D::Error> {
    input.deserialize_any(TablesVisitor(PhantomData))
}

pub(super) fn table<'de, D: Deserializer<'de>, T: KeyedTable + Deserialize<'de>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    let one = <[T; 1]>::try_from(tables(input)?);
    one.map(|[table]| Some(table)).map_err(|_| de::Error::custom(format!("expected {}", T::FORMS)))
}
