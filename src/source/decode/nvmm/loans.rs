//! Counts the surfaces that are being read in place, as their pool must outlive that.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::sync::lock;

/// Only an engine's rebuild, or a GPU that has hung, keeps a surface for this long.
const PATIENCE: Duration = Duration::from_secs(5);

/// Clones share the count.
#[derive(Clone, Default)]
pub struct SurfaceLoans(Arc<(Mutex<LoanState>, Condvar)>);

#[derive(Default)]
struct LoanState {
    out: usize,
    is_closed: bool,
}

/// Ends when dropped.
pub struct SurfaceLoan(SurfaceLoans);

impl SurfaceLoans {
    pub fn lend(&self) -> Result<SurfaceLoan> {
        let mut state = lock(&self.0.0);
        if state.is_closed {
            return Err(Error::failure("the source is closing"));
        }
        state.out += 1;
        Ok(SurfaceLoan(self.clone()))
    }

    pub fn count(&self) -> usize {
        lock(&self.0.0).out
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.0.0).is_closed
    }

    /// Until every surface is back, however long that takes.
    pub fn wait(&self) {
        drop(self.0.1.wait_while(lock(&self.0.0), |state| state.out > 0));
    }

    /// Whether every surface is back soon.
    #[must_use]
    pub fn come_back(&self) -> bool {
        drop(self.0.1.wait_timeout_while(lock(&self.0.0), PATIENCE, |state| state.out > 0));
        self.count() == 0
    }

    /// Lends no more, and says whether every surface is back soon.
    #[must_use]
    pub fn close(&self) -> bool {
        lock(&self.0.0).is_closed = true;
        self.come_back()
    }
}

impl Drop for SurfaceLoan {
    fn drop(&mut self) {
        let (state, returned) = &*self.0.0;
        lock(state).out -= 1;
        returned.notify_all();
    }
}
