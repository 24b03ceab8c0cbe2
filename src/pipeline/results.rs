//! A running pipeline as an iterator.

use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};

use crate::base::error::{Error, Result};
use crate::base::report::{FrameReport, Summary};
use crate::base::sync::Stop;
use crate::sink::{Message, Sink};

/// Each frame's report, in frame order within each source. If the run or any source failed, the
/// last item is that error.
///
/// A slow reader slows files down and makes live sources drop frames. Dropping the iterator stops
/// the run and waits for its outputs to be finished.
pub struct Results {
    reports: Receiver<FrameReport>,
    run: Option<JoinHandle<Result<Summary>>>,
    summary: Option<Summary>,
    stop: Stop,
}

impl Results {
    pub(super) fn start(
        stop: Stop,
        run: impl FnOnce(Box<dyn Sink>) -> Result<Summary> + Send + 'static,
    ) -> Self {
        let (sender, reports) = crossbeam_channel::bounded(16);
        let run = Some(std::thread::spawn(|| run(Box::new(Forward(sender)))));
        Self { reports, run, summary: None, stop }
    }

    /// The run's summary, once the iterator has ended.
    pub fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }
}

impl Iterator for Results {
    type Item = Result<FrameReport>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Ok(report) = self.reports.recv() {
            return Some(Ok(report));
        }
        match self.run.take()?.join() {
            Ok(Ok(summary)) => self.summary.insert(summary).failure().map(Err),
            Ok(Err(error)) => Some(Err(error)),
            Err(_) => Some(Err(Error::failure("the pipeline panicked"))),
        }
    }
}

impl Drop for Results {
    fn drop(&mut self) {
        self.stop.raise();
        self.for_each(drop);
    }
}

struct Forward(Sender<FrameReport>);

impl Sink for Forward {
    fn name(&self) -> &'static str {
        "the reader of the results"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        if let Message::Result(delivery) = message {
            // The receiver outlives the run.
            let _ = self.0.send(delivery.report.clone());
        }
        Ok(())
    }
}
