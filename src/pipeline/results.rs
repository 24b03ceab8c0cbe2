//! A pipeline that runs in the background, for a program that reads it in a loop.

use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::Pipeline;
use crate::base::error::{Error, Result};
use crate::base::report::{FrameReport, Summary};
use crate::base::sync::Stop;
use crate::sink::{Message, Sink};

impl Pipeline {
    /// Runs in the background, writing the config's outputs, and yields each frame's report.
    pub fn results(self) -> Results {
        Results(self.messages(false))
    }

    /// Like [`Pipeline::results`], for all that a [`Sink`] is told.
    pub fn messages(mut self, with_frames: bool) -> Messages {
        // Whatever waits here makes a camera's results older, and a frame holds a decoder's buffer.
        let sources = &self.sources.infos;
        let is_live = sources.iter().any(|source| source.is_live());
        let depth = if is_live || with_frames { sources.len().max(1) } else { 256 };
        let (sender, messages) = crossbeam_channel::bounded(depth);
        self.sinks.push(Box::new(Forward { sender, with_frames }));
        let stop = self.stop();
        Messages { messages, run: Some(std::thread::spawn(|| self.run())), summary: None, stop }
    }
}

/// A run's messages. A slow reader slows files down and makes live sources drop frames. Dropping
/// this stops the run and waits for its outputs to be finished.
pub struct Messages {
    messages: Receiver<Message>,
    run: Option<JoinHandle<Result<Summary>>>,
    summary: Option<Summary>,
    stop: Stop,
}

impl Messages {
    /// The next message, or `None` if there is none within `timeout` or the run
    /// [has ended](Messages::has_ended). If the run or any source failed, the call that finds its
    /// end gives that error.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Message>> {
        match self.messages.recv_timeout(timeout) {
            Err(RecvTimeoutError::Disconnected) => {}
            message => return Ok(message.ok()),
        }
        let Some(run) = self.run.take() else { return Ok(None) };
        let summary = run.join().map_err(|_| Error::failure("the pipeline panicked"))??;
        self.summary.insert(summary).failure().map_or(Ok(None), Err)
    }

    /// The next message, if it is there already.
    pub fn try_next(&mut self) -> Option<Message> {
        self.messages.try_recv().ok()
    }

    /// Whether every message was read, and the outputs are finished.
    pub fn has_ended(&self) -> bool {
        self.run.is_none()
    }

    /// The run's summary, once it has ended.
    pub fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        self.stop.raise();
        while !self.has_ended() {
            let _ = self.wait(Duration::MAX);
        }
    }
}

/// Each frame's report, in frame order within each source. If the run or any source failed, the
/// last item is that error.
///
/// A slow reader slows files down and makes live sources drop frames. Dropping the iterator stops
/// the run and waits for its outputs to be finished.
pub struct Results(Messages);

impl Results {
    /// The run's summary, once the iterator has ended.
    pub fn summary(&self) -> Option<&Summary> {
        self.0.summary()
    }
}

impl Iterator for Results {
    type Item = Result<FrameReport>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.0.wait(Duration::MAX).transpose()? {
                Ok(Message::Result(delivery)) => return Some(Ok(delivery.report.clone())),
                Ok(_) => {}
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

struct Forward {
    sender: Sender<Message>,
    with_frames: bool,
}

impl Sink for Forward {
    fn name(&self) -> &'static str {
        "the reader of the results"
    }

    fn wants_frames(&self) -> bool {
        self.with_frames
    }

    fn shows_skipped_frames(&self) -> bool {
        false
    }

    fn has_own_queue(&self) -> bool {
        true
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        // The receiver outlives the run.
        let _ = self.sender.send(message.clone());
        Ok(())
    }
}
