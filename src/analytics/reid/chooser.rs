//! Picks the detections whose appearance is worth a run of the model.

use std::collections::HashMap;

use super::clock::StreamTime;
use super::sighting::{Continuity, clarity};
use crate::base::geometry::iou;
use crate::base::report::FrameReport;

/// The most boxes chosen in one frame. The others wait their turn.
pub(super) const MAX_VIEWS: usize = 16;
/// The seconds between the views of a track that is new or in doubt.
const OFTEN: f64 = 0.19;
/// The same for any other that moves.
const NOW_AND_THEN: f64 = 0.99;
/// The same for one that stays put. A track that is not seen for as long is new again.
const SELDOM: f64 = 4.0;
/// A track is new until its views add up to this much clarity.
const FIRST_VIEWS: f32 = 6.0;
/// A box that overlaps its last view by this much has stayed put.
const STILL_IOU: f32 = 0.8;

#[derive(Debug, Default)]
struct ViewHistory {
    continuity: Continuity,
    /// The time and box of its last view, unless a gap came after that.
    viewed: Option<(f64, [f32; 4])>,
    clarity_sum: f32,
}

impl ViewHistory {
    /// The time since its last view, in units of the time that there should be between views.
    fn urgency(&self, bbox: [f32; 4], now: f64) -> f64 {
        let Some((then, viewed)) = self.viewed else { return f64::INFINITY };
        let is_still = iou(bbox, viewed) > STILL_IOU;
        // Parked cars overlap for hours.
        let is_doubted = self.continuity.is_in_doubt() && !(is_still && self.continuity.is_close);
        let interval = if is_doubted || self.clarity_sum < FIRST_VIEWS {
            OFTEN
        } else if is_still {
            SELDOM
        } else {
            NOW_AND_THEN
        };
        (now - then) / interval
    }
}

/// Chooses what to embed in one source's frames.
#[derive(Debug, Default)]
pub struct Chooser {
    clock: StreamTime,
    tracks: HashMap<u64, ViewHistory>,
}

impl Chooser {
    /// The indices of the `detections` to embed, rising. `report` has the tracker's ids.
    pub fn choose(&mut self, report: &FrameReport) -> Vec<usize> {
        if report.lost || !report.is_inferred() {
            return Vec::new();
        }
        self.clock.advance(report);
        let (now, mut due) = (self.clock.now, Vec::new());
        for (index, track, found) in report.tracked() {
            let schedule = self.tracks.entry(track).or_default();
            if schedule.continuity.has_gap(&self.clock) {
                schedule.viewed = None;
            }
            schedule.continuity.see(found, report, &self.clock);
            let urgency = schedule.urgency(found.bbox, now);
            if urgency >= 1.0 && index < report.detections.len() {
                due.extend(clarity(found, report).map(|clarity| (urgency, index, track, clarity)));
            }
        }
        due.sort_by(|a, b| b.0.total_cmp(&a.0));
        due.truncate(MAX_VIEWS);
        due.sort_by_key(|&(_, index, ..)| index);
        for &(_, index, track, clarity) in &due {
            let schedule = self.tracks.entry(track).or_default();
            schedule.viewed = Some((now, report.detections[index].bbox));
            schedule.clarity_sum += clarity;
        }
        self.tracks.retain(|_, it| now - it.continuity.seen < SELDOM);
        due.into_iter().map(|(_, index, ..)| index).collect()
    }
}
