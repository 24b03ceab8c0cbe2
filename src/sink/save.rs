//! The `save` output. Each source's frames are drawn and encoded on a thread of their own.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::draw::Painter;
use super::paths::SaveTarget;
use super::video::{Encoders, Stream, Video};
use super::{Delivery, Message, Sink, SourceId, SourceInfo, images};
use crate::base::error::Result;
use crate::base::geometry::MAX_SIDE;
use crate::base::sync::{Stop, catch_panic, join, spawn};
use crate::config::Config;

/// Frames that may wait for one source's thread. One source's share of a batch fits, so that the
/// others' encoders are not left idle behind it.
const QUEUED_FRAMES: usize = 8;
/// With `blur`, this many skipped frames wait for the next inferred one, which shows who has come.
const HELD_FRAMES: usize = 32;
/// How often a quiet source's encoder is asked whether it has failed.
const CHECK_EVERY: Duration = Duration::from_millis(250);

/// Annotated videos, streams and images.
pub struct Save {
    config: Arc<Config>,
    encoders: Arc<Encoders>,
    queues: HashMap<SourceId, Queue>,
    /// A thread outlives its queue while it completes its file.
    threads: Vec<JoinHandle<Result<()>>>,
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
    /// With their longest side.
    Images(SaveTarget, u32),
}

impl Save {
    pub fn new(config: &Config, stop: &Stop) -> Self {
        let (encoders, queues, threads) = Default::default();
        Self { config: Arc::new(config.clone()), encoders, queues, threads, stop: stop.clone() }
    }

    fn start(&mut self, source: &SourceInfo) -> Result<()> {
        let (config, encoders, live) = (self.config.clone(), self.encoders.clone(), source.live);
        let mut output = match (source.targets.stream.clone(), &source.targets.save) {
            (Some(url), _) => {
                Output::Stream(Stream::new(url, &config, live, encoders, &self.stop)?.into())
            }
            (_, Some(SaveTarget::Video(path))) => {
                Output::Video(Video::new(path, &config, live, encoders)?.into())
            }
            (_, Some(target)) => {
                Output::Images(target.clone(), config.save_size.unwrap_or(MAX_SIDE))
            }
            (None, None) => return Ok(()),
        };
        let (results, queued) = crossbeam_channel::bounded(QUEUED_FRAMES);
        let is_lossy = live && matches!(output, Output::Stream(_));
        self.queues.insert(source.id, Queue { results, is_lossy });
        let (name, task) = (source.stats.name.clone(), format!("saving {}", source.name()));
        let work = move || output.write_all(&queued, config, &name).and(output.close());
        spawn("save", move || catch_panic(&task, work)).map(|thread| self.threads.push(thread))
    }
}

impl Output {
    fn write_all(
        &mut self,
        queued: &Receiver<(Arc<Delivery>, Arc<Config>)>,
        mut drawn: Arc<Config>,
        source: &str,
    ) -> Result<()> {
        let (mut painter, mut held) = (Painter::new(&drawn, source), VecDeque::new());
        let looks_ahead = !drawn.blur.is_empty() && matches!(self, Self::Video(_));
        let most_held = if looks_ahead { HELD_FRAMES } else { 0 };
        loop {
            let (delivery, config) = match queued.recv_timeout(CHECK_EVERY) {
                Ok(next) => next,
                Err(RecvTimeoutError::Timeout) => {
                    self.check()?;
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
            let is_inferred = delivery.report.is_inferred();
            if is_inferred {
                held.iter_mut()
                    .for_each(|skipped| *skipped = hiding(skipped, &delivery.report.to_hide));
            }
            held.push_back(delivery);
            let due = held.len().saturating_sub(if is_inferred { 0 } else { most_held });
            held.drain(..due).try_for_each(|next| self.write(next, &mut painter))?;
        }
    }

    fn write(&mut self, delivery: Arc<Delivery>, painter: &mut Painter) -> Result<()> {
        match self {
            Self::Video(video) => video.write(delivery, painter),
            Self::Stream(stream) => stream.write(&delivery, painter),
            Self::Images(target, side) => images::write(target, &delivery, painter, *side),
        }
    }

    fn check(&mut self) -> Result<()> {
        match self {
            Self::Video(video) => video.check()?,
            Self::Stream(stream) => stream.check(),
            Self::Images(..) => {}
        }
        Ok(())
    }

    fn close(self) -> Result<()> {
        match self {
            Self::Video(mut video) => video.close(),
            Self::Stream(stream) => stream.close(),
            Self::Images(..) => Ok(()),
        }
    }
}

/// The same result, with other `covers` on its frame.
fn hiding(delivery: &Delivery, covers: &[[f32; 4]]) -> Arc<Delivery> {
    let frame = delivery.frame.clone().map(|frame| frame.hiding(covers.into()));
    let (report, counts) = (delivery.report.clone(), delivery.counts.clone());
    Arc::new(Delivery { source: delivery.source, report, counts, frame })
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
        self.threads.extract_if(.., |thread| thread.is_finished()).try_for_each(join)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        drop(self.queues);
        // One video's failure must not leave the others unfinished.
        self.threads.into_iter().map(join).fold(Ok(()), Result::and)
    }
}
