//! One of a folder's videos while it plays: its counters, and its turn.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::base::sync::{Stop, lock};
use crate::frame::Staged;
use crate::source::SourceContext;
use crate::telemetry::{DropReason, SourceState, SourceStats};

/// After how many frames the progress bar's length is estimated anew.
const ESTIMATE_EVERY: u64 = 16;

/// What a folder's files share.
pub struct FolderProgress {
    pub source: SourceContext,
    /// The frames and the bytes of the files that have ended.
    pub done: Mutex<[u64; 2]>,
    /// The bytes of all files; `None` if they are repeated.
    pub bytes: Option<u64>,
    pub max_frames: Option<u64>,
}

pub struct FolderVideo {
    progress: Arc<FolderProgress>,
    path: String,
    bytes: u64,
    /// Raised once the files before it have ended, or the source is stopped.
    pub turn: Stop,
    /// The player's own counters, as it judges the file by them.
    pub stats: Arc<SourceStats>,
    /// How much of its `decoded` and `skipped` the source's counters have.
    passed_on: Mutex<[u64; 2]>,
    staged: AtomicU64,
}

impl FolderVideo {
    pub fn new(progress: &Arc<FolderProgress>, path: String, bytes: u64) -> Self {
        let stats = Arc::new(SourceStats::new(&progress.source.stats.name));
        let (progress, passed_on, staged) = (progress.clone(), Mutex::default(), 0.into());
        let turn = progress.source.stop.child();
        Self { progress, path, bytes, turn, stats, passed_on, staged }
    }

    pub fn await_turn(&self) {
        if !self.turn.is_raised() {
            let _ = self.turn.channel().recv();
        }
    }

    pub fn pass_counts_on(&self) {
        let (own, source) = (&self.stats, &self.progress.source.stats);
        let counters = [(&own.decoded, &source.decoded), (&own.skipped, &source.skipped)];
        for ((own, source), passed) in counters.into_iter().zip(&mut *lock(&self.passed_on)) {
            let now = own.load(Relaxed);
            source.fetch_add(now.wrapping_sub(std::mem::replace(passed, now)), Relaxed);
        }
    }

    pub fn send(&self, mut staged: Staged) -> bool {
        staged.meta.file = Some(self.path.clone());
        if self.staged.fetch_add(1, Relaxed).is_multiple_of(ESTIMATE_EVERY) {
            self.show_progress();
        }
        self.progress.source.consumer.frame(staged)
    }

    /// The player has ended, and so have those of the files before.
    pub fn finish(&self) {
        let (own, source) = (&self.stats, &self.progress.source.stats);
        self.pass_counts_on();
        source.damaged.fetch_add(own.damaged.load(Relaxed), Relaxed);
        DropReason::ALL.iter().for_each(|&reason| source.count_drops(reason, own.dropped(reason)));
        self.show_progress();
        let [frames, bytes] = &mut *lock(&self.progress.done);
        (*frames, *bytes) = (*frames + own.decoded.load(Relaxed), *bytes + self.bytes);
    }

    /// Takes the files so far for typical of the folder.
    fn show_progress(&self) {
        let (own, [frames, bytes]) = (self.stats.status().clone(), *lock(&self.progress.done));
        let own_frames = own.expected_frames.unwrap_or(0).max(self.stats.decoded.load(Relaxed));
        let rate = (frames + own_frames) as f64 / (bytes + self.bytes).max(1) as f64;
        let expected = self.progress.bytes.map(|bytes| (rate * bytes as f64).round() as u64);
        let mut status = self.progress.source.stats.status();
        status.state = SourceState::Running;
        status.decoder = own.decoder.or(status.decoder.take());
        status.expected_frames = expected.into_iter().chain(self.progress.max_frames).min();
    }
}
