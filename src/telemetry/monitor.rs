//! A view of a run from outside it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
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
#[derive(Debug, Clone, Default)]
pub struct OutputStatus {
    pub name: &'static str,
    /// Beats as each write starts, and pauses between them.
    pub busy: Heartbeat,
    /// The run waits for the write that it is in.
    pub holds_up: Arc<AtomicBool>,
    problem: Arc<Mutex<Option<String>>>,
}

impl OutputStatus {
    pub fn set_problem(&self, problem: Option<String>) {
        *lock(&self.problem) = problem;
    }
}

impl OutputHealth {
    pub fn add(&self, name: &'static str) -> OutputStatus {
        let status = OutputStatus { name, ..OutputStatus::default() };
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

    /// How long the pipeline has been stuck. It stays under a second while cameras are merely idle,
    /// and while the other outputs go on without a blocked one.
    pub fn stalled_for(&self) -> Duration {
        let outputs = lock(&self.outputs.0);
        let all_blocked = outputs.iter().map(|it| it.busy.silence()).min();
        let awaited = outputs.iter().filter(|it| it.holds_up.load(Relaxed));
        let times = awaited.map(|it| it.busy.silence()).chain(all_blocked);
        times.fold(self.heartbeat.silence(), Duration::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocked_output_is_a_stall_only_if_the_run_waits_for_it_or_has_no_other() {
        let monitor = Monitor::default();
        let blocked = monitor.outputs.add("jsonl");
        blocked.busy.beat();
        std::thread::sleep(Duration::from_millis(1));
        assert!(!monitor.stalled_for().is_zero());
        monitor.outputs.add("csv");
        assert!(monitor.stalled_for().is_zero());
        blocked.holds_up.store(true, Relaxed);
        assert!(!monitor.stalled_for().is_zero());
    }
}
