//! A run's timeline in Chrome's trace format, which Perfetto opens.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::Serialize;
use serde_json::{Value, json};

use crate::backend::{Phase, Timing};
use crate::base::error::Result;
use crate::base::files::write_json;
use crate::base::sync::lock;
use crate::frame::FrameMeta;
use crate::model::{Chain, Interpreter};
use crate::sink::Message;

/// Later spans are left out, so that a long run's memory stays flat.
const MOST_SPANS: usize = 200_000;

/// Spans on named tracks.
#[derive(Default)]
struct Trace {
    tracks: HashMap<String, usize>,
    events: Vec<TraceEvent>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum TraceEvent {
    TrackName(Value),
    Span { name: &'static str, ph: char, pid: u8, tid: usize, ts: f64, dur: f64, args: SpanArgs },
}

#[derive(Serialize)]
struct SpanArgs {
    frames: Vec<u64>,
}

/// A trace that any of the run's threads can add to.
pub struct RunTrace {
    origin: Instant,
    trace: Mutex<Trace>,
    chain: Arc<Chain>,
}

impl RunTrace {
    pub fn new(chain: Arc<Chain>) -> Self {
        Self { origin: Instant::now(), trace: Mutex::default(), chain }
    }

    fn add(&self, track: String, name: &'static str, [start, end]: [Instant; 2], frames: &[u64]) {
        let Trace { tracks, events } = &mut *lock(&self.trace);
        let tid = tracks.len() + 1;
        let tid = *tracks.entry(track).or_insert_with_key(|track| {
            let args = json!({ "name": track });
            let name =
                json!({ "name": "thread_name", "ph": "M", "pid": 1, "tid": tid, "args": args });
            events.push(TraceEvent::TrackName(name));
            tid
        });
        let [ts, dur] = [start - self.origin, end - start].map(|it| it.as_nanos() as f64 / 1e3);
        let args = SpanArgs { frames: frames.to_vec() };
        events.push(TraceEvent::Span { name, ph: 'X', pid: 1, tid, ts, dur, args });
    }

    fn is_full(&self) -> bool {
        lock(&self.trace).events.len() >= MOST_SPANS
    }

    /// `frames` are the job's, each with its source's name.
    pub fn add_job(&self, group: usize, frames: &[(Arc<str>, FrameMeta)], timing: &Timing) {
        if self.is_full() {
            return;
        }
        for (source, meta) in frames {
            let track = format!("source {source}");
            self.add(track, "prepare", [meta.decoded, meta.staged], &[meta.frame]);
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
            self.add(track, name, [step.start, step.end], &numbers);
        }
    }

    /// Postprocessing thread `number` has made `messages` since `start`.
    pub fn add_postprocessing(&self, number: usize, start: Instant, messages: &[Message]) {
        let frame = |message: &Message| match message {
            Message::Result(delivery) => Some(delivery.report.frame),
            _ => None,
        };
        let frames = Vec::from_iter(messages.iter().filter_map(frame));
        if !frames.is_empty() && !self.is_full() {
            let track =
                if number == 0 { "postprocess".into() } else { format!("postprocess {number}") };
            self.add(track, "postprocess", [start, Instant::now()], &frames);
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        if self.is_full() {
            log::warn!("{}: the trace is full, and covers only the run's start", path.display());
        }
        write_json(path, &HashMap::from([("traceEvents", &lock(&self.trace).events)]))
    }
}
