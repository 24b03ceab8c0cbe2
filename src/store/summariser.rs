//! Keeps a store's summaries up to date during a run, on a thread of its own. They only save time, so
//! nothing that goes wrong here ends the run.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::report::{Summary, summarise};
use super::run::StoreState;
use crate::base::error::{Context, Error, Result};
use crate::base::sync::{Stop, catch_panic, join, lock, spawn};

/// By then the run's rules are in the store.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_secs(600);
/// About so much is written at a time, which is all that events ever wait for.
const COMMIT_BYTES: usize = 1 << 20;

pub(super) struct Summariser {
    thread: JoinHandle<()>,
    ending: Stop,
    quit: Stop,
}

impl Summariser {
    /// It does no more once the run's `stop` is raised.
    pub fn start(store: Arc<StoreState>, stop: &Stop) -> Result<Self> {
        let (ending, quit) = (Stop::default(), stop.child());
        let signals = (ending.clone(), quit.clone());
        let thread = spawn("store summaries", move || {
            let ((ending, quit), mut pause, mut is_last) = (signals, FIRST_PAUSE, false);
            while !is_last {
                (is_last, pause) = (ending.wait(pause), PAUSE);
                if let Err(error) = catch_panic("summaries", || catch_up(&store, &quit)) {
                    log::debug!("{} lacks summaries: {error}", store.path.display());
                }
            }
        })?;
        Ok(Self { thread, ending, quit })
    }

    /// If the run's rows `are_committed`, it adds what is missing first.
    pub fn finish(self, are_committed: bool) {
        if !are_committed {
            self.quit.raise();
        }
        self.ending.raise();
        join(self.thread);
    }
}

fn catch_up(store: &StoreState, quit: &Stop) -> Result<()> {
    let is_in_place = lock(&store.file).as_ref().is_some_and(|file| file.is_in_place());
    if quit.is_raised() || !is_in_place || lock(&store.pending).locked_since.is_some() {
        return Ok(());
    }
    let (mut made, mut bytes, mut written) = (Vec::new(), 0, Ok(()));
    summarise(&store.path, |summary| {
        bytes += summary.outcomes.len();
        made.push(summary);
        if bytes >= COMMIT_BYTES {
            (written, bytes) = (write(store, &std::mem::take(&mut made)), 0);
        }
        match written.is_err() || quit.is_raised() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    })?;
    written.and_then(|()| if made.is_empty() { Ok(()) } else { write(store, &made) })
}

fn write(store: &StoreState, summaries: &[Summary]) -> Result<()> {
    let mut file = lock(&store.file);
    let file = file.as_mut().filter(|file| file.is_in_place());
    let written = file.ok_or_else(|| Error::failure("it is gone"))?.write().and_then(|store| {
        summaries.iter().try_for_each(|summary| summary.write(&store))?;
        store.commit()
    });
    written.context("cannot write")
}
