//! Alerts' snapshots and clips. The events name them; this writes them, and deletes old ones.

mod cutter;
mod keep;
mod names;
mod writer;

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::Sender;
use cutter::Cutter;
use keep::{Keeper, News, Written};
pub use names::{EvidenceNames, is_ours, recent, retime};
use writer::Writer;

use super::draw::Painter;
use super::room::Room;
use super::video::{Clip, Encoders};
use super::{Delivery, Message, Sink, SourceId, SourceInfo};
use crate::base::clock;
use crate::base::error::{Error, Result};
use crate::base::geometry::MAX_SIDE;
use crate::base::sync::{join, spawn};
use crate::config::Config;
use crate::telemetry::SourceState;

const JPEG_QUALITY: u8 = 88;

/// Snapshots have a thread of their own, so that they never wait behind a clip's encoder.
pub struct Evidence {
    folder: PathBuf,
    config: Arc<Config>,
    cutters: HashMap<SourceId, Cutter>,
    encoders: Arc<Encoders>,
    snapshots: Writer,
    clips: Writer,
    news: Sender<News>,
    keeper: JoinHandle<()>,
}

impl Evidence {
    pub fn open(folder: &Path, config: &Config) -> Result<Self> {
        let ((news, heard), keeper) = (crossbeam_channel::unbounded(), Keeper::new(config));
        let room = Room::for_others(config);
        Ok(Self {
            folder: folder.to_owned(),
            config: Arc::new(config.clone()),
            cutters: HashMap::new(),
            encoders: Arc::default(),
            snapshots: Writer::start("snapshots", room.clone(), news.clone())?,
            clips: Writer::start("clips", room, news.clone())?,
            news,
            keeper: spawn("evidence", move || keeper.run(&heard))?,
        })
    }

    fn add(&mut self, delivery: &Arc<Delivery>) -> Result<()> {
        let Some(cutter) = self.cutters.get_mut(&delivery.source) else { return Ok(()) };
        let is_live = cutter.source.live;
        for path in delivery.report.events.iter().filter_map(|event| event.snapshot.as_ref()) {
            let file = planned(path, &cutter.source, delivery);
            let (config, delivery) = (self.config.clone(), delivery.clone());
            self.snapshots.write(file, is_live, move |mut file| {
                let picture =
                    Painter::new(&config, &delivery.report.source).picture(&delivery, MAX_SIDE)?;
                file.write_all(&picture.to_jpeg(JPEG_QUALITY)?).map_err(Error::failure)
            });
        }
        if cutter.source.stats.wants_packets() {
            cutter.add(delivery, &self.encoders)?;
            let complete = cutter.take_complete();
            self.write_clips(complete, is_live);
        }
        Ok(())
    }

    fn write_clips(&mut self, clips: Vec<(Written, Clip)>, is_live: bool) {
        for (file, clip) in clips {
            let encoders = self.encoders.clone();
            self.clips.write(file, is_live, move |file| clip.write(file, &encoders));
        }
    }

    /// Ends the open clips of the sources that `has_ended` chooses.
    fn end_clips(&mut self, has_ended: impl Fn(&Cutter) -> bool, is_live: bool) {
        let ended = self.cutters.values_mut().filter(|cutter| has_ended(cutter));
        let clips = ended.flat_map(Cutter::take_all).collect();
        self.write_clips(clips, is_live);
    }
}

/// The file at `path`, which an alert in `delivery` names.
fn planned(path: &str, source: &SourceInfo, delivery: &Delivery) -> Written {
    let taken_ms = delivery.report.time.as_deref().filter(|_| source.live).and_then(clock::read);
    let steady_ms = clock::steady(taken_ms.unwrap_or_else(clock::now));
    Written { path: path.into(), steady_ms, is_named_by_clock: taken_ms.is_some() }
}

impl Sink for Evidence {
    fn name(&self) -> &'static str {
        "evidence"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Opened(source) => {
                let _ = self.news.send(News::Folder(names::folder_of(&self.folder, source.name())));
                self.cutters.insert(source.id, Cutter::new(source.clone(), &self.config));
            }
            Message::Result(delivery) => self.add(delivery)?,
            Message::Ended(id) => {
                self.end_clips(|cutter| cutter.source.id == *id, false);
                self.cutters.remove(id).inspect(|cutter| cutter.source.packets.clear());
            }
            Message::Changed(config) => {
                self.config = config.clone();
                self.cutters.values_mut().for_each(|cutter| cutter.set_rules(config));
            }
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.end_clips(
            |cutter| cutter.source.stats.status().state == SourceState::Reconnecting,
            true,
        );
        Ok(())
    }

    fn problem(&self) -> Option<String> {
        self.snapshots.outage.problem().or_else(|| self.clips.outage.problem())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.end_clips(|_| true, false);
        let written = [self.snapshots.finish(), self.clips.finish()];
        drop(self.news);
        join(self.keeper);
        written.into_iter().collect()
    }
}
