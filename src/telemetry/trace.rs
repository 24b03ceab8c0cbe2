//! A timeline in Chrome's trace format, which Perfetto opens.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use serde::Serialize;
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::files::write_json;

/// Later spans are left out, so that a long run's memory stays flat.
const MOST_SPANS: usize = 200_000;

/// Spans on named tracks.
pub struct Trace {
    origin: Instant,
    tracks: HashMap<String, usize>,
    spans: Vec<TraceSpan>,
}

#[derive(Serialize)]
struct TraceSpan {
    name: String,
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
    pub fn new(origin: Instant) -> Self {
        Self { origin, tracks: HashMap::new(), spans: Vec::new() }
    }

    pub fn is_full(&self) -> bool {
        self.spans.len() >= MOST_SPANS
    }

    pub fn add(&mut self, track: String, name: &str, [start, end]: [Instant; 2], frames: &[u64]) {
        let next = self.tracks.len() + 1;
        let micros = |from: Instant, to: Instant| (to - from).as_nanos() as f64 / 1e3;
        self.spans.push(TraceSpan {
            name: name.to_owned(),
            ph: 'X',
            pid: 1,
            tid: *self.tracks.entry(track).or_insert(next),
            ts: micros(self.origin, start),
            dur: micros(start, end),
            args: SpanArgs { frames: frames.to_vec() },
        });
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum TraceEvent<'a> {
            TrackName(Value),
            TraceSpan(&'a TraceSpan),
        }
        let names = self.tracks.iter().map(|(name, tid)| {
            let args = json!({ "name": name });
            json!({ "name": "thread_name", "ph": "M", "pid": 1, "tid": tid, "args": args })
        });
        let events: Vec<_> = names
            .map(TraceEvent::TrackName)
            .chain(self.spans.iter().map(TraceEvent::TraceSpan))
            .collect();
        if self.is_full() {
            log::warn!("{}: the trace is full, and covers only the run's start", path.display());
        }
        write_json(path, &HashMap::from([("traceEvents", events)]))
    }
}
