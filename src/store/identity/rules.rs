//! The models on which a count depends.

use std::path::Path;

use serde_json::{Value, json};

use super::contents::digest;
use crate::config::Config;
pub use crate::config::counted::CountedKeys as Rules;
use crate::config::counted::model_keys;

/// The models and their labels, by their contents and not their paths. This reads all of them.
pub fn models_of(config: &Config) -> Value {
    let Config { models, labels, reid, .. } = config.clone();
    let files = crate::model::files_read(&Config { models, labels, reid, ..Config::default() });
    // A downloadable model is no file here.
    let contents =
        |path: &Path| std::fs::read(path).map_or(path.display().to_string(), |it| digest(&[&it]));
    let files = Vec::from_iter(files.iter().map(|path| contents(path)));
    json!({"files": files, "keys": model_keys(config)})
}
