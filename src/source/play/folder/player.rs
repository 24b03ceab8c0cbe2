//! Plays a folder's videos in turn. The next few are open already, so that their packets are in line
//! for the decoders.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::cameras::Cameras;
use super::consumer::marking;
use super::cuts::{self, LastFile};
use super::entries::{Playlist, PlaylistItem, Recordings};
use crate::base::ahead::Ahead;
use crate::base::error::{Context, Error, Result};
use crate::base::recording::CUT_TOLERANCE_MS;
use crate::base::sync::{Stop, catch_panic};
use crate::source::SourceContext;
use crate::source::address::Address;
use crate::source::clock::length_ms;
use crate::source::demuxer::container;
use crate::source::plan::{Pacing, SourcePlan};
use crate::source::play::decoders::DecoderPool;
use crate::source::play::feed::Played;
use crate::source::play::video;
use crate::store::identity::Others;

/// Files ahead of their turn that have this many bytes keep every decoder busy.
const BYTES_AHEAD: u64 = 64 << 20;

pub struct FolderPlayer<'a> {
    whole: &'a SourcePlan,
    /// What each file's plan starts from.
    plan: SourcePlan,
    source: &'a SourceContext,
    /// Those of all files, and of the ones that have given frames.
    bytes: [u64; 2],
    /// Dropped before the `decoders`, which wait for its files.
    playing: Ahead<(Played, Result<()>)>,
    decoders: Arc<DecoderPool>,
    /// The most files that are open at once.
    width: usize,
    recordings: &'a Recordings<'a>,
    /// The file before the next, if its length is not known.
    cut_short: Option<PlaylistItem>,
    pub last: Option<LastFile>,
}

/// A file, and what is raised when it is its turn.
type OpenVideo = (PlaylistItem, Stop);

impl<'a> FolderPlayer<'a> {
    pub fn new(
        whole: &'a SourcePlan,
        source: &'a SourceContext,
        entries: &[PlaylistItem],
        recordings: &'a Recordings,
    ) -> Self {
        let bytes = [entries.iter().map(|entry| entry.bytes).sum(), 0];
        let decoders = DecoderPool::new(whole, source);
        // What is left of `max_frames` is known only when the file before has ended.
        let may_overlap =
            whole.delivery == Pacing::Every && !whole.serial && whole.max_frames.is_none();
        let width = if may_overlap { decoders.appetite() } else { 1 };
        let plan = SourcePlan { repeat: false, files: Vec::new(), ..whole.clone() };
        Self {
            whole,
            plan,
            source,
            bytes,
            decoders,
            width,
            playing: Ahead::new("file", width),
            recordings,
            cut_short: None,
            last: None,
        }
    }

    /// Whether the source has been stopped, or has reached its `max_frames`.
    pub fn is_over(&self) -> bool {
        self.source.stop.is_raised() || self.plan.max_frames == Some(0)
    }

    pub fn play(&mut self, list: Playlist) -> Result<()> {
        // The files that still play must end before the player can.
        catch_panic("a folder", || self.play_all(list)).inspect_err(|_| self.source.stop.raise())
    }

    fn play_all(&mut self, Playlist { entries, cameras, others, .. }: Playlist) -> Result<()> {
        let (mut entries, mut open) = (entries.into_iter(), VecDeque::<OpenVideo>::new());
        loop {
            while open.len() < self.width
                && open.iter().skip(1).map(|(entry, _)| entry.bytes).sum::<u64>() < BYTES_AHEAD
                && let Some(entry) = entries.next().filter(|_| !self.is_over())
            {
                open.push_back(self.open(entry)?);
                if open.len() == 1 {
                    self.begin(&open[0], &cameras)?;
                }
            }
            let Some((first, _)) = open.pop_front() else { return Ok(()) };
            self.close(first, &others)?;
            if let Some(next) = open.front().filter(|_| !self.is_over()) {
                self.begin(next, &cameras)?;
            }
        }
    }

    /// Gives a file its start and its turn, as all before it have ended.
    fn begin(&self, (entry, turn): &OpenVideo, cameras: &Cameras) -> Result<()> {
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
        turn.raise();
        Ok(())
    }

    fn open(&mut self, entry: PlaylistItem) -> Result<OpenVideo> {
        let (source, path) = (self.source, entry.recording.path.clone());
        (self.plan.address, self.plan.subject) = (Address::File(entry.path.clone()), path.clone());
        self.plan.step_ms = self.recordings.rate.step_ms(&self.plan).context(&path)?;
        let scale = (!self.whole.repeat).then(|| self.bytes[0] as f64 / entry.bytes as f64);
        let plan = SourcePlan { scale, ..self.plan.clone() };
        self.plan.gate = None;
        let (context, turn) = (marking(&entry, source, None), source.stop.child());
        let ticket = self.decoders.ticket(Some(turn.clone()));
        self.playing.add(move || Ok(video::run(&plan, &context, Some(ticket))))?;
        Ok((entry, turn))
    }

    /// Waits for a file's end.
    fn close(&mut self, entry: PlaylistItem, others: &Others) -> Result<()> {
        let (played, outcome) =
            self.playing.take().ok_or_else(|| Error::failure("it was not played"))??;
        let (frames, length_ms) = (played.frames, entry.length_ms(played));
        self.plan.max_frames = self.plan.max_frames.map(|most| most.saturating_sub(frames));
        let is_damaged = outcome.is_err() || played.is_damaged;
        let is_cut_short = outcome.is_err() || is_damaged && is_truncated(&entry, length_ms);
        self.cut_short = is_cut_short.then(|| entry.clone());
        entry.end(played, outcome.is_ok() && !self.is_over(), others)?;
        outcome.unwrap_or_else(|error| pass_over(self.source, &entry.path, &error));
        if let Some((length_ms, &start)) = length_ms.zip(entry.recording.start.get()) {
            // The files so far are taken for typical.
            self.bytes[1] += entry.bytes;
            let all = (start.frame + frames) as f64 * self.bytes[0] as f64 / self.bytes[1] as f64;
            self.source.stats.status().expected_frames =
                self.whole.expected_frames(Some(all as u64));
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
