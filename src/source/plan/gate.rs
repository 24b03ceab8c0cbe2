//! Starts the clocks of the files that play in real time together.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_channel::select;

use crate::base::sync::Stop;

/// The gate opens anyway once no file has become ready for this long.
const PATIENCE: Duration = Duration::from_secs(5);

/// Holds the files' clocks until all are open, because opening a hardware decoder stalls the rest.
pub struct Gate {
    files: usize,
    arrived: AtomicUsize,
    open: Stop,
}

impl Gate {
    pub fn new(files: usize) -> Self {
        Self { files, arrived: AtomicUsize::new(0), open: Stop::default() }
    }

    /// Says that one file is ready or has failed. Returns its own fraction of a frame interval, so
    /// that the files do not all deliver at the same instant.
    pub fn arrive(&self) -> f64 {
        let place = self.arrived.fetch_add(1, Relaxed);
        if place + 1 >= self.files {
            self.open.raise();
        }
        (place % self.files) as f64 / self.files as f64
    }

    pub fn wait(&self, done: &Stop) {
        loop {
            let arrived = self.arrived.load(Relaxed);
            select! {
                recv(self.open.channel()) -> _ => return,
                recv(done.channel()) -> _ => return,
                default(PATIENCE) => if self.arrived.load(Relaxed) == arrived {
                    self.open.raise();
                },
            }
        }
    }
}
