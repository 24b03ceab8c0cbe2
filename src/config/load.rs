//! Reads a config from a file, or from a program's keys.

use std::path::Path;

use serde::Serialize;
use toml::{Table, Value};

use super::keys::Config;
use super::parse::{parse, parse_with};
use crate::base::error::{Error, Result};
use crate::base::files::read_text;

impl Config {
    /// Reads a TOML file. Paths in it are relative to the working folder, as flags are.
    pub fn load(path: &Path) -> Result<Self> {
        let in_file = |error| Error::usage(format!("{}: {error}", path.display()));
        let config = parse(&read_text(path).map_err(Error::usage)?).map_err(in_file)?;
        config.check_ranges().map_err(in_file)?;
        Ok(Self { origin: Some(path.to_owned()), ..config })
    }

    /// Reads `keys`, a map of the config's keys, as a file with those keys would be read. They are
    /// laid over `file` as flags are: each replaces the file's key, also in a source's table and in
    /// that of a model which sees the whole frame.
    ///
    /// ```
    /// let keys = serde_json::json!({ "model": "yolo11n.onnx", "conf": 0.5, "classes": "car,bus" });
    /// let config = framepipe::Config::from_keys(&keys, None)?;
    /// assert_eq!((config.conf, config.classes.len()), (0.5, 2));
    /// # Ok::<(), framepipe::Error>(())
    /// ```
    pub fn from_keys(keys: &impl Serialize, file: Option<&Path>) -> Result<Self> {
        let keys = Table::try_from(keys).map_err(Error::usage)?;
        let mut all = file.map(table_in).transpose()?.unwrap_or_default();
        let lists = all.iter_mut().filter(|(key, _)| *key == "source" || *key == "model");
        let tables = lists.flat_map(|(_, value)| match value {
            Value::Array(items) => &mut items[..],
            one => std::slice::from_mut(one),
        });
        for table in tables.filter_map(Value::as_table_mut).filter(|it| !it.contains_key("on")) {
            table.retain(|key, _| !keys.contains_key(key));
        }
        all.extend(keys);
        // With one line for each key, an error names its key.
        let line = |(key, value)| format!("{} = {value}\n", toml_edit::Key::new(key));
        let text: String = all.into_iter().map(line).collect();
        let config = parse_with(&text, &|_, fault| Error::usage(fault))?;
        config.check()?;
        Ok(Self { origin: file.map(Path::to_owned), ..config })
    }
}

fn table_in(file: &Path) -> Result<Table> {
    // The file's own faults are told with their lines.
    Config::load(file)?;
    let text = read_text(file)?.replace("\r\n", "\n").replace('\r', "\n");
    text.parse().map_err(|error: toml::de::Error| Error::usage(error.message()))
}
