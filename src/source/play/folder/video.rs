//! One of a folder's videos while it plays: its counters, and its turn.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::base::sync::lock;
use crate::frame::{Part, Staged};
use crate::source::SourceContext;
use crate::telemetry::{DropReason, SourceState, SourceStats};

/// The results of a file wait until those before it are through. It may have this many, divided by
/// the number of those files, which keeps every decoder busy with files of half as many frames.
const RESULTS_AHEAD: u64 = 16_000;
/// How often a file that gives way looks again.
const TURN: Duration = Duration::from_millis(2);
/// After how many frames the progress bar's length is estimated anew.
const ESTIMATE_EVERY: u64 = 16;

/// What a folder's files share.
pub struct FolderProgress {
    pub source: SourceContext,
    /// The index of the earliest file that is playing.
    pub first: AtomicU64,
    /// The frames and the bytes of the files before that.
    pub done: Mutex<[u64; 2]>,
    /// The bytes of all files; `None` if they are repeated.
    pub bytes: Option<u64>,
    pub max_frames: Option<u64>,
}

pub struct FolderVideo {
    progress: Arc<FolderProgress>,
    index: u64,
    path: String,
    bytes: u64,
    /// Set if other files play at the same time.
    part: Option<Part>,
    /// The player's own counters, as it judges the file by them.
    pub stats: Arc<SourceStats>,
    /// How much of its `decoded` and `skipped` the source's counters have.
    passed_on: Mutex<[u64; 2]>,
    pub staged: AtomicU64,
}

impl FolderVideo {
    pub fn new(
        progress: &Arc<FolderProgress>,
        index: u64,
        path: String,
        bytes: u64,
        part: Option<Part>,
    ) -> Self {
        let stats = Arc::new(SourceStats::new(&progress.source.stats.name));
        let (progress, passed_on, staged) = (progress.clone(), Mutex::default(), 0.into());
        Self { progress, index, path, bytes, part, stats, passed_on, staged }
    }

    pub fn pass_counts_on(&self) {
        let (own, source) = (&self.stats, &self.progress.source.stats);
        let counters = [(&own.decoded, &source.decoded), (&own.skipped, &source.skipped)];
        for ((own, source), passed) in counters.into_iter().zip(&mut *lock(&self.passed_on)) {
            let now = own.load(Relaxed);
            source.fetch_add(now.wrapping_sub(std::mem::replace(passed, now)), Relaxed);
        }
    }

    /// Passes a frame on, and then waits for this file's next turn. It must do so without a slot,
    /// and a skipped frame may be sent while the next one has its slot already.
    pub fn send(&self, mut staged: Staged) -> bool {
        let FolderProgress { source, first, .. } = &*self.progress;
        staged.meta.file = Some(self.path.clone());
        if let Some(part) = &self.part {
            staged.meta.part = Some(Part { frame: staged.meta.frame, ..part.clone() });
        }
        let may_wait = !staged.meta.skipped;
        let is_wanted = source.consumer.frame(staged);
        let staged = self.staged.fetch_add(1, Relaxed);
        let earlier = || self.index.saturating_sub(first.load(Relaxed));
        if staged.is_multiple_of(ESTIMATE_EVERY) && earlier() == 0 {
            self.show_progress();
        }
        // While the model is the limit, the earliest file goes first, so that a kill loses little.
        let gives_way =
            |earlier| earlier > 0 && (earlier * staged > RESULTS_AHEAD || source.pool.is_busy());
        while is_wanted && may_wait && gives_way(earlier()) && !source.stop.wait(TURN) {}
        is_wanted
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
