//! A store that is open for a run. What is asked of it includes what is yet to be committed, so that
//! no source waits for another program's lock.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::cameras::CameraAddress;
use super::dating::RunClock;
use super::file;
use super::held::HeldFile;
use super::letters::{Letters, last_letter};
use super::rows::{self, Dating, Row, Rows};
use crate::base::error::{Context, Error, Result};
use crate::base::report::Counts;
use crate::base::sync::lock;

/// How long to wait for the last rows of a source's namesake.
const PATIENCE: Duration = Duration::from_secs(5);

/// Clones share it.
#[derive(Clone)]
pub struct Store(pub(super) Arc<StoreState>);

pub(super) struct StoreState {
    pub path: PathBuf,
    pub clock: RunClock,
    /// Held through a commit, and locked before `pending`. So whoever holds it finds each row in one
    /// of the two.
    pub file: Mutex<Option<HeldFile>>,
    pub pending: Mutex<Uncommitted>,
    pub changed: Condvar,
}

/// What is yet to be committed, and how that goes.
#[derive(Default)]
pub(super) struct Uncommitted {
    pub rows: Rows,
    pub letters: Letters,
    pub last_letter: i64,
    /// The sources whose last rows are yet to come.
    pub running: HashSet<String>,
    pub locked_since: Option<Instant>,
    /// Another file has taken the store's place.
    pub is_replaced: bool,
    pub is_closing: bool,
    pub failure: Option<Error>,
}

impl Store {
    pub(super) fn at(path: PathBuf) -> Result<Self> {
        let file = HeldFile::open(&path).with_context(|| file::cannot_write(&path))?;
        let (clock, file, (pending, changed)) =
            (RunClock::new(), Some(file).into(), Default::default());
        let store = Self(Arc::new(StoreState { path, clock, file, pending, changed }));
        let last_letter = store.read(last_letter)?;
        lock(&store.0.pending).last_letter = last_letter;
        Ok(store)
    }

    /// Before a source's first frame. An earlier source of that name gives its last rows first.
    pub fn begin(&self, source: &str) {
        let StoreState { pending, changed, .. } = &*self.0;
        let is_running = |pending: &mut Uncommitted| pending.running.contains(source);
        drop(changed.wait_timeout_while(lock(pending), PATIENCE, is_running));
        let mut pending = lock(pending);
        pending.running.insert(source.to_owned());
        pending.rows.push((source.into(), Row::Begin));
    }

    /// Notes where a camera that begins is found.
    pub fn note(&self, CameraAddress { source, digest, .. }: &CameraAddress) {
        lock(&self.0.pending).rows.push((source.as_str().into(), Row::Address(digest.clone())));
    }

    /// Has `row` written with the next commit.
    pub fn add(&self, source: Arc<str>, row: Row) {
        lock(&self.0.pending).rows.push((source, row));
    }

    /// The totals of the lines and zones of `source`.
    pub fn totals(&self, source: &str) -> Result<Counts> {
        self.read(|store| {
            let (draft, mut steps_ms) = (file::in_memory()?, None);
            if let Some(store) = store {
                rows::copy_state(store, &draft, source)?;
                steps_ms = self.0.clock.steps_in(store)?;
            }
            let pending = lock(&self.0.pending);
            let own = pending.rows.iter().filter(|(name, _)| **name == *source);
            for (_, row) in own.filter(|(_, row)| !matches!(row, Row::Object(_))) {
                row.write(source, &draft, Dating::by(steps_ms.unwrap_or(0)))?;
            }
            rows::totals(&draft, source)
        })
    }

    /// Shows `query` what is committed, if anything is. No commit is under way meanwhile.
    pub fn read<T>(
        &self,
        query: impl FnOnce(Option<&Connection>) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let file = lock(&self.0.file);
        let snapshot = file.as_ref().map_or(Ok(None), HeldFile::read);
        snapshot.and_then(|snapshot| query(snapshot.as_deref())).context(self.0.path.display())
    }
}
