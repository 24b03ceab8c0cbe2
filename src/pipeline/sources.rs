//! A run's sources, as the other stages see them.

use std::path::Path;
use std::sync::Arc;

use super::stages::Producer;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::sink::{self, SourceInfo};
use crate::source::{self, Source};
use crate::telemetry::SourceStats;

/// A config's sources with fresh counters.
pub struct Sources {
    list: Vec<Source>,
    pub stats: Vec<Arc<SourceStats>>,
}

impl Sources {
    /// Checks the whole config, and its sources as far as that is quick.
    pub fn plan(config: &Config) -> Result<Self> {
        config.check()?;
        if config.sources.is_empty() {
            return Err(Error::usage(
                "no source: name a video, images or a camera, or give a config with [[source]]",
            ));
        }
        let list = source::plan(config)?;
        // With nothing to read, say so before a download or an engine build.
        let missing = |source: &Source| {
            let path = source.path().filter(|_| !source.is_live() || config.realtime)?;
            Some(path.metadata().context(path.display()).err()?.to_string())
        };
        if let Some(causes) = list.iter().map(missing).collect::<Option<Vec<_>>>() {
            return Err(Error::failure(causes.join("; ")));
        }
        let stats = list.iter().map(|source| Arc::new(SourceStats::new(source.name()))).collect();
        Ok(Self { list, stats })
    }

    /// Refuses outputs, the config's and `others`, that would overwrite a file that the run reads.
    pub fn check_outputs(&self, config: &Config, others: &[&Path]) -> Result<()> {
        let files: Vec<_> = self.list.iter().flat_map(Source::files).collect();
        let inputs: Vec<_> = files.iter().map(|file| &**file).chain(config.files_read()).collect();
        sink::check_paths(config, &inputs, others)
    }

    /// After a run whose purpose needs every source: fails if one failed or gave no frame.
    pub fn require_frames(&self) -> Result<()> {
        match self
            .stats
            .iter()
            .map(|stats| stats.summary())
            .find(|source| source.error.is_some() || source.decoded == 0)
        {
            Some(source) => {
                Err(Error::failure(format!("source {} did not deliver its frames", source.name)))
            }
            None => Ok(()),
        }
    }

    pub fn producers(&self) -> Vec<Producer<'_>> {
        let sources = self.list.iter().zip(self.stats.iter().cloned());
        sources
            .map(|(source, stats)| Producer {
                stats,
                live: source.is_live(),
                stored: source.is_stored(),
                run: Box::new(|outlet| source.run(outlet)),
            })
            .collect()
    }

    pub fn infos(&self) -> Vec<SourceInfo> {
        let sources = self.list.iter().zip(self.stats.iter().cloned());
        sources
            .map(|(source, stats)| SourceInfo {
                stats,
                live: source.is_live(),
                images: source.is_images(),
            })
            .collect()
    }
}
