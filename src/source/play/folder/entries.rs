//! Which of a source's recordings are played, in what order, and from where.

use std::cell::LazyCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cameras::{Cameras, Video};
use super::chapters;
use super::rate::RawRate;
use crate::base::error::{Context, Result};
use crate::base::recording::Recording;
use crate::source::clock::{self, Clock};
use crate::source::play::feed::Played;
use crate::store::History;
use crate::store::identity::{Kind, Listed, Listing, OnDisk, Others};

/// How much of what the store covers is tracked again, so that whoever is under way at the point of
/// resuming is counted as in an unbroken run.
const LEAD_IN_MS: i64 = 30_000;

/// A recording that is yet to be played.
#[derive(Clone)]
pub struct PlaylistItem {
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
    /// How far back an alert or an open stay reaches, which the lead-in must cover too.
    pub look_back_ms: i64,
    pub rate: RawRate,
    pub is_tracking: bool,
}

/// One pass through a folder.
pub struct Playlist {
    pub entries: Vec<PlaylistItem>,
    pub cameras: Cameras,
    pub others: Others,
    /// The files that lack a time, and so are not played.
    pub undated: Vec<PathBuf>,
}

impl Recordings<'_> {
    /// The source's `start_time`, if that is a time.
    pub fn start_ms(&self) -> Option<i64> {
        if let Some(&Clock::Start(time)) = self.clock { Some(time) } else { None }
    }

    /// An entry for each file of `listing`, and what else the store has of the source. Results
    /// name a file as it is `shown`, or else by its path.
    pub fn entries(
        &self,
        listing: Listing,
        shown: Option<&Path>,
    ) -> Result<(Vec<PlaylistItem>, Others)> {
        let known = self.history.as_ref().map(|history| history.recognise(&listing));
        let (stored, others) = known.transpose()?.unwrap_or_default();
        let mut stored = stored.into_iter();
        let entries = listing.files.into_iter().enumerate().map(|(number, file)| {
            let Listed { path, stamp, .. } = file;
            let recording = Arc::new(Recording {
                path: shown.unwrap_or(path).display().to_string(),
                has_clock: self.clock.is_some(),
                is_in_folder: shown.is_none(),
                stored: stored.next(),
                ..Recording::default()
            });
            let bytes = path.metadata().map_or(0, |file| file.len());
            PlaylistItem { path: path.to_owned(), bytes, number, stamp, recording, from_ms: 0 }
        });
        Ok((entries.collect(), others))
    }

    /// The `files` of `folder` in order of time, or else of recording. A later `pass` follows on
    /// from the one before.
    pub fn in_folder(&self, folder: &Path, files: &[PathBuf], pass: u64) -> Result<Playlist> {
        let start_ms = self.start_ms();
        let clock = self.clock.filter(|_| start_ms.is_none());
        let (stamped, undated) = stamp_all(clock, &chapters::in_order(files))?;
        let mut files = Vec::<Stamped>::new();
        for (stamp, file) in stamped {
            let mut together = files.iter().rev().take_while(|it| stamp.is_some() && it.0 == stamp);
            match together.find(|(_, other)| OnDisk::are_copies([other, file])) {
                Some((_, other)) => {
                    let [file, other] = [file, other].map(Path::display);
                    log::warn!("{file}: left out, as it is a copy of {other}");
                }
                None => files.push((stamp, file)),
            }
        }
        let videos = Vec::from_iter(files.iter().map(|(stamp, file)| Video {
            name: file.strip_prefix(folder).unwrap_or(file),
            stamp: stamp.clone(),
            time: clock.and_then(|clock| clock.place_in_name(file)),
        }));
        let cameras = Cameras::new(&videos, self.clock.is_some() || self.is_tracking)?;
        let listed = files.iter().zip(&videos).map(|((stamp, path), video)| Listed {
            path,
            stamp: stamp.clone().filter(|_| pass == 0),
            label: Listed::label_in_folder(start_ms.unwrap_or(0), pass, video.name.display()),
        });
        let kind = if pass == 0 { Kind::Videos } else { Kind::Loop };
        let listing = Listing { kind, files: listed.collect(), folder, start_ms };
        let (entries, others) = self.entries(listing, None)?;
        Ok(Playlist { entries, cameras, others, undated })
    }
}

pub type Stamped<'a> = (Option<Range<i64>>, &'a Path);

/// `files` in order of time, and those that lack one.
pub fn stamp_all<'a>(
    clock: Option<&Clock>,
    files: &[&'a Path],
) -> Result<(Vec<Stamped<'a>>, Vec<PathBuf>)> {
    let written = LazyCell::new(|| {
        let mut all = Vec::from_iter(files.iter().filter_map(|file| clock::modified(file)));
        all.sort_unstable();
        all
    });
    let (mut stamped, mut undated) = (Vec::new(), Vec::new());
    for &file in files {
        let stamp = clock.map(|clock| clock.stamp(file, &|| &written).context(file.display()));
        match stamp.transpose()? {
            Some(None) => undated.push(file.to_owned()),
            stamp => stamped.push((stamp.flatten(), file)),
        }
    }
    stamped.sort_by_key(|(stamp, _)| stamp.as_ref().map(|stamp| stamp.start));
    Ok((stamped, undated))
}

impl PlaylistItem {
    /// When it began, if an earlier run has stored some of it.
    pub fn stored_start(&self) -> Option<i64> {
        self.recording.stored.as_ref()?.start_ms
    }

    /// When it began, as far as that is known before it is played.
    pub fn known_start(&self) -> Option<i64> {
        self.stored_start().or(self.stamp.as_ref().map(|stamp| stamp.start))
    }

    /// How much of it has been `played`, if a frame has.
    pub fn length_ms(&self, played: Played) -> Option<f64> {
        Some((played.end_ms - self.recording.first_ms.get()?).max(0.0))
    }

    /// Checks that it overlaps none of the store's `others`, and tells the store its length if it
    /// `is_whole`.
    pub fn end(&self, played: Played, is_whole: bool, others: &Others) -> Result<()> {
        let Some((start, length_ms)) = self.recording.start.get().zip(self.length_ms(played))
        else {
            return Ok(());
        };
        others.check(&self.path, start.time_ms..start.time_ms + length_ms.round() as i64)?;
        if is_whole && length_ms > 0.0 {
            self.recording.length_ms.get_or_init(|| length_ms.round() as i64);
        }
        Ok(())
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
pub fn leave_out_covered(entries: Vec<PlaylistItem>, look_back_ms: i64) -> Vec<PlaylistItem> {
    let mut wanted_ms = 0;
    let mut kept = Vec::from_iter(entries.into_iter().rev().filter_map(|entry| {
        let (covered_ms, is_done) = entry.covered().unwrap_or_default();
        let lead_in_ms = if is_done { wanted_ms } else { LEAD_IN_MS + look_back_ms };
        wanted_ms = (lead_in_ms - covered_ms).max(0);
        (lead_in_ms > 0)
            .then(|| PlaylistItem { from_ms: (covered_ms - lead_in_ms).max(0), ..entry })
    }));
    kept.reverse();
    kept
}
