//! One tracked object: what is expected of it, and what a detection must be like to be its next.

use serde::{Deserialize, Serialize};

use super::evidence::{BLINK, Evidence, Habits};
use super::flow::Flow;
use super::measurement::{Measurement, shifted};
use super::motion::{Motion, Velocity};
use super::rest::Rest;
use crate::base::geometry::iou;

/// How much higher the log-likelihood of a match must be at a score of 0.
pub const WEAK_PENALTY: f32 = 1.0;
/// How much higher for a detection of another class, if both classes are sure.
const CLASS_PENALTY: f32 = 5.0;
/// How much higher for a track that was not seen in the last frame.
const LOST_PENALTY: f32 = 1.0;
/// How much lower for a track with one detection, and so no speed yet, after a `LONG_STEP`. A long
/// step spreads every forecast thin, but makes new objects no likelier.
const YOUNG_BONUS: f32 = 2.0;
/// The same for an older track.
const STEP_BONUS: f32 = 1.0;
/// How much lower again, for each factor of e by which the picture is emptier than a crowd.
const SPACE_BONUS: f32 = 0.35;
/// How much higher for a velocity that is guessed from others', for each unit of their distance.
const FLOW_PENALTY: f32 = 0.2;
/// How much higher for the guess that an object has not moved.
const STILL_PENALTY: f32 = 1.5;
/// How much higher again, for each box size a second at which it was moving.
const STILL_PACE: f32 = 2.0;
/// At steps of more seconds than this, its speed says little of where it is.
const LONG_STEP: f32 = 0.48;
/// The box sizes a second from which an object shows how things move.
const FLOW_PACE: f32 = 0.5;
/// How long a confirmed track is kept without a detection, in seconds.
const PATIENCE: f32 = 3.0;
/// The same for one that was leaving the picture.
const LEAVING_PATIENCE: f32 = 0.6;
/// The same for one that is not confirmed.
const UNCONFIRMED_PATIENCE: f32 = 0.11;
/// The most time that one frame without a detection counts for: between frames, nobody looked.
const MAX_MISS: f32 = 0.7;
/// The overlap with which a track that fits nothing takes a detection that is left over.
const LEAST_OVERLAP: f32 = 0.35;
/// How much more it needs for each second unseen.
const OVERLAP_GROWTH: f32 = 0.3;
/// How much more at a score of 0.
const OVERLAP_SCORE: f32 = 0.3;
/// How much more for another class.
const OVERLAP_CLASS: f32 = 0.3;
/// How much longer an object at rest is waited for, for each second that it has stood.
const REST_PATIENCE: f32 = 1.0;
/// The longest wait, in seconds.
pub const MAX_PATIENCE: f32 = 50.0;
/// The longest that a missed object is taken to be there, as a share of the time that it was seen.
const BLINK_SHARE: f32 = 0.2;
/// The share of its time at rest for which it is taken to be there besides.
const REST_PRESENCE: f32 = 0.25;
/// The most frames that it takes for a track to change its class.
const MAX_CLASS_LEAD: u32 = 30;

/// One detection.
#[derive(Debug, Clone, Copy)]
pub struct Observation {
    /// x1, y1, x2, y2 in picture heights, so that tracks outlive a change of resolution.
    pub bbox: [f32; 4],
    pub score: f32,
    /// A track keeps to one model's detections, and to other models' of its class.
    pub model: usize,
    pub class: u32,
    /// It may hold a track, but weak ones alone never confirm one.
    pub weak: bool,
}

/// What an object may have done since it was last seen, other than keep its own course.
#[derive(Debug, Serialize, Deserialize)]
struct Guess {
    motion: Motion,
    penalty: f32,
    /// It moved as others did there. If not, it stood still.
    is_flow: bool,
}

/// One object over time, with whatever the caller keeps about it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(serialize = "", deserialize = "T: Default"))]
pub struct Track<T> {
    /// Tells it from the tracker's others from its first detection on.
    pub serial: u64,
    /// Given once the track is confirmed. Counts from 1 and is never used again.
    pub id: Option<u64>,
    /// Its detection in the latest frame, by index.
    pub observation: Option<usize>,
    /// The class that most of its recent detections had.
    pub class: u32,
    /// It has two detections, and went from one to the other as things do at that place.
    pub followed_flow: bool,
    pub evidence: Evidence,
    #[serde(skip)]
    pub notes: T,
    pub(super) model: usize,
    pub(super) motion: Motion,
    guesses: Vec<Guess>,
    pub(super) rest: Rest,
    /// It is at rest, and its last detection was of a part of it.
    pub is_covered: bool,
    first: Measurement,
    last: Measurement,
    /// The last detection's box, moved with the picture since.
    shown: [f32; 4],
    last_score: f32,
    detections: u32,
    class_lead: u32,
    /// It was missed, and is likelier gone than hidden.
    is_gone: bool,
    /// Seconds since its first detection.
    age: f32,
    /// Seconds for which it has been missed.
    unseen: f32,
}

impl<T: Default> Track<T> {
    pub(super) fn new(
        serial: u64,
        index: usize,
        observation: &Observation,
        seen: &Measurement,
    ) -> Self {
        Self {
            serial,
            id: None,
            observation: Some(index),
            class: observation.class,
            followed_flow: false,
            notes: T::default(),
            model: observation.model,
            motion: Motion::new(seen),
            guesses: Vec::new(),
            rest: Rest::new(seen.bbox),
            is_covered: false,
            first: *seen,
            last: *seen,
            shown: seen.bbox,
            last_score: observation.score,
            detections: 1,
            class_lead: 1,
            evidence: Evidence::default(),
            is_gone: false,
            age: 0.0,
            unseen: 0.0,
        }
    }

    /// The filtered box, in picture heights. That of an object at rest is whole, however little of
    /// it shows.
    pub fn bbox(&self) -> [f32; 4] {
        match self.observation {
            None if self.rest.seconds() > 0.0 => self.rest.bbox,
            _ => self.rest.whole(self.motion.bbox()),
        }
    }

    /// The box and the score of its detection in the latest frame. The box is whole if it is covered.
    pub fn found(&self) -> Option<([f32; 4], f32)> {
        let bbox = if self.is_covered { self.bbox() } else { self.last.bbox };
        self.observation.map(|_| (bbox, self.last_score))
    }

    /// Whether it counts, and is in view or likelier hidden than gone.
    pub fn is_present(&self) -> bool {
        self.evidence.counts() && !self.is_gone
    }

    /// Moves on to the next frame, `step` seconds later.
    pub(super) fn predict(&mut self, step: f32, flow: &Flow, picture: [f32; 4]) {
        let is_young = self.detections == 1;
        self.guesses.retain(|guess| guess.is_flow);
        if self.observation.take().is_some() && is_young {
            self.guesses.extend(flow.suggest(&self.last, picture).map(|(distance, velocity)| {
                let motion = Motion::guess(&self.last, velocity);
                Guess { motion, penalty: FLOW_PENALTY * distance, is_flow: true }
            }));
        }
        self.guesses.iter_mut().for_each(|guess| guess.motion.predict(step));
        if is_young || step > LONG_STEP {
            // What stands still is found in the same place however long nobody looked.
            let mut motion = Motion::guess(&self.last, Velocity::default());
            motion.predict(step.min(LONG_STEP));
            let penalty = STILL_PENALTY + STILL_PACE * self.motion.pace();
            self.guesses.push(Guess { motion, penalty, is_flow: false });
        }
        self.motion.predict(step);
        self.age += step;
    }

    /// Follows a movement of the whole picture.
    pub(super) fn shift(&mut self, by: [f32; 2]) {
        self.motion.shift(by);
        self.shown = shifted(self.shown, by);
        self.guesses.iter_mut().for_each(|guess| guess.motion.shift(by));
    }

    /// Its own course and then the guesses, each with what it adds to the `bar`.
    pub(super) fn motions(&self) -> impl Iterator<Item = (&Motion, f32)> {
        let guesses = self.guesses.iter().map(|guess| (&guess.motion, guess.penalty));
        [(&self.motion, 0.0)].into_iter().chain(guesses)
    }

    /// The log-likelihood that `observation` must reach to be this track's, and no new object.
    pub(super) fn bar(&self, observation: &Observation) -> f32 {
        let penalty = |applies: bool, penalty: f32| if applies { penalty } else { 0.0 };
        let sureness = self.last_score.min(observation.score).min(1.0).powi(2);
        WEAK_PENALTY * (1.0 - observation.score)
            + penalty(self.class != observation.class, CLASS_PENALTY * sureness)
            + penalty(self.unseen > 0.0, LOST_PENALTY)
    }

    /// What comes off the `bar` after a `step`, in a frame with that many `detections`.
    pub(super) fn bonus(&self, step: f32, detections: usize) -> f32 {
        if self.unseen > 0.0 {
            return 0.0;
        }
        let space = -(detections as f32 * self.last.size.powi(2)).ln().clamp(-4.0, 0.0);
        let bonus = if self.detections == 1 { YOUNG_BONUS } else { STEP_BONUS };
        (bonus + SPACE_BONUS * space) * (step / LONG_STEP).min(1.0)
    }

    /// Whether `observation` may be of the same object. Two models can find one class.
    pub(super) fn suits(&self, observation: &Observation) -> bool {
        observation.model == self.model || observation.class == self.class
    }

    /// How well a detection that no course explains overlaps this object. Over 0, it is enough.
    pub(super) fn overlap(&self, observation: &Observation) -> f32 {
        let Observation { bbox, class, score, .. } = *observation;
        let other_class = if class == self.class { 0.0 } else { OVERLAP_CLASS };
        if self.id.is_some() && self.rest.holds(bbox) {
            return iou(self.rest.bbox, bbox) - other_class;
        }
        let overlap = iou(self.shown, bbox).max(iou(self.motion.bbox(), bbox));
        let doubt = OVERLAP_GROWTH * self.unseen + OVERLAP_SCORE * (1.0 - score) + other_class;
        overlap - LEAST_OVERLAP - doubt
    }

    /// Takes up the guess, if any, that explains `seen` better than its own course does.
    pub(super) fn choose_motion(&mut self, seen: &Measurement, shake: [f32; 2], picture: [f32; 4]) {
        self.followed_flow = false;
        if self.guesses.is_empty() {
            return;
        }
        let fits = self.motions().map(|(motion, penalty)| {
            let forecast = motion.forecast(shake, picture);
            forecast.log_likelihood(seen, forecast.distance(seen)) - penalty
        });
        // `max` turns the NaN of a course that is long out of date into the worst fit.
        let best = fits.map(|fit| fit.max(f32::MIN)).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        if let Some(index) = best.and_then(|(index, _)| index.checked_sub(1)) {
            let Guess { motion, is_flow, .. } = self.guesses.swap_remove(index);
            (self.motion, self.followed_flow) = (motion, is_flow);
        }
        self.guesses.clear();
    }

    pub(super) fn take(
        &mut self,
        step: f32,
        index: usize,
        observation: &Observation,
        seen: &Measurement,
    ) {
        self.is_covered = self.rest.has_part(seen.bbox);
        if self.is_covered {
            self.rest.stay(step);
            self.motion.stop_at(self.rest.bbox);
        } else {
            self.motion.correct(seen);
            self.rest.follow(self.motion.bbox(), step);
        }
        (self.shown, self.model) = (seen.bbox, observation.model);
        self.observation = Some(index);
        (self.last, self.last_score) = (*seen, observation.score);
        self.detections = self.detections.saturating_add(1);
        if observation.class == self.class {
            self.class_lead = (self.class_lead + 1).min(MAX_CLASS_LEAD);
        } else if self.class_lead > 0 {
            self.class_lead -= 1;
        } else {
            self.class = observation.class;
        }
    }

    /// Tells `flow` how it moves. Any two boxes make a line, so only a third makes that sure.
    pub(super) fn teach(&self, flow: &mut Flow, picture: [f32; 4]) {
        let Some(id) = self.id.filter(|_| self.motion.pace() > FLOW_PACE) else { return };
        let (velocity, is_sure) = (self.motion.velocity(), self.detections > 2);
        if self.detections <= 3 {
            flow.learn(id, &self.first, velocity.after(-self.age), is_sure, picture);
        }
        flow.learn(id, &self.last, velocity, is_sure, picture);
    }

    /// Ends a frame, in which it was seen or missed among `all` of the detections.
    pub(super) fn end_frame(&mut self, step: f32, habits: &mut Habits, all: &[Observation]) {
        let before = self.unseen;
        self.unseen = if self.observation.is_some() { 0.0 } else { before + step.min(MAX_MISS) };
        let (is_back, is_leaving) = (self.unseen == 0.0, self.motion.is_leaving());
        let has_blinked = before > 0.0 && before <= BLINK && (is_back || self.unseen > BLINK);
        if has_blinked && !is_leaving && self.evidence.is_proof() {
            habits.learn_miss(is_back);
        }
        let blink = habits.blink().min(BLINK_SHARE * (self.age - self.unseen));
        let resting = REST_PRESENCE * self.rest.seconds();
        // What shrinks towards the picture's edge may be driving out, and not being covered.
        let is_hidden = || {
            self.is_covered && !self.last.cut.contains(&true)
                || self.rest.is_parked() && all.iter().any(|other| self.rest.is_behind(other.bbox))
        };
        self.is_gone = !is_back && (is_leaving || self.unseen > blink + resting) && !is_hidden();
    }

    pub(super) fn is_due_an_id(&self) -> bool {
        self.id.is_none() && self.evidence.confirms()
    }

    pub(super) fn is_recent(&self) -> bool {
        self.unseen <= UNCONFIRMED_PATIENCE
    }

    pub(super) fn is_over(&self) -> bool {
        let resting = REST_PATIENCE * self.rest.seconds();
        let moving = if self.motion.is_leaving() { LEAVING_PATIENCE } else { PATIENCE };
        let patience = (moving + resting).min(MAX_PATIENCE);
        self.unseen > if self.id.is_some() { patience } else { UNCONFIRMED_PATIENCE }
    }
}
