//! The keys that describe lines and zones. Points are fractions of the upright frame.

use serde::Deserialize;

use super::Config;
use super::model::ClassName;

/// One `[[line]]`. Standing at `from` and facing `to`, `in` is from left to right.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LineConfig {
    /// Names its events and totals.
    pub name: String,
    /// The source that it is drawn on; all if not set.
    pub source: Option<String>,
    /// One end.
    pub from: [f64; 2],
    /// The other end.
    pub to: [f64; 2],
    /// The classes that count; all if empty.
    #[serde(default)]
    pub classes: Vec<ClassName>,
}

/// One `[[zone]]`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ZoneConfig {
    /// Names its events and totals.
    pub name: String,
    /// The source that it is drawn on; all if not set.
    pub source: Option<String>,
    /// Its corners, in order.
    pub points: Vec<[f64; 2]>,
    /// The classes that count; all if empty.
    #[serde(default)]
    pub classes: Vec<ClassName>,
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
