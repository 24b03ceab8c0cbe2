//! A camera that gives one picture for each request.

use std::time::{Duration, Instant};

use gst::prelude::*;

use super::{Attempt, VideoPlayer};
use crate::base::sync::lock;
use crate::source::bus::{self, BusEvent, Cause, Fault};
use crate::source::decode::pixels::Decoded;
use crate::source::decode::still;

const DEFAULT_FPS: f64 = 5.0;

impl VideoPlayer<'_> {
    /// Takes the `first` picture of a snapshot URL, which was asked for at `start`, and a camera's
    /// further ones. It is lost only when no request has succeeded for the time-out.
    pub fn poll(&mut self, first: Vec<u8>, start: Instant) -> Attempt {
        let interval = Duration::from_secs_f64(1.0 / self.plan.mode.fps.unwrap_or(DEFAULT_FPS));
        let (mut answer, mut due, mut frames) = (Ok(first), start, 0);
        let mut last_frame = Instant::now();
        let origin = last_frame;
        loop {
            match answer.and_then(|bytes| decode(&bytes)) {
                _ if self.feed.is_over() => return Attempt::of(Ok(()), frames),
                Ok(mut picture) => {
                    if frames == 0 {
                        self.report_running(None, Some(1));
                    }
                    picture.showing.time = origin.elapsed().try_into().ok();
                    self.feed.accept(picture);
                    self.feed.serve();
                    (frames, last_frame) = (frames + 1, Instant::now());
                }
                Err(fault)
                    if frames == 0
                        || fault.cause == Cause::Login
                        || last_frame.elapsed() > self.plan.timeout + interval =>
                {
                    return Attempt::of(Err(fault), frames);
                }
                Err(fault) if fault.cause == Cause::Data => {
                    self.report_damage(format!("a snapshot was skipped: {}", self.words(&fault)));
                }
                Err(_) => {}
            }
            due = (due + interval).max(Instant::now());
            if self.plan.reconnects {
                self.wait(None, Some(due));
            }
            if !self.plan.reconnects || self.feed.is_over() {
                return Attempt::of(Ok(()), frames);
            }
            answer = self.request();
        }
    }

    /// Asks for one picture, and gives up after the time-out.
    fn request(&self) -> Result<Vec<u8>, Fault> {
        let input = self.open()?;
        let events = bus::events(&input.pipeline);
        let started = input.pipeline.set_state(gst::State::Playing);
        started.map_err(|_| Fault::new(Cause::Access, "cannot be opened"))?;
        let event = self.wait(Some(&events), Some(Instant::now() + self.plan.timeout));
        let picture = lock(&input.snapshot).take();
        match (event, picture) {
            (Some(BusEvent::Failed(fault)), _) => Err(fault),
            (_, Some(picture)) => Ok(picture),
            _ => Err(Fault::new(Cause::Access, "stalled: no picture came in time")),
        }
    }
}

/// The pixels that the same bytes give as a file.
fn decode(bytes: &[u8]) -> Result<Decoded, Fault> {
    match still::decode(bytes) {
        Ok(picture) if picture.is_damaged => {
            Err(Fault::new(Cause::Data, "the picture is truncated"))
        }
        picture => picture.map_err(|error| Fault::new(Cause::Data, error)),
    }
}
