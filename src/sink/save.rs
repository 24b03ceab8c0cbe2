//! The `save` output. Each source's frames are drawn and encoded on a thread of their own.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::draw::Painter;
use super::foresight::Foresight;
use super::images::{self, Images};
use super::message::{Delivery, Message, Sink, SourceId, SourceInfo};
use super::outage::Outage;
use super::paths::SaveTarget;
use super::plan::OutputPlan;
use super::queue::{Queue, Queued, queue};
use super::rules::OutputRules;
use super::video::{Encoders, Stream, VideoFile};
use crate::base::error::Result;
use crate::base::geometry::MAX_SIDE;
use crate::base::sync::{catch_panic, join, spawn};

/// Frames that may wait for one source's thread. One source's share of a batch fits, so that the
/// others' encoders are not left idle behind it.
const QUEUED_FRAMES: usize = 8;

/// A result, with the lines and zones that are drawn on it.
type Drawing = (Arc<Delivery>, Arc<OutputRules>);

#[derive(Clone, Copy)]
pub struct SaveOptions {
    pub longest_side: Option<u32>,
    pub rotate_seconds: Option<f64>,
    pub has_summary: bool,
}

/// Annotated videos, streams and images.
struct Save {
    plan: OutputPlan,
    settings: SaveOptions,
    encoders: Arc<Encoders>,
    /// Each with its patience: a camera does not wait for a server.
    queues: HashMap<SourceId, (Queue<Drawing>, Option<Duration>)>,
    /// A thread outlives its queue while it completes its file.
    threads: Vec<(JoinHandle<Result<()>>, Outage)>,
    /// Whether the run has more to do than to save, and so tries again when that fails.
    retries: bool,
    /// The first failure of a source that has ended.
    outcome: Result<()>,
}

/// Where one source's pictures go.
enum Destination {
    Video(Box<VideoFile>),
    Stream(Box<Stream>),
    Images(Images),
}

pub fn open(plan: OutputPlan, settings: SaveOptions) -> Result<Box<dyn Sink>> {
    let (encoders, queues, threads) = Default::default();
    let retries = plan.is_service || plan.has_others || plan.is_tracking || settings.has_summary;
    Ok(Box::new(Save { plan, settings, encoders, queues, threads, retries, outcome: Ok(()) }))
}

impl Save {
    fn start(&mut self, source: &SourceInfo) -> Result<()> {
        let SaveOptions { longest_side, rotate_seconds, .. } = self.settings;
        let (encoders, live, outage) = (self.encoders.clone(), source.live, Outage::default());
        let room = self.plan.disks.for_video(source.targets.is_ongoing);
        self.retries |= source.targets.is_ongoing;
        let mut to = match (source.targets.stream.clone(), &source.targets.save) {
            (Some(url), _) => Destination::Stream(
                Stream::new(url, longest_side, live, encoders, &self.plan.stop)?.into(),
            ),
            (_, Some(SaveTarget::Video(path))) => {
                let limits = (longest_side, rotate_seconds);
                Destination::Video(
                    VideoFile::new(path, source, limits, room, encoders, outage.clone())?.into(),
                )
            }
            (_, Some(target)) => {
                let (target, longest_side) = (target.clone(), longest_side.unwrap_or(MAX_SIDE));
                Destination::Images(Images { target, longest_side, room, outage: outage.clone() })
            }
            (None, None) => return Ok(()),
        };
        let (queue, queued) = queue(QUEUED_FRAMES);
        let patience = (live && matches!(to, Destination::Stream(_))).then_some(Duration::ZERO);
        self.queues.insert(source.id, (queue, patience));
        let (name, task) = (source.stats.name.clone(), format!("saving {}", source.name()));
        let is_video = !source.images && matches!(to, Destination::Video(_));
        let foresight = Foresight::new(is_video && !self.plan.rules.blur.is_empty());
        let work = move || to.write_all(queued, &name, foresight).and(to.close());
        self.threads.push((spawn("save", move || catch_panic(&task, work))?, outage));
        Ok(())
    }
}

impl Destination {
    fn write_all(
        &mut self,
        queued: Queued<Drawing>,
        source: &str,
        mut foresight: Foresight,
    ) -> Result<()> {
        let mut drawn = Arc::default();
        let mut painter = Painter::of(&drawn, source);
        for next in queued {
            let Some((delivery, rules)) = next else {
                self.check();
                continue;
            };
            if !Arc::ptr_eq(&rules, &drawn) {
                painter.follow(&rules, source);
                drawn = rules;
            }
            foresight.due(Some(delivery)).try_for_each(|due| self.write(due, &mut painter))?;
        }
        foresight.due(None).try_for_each(|last| self.write(last, &mut painter))
    }

    fn write(&mut self, delivery: Arc<Delivery>, painter: &mut Painter) -> Result<()> {
        match self {
            Self::Video(video) => video.write(delivery, painter),
            Self::Stream(stream) => stream.write(&delivery, painter),
            Self::Images(images) => images::write(images, &delivery, painter),
        }
    }

    fn check(&mut self) {
        match self {
            Self::Video(video) => video.check(),
            Self::Stream(stream) => stream.check(),
            Self::Images(..) => {}
        }
    }

    fn close(self) -> Result<()> {
        match self {
            Self::Video(mut video) => video.close(),
            Self::Stream(stream) => stream.close()?,
            Self::Images(..) => {}
        }
        Ok(())
    }
}

impl Sink for Save {
    fn name(&self) -> &'static str {
        "save"
    }

    fn wants_frames(&self) -> bool {
        true
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Opened(source) => self.start(source)?,
            Message::Result(delivery) if !delivery.report.lost => {
                let queue = self.queues.get(&delivery.source);
                if let Some((queue, _)) = queue.filter(|(queue, patience)| queue.admits(*patience))
                {
                    queue.push((delivery.clone(), self.plan.rules.clone()));
                }
            }
            Message::Changed(config) => self.plan.rules = Arc::new(config.as_ref().into()),
            Message::Ended(source) | Message::Removed(source) => _ = self.queues.remove(source),
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        if !self.retries {
            self.threads.iter().try_for_each(|(_, outage)| outage.outcome())?;
        }
        for (thread, outage) in self.threads.extract_if(.., |(thread, _)| thread.is_finished()) {
            join(thread)?;
            self.outcome = self.outcome.clone().and(outage.outcome());
        }
        Ok(())
    }

    fn problem(&self) -> Option<String> {
        self.threads.iter().find_map(|(_, outage)| outage.problem())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        drop(self.queues);
        // One video's failure must not leave the others unfinished.
        let ended =
            self.threads.into_iter().map(|(thread, outage)| join(thread).and(outage.outcome()));
        ended.fold(self.outcome, Result::and)
    }
}
