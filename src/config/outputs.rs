//! What a config has a run write or serve.

use std::path::PathBuf;

use super::address::{StreamUrl, split_stream};
use super::keys::Config;
use crate::base::error::{Context, Result};

impl Config {
    /// This config with nothing written or served, and tracking as it was.
    pub(crate) fn without_outputs(&self) -> Self {
        let (jsonl, save, rotate_seconds, summary, trace, mot, serve, mqtt) = Default::default();
        let (store, resume, evidence, alerts, csv, crops, dataset) = Default::default();
        let track = self.is_tracking();
        Self {
            track,
            jsonl,
            save,
            rotate_seconds,
            summary,
            trace,
            mot,
            csv,
            crops,
            dataset,
            serve,
            mqtt,
            store,
            resume,
            evidence,
            alerts,
            ..self.clone()
        }
    }

    /// `save`, unless it is a stream.
    pub(crate) fn save_on_disk(&self) -> Option<PathBuf> {
        self.save.clone().filter(|save| split_stream(save).is_none())
    }

    /// `save`, if it is a stream.
    pub(crate) fn save_stream(&self) -> Result<Option<StreamUrl>> {
        self.save.as_deref().map_or(Ok(None), StreamUrl::parse).context("save")
    }
}
