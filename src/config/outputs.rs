//! What a config has a run write or serve.

use std::path::Path;

use super::address::{StreamUrl, is_stream};
use super::declare::{Key, KeyGroup, Mark};
use super::keys::{Config, KEYS};
use crate::base::error::{Context, Result};

impl Config {
    /// The files and folders that a run writes, each with its key.
    pub(crate) fn written(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let all = KEYS.iter().filter_map(|key| Some((key.name, (key.written)(self)?)));
        all.filter(|&(key, path)| key != "save" || !is_stream(path))
    }

    /// Whether a run's results go anywhere.
    pub fn has_outputs(&self) -> bool {
        self.written().any(|(key, _)| key != "evidence")
            || self.save.is_some()
            || !self.alerts.is_empty()
            || self.serve.is_some()
            || self.mqtt.is_some()
    }

    /// This config with nothing written or served, and tracking as it was.
    pub(crate) fn without_outputs(&self) -> Self {
        let config = Self { track: self.is_tracking(), ..self.clone() };
        config.without(|key| key.has(Mark::Written) || key.has(Mark::Output))
    }

    /// For `replay`. These files are the live run's, and one of them may be the file replayed.
    pub(crate) fn without_result_files(self) -> Self {
        self.without(|key| {
            key.group == KeyGroup::Results && key.has(Mark::Written) && key.name != "store"
        })
    }

    /// Without the files and folders that `run` writes and `replay` does not.
    pub(crate) fn without_pictures(&self) -> Self {
        self.clone().without(|key| key.group == KeyGroup::Outputs && key.has(Mark::Written))
    }

    fn without(mut self, goes: fn(&Key<Self>) -> bool) -> Self {
        KEYS.iter().filter(|key| goes(key)).for_each(|key| (key.reset)(&mut self));
        self
    }

    /// `save`, if it is a stream.
    pub(crate) fn save_stream(&self) -> Result<Option<StreamUrl>> {
        self.save.as_deref().map_or(Ok(None), StreamUrl::parse).context("save")
    }
}
