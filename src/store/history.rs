//! What earlier runs have stored of a source's recordings.

use rusqlite::Connection;

use super::file;
use super::identity::{self, Listing, OnDisk, Others, Past, Peers, Rules};
use crate::base::coverage::Coverage;
use crate::base::error::{Context, Result};
use crate::base::recording::StoredRecording;
use crate::config::{Config, SourceSettings};

/// One source's past.
pub struct History(Past);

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
        if !has_clock && config.is_tracking() {
            log::warn!(
                "{source} has no clock time, so it is stored as if it began when it was first \
                 played; give --start-time or --time-from-name"
            );
        }
        let past = file::snapshot(path)?.map(|store| query(&store, source, peers));
        let past = past.transpose().context(path.display())?.unwrap_or_default();
        let models = peers.models(config);
        let rules = Rules::new(config, source, settings, models);
        Ok(Some(Self(Past { source: source.to_owned(), rules, resumes: config.resume, ..past })))
    }

    /// What is known of each file, and the source's recordings that are not among them. Refuses what
    /// would be counted twice, or be answered with counts that are not its own.
    pub fn recognise(&self, listing: &Listing) -> Result<(Vec<StoredRecording>, Others)> {
        self.0.recognise(listing, &OnDisk)
    }
}

fn query(store: &Connection, source: &str, peers: &Peers) -> rusqlite::Result<Past> {
    let (watched, mut coverage) = (identity::watched(store)?, Coverage::default());
    let own = watched.iter().filter(|it| it.source == source);
    own.for_each(|it| coverage.add(it.span.clone(), &it.names));
    let mut counted = identity::counted(store, &watched)?;
    counted.retain(|it| it.source == source || !peers.has(&it.source));
    Ok(Past { counted, coverage: coverage.into(), ..Past::default() })
}
