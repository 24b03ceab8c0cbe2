//! The keys as flags, which win over a file.

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches};

use super::declare::{Flag, Key, KeyGroup, Mark};
use super::keys::{Config, KEYS};

impl KeyGroup {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Model => "Model",
            Self::Backend => "Back end",
            Self::Sources => "Sources",
            Self::Results | Self::Outputs => "Results",
        }
    }

    pub fn flags(self) -> impl Iterator<Item = Arg> {
        self.keys().map(move |(key, flag)| {
            // clap's names are static.
            let arg = Arg::new(key.name).long(&*key.name.replace('_', "-").leak());
            let arg = arg.help(key.about.trim().trim_end_matches('.')).help_heading(self.heading());
            (flag.describe)(arg.hide_short_help(key.has(Mark::Tuning)))
        })
    }

    /// Lays those of these flags that were given over `config`, its sources' and models' tables too.
    pub fn apply(self, matches: &ArgMatches, config: &mut Config) {
        for (key, flag) in self.keys() {
            if matches.value_source(key.name) == Some(ValueSource::CommandLine) {
                (flag.set)(config, matches, key.name);
                (key.drop_overrides)(config);
                config.names_conf |= key.name == "conf";
            }
        }
    }

    fn keys(self) -> impl Iterator<Item = (&'static Key<Config>, &'static Flag<Config>)> {
        let own = KEYS.iter().filter(move |key| key.group == self);
        own.filter_map(|key| Some((key, key.flag.as_ref()?)))
    }
}
