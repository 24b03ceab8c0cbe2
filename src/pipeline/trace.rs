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
struct Trace {
    origin: Instant,
    tracks: HashMap<String, usize>,
    spans: Vec<TraceSpan>,
}

#[derive(Serialize)]
struct TraceSpan {
    name: &'static str,
    ph: char,
    pid: u8,
    tid: usize,
    ts: f64,
    dur: f64,
    args: SpanArgs,
}

#[derive(Serialize)]
struct SpanArgs {
    frames: Vec<u64>,
}

impl Trace {
    fn is_full(&self) -> bool {
        self.spans.len() >= MOST_SPANS
    }

    fn add(
        &mut self,
        track: String,
        name: &'static str,
        [start, end]: [Instant; 2],
        frames: &[u64],
    ) {
        let next = self.tracks.len() + 1;
        let micros = |from: Instant, to: Instant| (to - from).as_nanos() as f64 / 1e3;
        self.spans.push(TraceSpan {
            name,
            ph: 'X',
            pid: 1,
            tid: *self.tracks.entry(track).or_insert(next),
            ts: micros(self.origin, start),
            dur: micros(start, end),
            args: SpanArgs { frames: frames.to_vec() },
        });
    }
}

/// A trace that any of the run's threads can add to.
pub struct RunTrace {
    trace: Mutex<Trace>,
    chain: Arc<Chain>,
}

impl RunTrace {
    pub fn new(chain: Arc<Chain>) -> Self {
        let trace = Trace { origin: Instant::now(), tracks: HashMap::new(), spans: Vec::new() };
        Self { trace: trace.into(), chain }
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
        #[derive(Serialize)]
        #[serde(untagged)]
        enum TraceEvent<'a> {
            TrackName(Value),
            TraceSpan(&'a TraceSpan),
        }
        let trace = lock(&self.trace);
        let names = trace.tracks.iter().map(|(name, tid)| {
            let args = json!({ "name": name });
            json!({ "name": "thread_name", "ph": "M", "pid": 1, "tid": tid, "args": args })
        });
        let events: Vec<_> = names
            .map(TraceEvent::TrackName)
            .chain(trace.spans.iter().map(TraceEvent::TraceSpan))
            .collect();
        if trace.is_full() {
            log::warn!("{}: the trace is full, and covers only the run's start", path.display());
        }
        write_json(path, &HashMap::from([("traceEvents", events)]))
    }
}
