//! The keys that describe an alert.

use serde::Deserialize;

use super::values::{self, KeyedTable};

/// One `[[alert]]`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AlertConfig {
    /// Names its events.
    #[serde(deserialize_with = "values::text")]
    pub name: String,
    /// The line or zone that it watches.
    #[serde(deserialize_with = "values::text")]
    pub on: String,
}

/// The video that is kept of an alert.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ClipConfig {}

impl KeyedTable for AlertConfig {
    const FORMS: &str = "[[alert]] tables, each with name and on";
}
