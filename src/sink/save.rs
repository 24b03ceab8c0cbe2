//! The `save` output. Each source's frames are drawn and encoded on a thread of their own.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::draw::{Annotated, Painter};
use super::foresight::Foresight;
use super::images::Images;
use super::message::{Delivery, Message, Sink, SourceId, SourceInfo};
use super::outage::Outage;
use super::paths::SaveTarget;
use super::plan::OutputPlan;
use super::queue::{Queue, Queued, queue};
use super::rules::OutputRules;
use super::store::SavedTimes;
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
        let (mut patience, mut foresees) = (None, false);
        let mut to: Box<dyn Annotated> = match (&source.targets.stream, &source.targets.save) {
            (Some(url), _) => {
                patience = live.then_some(Duration::ZERO);
                Box::new(Stream::new(url.clone(), longest_side, live, encoders, &self.plan.stop)?)
            }
            (_, Some(SaveTarget::Video(path))) => {
                foresees = !source.images && !self.plan.rules.blur.is_empty();
                let limits = (longest_side, rotate_seconds);
                let mut file =
                    VideoFile::new(path, source, limits, room, encoders, outage.clone())?;
                let blurs = !self.plan.rules.blur.is_empty();
                file.times = self.plan.store.as_ref().map(|it| SavedTimes::new(it, live, blurs));
                Box::new(file)
            }
            (_, Some(target)) => {
                let (target, longest_side) = (target.clone(), longest_side.unwrap_or(MAX_SIDE));
                Box::new(Images::new(target, longest_side, room, outage.clone()))
            }
            (None, None) => return Ok(()),
        };
        let (queue, queued) = queue(QUEUED_FRAMES);
        self.queues.insert(source.id, (queue, patience));
        let (name, task) = (source.stats.name.clone(), format!("saving {}", source.name()));
        let work = move || write_all(&mut *to, queued, &name, foresees).and(to.finish());
        self.threads.push((spawn("save", move || catch_panic(&task, work))?, outage));
        Ok(())
    }
}

fn write_all(
    to: &mut dyn Annotated,
    queued: Queued<Drawing>,
    name: &str,
    foresees: bool,
) -> Result<()> {
    let (mut drawn, mut foresight) = (Arc::default(), Foresight::new(foresees));
    let mut painter = Painter::of(&drawn, name);
    for next in queued {
        let Some((delivery, rules)) = next else {
            to.check();
            continue;
        };
        if !Arc::ptr_eq(&rules, &drawn) {
            painter.follow(&rules, name);
            drawn = rules;
        }
        foresight.due(Some(delivery)).try_for_each(|due| to.write(due, &mut painter))?;
    }
    foresight.due(None).try_for_each(|last| to.write(last, &mut painter))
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
