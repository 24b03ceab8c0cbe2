//! A camera's frames arrive unevenly, which would make an even move a jerky one. So the times of
//! paths go by the frames' own, and drift towards the clock.

use crate::base::clock;
use crate::base::report::FrameReport;

/// The time over which a difference from the clock is made up.
const EASING_MS: f64 = 10_000.0;
/// A larger one is made up at once.
const JUMP_MS: f64 = 3_000.0;

/// The last frame's epoch and `pts_ms`, and what was added to that.
#[derive(Default)]
pub struct CameraTime(Option<(u32, f64, f64)>);

impl CameraTime {
    /// The steady time of a camera's next report.
    pub fn of(&mut self, report: &FrameReport) -> i64 {
        let (pts_ms, ahead_ms) = (report.pts_ms, arrival_ms(report) as f64 - report.pts_ms);
        let added_ms = match self.0 {
            Some((epoch, last_ms, added_ms))
                if epoch == report.epoch && (ahead_ms - added_ms).abs() < JUMP_MS =>
            {
                added_ms + (ahead_ms - added_ms) * ((pts_ms - last_ms) / EASING_MS).clamp(0.0, 1.0)
            }
            _ => ahead_ms,
        };
        self.0 = Some((report.epoch, pts_ms, added_ms));
        (pts_ms + added_ms).round() as i64
    }
}

/// The steady time at which the frame came.
pub fn arrival_ms(report: &FrameReport) -> i64 {
    clock::steady(report.time.as_deref().and_then(clock::read).unwrap_or_else(clock::now))
}
