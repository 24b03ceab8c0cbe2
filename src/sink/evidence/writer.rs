//! A thread that writes files whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use crossbeam_channel::Sender;

use super::names::UNFINISHED;
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::sync::{catch_panic, join, spawn};
use crate::sink::paths::{cannot_write, create_parent};

/// How many files may wait. Each holds a frame, or shares in a source's packets.
const QUEUED_FILES: usize = 64;

type Fill = Box<dyn FnOnce(File) -> Result<()> + Send>;

/// A file that cannot be written is warned of and fails the run at its end, not at once: a full
/// disk must not stop the alerts themselves.
pub struct Writer {
    queue: Sender<(PathBuf, Fill)>,
    thread: JoinHandle<Result<()>>,
    refused: Result<()>,
}

impl Writer {
    /// `written` hears of each file that is in place.
    pub fn start(name: &'static str, written: Sender<PathBuf>) -> Result<Self> {
        let (queue, queued) = crossbeam_channel::bounded::<(PathBuf, Fill)>(QUEUED_FILES);
        let write = move |(path, fill): (PathBuf, Fill)| {
            let outcome = catch_panic(name, || write_whole(&path, fill));
            outcome
                .with_context(|| cannot_write(&path))
                .inspect_err(|error| log::warn!("{error}"))?;
            let _ = written.send(path);
            Ok(())
        };
        let thread = spawn(name, move || queued.iter().map(write).fold(Ok(()), Result::and))?;
        Ok(Self { queue, thread, refused: Ok(()) })
    }

    /// Has `fill` write the file. If too many wait, a recording waits too, and a camera loses it.
    pub fn write(
        &mut self,
        path: &str,
        is_live: bool,
        fill: impl FnOnce(File) -> Result<()> + Send + 'static,
    ) {
        if is_live && self.queue.is_full() {
            let error = Error::failure(format!(
                "{path} is left out, as {QUEUED_FILES} files are waiting to be written; give the \
                 alert a longer cooldown_seconds"
            ));
            log::warn!("{error}");
            self.refused = Err(error);
        } else {
            let _ = self.queue.send((path.into(), Box::new(fill)));
        }
    }

    pub fn finish(self) -> Result<()> {
        drop(self.queue);
        join(self.thread).and(self.refused)
    }
}

fn write_whole(path: &Path, fill: Fill) -> Result<()> {
    let unfinished = path.with_added_extension(UNFINISHED);
    let file =
        create_parent(path).and_then(|()| files::create(&unfinished)).map_err(Error::failure)?;
    let written = (file.try_clone().map_err(Error::failure).and_then(fill)).and_then(|()| {
        file.sync_all().and_then(|()| fs::rename(&unfinished, path)).map_err(Error::failure)
    });
    written.inspect_err(|_| drop(fs::remove_file(&unfinished)))
}
