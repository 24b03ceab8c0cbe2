//! Plays a folder's videos: several at once, whose results are put in order afterwards, or one
//! after another.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{Scope, ScopedJoinHandle};

use super::cuts::{self, Played};
use super::entries::Entry;
use super::intake::RecordingIntake;
use super::member::{Member, Progress};
use super::{pass_over, play};
use crate::base::error::{Context, Result};
use crate::base::recording::RecordingStart;
use crate::frame::{Part, PartLength};
use crate::source::Outlet;
use crate::source::address::Address;
use crate::source::address::local::has_extension;
use crate::source::plan::{Pacing, SourcePlan};

/// Files that are larger than this on average have too many results to wait for each other, and
/// are better split one at a time.
const LONG_FILE_BYTES: u64 = 128 << 20;

pub struct FolderPlayer {
    /// What each file's plan starts from.
    plan: SourcePlan,
    progress: Arc<Progress>,
    /// How many files play at once.
    width: usize,
    /// The next file's index; with a width over 1, as a part of the source.
    next: Part,
    start_ms: Option<i64>,
    pub last: Option<Played>,
}

struct Playing<'scope> {
    entry: Entry,
    intake: Arc<RecordingIntake>,
    /// Says whether the file was played without a limit cutting it short.
    thread: ScopedJoinHandle<'scope, Result<bool>>,
}

impl FolderPlayer {
    /// `start_ms` is the source's `start_time`.
    pub fn new(
        plan: &SourcePlan,
        outlet: &Outlet,
        entries: &[Entry],
        start_ms: Option<i64>,
    ) -> Self {
        let bytes = entries.iter().map(|entry| entry.bytes).sum();
        let width = width(plan, outlet, entries, bytes);
        let progress = Arc::new(Progress {
            source: outlet.clone(),
            first: 0.into(),
            done: Mutex::default(),
            bytes: (!plan.repeat).then_some(bytes),
            max_frames: plan.max_frames,
        });
        let mut plan = SourcePlan { repeat: false, files: Vec::new(), ..plan.clone() };
        if width > 1 {
            (plan.threads, plan.split.decoders) = (plan.threads.div_ceil(width), 1);
        }
        let next = Part { index: 0, frame: 0, lengths: Arc::default() };
        Self { plan, progress, width, next, start_ms, last: None }
    }

    /// Whether the source has been stopped, or has reached its `max_frames`.
    pub fn is_over(&self) -> bool {
        self.progress.source.stop.is_raised() || self.plan.max_frames == Some(0)
    }

    pub fn play(&mut self, entries: Vec<Entry>) -> Result<()> {
        std::thread::scope(|scope| {
            let (mut entries, mut playing) = (entries.into_iter(), VecDeque::new());
            loop {
                while playing.len() < self.width
                    && let Some(entry) = entries.next().filter(|_| !self.is_over())
                {
                    if playing.is_empty() {
                        self.begin(&entry);
                    }
                    let opened = self.open(entry, scope);
                    playing.push_back(opened.inspect_err(|_| self.progress.source.stop.raise())?);
                }
                let Some(first) = playing.pop_front() else { return Ok(()) };
                let length = self.close(first);
                // No result may pass a file that was stopped, nor come before its file has a start.
                if !self.is_over() {
                    playing.front().inspect(|next| self.begin(&next.entry));
                    let index = self.progress.first.fetch_add(1, Relaxed);
                    if self.width > 1 {
                        Part { index, ..self.next.clone() }.finish(length);
                    }
                }
            }
        })
    }

    /// All files before `entry` have ended.
    fn begin(&self, entry: &Entry) {
        let start = match &self.last {
            // Frames that are put in order are numbered with that.
            Some(last) if self.width > 1 => RecordingStart { frame: 0, ..last.start_of(entry) },
            Some(last) => last.start_of(entry),
            None => cuts::first(entry, self.start_ms),
        };
        entry.recording.start.get_or_init(|| start);
    }

    fn open<'scope>(
        &mut self,
        entry: Entry,
        scope: &'scope Scope<'scope, '_>,
    ) -> Result<Playing<'scope>> {
        let (source, path) = (&self.progress.source, entry.recording.path.clone());
        (self.plan.address, self.plan.subject) = (Address::File(entry.path.clone()), path.clone());
        let plan = self.plan.clone();
        self.plan.gate = None;
        let part = (self.width > 1).then(|| self.next.clone());
        let member = Member::new(&self.progress, self.next.index, path, entry.bytes, part);
        self.next.index += 1;
        let (stats, from_ms) = (member.stats.clone(), entry.from_ms);
        let mut intake = RecordingIntake::new(&entry, source);
        intake.member = Some(member);
        let intake = Arc::new(intake);
        let outlet = Outlet { stats, intake: intake.clone(), ..source.clone() };
        let thread = std::thread::Builder::new().name(format!("file-{}", source.index));
        let thread = thread.spawn_scoped(scope, move || play(&plan, &outlet, from_ms));
        Ok(Playing { entry, intake, thread: thread.context("cannot start a thread")? })
    }

    /// Waits for a file's end.
    fn close(&mut self, Playing { entry, intake, thread }: Playing) -> PartLength {
        let played = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let Some(member) = &intake.member else { return PartLength::default() };
        member.finish();
        let frames = member.stats.decoded.load(Relaxed);
        self.plan.max_frames = self.plan.max_frames.map(|most| most.saturating_sub(frames));
        let is_damaged = played.is_err() || member.stats.damaged.load(Relaxed) > 0;
        match played {
            Ok(is_whole) => _ = is_whole.then(|| intake.finish()),
            Err(error) => pass_over(&self.progress.source, &entry.path, &error),
        }
        if let Some((length_ms, &start)) = intake.length_ms().zip(entry.recording.start.get()) {
            self.last = Some(Played { entry, start, frames, length_ms, is_damaged });
        }
        PartLength { frames, staged: member.staged.load(Relaxed) }
    }
}

/// How many files to play at once.
fn width(plan: &SourcePlan, outlet: &Outlet, entries: &[Entry], bytes: u64) -> usize {
    let needs_order = plan.delivery != Pacing::Every
        || plan.serial
        || plan.max_frames.is_some()
        || plan.split.is_traced
        || outlet.stats.keeps_frames()
        || outlet.stats.wants_packets();
    let may_split = |entry: &Entry| has_extension(&entry.path, &["mp4", "m4v", "mov", "mkv"]);
    let has_card = outlet.gpu.as_ref().is_some_and(|gpu| !gpu.integrated);
    let is_long = bytes > LONG_FILE_BYTES * entries.len() as u64 && entries.iter().all(may_split);
    match plan.split.decoders {
        _ if needs_order || is_long && has_card => 1,
        decoders if has_card || plan.split.insisted => decoders,
        // A Jetson has one decoder, and a second file hides the pause between two.
        decoders if outlet.gpu.is_some() => decoders.min(2),
        decoders => decoders.min(plan.threads),
    }
    .min(entries.len())
    .max(1)
}
