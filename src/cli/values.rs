//! Reads the values of flags.

use std::any::TypeId;
use std::ffi::OsStr;
use std::path::PathBuf;

use crate::config::{local_path, save_path};
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, Command};

/// Has every path among `command`'s flags read as a config's paths are. A shell leaves
/// the `~` in `--save=~/video` alone.
pub fn as_typed(command: Command) -> Command {
    let adapt = |arg: Arg| match arg.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
        true => arg.value_parser(LocalPath),
        false => arg,
    };
    command.mut_args(adapt).mut_subcommands(as_typed)
}

/// Unlike clap's own parsers, it does not repeat a bad value, which may hold a password.
#[derive(Clone)]
struct LocalPath;

impl TypedValueParser for LocalPath {
    type Value = PathBuf;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<PathBuf, clap::Error> {
        let read =
            if arg.is_some_and(|arg| arg.get_id() == "save") { save_path } else { local_path };
        read(&PathBufValueParser::new().parse_ref(command, arg, value)?).map_err(|error| {
            let flag = arg.map(Arg::to_string).unwrap_or_default();
            clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{flag}: {error}\n"))
        })
    }
}
