//! Plays recordings as cameras would deliver them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::select;

use super::feed::{Feed, Timed};
use crate::base::sync::Stop;
use crate::source::decode::timeline::DEFAULT_STEP_MS;

/// The gate opens anyway once no file has become ready for this long.
const PATIENCE: Duration = Duration::from_secs(5);

/// Holds the files' clocks until all are open, because opening a hardware decoder stalls the rest.
pub struct Gate {
    files: usize,
    arrived: AtomicUsize,
    open: Stop,
}

impl Gate {
    pub fn new(files: usize) -> Self {
        Self { files, arrived: AtomicUsize::new(0), open: Stop::default() }
    }

    /// Says that one file is ready or has failed. Returns its own fraction of a frame interval, so
    /// that the files do not all deliver at the same instant.
    fn arrive(&self) -> f64 {
        let place = self.arrived.fetch_add(1, Relaxed);
        if place + 1 >= self.files {
            self.open.raise();
        }
        (place % self.files) as f64 / self.files as f64
    }

    fn wait(&self, done: &Stop) {
        loop {
            let arrived = self.arrived.load(Relaxed);
            select! {
                recv(self.open.channel()) -> _ => return,
                recv(done.channel()) -> _ => return,
                default(PATIENCE) => if self.arrived.load(Relaxed) == arrived {
                    self.open.raise();
                },
            }
        }
    }
}

/// Releases each of the feed's frames at its time, until they end or the feed is done.
pub fn run(feed: &Feed, gate: Option<&Gate>) {
    let first = feed.relayed().next();
    let phase = gate.map_or(0.0, Gate::arrive);
    if let Some(first) = first {
        if let Some(gate) = gate {
            gate.wait(&feed.done);
        }
        let step = first.pixels.duration().map_or(DEFAULT_STEP_MS / 1e3, |step| step.seconds_f64());
        let start = Instant::now() + Duration::from_secs_f64(step.min(1.0) * phase);
        let first_ms = first.pts_ms;
        for frame in std::iter::once(first).chain(feed.relayed()) {
            let due = start + Duration::from_secs_f64((frame.pts_ms - first_ms) / 1e3);
            if feed.done.wait(due.saturating_duration_since(Instant::now())) {
                break;
            }
            feed.release(Timed { decoded: due.max(frame.decoded), ..frame });
        }
    }
}
