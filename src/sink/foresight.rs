//! With `blur`, holds a video's frames back, so that they also hide what the next ones show.

use std::collections::VecDeque;
use std::sync::Arc;

use super::message::Delivery;
use crate::frame::FORESIGHT_MS;

/// At most this many frames wait.
const HELD_FRAMES: usize = 64;

pub struct Foresight {
    is_on: bool,
    held: VecDeque<Arc<Delivery>>,
}

impl Foresight {
    /// Unless it `is_on`, every frame is due at once.
    pub fn new(is_on: bool) -> Self {
        Self { is_on, held: VecDeque::new() }
    }

    /// Takes a source's `next` frame, or its end, and gives those that have waited enough.
    pub fn due(&mut self, next: Option<Arc<Delivery>>) -> impl Iterator<Item = Arc<Delivery>> {
        let due = next.as_ref().filter(|_| self.is_on).map(|next| self.foresee(next));
        self.held.extend(next);
        self.held.drain(..due.unwrap_or(self.held.len()))
    }

    fn foresee(&mut self, Delivery { report, .. }: &Delivery) -> usize {
        let too_many = usize::from(self.held.len() >= HELD_FRAMES);
        if !report.is_inferred() {
            return too_many;
        }
        for earlier in &mut self.held {
            let frame = &mut Arc::make_mut(earlier).frame;
            *frame = frame.take().map(|frame| frame.foreseeing(&report.to_hide));
        }
        let until_ms = report.pts_ms - FORESIGHT_MS;
        self.held.partition_point(|earlier| earlier.report.pts_ms <= until_ms).max(too_many)
    }
}
