//! Looks after the snapshots and clips of the run's own sources: it gives them their true times when
//! the clock is stepped, and deletes those that are over `keep_days` and `keep_gib`.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use jiff::Timestamp;

use super::names::{entries, is_ours, retime};
use crate::base::clock;
use crate::base::files::{self, redate};
use crate::sink::message::{Delivery, SourceInfo};
use crate::sink::writer::UNFINISHED;

const TICK: Duration = Duration::from_secs(1);
/// Other runs and people change the folder too.
const LOOK_EVERY: Duration = Duration::from_secs(60);
/// An unfinished file that has not been touched for this long was left by a crash.
const ABANDONED_AFTER_MS: i64 = 3_600_000;
/// A clock that was set and then jumps ahead may be put right again, so it waits this long for that.
const DOUBT: Duration = Duration::from_secs(3600);
/// How many of the run's files follow a step of the clock.
const MOST_REMEMBERED: usize = 100_000;

/// `keep_days` and `keep_gib`.
#[derive(Clone, Copy)]
pub struct Retention {
    pub days: Option<f64>,
    pub gib: Option<f64>,
}

pub enum Notice {
    /// The folder of a source that has joined the run.
    Folder(PathBuf),
    Written(EvidenceFile),
}

/// A file of this run.
pub struct EvidenceFile {
    pub path: PathBuf,
    /// When its alert came, as [`clock::steady`] has it.
    pub steady_ms: i64,
    /// Its name has the system's time, and not a recording's own.
    pub is_named_by_clock: bool,
}

impl EvidenceFile {
    /// The file at `path`, which an alert in `delivery` names.
    pub fn planned(path: &str, source: &SourceInfo, delivery: &Delivery) -> Self {
        let taken_ms =
            delivery.report.time.as_deref().filter(|_| source.live).and_then(clock::read);
        let steady_ms = clock::steady(taken_ms.unwrap_or_else(clock::now));
        Self { path: path.into(), steady_ms, is_named_by_clock: taken_ms.is_some() }
    }

    fn follow(&mut self, steps_ms: i64) {
        let time_ms = self.steady_ms + steps_ms;
        match self.is_named_by_clock {
            true => self.path = retime(&self.path.to_string_lossy(), time_ms).into(),
            false => redate(&self.path, time_ms),
        }
    }
}

/// Ordered from the oldest. What an unset clock dated was written since the last power cut.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Kept {
    is_undated: bool,
    time_ms: i64,
    path: PathBuf,
    bytes: u64,
}

#[derive(Default)]
pub struct Pruner {
    longest_ms: Option<i64>,
    most_bytes: Option<u64>,
    folders: BTreeSet<PathBuf>,
    files: BTreeSet<Kept>,
    bytes: u64,
    written: VecDeque<EvidenceFile>,
    /// The steps that `written` has followed.
    steps_ms: i64,
    doubted_since: Option<Instant>,
    has_warned: bool,
}

impl Pruner {
    pub fn new(limits: Retention) -> Self {
        Self {
            longest_ms: limits.days.map(|days| (days * 86_400e3) as i64),
            most_bytes: limits.gib.map(|gib| (gib * f64::from(1 << 30)) as u64),
            steps_ms: clock::steps(),
            ..Self::default()
        }
    }

    /// Works until `notices` closes.
    pub fn run(mut self, notices: &Receiver<Notice>) {
        let mut looked = Instant::now();
        loop {
            let next = notices.recv_timeout(TICK);
            // Read first, so that a step which comes after the look at the clock ages nothing.
            let now_ms = clock::now();
            let has_stepped = self.follow_clock(now_ms);
            if has_stepped || self.has_limits() && looked.elapsed() > LOOK_EVERY {
                (self.files, self.bytes, looked) = (BTreeSet::new(), 0, Instant::now());
                self.folders.clone().iter().for_each(|folder| self.look(folder));
            }
            match next {
                Ok(Notice::Folder(folder)) => {
                    self.look(&folder);
                    self.folders.insert(folder);
                }
                Ok(Notice::Written(file)) => self.add(file),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if !has_stepped {
                self.prune(now_ms);
            }
        }
    }

    fn has_limits(&self) -> bool {
        self.longest_ms.is_some() || self.most_bytes.is_some()
    }

    /// Says whether the clock was stepped.
    fn follow_clock(&mut self, now_ms: i64) -> bool {
        let step_ms = clock::steps() - self.steps_ms;
        if step_ms != 0 {
            self.steps_ms += step_ms;
            self.doubted_since =
                (step_ms > 0 && clock::is_set(now_ms - step_ms)).then(Instant::now);
            self.written.iter_mut().for_each(|file| file.follow(self.steps_ms));
        }
        step_ms != 0
    }

    fn add(&mut self, mut file: EvidenceFile) {
        // It may have been named between two steps that cancel out.
        if self.steps_ms != 0 || file.is_named_by_clock {
            file.follow(self.steps_ms);
        }
        self.note(file.path.clone());
        if self.written.len() == MOST_REMEMBERED {
            self.written.pop_front();
        }
        self.written.push_back(file);
    }

    fn look(&mut self, folder: &Path) {
        for path in entries(folder) {
            if path.extension() != Some(UNFINISHED.as_ref()) {
                self.note(path);
            } else if is_ours(&path.with_extension("")) && is_abandoned(&path) {
                self.delete(&path);
            }
        }
    }

    fn note(&mut self, path: PathBuf) {
        let facts = (self.has_limits() && is_ours(&path)).then(|| written_at(&path));
        let (Some((mut time_ms, bytes)), now_ms) = (facts.flatten(), clock::now()) else { return };
        // Its true time is lost, so its days count from when it is first seen by a clock that is set.
        if !clock::is_set(time_ms) && clock::is_set(now_ms) {
            redate(&path, now_ms);
            time_ms = now_ms;
        }
        if self.files.insert(Kept { is_undated: !clock::is_set(time_ms), time_ms, path, bytes }) {
            self.bytes += bytes;
        }
    }

    fn prune(&mut self, now_ms: i64) {
        while let Some(file) = self.next_to_go(now_ms).cloned() {
            self.files.remove(&file);
            self.bytes -= file.bytes;
            // A recording that is run again writes its files again.
            if written_at(&file.path) == Some((file.time_ms, file.bytes)) {
                self.delete(&file.path);
            }
        }
    }

    fn next_to_go(&self, now_ms: i64) -> Option<&Kept> {
        if self.most_bytes.is_some_and(|most| self.bytes > most) {
            return self.files.first();
        }
        let is_trusted = self.doubted_since.is_none_or(|since| since.elapsed() > DOUBT);
        let longest_ms = self.longest_ms.filter(|_| is_trusted)?;
        // Only a time of the same kind as the present says anything of an age.
        let at = |time_ms| Kept { is_undated: !clock::is_set(now_ms), time_ms, ..Kept::default() };
        self.files.range(at(i64::MIN)..at(now_ms.saturating_sub(longest_ms))).next()
    }

    fn delete(&mut self, path: &Path) {
        if let Err(error) = fs::remove_file(path)
            && error.kind() != ErrorKind::NotFound
            && !std::mem::replace(&mut self.has_warned, true)
        {
            log::warn!("cannot delete {}: {error}", path.display());
        }
    }
}

/// The time and size of a plain file. We make no links.
fn written_at(path: &Path) -> Option<(i64, u64)> {
    let facts = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    Some((Timestamp::try_from(facts.modified().ok()?).ok()?.as_millisecond(), facts.len()))
}

/// Whoever writes a file holds its lock, whatever the clock does meanwhile.
fn is_abandoned(path: &Path) -> bool {
    written_at(path).is_some_and(|(time_ms, _)| clock::now() - time_ms > ABANDONED_AFTER_MS)
        && File::open(path).and_then(|file| files::reserve(&file)).is_ok()
}
