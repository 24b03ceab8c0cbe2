//! A tracker learns from all that it has seen, so one that starts anew gives slightly other tracks.
//! A store therefore keeps its state now and then, and `resume` tracks again from such a state.

use super::scene::Scene;
use crate::base::recording::{CHECKPOINT_MS, Checkpoint};
use crate::base::report::FrameReport;

/// Begins each state. Raise it when a field of the tracker changes, so that no other is read.
const FORMAT: u8 = 1;

/// One source's.
#[derive(Default)]
pub struct Checkpoints {
    last_ms: Option<i64>,
    /// That of the state from which this run goes on.
    restored_ms: Option<i64>,
}

impl Checkpoints {
    /// Takes a report before it is tracked. If the restored state has seen its frame already, this
    /// empties it and says so.
    pub fn passes_over(&mut self, report: &mut FrameReport, scene: &mut Scene) -> bool {
        let Some(place) = report.place.as_ref().filter(|it| it.is_lead_in) else { return false };
        let (time_ms, stored) = (place.time_ms, place.recording.stored.as_ref());
        // Where the footage begins, an unbroken run began too.
        let stored =
            stored.filter(|it| self.last_ms.is_none() && it.coverage.any.contains(time_ms - 1));
        let is_next = |it: &&Checkpoint| (time_ms..=time_ms + CHECKPOINT_MS).contains(&it.time_ms);
        if let Some(next) = stored.and_then(|it| it.checkpoints.iter().find(is_next))
            && let [FORMAT, state @ ..] = &next.state[..]
            && let Ok(state) = postcard::from_bytes(state)
        {
            (scene.tracker, scene.models, scene.labels) = state;
            self.restored_ms = Some(next.time_ms);
        }
        let is_seen = self.restored_ms.is_some_and(|restored_ms| time_ms <= restored_ms);
        if is_seen {
            (report.detections, report.weak) = Default::default();
            (scene.last, self.last_ms) = (Some((report.epoch, report.pts_ms)), Some(time_ms));
        }
        is_seen
    }

    /// Gives a recording's report the state in which it has left the tracker, if one is due.
    pub fn note(&mut self, report: &mut FrameReport, scene: &Scene) {
        let Some(place) = report.place.as_ref().filter(|_| report.is_inferred() && !report.lost)
        else {
            return;
        };
        let period = |time_ms: i64| time_ms.div_euclid(CHECKPOINT_MS);
        let last_ms = self.last_ms.replace(place.time_ms);
        if !place.is_lead_in && last_ms.is_some_and(|it| period(it) != period(place.time_ms)) {
            let state = (&scene.tracker, &scene.models, &scene.labels);
            report.followed.checkpoint = postcard::to_extend(&state, vec![FORMAT]).ok();
        }
    }
}
