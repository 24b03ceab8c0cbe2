//! What a model puts out for two test pictures, where its shapes leave its layout in doubt.

use std::collections::HashMap;

use super::reduce::{Fetched, ModelOutputs, any_non_finite};
use super::spec::ModelSpec;
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::frame::{Frame, Image};

/// By each output's name, its values for either picture. An empty one shows nothing.
#[derive(Default)]
pub struct Sample(HashMap<String, [Vec<f32>; 2]>);

impl Sample {
    /// The sides of the two pictures' patches.
    pub const PATCHES: [usize; 2] = [8, 64];

    /// Faint patches of colour, the same in every run. They are under half of white, so that as
    /// values from 0 to 1 they all round to 0 in a quantised model of bytes.
    pub fn picture(patch: usize) -> Result<Frame> {
        const SIDE: usize = 256;
        let mut rng = fastrand::Rng::with_seed(patch as u64);
        let colours =
            Vec::from_iter((0..(SIDE / patch).pow(2)).map(|_| [(); 3].map(|()| rng.u8(56..120))));
        let pixel = |at: usize| colours[at / SIDE / patch * (SIDE / patch) + at % SIDE / patch];
        let bytes = Vec::from_iter((0..SIDE * SIDE).flat_map(pixel));
        Ok(Image::rgb(Size::new(SIDE as u32, SIDE as u32), SIDE * 3, &bytes)?.to_frame())
    }

    /// `spec` fetched its `outputs` whole.
    pub fn new(spec: &ModelSpec, outputs: [&ModelOutputs; 2]) -> Self {
        let values = |index| {
            outputs.map(|outputs| match outputs.fetched.get(index) {
                Some(Fetched::Whole(tensor)) => tensor.to_f32(),
                _ => Vec::new(),
            })
        };
        let names = spec.outputs.iter().map(|(info, _)| info.name.clone());
        Self(names.zip((0..).map(values)).collect())
    }

    pub fn of(&self, output: &str) -> Option<&[Vec<f32>; 2]> {
        self.0.get(output).filter(|both| both.iter().all(|values| !any_non_finite(values)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_finite(&self) -> bool {
        self.0.keys().all(|output| self.of(output).is_some())
    }
}
