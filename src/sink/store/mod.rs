//! The `store` output. A source's events, its objects and the time that they come from are committed together,
//! so after a kill the store has all of the time that it covers, and no other.

mod camera_time;
mod empty;
mod following;
mod objects;
mod patch;
mod path;
mod saved;
mod scene;
mod source_rows;
mod thumbnails;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, TryRecvError};

use super::{Message, Sink, SourceId, evidence};
use crate::base::clock;
use crate::base::error::Result;
use crate::base::sync::{Stop, cores};
use crate::config::Config;
use crate::store::objects::EmptyScene;
use crate::store::{Row, Rows, Store, Writer, camera_rules};
pub use saved::SavedTimes;
use source_rows::SourceRows;
use thumbnails::Workers;

/// How often to commit while nothing happens. Events are committed at the next tick.
const QUIET_COMMIT: Duration = Duration::from_secs(1);
/// With this many rows, results wait for the disk.
const MAX_ROWS: usize = 20_000;
/// The same for one source's objects, which may each hold a thumbnail.
const MAX_OBJECTS: usize = 2_000;
/// How often `keep_days` deletes pictures.
const EXPIRY: Duration = Duration::from_secs(60);
const MOST_THREADS: usize = 4;

pub struct StoreSink {
    writer: Writer,
    config: Arc<Config>,
    sources: HashMap<SourceId, SourceRows>,
    has_camera: bool,
    rows: Rows,
    committed: Instant,
    workers: Workers,
    /// The pictures of empty scenes that are being made.
    scenes: Vec<(Arc<str>, Receiver<EmptyScene>)>,
    expired: Option<Instant>,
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
        let threads = if config.keeps_thumbnails() { cores().min(MOST_THREADS) } else { 1 };
        let sink = Self {
            writer: writer.clone(),
            config: Arc::new(config.clone()),
            sources: HashMap::new(),
            has_camera: false,
            rows: Rows::new(),
            committed: Instant::now(),
            workers: Workers::new(threads, !config.blur.is_empty()),
            scenes: Vec::new(),
            expired: None,
            stop: stop.clone(),
        };
        Ok((Box::new(sink), writer))
    }

    fn commit(&mut self) {
        let Self { sources, workers, scenes, rows, .. } = self;
        sources.values_mut().for_each(|source| source.objects.hurry(workers));
        for source in sources.values_mut() {
            source.close_span(rows);
            source.objects.commit(&source.name, rows);
            scenes.extend(source.scene.made.drain(..).map(|it| (source.name.clone(), it)));
        }
        scenes.retain(|(source, scene)| {
            let made =
                scene.try_recv().map(|it| rows.push((source.clone(), Row::Scene(it.into()))));
            made == Err(TryRecvError::Empty)
        });
        self.committed = Instant::now();
        if let Some(days) = self.config.keep_days
            && self.expired.is_none_or(|expired| expired.elapsed() >= EXPIRY)
        {
            self.expired = Some(self.committed);
            rows.push(("".into(), Row::Expiry(clock::now().saturating_sub((days * 864e5) as i64))));
        }
        self.writer.commit(std::mem::take(rows));
    }

    fn end(&mut self, source: SourceId) {
        let Some(mut source) = self.sources.remove(&source) else { return };
        source.end(&self.workers, &mut self.rows);
        self.scenes.extend(source.scene.made.into_iter().map(|it| (source.name.clone(), it)));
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
        let (Self { config, sources, workers, rows, .. }, mut waiting) = (&mut *self, 0);
        match message {
            Message::Opened(source) => {
                set_rules(
                    sources.entry(source.id).or_insert(SourceRows::new(source, workers.blurs)),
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
                    source.see(delivery, workers, rows);
                    waiting = source.objects.waiting();
                }
            }
            Message::Ended(source) | Message::Removed(source) => {
                self.end(*source);
                // A source of the same name may be waiting for its totals.
                if matches!(message, Message::Removed(_)) {
                    self.commit();
                }
            }
        }
        if self.rows.len() < MAX_ROWS && waiting < MAX_OBJECTS {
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
        for (source, scene) in std::mem::take(&mut self.scenes) {
            self.rows.extend(scene.recv().map(|it| (source, Row::Scene(it.into()))));
        }
        self.commit();
        self.writer.finish()
    }
}
