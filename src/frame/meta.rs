//! A frame's place in its source.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use super::Frame;
use crate::base::pool::Slot;
use crate::base::recording::Recording;

/// A frame as its source hands it over.
pub struct Staged {
    pub meta: FrameMeta,
    pub frame: Frame,
    /// Declared last, so that the frame's buffer is home before the source may need one again.
    pub slot: Slot,
}

/// What is known of a frame apart from its pixels. It travels on to the results.
#[derive(Clone)]
pub struct FrameMeta {
    /// Counts the source's decoded frames from 0, dropped ones too.
    pub frame: u64,
    /// How often the source has reconnected.
    pub epoch: u32,
    /// The frame's own time. It never steps back within a source.
    pub pts_ms: f64,
    /// The wall clock, for live sources.
    pub time: Option<SystemTime>,
    /// The path, for images and a folder's videos.
    pub file: Option<String>,
    /// Set if its number and times are yet to be moved from its recording's scale to its source's.
    pub recording: Option<Arc<Recording>>,
    /// No model is to see it.
    pub skipped: bool,
    /// When the decoder handed the frame over; latency counts from here.
    pub decoded: Instant,
    /// When its slot was filled.
    pub staged: Instant,
}

impl FrameMeta {
    /// For a frame that has just arrived, at time 0.
    pub fn new(frame: u64) -> Self {
        let now = Instant::now();
        Self {
            frame,
            epoch: 0,
            pts_ms: 0.0,
            time: None,
            file: None,
            recording: None,
            skipped: false,
            decoded: now,
            staged: now,
        }
    }
}
