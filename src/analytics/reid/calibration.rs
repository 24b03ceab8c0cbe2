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
/// The log odds against a newcomer being someone known.
const PEOPLE_BAR: f32 = 1.25;
/// The same for other things, which have more doubles, and for which few models are trained.
const OTHER_BAR: f32 = 4.0;

/// The running mean and variance of samples.
#[derive(Debug, Default)]
pub struct Cosines {
    weight: f32,
    mean: f32,
    variance: f32,
}

impl Cosines {
    pub fn add(&mut self, cosine: f32, weight: f32) {
        self.weight = (self.weight + weight).min(MAX_WEIGHT);
        let (share, miss) = (weight / self.weight, cosine - self.mean);
        self.mean += share * miss;
        self.variance = (1.0 - share) * (self.variance + share * miss * miss);
    }

    /// The mean and the variance, which are as expected until there are samples.
    fn estimate(&self, expected: f32) -> (f32, f32) {
        let share = self.weight / (self.weight + PRIOR_WEIGHT);
        let blend = |prior: f32, measured: f32| prior + share * (measured - prior);
        (blend(expected, self.mean), blend(DEVIATION.powi(2), self.variance))
    }
}

/// What one label's cosines have been.
#[derive(Debug, Default)]
pub struct Calibration {
    pub same: Cosines,
    pub different: Cosines,
    is_people: bool,
}

impl Calibration {
    pub fn new(label: &str) -> Self {
        let is_people = PEOPLE.iter().any(|name| label.eq_ignore_ascii_case(name));
        Self { is_people, ..Self::default() }
    }

    /// The log of how much likelier `cosine` is for one object than for two, if both are normal
    /// with one variance. It is near 0 for any cosine where looks do not tell objects apart.
    pub fn evidence(&self, cosine: f32) -> f32 {
        let (same, variance) = self.same.estimate(SAME);
        let (different, other_variance) =
            self.different.estimate(if self.is_people { STRANGERS } else { SAME });
        // Strangers who look more alike than expected are believed at once.
        let different = different.max(self.different.mean);
        let variance = variance.max(other_variance).max(MIN_DEVIATION.powi(2));
        (same - different).max(0.0) / variance * (cosine - (same + different) / 2.0)
    }

    /// The evidence that it takes to give a track another's id.
    pub fn bar(&self) -> f32 {
        if self.is_people { PEOPLE_BAR } else { OTHER_BAR }
    }
}
