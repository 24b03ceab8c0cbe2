//! With `blur` on what a model finds inside objects, hides the objects that it has not looked at.

use super::{Chain, ObjectModel};
use crate::base::report::{Detection, FrameReport};
use crate::model::decode::Yields;

/// How far a box may reach out of a searched one, as a share of that, and be the same object.
const SLACK: f32 = 0.05;

impl Chain {
    /// Once all rounds are in `report`, adds to what it hides the objects that were left out by
    /// `conf`, `classes`, `max_det`, a `min_size` or an `[[ignore]]`.
    pub fn hide_unsearched(&self, report: &mut FrameReport) {
        let holders = std::mem::take(&mut report.to_search);
        for model in
            self.on_objects.iter().filter(|it| !holders.is_empty() && self.finds_hidden(it))
        {
            let searched = || report.detections.iter().filter(|found| model.runs_on(found));
            let is_missed = |holder: &&Detection| {
                model.is_meant_for(holder) && !searched().any(|it| holds(it.bbox, holder.bbox))
            };
            report.to_hide.extend(holders.iter().filter(is_missed).map(|holder| holder.bbox));
        }
    }

    /// Whether `model`, or one that runs on its objects, finds a class that `blur` hides.
    pub(super) fn finds_hidden(&self, model: &ObjectModel) -> bool {
        let spec = model.spec();
        let mut inner =
            self.on_objects.iter().filter(|it| it.plan.parent.as_ref() == Some(&spec.name));
        spec.yields() == Yields::Boxes
            && (!spec.limits.hidden.is_empty() || inner.any(|inner| self.finds_hidden(inner)))
    }
}

fn holds(outer: [f32; 4], inner: [f32; 4]) -> bool {
    [0, 1].into_iter().all(|axis| {
        let slack = (outer[axis + 2] - outer[axis]) * SLACK;
        inner[axis] >= outer[axis] - slack && inner[axis + 2] <= outer[axis + 2] + slack
    })
}
