//! A source's time, which keeps rising through reconnections and stuck timestamps.

use jiff::Timestamp;

use crate::base::report::FrameReport;

/// The least step in seconds. What is kept for a time is thus also kept for only so many frames.
const MIN_STEP: f64 = 0.001;

#[derive(Debug, Default)]
pub struct StreamTime {
    /// In seconds.
    pub now: f64,
    /// The seconds since the frame before.
    pub step: f64,
    /// The last frame's epoch and `pts_ms`.
    last: Option<(u32, f64)>,
    last_time: Option<String>,
}

impl StreamTime {
    /// Moves on to an inferred frame, and returns whether it is known how long after the last one
    /// it came. Over a break in the video only the wall clock can say.
    pub fn advance(&mut self, report: &FrameReport) -> bool {
        let parse = |time: &Option<String>| time.as_ref()?.parse::<Timestamp>().ok();
        let step = match self.last.replace((report.epoch, report.pts_ms)) {
            Some((epoch, pts_ms)) if epoch == report.epoch && pts_ms <= report.pts_ms => {
                Some((report.pts_ms - pts_ms) / 1e3)
            }
            _ => (parse(&report.time).zip(parse(&self.last_time)))
                .map(|(time, last)| time.duration_since(last).as_secs_f64()),
        };
        self.last_time.clone_from(&report.time);
        self.step = step.unwrap_or(0.0).max(MIN_STEP);
        self.now += self.step;
        step.is_some_and(|step| step >= 0.0)
    }

    /// Whether a frame has come between the one at `time` and this one.
    pub fn has_frame_since(&self, time: f64) -> bool {
        self.now - time > self.step + MIN_STEP / 2.0
    }
}
