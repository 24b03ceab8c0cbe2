//! Which parts of a graph may run in INT8.

use std::collections::HashMap;

use super::proto::{Graph, Node};

/// So many convolutions stay in floats at the start, as every later layer inherits their error, and
/// at the end with all that follows them, as one scale cannot serve both boxes and scores.
const ENDS: [usize; 2] = [2, 2];
/// The same for a network that starts with depthwise convolutions. Those have few channels, of very
/// different ranges.
const LIGHT_ENDS: [usize; 2] = [11, 5];

/// Whether the graph is quantised already, with Q/DQ nodes.
pub fn has_own_scales(graph: &Graph) -> bool {
    graph.node.iter().any(|node| node.op_type == "DequantizeLinear")
}

/// What calibration must leave alone, as INT8 would cost results there.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct FloatLayers {
    /// The tensors that they compute.
    pub outputs: Vec<String>,
    /// How many convolutions are not among them.
    pub int8_convolutions: usize,
}

/// The start and the end of the network, its grouped convolutions, and attention.
pub fn float_layers(graph: &Graph) -> FloatLayers {
    let before = convolutions_before(graph);
    let after = convolutions_after(graph);
    let most = |counts: &HashMap<&str, usize>, node: &Node| {
        node.output.iter().filter_map(|name| counts.get(name.as_str()).copied()).max()
    };
    let nodes = || graph.node.iter().filter_map(|node| Some((node, most(&before, node)?)));
    let is_light = nodes().any(|(node, depth)| depth <= LIGHT_ENDS[0] && is_grouped(node));
    let [first, last] = if is_light { LIGHT_ENDS } else { ENDS };
    let mut layers = FloatLayers::default();
    for (node, depth) in nodes() {
        let is_attention =
            matches!(node.op_type.as_str(), "MatMul" | "Softmax" | "Transpose" | "Reshape");
        let is_last = most(&after, node).unwrap_or(0) < last;
        if depth <= first || is_last || is_grouped(node) || is_attention {
            layers.outputs.extend(node.output.iter().cloned());
        } else {
            layers.int8_convolutions += usize::from(is_convolution(node));
        }
    }
    layers
}

/// For each tensor that is computed from the inputs' values: the most convolutions on a way to it.
fn convolutions_before(graph: &Graph) -> HashMap<&str, usize> {
    let mut counts: HashMap<_, _> = graph.input.iter().map(|input| (&*input.name, 0)).collect();
    for weights in &graph.initializer {
        counts.remove(&*weights.name);
    }
    for node in graph.node.iter().filter(|node| node.op_type != "Shape") {
        if let Some(&most) = node.input.iter().filter_map(|name| counts.get(&**name)).max() {
            let count = most + usize::from(is_convolution(node));
            counts.extend(node.output.iter().map(|name| (&**name, count)));
        }
    }
    counts
}

/// For each tensor that a node reads: the most convolutions on a way from it.
fn convolutions_after(graph: &Graph) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    for node in graph.node.iter().rev() {
        let most = node.output.iter().filter_map(|name| counts.get(&**name).copied()).max();
        let count = most.unwrap_or(0) + usize::from(is_convolution(node));
        for name in &node.input {
            let known: &mut usize = counts.entry(&**name).or_default();
            *known = count.max(*known);
        }
    }
    counts
}

fn is_convolution(node: &Node) -> bool {
    node.op_type == "Conv"
}

fn is_grouped(node: &Node) -> bool {
    is_convolution(node)
        && node.attribute.iter().any(|setting| setting.name == "group" && setting.i > Some(1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::onnx::proto::FLOAT;
    use crate::model::onnx::{Attribute, GraphWriter, graph_of};

    /// For each layer of a chain of 18 convolutions and a sigmoid, `f` if it stays in floats.
    fn pattern(grouped: usize) -> (String, usize) {
        let writer = GraphWriter::default();
        let mut planes = writer.input("images", FLOAT, &[1, 2, 4, 4]);
        for index in 0..18 {
            let weights = writer.op("Abs", &[writer.floats(&[1], &[1.0])]);
            let group = Attribute::Int("group", if index == grouped { 2 } else { 1 });
            planes = writer.op_with("Conv", &[planes, weights], &[group]);
        }
        writer.output("scores", writer.op("Sigmoid", &[planes]), FLOAT, &[1, 2, 4, 4]);
        let graph = graph_of(writer.finish(&[]).into());
        let layers = float_layers(&graph);
        let is_float = |node: &Node| layers.outputs.contains(&node.output[0]);
        assert!(!graph.node.iter().any(|node| node.op_type == "Abs" && is_float(node)));
        let shown = graph.node.iter().filter(|node| ["Conv", "Sigmoid"].contains(&&*node.op_type));
        (
            shown.map(|node| if is_float(node) { 'f' } else { '8' }).collect(),
            layers.int8_convolutions,
        )
    }

    #[test]
    fn the_ends_and_grouped_convolutions_stay_in_floats() {
        assert_eq!(pattern(12), ("ff8888888888f888fff".into(), 13));
        assert_eq!(pattern(1), ("fffffffffff88ffffff".into(), 2));
    }
}
