//! The camera's own movement, estimated from the boxes: what most tracks miss by in common.
//!
//! How much the picture shakes is learnt as it goes, so a fixed camera gets next to no correction.

use serde::{Deserialize, Serialize};

/// The least shake, in picture heights over one second. It lets a camera start to move.
const LEAST_SHAKE: f32 = 0.005;
/// The shake assumed at first.
const FIRST_SHAKE: f32 = 0.047;
/// The time over which shake is averaged, in seconds.
const SHAKE_MEMORY: f32 = 1.2;
/// The time in which a pan is expected to die down, in seconds.
const PAN_MEMORY: f32 = 0.4;
/// The share of an unexpected movement that is expected to go on.
const PAN_GAIN: f32 = 0.5;
/// The largest unexpected movement that is looked for, in picture heights over one second.
const REACH: f32 = 0.4;
/// How fast the odds against a jolt grow with its size: the power of Student's t.
const JOLT_ODDS: f32 = 2.0;
/// The squared miss, in standard deviations, at which a track has half its say.
const OUTLIER: f32 = 6.0;
/// A camera shakes about its place, so it is no further off after more seconds than this.
const LONGEST_SHAKE: f32 = 1.0;
/// The most shifts that are put to the vote.
const MAX_CANDIDATES: usize = 16;

/// A detection that would be a track's, had the picture moved by `miss`.
#[derive(Debug, Clone, Copy)]
pub struct Clue {
    pub track: usize,
    pub miss: [f32; 2],
    pub variances: [f32; 2],
    /// What the pair would gain then.
    pub gain: f32,
}

impl Clue {
    /// What the pair gains if the picture moved by `shift`.
    fn support(&self, shift: [f32; 2]) -> f32 {
        let distance = |axis: usize| (self.miss[axis] - shift[axis]).powi(2) / self.variances[axis];
        (self.gain - (distance(0) + distance(1)) / 2.0).max(0.0)
    }
}

/// The picture's movement, across and down.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CameraMotion {
    speed: [f32; 2],
    /// How fast it moved in the last step, expectedly or not.
    pub last_speed: [f32; 2],
    /// The variance that the picture's position gains in a second.
    shake: [f32; 2],
}

impl Default for CameraMotion {
    fn default() -> Self {
        Self { speed: [0.0; 2], last_speed: [0.0; 2], shake: [FIRST_SHAKE.powi(2); 2] }
    }
}

impl CameraMotion {
    /// The movement expected in the next `step` seconds.
    pub fn predict(&mut self, step: f32) -> [f32; 2] {
        self.speed = self.speed.map(|speed| speed * (-step / PAN_MEMORY).exp());
        self.speed.map(|speed| speed * step)
    }

    /// How far from its track a clue may lie.
    pub fn reach(step: f32) -> f32 {
        REACH * step.min(LONGEST_SHAKE).sqrt()
    }

    /// The further movement that `clues` show, and its variance. A track's clues come together.
    pub fn correct(&mut self, step: f32, clues: &[Clue]) -> ([f32; 2], [f32; 2]) {
        let step = step.min(LONGEST_SHAKE);
        let priors = self.shake.map(|shake| shake * step);
        let guess = vote(clues, priors);
        let agreeing: Vec<&Clue> = best_of_each_track(clues, guess).collect();
        let estimates = [0, 1].map(|axis| refine(&agreeing, axis, guess[axis], priors[axis]));
        for (axis, (shift, variance)) in estimates.into_iter().enumerate() {
            self.last_speed[axis] = self.speed[axis] + shift / step;
            self.speed[axis] += PAN_GAIN * shift / step;
            let shake = ((shift * shift + variance) / step).max(LEAST_SHAKE.powi(2));
            self.shake[axis] += (shake - self.shake[axis]) * (1.0 - (-step / SHAKE_MEMORY).exp());
        }
        (estimates.map(|(shift, _)| shift), estimates.map(|(_, variance)| variance))
    }
}

fn best_of_each_track(clues: &[Clue], shift: [f32; 2]) -> impl Iterator<Item = &Clue> {
    clues.chunk_by(|a, b| a.track == b.track).filter_map(move |clues| {
        let supports = clues.iter().map(|clue| (clue, clue.support(shift)));
        let best =
            supports.filter(|(_, support)| *support > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
        best.map(|(clue, _)| clue)
    })
}

/// The shift that explains the most, among none at all and those that single clues suggest.
fn vote(clues: &[Clue], priors: [f32; 2]) -> [f32; 2] {
    let merit = |shift: [f32; 2]| {
        let jolt = shift[0].powi(2) / priors[0] + shift[1].powi(2) / priors[1];
        let support: f32 = best_of_each_track(clues, shift).map(|clue| clue.support(shift)).sum();
        support - JOLT_ODDS * (1.0 + jolt / 4.0).ln()
    };
    let suggested = clues.iter().step_by(clues.len() / MAX_CANDIDATES + 1).map(|clue| clue.miss);
    let merits = suggested.chain([[0.0; 2]]).map(|shift| (shift, merit(shift)));
    merits.max_by(|a, b| a.1.total_cmp(&b.1)).map_or([0.0; 2], |(shift, _)| shift)
}

/// The mean miss along `axis` and its variance. Objects that move by themselves lose their weight.
fn refine(clues: &[&Clue], axis: usize, guess: f32, prior: f32) -> (f32, f32) {
    let (mut shift, mut variance) = (guess, prior);
    for _ in 0..3 {
        let (mut sum, mut weights) = (0.0, (prior + shift * shift / OUTLIER).recip());
        for clue in clues {
            let (miss, noise) = (clue.miss[axis], clue.variances[axis]);
            let weight = (noise + (miss - shift).powi(2) / OUTLIER).recip();
            sum += weight * miss;
            weights += weight;
        }
        (shift, variance) = (sum / weights, weights.recip());
    }
    (shift, variance)
}
