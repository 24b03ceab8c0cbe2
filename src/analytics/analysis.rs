//! One source's way from detections to events and totals, in a run and in a replay.

use super::alert::Alerts;
use super::event_attributes::EventAttributes;
use super::found::FoundCounter;
use super::plan::AnalysisPlan;
use super::reid::Identifier;
use super::scene::{Occupants, Scene};
use crate::base::report::{Detection, FrameReport};

/// Give each report to [`Self::track`] and then to [`Self::conclude`], both in the frames' order.
/// Between the two, models on objects may add to it.
pub struct Analysis {
    pub plan: AnalysisPlan,
    pub scene: Scene,
    event_attributes: EventAttributes,
    alerts: Alerts,
    identifier: Option<Identifier>,
    pub counter: FoundCounter,
    /// Where no track carries boxes into the pictures of skipped frames, the last ones stay.
    shown: Vec<Detection>,
}

impl Analysis {
    pub fn new(plan: AnalysisPlan, is_images: bool) -> Self {
        Self {
            scene: Scene::new(&plan),
            event_attributes: EventAttributes::default(),
            alerts: Alerts::new(&plan),
            identifier: plan.reid_seconds.map(Identifier::new),
            counter: FoundCounter::new(plan.is_tracking, is_images),
            shown: Vec::new(),
            plan,
        }
    }

    /// Follows the areas, lines and alerts of `plan`. Tracks, totals and cooldowns go on.
    pub fn replan(&mut self, plan: AnalysisPlan) {
        self.scene.set_rules(&plan);
        self.alerts.set_rules(&plan);
        self.plan = plan;
    }

    /// Filters and tracks the detections, and finds the events at lines and zones.
    pub fn track(&mut self, report: &mut FrameReport) -> Occupants {
        self.plan.filter.apply(report);
        if self.plan.is_tracking { self.scene.update(report) } else { Occupants::new() }
    }

    /// Describes the events, raises alerts, and gives the tracks their lasting ids.
    pub fn conclude(&mut self, report: &mut FrameReport, occupants: &Occupants) {
        self.event_attributes.update(report);
        self.alerts.update(report, occupants);
        self.identifier.iter_mut().for_each(|identifier| identifier.identify(report));
        if self.plan.skips_frames && !self.plan.fills && !self.plan.is_tracking {
            match report.is_inferred() {
                true => self.shown.clone_from(&report.detections),
                false => report.detections.clone_from(&self.shown),
            }
        }
        if report.is_inferred() && !report.lost && !report.is_lead_in() {
            self.counter.add(report);
        }
    }
}
