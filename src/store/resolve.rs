//! What the config asks of the store.

use std::path::Path;

use serde_json::{Value, json};

use super::file;
use super::identity::{History, Peers, digest};
use super::run::Store;
use crate::base::error::{Context, Error, Result};
use crate::config::counted::{CountedKeys, model_keys};
use crate::config::{Config, SourceSettings};

/// Refuses a file that a run could not use as its store.
pub fn check(config: &Config) -> Result<()> {
    match &config.store {
        Some(path) => file::read(path).map(drop),
        None if config.resume => Err(Error::usage("resume needs a store: add --store counts.db")),
        None => Ok(()),
    }
}

impl Store {
    /// Creates the config's store if need be.
    pub fn open(config: &Config) -> Result<Option<Self>> {
        config.store.clone().map(Self::at).transpose()
    }
}

impl History {
    /// `None` if the config has no store. Without a clock, it warns that times are made up.
    pub fn read(
        config: &Config,
        source: &str,
        settings: &SourceSettings,
        peers: &Peers,
        has_clock: bool,
    ) -> Result<Option<Self>> {
        let Some(path) = &config.store else { return Ok(None) };
        if !has_clock {
            log::warn!(
                "{source} has no clock time, so it is stored as if it began when it was first \
                 played; give --start-time or --time-from-name"
            );
        }
        let zones = Vec::from_iter(config.zones_on(source).map(|zone| zone.name.as_str()));
        let history = file::snapshot(path)?
            .map(|store| Self::query(&store, source, &zones, config.resume, peers));
        let history = history.transpose().context(path.display())?.unwrap_or_default();
        let rules = CountedKeys::new(config, source, settings, peers.models(|| models_of(config)));
        Ok(Some(Self { source: source.to_owned(), rules, resumes: config.resume, ..history }))
    }
}

/// How the camera `source`, which began with `settings`, is counted under `config`, as JSON.
pub fn camera_rules(config: &Config, source: &str, settings: &SourceSettings) -> String {
    let changed = config.source(source).map(|it| config.settings_of(it));
    // Only `replay` is compared with them, and it has no models.
    let models = "unread".into();
    let rules =
        CountedKeys::new(config, source, changed.as_ref().unwrap_or(settings), Some(&models));
    json!(rules).to_string()
}

/// The models and their labels, by their contents and not their paths. This reads all of them.
fn models_of(config: &Config) -> Value {
    let Config { models, labels, reid, .. } = config.clone();
    let files = crate::model::files_read(&Config { models, labels, reid, ..Config::default() });
    // A downloadable model is no file here.
    let contents =
        |path: &Path| std::fs::read(path).map_or(path.display().to_string(), |it| digest(&[&it]));
    let files = Vec::from_iter(files.iter().map(|path| contents(crate::model::chosen(path))));
    json!({"files": files, "keys": model_keys(config)})
}

/// Those of `source` under the config `text`.
#[cfg(test)]
pub fn rules_of(source: &str, text: &str) -> CountedKeys {
    let config = Config::from_keys(&text.parse::<toml::Table>().unwrap(), None).unwrap();
    CountedKeys::new(
        &config,
        source,
        &config.settings_of(&Default::default()),
        Some(&models_of(&config)),
    )
}
