//! Small tools for threads: a stop signal, and locking that outlives a panic.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

/// Asks a run to end: sources stop, and the later stages finish what they hold.
/// Clones share one signal.
#[derive(Debug, Clone)]
pub struct Stop {
    open: Arc<Mutex<Option<Sender<()>>>>,
    raised: Arc<AtomicBool>,
    closed: Receiver<()>,
}

impl Default for Stop {
    fn default() -> Self {
        let (open, closed) = crossbeam_channel::bounded(0);
        Self { open: Arc::new(Mutex::new(Some(open))), raised: Arc::default(), closed }
    }
}

impl Stop {
    /// Raises the signal. It cannot be lowered.
    pub fn raise(&self) {
        self.raised.store(true, Ordering::Release);
        lock(&self.open).take();
    }

    /// Raises the signal when the result is dropped, as it is on a panic too.
    #[must_use]
    pub fn raise_on_drop(&self) -> impl Drop + '_ {
        struct Guard<'a>(&'a Stop);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.raise();
            }
        }
        Guard(self)
    }

    /// Whether the signal was raised.
    pub fn is_raised(&self) -> bool {
        self.raised.load(Ordering::Acquire)
    }

    /// Sleeps for `time` or until the signal is raised, and says whether it was.
    pub fn wait(&self, time: Duration) -> bool {
        let _ = self.closed.recv_timeout(time);
        self.is_raised()
    }

    /// A channel that closes when the signal is raised, for `select!`.
    pub(crate) fn channel(&self) -> &Receiver<()> {
        &self.closed
    }
}

/// Locks `mutex` even if a holder panicked: that panic is reported where its thread is joined,
/// and a second one here would hide it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The message of a caught panic, if it had one.
pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> Option<&str> {
    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied())
}
