//! The inference loop: batches whatever is ready, and polls for finished jobs.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use crate::backend::{Backend, Done, poll_interval};
use crate::error::Result;
use crate::frame::Staged;
use crate::telemetry::Heartbeat;

/// The longest that the loop sleeps, so that its heartbeat shows.
const IDLE: Duration = Duration::from_millis(500);

/// Runs until the sources have ended and every job is passed on, or until nobody takes the jobs.
///
/// It never waits for a batch to fill: frames pile up while the back end is full, so batches grow
/// with the load. Frames are taken in order of arrival, and each source has only its own slots to
/// queue, so none can starve another.
pub fn run(
    backend: &mut dyn Backend,
    frames: Receiver<Staged>,
    finished: Sender<Done>,
    heartbeat: &Heartbeat,
) -> Result<()> {
    let mut submitted = VecDeque::<Instant>::new();
    let mut sources_open = true;
    while sources_open || !submitted.is_empty() {
        heartbeat.beat();
        let room = if sources_open { backend.room() } else { 0 };
        if !submitted.is_empty()
            && let Some(done) = backend.poll(if room == 0 { IDLE } else { Duration::ZERO })?
        {
            submitted.pop_front();
            if finished.send(done).is_err() {
                break;
            }
        } else if room > 0 {
            let wait = submitted.front().map_or(IDLE, |oldest| poll_interval(oldest.elapsed()));
            match frames.recv_timeout(wait) {
                Ok(first) => {
                    backend.submit(
                        std::iter::once(first).chain(frames.try_iter()).take(room).collect(),
                    )?;
                    submitted.push_back(Instant::now());
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => sources_open = false,
            }
        }
    }
    Ok(())
}
