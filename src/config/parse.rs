//! From a file's text to a config, with errors that name the line and the remedy.

use super::keys::{Config, KEYS};
use super::nearest::did_you_mean;
use crate::base::error::{Error, Result};

pub(super) fn parse(text: &str) -> Result<Config> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    parse_with(text, &|offset, fault| in_line(text, offset, fault))
}

/// `place` makes the error for a fault at an offset in `text`.
pub(super) fn parse_with(text: &str, place: &dyn Fn(usize, String) -> Error) -> Result<Config> {
    // The parser's own wording quotes the line, which may hold a password.
    let explain = |error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
        if let Some(fault) = unknown_key(error.message()) {
            return place(before.len(), fault);
        }
        let line = before.rsplit('\n').next().unwrap_or("");
        let key = line.split_once('=').map(|(key, _)| key.trim());
        let key = key.filter(|key| key.chars().all(|c| c.is_ascii_lowercase() || c == '_'));
        let key = key.map(|key| format!("{key}: ")).unwrap_or_default();
        let whole = text[before.len() - line.len()..].lines().next().unwrap_or("");
        let hint = match whole.contains(['\u{a0}', '“', '”', '‘', '’']) {
            true => "; the line has curly quotes or no-break spaces, so type it again",
            false => "",
        };
        place(before.len(), format!("{key}{}{hint}", in_plain_words(error.message())))
    };
    let names_conf = text.parse().is_ok_and(|keys: toml::Table| keys.contains_key("conf"));
    Ok(Config { names_conf, ..toml::from_str(text).map_err(explain)? })
}

fn in_line(text: &str, offset: usize, fault: String) -> Error {
    Error::usage(format!("line {}: {fault}", text[..offset].matches('\n').count() + 1))
}

fn in_plain_words(message: &str) -> String {
    let types = [
        (&["f32", "f64"][..], "a number, without quotes"),
        (&["u32", "u64", "usize"], "a whole number from 0 up, without quotes"),
        (&["a boolean"], "true or false, without quotes"),
    ];
    let plain = types.iter().find_map(|(names, words)| {
        let start = names.iter().find_map(|name| message.strip_suffix(name))?;
        Some(format!("{start}{words}"))
    });
    plain.unwrap_or_else(|| message.to_owned())
}

/// If `message` is serde's for an unknown key, which lists the known ones: what was probably meant.
fn unknown_key(message: &str) -> Option<String> {
    let (name, known) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected ")?;
    let known = Vec::from_iter(known.split('`').skip(1).step_by(2));
    let hint = match did_you_mean(name, known.iter().copied()) {
        _ if KEYS.iter().any(|key| key.name == name) => {
            "; it is a top-level key, so move it above the first [table]".to_owned()
        }
        nearest if nearest.is_empty() => format!("; the keys here are {}", known.join(", ")),
        nearest => nearest,
    };
    Some(format!("unknown field `{name}`{hint}"))
}
