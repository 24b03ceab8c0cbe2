//! Where a box is heading: an extended Kalman filter in continuous time, so any time step is as
//! good as any other. All noise is relative to the box's size, so near and far objects behave alike.
//!
//! An object keeps its velocity in the world, not in the picture. One that comes nearer at a rate
//! `g` of its distance is `k = 1 / (1 - g t)` times as large after a time `t`, has moved `k` times
//! as far as its speed in the picture said, and is `k * k` times as fast.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::forecast::Forecast;
use super::measurement::{Measurement, centre, shifted, sides, whole_size};

/// A detector's error in an upright edge, as a share of the width, and in a level one, of the height.
const EDGE_ERROR: [f32; 2] = [0.086, 0.034];
/// The spread of a new object's speed, in box sizes a second.
const FIRST_SPEED: f32 = 2.9;
/// The spread of a new object's growth, a second.
const FIRST_GROWTH: f32 = 0.5;
/// How far speed drifts in a second, in box sizes a second.
const SPEED_DRIFT: f32 = 0.35;
/// How much further, as a share of the speed.
const STEERING: f32 = 0.18;
/// How far growth drifts in a second.
const GROWTH_DRIFT: f32 = 0.045;
/// How much further, for each box size a second of speed.
const GROWTH_STEERING: f32 = 0.067;
/// How far the centre strays from its course in a second, in box sizes.
const CENTRE_DRIFT: f32 = 0.023;
/// How far width and height drift in a second, as shares of themselves.
const SIDE_DRIFT: [f32; 2] = [0.14, 0.11];
/// The most of its distance that an object is expected to cover in one step.
const MAX_APPROACH: f32 = 0.5;
/// The spread of a speed that was guessed, in box sizes a second.
const GUESS_SPEED: f32 = 0.4;
/// How much wider it is, as a share of the speed.
const GUESS_SHARE: f32 = 0.25;
/// The spread of a growth that was guessed.
const GUESS_GROWTH: f32 = 0.15;
/// How much of the way in from the picture's edge a cut edge is expected to follow its object.
const CUT_FOLLOWS: f32 = 0.3;
/// The spread of that, as a share of the way.
const CUT_SPREAD: f32 = 0.5;
/// The spread, as a share of the side, at which a cut edge makes a match neither likelier nor less.
const CUT_FREE: f32 = 0.3;

/// The box sizes a second at which an object that is cut off is leaving the picture.
const LEAVING_PACE: f32 = 0.1;
/// The share of a jump's square that is added to an edge's variance.
const JOLT_PLACE: f32 = 0.3;
/// How many such jumps a second the speed may be off by.
const JOLT_SPEED: f32 = 2.0;

/// The state is a box's x1, y1, x2, y2, then its speeds across and down, then its growth.
const SPEED: usize = 4;
const GROWTH: usize = 6;
/// One more than the state needs, which suits vector instructions.
const N: usize = 8;

/// A box's speeds across and down, and the share of its size that it gains, all a second.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Velocity {
    pub speed: [f32; 2],
    pub growth: f32,
}

impl Velocity {
    /// How many times as large the box is after `step` seconds.
    fn scale(&self, step: f32) -> f32 {
        (1.0 - (self.growth * step).min(MAX_APPROACH)).recip()
    }

    /// What it has become after `step` seconds, which may be negative.
    pub fn after(&self, step: f32) -> Self {
        let scale = self.scale(step);
        let growth = self.growth * scale.min(1.0 / MAX_APPROACH);
        Self { speed: self.speed.map(|speed| speed * scale * scale), growth }
    }
}

/// How a box moves and grows over some time.
#[derive(Debug, Clone, Copy)]
pub struct Movement {
    from: [f32; 2],
    to: [f32; 2],
    pub scale: f32,
}

impl Movement {
    /// Where a point of the box ends up.
    pub fn apply(&self, point: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| self.to[axis] + self.scale * (point[axis] - self.from[axis]))
    }
}

/// The filter for one box.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Motion {
    bbox: [f32; 4],
    velocity: Velocity,
    covariance: [[f32; N]; N],
    /// The edges at which the picture cut the last detection off.
    cut: [bool; 4],
    /// The object's size, to which its speed is relative.
    size: f32,
}

impl Motion {
    /// Of an object that may be going anywhere.
    pub fn new(seen: &Measurement) -> Self {
        Self::start(seen, Velocity::default(), FIRST_SPEED * seen.size, FIRST_GROWTH)
    }

    /// Of an object that is thought to have about this velocity.
    pub fn guess(seen: &Measurement, velocity: Velocity) -> Self {
        let spread = GUESS_SPEED * seen.size + GUESS_SHARE * length(velocity.speed);
        Self::start(seen, velocity, spread, GUESS_GROWTH)
    }

    fn start(seen: &Measurement, velocity: Velocity, speed: f32, growth: f32) -> Self {
        let [x, y] = edge_noise(seen.sides).map(|noise| noise * seen.doubt);
        let variances = [x, y, x, y, speed * speed, speed * speed, growth * growth, 0.0];
        let covariance = from_fn(|i| from_fn(|j| if i == j { variances[i] } else { 0.0 }));
        Self { bbox: seen.bbox, velocity, covariance, cut: seen.cut, size: seen.size }
    }

    /// The estimate as x1, y1, x2, y2.
    pub fn bbox(&self) -> [f32; 4] {
        self.bbox
    }

    pub fn velocity(&self) -> Velocity {
        self.velocity
    }

    /// The speed in box sizes a second.
    pub fn pace(&self) -> f32 {
        length(self.velocity.speed) / self.size
    }

    /// Whether it is on its way out through an edge of the picture that cuts it off.
    pub fn is_leaving(&self) -> bool {
        let outwards = |i: usize| self.velocity.speed[i % 2] * if i < 2 { -1.0 } else { 1.0 };
        (0..4).any(|i| self.cut[i] && outwards(i) > LEAVING_PACE * self.size)
    }

    /// What the box does in `step` seconds, in which the whole picture moves by `pan`.
    pub fn movement(&self, step: f32, pan: [f32; 2]) -> Movement {
        let (from, scale) = (centre(self.bbox), self.velocity.scale(step));
        let to =
            [0, 1].map(|axis| from[axis] + self.velocity.speed[axis] * step * scale + pan[axis]);
        Movement { from, to, scale }
    }

    /// Moves on by `step` seconds.
    pub fn predict(&mut self, step: f32) {
        self.steer(step / 2.0);
        let (Movement { from, to, scale }, speed) =
            (self.movement(step, [0.0; 2]), self.velocity.speed);
        let bbox = from_fn(|i| to[i % 2] + scale * (self.bbox[i] - from[i % 2]));
        let by_growth: [f32; 4] = from_fn(|i| (bbox[i] - from[i % 2]) * step * scale);
        // Multiplies by the step's Jacobian from the left, and transposes.
        let carry = |rows: &[[f32; N]; N]| -> [[f32; N]; N] {
            let carried: [[f32; N]; N] = from_fn(|i| match i {
                ..SPEED => from_fn(|j| {
                    (1.0 + scale) / 2.0 * rows[i][j]
                        + (1.0 - scale) / 2.0 * rows[i ^ 2][j]
                        + step * scale * rows[SPEED + i % 2][j]
                        + by_growth[i] * rows[GROWTH][j]
                }),
                SPEED..GROWTH => from_fn(|j| {
                    let by_growth = 2.0 * speed[i % 2] * step * scale;
                    scale * scale * (rows[i][j] + by_growth * rows[GROWTH][j])
                }),
                _ => rows[i].map(|value| scale * value),
            });
            from_fn(|i| from_fn(|j| carried[j][i]))
        };
        // Rounding leaves it a little lopsided, which would grow until variances were negative.
        let carried = carry(&carry(&self.covariance));
        self.covariance = from_fn(|i| from_fn(|j| (carried[i][j] + carried[j][i]) / 2.0));
        (self.bbox, self.velocity, self.size) =
            (bbox, self.velocity.after(step), self.size * scale);
        self.steer(step / 2.0);
        let (stray, sides) = ((CENTRE_DRIFT * self.size).powi(2) * step, sides(bbox));
        for i in 0..4 {
            let stretch = (SIDE_DRIFT[i % 2] * sides[i % 2] / 2.0).powi(2) * step;
            self.covariance[i][i] += stray + stretch;
            self.covariance[i][i ^ 2] += stray - stretch;
        }
    }

    /// Allows for what the velocity may change by in `time`. What is fast changes more.
    fn steer(&mut self, time: f32) {
        let squared = self.velocity.speed.iter().map(|speed| speed * speed).sum::<f32>();
        for i in SPEED..GROWTH {
            self.covariance[i][i] +=
                time * ((SPEED_DRIFT * self.size).powi(2) + STEERING.powi(2) * squared);
        }
        self.covariance[GROWTH][GROWTH] +=
            time * (GROWTH_DRIFT.powi(2) + (GROWTH_STEERING / self.size).powi(2) * squared);
    }

    /// Puts the box back at `bbox`, standing still.
    pub fn stop_at(&mut self, bbox: [f32; 4]) {
        let [x, y] = edge_noise(sides(bbox));
        (self.bbox, self.velocity) = (bbox, Velocity::default());
        let speed = (GUESS_SPEED * self.size).powi(2);
        for (i, variance) in
            [x, y, x, y, speed, speed, GUESS_GROWTH.powi(2)].into_iter().enumerate()
        {
            set_apart(&mut self.covariance, i, variance);
        }
    }

    /// Allows for a box that has jumped to `bbox`, further than it could have.
    pub fn jolt(&mut self, bbox: [f32; 4]) {
        for (i, side) in bbox.into_iter().enumerate() {
            self.covariance[i][i] += JOLT_PLACE * (side - self.bbox[i]).powi(2);
        }
        let miss = [0, 1].map(|axis| centre(bbox)[axis] - centre(self.bbox)[axis]);
        for i in SPEED..GROWTH {
            self.covariance[i][i] += (JOLT_SPEED * miss[i % 2]).powi(2);
        }
    }

    /// Follows a movement of the whole picture.
    pub fn shift(&mut self, by: [f32; 2]) {
        self.bbox = shifted(self.bbox, by);
    }

    /// Where edge `i` will be seen and the variance of that, if the picture's edge is in the way.
    /// Such an edge says nothing of how the object moves.
    fn cut_edge(&self, i: usize, picture: [f32; 4]) -> Option<(f32, f32)> {
        let way = self.bbox[i] - picture[i];
        let is_beyond = (way < 0.0) == (i < 2);
        (is_beyond || self.cut[i]).then(|| {
            let place = picture[i] + if is_beyond { 0.0 } else { CUT_FOLLOWS * way };
            (place, self.covariance[i][i] + (CUT_SPREAD * way).powi(2))
        })
    }

    pub fn correct(&mut self, seen: &Measurement) {
        let noise = edge_noise(sides(self.bbox)).map(|noise| noise * seen.doubt);
        for i in 0..4 {
            if seen.cut[i] || self.cut[i] {
                self.bbox[i] = seen.bbox[i];
                set_apart(&mut self.covariance, i, noise[i % 2]);
                continue;
            }
            let (row, miss) = (self.covariance[i], seen.bbox[i] - self.bbox[i]);
            let gains = row.map(|value| value / (row[i] + noise[i % 2]));
            let Velocity { speed, growth } = &mut self.velocity;
            let state = self.bbox.iter_mut().chain(speed).chain([growth]);
            state.zip(gains).for_each(|(value, gain)| *value += gain * miss);
            for (values, gain) in self.covariance.iter_mut().zip(gains) {
                *values = from_fn(|j| values[j] - gain * row[j]);
            }
        }
        (self.cut, self.size) = (seen.cut, whole_size(sides(self.bbox), seen.cut));
        if !sides(self.bbox).iter().all(|side| *side > 0.0) {
            *self = Self::new(seen);
        }
    }

    /// Where the next detection should be, if the picture's own position has variance `shake`.
    pub fn forecast(&self, shake: [f32; 2], picture: [f32; 4]) -> Forecast {
        let (mut bbox, sides) = (self.bbox, sides(self.bbox));
        let noise = edge_noise(sides);
        let mut covariance: [[f32; 4]; 4] = from_fn(|i| {
            from_fn(|j| self.covariance[i][j] + if i % 2 == j % 2 { shake[i % 2] } else { 0.0 })
        });
        let mut volume = (sides[0] * sides[1]).powi(2);
        for i in 0..4 {
            if let Some((place, variance)) = self.cut_edge(i, picture) {
                bbox[i] = place;
                set_apart(&mut covariance, i, variance);
                // A new object's cut edge would be in the same place, so its spread costs nothing.
                volume *= (variance + noise[i % 2]).sqrt() / (CUT_FREE * sides[i % 2]);
            }
            covariance[i][i] += noise[i % 2];
        }
        Forecast::new(bbox, covariance, volume, self.size)
    }
}

/// Makes element `i` independent of the others.
fn set_apart<const M: usize>(covariance: &mut [[f32; M]; M], i: usize, variance: f32) {
    covariance.iter_mut().for_each(|row| row[i] = 0.0);
    covariance[i] = from_fn(|j| if i == j { variance } else { 0.0 });
}

fn edge_noise(sides: [f32; 2]) -> [f32; 2] {
    [0, 1].map(|axis| (EDGE_ERROR[axis] * sides[axis]).powi(2))
}

fn length([x, y]: [f32; 2]) -> f32 {
    (x * x + y * y).sqrt()
}
