//! `detect_fps`: a stream's time is cut into equal periods, and the first frame of each is inferred.
//! The choice depends on a frame's time alone, so it is the same however fast a file runs.

/// Containers round times to this many milliseconds.
const ROUNDING_MS: f64 = 1.0;
/// A camera's frame may be this early, or a camera at just `detect_fps` would lose some.
const JITTER_MS: f64 = 10.0;

#[derive(Clone, Copy)]
pub struct Periods {
    periods_per_ms: f64,
    jitter_ms: f64,
    /// The last period that has had its frame.
    served: f64,
}

impl Periods {
    pub fn new(fps: f64, jitters: bool) -> Self {
        let jitter_ms = if jitters { JITTER_MS.min(250.0 / fps) } else { 0.0 };
        Self { periods_per_ms: fps / 1e3, jitter_ms, served: f64::NEG_INFINITY }
    }

    fn period(&self, pts_ms: f64) -> f64 {
        ((pts_ms + ROUNDING_MS) * self.periods_per_ms).floor()
    }

    /// Whether to infer the stream's next frame.
    pub fn takes(&mut self, pts_ms: f64) -> bool {
        let is_due = self.period(pts_ms + self.jitter_ms) > self.served;
        if is_due {
            self.served = self.period(pts_ms).max(self.served + 1.0);
        }
        is_due
    }

    /// Whether a frame at `pts_ms` is sure to be skipped, given one at `earlier_ms`.
    pub fn skips_after(&self, earlier_ms: f64, pts_ms: f64) -> bool {
        earlier_ms < pts_ms && self.period(earlier_ms) == self.period(pts_ms + self.jitter_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_has_too_many_frames_and_a_frame_that_is_sure_to_be_skipped_is() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let fps = rng.u32(1..40);
            let (mut grid, mut taken, mut time) = (Periods::new(fps.into(), false), [0; 10], 0.0);
            let mut earlier = -1.0;
            while time < 9990.0 {
                let is_taken = grid.takes(time);
                assert!(!(is_taken && earlier >= 0.0 && grid.skips_after(earlier, time)));
                taken[(time + ROUNDING_MS) as usize / 1000] += u32::from(is_taken);
                (earlier, time) = (time, time + 0.1 + rng.f64() * 20.0);
            }
            assert!(taken[..9].iter().all(|&frames| frames == fps), "{fps}: {taken:?}");
        }
    }

    #[test]
    fn a_stream_at_that_very_rate_loses_nothing_to_rounding_or_jitter() {
        let (mut rng, mut file) = (fastrand::Rng::with_seed(2), Periods::new(30.0, false));
        assert!((0..1000).all(|frame| file.takes((f64::from(frame) * 1e3 / 30.0).floor())));
        for phase in 0..100 {
            let mut camera = Periods::new(10.0, true);
            let times = (0..1000).map(|frame| f64::from(frame * 100 + phase) + rng.f64() * 8.0);
            assert!(times.filter(|&time| !camera.takes(time)).count() <= 1, "{phase}");
        }
    }
}
