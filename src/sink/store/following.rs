//! One object on its way into the store.

use std::collections::BTreeMap;

use super::path::{PathBuilder, STRETCH_MS};
use super::thumbnails::Thumbnail;
use crate::analytics::{Object, PathPoint, Traits};
use crate::base::followed::FollowedTrack;
use crate::base::report::{Detection, FrameReport};
use crate::store::objects::ObjectUpdate;

/// An object that was missed for longer has a gap in its path.
const GAP_MS: i64 = 500;
/// How many of the latest ids in the results are remembered, to say who has come back.
const MAX_NAMESAKES: usize = 10_000;

/// By id in the results, the first time of the first object that had it.
pub type Namesakes = BTreeMap<u64, i64>;

/// One inferred frame.
pub struct Moment<'a> {
    pub report: &'a FrameReport,
    pub time_ms: i64,
    /// The store has this time's objects already.
    pub is_stored: bool,
}

impl Moment<'_> {
    /// Its recording or image, and how far into that it is.
    pub fn place(&self) -> Option<(String, i64)> {
        let FrameReport { file, offset_ms, place, .. } = self.report;
        place.as_ref().map(|place| match file {
            Some(file) => (file.clone(), offset_ms.unwrap_or(0.0).round() as i64),
            None => (place.recording.path.clone(), place.offset_ms),
        })
    }
}

#[derive(Default)]
pub struct Following {
    /// Its `key` is 0 until the track is confirmed.
    pub update: ObjectUpdate,
    pub thumbnail: Thumbnail,
    path: PathBuilder,
    first_ms: i64,
    /// It was found in a time that the store lacked.
    pub is_new: bool,
    /// It was found since the last commit.
    pub has_news: bool,
    was_missed: bool,
}

impl Following {
    /// `detection` is its own in the report, which an unconfirmed track has not.
    pub fn see(
        &mut self,
        track: &FollowedTrack,
        detection: Option<&Detection>,
        now: &Moment,
        step_ms: i64,
    ) {
        let last_ms = self.path.latest().last().map(|last| last.time_ms);
        let is_later = last_ms.is_none_or(|last_ms| now.time_ms > last_ms);
        let was_missed = std::mem::replace(&mut self.was_missed, track.found.is_none());
        let Some((bbox, score)) = track.found.filter(|_| is_later) else { return };
        // Weak boxes may carry an unconfirmed track for ever.
        if track.id.is_none() && last_ms.is_some() && now.time_ms - self.first_ms > 2 * STRETCH_MS {
            *self = Self::default();
        }
        let ObjectUpdate { key, object, votes, overlap, .. } = &mut self.update;
        if *key > 0 && !(now.is_stored || self.is_new) {
            *overlap = self.path.latest().to_vec();
        }
        let is_first = self.path.latest().is_empty();
        let follows_gap =
            was_missed && last_ms.is_some_and(|last_ms| now.time_ms - last_ms > GAP_MS);
        let ends_stretch = self.path.add(PathPoint {
            time_ms: now.time_ms,
            bbox,
            is_cut: track.is_cut,
            follows_gap,
        });
        let is_known = now.is_stored && track.id.is_some();
        if is_first || is_known && ends_stretch {
            self.path.forget_finished();
            (self.first_ms, object.place) = (now.time_ms, now.place());
        }
        *key = track.id.unwrap_or(0);
        object.track = track.shown_as.or(object.track);
        object.frame = [now.report.width, now.report.height];
        object.step_ms = step_ms.clamp(1, u32::MAX.into()) as u32;
        object.detections += 1;
        if let Some(Detection { label, class, .. }) = detection {
            // Those from before it was confirmed go with this one.
            let count = object.detections - votes.iter().map(|vote| vote.2).sum::<u32>();
            match votes.iter_mut().find(|vote| vote.0 == *label) {
                Some(vote) => vote.2 += count,
                None => votes.push((label.clone(), *class, count)),
            }
        }
        if is_known {
            object.detections = 0;
            votes.iter_mut().for_each(|vote| vote.2 = 0);
        } else {
            object.score = object.score.max(score);
            object.certainty = object.certainty.max(track.certainty);
        }
        (self.is_new, self.has_news) = (!now.is_stored, !now.is_stored);
    }

    pub fn describe(&mut self, traits: &Traits) {
        if self.update.object.traits != *traits {
            self.update.object.traits.join(traits);
        }
    }

    /// Whether the store is to have it.
    pub fn is_object(&self) -> bool {
        self.is_new && self.update.key > 0 && !self.update.votes.is_empty()
    }

    /// What is new of it since the last call.
    pub fn take(&mut self, namesakes: &mut Namesakes) -> ObjectUpdate {
        let ObjectUpdate { key, object, votes, overlap, view, has_ended, .. } = &mut self.update;
        if !self.is_new {
            let (overlap, view) = (self.path.latest().to_vec(), view.take());
            return ObjectUpdate { overlap, view, ..ObjectUpdate::default() };
        }
        let namesake_ms = object.track.map(|id| *namesakes.entry(id).or_insert(self.first_ms));
        if namesakes.len() > MAX_NAMESAKES {
            namesakes.pop_first();
        }
        let update = ObjectUpdate {
            key: *key,
            object: Object { path: self.path.take(), ..object.clone() },
            votes: votes.clone(),
            overlap: std::mem::take(overlap),
            namesake_ms: namesake_ms.filter(|&time_ms| time_ms != self.first_ms),
            view: view.take(),
            has_ended: *has_ended,
        };
        (object.detections, self.has_news) = (0, false);
        votes.iter_mut().for_each(|vote| vote.2 = 0);
        update
    }
}
