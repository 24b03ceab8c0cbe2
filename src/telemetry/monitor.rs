//! A view of a run from outside it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::stats::SourceStats;
use crate::sync::lock;

/// When the inference loop last turned.
#[derive(Debug, Clone, Default)]
pub struct Heartbeat(Arc<Mutex<Option<Instant>>>);

impl Heartbeat {
    pub fn beat(&self) {
        *lock(&self.0) = Some(Instant::now());
    }

    /// Excuses the silence until the next beat, as during an engine build.
    pub fn pause(&self) {
        *lock(&self.0) = None;
    }
}

/// Watches a run from another thread.
#[derive(Debug, Clone)]
pub struct Monitor {
    pub(crate) sources: Vec<Arc<SourceStats>>,
    pub(crate) heartbeat: Heartbeat,
}

impl Monitor {
    /// The results made so far.
    pub fn frames(&self) -> u64 {
        self.sources.iter().map(|source| source.processed()).sum()
    }

    /// About how many results there will be, if every source knows its length.
    pub fn expected_frames(&self) -> Option<u64> {
        self.sources.iter().map(|source| source.status().expected_frames).sum()
    }

    /// How long the pipeline has been stuck. It stays under a second while cameras are merely idle.
    pub fn stalled_for(&self) -> Duration {
        lock(&self.heartbeat.0).map_or(Duration::ZERO, |beat| beat.elapsed())
    }
}
