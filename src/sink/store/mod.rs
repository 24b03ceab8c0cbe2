//! The `store` output. A source's events and the time that they come from are committed together,
//! so after a kill the store has every event of the time that it covers, and no other.

mod source_rows;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Message, Sink, SourceId, evidence};
use crate::base::error::Result;
use crate::base::sync::Stop;
use crate::config::Config;
use crate::store::{Rows, Store, Writer, camera_rules};
use source_rows::SourceRows;

/// How often to commit while nothing happens. Events are committed at the next tick.
const QUIET_COMMIT: Duration = Duration::from_secs(1);
/// With this many rows, results wait for the disk.
const MAX_ROWS: usize = 20_000;

pub struct StoreSink {
    writer: Writer,
    config: Arc<Config>,
    sources: HashMap<SourceId, SourceRows>,
    has_camera: bool,
    rows: Rows,
    committed: Instant,
    /// The run's.
    stop: Stop,
}

impl StoreSink {
    pub fn open(store: &Store, config: &Config) -> Result<Box<dyn Sink>> {
        Self::start(store, config, &Stop::default()).map(|(sink, _)| sink)
    }

    /// The store is written until both are finished, so the writer may outlast other outputs.
    pub fn start(store: &Store, config: &Config, stop: &Stop) -> Result<(Box<dyn Sink>, Writer)> {
        let writer = Writer::start(store, evidence::retime, stop)?;
        let (config, committed, stop) = (Arc::new(config.clone()), Instant::now(), stop.clone());
        let (sources, has_camera, rows) = Default::default();
        let sink =
            Self { writer: writer.clone(), config, sources, has_camera, rows, committed, stop };
        Ok((Box::new(sink), writer))
    }

    fn commit(&mut self) {
        self.sources.values_mut().for_each(|source| source.close_span(&mut self.rows));
        self.committed = Instant::now();
        self.writer.commit(std::mem::take(&mut self.rows));
    }

    fn store_rules(&mut self) {
        let Self { config, sources, rows, .. } = self;
        sources.values_mut().for_each(|source| set_rules(source, config, rows));
    }
}

fn set_rules(source: &mut SourceRows, config: &Config, rows: &mut Rows) {
    let rules = camera_rules(config, &source.name, &source.settings);
    source.set_rules(rules, config.lines_on(&source.name).collect(), rows);
}

impl Sink for StoreSink {
    fn name(&self) -> &'static str {
        "store"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        let Self { config, sources, rows, .. } = self;
        match message {
            Message::Opened(source) => {
                set_rules(
                    sources.entry(source.id).or_insert(SourceRows::new(source)),
                    config,
                    rows,
                );
                self.has_camera |= source.live;
            }
            Message::Changed(changed) => {
                *config = changed.clone();
                self.store_rules();
            }
            Message::Result(delivery) => {
                if let Some(source) = sources.get_mut(&delivery.source) {
                    source.see(delivery, rows);
                }
            }
            Message::Ended(source) | Message::Removed(source) => {
                sources.remove(source).into_iter().for_each(|source| source.end(rows));
                // A source of the same name may be waiting for its totals.
                if matches!(message, Message::Removed(_)) {
                    self.commit();
                }
            }
        }
        if self.rows.len() < MAX_ROWS {
            return Ok(());
        }
        self.writer.wait(self.has_camera);
        self.commit();
        self.writer.check()
    }

    fn tick(&mut self) -> Result<()> {
        if self.writer.was_replaced() {
            self.store_rules();
        }
        let is_due = !self.rows.is_empty() || self.committed.elapsed() >= QUIET_COMMIT;
        if is_due && !self.writer.is_busy() {
            self.commit();
        }
        // The last results are still taken, for the writer to rescue.
        if self.writer.check().is_err() {
            self.stop.raise();
        }
        Ok(())
    }

    fn problem(&self) -> Option<String> {
        self.writer.problem()
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.commit();
        self.writer.finish()
    }
}
