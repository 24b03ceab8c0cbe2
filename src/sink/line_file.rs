//! A file that is created at its first flush and gets only whole lines, so that it can be read while
//! it grows, after a kill and after a full disk.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::SourceInfo;
use super::outage::Outage;
use super::paths::{self, cannot_write, is_stdout};
use super::room::Room;
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::report::FrameReport;
use crate::base::sync::Stop;
use crate::config::Config;

/// Pending lines are written once they pass this size, and at every tick.
const BATCH_BYTES: usize = 64 << 10;

type Formatter = fn(&FrameReport, &mut Vec<u8>) -> io::Result<()>;

pub struct LineFile {
    path: PathBuf,
    format: Formatter,
    /// A frame has come for it.
    started: bool,
    /// What an earlier run wrote there is kept.
    is_ongoing: bool,
    /// Whether the run has more to do than to write this, and so goes on when that fails.
    goes_on: bool,
    file: Option<File>,
    pending: Vec<u8>,
    room: Room,
    pub outage: Outage,
    stop: Stop,
}

impl LineFile {
    pub fn new(path: &Path, format: Formatter, config: &Config, stop: &Stop) -> Self {
        let Config { store, mqtt, serve, alerts, .. } = config;
        Self {
            path: path.to_owned(),
            format,
            started: false,
            is_ongoing: false,
            goes_on: store.is_some() || mqtt.is_some() || serve.is_some() || !alerts.is_empty(),
            file: None,
            pending: Vec::new(),
            room: Room::for_others(config),
            outage: Outage::default(),
            stop: stop.clone(),
        }
    }

    /// The results of `source` will come here.
    pub fn expect(&mut self, source: &SourceInfo) {
        self.is_ongoing |= source.targets.is_ongoing;
        // It may be the video that fills the disk.
        self.goes_on |= source.live && source.targets.save.is_some();
    }

    pub fn write(&mut self, report: &FrameReport, at_once: bool) -> Result<()> {
        (self.format)(report, &mut self.pending).with_context(|| cannot_write(&self.path))?;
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
            Some(Err(error)) if self.goes_on => self.outage.begin(error),
            Some(Err(error)) => return Err(error),
            _ => {}
        }
        Ok(())
    }

    fn write_pending(&mut self) -> Result<()> {
        let written = if is_stdout(&self.path) {
            let mut stdout = files::stdout();
            stdout.write_all(&self.pending).and_then(|()| stdout.flush())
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
        Ok(())
    }

    fn write_to_file(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(open(&self.path, self.is_ongoing)?),
        };
        let start = file.stream_position();
        let written = file.write_all(&self.pending);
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
