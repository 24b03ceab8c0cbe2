//! A thread that writes files whole or not at all.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::keep::{News, Written};
use super::names::UNFINISHED;
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::sync::{catch_panic, join, spawn};
use crate::sink::outage::{Outage, RETRY_AFTER};
use crate::sink::paths::{cannot_write, create_parent};
use crate::sink::room::Room;

/// How many files may wait. Each holds a frame, or shares in a source's packets.
const QUEUED_FILES: usize = 64;

type Fill = Box<dyn FnOnce(File) -> Result<()> + Send>;

/// A file that cannot be written fails the run at its end, not at once: a full disk must not stop
/// the alerts themselves.
pub struct Writer {
    queue: Sender<(Written, Fill)>,
    thread: JoinHandle<()>,
    pub outage: Outage,
}

impl Writer {
    /// `news` hears of each file that is in place.
    pub fn start(name: &'static str, room: Room, news: Sender<News>) -> Result<Self> {
        let ((queue, queued), outage) =
            (crossbeam_channel::bounded(QUEUED_FILES), Outage::default());
        let shared = outage.clone();
        let thread = spawn(name, move || write_all(name, &queued, &room, &shared, &news))?;
        Ok(Self { queue, thread, outage })
    }

    /// Has `fill` write the file. If too many wait, a recording waits too, and a camera loses it.
    pub fn write(
        &mut self,
        file: Written,
        is_live: bool,
        fill: impl FnOnce(File) -> Result<()> + Send + 'static,
    ) {
        if is_live && self.queue.is_full() {
            self.outage.begin(Error::failure(format!(
                "{} is left out, as {QUEUED_FILES} files are waiting to be written (give the alert \
                 a longer cooldown_seconds)",
                file.path.display()
            )));
        } else {
            let _ = self.queue.send((file, Box::new(fill)));
        }
    }

    pub fn finish(self) -> Result<()> {
        drop(self.queue);
        join(self.thread);
        self.outage.outcome()
    }
}

fn write_all(
    name: &str,
    queued: &Receiver<(Written, Fill)>,
    room: &Room,
    outage: &Outage,
    news: &Sender<News>,
) {
    let mut failed: Option<PathBuf> = None;
    loop {
        match queued.recv_timeout(RETRY_AFTER) {
            Ok((file, fill)) => {
                let write = || catch_panic(name, || write_whole(&file.path, fill));
                let written = room.check(&file.path, false).and_then(|()| write());
                match written.with_context(|| cannot_write(&file.path)) {
                    Ok(()) => {
                        failed = None;
                        let _ = news.send(News::Written(file));
                    }
                    Err(error) => {
                        outage.begin(error);
                        failed = Some(file.path);
                    }
                }
            }
            // The next alert may be days away, and the health check must not wait for it.
            Err(RecvTimeoutError::Timeout) => _ = failed.take_if(|path| is_writable(path, room)),
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if failed.is_none() && queued.is_empty() {
            outage.end(name);
        }
    }
}

fn is_writable(path: &Path, room: &Room) -> bool {
    let trial = || tempfile::tempfile_in(path.with_file_name(""))?.write_all(&[0; 8192]);
    room.check(path, true).is_ok() && create_parent(path).and_then(|()| trial()).is_ok()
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
