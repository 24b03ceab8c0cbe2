//! Plays a folder's videos: several at once, whose results are put in order afterwards, or one
//! after another.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{Scope, ScopedJoinHandle};

use super::cameras::Cameras;
use super::consumer::RecordingConsumer;
use super::cuts::{self, Played};
use super::entries::{Playlist, PlaylistItem, Recordings};
use super::video::{FolderProgress, FolderVideo};
use crate::base::error::{Context, Error, Result};
use crate::base::recording::{CUT_TOLERANCE_MS, RecordingStart};
use crate::frame::{Part, PartLength};
use crate::source::SourceContext;
use crate::source::address::Address;
use crate::source::address::local::has_extension;
use crate::source::clock::length_ms;
use crate::source::demuxer::container;
use crate::source::plan::{Pacing, SourcePlan};
use crate::source::play;
use crate::store::identity::Others;

/// Files that are larger than this on average have too many results to wait for each other, and
/// are better split one at a time.
const LONG_FILE_BYTES: u64 = 128 << 20;

pub struct FolderPlayer<'a> {
    /// What each file's plan starts from.
    plan: SourcePlan,
    progress: Arc<FolderProgress>,
    /// How many files play at once.
    width: usize,
    /// The next file's index; with a width over 1, as a part of the source.
    next: Part,
    recordings: &'a Recordings<'a>,
    /// The file before the next, if its length is not known.
    cut_short: Option<PlaylistItem>,
    pub last: Option<Played>,
}

struct OpenVideo<'scope> {
    entry: PlaylistItem,
    consumer: Arc<RecordingConsumer>,
    /// Says whether the file was played without a limit cutting it short.
    thread: ScopedJoinHandle<'scope, Result<bool>>,
}

impl<'a> FolderPlayer<'a> {
    pub fn new(
        plan: &SourcePlan,
        context: &SourceContext,
        entries: &[PlaylistItem],
        recordings: &'a Recordings,
    ) -> Self {
        let bytes = entries.iter().map(|entry| entry.bytes).sum();
        let width = width(plan, context, entries, bytes);
        let progress = Arc::new(FolderProgress {
            source: context.clone(),
            first: 0.into(),
            done: Mutex::default(),
            bytes: (!plan.repeat).then_some(bytes),
            max_frames: plan.max_frames,
        });
        let mut plan = SourcePlan { repeat: false, files: Vec::new(), ..plan.clone() };
        if width > 1 {
            (plan.threads, plan.split.decoders) = (plan.threads.div_ceil(width), 1);
        }
        let next = Part::default();
        Self { plan, progress, width, next, recordings, cut_short: None, last: None }
    }

    /// Whether the source has been stopped, or has reached its `max_frames`.
    pub fn is_over(&self) -> bool {
        self.progress.source.stop.is_raised() || self.plan.max_frames == Some(0)
    }

    pub fn play(&mut self, list: Playlist) -> Result<()> {
        std::thread::scope(|scope| {
            // The files that still play must end before the scope can.
            self.play_within(list, scope).inspect_err(|_| self.progress.source.stop.raise())
        })
    }

    fn play_within<'scope>(
        &mut self,
        Playlist { entries, cameras, others, .. }: Playlist,
        scope: &'scope Scope<'scope, '_>,
    ) -> Result<()> {
        let (mut entries, mut playing) = (entries.into_iter(), VecDeque::new());
        loop {
            while playing.len() < self.width
                && let Some(entry) = entries.next().filter(|_| !self.is_over())
            {
                if playing.is_empty() {
                    self.begin(&entry, &cameras)?;
                }
                playing.push_back(self.open(entry, scope)?);
            }
            let Some(first) = playing.pop_front() else { return Ok(()) };
            let length = self.close(first, &others)?;
            // No result may pass a file that was stopped, nor come before its file has a start.
            if !self.is_over() {
                playing.front().map(|next| self.begin(&next.entry, &cameras)).transpose()?;
                let index = self.progress.first.fetch_add(1, Relaxed);
                if self.width > 1 {
                    Part { index, ..self.next.clone() }.finish(length);
                }
            }
        }
    }

    /// All files before `entry` have ended.
    fn begin(&self, entry: &PlaylistItem, cameras: &Cameras) -> Result<()> {
        let follows_on = |before: &&PlaylistItem| {
            entry.recording.has_clock
                && entry.stamp == before.stamp
                && entry.stored_start().is_none()
        };
        if let Some(before) = self.cut_short.as_ref().filter(follows_on) {
            let [before, next] = [before, entry].map(|it| it.path.display());
            return Err(Error::failure(format!(
                "{before} is damaged, so its length and the time of {next} cannot be known; copy it \
                 again, or give the files after it times of their own"
            )));
        }
        let start = match &self.last {
            // Frames that are put in order are numbered with that.
            Some(last) if self.width > 1 => {
                RecordingStart { frame: 0, ..last.start_of(entry, cameras)? }
            }
            Some(last) => last.start_of(entry, cameras)?,
            None => cuts::first(entry, self.recordings.start_ms()),
        };
        entry.recording.start.get_or_init(|| start);
        Ok(())
    }

    fn open<'scope>(
        &mut self,
        entry: PlaylistItem,
        scope: &'scope Scope<'scope, '_>,
    ) -> Result<OpenVideo<'scope>> {
        let (source, path) = (&self.progress.source, entry.recording.path.clone());
        (self.plan.address, self.plan.subject) = (Address::File(entry.path.clone()), path.clone());
        self.plan.step_ms = self.recordings.rate.step_ms(&self.plan).context(&path)?;
        let plan = self.plan.clone();
        self.plan.gate = None;
        let part = (self.width > 1).then(|| self.next.clone());
        let member = FolderVideo::new(&self.progress, self.next.index, path, entry.bytes, part);
        self.next.index += 1;
        let (stats, from_ms) = (member.stats.clone(), entry.from_ms);
        let mut consumer = RecordingConsumer::new(&entry, source);
        consumer.member = Some(member);
        let consumer = Arc::new(consumer);
        let context = SourceContext { stats, consumer: consumer.clone(), ..source.clone() };
        let thread = std::thread::Builder::new().name(format!("file-{}", source.index));
        let thread = thread.spawn_scoped(scope, move || play::run(&plan, &context, from_ms));
        Ok(OpenVideo { entry, consumer, thread: thread.context("cannot start a thread")? })
    }

    /// Waits for a file's end.
    fn close(
        &mut self,
        OpenVideo { entry, consumer, thread }: OpenVideo,
        others: &Others,
    ) -> Result<PartLength> {
        let played = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let Some(member) = &consumer.member else { return Ok(PartLength::default()) };
        member.finish();
        let frames = member.stats.decoded.load(Relaxed);
        self.plan.max_frames = self.plan.max_frames.map(|most| most.saturating_sub(frames));
        let is_damaged = played.is_err() || member.stats.damaged.load(Relaxed) > 0;
        let is_cut_short =
            played.is_err() || is_damaged && is_truncated(&entry, consumer.length_ms());
        self.cut_short = is_cut_short.then(|| entry.clone());
        consumer.span().map_or(Ok(()), |span| others.check(&entry.path, span))?;
        match played {
            Ok(is_whole) => _ = is_whole.then(|| consumer.finish()),
            Err(error) => pass_over(&self.progress.source, &entry.path, &error),
        }
        if let Some((length_ms, &start)) = consumer.length_ms().zip(entry.recording.start.get()) {
            self.last = Some(Played { entry, start, frames, length_ms, is_damaged });
        }
        Ok(PartLength { frames, staged: member.staged.load(Relaxed) })
    }
}

pub fn pass_over(context: &SourceContext, file: &Path, cause: &dyn Display) {
    context.stats.damaged.fetch_add(1, Relaxed);
    log::warn!("{}: passed over: {cause}", file.display());
}

/// Whether a damaged file, of which `played_ms` were played, lacks its end.
fn is_truncated(entry: &PlaylistItem, played_ms: Option<f64>) -> bool {
    let lengths = length_ms(&entry.path).zip(played_ms);
    lengths.is_some_and(|(whole, played)| whole - played as i64 >= CUT_TOLERANCE_MS)
        || File::open(&entry.path).is_ok_and(|it| container::examine(&it, entry.bytes).truncated)
}

/// How many files to play at once.
fn width(
    plan: &SourcePlan,
    context: &SourceContext,
    entries: &[PlaylistItem],
    bytes: u64,
) -> usize {
    let needs_order = plan.delivery != Pacing::Every
        || plan.serial
        || plan.max_frames.is_some()
        || plan.split.is_traced
        || context.consumer.needs().frames
        || context.consumer.needs().packets;
    let may_split =
        |entry: &PlaylistItem| has_extension(&entry.path, &["mp4", "m4v", "mov", "mkv"]);
    let has_card = context.gpu.as_ref().is_some_and(|gpu| !gpu.integrated);
    let is_long = bytes > LONG_FILE_BYTES * entries.len() as u64 && entries.iter().all(may_split);
    match plan.split.decoders {
        _ if needs_order || is_long && has_card => 1,
        decoders if has_card || plan.split.insisted => decoders,
        // A Jetson has one decoder, and a second file hides the pause between two.
        decoders if context.gpu.is_some() => decoders.min(2),
        decoders => decoders.min(plan.threads),
    }
    .min(entries.len())
    .max(1)
}
