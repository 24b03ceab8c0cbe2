//! A view of a run from outside it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::stats::SourceStats;
use crate::base::report::Summary;
use crate::base::sync::lock;

/// When the inference loop last turned.
#[derive(Debug, Clone, Default)]
pub struct Heartbeat(Arc<Mutex<Option<Instant>>>);

impl Heartbeat {
    pub fn beat(&self) {
        *lock(&self.0) = Some(Instant::now());
    }

    pub fn silence(&self) -> Duration {
        lock(&self.0).map_or(Duration::ZERO, |beat| beat.elapsed())
    }

    /// Excuses the silence until the next beat, as during an engine build.
    pub fn pause(&self) {
        *lock(&self.0) = None;
    }
}

/// Tells when an output holds the run up, or is failing to write. Clones share what they know.
#[derive(Debug, Clone, Default)]
pub struct OutputHealth(Arc<Mutex<Vec<OutputStatus>>>);

/// What one output's thread says of itself. Clones share it.
#[derive(Debug, Clone)]
pub struct OutputStatus {
    pub name: &'static str,
    /// Beats as each write starts, and pauses between them.
    pub busy: Heartbeat,
    problem: Arc<Mutex<Option<String>>>,
}

impl OutputStatus {
    pub fn set_problem(&self, problem: Option<String>) {
        *lock(&self.problem) = problem;
    }
}

impl OutputHealth {
    pub fn add(&self, name: &'static str) -> OutputStatus {
        let status = OutputStatus { name, busy: Heartbeat::default(), problem: Arc::default() };
        lock(&self.0).push(status.clone());
        status
    }

    /// What the first output that has a problem says of it.
    pub fn problem(&self) -> Option<String> {
        lock(&self.0).iter().find_map(|output| lock(&output.problem).clone())
    }

    /// The output that has been in one write for longest, and for how long.
    pub fn slowest(&self) -> Option<(&'static str, Duration)> {
        let outputs = lock(&self.0);
        outputs.iter().map(|it| (it.name, it.busy.silence())).max_by_key(|&(_, time)| time)
    }
}

/// Watches a run from another thread.
#[derive(Debug, Clone, Default)]
pub struct Monitor {
    /// Every source that the run has had.
    sources: Arc<Mutex<Vec<Arc<SourceStats>>>>,
    pub(crate) heartbeat: Heartbeat,
    pub(crate) outputs: OutputHealth,
    /// What a run had counted that ended in an error.
    pub(crate) failed: Arc<OnceLock<Summary>>,
}

impl Monitor {
    pub(crate) fn add(&self, source: Arc<SourceStats>) {
        lock(&self.sources).push(source);
    }

    pub(crate) fn sources(&self) -> Vec<Arc<SourceStats>> {
        lock(&self.sources).clone()
    }

    /// The results made so far.
    pub fn frames(&self) -> u64 {
        lock(&self.sources).iter().map(|source| source.processed()).sum()
    }

    /// The frames left out on purpose so far.
    pub fn skipped(&self) -> u64 {
        lock(&self.sources).iter().map(|source| source.skipped.load(Relaxed)).sum()
    }

    /// About how many results and skipped frames there will be, if every source knows its length.
    pub fn expected_frames(&self) -> Option<u64> {
        lock(&self.sources).iter().map(|source| source.status().expected_frames).sum()
    }

    /// How long the pipeline has been stuck. It stays under a second while cameras are merely idle.
    pub fn stalled_for(&self) -> Duration {
        self.outputs
            .slowest()
            .map_or(Duration::ZERO, |(_, time)| time)
            .max(self.heartbeat.silence())
    }
}
