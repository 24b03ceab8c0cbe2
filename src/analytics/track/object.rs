//! One tracked object: what is expected of it, and what a detection must be like to be its next.

use super::flow::Flow;
use super::measurement::Measurement;
use super::motion::{Motion, Velocity};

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
const SPACE_BONUS: f32 = 0.3;
/// How much higher for a velocity that is guessed from others', for each unit of their distance.
const FLOW_PENALTY: f32 = 0.2;
/// How much higher for the guess that an object has not moved.
const STILL_PENALTY: f32 = 1.5;
/// How much higher again, for each box size a second at which it was moving.
const STILL_PACE: f32 = 2.0;
/// At steps of more seconds than this, an object may be well away from where it was first seen.
pub const SHORT_STEP: f32 = 0.06;
/// At steps of more seconds than this, its speed says little of where it is.
const LONG_STEP: f32 = 0.45;
/// The box sizes a second from which an object shows how things move.
const FLOW_PACE: f32 = 0.5;
/// The sum of squared scores that confirms a track.
const CONFIRMATION: f32 = 0.8;
/// Detections further apart than this, in seconds, are more independent, and count for more.
const EVIDENCE_STEP: f32 = 0.15;
/// The most times as much that they count.
const MAX_EVIDENCE: f32 = 3.0;
/// How long a confirmed track is kept without a detection, in seconds.
const PATIENCE: f32 = 2.0;
/// The same for one that is not confirmed.
const UNCONFIRMED_PATIENCE: f32 = 0.11;
/// The most time that one frame without a detection counts for: between frames, nobody looked.
const MAX_MISS: f32 = 0.7;
/// The most frames that it takes for a track to change its class.
const MAX_CLASS_LEAD: u32 = 30;

/// One detection.
#[derive(Debug, Clone, Copy)]
pub struct Observation {
    /// x1, y1, x2, y2 in picture heights, so that tracks outlive a change of resolution.
    pub bbox: [f32; 4],
    pub score: f32,
    /// A track keeps to one model's detections.
    pub model: usize,
    pub class: u32,
    /// It may hold a track, but weak ones alone never confirm one.
    pub weak: bool,
}

/// What an object may have done since it was last seen, other than keep its own course.
#[derive(Debug)]
struct Guess {
    motion: Motion,
    penalty: f32,
    /// It moved as others did there. If not, it stood still.
    is_flow: bool,
}

/// One object over time, with whatever the caller keeps about it.
#[derive(Debug)]
pub struct Track<T> {
    /// Given once the track is confirmed. Counts from 1 and is never used again.
    pub id: Option<u64>,
    /// Its detection in the latest frame, by index.
    pub observation: Option<usize>,
    /// The class that most of its recent detections had.
    pub class: u32,
    /// It has two detections, and went from one to the other as things do at that place.
    pub followed_flow: bool,
    pub notes: T,
    pub(super) model: usize,
    pub(super) motion: Motion,
    guesses: Vec<Guess>,
    first: Measurement,
    last: Measurement,
    last_score: f32,
    detections: u32,
    class_lead: u32,
    evidence: f32,
    /// Seconds since its first detection.
    age: f32,
    /// Seconds for which it has been missed.
    unseen: f32,
}

impl<T: Default> Track<T> {
    pub(super) fn new(index: usize, observation: &Observation, seen: &Measurement) -> Self {
        Self {
            id: None,
            observation: Some(index),
            class: observation.class,
            followed_flow: false,
            notes: T::default(),
            model: observation.model,
            motion: Motion::new(seen),
            guesses: Vec::new(),
            first: *seen,
            last: *seen,
            last_score: observation.score,
            detections: 1,
            class_lead: 1,
            evidence: if observation.weak { 0.0 } else { observation.score.powi(2) },
            age: 0.0,
            unseen: 0.0,
        }
    }

    /// The filtered box, in picture heights.
    pub fn bbox(&self) -> [f32; 4] {
        self.motion.bbox()
    }

    /// Moves on to the next frame, `step` seconds later.
    pub(super) fn predict(&mut self, step: f32, flow: &Flow, picture: [f32; 4]) {
        let is_young = self.detections == 1 && step > SHORT_STEP;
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
        self.motion.correct(seen);
        (self.observation, self.unseen) = (Some(index), 0.0);
        (self.last, self.last_score) = (*seen, observation.score);
        self.detections = self.detections.saturating_add(1);
        if !observation.weak || self.evidence > 0.0 {
            self.evidence +=
                observation.score.powi(2) * (step / EVIDENCE_STEP).clamp(1.0, MAX_EVIDENCE);
        }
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

    pub(super) fn miss(&mut self, step: f32) {
        self.unseen += step.min(MAX_MISS);
    }

    pub(super) fn is_due_an_id(&self) -> bool {
        self.id.is_none() && self.evidence >= CONFIRMATION
    }

    pub(super) fn is_recent(&self) -> bool {
        self.unseen <= UNCONFIRMED_PATIENCE
    }

    pub(super) fn is_over(&self) -> bool {
        self.unseen > if self.id.is_some() { PATIENCE } else { UNCONFIRMED_PATIENCE }
    }
}
