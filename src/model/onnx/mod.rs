//! Reading what an ONNX file declares, and writing small ones, with no runtime loaded.

mod batch;
mod external;
mod layers;
pub mod proto;
pub mod quantise;
pub mod rewrite;
pub(super) mod rows;
#[cfg(test)]
mod tests;
mod weights;
mod writer;

use std::collections::{BTreeSet, HashSet};

use prost::Message;
use prost::bytes::Bytes;

pub(super) use batch::with_batch;
pub(super) use external::inline_weights;
pub use layers::Layers;
pub use weights::Weights;
pub use writer::{Attribute, GraphWriter, Value};

use super::metadata::{Ending, Metadata};
use crate::base::error::{Error, Result};
use crate::base::tensor::{DType, DYNAMIC, Signature, TensorInfo};

/// What an ONNX file says about itself.
pub(super) struct Declared {
    pub signature: Signature,
    pub metadata: Metadata,
    pub has_half: bool,
    /// The files beside it that hold its weights.
    pub weight_files: BTreeSet<String>,
    /// Its output has a row for each object, however many there are.
    pub has_open_rows: bool,
}

/// `None` unless `bytes` are a whole ONNX model.
pub(super) fn parse(bytes: Bytes) -> Option<proto::Model> {
    // The operator sets follow the graph, so a file cut between the two lacks them.
    let model = proto::Model::decode(bytes).ok()?;
    (model.graph.is_some() && !model.opset_import.is_empty()).then_some(model)
}

/// The graph of a model that is known to be whole.
pub fn graph_of(bytes: Bytes) -> proto::Graph {
    parse(bytes).and_then(|model| model.graph).unwrap_or_default()
}

pub(super) fn declared(model: proto::Model) -> Result<Declared> {
    let graph = model.graph.unwrap_or_default();
    // Old exporters list the weights among the inputs.
    let weights: HashSet<_> = graph.initializer.iter().map(|tensor| &tensor.name).collect();
    let inputs = graph.input.iter().filter(|input| !weights.contains(&input.name));
    let signature = Signature {
        inputs: inputs.map(tensor_info).collect::<Result<_>>()?,
        outputs: graph.output.iter().map(tensor_info).collect::<Result<_>>()?,
    };
    let has_half = graph.initializer.iter().any(|tensor| tensor.data_type == proto::FLOAT16)
        || graph.node.iter().any(casts_to_half)
        || signature
            .inputs
            .iter()
            .chain(&signature.outputs)
            .any(|info| info.dtype == DType::Float16);
    let mut metadata = Metadata::from_onnx(
        model.metadata_props.into_iter().map(|entry| (entry.key, entry.value)),
    )?;
    metadata.producer = model.producer_name;
    let ending =
        |output: &proto::ValueInfo| Some((output.name.clone(), ending(&graph, &output.name)?));
    metadata.endings = graph.output.iter().filter_map(ending).collect();
    let last = graph.output.first().and_then(|output| last_operator(&graph, &output.name));
    let has_open_rows = rows::are_open(&graph, &signature, last.map(|node| node.op_type.as_str()));
    let entries = graph.initializer.iter().flat_map(|tensor| &tensor.external_data);
    let weight_files =
        entries.filter(|entry| entry.key == "location").map(|entry| entry.value.clone()).collect();
    Ok(Declared { signature, metadata, has_half, weight_files, has_open_rows })
}

fn casts_to_half(node: &proto::Node) -> bool {
    let to_half = |setting: &proto::Attribute| {
        setting.name == "to" && setting.i == Some(proto::FLOAT16.into())
    };
    node.op_type == "Cast" && node.attribute.iter().any(to_half)
}

/// The last operator before `tensor` that does more than change a type or a shape.
fn last_operator<'a>(graph: &'a proto::Graph, tensor: &'a String) -> Option<&'a proto::Node> {
    let mut wanted = Some(tensor);
    for node in graph.node.iter().rev() {
        if wanted.is_some_and(|wanted| node.output.contains(wanted)) {
            match node.op_type.as_str() {
                "Identity" | "Cast" | "Reshape" | "Flatten" | "Squeeze" => {
                    wanted = node.input.first()
                }
                _ => return Some(node),
            }
        }
    }
    None
}

fn ending(graph: &proto::Graph, output: &String) -> Option<Ending> {
    match last_operator(graph, output).map(|node| node.op_type.as_str()) {
        Some("Softmax") => Some(Ending::Softmax),
        Some("Sigmoid") => Some(Ending::Sigmoid),
        Some("Gemm" | "MatMul" | "Add" | "Conv" | "GlobalAveragePool") | None => {
            Some(Ending::Logits)
        }
        Some(_) => None,
    }
}

fn tensor_info(value: &proto::ValueInfo) -> Result<TensorInfo> {
    let tensor = value.kind.as_ref().and_then(|kind| kind.tensor_type.as_ref());
    let dtype = match tensor.map(|tensor| tensor.elem_type) {
        Some(proto::FLOAT) => DType::Float32,
        Some(proto::FLOAT16) => DType::Float16,
        Some(proto::UINT8) => DType::Uint8,
        Some(proto::INT8) => DType::Int8,
        Some(proto::INT32) => DType::Int32,
        Some(proto::INT64) => DType::Int64,
        Some(proto::BOOL) => DType::Bool,
        _ => {
            return Err(Error::failure(format!(
                "`{}` is not a tensor of float32, float16, uint8, int8, int32, int64 or bool; \
                 export the model with one of those types",
                value.name
            )));
        }
    };
    let side = |side: &proto::Dimension| side.dim_value.filter(|&side| side > 0).unwrap_or(DYNAMIC);
    let shape = match tensor.and_then(|tensor| tensor.shape.as_ref()) {
        Some(shape) => shape.dim.iter().map(side).collect(),
        // Not even the rank is declared. An open side after the batch says "ask the runtime".
        None => vec![DYNAMIC; 2],
    };
    Ok(TensorInfo { name: value.name.clone(), dtype, shape })
}
