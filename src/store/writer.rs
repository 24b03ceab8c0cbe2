//! Commits on a thread of its own, as a slow disk must not hold a camera up.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::file;
use super::rows::{self, Row};
use crate::base::error::{Context, Error, Result};
use crate::base::report::Counts;
use crate::base::sync::{Stop, join, lock, spawn};
use crate::config::Config;

/// How long to wait at a time for another program's write, or for the end of a source's namesake.
const PATIENCE: Duration = Duration::from_secs(5);

/// Rows with their sources' names, which are committed together.
pub type Rows = Vec<(Arc<str>, Row)>;

/// A store that is open for a run. Clones share it.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    connection: Mutex<Connection>,
    /// The sources whose last rows are yet to be committed.
    running: Mutex<HashSet<String>>,
    committed: Condvar,
}

impl Store {
    /// Creates the config's store if need be, and closes the stays that the last run left open.
    pub fn open(config: &Config) -> Result<Option<Self>> {
        let Some(path) = &config.store else { return Ok(None) };
        let connection = file::write(path).with_context(|| cannot_write(path))?;
        let ready = rows::close_stays(&connection, None).and(connection.busy_timeout(PATIENCE));
        ready.map_err(|error| failed(path, error))?;
        let (running, committed) = Default::default();
        let (path, connection) = (path.to_owned(), Mutex::new(connection));
        Ok(Some(Self(Arc::new(Shared { path, connection, running, committed }))))
    }

    /// Before a source's first frame. An earlier source of that name is written to its end first.
    pub fn begin(&self, source: &str) -> Result<()> {
        let Shared { path, connection, running, committed } = &*self.0;
        let is_running = |running: &mut HashSet<String>| running.contains(source);
        drop(committed.wait_timeout_while(lock(running), PATIENCE, is_running));
        lock(running).insert(source.to_owned());
        rows::close_stays(&lock(connection), Some(source)).map_err(|error| failed(path, error))
    }

    /// All that is committed of the totals of the lines and zones of `source`.
    pub fn totals(&self, source: &str) -> Result<Counts> {
        rows::totals(&lock(&self.0.connection), source).context(self.0.path.display())
    }

    pub fn writer(&self) -> Result<Writer> {
        let ((queue, queued), closing) = (crossbeam_channel::bounded(1), Stop::default());
        let (shared, is_closing) = (self.0.clone(), closing.clone());
        let thread = spawn("store", move || shared.write(&queued, &is_closing))?;
        Ok(Writer { queue, closing, thread })
    }
}

impl Shared {
    fn write(&self, queued: &Receiver<Rows>, closing: &Stop) -> Result<()> {
        for rows in queued {
            let mut has_warned = false;
            while let Err(error) = self.commit(&rows) {
                let is_busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
                if !is_busy || closing.is_raised() {
                    return Err(failed(&self.path, error));
                } else if !std::mem::replace(&mut has_warned, true) {
                    let path = self.path.display();
                    log::warn!("another program has locked {path}; events wait until it lets go");
                }
            }
            for (source, _) in rows.iter().filter(|(_, row)| matches!(row, Row::End)) {
                lock(&self.running).remove(&**source);
                self.committed.notify_all();
            }
        }
        // One plain file again, which can be read where its folder cannot be written. If somebody
        // is reading it now, it stays as it is.
        let connection = lock(&self.connection);
        let _ = connection.busy_timeout(Duration::ZERO);
        let _ = connection.execute_batch("PRAGMA journal_mode = DELETE");
        Ok(())
    }

    fn commit(&self, rows: &Rows) -> rusqlite::Result<()> {
        let mut connection = lock(&self.connection);
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        rows.iter().try_for_each(|(source, row)| row.write(source, &transaction))?;
        transaction.commit()
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn failed(path: &Path, error: rusqlite::Error) -> Error {
    Error::failure(format!("{}: {error}; what it held before is kept", cannot_write(path)))
}

/// The way to the thread that commits.
pub struct Writer {
    queue: Sender<Rows>,
    closing: Stop,
    thread: JoinHandle<Result<()>>,
}

impl Writer {
    /// Whether [`Self::commit`] would wait.
    pub fn is_busy(&self) -> bool {
        self.queue.is_full()
    }

    /// Whether it has failed, which [`Self::finish`] then explains.
    pub fn has_failed(&self) -> bool {
        self.thread.is_finished()
    }

    /// All of `rows` are stored, or none.
    pub fn commit(&self, rows: Rows) {
        let _ = self.queue.send(rows);
    }

    pub fn finish(self, last: Rows) -> Result<()> {
        self.closing.raise();
        self.commit(last);
        drop(self.queue);
        join(self.thread)
    }
}
