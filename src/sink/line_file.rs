//! A file that is created at its first flush and gets only whole lines, so that it can be read while
//! it grows, after a kill and after a full disk.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::outage::Outage;
use super::paths::{self, cannot_write, is_stdout};
use super::plan::OutputPlan;
use super::room::Room;
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::sync::Stop;

/// Pending lines are written once they pass this size, and at every tick.
const BATCH_BYTES: usize = 64 << 10;

pub struct LineFile {
    path: PathBuf,
    /// It is empty once it has been written.
    heading: &'static str,
    /// A frame has come for it.
    started: bool,
    /// What an earlier run wrote there is kept.
    pub is_ongoing: bool,
    /// A failure goes to the `outage`, and is no error.
    pub retries: bool,
    file: Option<File>,
    pub pending: Vec<u8>,
    room: Room,
    pub outage: Outage,
    stop: Stop,
}

impl LineFile {
    pub fn new(path: &Path, heading: &'static str, plan: &OutputPlan) -> Self {
        let (started, is_ongoing, retries, file, pending, outage) = Default::default();
        let (path, room, stop) = (path.to_owned(), plan.disks.for_others(), plan.stop.clone());
        Self { path, heading, started, is_ongoing, retries, file, pending, room, outage, stop }
    }

    /// A frame's lines have been added to those `pending`.
    pub fn end_frame(&mut self, at_once: bool) -> Result<()> {
        let first = !std::mem::replace(&mut self.started, true);
        if first || at_once || self.pending.len() >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn tick(&mut self) -> Result<()> {
        if self.pending.is_empty() { Ok(()) } else { self.flush() }
    }

    /// What was left out before is the `outage`'s to tell.
    pub fn finish(&mut self) -> Result<()> {
        if self.started || !self.path.exists() {
            return self.flush();
        }
        if files::destination(&self.path).is_file() {
            log::warn!("no results, so {} was left as it was", self.path.display());
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let written = (!self.outage.is_resting()).then(|| self.write_pending());
        let is_progress = !self.pending.is_empty();
        self.pending.clear();
        let name = if is_stdout(&self.path) { Path::new("stdout") } else { &self.path };
        match written.map(|written| written.with_context(|| cannot_write(name))) {
            Some(Ok(())) if is_progress => self.outage.end(name.display()),
            Some(Err(error)) if self.retries => self.outage.begin(error),
            Some(Err(error)) => return Err(error),
            _ => {}
        }
        Ok(())
    }

    fn write_pending(&mut self) -> Result<()> {
        let written = if is_stdout(&self.path) {
            let mut stdout = files::stdout();
            let text = [self.heading.as_bytes(), &self.pending].concat();
            stdout.write_all(&text).and_then(|()| stdout.flush())
        } else {
            if self.is_ongoing {
                self.room.check(&self.path, self.outage.is_on())?;
            }
            self.write_to_file()
        };
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.stop.raise(),
            other => other.map_err(Error::failure)?,
        }
        self.heading = "";
        Ok(())
    }

    fn write_to_file(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(open(&self.path, self.is_ongoing)?),
        };
        let start = file.stream_position();
        let heading = if matches!(start, Ok(1..)) { "" } else { self.heading };
        let written =
            file.write_all(heading.as_bytes()).and_then(|()| file.write_all(&self.pending));
        if let Some(start) =
            start.ok().filter(|_| written.is_err() && files::is_own_file(&self.path))
        {
            file.set_len(start)?;
            file.seek(SeekFrom::Start(start))?;
            if start == 0 {
                files::discard(&self.path);
                self.file = None;
            }
        }
        written
    }
}

fn open(path: &Path, keeps_earlier: bool) -> io::Result<File> {
    paths::create_parent(path)?;
    if !keeps_earlier || paths::set_aside(path).is_ok() {
        return files::create(path);
    }
    // It is mounted by itself, or its folder is not ours. A power cut may have left half a line.
    let (mut file, mut last) = (files::append(path)?, [0]);
    let length = file.seek(SeekFrom::End(0))?;
    File::open(path)?.read_exact_at(&mut last, length.saturating_sub(1))?;
    if last != *b"\n" {
        writeln!(file)?;
    }
    Ok(file)
}
