//! Gives each frame a time that never steps back, whatever the stream's own clock does.

/// The step of a stream that tells neither times nor a rate, and between the images of a folder.
pub(super) const DEFAULT_STEP_MS: f64 = 1000.0 / 30.0;

/// All times are in milliseconds.
#[derive(Debug, Default)]
pub(super) struct Timeline {
    /// What is added to the stream's times.
    offset: f64,
    last: Option<f64>,
    step: Option<f64>,
    /// The next frame starts a new stream, this long after the last.
    gap: Option<f64>,
}

impl Timeline {
    /// The time of the next frame, from its own time and duration.
    pub fn place(&mut self, time: Option<f64>, duration: Option<f64>) -> f64 {
        let gap = self.gap.take();
        let placed = match (self.last, time.map(|time| time + self.offset)) {
            (None, time) => time.unwrap_or(0.0),
            (Some(last), Some(time)) if time > last && gap.is_none() => {
                self.step = Some(time - last);
                time
            }
            (Some(last), _) => last + self.step.unwrap_or(DEFAULT_STEP_MS).max(gap.unwrap_or(0.0)),
        };
        if let Some(time) = time.filter(|time| time + self.offset != placed) {
            self.offset = placed - time;
        }
        self.step = duration.or(self.step);
        self.last = Some(placed);
        placed
    }

    /// The stream's clock starts again; its next frame comes `gap` after the last, or one step.
    pub fn restart(&mut self, gap: f64) {
        self.gap = Some(gap);
    }
}
