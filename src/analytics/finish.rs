//! Completes a tracked report, in a run and in `replay` alike: lasting ids, and events' attributes.

use std::collections::HashMap;

use super::reid::Identifier;
use crate::base::report::{Attributes, Detection, FrameReport};
use crate::config::Config;

/// How long a track's attributes are kept after it was last seen, besides `reid_seconds`.
const MEMORY_MS: f64 = 60_000.0;

/// One source's.
pub struct Finisher {
    identifier: Option<Identifier>,
    /// Each track's last attributes with those of the objects in it, and when they were seen.
    attributes: HashMap<u64, (Attributes, f64)>,
    keeps_appearances: bool,
    memory_ms: f64,
    swept_ms: f64,
}

impl Finisher {
    /// `identifies` if there are vectors of appearance.
    pub fn new(config: &Config, identifies: bool) -> Self {
        Self {
            identifier: identifies.then(|| Identifier::new(config)),
            attributes: HashMap::new(),
            keeps_appearances: config.embeddings,
            memory_ms: MEMORY_MS + config.reid_seconds.unwrap_or(0.0) * 1e3,
            swept_ms: 0.0,
        }
    }

    /// For a run, where `reid`'s vectors come by their objects' positions. Other models' vectors,
    /// which are in the report, mean something else.
    pub fn finish_with(&mut self, report: &mut FrameReport, appearances: Vec<(usize, Vec<f32>)>) {
        if self.identifier.is_none() {
            return self.finish(report);
        }
        let take = |found: &mut Detection| std::mem::take(&mut found.embedding);
        let others = Vec::from_iter(report.detections.iter_mut().map(take));
        for (object, appearance) in appearances {
            report.detections[object].embedding = appearance;
        }
        self.finish(report);
        for (found, other) in report.detections.iter_mut().zip(others) {
            if !(self.keeps_appearances && other.is_empty()) {
                found.embedding = other;
            }
        }
    }

    pub fn finish(&mut self, report: &mut FrameReport) {
        if let Some(identifier) = &mut self.identifier {
            identifier.identify(report);
        }
        self.describe_events(report);
    }

    fn describe_events(&mut self, report: &mut FrameReport) {
        // Backwards, so that of two plates in one car the surer has the last word.
        for (object, found) in report.detections.iter().enumerate().rev() {
            let track = (!found.attributes.is_empty()).then(|| report.root_of(object).track);
            if let Some(track) = track.flatten() {
                let (attributes, seen_ms) = self.attributes.entry(track).or_default();
                attributes.extend(found.attributes.clone());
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
        if (now - self.swept_ms).abs() > self.memory_ms {
            self.swept_ms = now;
            for track in
                report.detections.iter().chain(&report.weak).filter_map(|found| found.track)
            {
                self.attributes.entry(track).and_modify(|(_, seen_ms)| *seen_ms = now);
            }
            self.attributes.retain(|_, (_, seen_ms)| (now - *seen_ms).abs() < self.memory_ms);
        }
    }
}
