//! A camera that gives one picture for each request.

use std::time::Duration;

use crossbeam_channel::Receiver;
use gst::prelude::*;

use super::bus::{self, Cause, Event, Fault};
use super::images;
use super::input::Input;
use super::pixels::Decoded;
use super::plan::Plan;
use crate::sync::lock;

const DEFAULT_FPS: f64 = 5.0;

/// The time from one request to the next.
pub(super) fn interval(plan: &Plan) -> Duration {
    Duration::from_secs_f64(1.0 / plan.wish.fps.unwrap_or(DEFAULT_FPS))
}

/// The pixels that the same bytes give as a file.
pub(super) fn decode(bytes: &[u8]) -> Result<Decoded, Fault> {
    match images::decode(bytes) {
        Ok(picture) if picture.is_damaged() => {
            Err(Fault::new(Cause::Data, "the picture is truncated"))
        }
        picture => picture.map_err(|error| Fault::new(Cause::Data, error)),
    }
}

/// A request for a picture, which is given up when this is dropped.
pub(super) struct Request {
    pub events: Receiver<Event>,
    input: Input,
}

impl Request {
    pub fn start(input: Input) -> Result<Self, Fault> {
        let request = Self { events: bus::events(&input.pipeline), input };
        let started = request.input.pipeline.set_state(gst::State::Playing);
        started.map(|_| request).map_err(|_| Fault::new(Cause::Access, "cannot be opened"))
    }

    /// The picture, given the request's first event if there was one in time.
    pub fn answer(self, event: Option<Event>) -> Result<Vec<u8>, Fault> {
        let picture = lock(&self.input.snapshot).take();
        match (event, picture) {
            (Some(Event::Failed(fault)), _) => Err(fault),
            (_, Some(picture)) => Ok(picture),
            _ => Err(Fault::new(Cause::Access, "stalled: no picture came in time")),
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        let _ = self.input.pipeline.set_state(gst::State::Null);
    }
}
