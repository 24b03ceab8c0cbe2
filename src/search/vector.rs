//! A vector as a store keeps it: a float32, by which each of the signed bytes after it is multiplied.
//! That is a quarter of the size, and moves a cosine by about 0.001.

/// The largest magnitude in a [`Probe`]. Its products with 4,096 bytes still add up within an `i32`.
const PROBE_RANGE: f32 = 4095.0;

/// Of a vector whose length is 1. An empty one, which stands for a view that gave none, stays empty.
pub fn encode(vector: &[f32]) -> Vec<u8> {
    let step = largest(vector) / f32::from(i8::MAX);
    let scale = (!vector.is_empty()).then_some(step.to_le_bytes()).into_iter().flatten();
    scale.chain(vector.iter().map(|value| ((value / step).round() as i8).cast_unsigned())).collect()
}

pub fn decode(stored: &[u8]) -> Vec<f32> {
    let Some((step, values)) = stored.split_first_chunk() else { return Vec::new() };
    values.iter().map(|value| f32::from(value.cast_signed()) * f32::from_le_bytes(*step)).collect()
}

fn largest(vector: &[f32]) -> f32 {
    vector.iter().fold(f32::MIN_POSITIVE, |most, value| most.max(value.abs()))
}

/// A vector that is to be compared with many stored ones, in whole numbers, which is fastest.
#[derive(Default)]
pub struct Probe {
    step: f32,
    values: Vec<i16>,
}

impl Probe {
    pub fn new(vector: &[f32]) -> Self {
        let step = largest(vector) / PROBE_RANGE;
        Self { step, values: vector.iter().map(|value| (value / step).round() as i16).collect() }
    }

    /// `None` unless both have values, and as many.
    pub fn cosine(&self, stored: &[u8]) -> Option<f32> {
        let (step, values) = stored.split_first_chunk()?;
        if values.is_empty() || values.len() != self.values.len() {
            return None;
        }
        let product =
            |(&ours, theirs): (&i16, &u8)| i32::from(ours) * i32::from(theirs.cast_signed());
        let sum = self.values.iter().zip(values).map(product).fold(0, i32::wrapping_add);
        Some(sum as f32 * self.step * f32::from_le_bytes(*step))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_vectors_keep_their_cosines() {
        let mut rng = fastrand::Rng::with_seed(27);
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        for _ in 0..50 {
            let [a, b] = [(); 2].map(|()| {
                let mut values = Vec::from_iter((0..768).map(|_| rng.f32() - 0.5));
                // As in SigLIP's, one value is far beyond the rest.
                values[7] = -3.0;
                let length = dot(&values, &values).sqrt();
                Vec::from_iter(values.iter().map(|value| value / length))
            });
            let cosine = Probe::new(&a).cosine(&encode(&b)).unwrap();
            assert!((cosine - dot(&a, &b)).abs() < 0.003, "{cosine}");
            assert!((dot(&decode(&encode(&a)), &a) - 1.0).abs() < 0.003);
            assert_eq!(Probe::new(&a).cosine(&encode(&b[1..])), None);
            assert_eq!(Probe::new(&a).cosine(&encode(&[])), None);
        }
    }
}
