//! Turns the tracker's ids, here called tracks, into lasting ids.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::calibration::Calibration;
use super::clock::StreamTime;
use super::follower::Follower;
use super::gallery::{Gallery, KnownObject, Look, dot};
use super::sighting::{clarity, peers, shared_area};
use crate::analytics::track::assign::{Pair, assign};
use crate::base::report::{Detection, EventKind, FrameReport};

/// How long someone is remembered unless `reid_seconds` says otherwise.
pub const DEFAULT_SECONDS: f64 = 30.0;
/// The most who are remembered while out of sight. The longest unseen go first.
pub(super) const MAX_AWAY: usize = 500;
/// No track comes back after this many seconds unseen.
const TRACK_SECONDS: f64 = 60.0;
/// Only about this many of an object's first views calibrate, so that no parked car outweighs the
/// rest.
const FIRST_VIEWS: f32 = 10.0;
/// How many samples those views count for, together.
const SAMPLES: f32 = 2.0;

/// Gives one source's objects their lasting ids.
#[derive(Debug, Default)]
pub struct Identifier {
    seconds: f64,
    clock: StreamTime,
    pub(super) followers: BTreeMap<u64, Follower>,
    pub(super) gallery: Gallery,
    calibrations: HashMap<Arc<str>, Calibration>,
    /// The id with which a track entered a zone that it is still in.
    entries: HashMap<(u64, Arc<str>), u64>,
    last_id: u64,
}

impl Identifier {
    /// One that remembers for this many `seconds`.
    pub fn new(seconds: f64) -> Self {
        Self { seconds, ..Self::default() }
    }

    /// Rewrites `track` on the detections and events, by the `embedding` of those that have one.
    /// A track that may be someone known has no id for a moment, unless it has an event.
    pub fn identify(&mut self, report: &mut FrameReport) {
        if report.is_inferred() && !report.lost {
            if !self.clock.advance(report) {
                self.gallery.clear();
            }
            self.follow(report);
            self.compare(report);
            self.decide(report);
        }
        for found in report.detections.iter_mut().chain(&mut report.weak) {
            found.track = found.track.and_then(|track| self.followers.get(&track)?.id);
        }
        self.rename_events(report);
        self.followers.retain(|_, it| self.clock.now - it.continuity.seen < TRACK_SECONDS);
    }

    /// The lasting id that `track` has now.
    pub fn id_of(&self, track: u64) -> Option<u64> {
        self.followers.get(&track)?.id
    }

    /// Notes who is in the frame, and forgets those who have been away too long.
    fn follow(&mut self, report: &FrameReport) {
        let Self { followers, gallery, clock, .. } = self;
        followers.values_mut().for_each(|follower| follower.settle(gallery, clock));
        for (_, track, found) in report.tracked() {
            let follower = followers.entry(track).or_default();
            follower.continuity.see(found, report, clock);
            // The tracker's word holds beyond `reid_seconds`, but not if the id has gone to another.
            if let Some(id) = follower.id {
                let identity = gallery.entry(id).or_insert_with(|| KnownObject::on(track));
                if identity.track != track {
                    follower.change(None, clock.now);
                }
            }
        }
        let is_here =
            |track| followers.get(&track).is_some_and(|it| it.continuity.seen == clock.now);
        let mut oldest = clock.now - self.seconds;
        if gallery.len() > MAX_AWAY {
            let away = gallery.values().filter(|identity| !is_here(identity.track));
            let mut times = Vec::from_iter(away.map(|identity| identity.seen));
            times.sort_by(|a, b| b.total_cmp(a));
            oldest = times.get(MAX_AWAY).map_or(oldest, |time| time.max(oldest));
        }
        gallery.retain(|_, identity| identity.seen > oldest || is_here(identity.track));
    }

    fn compare(&mut self, report: &FrameReport) {
        let has_length_1 = |vector: &[f32]| (dot(vector, vector) - 1.0).abs() < 0.1;
        for (_, track, found) in report.tracked().filter(|it| has_length_1(&it.2.embedding)) {
            let Some(clarity) = clarity(found, report) else { continue };
            let calibration = (self.calibrations.entry(found.label.clone()))
                .or_insert_with(|| Calibration::new(&found.label));
            let look_of = |found: &Detection| {
                Some(&self.gallery.get(&self.followers.get(&found.track?)?.id?)?.look)
            };
            if look_of(found).is_none_or(|look| look.weight < FIRST_VIEWS) {
                let (view, weight) = (Look::of(&found.embedding), clarity * SAMPLES / FIRST_VIEWS);
                let cosine = |found: &Detection| look_of(found)?.cosine(&view);
                let apart = peers(found, report, |other| shared_area(found.bbox, other) == 0.0);
                let (own, is_sure) =
                    (cosine(found), !self.followers[&track].continuity.is_in_doubt());
                // After a swap, the look that fits better than its own is no stranger's.
                let is_stranger = |other: &f32| is_sure || own.is_none_or(|own| *other <= own);
                for other in apart.filter_map(cosine).filter(is_stranger) {
                    calibration.different.add(other, weight);
                }
                if let Some(own) = own.filter(|_| is_sure) {
                    calibration.same.add(own, weight);
                }
            }
            let follower = self.followers.entry(track).or_default();
            follower.view(found, clarity, &self.gallery, calibration, &self.clock);
        }
    }

    /// Shares out the known ids among the frame's tracks, and makes new ones for the rest.
    fn decide(&mut self, report: &FrameReport) {
        let Self { followers, gallery, clock, last_id, .. } = self;
        let (ids, mut pairs) = (Vec::from_iter(gallery.keys().copied()), Vec::new());
        for (detection, track, _) in report.tracked() {
            pairs.extend(followers[&track].bids(clock.now).filter_map(|(id, gain)| {
                Some(Pair { track: ids.binary_search(&id).ok()?, detection, gain })
            }));
        }
        let mut won = vec![None; report.detections.len() + report.weak.len()];
        assign(pairs).iter().for_each(|pair| won[pair.detection] = Some(ids[pair.track]));
        for (index, track, found) in report.tracked() {
            let follower = followers.entry(track).or_default();
            if follower.id != won[index]
                && let Some(young) = follower.change(won[index], clock.now)
                && !won.contains(&Some(young))
            {
                gallery.remove(&young);
            }
            if follower.id.is_none() {
                let is_anyone_away =
                    || gallery.values().any(|it| it.label == found.label && it.is_away(clock));
                let has_event = report.events.iter().any(|event| event.track == track);
                if has_event || !follower.waits(clock, is_anyone_away) {
                    *last_id += 1;
                    follower.take_new(*last_id, clock.now);
                }
            }
            if let Some(id) = follower.id {
                gallery.entry(id).or_default().see(track, found, clock.now);
            }
        }
    }

    fn rename_events(&mut self, report: &mut FrameReport) {
        for event in &mut report.events {
            let stay = (event.track, event.name.clone());
            let entry = (event.kind == EventKind::Exit).then(|| self.entries.remove(&stay));
            event.track = entry.flatten().unwrap_or_else(|| {
                // Only a track that ended while it waited can have no id by now.
                *self.followers.entry(event.track).or_default().id.get_or_insert_with(|| {
                    self.last_id += 1;
                    self.last_id
                })
            });
            if event.kind == EventKind::Enter {
                self.entries.insert(stay, event.track);
            }
        }
    }
}
