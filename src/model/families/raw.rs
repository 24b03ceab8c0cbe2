//! Any model at all: its outputs are passed on as they are.

use super::{Family, Fit, Interpretation, Output, Style};
use crate::base::error::Result;
use crate::base::report::RawTensor;
use crate::model::decode::{Decoder, FrameOutputs, Yields};
use crate::model::labels::ClassCount;

pub const FAMILY: Family =
    Family { name: "raw", expects: "any outputs", read: |outline| Some(reading(&outline.outputs)) };

pub fn reading(outputs: &[Output]) -> Interpretation {
    let template = |output: &Output| {
        let batch = (output.sides.len() < output.info.shape.len()).then_some(1);
        let shape = batch.into_iter().chain(output.sides.iter().map(|&side| side as i64)).collect();
        (output.index, RawTensor { name: output.info.name.clone(), shape, ..RawTensor::default() })
    };
    let (all, raw) =
        (outputs.iter().map(|it| it.index), Raw(outputs.iter().map(template).collect()));
    Interpretation::whole(all, raw, ClassCount::None, Fit::OnRequest, Style::PLAIN)
}

/// Each output's index, with its result but for the data.
struct Raw(Vec<(usize, RawTensor)>);

impl Decoder for Raw {
    fn yields(&self) -> Yields {
        Yields::Tensors
    }

    fn decode(&self, frame: &mut FrameOutputs) -> Result<()> {
        for (output, template) in &self.0 {
            let tensor = RawTensor {
                data: frame.floats(*output)?,
                model: frame.model.cloned(),
                ..template.clone()
            };
            frame.report.tensors.push(tensor);
        }
        Ok(())
    }
}
