//! The keys that describe lines, zones and other areas. Points are fractions of the upright frame.

use serde::{Deserialize, Serialize};

use super::model::{self, ClassName};
use super::values::{self, KeyedTable};
use super::who::with_who;

with_who! {
    /// One `[[line]]`. Standing at `from` and facing `to`, `in` is from left to right.
    #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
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
        /// The point of a box that counts.
        #[serde(default, skip_serializing_if = "is_default")]
        pub anchor: Anchor,
        /// Names for `in` and `out` in pictures, the page and reports.
        pub directions: Option<[String; 2]>,
    }
}

with_who! {
    /// One `[[zone]]`.
    #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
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
        /// The point of a box that counts.
        #[serde(default, skip_serializing_if = "is_default")]
        pub anchor: Anchor,
    }
}

/// One `[[ignore]]`: an area whose objects are left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct IgnoreConfig {
    /// The source that it is drawn on; all if not set.
    #[serde(default, deserialize_with = "values::text")]
    pub source: Option<String>,
    /// Its corners, in order.
    #[serde(deserialize_with = "values::points")]
    pub points: Vec<[f64; 2]>,
    /// The classes that are left out; all if empty.
    #[serde(default, deserialize_with = "model::classes")]
    pub classes: Vec<ClassName>,
    /// The point of a box that counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub anchor: Anchor,
}

/// One `[[ground]]`: four or more points of the picture, and where they lie on the ground.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GroundConfig {
    /// The source that it holds for; all if not set.
    #[serde(default, deserialize_with = "values::text")]
    pub source: Option<String>,
    /// The points in the picture.
    #[serde(deserialize_with = "values::points")]
    pub points: Vec<[f64; 2]>,
    /// The same points on the ground, in metres.
    #[serde(deserialize_with = "values::points")]
    pub metres: Vec<[f64; 2]>,
}

/// The point of a box that stands for its object.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Anchor {
    /// The middle of its bottom edge.
    #[default]
    Bottom,
    /// Its middle.
    #[serde(alias = "centre")]
    Center,
}

fn is_default(anchor: &Anchor) -> bool {
    *anchor == Anchor::default()
}

impl KeyedTable for IgnoreConfig {
    const FORMS: &str = "[[ignore]] tables, each with points";
}

impl KeyedTable for GroundConfig {
    const FORMS: &str = "[[ground]] tables, each with points and metres";
}

impl KeyedTable for LineConfig {
    const FORMS: &str = "[[line]] tables, each with name, from and to";
}

impl KeyedTable for ZoneConfig {
    const FORMS: &str = "[[zone]] tables, each with name and points";
}

impl LineConfig {
    /// What people are shown for `in` and `out`.
    pub fn direction_names(&self) -> [&str; 2] {
        self.directions.as_ref().map_or(["in", "out"], |[inward, outward]| [inward, outward])
    }
}
