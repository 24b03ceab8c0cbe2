//! The camera's own movement, estimated from the boxes: what all tracks miss by in common.
//!
//! How much the picture shakes is learnt as it goes, so a fixed camera gets next to no correction.

/// The least shake, in picture heights over one second. It lets a camera start to move.
const LEAST_SHAKE: f32 = 0.005;
/// The shake assumed at first.
const FIRST_SHAKE: f32 = 0.03;
/// The time over which shake is averaged, in seconds.
const SHAKE_MEMORY: f32 = 1.0;
/// The time in which a pan is expected to die down, in seconds.
const PAN_MEMORY: f32 = 0.2;
/// The share of an unexpected movement that is expected to go on.
const PAN_GAIN: f32 = 0.5;
/// The squared miss, in standard deviations, at which a track has half its say.
const OUTLIER: f32 = 4.0;

/// By how much a detection missed its track's forecast along one axis.
#[derive(Debug, Clone, Copy)]
pub struct Miss {
    pub distance: f32,
    pub variance: f32,
}

/// The picture's movement along one axis.
#[derive(Debug, Clone, Copy)]
pub struct Pan {
    speed: f32,
    /// The variance that the picture's position gains in a second.
    shake: f32,
}

impl Default for Pan {
    fn default() -> Self {
        Self { speed: 0.0, shake: FIRST_SHAKE.powi(2) }
    }
}

impl Pan {
    /// The movement expected in the next `step` seconds.
    pub fn predict(&mut self, step: f32) -> f32 {
        self.speed *= (-step / PAN_MEMORY).exp();
        self.speed * step
    }

    /// The variance of that prediction.
    pub fn variance(&self, step: f32) -> f32 {
        (self.shake + LEAST_SHAKE.powi(2)) * step
    }

    /// The further movement that `misses` show, and its variance.
    pub fn correct(&mut self, step: f32, misses: &[Miss]) -> (f32, f32) {
        let prior = self.variance(step);
        let (mut shift, mut variance) = (0.0, prior);
        // A weighted mean in which objects that move by themselves lose their weight.
        for _ in 0..3 {
            let (mut sum, mut weights) = (0.0, prior.recip());
            for miss in misses {
                let surprise = (miss.distance - shift).powi(2) / (miss.variance + variance);
                let weight = (miss.variance * (1.0 + surprise / OUTLIER)).recip();
                sum += weight * miss.distance;
                weights += weight;
            }
            (shift, variance) = (sum / weights, weights.recip());
        }
        self.speed += PAN_GAIN * shift / step;
        let shake = (shift * shift + variance) / step - LEAST_SHAKE.powi(2);
        self.shake += (shake.max(0.0) - self.shake) * (1.0 - (-step / SHAKE_MEMORY).exp());
        (shift, variance)
    }
}
