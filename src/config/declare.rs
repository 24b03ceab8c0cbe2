//! What an entry in the table of keys may say, and the code that follows from it.

use std::ops::RangeBounds;
use std::path::Path;

use clap::{Arg, ArgMatches};

/// Says which commands take a key's flag, and under which heading their help has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyGroup {
    Model,
    Backend,
    Sources,
    /// For `run` and `replay`.
    Results,
    /// For `run` alone.
    Outputs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    /// `--help` shows its flag, and `-h` does not.
    Tuning,
    /// A reload may change it. Any other key needs a restart.
    Reloads,
    /// A `[[model]]` has this key too.
    PerModel,
    /// What is found depends on it, so a store keeps its value with each recording.
    Counts,
    /// It names a file or folder that a run writes.
    Written,
    /// Like a `Written` key, it is left out where a run is only timed or checked.
    Output,
}

/// One key of the config `C`.
pub struct Key<C> {
    pub name: &'static str,
    pub about: &'static str,
    pub group: KeyGroup,
    pub marks: &'static [Mark],
    pub flag: Option<Flag<C>>,
    pub differs: fn(&C, &C) -> bool,
    pub reset: fn(&mut C),
    /// Unsets it in the sources, and in the models that see the whole frame.
    pub drop_overrides: fn(&mut C),
    /// The rule that its value breaks.
    pub broken_rule: fn(&C) -> Option<&'static str>,
    /// Its value, if it is `Written`.
    pub written: fn(&C) -> Option<&Path>,
    /// Its value, if it `Counts`.
    pub counted: fn(&C) -> Option<serde_json::Value>,
}

pub struct Flag<C> {
    /// Says which values the flag takes.
    pub describe: fn(Arg) -> Arg,
    /// Sets the key from the flag of that name, which was given.
    pub set: fn(&mut C, &ArgMatches, &str),
}

impl<C> Key<C> {
    pub fn has(&self, mark: Mark) -> bool {
        self.marks.contains(&mark)
    }
}

pub fn is_outside<T: PartialOrd>(range: impl RangeBounds<T>, value: impl Into<Option<T>>) -> bool {
    value.into().is_some_and(|value| !range.contains(&value))
}

/// The first of several token trees. It picks an optional part of an entry, or else what follows.
macro_rules! first {
    ($first:tt $($rest:tt)*) => {
        $first
    };
}

/// One expression if two marks are the same, and else another. Only that one has to compile.
macro_rules! if_same {
    (PerModel PerModel, $then:expr, $else:expr) => {
        $then
    };
    (Counts Counts, $then:expr, $else:expr) => {
        $then
    };
    (Written Written, $then:expr, $else:expr) => {
        $then
    };
    ($one:ident $other:ident, $then:expr, $else:expr) => {
        $else
    };
}

/// Defines `Config`, `SourceConfig`, `SourceSettings` and `KEYS`. `keys.rs` describes an entry.
macro_rules! keys {
    (
        $($group:ident {$(
            $(#[doc = $about:literal])+
            $(#[serde $serde:tt])?
            $field:ident $(as $name:literal)?: $type:ty $(= $default:expr)?
            $(, flag($($value_name:literal $(, $parser:expr)?)?))?
            $(, valid($range:expr, $rule:literal))?
            $(, source($(#[serde $own_serde:tt])? $own:ty $(= $fallback:expr)?))?
            $(, [$($mark:ident),+])?;
        )*})*
        ; source_only { $($source_only:tt)* }
    ) => {
        /// A whole run. Start from [`Config::default`] or [`Config::load`] and set fields.
        #[derive(Debug, Clone, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct Config {
            $($(
                $(#[doc = $about])+
                $(#[serde $serde])?
                $(#[serde(rename = $name)])?
                pub $field: $type,
            )*)*
            /// The file that this was loaded from.
            #[serde(skip)]
            pub(crate) origin: Option<PathBuf>,
            /// `conf` was written out, if only as its default.
            #[serde(skip)]
            pub(crate) names_conf: bool,
        }

        impl Default for Config {
            fn default() -> Self {
                Self {
                    $($($field: first!($($default)? (Default::default())),)*)*
                    origin: None,
                    names_conf: false,
                }
            }
        }

        /// One `[[source]]`.
        #[derive(Clone, Default, PartialEq, Deserialize)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct SourceConfig {
            $($source_only)*
            $($($(
                #[doc = concat!("In place of [`Config::", stringify!($field), "`].")]
                #[serde(default)]
                $(#[serde $own_serde])?
                pub $field: Option<$own>,
            )?)*)*
        }

        /// What holds for one source. [`Config`] describes the fields.
        #[derive(Debug, Clone, Default, PartialEq, Serialize)]
        pub struct SourceSettings {
            $($($(pub $field: first!($($own $fallback)? $type),)?)*)*
            /// Only the source's own; see [`Config::ignores_on`].
            #[serde(skip)]
            pub ignores: Vec<IgnoreConfig>,
        }

        impl Config {
            pub(crate) fn settings_of(&self, source: &SourceConfig) -> SourceSettings {
                SourceSettings {
                    $($($(
                        $field: (source.$field.clone().map_or(self.$field.clone(), <$own>::into))
                            $(.unwrap_or($fallback))?,
                    )?)*)*
                    ignores: source.ignores.clone(),
                }
            }
        }

        impl SourceSettings {
            /// A config that has these at its top.
            pub(super) fn to_config(&self) -> Config {
                Config {
                    $($($($field: first!((self.$field.clone().into()) $own),)?)*)*
                    ..Config::default()
                }
            }
        }

        impl SourceConfig {
            /// Its values of the keys that may also stand at the top.
            pub(super) fn overrides(&self) -> Vec<(&'static str, Value)> {
                vec![$($($((stringify!($field), json!(Option::<$own>::as_ref(&self.$field))),)?)*)*]
            }
        }

        pub(super) static KEYS: &[Key<Config>] = &[$($(Key {
            name: first!($($name)? (stringify!($field))),
            about: concat!($($about),+),
            group: KeyGroup::$group,
            marks: &[$($(Mark::$mark),+)?],
            flag: first!($((Some(Flag {
                describe: |arg| FlagValue::describe(arg, Some(&Config::default().$field))
                    $(.value_name($value_name) $(.value_parser($parser))?)?,
                set: |config, matches, name| config.$field = FlagValue::read(matches, name),
            })))? None),
            differs: |one, other| one.$field != other.$field,
            reset: |config| config.$field = Config::default().$field,
            drop_overrides: |_config| {
                $(_config.sources.iter_mut().for_each(|source| source.$field = None::<$own>);)?
                $($(if_same!(PerModel $mark, {
                    let on_frames = _config.models.iter_mut().filter(|model| model.on.is_none());
                    on_frames.for_each(|model| model.$field = None)
                }, ());)+)?
            },
            broken_rule: |_config| {
                first!($((is_outside($range, _config.$field).then_some($rule)))? None)
            },
            written: |_config| {
                None$($(.or(if_same!(Written $mark, _config.$field.as_deref(), None)))+)?
            },
            counted: |_config| {
                None$($(.or(if_same!(Counts $mark, Some(json!(_config.$field)), None)))+)?
            },
        },)*)*];
    };
}

pub(super) use {first, if_same, keys};
