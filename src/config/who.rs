//! The keys that say who counts at a line, zone or alert, beside `classes`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gio::glib::{NormalizeMode, normalize};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;
use toml::Value;

use super::model::{self, ClassName};
use super::path::local_path;
use crate::base::error::{Error, Result};
use crate::base::files::read_text;

const FORMS: &str = "expected models' answers, such as { colour = [\"red\"] } or \
                     { plate = { not_in = \"staff.txt\" } }";

/// Declares a table with these keys after its own. Serde's `flatten` would lose an error's line.
macro_rules! with_who {
    ($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$meta])*
        pub struct $name {
            $($fields)*
            /// By a model's name, what it must have answered.
            #[serde(default, deserialize_with = "super::who::attributes")]
            #[serde(skip_serializing_if = "std::collections::BTreeMap::is_empty")]
            pub attributes: std::collections::BTreeMap<String, super::who::Answers>,
            /// A model on objects has found one of each of these classes in it.
            #[serde(default, deserialize_with = "super::who::labels")]
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub with: Vec<String>,
            /// It was well seen, and none of these classes was ever found in it.
            #[serde(default, deserialize_with = "super::who::labels")]
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub without: Vec<String>,
            /// The lowest score that is an answer to `attributes`, `with` and `without`.
            #[serde(default, deserialize_with = "super::who::score")]
            #[serde(skip_serializing_if = "Option::is_none")]
            pub min_score: Option<f64>,
            /// Those count too of whom these keys cannot tell, as when no plate was read.
            #[serde(default, skip_serializing_if = "std::ops::Not::not")]
            pub or_unknown: bool,
        }

        impl $name {
            pub(crate) fn who(&self) -> super::who::Who {
                let Self { attributes, with, without, min_score, or_unknown, .. } = self.clone();
                super::who::Who { attributes, with, without, min_score, or_unknown }
            }
        }
    };
}
pub(super) use with_who;

/// Those keys of one table.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Who {
    pub attributes: BTreeMap<String, Answers>,
    pub with: Vec<String>,
    pub without: Vec<String>,
    pub min_score: Option<f64>,
    pub or_unknown: bool,
}

impl Who {
    pub fn is_everyone(&self) -> bool {
        self.attributes.is_empty() && self.with.is_empty() && self.without.is_empty()
    }
}

/// A list of a model's answers, which an object must have one of, or none of.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Answers {
    /// Empty if they come from a file.
    pub(crate) written: Vec<String>,
    file: Option<PathBuf>,
    pub(crate) is_excluded: bool,
    folded: Arc<BTreeSet<String>>,
}

impl Answers {
    /// As `in`, or a plain list.
    pub fn one_of(answers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let written = Vec::from_iter(answers.into_iter().map(Into::into));
        let folded = Arc::new(written.iter().map(|answer| fold(answer)).collect());
        Self { written, folded, ..Self::default() }
    }

    /// As `not_in`.
    pub fn none_of(answers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { is_excluded: true, ..Self::one_of(answers) }
    }

    pub(crate) fn lists(&self, answer: &str) -> bool {
        self.folded.contains(&fold(answer))
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn listed(value: Value) -> Result<Self> {
        let text = |value| match value {
            Value::String(text) => Ok(text),
            Value::Integer(number) => Ok(number.to_string()),
            _ => Err(Error::usage(FORMS)),
        };
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        values.into_iter().map(text).collect::<Result<Vec<_>>>().map(Self::one_of)
    }

    fn read(path: &str) -> Result<Self> {
        let file = local_path(path.as_ref())?;
        if !file.is_file() {
            return Err(Error::usage(format!(
                "there is no list file {path} (paths start from the working folder); a single \
                 answer is written as a list, [\"{path}\"]"
            )));
        }
        let folded = Arc::new(entries(&read_text(&file)?));
        if folded.is_empty() {
            log::warn!("the list {path} is empty");
        }
        Ok(Self { file: Some(file), folded, ..Self::default() })
    }
}

/// As it was written, so a file is only named.
impl Serialize for Answers {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let list = self.file.as_ref().map_or(json!(self.written), |it| json!(it.to_string_lossy()));
        match (self.is_excluded, &self.file) {
            (true, _) => json!({ "not_in": list }),
            (false, Some(_)) => json!({ "in": list }),
            (false, None) => list,
        }
        .serialize(output)
    }
}

/// What is left of a text when only that counts which a reader can be trusted with.
pub fn fold(text: &str) -> String {
    let is_gap = |c: char| {
        c.is_whitespace() || c.is_control() || "-‐‑‒–—−\u{ad}\u{200b}\u{feff}".contains(c)
    };
    let kept = text.chars().filter(|&c| !is_gap(c)).flat_map(char::to_uppercase);
    normalize(String::from_iter(kept), NormalizeMode::AllCompose)
        .replace('O', "0")
        .replace('I', "1")
}

/// A spreadsheet saves its other columns too, so each cell of a line is an entry, as the line is.
fn entries(text: &str) -> BTreeSet<String> {
    let lines = text.split(['\n', '\r']).filter_map(|line| line.split('#').next());
    let cells = lines.flat_map(|line| line.split([',', ';', '\t']).chain([line]));
    let bare = cells.map(|cell| fold(cell.trim().trim_matches(['"', '\'', '“', '”'])));
    bare.filter(|entry| !entry.is_empty()).collect()
}

pub(super) fn attributes<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, Answers>, D::Error> {
    let written = toml::Table::deserialize(input).map_err(|_| D::Error::custom(FORMS))?;
    let mut all = BTreeMap::new();
    for (name, value) in written {
        add(name, value, &mut all).map_err(D::Error::custom)?;
    }
    Ok(all)
}

/// TOML reads the name of a model's head, as in `car.colour = "red"`, as a table.
fn add(name: String, value: Value, all: &mut BTreeMap<String, Answers>) -> Result<()> {
    let Value::Table(table) = value else {
        return Answers::listed(value).map(|answers| drop(all.insert(name, answers)));
    };
    if table.is_empty() {
        return Err(Error::usage(FORMS));
    }
    for (key, value) in table {
        let answers = match (&*key, value) {
            ("in" | "not_in", Value::String(path)) => Answers::read(&path)?,
            ("in" | "not_in", list) => Answers::listed(list)?,
            ("not" | "notin" | "not-in" | "not in", _) => {
                return Err(Error::usage(format!("unknown field `{key}`; did you mean `not_in`?")));
            }
            (head, value) => {
                add(format!("{name}.{head}"), value, all)?;
                continue;
            }
        };
        if all.insert(name.clone(), Answers { is_excluded: key == "not_in", ..answers }).is_some() {
            return Err(Error::usage(format!("`{name}` takes `in` or `not_in`, not both")));
        }
    }
    Ok(())
}

pub(super) fn labels<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let classes: Vec<ClassName> = model::classes(input)?;
    Ok(classes.iter().map(ToString::to_string).collect())
}

pub(super) fn score<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    match f64::deserialize(input)? {
        score @ 0.0..=1.0 => Ok(Some(score)),
        _ => Err(D::Error::custom("expected a score from 0 to 1")),
    }
}
