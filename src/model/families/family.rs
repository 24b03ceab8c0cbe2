//! What a family is, and what it says of a model.

use std::sync::Arc;

use super::outline::ModelOutline;
use crate::base::geometry::Resize;
use crate::frame::preprocess::Channels;
use crate::model::decode::Decoder;
use crate::model::labels::ClassCount;
use crate::model::reduce::Fetch;

pub struct Family {
    /// The value of `--family`.
    pub name: &'static str,
    /// The outputs that it reads, for error messages.
    pub(super) expects: &'static str,
    /// `None` if the outputs cannot be this family's.
    pub(super) read: fn(&ModelOutline) -> Option<Interpretation>,
}

/// A model understood as one of a family.
pub struct Interpretation {
    pub(super) fit: Fit,
    pub style: Style,
    pub classes: ClassCount,
    /// By the output's index. The other outputs are skipped.
    pub fetches: Vec<(usize, Fetch)>,
    pub decoder: Arc<dyn Decoder>,
}

impl Interpretation {
    /// For a `decoder` that reads all of the values of `outputs`.
    pub(super) fn whole(
        outputs: impl IntoIterator<Item = usize>,
        decoder: impl Decoder + 'static,
        classes: ClassCount,
        fit: Fit,
        style: Style,
    ) -> Self {
        let fetches = outputs.into_iter().map(|output| (output, Fetch::Whole)).collect();
        Self { fit, style, classes, fetches, decoder: Arc::new(decoder) }
    }
}

/// How strongly a model points to a family.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// Its values for the test pictures speak against it. The user may know better.
    Contradicted,
    /// It can be read this way, but only if the user says so.
    OnRequest,
    /// Its shapes are those of the family, and nothing in its values is not.
    Shapes,
    /// Its outputs also bear the names that the family's exporter gives.
    Names,
    /// The labels are symbols, and as many as its output has room for.
    Alphabet,
    Metadata,
}

/// A family's usual preprocessing.
#[derive(Debug, Clone, Copy)]
pub struct Style {
    pub resize: Resize,
    pub crop_fraction: f32,
    pub channels: Channels,
    pub pad: f32,
    pub scale: f32,
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

impl Style {
    /// Stretched, RGB, from 0 to 1.
    pub const PLAIN: Self = Self {
        resize: Resize::Stretch,
        crop_fraction: 1.0,
        channels: Channels::Rgb,
        pad: 114.0,
        scale: 1.0 / 255.0,
        mean: [0.0; 3],
        std: [1.0; 3],
    };
    pub const LETTERBOX: Self = Self { resize: Resize::Letterbox, ..Self::PLAIN };
    /// From -1 to 1.
    pub const CENTRED: Self = Self { mean: [0.5; 3], std: [0.5; 3], ..Self::PLAIN };
    pub const IMAGENET: Self =
        Self { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], ..Self::PLAIN };

    /// For one channel, which a mean and deviation for each colour do not suit.
    pub fn for_grey(self) -> Self {
        if self.mean == [self.mean[0]; 3] { self } else { self.unnormalised() }
    }

    pub fn unnormalised(self) -> Self {
        Self { mean: Self::PLAIN.mean, std: Self::PLAIN.std, ..self }
    }
}
