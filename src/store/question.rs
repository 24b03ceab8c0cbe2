//! The time and the sources that a report, a search or a clip is about.

use std::collections::BTreeSet;
use std::ops::Range;

use jiff::tz::TimeZone;

use crate::base::clock;
use crate::base::error::{Context, Error, Result};

/// Declares a command's options with these after its own. They are plain fields, as programs set them.
macro_rules! with_times {
    ($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$meta])*
        pub struct $name {
            $($fields)*
            /// The first time that is meant: a date, a local time or RFC 3339.
            #[arg(long, value_name = "TIME")]
            pub from: Option<String>,
            /// The first time that is not.
            #[arg(long, value_name = "TIME")]
            pub to: Option<String>,
            /// The IANA zone of local times; a config's or the system's if not set.
            #[arg(long, value_name = "ZONE")]
            pub timezone: Option<String>,
        }

        impl $name {
            /// `zone` is a config's, if there is one.
            pub(crate) fn times(
                &self,
                zone: Option<&str>,
            ) -> $crate::Result<$crate::store::question::Times> {
                let zone = self.timezone.as_deref().or(zone);
                $crate::store::question::Times::read([&self.from, &self.to], zone)
            }
        }
    };
}
pub(crate) use with_times;

/// In milliseconds since 1970.
#[derive(Debug)]
pub struct Times {
    pub zone: TimeZone,
    pub from: Option<i64>,
    pub to: Option<i64>,
}

impl Times {
    pub fn read([from, to]: [&Option<String>; 2], zone: Option<&str>) -> Result<Self> {
        let zone = clock::zone(zone)?;
        let time = |key, text: &Option<String>| {
            text.as_ref().map(|text| clock::parse(text, &zone).context(key)).transpose()
        };
        let times = Self { from: time("from", from)?, to: time("to", to)?, zone };
        if times.range().is_empty() {
            return Err(Error::usage(
                "to is the first time that is left out, so it must be after from",
            ));
        }
        Ok(times)
    }

    /// An end that was left open has no limit.
    pub fn range(&self) -> Range<i64> {
        self.from.unwrap_or(i64::MIN)..self.to.unwrap_or(i64::MAX)
    }
}

/// The sources that the values of `--source` name. Commas part a value, unless it is a name.
pub fn chosen_sources(asked: &[String], known: &BTreeSet<&str>) -> Result<Vec<String>> {
    let names = asked.iter().flat_map(|value| match known.contains(value.as_str()) {
        true => vec![value.as_str()],
        false => value.split(',').map(str::trim).collect(),
    });
    let checked = names.map(|name| {
        known.contains(name).then(|| name.to_owned()).ok_or_else(|| {
            let known = Vec::from_iter(known.iter().copied()).join(", ");
            Error::usage(format!("there is no source `{name}`; the sources are: {known}"))
        })
    });
    checked.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_part_sources_but_not_a_name() {
        let known = ["a", "b", "High St, north"].into();
        let chosen = |asked: &[&str]| {
            chosen_sources(&Vec::from_iter(asked.iter().map(|&it| it.to_owned())), &known)
        };
        assert_eq!(chosen(&["a, b", "High St, north"]).unwrap(), ["a", "b", "High St, north"]);
        assert!(chosen(&["a,c"]).unwrap_err().to_string().contains("no source `c`"));
    }
}
