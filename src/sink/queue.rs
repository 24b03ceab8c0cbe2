//! The queue in front of every output's thread.
//!
//! When it is full, a recording waits, and so loses nothing. A camera waits only for as long as the
//! output allows. After that its items are left out at once, until there is room again.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};

pub const TICK: Duration = Duration::from_millis(250);

/// The sending end. Dropping it closes the queue.
pub struct Queue<T> {
    items: Sender<T>,
    /// Tells that an item was taken, and closes when no thread takes any more.
    taken: Receiver<()>,
    depth: usize,
    is_overflowing: AtomicBool,
}

/// Yields the items in order, and `None` at every [`TICK`]. Clones share the items out.
pub struct Queued<T> {
    items: Receiver<T>,
    taken: Sender<()>,
    next_tick: Option<Instant>,
}

/// A queue that is full with `depth` items.
pub fn queue<T>(depth: usize) -> (Queue<T>, Queued<T>) {
    let ((sender, items), (taken, receiver)) = (unbounded(), bounded(1));
    let queue = Queue { items: sender, taken: receiver, depth, is_overflowing: false.into() };
    (queue, Queued { items, taken, next_tick: None })
}

impl<T> Queue<T> {
    /// Waits for room, until `gives_up` says so of the time waited. Says whether there is some.
    pub fn wait(&self, gives_up: impl Fn(Duration) -> bool) -> bool {
        let mut since = None;
        while self.items.len() >= self.depth {
            if gives_up(since.get_or_insert_with(Instant::now).elapsed()) {
                return false;
            }
            if self.taken.recv_timeout(TICK) == Err(RecvTimeoutError::Disconnected) {
                break;
            }
        }
        true
    }

    /// Whether there is room within a camera's `patience`. A recording has `None`.
    pub fn admits(&self, patience: Option<Duration>) -> bool {
        let Some(patience) = patience else { return self.wait(|_| false) };
        let has_room = self.wait(|waited| waited >= patience || self.is_overflowing());
        self.is_overflowing.store(!has_room, Relaxed);
        has_room
    }

    /// Whether a camera's last item was refused.
    pub fn is_overflowing(&self) -> bool {
        self.is_overflowing.load(Relaxed)
    }

    /// How many items wait.
    pub fn waiting(&self) -> usize {
        self.items.len()
    }

    /// Never waits. A thread that takes no more has failed, and reports that itself.
    pub fn push(&self, item: T) {
        let _ = self.items.send(item);
    }
}

impl<T> Iterator for Queued<T> {
    type Item = Option<T>;

    fn next(&mut self) -> Option<Option<T>> {
        let due = *self.next_tick.get_or_insert_with(|| Instant::now() + TICK);
        match (Instant::now() < due).then(|| self.items.recv_deadline(due)) {
            Some(Ok(item)) => {
                let _ = self.taken.try_send(());
                return Some(Some(item));
            }
            Some(Err(RecvTimeoutError::Disconnected)) => return None,
            _ => self.next_tick = None,
        }
        Some(None)
    }
}

impl<T> Clone for Queued<T> {
    fn clone(&self) -> Self {
        Self { items: self.items.clone(), taken: self.taken.clone(), next_tick: None }
    }
}
