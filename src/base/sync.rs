//! Small tools for threads: a stop signal, and what to do about a panic.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::error::{Context, Error, Result};

/// Asks a run to end: sources stop, and the later stages finish what they hold.
/// Clones share one signal.
#[derive(Debug, Clone)]
pub struct Stop {
    open: Arc<Mutex<Option<Sender<()>>>>,
    raised: Arc<AtomicBool>,
    closed: Receiver<()>,
    children: Arc<Mutex<Vec<Stop>>>,
}

impl Default for Stop {
    fn default() -> Self {
        let (open, closed) = crossbeam_channel::bounded(0);
        let open = Arc::new(Mutex::new(Some(open)));
        Self { open, raised: Arc::default(), closed, children: Arc::default() }
    }
}

impl Stop {
    /// Raises the signal. It cannot be lowered.
    pub fn raise(&self) {
        self.raised.store(true, Ordering::Release);
        lock(&self.open).take();
        lock(&self.children).drain(..).for_each(|child| child.raise());
    }

    /// A signal that is raised with this one, and can be raised alone.
    pub(crate) fn child(&self) -> Self {
        let (child, mut children) = (Self::default(), lock(&self.children));
        children.retain(|other| !other.is_raised());
        if self.is_raised() {
            child.raise()
        } else {
            children.push(child.clone())
        }
        child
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

/// Turns a panic in `work` into an error that names it as `what`.
pub(crate) fn catch_panic<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref().copied()).unwrap_or("no message");
        Err(Error::failure(format!("{what} panicked: {text}")))
    })
}

/// The cores that this process may use, within a container's limit.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Starts a thread whose name may be a user's text.
pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let thread = std::thread::Builder::new().name(name.escape_debug().to_string());
    thread.spawn(work).context("cannot start a thread")
}

/// Waits for a thread, and passes its panic on.
pub(crate) fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
