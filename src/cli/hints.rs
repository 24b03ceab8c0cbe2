//! What was probably meant by a command line that is wrong.

use std::path::Path;

use clap::Command;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::config::is_like_address;

const ZONE: &str = "a zone goes in a config, which --config site.toml names:\n\n\
    [[zone]]\nname = \"till\"\npoints = [[0.1, 0.5], [0.5, 0.5], [0.5, 0.9], [0.1, 0.9]]\n\n\
    Points are fractions of the picture.";

/// `error`, or one that says more.
pub fn explain(error: clap::Error, cli: &Command) -> clap::Error {
    let typed = |kind| match error.get(kind) {
        Some(ContextValue::String(typed)) => Some(typed.as_str()),
        _ => None,
    };
    let better = match error.kind() {
        ErrorKind::InvalidSubcommand => {
            typed(ContextKind::InvalidSubcommand).and_then(|typed| for_command(typed, cli))
        }
        ErrorKind::UnknownArgument => {
            let usage = error.get(ContextKind::Usage).map(ToString::to_string).unwrap_or_default();
            typed(ContextKind::InvalidArg).and_then(|it| for_flag(it, usage.contains("<COMMAND>")))
        }
        _ => None,
    };
    better.map_or(error, |text| clap::Error::raw(ErrorKind::UnknownArgument, text + "\n"))
}

fn for_command(typed: &str, cli: &Command) -> Option<String> {
    let distance = |name: &&str| strsim::osa_distance(&typed.to_lowercase(), name);
    let nearest = cli.get_subcommands().map(Command::get_name).min_by_key(distance)?;
    // An address may hold a password, so it is not repeated.
    if is_like_address(typed) {
        Some("a command comes before the camera's address: framepipe run ADDRESS".into())
    } else if distance(&nearest) <= 1 {
        Some(format!("there is no command `{typed}`; did you mean `{nearest}`?"))
    } else if typed.contains(['.', '/', ':']) || Path::new(typed).exists() {
        let command = match typed.rsplit('.').next() {
            Some("db" | "sqlite") => "report",
            Some("toml") => "run --config",
            Some("jsonl") => "replay",
            Some("onnx" | "engine") => "run VIDEO --model",
            _ => "run",
        };
        Some(format!("a command comes first: framepipe {command} {typed}"))
    } else {
        None
    }
}

fn for_flag(typed: &str, lacks_command: bool) -> Option<String> {
    let hint = match typed {
        _ if !typed.starts_with('-') => return None,
        _ if lacks_command => "a command comes first, as in: framepipe run video.mp4 --show",
        "--zone" | "--zones" | "--polygon" | "--region" => ZONE,
        "--alert" | "--ignore" | "--ground" => {
            &format!("that is an [[{}]] table in a config, which --config names", &typed[2..])
        }
        _ => return None,
    };
    Some(format!("unexpected argument `{typed}`; {hint}"))
}
