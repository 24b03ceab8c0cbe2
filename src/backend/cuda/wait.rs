//! Waiting for the GPU by asking it, with a limit.

use std::time::{Duration, Instant};

use crate::backend::poll_interval;
use crate::base::error::{Error, Result};

/// Work that takes longer means that the GPU has hung.
const DEADLINE: Duration = Duration::from_secs(60);

/// Fails if work queued at `start` should have ended long ago.
pub fn check_deadline(start: Instant) -> Result<()> {
    if start.elapsed() > DEADLINE {
        return Err(Error::failure(
            "the GPU has not finished a job in 60 s; check `dmesg` for a driver fault",
        ));
    }
    Ok(())
}

pub fn sleep_until(finished: impl FnMut() -> Result<bool>) -> Result<()> {
    until(finished, |age| std::thread::sleep(poll_interval(age)))
}

/// Burns a core, so it is only for measuring.
pub fn spin_until(finished: impl FnMut() -> Result<bool>) -> Result<()> {
    until(finished, |_| std::hint::spin_loop())
}

fn until(mut finished: impl FnMut() -> Result<bool>, pause: impl Fn(Duration)) -> Result<()> {
    let start = Instant::now();
    while !finished()? {
        check_deadline(start)?;
        pause(start.elapsed());
    }
    Ok(())
}
