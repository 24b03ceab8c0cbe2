//! Gives each event the attributes of its track, and of the objects found in that.

use std::collections::HashMap;

use crate::base::report::{Attribute, Attributes, FrameReport};

/// How long a track's attributes are kept after it was last seen.
const MEMORY_MS: f64 = 60_000.0;

/// One source's. It reads only what the reports hold, so saved ones give the same again.
#[derive(Default)]
pub struct EventAttributes {
    /// By track, the last attributes and when they were seen.
    attributes: HashMap<u64, (Attributes, f64)>,
    swept_ms: f64,
}

impl EventAttributes {
    pub fn update(&mut self, report: &mut FrameReport) {
        // Backwards, so that of two plates in one car the surer has the last word.
        for (object, found) in report.detections.iter().enumerate().rev() {
            let track = (!found.attributes.is_empty()).then(|| report.root_of(object).track);
            if let Some(track) = track.flatten() {
                let (attributes, seen_ms) = self.attributes.entry(track).or_default();
                Attribute::update(attributes, &found.attributes);
                *seen_ms = report.pts_ms;
            }
        }
        if self.attributes.is_empty() {
            return;
        }
        for event in &mut report.events {
            if let Some((attributes, _)) = self.attributes.get(&event.track) {
                event.attributes.clone_from(attributes);
            }
        }
        let now = report.pts_ms;
        if (now - self.swept_ms).abs() > MEMORY_MS {
            self.swept_ms = now;
            for track in
                report.detections.iter().chain(&report.weak).filter_map(|found| found.track)
            {
                self.attributes.entry(track).and_modify(|(_, seen_ms)| *seen_ms = now);
            }
            self.attributes.retain(|_, (_, seen_ms)| (now - *seen_ms).abs() < MEMORY_MS);
        }
    }
}
