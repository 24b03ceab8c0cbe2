//! The `save` output. Each source's frames are drawn and encoded on a thread of their own.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::draw::Painter;
use super::paths::SaveTarget;
use super::video::{Encoders, Video};
use super::{Delivery, Message, Sink, SourceId, SourceInfo, images};
use crate::base::error::Result;
use crate::base::geometry::MAX_SIDE;
use crate::base::sync::{catch_panic, join, spawn};
use crate::config::Config;

/// Frames that may wait for one source's thread. One source's share of a batch fits, so that the
/// others' encoders are not left idle behind it.
const QUEUED_FRAMES: usize = 8;
/// How often a quiet source's encoder is asked whether it has failed.
const CHECK_EVERY: Duration = Duration::from_millis(250);

/// Annotated videos and images.
pub struct Save {
    config: Config,
    encoders: Arc<Encoders>,
    queues: HashMap<SourceId, Sender<Arc<Delivery>>>,
    /// A thread outlives its queue while it completes its file.
    threads: Vec<JoinHandle<Result<()>>>,
}

impl Save {
    pub fn new(config: &Config) -> Self {
        let (queues, threads) = Default::default();
        Self { config: config.clone(), encoders: Arc::default(), queues, threads }
    }

    fn start(&mut self, source: &SourceInfo) -> Result<()> {
        let Some(target) = source.targets.save.clone() else { return Ok(()) };
        let video = match &target {
            SaveTarget::Video(path) => {
                Some(Video::new(path, &self.config, source.live, self.encoders.clone())?)
            }
            _ => None,
        };
        let (queue, queued) = crossbeam_channel::bounded(QUEUED_FRAMES);
        self.queues.insert(source.id, queue);
        let mut painter = Painter::new(&self.config, source.name());
        let side = self.config.save_size.unwrap_or(MAX_SIDE);
        let work = move || match video {
            Some(video) => record(video, &queued, &mut painter),
            None => {
                queued.iter().try_for_each(|next| images::write(&target, &next, &mut painter, side))
            }
        };
        let task = format!("saving {}", source.name());
        spawn("save", move || catch_panic(&task, work)).map(|thread| self.threads.push(thread))
    }
}

fn record(mut video: Video, queued: &Receiver<Arc<Delivery>>, painter: &mut Painter) -> Result<()> {
    let written = loop {
        let step = match queued.recv_timeout(CHECK_EVERY) {
            Ok(delivery) => video.write(delivery, painter),
            Err(RecvTimeoutError::Timeout) => video.check(),
            Err(RecvTimeoutError::Disconnected) => break Ok(()),
        };
        if step.is_err() {
            break step;
        }
    };
    written.and(video.close())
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
                // A thread that takes no more has failed, which the next tick reports.
                let _ = self.queues.get(&delivery.source).map(|queue| queue.send(delivery.clone()));
            }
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
