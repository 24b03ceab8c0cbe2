//! Forms of graph that exporters write and TensorRT does not import.

use std::collections::HashMap;

use prost::Message;

use crate::base::error::{Context, Result};
use crate::model::onnx::proto::{Graph, INT32, Node, UINT8, ValueInfo};
use crate::model::onnx::rewrite::{GRAPH, OUTPUT, rewrite};

/// The field number of `GraphProto.node`.
const NODE: u32 = 1;

/// Whether it has the integer operators, zero points or integer biases that ONNX Runtime's quantiser
/// writes.
pub fn is_quantised_for_cpu(graph: &Graph) -> bool {
    let constants: HashMap<_, _> = graph.initializer.iter().map(|it| (&it.name, it)).collect();
    let is_refused = |node: &Node| {
        node.input.get(2).and_then(|name| constants.get(name)).is_some_and(|zero_point| {
            matches!(zero_point.data_type, UINT8 | INT32)
                || zero_point.raw_data.iter().any(|&byte| byte != 0)
                || zero_point.int32_data.iter().any(|&value| value != 0)
        })
    };
    graph.node.iter().any(|node| match &*node.op_type {
        "QuantizeLinear" | "DequantizeLinear" => is_refused(node),
        "DynamicQuantizeLinear" | "ConvInteger" | "MatMulInteger" | "QGemm" => true,
        operator => operator.starts_with("QLinear"),
    })
}

/// The encoded `model`, whose graph is `graph`, with int32 for each output that is a map of classes
/// cast to uint8. TensorRT 8 has no such cast.
pub fn widen_class_maps(model: Vec<u8>, graph: &Graph) -> Result<Vec<u8>> {
    let makers: HashMap<_, _> =
        graph.node.iter().filter_map(|node| Some((node.output.first()?, node))).collect();
    // The last node before a tensor that does more than change its shape.
    let maker = |name: &String| {
        let before = |node: &&Node| makers.get(node.input.first()?).copied();
        let nodes = std::iter::successors(makers.get(name).copied(), before);
        nodes.take(makers.len()).find(|node| {
            !matches!(&*node.op_type, "Identity" | "Reshape" | "Squeeze" | "Unsqueeze")
        })
    };
    let cast_of = |output: &ValueInfo| {
        let is_bytes = output.kind.as_ref()?.tensor_type.as_ref()?.elem_type == UINT8;
        let cast = maker(&output.name).filter(|node| is_bytes && node.op_type == "Cast")?;
        matches!(&*maker(cast.input.first()?)?.op_type, "ArgMax" | "Greater").then_some(cast)
    };
    let casts = Vec::from_iter(graph.output.iter().filter_map(cast_of));
    if casts.is_empty() {
        return Ok(model);
    }
    let widen_cast = |encoded: &[u8]| {
        let mut node = Node::decode(encoded).context("damaged")?;
        if casts.iter().all(|cast| cast.output != node.output) {
            return Ok(encoded.to_vec());
        }
        let to = node.attribute.iter_mut().filter(|setting| setting.name == "to");
        to.for_each(|setting| setting.i = Some(INT32.into()));
        Ok(node.encode_to_vec())
    };
    let widen_output = |encoded: &[u8]| {
        let mut output = ValueInfo::decode(encoded).context("damaged")?;
        let is_cast = cast_of(&output).is_some();
        let tensor = output.kind.as_mut().and_then(|kind| kind.tensor_type.as_mut());
        tensor.filter(|_| is_cast).into_iter().for_each(|tensor| tensor.elem_type = INT32);
        Ok(output.encode_to_vec())
    };
    rewrite(&model, GRAPH, |graph| {
        rewrite(&rewrite(graph, NODE, widen_cast)?, OUTPUT, widen_output)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::onnx::Attribute::Int;
    use crate::model::onnx::proto::{FLOAT, INT8};
    use crate::model::onnx::{GraphWriter, graph_of};

    #[test]
    fn only_symmetric_int8_scales_are_for_tensorrt() {
        for (operator, dtype, zero_point, is_for_cpu) in [
            ("DequantizeLinear", INT8, &[0][..], false),
            ("DequantizeLinear", INT8, &[0x80], true),
            ("QuantizeLinear", UINT8, &[0], true),
            ("DequantizeLinear", INT32, &[0; 4], true),
            ("QLinearConv", INT8, &[0], true),
            ("Clip", UINT8, &[9], false),
        ] {
            let graph = GraphWriter::default();
            let (values, scale) = (graph.input("in", FLOAT, &[1]), graph.floats(&[], &[0.1]));
            graph.op(operator, &[values, scale, graph.constant(dtype, &[], zero_point)]);
            assert_eq!(is_quantised_for_cpu(&graph.into_graph()), is_for_cpu, "{operator} {dtype}");
        }
    }

    #[test]
    fn a_map_of_classes_becomes_int32_and_a_picture_stays_bytes() {
        let model = |classes: i32| {
            let graph = GraphWriter::default();
            let images = graph.input("images", FLOAT, &[1, 3, 4, 4]);
            let cast = |value, to: i32| graph.op_with("Cast", &[value], &[Int("to", to.into())]);
            let best = graph.op_with("ArgMax", &[images], &[Int("axis", 1)]);
            graph.output("classes", cast(best, classes), classes, &[1, 1, 4, 4]);
            graph.output("picture", cast(graph.op("Relu", &[images]), UINT8), UINT8, &[1, 3, 4, 4]);
            graph.finish(&[])
        };
        let widened = widen_class_maps(model(UINT8), &graph_of(model(UINT8).into()));
        assert_eq!(widened.unwrap(), model(INT32));
    }
}
