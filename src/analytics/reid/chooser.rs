//! Picks the detections whose appearance is worth a run of the model.

use std::collections::HashMap;

use crate::base::report::FrameReport;

/// The time between two views of a track.
const INTERVAL_MS: f64 = 1000.0;

/// Chooses what to embed in one source's frames.
#[derive(Debug, Default)]
pub struct Chooser {
    viewed_ms: HashMap<u64, f64>,
}

impl Chooser {
    /// The indices of the `detections` to embed, rising. `report` has the tracker's ids.
    pub fn choose(&mut self, report: &FrameReport) -> Vec<usize> {
        if !report.is_inferred() {
            return Vec::new();
        }
        self.viewed_ms.retain(|_, then| (0.0..INTERVAL_MS).contains(&(report.pts_ms - *then)));
        let mut chosen = Vec::new();
        for (index, detection) in report.detections.iter().enumerate() {
            if let Some(track) = detection.track.filter(|id| !self.viewed_ms.contains_key(id)) {
                self.viewed_ms.insert(track, report.pts_ms);
                chosen.push(index);
            }
        }
        chosen
    }
}
