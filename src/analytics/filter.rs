//! What is done to the models' boxes before anything else sees them: `min_size`, `[[ignore]]` and `merge`.

use super::merge::{Merge, retain_detections};
use super::shapes::{anchor_point, contains};
use crate::base::report::{Detection, FrameReport};
use crate::config::IgnoreConfig;

#[derive(Debug, Clone, PartialEq)]
pub struct Filter {
    pub min_size: f32,
    pub ignores: Vec<IgnoreConfig>,
    pub merge: Merge,
}

impl IgnoreConfig {
    /// Whether nothing at `point`, in fractions of the frame, is wanted, whatever its class.
    pub(crate) fn hides(&self, point: [f64; 2]) -> bool {
        self.classes.is_empty() && contains(&self.points, point)
    }
}

impl Filter {
    pub fn apply(&self, report: &mut FrameReport) {
        self.merge.apply(report);
        if self.min_size == 0.0 && self.ignores.is_empty() {
            return;
        }
        let size = [report.width, report.height].map(f64::from);
        let is_in = |area: &IgnoreConfig, found: &Detection| {
            let bbox = std::array::from_fn(|side| f64::from(found.bbox[side]) / size[side % 2]);
            (area.classes.is_empty()
                || area.classes.iter().any(|it| it.matches(found.class, &found.label)))
                && contains(&area.points, anchor_point(area.anchor, bbox))
        };
        retain_detections(report, |_, found| {
            found.parent.is_some()
                || (found.shorter_side() >= self.min_size
                    && !self.ignores.iter().any(|area| is_in(area, found)))
        });
    }
}
