//! How sure it is that a track is an object, and one of its own. Most false boxes lie on a better
//! one of their class, or score less than that detector's true ones do.

use serde::{Deserialize, Serialize};

/// The sum of squared scores that confirms a track.
const CONFIRMATION: f32 = 0.8;
/// The sum that proves it. This one takes time, and scores that are as good as usual.
const PROOF: f32 = 1.0;
/// The seconds in view that count as one detection towards that.
const PROOF_STEP: f32 = 0.25;
/// Detections further apart than this many seconds are more independent, and count for more.
const EVIDENCE_STEP: f32 = 0.15;
/// The most times as much that they count.
const MAX_EVIDENCE: f32 = 3.0;
/// How much less a detection counts if it lies wholly on a better one.
const NESTED: f32 = 0.8;
/// The score with which such a detection is an object of its own.
const NESTED_SCORE: f32 = 0.9;
/// The share of a track's detections that must be of an object of its own, and not weak.
const OWN_SHARE: f32 = 0.55;
/// The same for it to cross a line or a zone's boundary, as to move so is evidence too.
const CROSSING_SHARE: f32 = 0.15;
/// The time over which that share is taken, in seconds.
const OWN_MEMORY: f32 = 2.0;
/// A score is as good as usual if it falls short of 1 by no more than this many times the mean.
const SHORTFALL: f32 = 1.2;
/// The least that a worse one counts for.
const LEAST_USUAL: f32 = 0.2;
/// The mean is that of about this many detections of proven tracks.
const SHORTFALL_MEMORY: f32 = 100.0;
/// What it is before any, and the least that it is taken to be.
const SHORTFALLS: [f32; 2] = [0.2, 0.01];
/// The longest that an object that is missed is taken to be there still, in seconds.
pub const BLINK: f32 = 0.4;
/// That time starts where this share of missed objects is back within it, and is reached this much
/// higher.
const RETURNS: [f32; 2] = [0.3, 0.48];
/// The share before any was missed.
const FIRST_RETURNS: f32 = 0.7;
/// It is that of about this many.
const RETURN_MEMORY: f32 = 30.0;

/// What has been learnt of a source's detector.
#[derive(Debug, Serialize, Deserialize)]
pub struct Habits {
    /// By how much the scores of proven tracks usually fall short of 1.
    shortfall: f32,
    /// The share of the objects that it misses that it soon finds again.
    returns: f32,
}

impl Default for Habits {
    fn default() -> Self {
        Self { shortfall: SHORTFALLS[0], returns: FIRST_RETURNS }
    }
}

impl Habits {
    /// How long it may miss an object that is there.
    pub fn blink(&self) -> f32 {
        BLINK * ((self.returns - RETURNS[0]) / RETURNS[1]).clamp(0.0, 1.0)
    }

    /// Notes that a missed object `is_back` within [`BLINK`], or is not.
    pub fn learn_miss(&mut self, is_back: bool) {
        self.returns += (f32::from(is_back) - self.returns) / RETURN_MEMORY;
    }
}

/// What one track's detections have said, from the first that was not weak.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    detections: f32,
    sum: f32,
    proof: f32,
    own_share: f32,
}

impl Evidence {
    /// Adds a detection, which came a `step` after the last frame. `nested` is the largest share of
    /// it that lies on a better detection of its class.
    pub fn add(&mut self, step: f32, score: f32, weak: bool, nested: f32, habits: &mut Habits) {
        let is_first = self.detections == 0.0;
        if weak && is_first {
            return;
        }
        let shortfall = (1.0 - score).max(SHORTFALLS[1]);
        self.detections += 1.0;
        let times = |unit: f32| if is_first { 1.0 } else { (step / unit).min(MAX_EVIDENCE) };
        let worth = score.powi(2) * (1.0 - NESTED * nested);
        let usual = (SHORTFALL * habits.shortfall / shortfall).powi(2).clamp(LEAST_USUAL, 1.0);
        self.sum += worth * times(EVIDENCE_STEP).max(1.0);
        self.proof += worth * usual * times(PROOF_STEP);
        let is_own = !weak && score >= NESTED_SCORE * nested;
        let share = (step / OWN_MEMORY).clamp(self.detections.recip(), 1.0);
        self.own_share += share * (f32::from(is_own) - self.own_share);
        if self.is_proof() {
            habits.shortfall += (shortfall - habits.shortfall) / SHORTFALL_MEMORY;
        }
    }

    pub fn confirms(&self) -> bool {
        self.sum >= CONFIRMATION
    }

    /// Whether it is confirmed, and is not always a second box on another object.
    pub fn may_cross(&self) -> bool {
        self.confirms() && self.own_share >= CROSSING_SHARE
    }

    /// Whether it is a confirmed object, and no second box on another.
    pub fn counts(&self) -> bool {
        self.confirms() && self.own_share >= OWN_SHARE
    }

    /// Whether it counts, and is no passing mistake of the detector's.
    pub fn is_proof(&self) -> bool {
        self.counts() && self.proof >= PROOF
    }
}
