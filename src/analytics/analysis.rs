//! One source's way from detections to events and totals, in a run and in a replay.

use super::alert::Alerts;
use super::checkpoint::Checkpoints;
use super::follow::Follower;
use super::found::FoundCounter;
use super::plan::AnalysisPlan;
use super::reid::Identifier;
use super::scene::{Occupants, Scene};
use super::tally::Tally;
use super::who::{Sieve, TrackTraits};
use crate::base::recording::Place;
use crate::base::report::{Detection, FrameReport};

/// Give each report to [`Self::track`] and then to [`Self::conclude`], both in the frames' order.
/// Between the two, models on objects may add to it.
pub struct Analysis {
    pub plan: AnalysisPlan,
    scene: Scene,
    traits: TrackTraits,
    sieve: Sieve,
    pub tally: Tally,
    alerts: Alerts,
    identifier: Option<Identifier>,
    pub counter: FoundCounter,
    follower: Follower,
    checkpoints: Checkpoints,
    /// Where no track carries boxes into the pictures of skipped frames, the last ones stay.
    shown: Vec<Detection>,
    /// While events wait for their verdicts, a report to carry them should no frame follow.
    last_word: Option<FrameReport>,
}

impl Analysis {
    pub fn new(plan: AnalysisPlan, is_images: bool) -> Self {
        let (mut sieve, mut tally) = (Sieve::default(), Tally::default());
        sieve.set_rules(&plan);
        tally.set_rules(&plan);
        Self {
            scene: Scene::new(&plan),
            traits: TrackTraits::default(),
            sieve,
            tally,
            last_word: None,
            alerts: Alerts::new(&plan),
            identifier: plan.reid_seconds.map(Identifier::new),
            counter: FoundCounter::new(plan.is_tracking, is_images),
            follower: Follower::default(),
            checkpoints: Checkpoints::default(),
            shown: Vec::new(),
            plan,
        }
    }

    /// Follows the areas, lines and alerts of `plan`. Tracks, totals and cooldowns go on.
    pub fn replan(&mut self, plan: AnalysisPlan) {
        self.scene.set_rules(&plan);
        self.sieve.set_rules(&plan);
        self.tally.set_rules(&plan);
        self.alerts.set_rules(&plan);
        self.plan = plan;
    }

    /// Filters and tracks the detections, and finds the events at lines and zones.
    pub fn track(&mut self, report: &mut FrameReport) -> Occupants {
        let has_checkpoints = self.plan.has_checkpoints && self.plan.is_tracking;
        if has_checkpoints && self.checkpoints.passes_over(report, &mut self.scene) {
            return Occupants::new();
        }
        self.plan.filter.apply(report);
        let occupants =
            if self.plan.is_tracking { self.scene.update(report) } else { Occupants::new() };
        if self.plan.keeps_objects {
            Follower::note_tracks(report, &self.scene.tracker, &self.plan);
        }
        if has_checkpoints {
            self.checkpoints.note(report, &self.scene);
        }
        occupants
    }

    /// Keeps the events that count, describes and adds them up, raises alerts, and gives the tracks
    /// their lasting ids.
    pub fn conclude(&mut self, report: &mut FrameReport, mut occupants: Occupants) {
        self.traits.update(report);
        self.sieve.sift(report, &mut occupants, &self.traits);
        self.tally.add(report);
        self.alerts.update(report, &occupants, &self.traits);
        for event in &mut report.events {
            event.attributes.clone_from(&self.traits.get(event.track).attributes);
        }
        self.last_word = (self.sieve.is_waiting() || self.alerts.is_waiting()).then(|| {
            let (file, offset_ms, place) =
                (report.file.clone(), report.offset_ms, report.place.clone());
            FrameReport { lost: true, file, offset_ms, place, ..report.without_findings() }
        });
        self.identifier.iter_mut().for_each(|identifier| identifier.identify(report));
        if self.plan.keeps_objects {
            self.follower.conclude(report, self.identifier.as_ref(), &self.plan);
        }
        if self.plan.skips_frames && !self.plan.fills && !self.plan.is_tracking {
            match report.is_inferred() {
                true => self.shown.clone_from(&report.detections),
                false => report.detections.clone_from(&self.shown),
            }
        }
        if report.is_inferred() && !report.is_lead_in() {
            self.counter.add(report);
        }
    }

    /// At the source's end, a report to [`Self::conclude`] if events still wait. Those of a stored
    /// recording that was cut short are left for the run that resumes it.
    pub fn last_word(&mut self) -> Option<FrameReport> {
        let is_whole = |it: &Place| it.has_own_time || it.recording.length_ms.get().is_some();
        self.last_word.take().filter(|last| last.place.as_ref().is_none_or(is_whole))
    }

    /// Says who was not counted. For the end of a run.
    pub fn warn_of_left_out(&self) {
        self.scene.warn_of_left_out();
        self.sieve.warn_of_unknown(&self.plan.source);
    }
}
