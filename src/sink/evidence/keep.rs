//! Deletes the snapshots and clips that are over `keep_days` and `keep_gib`.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::names::{UNFINISHED, files_under, is_ours};
use crate::config::Config;

const TICK: Duration = Duration::from_secs(1);
/// Other runs and people change the folder too.
const LOOK_EVERY: Duration = Duration::from_secs(60);
/// An unfinished file that has not been touched for this long was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// Our files in the folder.
pub struct Keeper {
    folder: PathBuf,
    longest: Option<Duration>,
    most_bytes: Option<u64>,
    /// When each was written, its path and its size.
    files: BTreeSet<(SystemTime, PathBuf, u64)>,
    bytes: u64,
    has_warned: bool,
}

impl Keeper {
    pub fn new(folder: &Path, config: &Config) -> Self {
        Self {
            folder: folder.to_owned(),
            longest: config.keep_days.map(|days| Duration::from_secs_f64(days * 86_400.0)),
            most_bytes: config.keep_gib.map(|gib| (gib * f64::from(1 << 30)) as u64),
            files: BTreeSet::new(),
            bytes: 0,
            has_warned: false,
        }
    }

    /// Keeps the limits until `written`, which names each new file, closes.
    pub fn run(mut self, written: &Receiver<PathBuf>) {
        self.look();
        let mut looked = Instant::now();
        while self.longest.is_some() || self.most_bytes.is_some() {
            self.prune();
            match written.recv_timeout(TICK) {
                Ok(path) => self.note(path),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if looked.elapsed() > LOOK_EVERY {
                self.look();
                looked = Instant::now();
            }
        }
    }

    fn look(&mut self) {
        (self.files, self.bytes) = Default::default();
        for path in files_under(&self.folder) {
            if is_ours(&path) {
                self.note(path);
            } else if path.extension() == Some(UNFINISHED.as_ref())
                && is_ours(&path.with_extension(""))
                && written_at(&path).is_some_and(|(time, _)| is_older(time, ABANDONED_AFTER))
            {
                self.delete(&path);
            }
        }
    }

    fn note(&mut self, path: PathBuf) {
        if let Some((time, size)) = written_at(&path)
            && self.files.insert((time, path, size))
        {
            self.bytes += size;
        }
    }

    fn prune(&mut self) {
        while let Some(&(time, ..)) = self.files.first()
            && (self.longest.is_some_and(|longest| is_older(time, longest))
                || self.most_bytes.is_some_and(|most| self.bytes > most))
            && let Some((_, path, size)) = self.files.pop_first()
        {
            self.bytes -= size;
            // A recording that is run again writes its files again.
            if written_at(&path) == Some((time, size)) {
                self.delete(&path);
            }
        }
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
fn written_at(path: &Path) -> Option<(SystemTime, u64)> {
    let facts = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    Some((facts.modified().ok()?, facts.len()))
}

fn is_older(time: SystemTime, age: Duration) -> bool {
    time.elapsed().is_ok_and(|elapsed| elapsed > age)
}
