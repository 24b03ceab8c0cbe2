//! Plays a folder's videos in turn. The next few are open already, so that their packets are in line
//! for the decoders.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{Scope, ScopedJoinHandle};

use super::cameras::Cameras;
use super::consumer::RecordingConsumer;
use super::cuts::{self, LastFile};
use super::entries::{Playlist, PlaylistItem, Recordings};
use super::progress::FolderProgress;
use crate::base::error::{Context, Error, Result};
use crate::base::recording::CUT_TOLERANCE_MS;
use crate::base::sync::{catch_panic, lock};
use crate::source::SourceContext;
use crate::source::address::Address;
use crate::source::clock::length_ms;
use crate::source::demuxer::container;
use crate::source::plan::{Pacing, SourcePlan};
use crate::source::play::decoders::DecoderPool;
use crate::source::play::video;
use crate::store::identity::Others;

/// Files ahead of their turn that have this many bytes keep every decoder busy.
const BYTES_AHEAD: u64 = 64 << 20;

pub struct FolderPlayer<'a> {
    /// What each file's plan starts from.
    plan: SourcePlan,
    source: &'a SourceContext,
    progress: Arc<FolderProgress>,
    decoders: Arc<DecoderPool>,
    /// The most files that are open at once.
    width: usize,
    recordings: &'a Recordings<'a>,
    /// The file before the next, if its length is not known.
    cut_short: Option<PlaylistItem>,
    pub last: Option<LastFile>,
}

struct OpenVideo<'scope> {
    consumer: Arc<RecordingConsumer>,
    thread: ScopedJoinHandle<'scope, Result<()>>,
}

impl<'a> FolderPlayer<'a> {
    pub fn new(
        plan: &SourcePlan,
        source: &'a SourceContext,
        entries: &[PlaylistItem],
        recordings: &'a Recordings,
    ) -> Self {
        let bytes = entries.iter().map(|entry| entry.bytes).sum();
        let decoders = DecoderPool::new(plan, source);
        // What is left of `max_frames` is known only when the file before has ended.
        let may_overlap =
            plan.delivery == Pacing::Every && !plan.serial && plan.max_frames.is_none();
        let width = if may_overlap { decoders.appetite() } else { 1 };
        let progress = Arc::new(FolderProgress {
            known: Mutex::default(),
            bytes: (!plan.repeat).then_some(bytes),
            max_frames: plan.max_frames,
        });
        let plan = SourcePlan { repeat: false, files: Vec::new(), ..plan.clone() };
        Self { plan, source, progress, decoders, width, recordings, cut_short: None, last: None }
    }

    /// Whether the source has been stopped, or has reached its `max_frames`.
    pub fn is_over(&self) -> bool {
        self.source.stop.is_raised() || self.plan.max_frames == Some(0)
    }

    pub fn play(&mut self, list: Playlist) -> Result<()> {
        std::thread::scope(|scope| {
            // The files that still play must end before the scope can.
            catch_panic("a folder", || self.play_within(list, scope))
                .inspect_err(|_| self.source.stop.raise())
        })
    }

    fn play_within<'scope>(
        &mut self,
        Playlist { entries, cameras, others, .. }: Playlist,
        scope: &'scope Scope<'scope, '_>,
    ) -> Result<()> {
        let (mut entries, mut open) = (entries.into_iter(), VecDeque::<OpenVideo>::new());
        loop {
            while open.len() < self.width
                && open.iter().skip(1).map(|video| video.consumer.entry.bytes).sum::<u64>()
                    < BYTES_AHEAD
                && let Some(entry) = entries.next().filter(|_| !self.is_over())
            {
                open.push_back(self.open(entry, scope)?);
                if open.len() == 1 {
                    self.begin(&open[0], &cameras)?;
                }
            }
            let Some(first) = open.pop_front() else { return Ok(()) };
            self.close(first, &others)?;
            if let Some(next) = open.front().filter(|_| !self.is_over()) {
                self.begin(next, &cameras)?;
            }
        }
    }

    /// Gives a file its start and its turn, as all before it have ended.
    fn begin(&self, video: &OpenVideo, cameras: &Cameras) -> Result<()> {
        let RecordingConsumer { entry, folder, .. } = &*video.consumer;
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
            Some(last) => last.start_of(entry, cameras)?,
            None => cuts::first(entry, self.recordings.start_ms()),
        };
        entry.recording.start.get_or_init(|| start);
        folder.iter().for_each(|(_, turn)| turn.raise());
        Ok(())
    }

    fn open<'scope>(
        &mut self,
        entry: PlaylistItem,
        scope: &'scope Scope<'scope, '_>,
    ) -> Result<OpenVideo<'scope>> {
        let (source, path) = (self.source, entry.recording.path.clone());
        (self.plan.address, self.plan.subject) = (Address::File(entry.path.clone()), path.clone());
        self.plan.step_ms = self.recordings.rate.step_ms(&self.plan).context(&path)?;
        let plan = self.plan.clone();
        self.plan.gate = None;
        let ticket = self.decoders.ticket(false);
        let mut consumer = RecordingConsumer::new(&entry, source);
        consumer.folder = Some((self.progress.clone(), source.stop.child()));
        let consumer = Arc::new(consumer);
        let context = SourceContext { consumer: consumer.clone(), ..source.clone() };
        let thread = std::thread::Builder::new().name(format!("file-{}", source.index));
        let thread = thread.spawn_scoped(scope, move || video::run(&plan, &context, Some(ticket)));
        Ok(OpenVideo { consumer, thread: thread.context("cannot start a thread")? })
    }

    /// Waits for a file's end.
    fn close(&mut self, OpenVideo { consumer, thread }: OpenVideo, others: &Others) -> Result<()> {
        let played = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let (entry, given) = (consumer.entry.clone(), *lock(&consumer.played));
        let frames = given.frames;
        let is_whole = self.plan.is_within_limit(frames);
        self.plan.max_frames = self.plan.max_frames.map(|most| most.saturating_sub(frames));
        let is_damaged = played.is_err() || given.is_damaged;
        let is_cut_short =
            played.is_err() || is_damaged && is_truncated(&entry, consumer.length_ms());
        self.cut_short = is_cut_short.then(|| entry.clone());
        consumer.span().map_or(Ok(()), |span| others.check(&entry.path, span))?;
        match played {
            Ok(()) => _ = is_whole.then(|| consumer.finish()),
            Err(error) => pass_over(self.source, &entry.path, &error),
        }
        if let Some((length_ms, &start)) = consumer.length_ms().zip(entry.recording.start.get()) {
            self.last = Some(LastFile { entry, start, frames, length_ms, is_damaged });
        }
        Ok(())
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
