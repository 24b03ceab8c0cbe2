//! The keys that describe an alert.

use std::fmt;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toml::Value;

use super::login::split_url;
use super::model::{self, ClassName};
use super::values::{self, KeyedTable, OneOrMore};
use super::who::with_who;
use crate::base::error::{Context, Error, Result};
use crate::base::report::Direction;

const MINUTES_A_DAY: u32 = 24 * 60;

with_who! {
    /// One `[[alert]]`. With no condition, every crossing of its line or entry to its zone raises it.
    #[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    #[non_exhaustive]
    pub struct AlertConfig {
        /// Names its events.
        #[serde(deserialize_with = "values::text")]
        pub name: String,
        /// The line or zone that it watches.
        #[serde(deserialize_with = "values::text")]
        pub on: String,
        /// The source that it watches; all that have the line or zone if not set.
        #[serde(default, deserialize_with = "values::text")]
        pub source: Option<String>,
        /// Someone has stayed in the zone this long; with `more_than`, the crowd has.
        pub longer_than_seconds: Option<f64>,
        /// The zone holds more objects than this.
        pub more_than: Option<usize>,
        /// The object is faster than this. It needs a `[[ground]]`.
        pub faster_than_kmh: Option<f32>,
        /// The classes that raise it; all if empty.
        #[serde(default, deserialize_with = "model::classes")]
        pub classes: Vec<ClassName>,
        /// `in`, `out` or one of the line's `directions`. For a zone, `out` means leaving it.
        pub direction: Option<String>,
        /// When it may be raised: from and until, in minutes after local midnight. Always if empty.
        #[serde(default, deserialize_with = "hours", serialize_with = "write_hours")]
        pub hours: Vec<[u32; 2]>,
        /// The least time between two of these alerts on one source.
        #[serde(default, skip_serializing_if = "is_default")]
        pub cooldown_seconds: f64,
        /// Keep the frame that raised it.
        #[serde(default, skip_serializing_if = "is_default")]
        pub snapshot: bool,
        /// Keep the video around it.
        #[serde(default, deserialize_with = "clip")]
        pub clip: Option<ClipConfig>,
        /// A URL to post it to.
        #[serde(default, deserialize_with = "values::secret", skip_serializing)]
        pub webhook: Option<String>,
    }
}

/// The video that is kept of an alert.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ClipConfig {
    /// It starts at least this long before the alert.
    pub before_seconds: f64,
    /// It ends this long after.
    pub after_seconds: f64,
}

impl Default for ClipConfig {
    fn default() -> Self {
        Self { before_seconds: 5.0, after_seconds: 10.0 }
    }
}

impl KeyedTable for AlertConfig {
    const FORMS: &str = "[[alert]] tables, each with name and on";
}

/// Leaves out the webhook, whose URL is often its secret.
impl fmt::Debug for AlertConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, on, .. } = self;
        f.debug_struct("AlertConfig").field("name", name).field("on", on).finish_non_exhaustive()
    }
}

impl AlertConfig {
    /// Whether it waits for something more than a crossing or an entry.
    pub(crate) fn has_condition(&self) -> bool {
        self.longer_than_seconds.is_some()
            || self.more_than.is_some()
            || self.faster_than_kmh.is_some()
    }

    pub(crate) fn has_evidence(&self) -> bool {
        self.snapshot || self.clip.is_some()
    }

    /// What `direction` means on a line with these `directions`, if it is set and means anything.
    pub(crate) fn direction_among(&self, names: Option<&[String; 2]>) -> Option<Direction> {
        let own = names.into_iter().flatten().map(String::as_str);
        let mut known = own.chain(["in", "out"]).zip([Direction::In, Direction::Out].repeat(2));
        known.find(|(name, _)| Some(*name) == self.direction.as_deref()).map(|(_, way)| way)
    }

    /// The webhook with its `${VARIABLES}` filled in. No error quotes it.
    pub(crate) fn webhook_url(&self) -> Result<Option<url::Url>> {
        let Some(written) = &self.webhook else { return Ok(None) };
        let (mut url, login) = (split_url(written, ["http", "https"]).context("webhook")?)
            .ok_or_else(|| Error::usage("webhook must be an http:// or https:// URL"))?;
        let [user, password] =
            login.map(|it| it.map(|it| utf8_percent_encode(&it, NON_ALPHANUMERIC).to_string()));
        // Only a URL with no host refuses these.
        let _ =
            (url.set_username(&user.unwrap_or_default()), url.set_password(password.as_deref()));
        Ok(Some(url))
    }

    pub(super) fn applies_to(&self, source: Option<&str>) -> bool {
        self.source.as_deref().zip(source).is_none_or(|(own, other)| own == other)
    }
}

fn clip<'de, D: Deserializer<'de>>(input: D) -> Result<Option<ClipConfig>, D::Error> {
    match Value::deserialize(input)? {
        Value::Boolean(wanted) => Ok(wanted.then(ClipConfig::default)),
        table @ Value::Table(_) => {
            table.try_into().map(Some).map_err(|error| D::Error::custom(error.message()))
        }
        _ => Err(D::Error::custom("expected true or { before_seconds = 5, after_seconds = 10 }")),
    }
}

#[derive(Deserialize)]
struct Text(#[serde(deserialize_with = "values::text")] String);

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn write_hours<S: Serializer>(spans: &[[u32; 2]], output: S) -> Result<S::Ok, S::Error> {
    let time = |minutes: u32| format!("{:02}:{:02}", minutes / 60, minutes % 60);
    output.collect_seq(spans.iter().map(|span| span.map(time).join("-")))
}

/// `"22:00-06:00"`, a list of such spans, or one span as `["22:00", "06:00"]` or `[22, 6]`.
fn hours<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<[u32; 2]>, D::Error> {
    let wrong = || D::Error::custom("expected a span of the day, such as \"22:00-06:00\"");
    let minutes = |time: &str| {
        let (hour, minute) = time.trim().split_once(':').unwrap_or((time.trim(), "0"));
        let (hour, minute): (u8, u8) = (hour.parse().ok()?, minute.parse().ok()?);
        Some(u32::from(hour) * 60 + u32::from(minute))
            .filter(|&sum| minute < 60 && sum <= MINUTES_A_DAY)
    };
    let span = |from, until| Some([minutes(from)?, minutes(until)?]).filter(|[a, b]| a != b);
    let written = OneOrMore::deserialize(input).map_err(|_| wrong())?.map(|Text(text)| text);
    let spans = match &written[..] {
        [from, until] if minutes(from).is_some() => span(from, until).map(|span| vec![span]),
        _ => (written.iter())
            .map(|text| text.split_once(['-', '–']).and_then(|(from, until)| span(from, until)))
            .collect(),
    };
    spans.ok_or_else(wrong)
}
