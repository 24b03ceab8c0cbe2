//! An output that cannot be written, as on a full disk, while the counting goes on.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::base::error::{Error, Result};
use crate::base::sync::lock;

/// How long an output rests after a failure.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// One output's failures. Clones share them.
#[derive(Clone, Default)]
pub struct Outage(Arc<Mutex<Failures>>);

#[derive(Default)]
struct Failures {
    first: Option<Error>,
    /// The last one and its time, unless something has been written since.
    current: Option<(Error, Instant)>,
}

impl Outage {
    /// Something was left out.
    pub fn begin(&self, error: Error) {
        let mut failures = lock(&self.0);
        if failures.current.is_none() {
            log::warn!("{error}; what cannot be written is left out");
        }
        failures.first.get_or_insert_with(|| error.clone());
        failures.current = Some((error, Instant::now()));
    }

    /// Writing works again.
    pub fn end(&self, subject: impl std::fmt::Display) {
        if lock(&self.0).current.take().is_some() {
            log::info!("{subject} can be written again");
        }
    }

    pub fn is_on(&self) -> bool {
        lock(&self.0).current.is_some()
    }

    /// Whether it is too soon for another try.
    pub fn is_resting(&self) -> bool {
        lock(&self.0).current.as_ref().is_some_and(|(_, time)| time.elapsed() < RETRY_AFTER)
    }

    /// For [`Sink::problem`](super::Sink::problem).
    pub fn problem(&self) -> Option<String> {
        lock(&self.0).current.as_ref().map(|(error, _)| error.to_string())
    }

    /// Fails if anything was ever left out.
    pub fn outcome(&self) -> Result<()> {
        lock(&self.0).first.clone().map_or(Ok(()), Err)
    }
}
