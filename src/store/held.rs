//! The file that a run is writing, which people may delete, move or replace meanwhile.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::file;
use crate::base::error::{Error, Result};

/// Where SQLite's header has a 2 while the file has a write-ahead log.
const LOG_MARK: usize = 18;
/// Where it counts the changes of the schema. The count never falls, and starts anew in a backup.
const SCHEMA_COUNT: usize = 40;

pub(super) struct HeldFile {
    connection: Connection,
    /// Closed after the connection, as closing it gives up the process's locks.
    header: File,
    path: PathBuf,
    /// SQLite's log and its index, once there are any.
    logs: Vec<(PathBuf, Option<Inode>)>,
    /// What the header had when the log began.
    schema_count: Option<u32>,
}

type Inode = (u64, u64);

fn inode(facts: std::io::Result<fs::Metadata>) -> Option<Inode> {
    facts.ok().map(|facts| (facts.dev(), facts.ino()))
}

impl HeldFile {
    /// Creates the file if need be.
    pub fn open(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).map_err(Error::failure)?;
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Error::failure)?;
        let connection = file::create(&path)?;
        connection.set_prepared_statement_cache_capacity(64);
        let header = File::open(&path).map_err(Error::failure)?;
        Ok(Self { connection, header, path, logs: Vec::new(), schema_count: None })
    }

    /// As of one moment. `None` while the file is empty.
    pub fn read(&self) -> rusqlite::Result<Option<Transaction<'_>>> {
        self.connection.busy_timeout(file::PATIENCE)?;
        let snapshot = self.connection.unchecked_transaction()?;
        Ok(snapshot.table_exists(None, "events")?.then_some(snapshot))
    }

    /// Fails at once if another program has locked the file.
    pub fn write(&mut self) -> rusqlite::Result<Transaction<'_>> {
        self.connection.busy_timeout(Duration::ZERO)?;
        if self.logs.is_empty() {
            file::prepare(&self.connection)?;
            let real = self.path.canonicalize().unwrap_or(self.path.clone());
            let log = |suffix| {
                let mut log = real.clone();
                log.as_mut_os_string().push(suffix);
                (log.clone(), inode(log.metadata()))
            };
            self.logs = ["-wal", "-shm"].map(log).into();
            self.schema_count = self.logged_schema_count();
        }
        self.connection.transaction_with_behavior(TransactionBehavior::Immediate)
    }

    /// Whether what is written here would be found at its path.
    pub fn is_in_place(&self) -> bool {
        inode(self.path.metadata()) == inode(self.header.metadata())
            && self.logs.iter().all(|(log, ours)| inode(log.metadata()) == *ours)
            && !self.is_overwritten()
    }

    /// Whether other contents were copied over it, which its log does not fit.
    fn is_overwritten(&self) -> bool {
        self.logged_schema_count() < self.schema_count
    }

    /// `None` unless the header is that of a file with a log.
    fn logged_schema_count(&self) -> Option<u32> {
        let mut header = [0; SCHEMA_COUNT + 4];
        self.header.read_exact_at(&mut header, 0).ok().filter(|()| header[LOG_MARK] == 2)?;
        header.last_chunk().copied().map(u32::from_be_bytes)
    }

    /// Completes the file wherever it is now, and keeps its log from the one that takes its place.
    pub fn abandon(self) {
        let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        if !self.is_overwritten() {
            let _ = self.connection.busy_timeout(file::PATIENCE);
            let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        }
        for (log, _) in self.logs.iter().filter(|(log, ours)| inode(log.metadata()) == *ours) {
            let _ = fs::remove_file(log);
        }
    }

    /// Makes it one plain file again, which can be read where its folder cannot be written. If
    /// somebody is reading it now, it stays as it is.
    pub fn close(self) {
        let _ = self.connection.busy_timeout(Duration::ZERO);
        let _ = self.connection.execute_batch("PRAGMA journal_mode = DELETE");
    }
}
