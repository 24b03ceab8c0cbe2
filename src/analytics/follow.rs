//! Gives each report what a store needs of its objects. This is on every frame's way, so it only
//! copies; the store's own thread makes paths and pictures of it.

use std::collections::{HashMap, VecDeque};

use super::best_view::Quality;
use super::merge::find_repeats;
use super::plan::AnalysisPlan;
use super::reid::Identifier;
use super::track::{MAX_PATIENCE, Track, Tracker, cut_edges};
use crate::base::followed::{BestView, Certainty, FollowedTrack};
use crate::base::report::FrameReport;

/// How much of what `resume` tracks again is passed on: enough to have the last stretch of the path
/// of every object that is still waited for.
const LEAD_IN_MS: f64 = MAX_PATIENCE as f64 * 1e3 + 20_000.0;

/// One source's.
#[derive(Default)]
pub struct Follower {
    /// By serial number, each track's best view so far.
    best: HashMap<u64, Quality>,
    lead_in: VecDeque<FrameReport>,
}

impl Follower {
    /// Notes where the tracks are once `report` has been tracked.
    pub fn note_tracks<T: Default>(
        report: &mut FrameReport,
        tracker: &Tracker<T>,
        plan: &AnalysisPlan,
    ) {
        if !plan.is_tracking {
            report.followed.is_photo = true;
            return report.weak.clear();
        }
        let roi = plan.roi.unwrap_or([0.0, 0.0, 1.0, 1.0]).map(|it| it as f32);
        let in_fractions =
            |bbox: [f32; 4]| [0, 1, 2, 3].map(|i| bbox[i] / tracker.picture[i % 2 + 2]);
        let followed = |track: &Track<T>| {
            let found = track.found().map(|(bbox, score)| (in_fractions(bbox), score));
            FollowedTrack {
                serial: track.serial,
                id: track.id,
                shown_as: track.id,
                found,
                is_cut: found.is_some_and(|(bbox, _)| cut_edges(bbox, roi).contains(&true)),
                certainty: match &track.evidence {
                    evidence if evidence.is_proof() => Certainty::Proven,
                    evidence if evidence.may_cross() => Certainty::MayCross,
                    _ => Certainty::Confirmed,
                },
            }
        };
        if report.is_inferred() && !report.lost {
            report.followed.tracks = tracker.tracks().iter().map(followed).collect();
        }
    }

    /// Takes a report that is otherwise finished.
    pub fn conclude(
        &mut self,
        report: &mut FrameReport,
        reid: Option<&Identifier>,
        plan: &AnalysisPlan,
    ) {
        if !report.is_inferred() || report.lost {
            return;
        }
        if let Some(reid) = reid {
            for track in &mut report.followed.tracks {
                track.shown_as = track.id.and_then(|id| reid.id_of(id));
            }
        }
        if report.is_lead_in() {
            while self.lead_in.front().is_some_and(|it| it.pts_ms < report.pts_ms - LEAD_IN_MS) {
                self.lead_in.pop_front();
            }
            return self.lead_in.push_back(report.clone());
        }
        report.lead_in = std::mem::take(&mut self.lead_in).into();
        if plan.keeps_thumbnails {
            report.followed.views = self.better_views(report);
        }
    }

    fn better_views(&mut self, report: &FrameReport) -> Vec<BestView> {
        let (tracks, repeats) = (&report.followed.tracks, find_repeats(report));
        self.best.retain(|serial, _| tracks.binary_search_by_key(serial, |it| it.serial).is_ok());
        let serials: HashMap<_, _> =
            tracks.iter().filter_map(|it| Some((it.found.and(it.shown_as)?, it.serial))).collect();
        let mut views = Vec::new();
        for (detection, found) in report.detections.iter().enumerate() {
            let serial = found.track.and_then(|track| serials.get(&track).copied());
            let is_own = found.parent.is_none() && !repeats.contains_key(&detection);
            let best = serial.and_then(|serial| self.best.get(&serial).copied());
            let beats = |quality: Quality| best.is_none_or(|best| quality.beats(best));
            if !is_own
                || serial.is_none() && !report.followed.is_photo
                || !beats(Quality::at_most(found))
            {
                continue;
            }
            let quality = Quality::of(report, detection);
            if beats(quality) {
                self.best.extend(serial.map(|serial| (serial, quality)));
                views.push(BestView { serial: serial.unwrap_or(0), detection, quality: quality.0 });
            }
        }
        views
    }
}
