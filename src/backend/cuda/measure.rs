//! Timing one step of the GPU's work with nothing else going on.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::CudaBackend;
use super::driver::Event;
use super::wait::spin_until;
use crate::backend::{Backend, Crop, Phase};
use crate::base::error::Result;

/// Rounds queued on a lane at once, so that the GPU never waits for the host.
const AHEAD: usize = 2;

/// A step, repeated.
pub struct Repeats {
    pub frames: u64,
    /// Until the GPU had finished the last.
    pub wall: Duration,
    /// The host's time inside the calls that queued them.
    pub enqueue: Duration,
}

impl CudaBackend {
    /// Repeats `phase` for about `time` on a lane for each of `batches`, which must be full ones.
    /// The back end must be idle, and is idle again afterwards.
    pub fn repeat(
        &mut self,
        phase: Phase,
        batches: Vec<Vec<Crop>>,
        time: Duration,
    ) -> Result<Repeats> {
        let batch = self.capacity().batch as u64;
        let _bound = self.machine.gpu.bind()?;
        let lanes = &mut self.lanes[..batches.len()];
        // One whole job on each lane is the warm-up, and leaves real data in every tensor.
        lanes.iter_mut().zip(batches).try_for_each(|(lane, crops)| lane.start(crops))?;
        lanes.iter().try_for_each(|lane| lane.drain())?;

        let event = |lane| Ok((lane, Event::new(&self.machine.gpu, false)?));
        let mut rounds = (0..lanes.len())
            .cycle()
            .take(AHEAD * lanes.len())
            .map(event)
            .collect::<Result<VecDeque<_>>>()?;
        let (start, mut frames, mut enqueue) = (Instant::now(), 0, Duration::ZERO);
        while let Some((lane, ended)) = rounds.pop_front() {
            // An event that was never recorded counts as passed.
            spin_until(|| ended.has_passed())?;
            if start.elapsed() < time {
                let queueing = Instant::now();
                lanes[lane].repeat(phase)?;
                enqueue += queueing.elapsed();
                lanes[lane].record_end(&ended)?;
                rounds.push_back((lane, ended));
                frames += batch;
            }
        }
        let wall = start.elapsed();
        lanes.iter_mut().try_for_each(|lane| lane.finish().map(drop))?;
        Ok(Repeats { frames, wall, enqueue })
    }
}
