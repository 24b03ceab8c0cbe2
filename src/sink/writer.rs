//! Threads that make small files, each whole or not at all.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::outage::Outage;
use super::paths::{cannot_write, create_parent};
use super::queue::{Queue, Queued, queue};
use super::room::Room;
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::sync::{catch_panic, cores, join, lock, spawn};

/// Ends the name of a file that is still being written.
pub const UNFINISHED: &str = "part";

/// How many threads serve files that take long to encode, and may be written in any order.
pub fn encoding_threads() -> usize {
    cores().min(8)
}

/// Makes the file at the path that it is given.
type MakeFile = Box<dyn FnOnce(&Path) -> Result<()> + Send>;

/// A file that cannot be written is left out, and the `outage` tells of it.
pub struct FileWriter {
    queue: Queue<(PathBuf, MakeFile)>,
    threads: Vec<JoinHandle<()>>,
    pub outage: Outage,
}

impl FileWriter {
    /// `depth` files may wait for its `threads`.
    pub fn start(name: &'static str, threads: usize, depth: usize, room: &Room) -> Result<Self> {
        let ((queue, queued), outage) = (queue(depth), Outage::default());
        let failed = Arc::new(Mutex::new(None));
        let start = |_| {
            let (queued, room) = (queued.clone(), room.clone());
            let (outage, failed) = (outage.clone(), failed.clone());
            spawn(name, move || write_all(name, queued, &room, &outage, &failed))
        };
        let threads = (0..threads).map(start).collect::<Result<_>>()?;
        Ok(Self { queue, threads, outage })
    }

    /// Has `job` make the file. False if it is left out, as a camera's `patience` ran out.
    pub fn write(
        &self,
        path: PathBuf,
        patience: Option<Duration>,
        job: impl FnOnce(&Path) -> Result<()> + Send + 'static,
    ) -> bool {
        self.queue.admits(patience).then(|| self.queue.push((path, Box::new(job)))).is_some()
    }

    pub fn finish(self) -> Result<()> {
        drop(self.queue);
        self.threads.into_iter().for_each(join);
        self.outage.outcome()
    }
}

/// `failed` is the last file of any of the threads, if it could not be written.
fn write_all(
    name: &str,
    queued: Queued<(PathBuf, MakeFile)>,
    room: &Room,
    outage: &Outage,
    failed: &Mutex<Option<PathBuf>>,
) {
    for next in queued {
        if let Some((path, job)) = next {
            let written = room.check(&path, false).and_then(|()| catch_panic(name, || job(&path)));
            let written = written.with_context(|| cannot_write(&path));
            *lock(failed) = written.map_err(|error| outage.begin(error)).err().map(|()| path);
        } else if outage.is_on() && !outage.is_resting() {
            // The next file may be days away, and the health check must not wait for it.
            let mut failed = lock(failed);
            failed.take_if(|path| is_writable(path, room));
            failed.is_none().then(|| outage.end(name));
        }
    }
}

fn is_writable(path: &Path, room: &Room) -> bool {
    let trial = || tempfile::tempfile_in(path.with_file_name(""))?.write_all(&[0; 8192]);
    room.check(path, true).is_ok() && create_parent(path).and_then(|()| trial()).is_ok()
}

/// Puts what `fill` writes at `path` in one step.
pub fn write_whole(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    files::spare_store(path)?;
    let unfinished = path.with_added_extension(UNFINISHED);
    let mut file =
        create_parent(path).and_then(|()| files::create(&unfinished)).map_err(Error::failure)?;
    let written =
        fill(&mut file).and_then(|()| fs::rename(&unfinished, path).map_err(Error::failure));
    written.inspect_err(|_| drop(fs::remove_file(&unfinished)))
}

pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    write_whole(path, |file| file.write_all(bytes).map_err(Error::failure))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sink::queue::TICK;
    use crate::sink::room::Disks;

    #[test]
    fn an_outage_lasts_until_the_failed_file_could_be_written_whichever_thread_looks() {
        let folder = tempfile::tempdir().unwrap();
        let obstacle = folder.path().join("in-the-way");
        fs::write(&obstacle, "").unwrap();
        let writer = FileWriter::start("files", 4, 4, &Disks::new(None, []).for_others()).unwrap();
        let wait_until = |is_on| {
            while writer.outage.is_on() != is_on {
                std::thread::sleep(Duration::from_millis(10));
            }
        };
        writer.write(obstacle.join("a.jpg"), None, |path| write_bytes(path, b"a"));
        wait_until(true);
        while writer.outage.is_resting() {
            std::thread::sleep(TICK);
        }
        std::thread::sleep(2 * TICK);
        assert!(writer.outage.is_on());
        fs::remove_file(&obstacle).unwrap();
        wait_until(false);
        assert!(writer.finish().unwrap_err().to_string().contains("a.jpg"));
    }
}
