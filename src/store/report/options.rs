//! What a report is asked for.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::warnings::Warnings;
use crate::analytics::Rules;
use crate::base::error::{Error, Result};
use crate::store::inputs::Inputs;
use crate::store::question::{Times, with_times};

with_times! {
    /// What [`report`](fn@crate::report) counts. Each field is the flag of that name, as it is typed.
    #[derive(Debug, Clone, clap::Args)]
    #[command(about = None, long_about = None)]
    #[non_exhaustive]
    pub struct ReportOptions {
        /// What to report.
        #[arg(long, value_name = "TABLE", default_value = "counts")]
        pub table: Table,
        /// The length of a period, such as `15m`, `1h`, `1d`, `1w`, `1mo` or `all`.
        #[arg(long, value_name = "PERIOD", default_value = "1h")]
        pub every: String,
        /// `class` and the names of attributes, each a further column.
        #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
        pub by: Vec<String>,
        /// Only these sources.
        #[arg(long, value_name = "NAME,...")]
        pub source: Vec<String>,
        /// A count made by hand, as CSV in the table's columns, to set beside ours.
        #[arg(long, value_name = "CSV")]
        pub against: Option<PathBuf>,
        /// What `--config` and `--line` give: rules for the stored paths, in place of the run's own.
        #[arg(skip)]
        pub rules: Option<Rules>,
        /// Stored pictures that were made without `blur` are not shown.
        #[arg(skip)]
        pub(crate) needs_blur: bool,
        #[arg(skip)]
        pub(crate) warnings: Warnings,
    }
}

impl Default for ReportOptions {
    fn default() -> Self {
        let (table, by, from, to, timezone, source, against, rules, needs_blur, warnings) =
            Default::default();
        Self {
            table,
            every: "1h".to_owned(),
            by,
            from,
            to,
            timezone,
            source,
            against,
            rules,
            needs_blur,
            warnings,
        }
    }
}

impl ReportOptions {
    /// What a report of `stores` reads.
    pub(crate) fn inputs(&self, stores: &[impl AsRef<Path>]) -> Inputs {
        let config = self.rules.as_ref().and_then(Rules::file);
        Inputs::new(stores, self.against.as_deref().into_iter().chain(config))
    }

    /// In the zone of its `rules`, unless it names another.
    pub(crate) fn own_times(&self) -> Result<Times> {
        self.times(self.rules.as_ref().and_then(Rules::timezone))
    }
}

/// The tables that a report can be.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Table {
    /// Crossings of lines, entries and exits of zones, and alerts.
    #[default]
    Counts,
    /// Objects by the first and the last line or zone that they met.
    Movements,
    /// Visits to zones: how long they took, and how many were inside.
    Stays,
    /// Speeds at lines.
    Speeds,
    /// One row for each object.
    Objects,
}

impl FromStr for Table {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ValueEnum::from_str(text, false).map_err(|_| {
            Error::usage(format!(
                "table: `{text}` is not counts, movements, stays, speeds or objects"
            ))
        })
    }
}

impl Table {
    /// The columns that say what a row is about, after `start` and `source`.
    pub(crate) fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Counts | Self::Speeds => &["name", "direction"],
            Self::Movements => &["from", "to"],
            Self::Stays => &["name"],
            Self::Objects => &[],
        }
    }

    /// Those of its figures, before `coverage`.
    pub(crate) fn figures(self) -> &'static [&'static str] {
        match self {
            Self::Counts | Self::Movements => &["count"],
            Self::Speeds => &["count", "mean_kmh", "p85_kmh"],
            Self::Stays => &["visits", "mean_s", "median_s", "p90_s", "mean_inside", "most_inside"],
            Self::Objects => &[],
        }
    }
}
