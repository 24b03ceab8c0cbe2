//! The `save` output. Each source's frames are drawn and encoded on a thread of their own.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::draw::Painter;
use super::images::{self, Images};
use super::outage::Outage;
use super::paths::SaveTarget;
use super::room::Room;
use super::video::{Encoders, Stream, Video};
use super::{Delivery, Message, Sink, SourceId, SourceInfo};
use crate::base::error::Result;
use crate::base::geometry::MAX_SIDE;
use crate::base::sync::{Stop, catch_panic, join, spawn};
use crate::config::Config;
use crate::frame::FORESIGHT_MS;

/// Frames that may wait for one source's thread. One source's share of a batch fits, so that the
/// others' encoders are not left idle behind it.
const QUEUED_FRAMES: usize = 8;
/// With `blur`, at most this many frames of a video wait for what later ones show.
const HELD_FRAMES: usize = 64;
/// How often a quiet source's encoder is asked whether it has failed.
const CHECK_EVERY: Duration = Duration::from_millis(250);

/// Annotated videos, streams and images.
pub struct Save {
    config: Arc<Config>,
    encoders: Arc<Encoders>,
    queues: HashMap<SourceId, Queue>,
    /// A thread outlives its queue while it completes its file.
    threads: Vec<(JoinHandle<Result<()>>, Outage)>,
    /// Whether the run has more to do than to save, and so goes on when that fails.
    goes_on: bool,
    /// The first failure of a source that has ended.
    outcome: Result<()>,
    stop: Stop,
}

struct Queue {
    /// Each result, with the config whose lines and zones are drawn on it.
    results: Sender<(Arc<Delivery>, Arc<Config>)>,
    /// A camera does not wait for a server.
    is_lossy: bool,
}

/// Where one source's pictures go.
enum Output {
    Video(Box<Video>),
    Stream(Box<Stream>),
    Images(Images),
}

impl Save {
    pub fn new(config: &Config, stop: &Stop) -> Self {
        let (encoders, queues, threads) = Default::default();
        let Config { jsonl, summary, store, mqtt, serve, .. } = config;
        let goes_on = config.is_tracking()
            || [jsonl, summary, store].iter().any(|it| it.is_some())
            || mqtt.is_some()
            || serve.is_some();
        let (config, stop) = (Arc::new(config.clone()), stop.clone());
        Self { config, encoders, queues, threads, goes_on, outcome: Ok(()), stop }
    }

    fn start(&mut self, source: &SourceInfo) -> Result<()> {
        let (config, encoders, live) = (self.config.clone(), self.encoders.clone(), source.live);
        let outage = Outage::default();
        self.goes_on |= source.targets.is_ongoing;
        let mut output = match (source.targets.stream.clone(), &source.targets.save) {
            (Some(url), _) => {
                Output::Stream(Stream::new(url, &config, live, encoders, &self.stop)?.into())
            }
            (_, Some(SaveTarget::Video(path))) => {
                Output::Video(Video::new(path, &config, source, encoders, outage.clone())?.into())
            }
            (_, Some(target)) => Output::Images(Images {
                target: target.clone(),
                longest_side: config.save_size.unwrap_or(MAX_SIDE),
                room: Room::for_video(&config, source.targets.is_ongoing),
                outage: outage.clone(),
            }),
            (None, None) => return Ok(()),
        };
        let (results, queued) = crossbeam_channel::bounded(QUEUED_FRAMES);
        let is_lossy = live && matches!(output, Output::Stream(_));
        self.queues.insert(source.id, Queue { results, is_lossy });
        let (name, task) = (source.stats.name.clone(), format!("saving {}", source.name()));
        let foresees =
            !config.blur.is_empty() && !source.images && matches!(output, Output::Video(_));
        let work = move || output.write_all(&queued, config, &name, foresees).and(output.close());
        self.threads.push((spawn("save", move || catch_panic(&task, work))?, outage));
        Ok(())
    }
}

impl Output {
    fn write_all(
        &mut self,
        queued: &Receiver<(Arc<Delivery>, Arc<Config>)>,
        mut drawn: Arc<Config>,
        source: &str,
        foresees: bool,
    ) -> Result<()> {
        let (mut painter, mut held) = (Painter::new(&drawn, source), VecDeque::new());
        loop {
            let (delivery, config) = match queued.recv_timeout(CHECK_EVERY) {
                Ok(next) => next,
                Err(RecvTimeoutError::Timeout) => {
                    self.check();
                    continue;
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return held.into_iter().try_for_each(|last| self.write(last, &mut painter));
                }
            };
            if !Arc::ptr_eq(&config, &drawn) {
                painter.set_rules(&config, source);
                drawn = config;
            }
            let due = if foresees { foresee(&mut held, &delivery) } else { 1 };
            held.push_back(delivery);
            held.drain(..due).try_for_each(|next| self.write(next, &mut painter))?;
        }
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

/// Lets the `held` frames hide what the `next` one shows, and says how many have waited enough.
fn foresee(held: &mut VecDeque<Arc<Delivery>>, next: &Delivery) -> usize {
    let too_many = usize::from(held.len() >= HELD_FRAMES);
    if !next.report.is_inferred() {
        return too_many;
    }
    for earlier in held.iter_mut() {
        let frame = earlier.frame.clone().map(|frame| frame.foreseeing(&next.report.to_hide));
        match Arc::get_mut(earlier) {
            Some(own) => own.frame = frame,
            None => {
                let (report, counts) = (earlier.report.clone(), earlier.counts.clone());
                *earlier = Arc::new(Delivery { source: earlier.source, report, counts, frame });
            }
        }
    }
    let until_ms = next.report.pts_ms - FORESIGHT_MS;
    held.partition_point(|earlier| earlier.report.pts_ms <= until_ms).max(too_many)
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
                if let Some(queue) = queue.filter(|it| !(it.is_lossy && it.results.is_full())) {
                    // A thread that takes no more has failed, which the next tick reports.
                    let _ = queue.results.send((delivery.clone(), self.config.clone()));
                }
            }
            Message::Changed(config) => self.config = config.clone(),
            Message::Ended(source) | Message::Removed(source) => _ = self.queues.remove(source),
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        if !self.goes_on {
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
