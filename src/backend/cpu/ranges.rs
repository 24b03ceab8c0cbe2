//! The ranges that a model's tensors reach on some footage, which INT8 takes its scales from.

use std::collections::BTreeSet;

use super::network::{OrtNetwork, bytes_of};
use super::worker::{Worker, prepare};
use crate::backend::{BackendOptions, Crop};
use crate::base::error::{Error, Result};
use crate::base::progress;
use crate::base::sync::cores;
use crate::base::tensor::{DType, Signature};
use crate::model::onnx::quantise;
use crate::model::{ModelFile, ModelSet};

/// Those of `tensors` in `file`, one of `models` that frames alone feed, on `crops` as a run would
/// prepare them.
pub fn measure_ranges(
    models: &ModelSet,
    file: &ModelFile,
    tensors: &BTreeSet<String>,
    crops: &[Crop],
) -> Result<quantise::Ranges> {
    // The preprocessing follows from the family, which only a loaded model's outputs show.
    let mut specs = Worker::load(models, cores(), 0, BackendOptions::default())?.specs;
    specs.retain(|spec| spec.name == file.name);
    let (model, output) = quantise::with_ranges(&file.bytes()?, tensors)?;
    let inputs = specs.iter().flat_map(|spec| &spec.inputs).map(|(info, _)| info.clone());
    let signature = Signature { inputs: inputs.collect(), outputs: vec![output] };
    let mut network = OrtNetwork::open(file, Some(&model), signature, cores())?;

    let batch = specs.iter().find_map(|spec| spec.batch).unwrap_or(1);
    let bar = progress::bar(Some(crops.len() as u64), "calibrating {wide_bar} {pos}/{len}");
    let mut largest = vec![0.0_f32; tensors.len()];
    for crops in crops.chunks(batch) {
        let inputs = prepare(&specs, crops, batch)?;
        let outputs = network.run(inputs.iter().flatten())?;
        let row: &[f32] = bytemuck::cast_slice(bytes_of(&outputs[0], DType::Float32)?);
        largest.iter_mut().zip(row).for_each(|(largest, seen)| *largest = largest.max(*seen));
        bar.inc(crops.len() as u64);
    }
    // A tensor that stayed zero, or overflowed, has no scale and so stays in floats.
    let ranges: quantise::Ranges =
        tensors.iter().cloned().zip(largest).filter(|(_, largest)| largest.is_normal()).collect();
    match ranges.is_empty() {
        true => Err(Error::failure("the footage gives its layers no values; try other footage")),
        false => Ok(ranges),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cpu::tests::stamped;
    use crate::base::pool::{self, Pool};
    use crate::model::onnx::{self, GraphWriter, proto::FLOAT};

    /// The ranges of ten convolutions that each multiply by -2, on frames of these greys.
    fn ranges(batch: i64, greys: &[u8]) -> Result<Vec<f32>> {
        let (graph, shape) = (GraphWriter::default(), [batch, 1, 2, 2]);
        let pixels = graph.input("images", onnx::proto::UINT8, &shape);
        let mut planes = graph.op_with("Cast", &[pixels], &[onnx::Attribute::Int("to", 1)]);
        for _ in 0..10 {
            planes = graph.op("Conv", &[planes, graph.floats(&[1, 1, 1, 1], &[-2.0])]);
        }
        graph.output("planes", planes, FLOAT, &shape);
        let (models, _file) = ModelSet::of_bytes(&graph.finish(&[]), Some("raw"));
        let (file, pool) = (&models.files()[0], Pool::new(greys.len(), pool::heap()));
        let tensors = quantise::int8_part(&onnx::graph_of(file.bytes()?.into())).tensors;
        let crops = Vec::from_iter(greys.iter().map(|&grey| stamped(&pool, grey)));
        Ok(measure_ranges(&models, file, &tensors, &crops)?.into_values().collect())
    }

    #[test]
    fn a_range_is_the_largest_magnitude_in_any_frame() {
        for (batch, greys) in [(-1, [3, 9, 5]), (2, [3, 5, 9])] {
            assert_eq!(ranges(batch, &greys).unwrap(), [9.0 * 128.0, 9.0 * 256.0]);
        }
        assert!(ranges(1, &[0]).unwrap_err().to_string().contains("other footage"));
    }
}
