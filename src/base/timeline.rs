//! Puts a recording's results on its source's timeline.

use std::sync::Arc;

use super::clock;
use super::recording::{Place, Recording, StoredRecording};
use super::report::{Counts, FrameReport, rounded};

impl Recording {
    /// From its decoder's scale to its source's.
    pub fn source_ms(&self, pts_ms: f64) -> f64 {
        let start = self.start.get().and_then(|start| start.pts_ms);
        start.map_or(pts_ms, |start| rounded(start + self.offset_ms(pts_ms), 3))
    }

    /// How far into it the frame at `pts_ms` is.
    pub fn offset_ms(&self, pts_ms: f64) -> f64 {
        pts_ms - self.first_ms.get().unwrap_or(&pts_ms)
    }

    /// Moves one of its results to its place in the source. False if that has shown it already.
    pub fn place(self: &Arc<Self>, report: &mut FrameReport) -> bool {
        let start = self.start.get().copied().unwrap_or_default();
        if self.is_in_folder {
            report.offset_ms = Some(rounded(self.offset_ms(report.pts_ms), 3));
        }
        let offset_ms = self.offset_ms(report.pts_ms).round() as i64;
        report.pts_ms = self.source_ms(report.pts_ms);
        report.frame += start.frame;
        report.epoch += start.epoch;
        let own = report.time.as_deref().and_then(clock::read);
        let time_ms = own.unwrap_or(start.time_ms.saturating_add(offset_ms));
        let time_ms = clock::timestamp(time_ms).as_millisecond();
        if self.has_clock && own.is_none() {
            report.time = Some(clock::format(time_ms));
        }
        report.place =
            self.stored.as_ref().map(|StoredRecording { coverage, resumed, .. }| Place {
                recording: self.clone(),
                time_ms,
                offset_ms,
                has_own_time: own.is_some(),
                is_lead_in: resumed.as_ref().is_some_and(|names| coverage.covers(time_ms, names)),
            });
        start.repeated_ms == 0.0 || offset_ms as f64 >= start.repeated_ms
    }
}

impl FrameReport {
    pub(crate) fn is_lead_in(&self) -> bool {
        self.place.as_ref().is_some_and(|place| place.is_lead_in)
    }

    /// With `resume`, those of `counts` that the store has this frame's events in already.
    pub(crate) fn already_counted(&self, counts: &Counts) -> Option<Counts> {
        let place = self.place.as_ref().filter(|_| !self.events.is_empty())?;
        let stored = place.recording.stored.as_ref().filter(|it| it.resumed.is_some())?;
        let mut counts = counts.clone();
        counts.retain(|name, _| stored.coverage.covers(place.time_ms, &[name]));
        Some(counts)
    }
}
