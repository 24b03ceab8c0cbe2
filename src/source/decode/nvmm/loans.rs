//! Counts the surfaces that are being read in place, as their pool must outlive that.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::sync::lock;

/// Only a GPU that has hung keeps a surface for this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Clones share the count.
#[derive(Clone, Default)]
pub struct Loans(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    out: usize,
    is_closed: bool,
}

/// Ends when dropped.
pub struct Loan(Loans);

impl Loans {
    pub fn lend(&self) -> Result<Loan> {
        let mut state = lock(&self.0.0);
        if state.is_closed {
            return Err(Error::failure("the source is closing"));
        }
        state.out += 1;
        Ok(Loan(self.clone()))
    }

    pub fn count(&self) -> usize {
        lock(&self.0.0).out
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.0.0).is_closed
    }

    /// Until every surface is back.
    pub fn wait(&self) {
        drop(self.0.1.wait_timeout_while(lock(&self.0.0), PATIENCE, |state| state.out > 0));
    }

    /// Lends no more, and waits.
    pub fn close(&self) {
        lock(&self.0.0).is_closed = true;
        self.wait();
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let (state, returned) = &*self.0.0;
        lock(state).out -= 1;
        returned.notify_all();
    }
}
