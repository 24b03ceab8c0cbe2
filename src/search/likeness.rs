//! How alike two objects look, or an object and some words.

use super::vector::Probe;

/// The share of `reid` in a likeness, where both have its vector.
const APPEARANCE_SHARE: f32 = 0.7;

/// What the models made of a picture or of words.
#[derive(Clone, Default)]
pub struct Looks {
    /// SigLIP's.
    pub vector: Vec<f32>,
    /// `reid`'s; empty if there is none.
    pub appearance: Vec<f32>,
}

impl Looks {
    pub fn likeness(&self, other: &Self) -> f32 {
        let cosine = |a: &[f32], b: &[f32]| {
            (a.len() == b.len() && !a.is_empty()).then(|| a.iter().zip(b).map(|(a, b)| a * b).sum())
        };
        let appearance = cosine(&self.appearance, &other.appearance);
        blend(cosine(&self.vector, &other.vector).unwrap_or(0.0), appearance)
    }
}

/// [`Looks`], to be compared with many stored vectors.
pub struct Sought {
    vector: Probe,
    appearance: Option<Probe>,
}

impl Sought {
    /// `uses_appearance` if the same model made that and the store's.
    pub fn new(Looks { vector, appearance }: &Looks, uses_appearance: bool) -> Self {
        let appearance =
            (uses_appearance && !appearance.is_empty()).then(|| Probe::new(appearance));
        Self { vector: Probe::new(vector), appearance }
    }

    pub fn has_appearance(&self) -> bool {
        self.appearance.is_some()
    }

    pub fn score(&self, vector: &[u8], appearance: &[u8]) -> Option<f32> {
        let appearance = self.appearance.as_ref().and_then(|probe| probe.cosine(appearance));
        Some(blend(self.vector.cosine(vector)?, appearance))
    }
}

/// `reid`'s cosines lie about twice as far from 1 as SigLIP's. With that evened out, objects that
/// have its vector can be ranked among those that have none.
fn blend(cosine: f32, appearance: Option<f32>) -> f32 {
    let evened = appearance.map_or(cosine, |cosine| (1.0 + cosine) / 2.0);
    cosine + APPEARANCE_SHARE * (evened - cosine)
}
