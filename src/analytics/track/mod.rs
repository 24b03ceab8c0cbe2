//! Follows objects from frame to frame by their motion alone, without looking ahead.
//!
//! Each frame, every track forecasts its box, the camera's movement is taken out, and detections
//! go to the tracks that explain them better than a new object would.

pub(super) mod assign;
mod camera;
mod grid;
mod motion;
#[cfg(test)]
mod tests;

use assign::{Pair, assign};
use camera::{Camera, Clue};
use grid::SpatialIndex;
use motion::{Measurement, Motion, Movement};

use crate::base::geometry::iou;

/// The detector's threshold when tracking is on.
pub const WEAK_FLOOR: f32 = 0.1;

/// The log-likelihood of a new object, which a track must beat to take a detection.
const NEW_OBJECT: f32 = 0.0;
/// How much higher that bar is at a score of 0.
const WEAK_PENALTY: f32 = 1.0;
/// How much higher it is for a detection of another class.
const CLASS_PENALTY: f32 = 5.0;
/// How much higher it is for a track that was not seen in the last frame.
const LOST_PENALTY: f32 = 1.0;
/// The sum of squared scores that confirms a track.
const CONFIRMATION: f32 = 0.8;
/// How long a confirmed track is kept without a detection, in seconds.
const PATIENCE: f32 = 2.0;
/// The same for one that is not confirmed.
const UNCONFIRMED_PATIENCE: f32 = 0.11;
/// The most time that one frame without a detection counts for: between frames, nobody looked.
const MAX_MISS: f32 = 0.7;
/// A detection that overlaps a tracked one by this much is the same object, as another class.
const DUPLICATE_IOU: f32 = 0.8;
/// The most frames that it takes for a track to change its class.
const MAX_CLASS_LEAD: u32 = 30;
/// Time steps are whole numbers of this many seconds.
const TICK: f32 = 1.0 / 120.0;
/// A longer gap between frames counts as this many seconds, which keeps variances finite.
const MAX_STEP: f32 = 60.0;
/// The most tracks that vote on the camera's movement. Each looks at a fixed share of the picture,
/// so the work would otherwise grow with the square of a crowd.
const MAX_VOTERS: usize = 400;
/// Fewer detections than this are quicker to go through than to sort into cells.
const FEW_DETECTIONS: usize = 16;

/// One detection.
#[derive(Debug, Clone, Copy)]
pub struct Observation {
    /// x1, y1, x2, y2 in picture heights, so that tracks outlive a change of resolution.
    pub bbox: [f32; 4],
    pub score: f32,
    /// A track keeps to one model's detections.
    pub model: usize,
    pub class: u32,
    /// It may hold a track, but not start one.
    pub weak: bool,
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
    pub notes: T,
    class_lead: u32,
    model: usize,
    motion: Motion,
    evidence: f32,
    unseen: f32,
}

impl<T: Default> Track<T> {
    fn new(index: usize, observation: &Observation, seen: &Measurement) -> Self {
        Self {
            id: None,
            observation: Some(index),
            class: observation.class,
            notes: T::default(),
            class_lead: 1,
            model: observation.model,
            motion: Motion::new(seen),
            evidence: observation.score.powi(2),
            unseen: 0.0,
        }
    }

    /// The filtered box, in picture heights.
    pub fn bbox(&self) -> [f32; 4] {
        self.motion.bbox()
    }

    fn take(&mut self, index: usize, observation: &Observation, seen: &Measurement) {
        self.motion.correct(seen);
        self.observation = Some(index);
        self.unseen = 0.0;
        self.evidence += observation.score.powi(2);
        if observation.class == self.class {
            self.class_lead = (self.class_lead + 1).min(MAX_CLASS_LEAD);
        } else if self.class_lead > 0 {
            self.class_lead -= 1;
        } else {
            self.class = observation.class;
        }
    }

    /// The log-likelihood that `observation` must reach to be this track's.
    fn bar(&self, observation: &Observation) -> f32 {
        let penalty = |applies: bool, penalty: f32| if applies { penalty } else { 0.0 };
        NEW_OBJECT
            + WEAK_PENALTY * (1.0 - observation.score)
            + penalty(self.class != observation.class, CLASS_PENALTY)
            + penalty(self.unseen > 0.0, LOST_PENALTY)
    }

    fn is_over(&self) -> bool {
        self.unseen > if self.id.is_some() { PATIENCE } else { UNCONFIRMED_PATIENCE }
    }
}

/// One source's tracks.
#[derive(Debug, Default)]
pub struct Tracker<T> {
    tracks: Vec<Track<T>>,
    camera: Camera,
    step: f32,
    last_id: u64,
}

impl<T: Default> Tracker<T> {
    /// Takes a frame that came `elapsed` seconds after the last, and returns the tracks that ended.
    pub fn update(&mut self, elapsed: f32, observations: &[Observation]) -> Vec<Track<T>> {
        let cells = if observations.len() < FEW_DETECTIONS { 1 } else { observations.len() };
        self.update_in_cells(elapsed, observations, cells)
    }

    /// The result is the same for any number of `cells`; with one, every pair is looked at.
    fn update_in_cells(
        &mut self,
        elapsed: f32,
        observations: &[Observation],
        cells: usize,
    ) -> Vec<Track<T>> {
        let elapsed = elapsed.min(MAX_STEP);
        // Jitter in the timestamps of a steady video leaves the step exactly as it is.
        if (elapsed - self.step).abs() >= TICK || self.step == 0.0 {
            self.step = (elapsed / TICK).round().max(1.0) * TICK;
        }
        let seen: Vec<_> = observations.iter().map(|o| Measurement::new(o.bbox, o.score)).collect();
        let centres = seen.iter().enumerate().filter_map(|(n, seen)| Some((n, (*seen)?.centre)));
        let grid = SpatialIndex::new(centres, cells);
        let pan = self.camera.predict(self.step);
        for track in &mut self.tracks {
            track.observation = None;
            track.motion.predict(self.step);
            track.motion.shift(pan);
        }
        let shake = self.follow_camera(observations, &seen, &grid);
        let mut taken = vec![false; observations.len()];
        for Pair { track, detection, .. } in self.pair_up(observations, &seen, &grid, shake) {
            if let Some(seen) = &seen[detection] {
                self.tracks[track].take(detection, &observations[detection], seen);
                taken[detection] = true;
            }
        }
        self.start_tracks(observations, &seen, &grid, taken);
        for track in &mut self.tracks {
            if track.observation.is_none() {
                track.unseen += self.step.min(MAX_MISS);
            } else if track.id.is_none() && track.evidence >= CONFIRMATION {
                self.last_id += 1;
                track.id = Some(self.last_id);
            }
        }
        self.tracks.extract_if(.., |track| track.is_over()).collect()
    }

    /// The live tracks, oldest first.
    pub fn tracks(&self) -> &[Track<T>] {
        &self.tracks
    }

    pub fn tracks_mut(&mut self) -> &mut [Track<T>] {
        &mut self.tracks
    }

    /// How each confirmed track's box should have moved, `elapsed` seconds after the last frame.
    /// Frames that stop coming mean that nothing moves, so boxes stop after two steps.
    pub fn movements(&self, elapsed: f32) -> impl Iterator<Item = (u64, Movement)> {
        let elapsed = elapsed.min(2.0 * self.step);
        self.tracks.iter().filter_map(move |it| Some((it.id?, it.motion.movement(elapsed))))
    }

    /// Ends every track, as after a break in the video. Ids keep counting.
    pub fn end_all(&mut self) -> Vec<Track<T>> {
        std::mem::replace(self, Self { last_id: self.last_id, ..Self::default() }).tracks
    }

    /// Shifts the tracks as the picture has moved, and returns the variance of that shift.
    fn follow_camera(
        &mut self,
        observations: &[Observation],
        seen: &[Option<Measurement>],
        grid: &SpatialIndex,
    ) -> [f32; 2] {
        let reach = Camera::reach(self.step);
        let (mut clues, mut near) = (Vec::new(), Vec::new());
        let recent = self.tracks.iter().filter(|track| track.unseen <= UNCONFIRMED_PATIENCE);
        let stride = recent.clone().count().div_ceil(MAX_VOTERS).max(1);
        for (index, track) in recent.step_by(stride).enumerate() {
            let forecast = track.motion.forecast([0.0; 2]);
            near.clear();
            grid.near(forecast.centre, [reach; 2]).for_each(|detection| near.push(detection));
            // The vote samples the clues by their order, which must not depend on the cells.
            near.sort_unstable();
            for &detection in &near {
                let Some(seen) = &seen[detection] else { continue };
                let observation = &observations[detection];
                let miss = forecast.miss(seen);
                if miss[0].abs().max(miss[1].abs()) < reach && observation.model == track.model {
                    let gain = forecast.log_likelihood_in_place(seen) - track.bar(observation);
                    let variances = forecast.centre_variances;
                    clues.extend((gain > 0.0).then_some(Clue {
                        track: index,
                        miss,
                        variances,
                        gain,
                    }));
                }
            }
        }
        let (shift, variances) = self.camera.correct(self.step, &clues);
        for track in &mut self.tracks {
            track.motion.shift(shift);
        }
        variances
    }

    fn pair_up(
        &self,
        observations: &[Observation],
        seen: &[Option<Measurement>],
        grid: &SpatialIndex,
        shake: [f32; 2],
    ) -> Vec<Pair> {
        let mut pairs = Vec::new();
        let best_score = observations.iter().map(|one| one.score).fold(1.0, f32::max);
        let lowest_bar = NEW_OBJECT + WEAK_PENALTY * (1.0 - best_score);
        for (index, track) in self.tracks.iter().enumerate() {
            let forecast = track.motion.forecast(shake);
            for detection in grid.near(forecast.centre, forecast.reach(lowest_bar)) {
                let Some(seen) = &seen[detection] else { continue };
                let observation = &observations[detection];
                if forecast.is_near(seen) && observation.model == track.model {
                    let gain = forecast.log_likelihood(seen) - track.bar(observation);
                    if gain > 0.0 {
                        pairs.push(Pair { track: index, detection, gain });
                    }
                }
            }
        }
        assign(pairs)
    }

    fn start_tracks(
        &mut self,
        observations: &[Observation],
        seen: &[Option<Measurement>],
        grid: &SpatialIndex,
        mut taken: Vec<bool>,
    ) {
        for (index, observation) in observations.iter().enumerate() {
            let Some(seen) = &seen[index] else { continue };
            if taken[index] || observation.weak {
                continue;
            }
            let repeats = |other: usize| {
                taken[other]
                    && observations[other].model == observation.model
                    && iou(observations[other].bbox, observation.bbox) > DUPLICATE_IOU
            };
            // A box that overlaps this one by over a half has its centre inside it.
            if !grid.near(seen.centre, seen.sides.map(|side| side / 2.0)).any(repeats) {
                self.tracks.push(Track::new(index, observation, seen));
                taken[index] = true;
            }
        }
    }
}
