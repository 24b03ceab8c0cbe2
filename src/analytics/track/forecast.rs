//! How likely a detection is to be a track's next.

use super::measurement::{Measurement, centre, sides};

/// The degrees of freedom of Student's t, whose long tails allow for boxes cut short by occlusion.
const TAIL: f32 = 9.0;

/// The distribution of a track's next box.
pub struct Forecast {
    pub centre: [f32; 2],
    pub centre_variances: [f32; 2],
    bbox: [f32; 4],
    side_variances: [f32; 2],
    /// The covariance as L D L': L under the diagonal, and D on it.
    factors: [[f32; 4]; 4],
    peak: f32,
    size: f32,
}

impl Forecast {
    /// From the mean and covariance of x1, y1, x2, y2. Densities are for each `volume` of those,
    /// which suits an object of this `size`.
    pub fn new(bbox: [f32; 4], covariance: [[f32; 4]; 4], volume: f32, size: f32) -> Self {
        let both = |axis: usize| covariance[axis][axis] + covariance[axis + 2][axis + 2];
        let mut factors = covariance;
        for i in 0..4 {
            for j in 0..=i {
                let known: f32 =
                    (0..j).map(|k| factors[i][k] * factors[j][k] * factors[k][k]).sum();
                factors[i][j] = (factors[i][j] - known) / if j < i { factors[j][j] } else { 1.0 };
            }
        }
        let spread = |axis: usize| factors[axis][axis] * factors[axis + 2][axis + 2] / volume;
        Self {
            centre: centre(bbox),
            centre_variances: [0, 1]
                .map(|axis| both(axis) / 4.0 + covariance[axis][axis + 2] / 2.0),
            bbox,
            side_variances: [0, 1].map(|axis| both(axis) - 2.0 * covariance[axis][axis + 2]),
            factors,
            size,
            peak: -0.5 * (spread(0) * spread(1)).ln(),
        }
    }

    /// The squared distance, in standard deviations, at which the log-likelihood falls to `bar`.
    pub fn limit(&self, bar: f32) -> f32 {
        // The addition is for rounding.
        TAIL * (((self.peak - bar) * 2.0 / (TAIL + 4.0)).exp() - 1.0) + 0.01
    }

    /// How far off, across and down, a detection within `limit` can be.
    pub fn reach(&self, limit: f32) -> [f32; 2] {
        self.centre_variances.map(|variance| (limit * variance).sqrt())
    }

    /// How far `seen` lies from the forecast, across and down.
    pub fn miss(&self, seen: &Measurement) -> [f32; 2] {
        [0, 1].map(|axis| seen.centre[axis] - self.centre[axis])
    }

    /// The squared distance of `seen`, in standard deviations.
    pub fn distance(&self, seen: &Measurement) -> f32 {
        let mut misses = [0.0; 4];
        for (i, row) in self.factors.iter().enumerate() {
            misses[i] =
                seen.bbox[i] - self.bbox[i] - (0..i).map(|j| row[j] * misses[j]).sum::<f32>();
        }
        (0..4).map(|i| misses[i].powi(2) / self.factors[i][i]).sum()
    }

    /// The logarithm of the density at that distance, less a constant.
    pub fn log_likelihood(&self, seen: &Measurement, distance: f32) -> f32 {
        // A smaller box has that much less room in each of its four edges. Without this, a track
        // that has grown huge on its way out of the picture would fit any box.
        self.peak + 4.0 * (seen.size / self.size).min(1.0).ln()
            - (TAIL + 4.0) / 2.0 * (1.0 + distance / TAIL).ln()
    }

    /// About the same, had `seen` been exactly where it was expected.
    pub fn log_likelihood_in_place(&self, seen: &Measurement) -> f32 {
        let expected = sides(self.bbox);
        let distance =
            |axis: usize| (seen.sides[axis] - expected[axis]).powi(2) / self.side_variances[axis];
        self.peak - (distance(0) + distance(1)) / 2.0
    }
}
