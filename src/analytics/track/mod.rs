//! Follows objects from frame to frame by their motion alone, without looking ahead.
//!
//! Each frame, every track forecasts its box, the camera's movement is taken out, and detections
//! go to the tracks that explain them better than a new object would. A new track also tries other
//! guesses: that it moved as things do at that place, or that it stood still. What is left over is
//! paired by overlap.

pub(super) mod assign;
mod camera;
mod evidence;
mod flow;
mod forecast;
mod grid;
mod measurement;
mod motion;
mod object;
mod rest;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use assign::{Pair, assign};
use camera::{CameraMotion, Clue};
use evidence::Habits;
use flow::Flow;
use grid::SpatialIndex;
pub use measurement::cut_edges;
use measurement::{Measurement, centre, sides};
pub use motion::Movement;
use object::WEAK_PENALTY;
pub use object::{MAX_PATIENCE, Observation, Track};

use crate::base::geometry::{area, intersection, iou};

/// The detector's threshold when tracking is on.
pub const WEAK_FLOOR: f32 = 0.1;

/// A detection that overlaps a tracked one by this much is the same object, as another class.
const DUPLICATE_IOU: f32 = 0.8;
/// Time steps are whole numbers of this many seconds.
const TICK: f32 = 1.0 / 120.0;
/// A longer gap between frames counts as this many seconds, which keeps variances finite.
const MAX_STEP: f32 = 60.0;
/// The most tracks that vote on the camera's movement. Each looks at a fixed share of the picture,
/// so the work would otherwise grow with the square of a crowd.
const MAX_VOTERS: usize = 400;
/// Fewer detections than this are quicker to go through than to sort into cells.
const FEW_DETECTIONS: usize = 16;

/// One source's tracks. Stores keep it, so a change of its fields or theirs needs a new `FORMAT` in
/// `checkpoint.rs`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(serialize = "", deserialize = "T: Default"))]
pub struct Tracker<T> {
    /// The whole picture, as a box.
    pub picture: [f32; 4],
    flow: Flow,
    tracks: Vec<Track<T>>,
    camera: CameraMotion,
    step: f32,
    habits: Habits,
    last_id: u64,
    last_serial: u64,
}

impl<T> Default for Tracker<T> {
    /// With a picture so large that it cuts no box off.
    fn default() -> Self {
        let (flow, tracks, camera, step, habits, last_id, last_serial) = Default::default();
        let picture = [-16.0, -16.0, 16.0, 16.0];
        Self { picture, flow, tracks, camera, step, habits, last_id, last_serial }
    }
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
        let seen: Vec<_> =
            observations.iter().map(|o| Measurement::new(o.bbox, o.score, self.picture)).collect();
        let centres = seen.iter().enumerate().filter_map(|(n, seen)| Some((n, (*seen)?.centre)));
        let grid = SpatialIndex::new(centres, cells);
        let pan = self.camera.predict(self.step);
        for track in &mut self.tracks {
            track.predict(self.step, &self.flow, self.picture);
            track.shift(pan);
        }
        let shake = self.follow_camera(observations, &seen, &grid);
        let mut taken = vec![false; observations.len()];
        for Pair { track, detection, .. } in self.pair_up(observations, &seen, &grid, shake) {
            let (track, Some(seen)) = (&mut self.tracks[track], &seen[detection]) else { continue };
            track.choose_motion(seen, shake, self.picture);
            track.take(self.step, detection, &observations[detection], seen);
            taken[detection] = true;
        }
        for Pair { track, detection, .. } in self.pair_by_overlap(observations, &grid, &taken) {
            let (track, Some(seen)) = (&mut self.tracks[track], &seen[detection]) else { continue };
            track.motion.jolt(seen.bbox);
            track.followed_flow = false;
            track.take(self.step, detection, &observations[detection], seen);
            taken[detection] = true;
        }
        self.start_tracks(observations, &seen, &grid, taken);
        self.weigh(observations, &grid);
        for track in &mut self.tracks {
            track.end_frame(self.step, &mut self.habits, observations);
            if track.observation.is_none() {
                continue;
            }
            if track.is_due_an_id() {
                self.last_id += 1;
                track.id = Some(self.last_id);
            }
            track.teach(&mut self.flow, self.picture);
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
        let pan = self.camera.last_speed.map(|speed| speed * elapsed);
        self.tracks.iter().filter_map(move |it| Some((it.id?, it.motion.movement(elapsed, pan))))
    }

    /// Ends every track, as after a break in the video. Ids keep counting, and the flow is kept.
    pub fn end_all(&mut self) -> Vec<Track<T>> {
        (self.camera, self.step) = Default::default();
        std::mem::take(&mut self.tracks)
    }

    /// Shifts the tracks as the picture has moved, and returns the variance of that shift.
    fn follow_camera(
        &mut self,
        observations: &[Observation],
        seen: &[Option<Measurement>],
        grid: &SpatialIndex,
    ) -> [f32; 2] {
        let reach = CameraMotion::reach(self.step);
        let (mut clues, mut near) = (Vec::new(), Vec::new());
        let recent = self.tracks.iter().filter(|track| track.is_recent() && !track.is_covered);
        let stride = recent.clone().count().div_ceil(MAX_VOTERS).max(1);
        for (index, track) in recent.step_by(stride).enumerate() {
            let forecast = track.motion.forecast([0.0; 2], self.picture);
            near.clear();
            grid.near(forecast.centre, [reach; 2]).for_each(|detection| near.push(detection));
            // The vote samples the clues by their order, which must not depend on the cells.
            near.sort_unstable();
            for &detection in &near {
                let Some(seen) = &seen[detection] else { continue };
                let observation = &observations[detection];
                // The middle of what shows of an object at rest may move, but the picture has not.
                let miss = if track.rest.holds(seen.bbox) { [0.0; 2] } else { forecast.miss(seen) };
                if miss[0].abs().max(miss[1].abs()) < reach && track.suits(observation) {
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
            track.shift(shift);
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
        let (mut pairs, mut own) = (Vec::new(), Vec::new());
        let best_score = observations.iter().map(|one| one.score).fold(1.0, f32::max);
        let lowest_bar = WEAK_PENALTY * (1.0 - best_score);
        for (index, track) in self.tracks.iter().enumerate() {
            let bonus = track.bonus(self.step, observations.len());
            for (motion, penalty) in track.motions() {
                let forecast = motion.forecast(shake, self.picture);
                let limit = forecast.limit(lowest_bar + penalty - bonus);
                for detection in grid.near(forecast.centre, forecast.reach(limit)) {
                    let Some(seen) = &seen[detection] else { continue };
                    let (observation, distance) =
                        (&observations[detection], forecast.distance(seen));
                    if distance < limit && track.suits(observation) {
                        let bar = track.bar(observation) + penalty - bonus;
                        let gain = forecast.log_likelihood(seen, distance) - bar;
                        own.extend((gain > 0.0).then_some(Pair { track: index, detection, gain }));
                    }
                }
            }
            // Each detection is paired with the track's motion that explains it best.
            own.sort_unstable_by(|a, b| {
                a.detection.cmp(&b.detection).then(b.gain.total_cmp(&a.gain))
            });
            own.dedup_by_key(|pair| pair.detection);
            pairs.append(&mut own);
        }
        assign(pairs)
    }

    /// A second chance for what is left: a detector's box may jump, and a camera may turn.
    fn pair_by_overlap(
        &self,
        observations: &[Observation],
        grid: &SpatialIndex,
        taken: &[bool],
    ) -> Vec<Pair> {
        let mut pairs = Vec::new();
        for (index, track) in self.tracks.iter().enumerate() {
            if track.observation.is_some() {
                continue;
            }
            for detection in near(grid, observations, track.bbox()).filter(|&it| !taken[it]) {
                let gain = track.overlap(&observations[detection]);
                if gain > 0.0 && track.suits(&observations[detection]) {
                    pairs.push(Pair { track: index, detection, gain });
                }
            }
        }
        assign(pairs)
    }

    /// Adds each detection to its track's evidence. A part of an object at rest may well be weak.
    fn weigh(&mut self, observations: &[Observation], grid: &SpatialIndex) {
        for track in &mut self.tracks {
            let Some(index) = track.observation else { continue };
            let Observation { bbox, score, class, weak, .. } = observations[index];
            let nested = (near(grid, observations, bbox).map(|other| &observations[other]))
                .filter(|other| other.score > score && other.class == class)
                .map(|other| area(intersection(other.bbox, bbox)) / area(bbox))
                .fold(0.0, f32::max);
            let weak = weak && !track.is_covered;
            track.evidence.add(self.step, score, weak, nested, &mut self.habits);
        }
    }

    fn start_tracks(
        &mut self,
        observations: &[Observation],
        seen: &[Option<Measurement>],
        grid: &SpatialIndex,
        mut taken: Vec<bool>,
    ) {
        // A part of an object may be found twice, as two classes.
        for track in self.tracks.iter().filter(|track| track.is_covered && track.id.is_some()) {
            for part in near(grid, observations, track.rest.bbox) {
                let Observation { bbox, model, .. } = observations[part];
                taken[part] |= model == track.model && track.rest.holds(bbox);
            }
        }
        for (index, observation) in observations.iter().enumerate() {
            let Some(seen) = &seen[index] else { continue };
            // A weak detection starts a track too, as it may be the only one before a line.
            if taken[index] {
                continue;
            }
            let repeats = |other: usize| {
                taken[other]
                    && observations[other].model == observation.model
                    && iou(observations[other].bbox, observation.bbox) > DUPLICATE_IOU
            };
            // A box that overlaps this one by over a half has its centre inside it.
            if !grid.near(seen.centre, seen.sides.map(|side| side / 2.0)).any(repeats) {
                self.last_serial += 1;
                self.tracks.push(Track::new(self.last_serial, index, observation, seen));
                taken[index] = true;
            }
        }
    }
}

/// The detections whose centres are within the sides of `bbox` from its centre.
fn near(
    grid: &SpatialIndex,
    observations: &[Observation],
    bbox: [f32; 4],
) -> impl Iterator<Item = usize> {
    let (middle, reach) = (centre(bbox), sides(bbox));
    grid.near(middle, reach).filter(move |&index| {
        let other = centre(observations[index].bbox);
        (0..2).all(|axis| (other[axis] - middle[axis]).abs() <= reach[axis])
    })
}
