//! Sums up what a source showed, for the end of a run.

use std::collections::HashSet;
use std::sync::Arc;

use crate::base::report::{EventKind, Found, FoundUnit, FrameReport};

/// Counts one source's results by class.
pub struct FoundCounter {
    pub found: Found,
    /// Tracks are numbered in the order in which they first appear.
    last_track: Option<u64>,
}

impl FoundCounter {
    pub fn new(is_tracking: bool, is_images: bool) -> Self {
        let unit = match (is_tracking, is_images) {
            (true, _) => FoundUnit::Tracks,
            (false, true) => FoundUnit::Objects,
            (false, false) => FoundUnit::Frames,
        };
        Self { found: Found { unit, ..Found::default() }, last_track: None }
    }

    pub fn add(&mut self, report: &FrameReport) {
        let Found { unit, classes, alerts } = &mut self.found;
        for alert in report.events.iter().filter(|event| event.kind == EventKind::Alert) {
            *alerts.entry(alert.name.clone()).or_default() += 1;
        }
        let mut count = |label: &Arc<str>| match classes.get_mut(label) {
            Some(count) => *count += 1,
            None => _ = classes.insert(label.clone(), 1),
        };
        let best_class = report.top.first().map(|top| &top.label);
        let labels = report.detections.iter().map(|found| &found.label).chain(best_class);
        match unit {
            FoundUnit::Objects => labels.for_each(count),
            FoundUnit::Frames => labels.collect::<HashSet<_>>().into_iter().for_each(count),
            FoundUnit::Tracks => {
                let before = self.last_track;
                for (_, track, new) in report.tracked().filter(|it| Some(it.1) > before) {
                    count(&new.label);
                    self.last_track = self.last_track.max(Some(track));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::report::Detection;

    #[test]
    fn images_count_objects_and_videos_frames_or_tracks() {
        let person = |track| Detection { label: "person".into(), track, ..Detection::default() };
        let frames = [vec![None, None], vec![Some(2), Some(1)], vec![Some(1), Some(3), Some(2)]];
        for (is_tracking, is_images, expected) in
            [(false, true, 7), (false, false, 3), (true, false, 3)]
        {
            let mut counter = FoundCounter::new(is_tracking, is_images);
            for tracks in &frames {
                let detections = tracks.iter().copied().map(person).collect();
                counter.add(&FrameReport { detections, ..FrameReport::default() });
            }
            assert_eq!(counter.found.classes, [("person".into(), expected)].into());
        }
    }
}
