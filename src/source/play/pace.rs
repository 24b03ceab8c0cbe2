//! Plays recordings as cameras would deliver them.

use std::time::{Duration, Instant};

use super::feed::{FrameQueue, Timed};
use crate::source::decode::timeline::DEFAULT_STEP_MS;
use crate::source::plan::Gate;

/// Releases each of the feed's frames at its time, until they end or the feed is done.
pub fn run(feed: &FrameQueue, gate: Option<&Gate>) {
    let first = feed.relayed().next();
    let phase = gate.map_or(0.0, Gate::arrive);
    let Some(first) = first else { return };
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
