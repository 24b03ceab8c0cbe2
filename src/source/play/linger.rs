//! Closing a hardware decoder stalls all others for some tens of milliseconds. Recordings that
//! started together end nearly together, so each waits a moment for the rest before it closes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::base::sync::Stop;

const LONGEST: Duration = Duration::from_millis(400);
const STEP: Duration = Duration::from_millis(10);

/// For the whole process, as the stall is.
static PLAYING: AtomicUsize = AtomicUsize::new(0);

/// Counts one recording as being decoded.
pub struct Playing(());

impl Playing {
    pub fn begin() -> Self {
        PLAYING.fetch_add(1, Relaxed);
        Self(())
    }

    /// Waits until no other recording is being decoded, for a moment at most.
    pub fn linger(self, stop: &Stop) {
        drop(self);
        let start = Instant::now();
        while !stop.wait(STEP) && PLAYING.load(Relaxed) > 0 && start.elapsed() < LONGEST {}
    }
}

impl Drop for Playing {
    fn drop(&mut self) {
        PLAYING.fetch_sub(1, Relaxed);
    }
}
