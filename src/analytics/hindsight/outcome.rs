//! What the rules make of one object: all that a table by period needs, without its path.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::walk::Deed;
use crate::base::report::{Attributes, Direction};

#[derive(Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// From its first detection to just after its last.
    pub seen: Range<i64>,
    /// It was still in view when the watching ended, or is so now.
    pub is_unfinished: bool,
    pub class: u32,
    pub label: Arc<str>,
    pub attributes: Attributes,
    /// In order of time.
    pub meetings: Vec<Meeting>,
    /// Those that were left out for want of an answer.
    pub(super) unknown: Vec<Meeting>,
    /// The classes that were found in it, if any rule asks who counts.
    pub(super) held: Vec<Arc<str>>,
}

/// What an object did at one line or zone.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Meeting {
    /// The line or zone, by its place in [`SourceRules::names`](super::SourceRules::names).
    pub rule: usize,
    pub deed: Deed,
    /// When it crossed, or entered and left. Both are times at which it was seen.
    pub from_ms: i64,
    pub to_ms: i64,
    /// A crossing's, if it was asked for, there is a ground, and it is sure enough.
    pub speed_kmh: Option<f32>,
}

impl Outcome {
    pub fn is_in(&self, time: &Range<i64>) -> bool {
        self.seen.start < time.end && self.seen.end > time.start
    }

    /// The events that a run would have given for a meeting, with their times. A zone's entry is `In`.
    pub fn events(&self, meeting: &Meeting) -> impl Iterator<Item = (Direction, i64)> + use<> {
        let exit = (Direction::Out, meeting.to_ms);
        let (first, exit) = match meeting.deed {
            Deed::Cross(direction) => (direction, None),
            Deed::Remain if self.is_unfinished => (Direction::In, None),
            Deed::Pass | Deed::Remain => (Direction::In, Some(exit)),
        };
        std::iter::once((first, meeting.from_ms)).chain(exit)
    }

    /// The first and the last of its meetings.
    pub fn movement(&self) -> Option<[&Meeting; 2]> {
        Some([self.meetings.first()?, self.meetings.iter().max_by_key(|it| it.to_ms)?])
    }
}
