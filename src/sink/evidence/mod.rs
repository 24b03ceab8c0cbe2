//! Alerts' snapshots and clips. The events name them; this writes them, and deletes old ones.

mod cutter;
mod keep;
mod names;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::Sender;
use cutter::ClipCutter;
pub use keep::Retention;
use keep::{EvidenceFile, Notice, Pruner};
pub use names::{EvidenceNames, is_blurred, is_ours, recent, retime};

use super::draw::Painter;
use super::plan::OutputPlan;
use super::video::{Clip, Encoders};
use super::writer::{FileWriter, encoding_threads, write_whole};
use super::{Delivery, Message, Sink, SourceId};
use crate::base::error::{Error, Result};
use crate::base::geometry::MAX_SIDE;
use crate::base::sync::{join, spawn};
use crate::telemetry::SourceState;

const JPEG_QUALITY: u8 = 88;
/// How many files may wait. Each holds a frame, or shares in a source's packets.
const QUEUED_FILES: usize = 64;

/// Snapshots have threads of their own, so that they never wait behind a clip's encoder.
struct EvidenceSink {
    plan: OutputPlan,
    cutters: HashMap<SourceId, ClipCutter>,
    encoders: Arc<Encoders>,
    snapshots: FileWriter,
    clips: FileWriter,
    notices: Sender<Notice>,
    pruner: JoinHandle<()>,
}

pub fn open(plan: OutputPlan, limits: Retention) -> Result<Box<dyn Sink>> {
    let ((notices, heard), pruner) = (crossbeam_channel::unbounded(), Pruner::new(limits));
    let room = plan.disks.for_others();
    let start = |name, threads| FileWriter::start(name, threads, QUEUED_FILES, &room);
    let (snapshots, clips) = (start("snapshots", encoding_threads())?, start("clips", 1)?);
    let ((cutters, encoders), pruner) =
        (Default::default(), spawn("evidence", move || pruner.run(&heard))?);
    Ok(Box::new(EvidenceSink { plan, cutters, encoders, snapshots, clips, notices, pruner }))
}

/// Has `fill` write the file. If too many wait, a recording waits too, and a camera loses it. A file
/// that cannot be written fails the run at its end, as a full disk must not stop the alerts.
fn write(
    (writer, notices): (&FileWriter, Sender<Notice>),
    file: EvidenceFile,
    is_live: bool,
    fill: impl FnOnce(&mut File) -> Result<()> + Send + 'static,
) {
    let path = file.path.clone();
    let is_queued = writer.write(path.clone(), is_live.then_some(Duration::ZERO), move |path| {
        write_whole(path, |file| {
            fill(file).and_then(|()| file.sync_all().map_err(Error::failure))
        })?;
        let _ = notices.send(Notice::Written(file));
        Ok(())
    });
    if !is_queued {
        writer.outage.begin(Error::failure(format!(
            "{} is left out, as {QUEUED_FILES} files are waiting to be written (give the alert a \
             longer cooldown_seconds)",
            path.display()
        )));
    }
}

impl EvidenceSink {
    fn add(&mut self, delivery: &Arc<Delivery>) -> Result<()> {
        let Some(cutter) = self.cutters.get_mut(&delivery.source) else { return Ok(()) };
        let is_live = cutter.source.live;
        // No two threads may make one file.
        let mut paths = HashSet::new();
        for event in &delivery.report.events {
            let Some(path) = event.snapshot.as_ref().filter(|&it| paths.insert(it)) else {
                continue;
            };
            let file = EvidenceFile::planned(path, &cutter.source, delivery);
            let (rules, delivery) = (self.plan.rules.clone(), delivery.clone());
            let (track, name) = (event.track, event.name.clone());
            write((&self.snapshots, self.notices.clone()), file, is_live, move |file| {
                let mut painter = Painter::of(&rules, &delivery.report.source).marking(track, name);
                let picture = painter.picture(&delivery, MAX_SIDE)?;
                file.write_all(&picture.to_jpeg(JPEG_QUALITY)?).map_err(Error::failure)
            });
        }
        if cutter.has_had_clips {
            cutter.add(delivery, &self.encoders)?;
            let complete = cutter.take_complete();
            self.write_clips(complete, is_live);
        }
        Ok(())
    }

    fn write_clips(&mut self, clips: Vec<(EvidenceFile, Clip)>, is_live: bool) {
        for (file, clip) in clips {
            let encoders = self.encoders.clone();
            write((&self.clips, self.notices.clone()), file, is_live, move |file| {
                clip.write(file.try_clone().map_err(Error::failure)?, &encoders)
            });
        }
    }

    /// Ends the open clips of the sources that `has_ended` chooses.
    fn end_clips(&mut self, has_ended: impl Fn(&ClipCutter) -> bool, is_live: bool) {
        let ended = self.cutters.values_mut().filter(|cutter| has_ended(cutter));
        let clips = ended.flat_map(ClipCutter::take_all).collect();
        self.write_clips(clips, is_live);
    }
}

impl Sink for EvidenceSink {
    fn name(&self) -> &'static str {
        "evidence"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Opened(source) => {
                let _ = self
                    .notices
                    .send(Notice::Folder(names::folder_of(&self.plan.path, source.name())));
                self.cutters.insert(source.id, ClipCutter::new(source.clone(), &self.plan.rules));
            }
            Message::Result(delivery) => self.add(delivery)?,
            Message::Ended(id) => {
                self.end_clips(|cutter| cutter.source.id == *id, false);
                self.cutters.remove(id).inspect(|cutter| cutter.source.packets.clear());
            }
            Message::Changed(config) => {
                self.plan.rules = Arc::new(config.as_ref().into());
                self.cutters.values_mut().for_each(|cutter| cutter.set_rules(&self.plan.rules));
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
        drop(self.notices);
        join(self.pruner);
        written.into_iter().collect()
    }
}
