//! Which of a source's recordings are played, in what order, and from where.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::error::Error;
use crate::base::recording::Recording;
use crate::source::clock::Clock;
use crate::store::History;

/// How much of what the store covers is tracked again, so that whoever is under way at the point of
/// resuming is counted as in an unbroken run.
const LEAD_IN_MS: i64 = 30_000;

/// A recording that is yet to be played.
pub struct Entry {
    pub path: PathBuf,
    pub bytes: u64,
    /// Its place among all of its folder's files.
    pub number: usize,
    /// When it began. Without, it follows the one before.
    pub stamp: Option<Range<i64>>,
    pub recording: Arc<Recording>,
    /// How much of its start is left out.
    pub from_ms: i64,
}

/// What a source's recordings have in common.
pub struct Recordings<'a> {
    pub clock: Option<&'a Clock>,
    pub history: Option<History>,
    /// How far back an alert can look, which the lead-in must cover too.
    pub alerts_ms: i64,
}

impl Recordings<'_> {
    /// The source's `start_time`, if that is a time.
    pub fn start_ms(&self) -> Option<i64> {
        if let Some(&Clock::Start(time)) = self.clock { Some(time) } else { None }
    }

    /// A stamp and the contents of `path` tell it from other recordings; without a stamp, `label`
    /// and the contents do.
    pub fn entry(&self, path: &Path, label: &str, stamp: Option<Range<i64>>) -> Entry {
        let label = stamp.as_ref().map_or(label.to_owned(), |stamp| stamp.start.to_string());
        let recording = Recording {
            path: path.display().to_string(),
            has_clock: self.clock.is_some(),
            stored: self.history.as_ref().map(|history| history.of(&label, path, stamp.is_some())),
            ..Recording::default()
        };
        let (bytes, recording) = (path.metadata().map_or(0, |file| file.len()), recording.into());
        Entry { path: path.to_owned(), bytes, number: 0, stamp, recording, from_ms: 0 }
    }

    /// The `files` of `folder` in order of time, or else as they are. A later `pass` follows on from
    /// the one before. Those that lack a time are added to `undated` instead.
    pub fn in_folder(
        &self,
        folder: &Path,
        files: &[PathBuf],
        pass: u64,
        undated: &mut Vec<(PathBuf, Error)>,
    ) -> Vec<Entry> {
        let start = self.start_ms();
        let clock = self.clock.filter(|_| start.is_none());
        let mut stamped = Vec::from_iter(files.iter().filter_map(|file| {
            let stamp = clock.map(|clock| clock.stamp(file)).transpose();
            Some((stamp.map_err(|error| undated.push((file.clone(), error))).ok()?, file))
        }));
        stamped.sort_by_key(|(stamp, _)| stamp.as_ref().map(|stamp| stamp.start));
        let mut entries = Vec::<Entry>::new();
        for (stamp, file) in stamped {
            let name = file.strip_prefix(folder).unwrap_or(file).display();
            let label = format!("{} {pass} {name}", start.unwrap_or(0));
            let entry = self.entry(file, &label, stamp.filter(|_| pass == 0));
            let is_copied = |last: &&Entry| {
                last.stamp.is_some() && (&last.stamp, last.bytes) == (&entry.stamp, entry.bytes)
            };
            match entries.last().filter(is_copied) {
                Some(last) => log::warn!(
                    "{}: left out, as it has the time and the size of {}",
                    file.display(),
                    last.path.display()
                ),
                None => entries.push(Entry { number: entries.len(), ..entry }),
            }
        }
        entries
    }
}

impl Entry {
    /// When it began, if an earlier run has stored some of it.
    pub fn stored_start(&self) -> Option<i64> {
        self.recording.stored.as_ref()?.start_ms
    }

    /// When it began, as far as that is known before it is played.
    pub fn known_start(&self) -> Option<i64> {
        self.stored_start().or(self.stamp.as_ref().map(|stamp| stamp.start))
    }

    /// Whether `resume` leaves all of it out.
    pub fn is_done(&self) -> bool {
        self.covered().is_some_and(|(_, is_done)| is_done)
    }

    /// How much of its start `resume` leaves out, and whether that is all of it.
    fn covered(&self) -> Option<(i64, bool)> {
        let (stored, start) = (self.recording.stored.as_ref()?, self.known_start()?);
        let covered = stored.coverage.first_missing(start, stored.resumed.as_ref()?) - start;
        let length = stored.length_ms.filter(|&length| length <= covered);
        Some((length.unwrap_or(covered), length.is_some()))
    }
}

/// With `resume`, keeps only what the store lacks and what leads into that.
pub fn leave_out_covered(entries: Vec<Entry>, alerts_ms: i64) -> Vec<Entry> {
    let mut wanted_ms = 0;
    let mut kept = Vec::from_iter(entries.into_iter().rev().filter_map(|entry| {
        let (covered_ms, is_done) = entry.covered().unwrap_or_default();
        let lead_in_ms = if is_done { wanted_ms } else { LEAD_IN_MS + alerts_ms };
        wanted_ms = (lead_in_ms - covered_ms).max(0);
        (lead_in_ms > 0).then(|| Entry { from_ms: (covered_ms - lead_in_ms).max(0), ..entry })
    }));
    kept.reverse();
    kept
}
