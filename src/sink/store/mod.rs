//! The `store` output. A source's events and the time that they come from are committed together,
//! so after a kill the store has every event of the time that it covers, and no other.

mod watcher;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Message, Sink, SourceId};
use crate::base::error::Result;
use crate::config::Config;
use crate::store::{Rows, Store, Writer};
use watcher::Watcher;

/// How often to commit while nothing happens. Events are committed at the next tick.
const QUIET_COMMIT: Duration = Duration::from_secs(1);
/// With this many rows, results wait for the disk.
const MAX_ROWS: usize = 20_000;

pub struct StoreSink {
    /// Taken if it fails.
    writer: Option<Writer>,
    config: Arc<Config>,
    sources: HashMap<SourceId, Watcher>,
    rows: Rows,
    committed: Instant,
}

impl StoreSink {
    pub fn open(store: &Store, config: &Config) -> Result<Box<dyn Sink>> {
        let (writer, config) = (Some(store.writer()?), Arc::new(config.clone()));
        let (sources, rows, committed) = (HashMap::new(), Vec::new(), Instant::now());
        Ok(Box::new(Self { writer, config, sources, rows, committed }))
    }

    fn take_rows(&mut self) -> Rows {
        self.sources.values_mut().for_each(|source| source.close_span(&mut self.rows));
        self.committed = Instant::now();
        std::mem::take(&mut self.rows)
    }

    fn commit(&mut self) -> Result<()> {
        let rows = self.take_rows();
        if let Some(writer) = self.writer.as_ref().filter(|_| !rows.is_empty()) {
            writer.commit(rows);
        }
        self.writer.take_if(|it| it.has_failed()).map_or(Ok(()), |it| it.finish(Vec::new()))
    }

    fn is_busy(&self) -> bool {
        self.writer.as_ref().is_some_and(|writer| writer.is_busy() && !writer.has_failed())
    }
}

impl Sink for StoreSink {
    fn name(&self) -> &'static str {
        "store"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        let Self { config, sources, rows, .. } = self;
        match message {
            Message::Opened(source) => {
                let watcher = sources.entry(source.id).or_insert(Watcher::new(source));
                watcher.name_directions(config, rows);
            }
            Message::Changed(changed) => {
                *config = changed.clone();
                sources.values().for_each(|source| source.name_directions(config, rows));
            }
            Message::Result(delivery) => {
                if let Some(source) = sources.get_mut(&delivery.source) {
                    source.see(delivery, rows);
                }
            }
            Message::Ended(source) | Message::Removed(source) => {
                sources.remove(source).into_iter().for_each(|source| source.end(rows));
                // A source of the same name may be waiting for its totals.
                if matches!(message, Message::Removed(_)) && !self.is_busy() {
                    return self.commit();
                }
            }
        }
        if self.rows.len() >= MAX_ROWS { self.commit() } else { Ok(()) }
    }

    fn tick(&mut self) -> Result<()> {
        let is_due = !self.rows.is_empty() || self.committed.elapsed() >= QUIET_COMMIT;
        if is_due && !self.is_busy() { self.commit() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let rows = self.take_rows();
        self.writer.map_or(Ok(()), |writer| writer.finish(rows))
    }
}
