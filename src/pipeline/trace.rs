//! What a run writes into its trace.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::backend::{Phase, Timing};
use crate::base::error::Result;
use crate::base::sync::lock;
use crate::frame::FrameMeta;
use crate::model::{Chain, Interpreter};
use crate::sink::Message;
use crate::telemetry::Trace;

/// A trace that any of the run's threads can add to.
pub struct RunTrace {
    trace: Mutex<Trace>,
    chain: Arc<Chain>,
}

impl RunTrace {
    pub fn new(chain: Arc<Chain>) -> Self {
        Self { trace: Mutex::new(Trace::new(Instant::now())), chain }
    }

    /// `frames` are the job's, each with its source's name.
    pub fn add_job(&self, group: usize, frames: &[(Arc<str>, FrameMeta)], timing: &Timing) {
        let mut trace = lock(&self.trace);
        if trace.is_full() {
            return;
        }
        for (source, meta) in frames {
            trace.add(
                format!("source {source}"),
                "prepare",
                [meta.decoded, meta.staged],
                &[meta.frame],
            );
        }
        let numbers = Vec::from_iter(frames.iter().map(|(_, meta)| meta.frame));
        let models = self.chain.groups().nth(group).map(Interpreter::specs).unwrap_or_default();
        let lane = match group {
            0 => timing.lane.to_string(),
            _ => format!("{group}.{}", timing.lane),
        };
        for step in &timing.steps {
            let (track, name) = match step.phase {
                Phase::Upload => ("upload".into(), "upload"),
                Phase::Preprocess => (format!("lane {lane} input"), "preprocess"),
                Phase::Engine(model) => (format!("lane {lane} {}", models[model].name), "compute"),
                Phase::Download => (format!("lane {lane} output"), "download"),
            };
            trace.add(track, name, [step.start, step.end], &numbers);
        }
    }

    /// Postprocessing thread `number` has made `messages` since `start`.
    pub fn add_postprocessing(&self, number: usize, start: Instant, messages: &[Message]) {
        let frame = |message: &Message| match message {
            Message::Result(delivery) => Some(delivery.report.frame),
            _ => None,
        };
        let (frames, mut trace) =
            (Vec::from_iter(messages.iter().filter_map(frame)), lock(&self.trace));
        if !frames.is_empty() && !trace.is_full() {
            let track =
                if number == 0 { "postprocess".into() } else { format!("postprocess {number}") };
            trace.add(track, "postprocess", [start, Instant::now()], &frames);
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        lock(&self.trace).write(path)
    }
}
