//! Gives each frame a time that never steps back, whatever the stream's own clock does.

/// The step of a stream that tells neither times nor a rate, and between the images of a folder.
pub const DEFAULT_STEP_MS: f64 = 1000.0 / 30.0;

/// All times are in milliseconds.
#[derive(Debug, Default)]
pub struct Timeline {
    /// What is added to the stream's times.
    offset: f64,
    /// What that was before the last frame, whose time may have been a lone mistake.
    doubted: Option<f64>,
    last: Option<f64>,
    step: Option<f64>,
    /// The next frame starts a new stream, this long after the last.
    gap: Option<f64>,
    /// The stream's times are a decoder's guess, so they are not heeded.
    pub is_untimed: bool,
}

impl Timeline {
    /// `step` is for as long as the stream tells none, or for good if it `is_untimed`.
    pub fn with_step(step: Option<f64>, is_untimed: bool) -> Self {
        Self { step, is_untimed, ..Self::default() }
    }

    /// The time of the next frame, from its own time and duration.
    pub fn place(&mut self, time: Option<f64>, duration: Option<f64>) -> f64 {
        let (time, duration) = if self.is_untimed { (None, None) } else { (time, duration) };
        let gap = self.gap.take();
        // In an AVI, the keyframe of an open GOP repeats a time, and the next frame is right again.
        let is_next = |offset: &f64| {
            let steps = || Some((time? + offset - self.last?) / self.step?);
            gap.is_none() && steps().is_some_and(|steps| steps.round() == 1.0)
        };
        self.offset = self.doubted.take().filter(is_next).unwrap_or(self.offset);
        let placed = match (self.last, time.map(|time| time + self.offset)) {
            (None, time) => time.unwrap_or(0.0),
            (Some(last), Some(time)) if time > last && gap.is_none() => {
                self.step = Some(time - last);
                time
            }
            (Some(last), _) => last + self.step.unwrap_or(DEFAULT_STEP_MS).max(gap.unwrap_or(0.0)),
        };
        if let Some(time) = time.filter(|time| time + self.offset != placed) {
            self.doubted = Some(std::mem::replace(&mut self.offset, placed - time));
        }
        self.step = duration.or(self.step);
        self.last = Some(placed);
        placed
    }

    /// Whether a next frame with `time` is placed at a rate that nobody has given.
    pub fn guesses(&self, time: Option<f64>) -> bool {
        self.last.is_some() && self.step.is_none() && (self.is_untimed || time.is_none())
    }

    /// When the last frame is over.
    pub fn end(&self) -> Option<f64> {
        Some(self.last? + self.step.unwrap_or(DEFAULT_STEP_MS))
    }

    /// The stream's clock starts again; its next frame comes `gap` after the last, or one step.
    pub fn restart(&mut self, gap: f64) {
        self.gap = Some(gap);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(timeline: &mut Timeline, times: &[f64]) -> Vec<f64> {
        times.iter().map(|&time| timeline.place(Some(time), None)).collect()
    }

    #[test]
    fn uneven_times_are_kept_and_a_reset_goes_on_one_step_later() {
        let placed = place(&mut Timeline::default(), &[5.0, 15.0, 215.0, 225.0, 0.0, 10.0, 110.0]);
        assert_eq!(placed, [5.0, 15.0, 215.0, 225.0, 235.0, 245.0, 345.0]);
    }

    #[test]
    fn a_lone_early_time_shifts_no_later_one_and_an_extra_frame_does() {
        for (fourth, fifth) in [(80.0, 160.0), (0.0, 160.0), (80.0, 120.0)] {
            let placed = place(&mut Timeline::default(), &[0.0, 40.0, 80.0, fourth, fifth]);
            assert_eq!(placed, [0.0, 40.0, 80.0, 120.0, 160.0]);
        }
    }

    #[test]
    fn a_new_connection_starts_after_the_outage_whatever_its_clock_says() {
        let mut timeline = Timeline::default();
        place(&mut timeline, &[0.0, 40.0]);
        timeline.restart(3000.0);
        assert_eq!(place(&mut timeline, &[9e6, 9e6 + 40.0]), [3040.0, 3080.0]);
    }

    #[test]
    fn time_always_advances() {
        let (mut random, mut timeline) = (fastrand::Rng::with_seed(1), Timeline::default());
        let mut last = -1.0;
        for _ in 0..10_000 {
            if random.u8(..20) == 0 {
                timeline.restart(random.u32(..100).into());
            }
            let time = random.bool().then(|| random.u32(..500).into());
            let placed = timeline.place(time, random.bool().then(|| random.u32(1..50).into()));
            assert!(placed > last);
            last = placed;
        }
    }
}
