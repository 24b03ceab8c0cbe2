//! The keys that describe lines and zones. Points are fractions of the upright frame.

use serde::Deserialize;

use super::Config;
use super::model::{self, ClassName};
use super::values::{self, KeyedTable};

/// One `[[line]]`. Standing at `from` and facing `to`, `in` is from left to right.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LineConfig {
    /// Names its events and totals.
    #[serde(deserialize_with = "values::text")]
    pub name: String,
    /// The source that it is drawn on; all if not set.
    #[serde(default, deserialize_with = "values::text")]
    pub source: Option<String>,
    /// One end.
    #[serde(deserialize_with = "values::point")]
    pub from: [f64; 2],
    /// The other end.
    #[serde(deserialize_with = "values::point")]
    pub to: [f64; 2],
    /// The classes that count; all if empty.
    #[serde(default, deserialize_with = "model::classes")]
    pub classes: Vec<ClassName>,
}

/// One `[[zone]]`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ZoneConfig {
    /// Names its events and totals.
    #[serde(deserialize_with = "values::text")]
    pub name: String,
    /// The source that it is drawn on; all if not set.
    #[serde(default, deserialize_with = "values::text")]
    pub source: Option<String>,
    /// Its corners, in order.
    #[serde(deserialize_with = "values::points")]
    pub points: Vec<[f64; 2]>,
    /// The classes that count; all if empty.
    #[serde(default, deserialize_with = "model::classes")]
    pub classes: Vec<ClassName>,
}

impl KeyedTable for LineConfig {
    const FORMS: &str = "[[line]] tables, each with name, from and to";
}

impl KeyedTable for ZoneConfig {
    const FORMS: &str = "[[zone]] tables, each with name and points";
}

impl Config {
    /// The lines that are drawn on `source`.
    pub(crate) fn lines_on(&self, source: &str) -> impl Iterator<Item = &LineConfig> {
        self.lines.iter().filter(move |line| line.source.as_ref().is_none_or(|only| only == source))
    }

    /// The zones that are drawn on `source`.
    pub(crate) fn zones_on(&self, source: &str) -> impl Iterator<Item = &ZoneConfig> {
        self.zones.iter().filter(move |zone| zone.source.as_ref().is_none_or(|only| only == source))
    }
}
