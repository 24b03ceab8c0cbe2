//! How a flag takes a value of each type that keys have.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, value_parser};

use super::choices::{BackendChoice, DecoderChoice, MemoryMode, Precision};
use super::model::ClassName;
use crate::base::geometry::Size;

pub trait FlagValue: Clone + Send + Sync + 'static {
    fn describe(arg: Arg, default: Option<&Self>) -> Arg;

    /// The value of a flag that was given.
    fn read(matches: &ArgMatches, name: &str) -> Self {
        matches.get_one::<Self>(name).expect("a flag that is given has a value").clone()
    }
}

macro_rules! read_by_clap {
    ($($type:ty),+) => {$(
        impl FlagValue for $type {
            fn describe(arg: Arg, default: Option<&Self>) -> Arg {
                let arg = arg.value_parser(value_parser!($type)).hide_possible_values(true);
                let Some(default) = default else { return arg };
                let (help, default) = (help(&arg), format!("{default:?}").to_lowercase());
                arg.help(format!("{help} [default: {default}]"))
            }
        }
    )+};
}

read_by_clap!(u32, u64, usize, f32, f64, String, PathBuf, Size);
read_by_clap!(BackendChoice, DecoderChoice, MemoryMode, Precision);

impl<T: FlagValue> FlagValue for Option<T> {
    fn describe(arg: Arg, _: Option<&Self>) -> Arg {
        T::describe(arg, None)
    }

    fn read(matches: &ArgMatches, name: &str) -> Self {
        Some(T::read(matches, name))
    }
}

/// The flag of a key that is on by default starts with `no-`.
impl FlagValue for bool {
    fn describe(arg: Arg, default: Option<&Self>) -> Arg {
        if default != Some(&true) {
            return arg.action(ArgAction::SetTrue);
        }
        let (long, mut help) = (format!("no-{}", arg.get_long().unwrap_or_default()), help(&arg));
        help[..1].make_ascii_lowercase();
        arg.long(&*long.leak()).help(format!("Do not {help}")).action(ArgAction::SetFalse)
    }
}

impl FlagValue for Vec<ClassName> {
    fn describe(arg: Arg, _: Option<&Self>) -> Arg {
        arg.value_parser(value_parser!(ClassName)).value_delimiter(',').action(ArgAction::Append)
    }

    fn read(matches: &ArgMatches, name: &str) -> Self {
        matches.get_many(name).into_iter().flatten().cloned().collect()
    }
}

/// Two corners, as fractions of the frame.
impl FlagValue for [f64; 4] {
    fn describe(arg: Arg, _: Option<&Self>) -> Arg {
        arg.value_parser(|text: &str| {
            let parts = text.trim_matches(['[', ']']).split(',');
            let numbers: Option<Vec<f64>> = parts.map(|part| part.trim().parse().ok()).collect();
            let four = numbers.and_then(|numbers| Self::try_from(numbers).ok());
            four.ok_or("expected four fractions with commas between, such as 0,0.5,1,1")
        })
    }
}

fn help(arg: &Arg) -> String {
    arg.get_help().map(ToString::to_string).unwrap_or_default()
}
