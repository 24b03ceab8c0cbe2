//! Places CUDA events on the host's clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::driver::{Event, Gpu, Stream};
use crate::base::error::Result;

/// Event times are `f32` milliseconds, which lose microseconds after a few seconds.
const RENEW_AFTER: Duration = Duration::from_secs(2);

/// An event, and the instant at which it passed.
pub struct Anchor {
    event: Event,
    instant: Instant,
}

impl Anchor {
    /// When `event`, which is timed and later than this anchor, passed.
    pub fn instant_of(&self, event: &Event) -> Result<Instant> {
        Ok(self.instant
            + Duration::from_secs_f32(event.milliseconds_since(&self.event)?.max(0.0) / 1e3))
    }
}

/// Hands out recent anchors.
pub struct EventClock {
    gpu: Arc<Gpu>,
    stream: Stream,
    latest: Option<Arc<Anchor>>,
}

impl EventClock {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self { gpu: gpu.clone(), stream: Stream::new(gpu)?, latest: None })
    }

    pub fn anchor(&mut self) -> Result<Arc<Anchor>> {
        if let Some(anchor) =
            self.latest.as_ref().filter(|anchor| anchor.instant.elapsed() < RENEW_AFTER)
        {
            return Ok(anchor.clone());
        }
        let event = Event::new(&self.gpu, true)?;
        self.stream.record(&event)?;
        // The stream is otherwise empty, so this takes microseconds; a sleep would blur the instant.
        super::wait::spin_until(|| event.has_passed())?;
        Ok(self.latest.insert(Arc::new(Anchor { event, instant: Instant::now() })).clone())
    }
}
