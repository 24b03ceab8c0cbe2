//! Each source's live counters, shared by the stages, the progress bar, the page and the metrics.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::base::error::Error;
use crate::base::report::{Counts, Found, Percentiles, SourceSummary, rounded};
use crate::base::sync::lock;

/// Where a source is in its life.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceState {
    /// No frame yet.
    #[default]
    Connecting,
    Running,
    /// A camera was lost and is being tried again.
    Reconnecting,
    Ended,
    Failed,
}

/// Why a decoded frame has no result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DropReason {
    /// A newer frame of a live source came before a slot was free.
    Late,
    /// The decoder marked it as damaged.
    Corrupt,
    /// The run or the connection ended first.
    Stopped,
    /// A model made NaN or infinity of it.
    Invalid,
}

impl DropReason {
    pub const ALL: [Self; 4] = [Self::Late, Self::Corrupt, Self::Stopped, Self::Invalid];

    pub fn name(self) -> &'static str {
        match self {
            Self::Late => "late",
            Self::Corrupt => "corrupt",
            Self::Stopped => "stopped",
            Self::Invalid => "invalid",
        }
    }
}

/// The parts of [`SourceStats`] that change seldom.
#[derive(Debug, Clone, Default)]
pub struct Status {
    pub state: SourceState,
    /// Also a file that is played as one.
    pub is_camera: bool,
    /// A try at connecting has failed.
    pub had_outage: bool,
    /// Why it failed or is reconnecting; never holds a password.
    pub error: Option<String>,
    pub decoder: Option<String>,
    /// About how many frames the source will give, if that is known.
    pub expected_frames: Option<u64>,
    pub counts: Arc<Counts>,
    pub found: Found,
    /// Why the first frame that gave NaN has no result.
    pub non_finite: Option<Error>,
    /// When the first frame was decoded, and when the last result was made.
    pub busy: Option<[Instant; 2]>,
}

/// Microseconds, up to an hour.
#[derive(Debug)]
struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new_with_max(3_600_000_000, 2).expect("the bounds are constants"))
    }
}

/// One source's counters.
#[derive(Debug, Default)]
pub struct SourceStats {
    pub name: Arc<str>,
    pub decoded: AtomicU64,
    pub skipped: AtomicU64,
    pub deferred_crops: AtomicU64,
    pub damaged: AtomicU64,
    pub reconnects: AtomicU64,
    processed: AtomicU64,
    read_ahead: AtomicU64,
    dropped: [AtomicU64; DropReason::ALL.len()],
    status: Mutex<Status>,
    latency_us: Mutex<Latencies>,
    /// All that is kept of the histogram once the source is removed.
    final_latency_ms: OnceLock<Percentiles>,
}

impl SourceStats {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }

    /// Whether it has neither given a frame nor ended.
    pub fn is_opening(&self) -> bool {
        self.decoded.load(Relaxed) == 0
            && !matches!(self.status().state, SourceState::Ended | SourceState::Failed)
    }

    pub fn fail(&self, error: &Error) {
        let mut status = self.status();
        (status.state, status.error) = (SourceState::Failed, Some(error.to_string()));
    }

    pub fn count_result(&self, latency: Duration) {
        self.processed.fetch_add(1, Relaxed);
        lock(&self.latency_us).0.saturating_record(latency.as_micros() as u64);
    }

    pub fn count_drops(&self, reason: DropReason, frames: u64) {
        self.dropped[reason as usize].fetch_add(frames, Relaxed);
    }

    /// Takes back frames that were decoded ahead of a point that the source never passed. Like any
    /// frame still inside a decoder, they never got a number.
    pub fn count_read_ahead(&self, frames: u64) {
        self.decoded.fetch_sub(frames, Relaxed);
        self.read_ahead.fetch_add(frames, Relaxed);
    }

    /// The frames that went through the model, with a result or not.
    pub fn inferred(&self) -> u64 {
        self.processed() + self.read_ahead.load(Relaxed)
    }

    pub fn processed(&self) -> u64 {
        self.processed.load(Relaxed)
    }

    pub fn dropped(&self, reason: DropReason) -> u64 {
        self.dropped[reason as usize].load(Relaxed)
    }

    /// Once every stage has ended: counts the frames that were still on their way as stopped.
    pub fn settle(&self) {
        let now = self.summary();
        self.count_drops(
            DropReason::Stopped,
            now.decoded.saturating_sub(now.processed + now.dropped + now.skipped),
        );
    }

    /// For a source that was removed: frees what its line in the summary does not need.
    pub fn retire(&self) {
        let _ = self.final_latency_ms.set(self.summary().latency_ms);
        lock(&self.latency_us).0 = Histogram::new(0).expect("the precision is a constant");
    }

    /// The counters as they stand.
    pub fn summary(&self) -> SourceSummary {
        let status = self.status().clone();
        let latency = lock(&self.latency_us);
        let quantile = |q| rounded(latency.0.value_at_quantile(q) as f64 / 1e3, 2);
        let drops = DropReason::ALL.map(|reason| (reason.name().to_owned(), self.dropped(reason)));
        SourceSummary {
            name: self.name.to_string(),
            processed: self.processed(),
            decoded: self.decoded.load(Relaxed),
            dropped: drops.iter().map(|(_, frames)| frames).sum(),
            drop_reasons: drops.into_iter().filter(|&(_, frames)| frames > 0).collect(),
            skipped: self.skipped.load(Relaxed),
            deferred_crops: self.deferred_crops.load(Relaxed),
            damaged: self.damaged.load(Relaxed),
            reconnects: self.reconnects.load(Relaxed),
            latency_ms: (self.final_latency_ms.get().copied())
                .unwrap_or(Percentiles { p50: quantile(0.5), p99: quantile(0.99) }),
            counts: (*status.counts).clone(),
            found: status.found,
            is_camera: status.is_camera,
            decoder: status.decoder,
            error: status.error.filter(|_| status.state == SourceState::Failed),
        }
    }
}
