//! Learns from the scene what a cosine between two looks is worth.
//!
//! Objects that are seen apart in one frame are different, and the views of an unbroken track are
//! of one object. That gives samples of both kinds without any labels.

/// The labels for which a model is trusted before the scene has shown that it tells them apart.
const PEOPLE: [&str; 3] = ["person", "people", "pedestrian"];
/// The cosine expected of one object, and of two that are not people, before any is measured.
const SAME: f32 = 0.85;
/// The same for two people.
const STRANGERS: f32 = 0.6;
/// The deviation expected of either.
const DEVIATION: f32 = 0.09;
/// How many samples those expectations count for.
const PRIOR_WEIGHT: f32 = 5.0;
/// Older samples fade beyond this many, so that the light may change.
const MAX_WEIGHT: f32 = 500.0;
/// No scene is taken to be more regular than this.
const MIN_DEVIATION: f32 = 0.05;

/// A running mean and variance.
#[derive(Debug)]
pub struct Cosines {
    weight: f32,
    mean: f32,
    variance: f32,
}

impl Cosines {
    fn expecting(mean: f32) -> Self {
        Self { weight: PRIOR_WEIGHT, mean, variance: DEVIATION.powi(2) }
    }

    pub fn add(&mut self, cosine: f32, weight: f32) {
        self.weight = (self.weight + weight).min(MAX_WEIGHT);
        let (share, miss) = (weight / self.weight, cosine - self.mean);
        self.mean += share * miss;
        self.variance = (1.0 - share) * (self.variance + share * miss * miss);
    }
}

/// What one label's cosines have been.
#[derive(Debug)]
pub struct Calibration {
    pub same: Cosines,
    pub different: Cosines,
}

impl Calibration {
    pub fn new(label: &str) -> Self {
        let is_person = PEOPLE.iter().any(|name| label.eq_ignore_ascii_case(name));
        let different = Cosines::expecting(if is_person { STRANGERS } else { SAME });
        Self { same: Cosines::expecting(SAME), different }
    }

    /// The log of how much likelier `cosine` is for one object than for two, if both are normal
    /// with one variance. It is near 0 for any cosine where looks do not tell objects apart.
    pub fn evidence(&self, cosine: f32) -> f32 {
        let Self { same, different } = self;
        let variance = same.variance.max(different.variance).max(MIN_DEVIATION.powi(2));
        let slope = (same.mean - different.mean).max(0.0) / variance;
        slope * (cosine - (same.mean + different.mean) / 2.0)
    }
}
