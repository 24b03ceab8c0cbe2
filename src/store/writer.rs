//! Commits on a thread of its own, as a slow disk must not hold a camera up.

use std::mem::take;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::file;
use super::held::HeldFile;
use super::letters::write_letters;
use super::rows::{Dating, Retime, Row, Rows};
use super::run::{Store, StoreState, Uncommitted};
use super::summariser::Summariser;
use crate::base::clock;
use crate::base::error::{Context, Error, Result};
use crate::base::sync::{Stop, catch_panic, join, lock, spawn};

/// How often the file and the clock are looked at, and a locked store is tried again.
const TICK: Duration = Duration::from_millis(250);
/// A shorter lock is no problem.
const LOCKED_AFTER: Duration = Duration::from_secs(2);
/// With this many rows waiting for a lock, the run ends rather than lose any.
const MAX_WAITING: usize = 200_000;
/// How long the end of an interrupted run waits for a lock.
const LAST_CALL: Duration = Duration::from_secs(5);

/// The way to the thread that commits, which ends with the last clone.
#[derive(Clone)]
pub struct Writer(Arc<WriterThread>);

struct WriterThread {
    shared: Arc<StoreState>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    /// `stop` is the run's.
    pub fn start(Store(shared): &Store, retime: Retime, stop: &Stop) -> Result<Self> {
        let mut committer = Committer { shared: shared.clone(), retime, steps_ms: None };
        committer.commit()?;
        let (stop, summariser) = (stop.clone(), Summariser::start(shared.clone(), stop)?);
        let thread = Some(spawn("store", move || committer.run(&stop, summariser))?);
        Ok(Self(Arc::new(WriterThread { shared: shared.clone(), thread })))
    }

    /// Whether earlier rows are still waiting.
    pub fn is_busy(&self) -> bool {
        !lock(&self.0.shared.pending).rows.is_empty()
    }

    /// Waits until it is not busy. A camera waits for the disk, but for no other program.
    pub fn wait(&self, has_camera: bool) {
        let StoreState { pending, changed, .. } = &*self.0.shared;
        drop(changed.wait_while(lock(pending), |it| {
            !(it.rows.is_empty() || it.failure.is_some() || has_camera && it.locked_since.is_some())
        }));
    }

    /// Whether another file has taken the store's place since this was last asked.
    pub fn was_replaced(&self) -> bool {
        take(&mut lock(&self.0.shared.pending).is_replaced)
    }

    /// All of `rows` are stored, or none.
    pub fn commit(&self, rows: Rows) {
        let mut pending = lock(&self.0.shared.pending);
        for (source, _) in rows.iter().filter(|(_, row)| matches!(row, Row::End)) {
            pending.running.remove(&**source);
        }
        pending.rows.extend(rows);
        self.0.shared.changed.notify_all();
    }

    /// A sentence that says why events are not being stored, if they are not.
    pub fn problem(&self) -> Option<String> {
        let time = lock(&self.0.shared.pending).locked_since?.elapsed();
        (time > LOCKED_AFTER).then(|| {
            format!("Events wait: another program has locked the store for {} s", time.as_secs())
        })
    }

    /// Why it has stopped committing, if it has.
    pub fn check(&self) -> Result<()> {
        lock(&self.0.shared.pending).failure.clone().map_or(Ok(()), Err)
    }

    /// The last clone waits until everything is committed.
    pub fn finish(self) -> Result<()> {
        let shared = self.0.shared.clone();
        drop(self);
        lock(&shared.pending).failure.clone().map_or(Ok(()), Err)
    }
}

impl Drop for WriterThread {
    fn drop(&mut self) {
        lock(&self.shared.pending).is_closing = true;
        self.shared.changed.notify_all();
        self.thread.take().map(join);
    }
}

struct Committer {
    shared: Arc<StoreState>,
    retime: Retime,
    /// The clock's steps at the file's last commit.
    steps_ms: Option<i64>,
}

impl Committer {
    fn run(mut self, stop: &Stop, summariser: Summariser) {
        let shared = self.shared.clone();
        let StoreState { file, pending, changed, .. } = &*shared;
        let committed = catch_panic("the store", || self.keep_committing(stop));
        summariser.finish(committed.is_ok());
        if let Err(error) = committed {
            lock(pending).failure = Some(error);
            changed.notify_all();
            drop(changed.wait_while(lock(pending), |pending| !pending.is_closing));
            self.rescue();
        }
        if let Some(file) = lock(file).take() {
            file.close();
        }
    }

    fn keep_committing(&mut self, stop: &Stop) -> Result<()> {
        let shared = self.shared.clone();
        let StoreState { path, pending, changed, .. } = &*shared;
        let (mut closing_since, mut has_warned) = (None, false);
        loop {
            let is_idle = |it: &mut Uncommitted| {
                it.locked_since.is_some() || it.rows.is_empty() && !it.is_closing
            };
            drop(changed.wait_timeout_while(lock(pending), TICK, is_idle));
            let is_closing = lock(pending).is_closing;
            self.commit()?;
            let pending = lock(pending);
            let Some(locked_since) = pending.locked_since else {
                if is_closing {
                    return Ok(());
                } else if take(&mut has_warned) {
                    log::info!("{} is free again, and has the events that waited", path.display());
                }
                continue;
            };
            if locked_since.elapsed() > LOCKED_AFTER && !std::mem::replace(&mut has_warned, true) {
                let path = path.display();
                log::warn!("another program has locked {path}; events wait until it lets go");
            }
            let patience = if stop.is_raised() { LAST_CALL } else { file::PATIENCE };
            if pending.rows.len() + pending.letters.len() > MAX_WAITING
                || is_closing && closing_since.get_or_insert_with(Instant::now).elapsed() > patience
            {
                return Err(self.failed("another program keeps it locked"));
            }
        }
    }

    /// Commits what is pending to the file that is at the store's path, unless that is locked.
    fn commit(&mut self) -> Result<()> {
        let shared = self.shared.clone();
        let StoreState { path, file, pending, changed, .. } = &*shared;
        let mut file = lock(file);
        if let Some(gone) = file.take_if(|file| !file.is_in_place()) {
            gone.abandon();
            (self.steps_ms, lock(pending).is_replaced) = (None, true);
            log::warn!(
                "{} was deleted, moved or replaced; events go on to a store of that name",
                path.display()
            );
            // Whoever is putting another file there gets a moment to finish.
            std::thread::sleep(2 * TICK);
        }
        let file = match &mut *file {
            Some(file) => file,
            none => none.insert(HeldFile::open(path).with_context(|| file::cannot_write(path))?),
        };
        let written = self.write(file);
        let mut pending = lock(pending);
        changed.notify_all();
        match written {
            Ok(()) => pending.locked_since = None,
            Err(error) if file::is_locked(&error) => {
                pending.locked_since.get_or_insert_with(Instant::now);
            }
            Err(error) => return Err(self.failed(error)),
        }
        Ok(())
    }

    /// What cannot be written stays pending.
    fn write(&mut self, file: &mut HeldFile) -> rusqlite::Result<()> {
        let StoreState { clock: run, pending, changed, .. } = &*self.shared;
        let dating = Dating { steps_ms: clock::steps(), retime: self.retime };
        let is_empty =
            |pending: &Uncommitted| pending.rows.is_empty() && pending.letters.is_empty();
        if self.steps_ms == Some(dating.steps_ms) && is_empty(&lock(pending)) {
            return Ok(());
        }
        let store = file.write()?;
        let taken =
            |pending: &mut Uncommitted| (take(&mut pending.rows), take(&mut pending.letters));
        let (mut rows, mut letters) = taken(&mut lock(pending));
        changed.notify_all();
        let written = (run.take_over(&store, dating))
            .and_then(|()| {
                rows.iter().try_for_each(|(source, row)| row.write(source, &store, dating))
            })
            .and_then(|()| write_letters(&letters, &store, dating.steps_ms))
            .and_then(|()| store.commit());
        if written.is_ok() {
            self.steps_ms = Some(dating.steps_ms);
        } else {
            let pending = &mut *lock(pending);
            rows.append(&mut pending.rows);
            letters.append(&mut pending.letters);
            (pending.rows, pending.letters) = (rows, letters);
        }
        written
    }

    /// A recording can be played again. A camera's events that the store cannot take get another.
    fn rescue(&mut self) {
        let is_live = |row: &Row| match row {
            Row::Event(event) => event.place.is_none(),
            Row::Object(update) => update.object.place.is_none(),
            _ => false,
        };
        if !lock(&self.shared.pending).rows.iter().any(|(_, row)| is_live(row)) {
            return;
        }
        let other = self.shared.path.with_extension(format!("{}.db", self.shared.clock.run));
        let written = HeldFile::open(&other).and_then(|mut file| {
            let written = self.write(&mut file).map_err(Error::failure);
            file.close();
            written.inspect_err(|_| drop(std::fs::remove_file(&other)))
        });
        let [path, other] = [&self.shared.path, &other].map(|path| path.display());
        match written {
            Ok(()) => log::warn!("the events that {path} lacks are in {other}; report over both"),
            Err(error) => log::warn!("the last events are lost: cannot write {other}: {error}"),
        }
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        let subject = file::cannot_write(&self.shared.path);
        Error::failure(format!("{subject}: {cause}; what it held before is kept"))
    }
}
