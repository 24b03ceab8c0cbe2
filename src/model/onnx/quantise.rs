//! Which tensors of a graph may be INT8, and how to learn their ranges.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use prost::Message;

use super::Attribute::Int;
use super::GraphWriter;
use super::proto::{FLOAT, Graph, Node};
use super::rewrite::{GRAPH, rewrite};
use crate::base::error::Result;
use crate::base::tensor::{DType, TensorInfo};

/// So many convolutions stay in floats at the start, where a few channels are ten times the rest and
/// every later layer inherits the error, and at the end with all that follows them, as one scale cannot
/// serve both boxes and scores.
const ENDS: [usize; 2] = [7, 2];
/// The same for a network that starts with depthwise convolutions. Those have few channels, of very
/// different ranges.
const LIGHT_ENDS: [usize; 2] = [11, 5];

/// The largest magnitude of each tensor that may be INT8.
pub type Ranges = BTreeMap<String, f32>;

/// Whether the graph is quantised already, with Q/DQ nodes.
pub fn has_own_scales(graph: &Graph) -> bool {
    graph.node.iter().any(|node| node.op_type == "DequantizeLinear")
}

/// The part of a graph where INT8 costs few results.
#[derive(Debug, Default)]
pub struct Int8Part {
    pub tensors: BTreeSet<String>,
    /// How many convolutions both read and write those.
    pub convolutions: usize,
}

/// It leaves out the start and the end of the network, grouped convolutions, attention, and all that is
/// computed from constants and shapes, such as a detector's grid. After any of those, it resumes with
/// the next convolution's output.
pub fn int8_part(graph: &Graph) -> Int8Part {
    let before = convolutions_before(graph);
    let after = convolutions_after(graph);
    let most = |counts: &HashMap<&str, usize>, node: &Node| {
        node.output.iter().filter_map(|name| counts.get(name.as_str()).copied()).max()
    };
    let nodes = || graph.node.iter().filter_map(|node| Some((node, most(&before, node)?)));
    let is_light = nodes().any(|(node, depth)| depth <= LIGHT_ENDS[0] && is_grouped(node));
    let [first, last] = if is_light { LIGHT_ENDS } else { ENDS };
    let mut part = Int8Part::default();
    for (node, depth) in nodes() {
        let is_attention =
            matches!(node.op_type.as_str(), "MatMul" | "Softmax" | "Transpose" | "Reshape");
        let is_last = most(&after, node).unwrap_or(0) < last;
        let reads_int8 = node.input.iter().any(|name| part.tensors.contains(name));
        let is_fit = !(depth < first || is_last || is_grouped(node) || is_attention);
        if is_fit && (reads_int8 || is_convolution(node)) {
            part.tensors.extend(node.output.iter().filter(|name| !name.is_empty()).cloned());
            part.convolutions += usize::from(reads_int8 && is_convolution(node));
        }
    }
    part
}

/// The encoded `model` with one more output, a row of the largest magnitude in each of `tensors`.
pub fn with_ranges(model: &[u8], tensors: &BTreeSet<String>) -> Result<(Vec<u8>, TensorInfo)> {
    let (name, shape) = ("framepipe/ranges".to_owned(), vec![1, tensors.len() as i64]);
    let tail = GraphWriter::with_prefix(&name);
    let largest = Vec::from_iter(tensors.iter().map(|tensor| {
        let values = tail.op_with("Cast", &[tail.existing(tensor)], &[Int("to", FLOAT.into())]);
        let largest = tail.op("ReduceMax", &[tail.op("Abs", &[values])]);
        tail.op_with("Flatten", &[largest], &[Int("axis", 0)])
    }));
    tail.output(&name, tail.op_with("Concat", &largest, &[Int("axis", 1)]), FLOAT, &shape);
    let tail = tail.into_graph().encode_to_vec();
    // Encoded messages merge when joined.
    let model = rewrite(model, GRAPH, |graph| Ok([graph, &tail].concat()))?;
    Ok((model, TensorInfo { name, dtype: DType::Float32, shape }))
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
    use crate::model::onnx::graph_of;

    /// 20 convolutions, each with a SiLU, to whose tenth a grid is added that is made from its shape.
    fn network(grouped: usize) -> Graph {
        let writer = GraphWriter::default();
        let mut planes = writer.input("images", FLOAT, &[1, 2, 4, 4]);
        for index in 0..20 {
            let weights = writer.op("Abs", &[writer.floats(&[1], &[1.0])]);
            let group = Int("group", if index == grouped { 2 } else { 1 });
            planes = writer.op_with("Conv", &[planes, weights], &[group]);
            planes = writer.op("Mul", &[planes, writer.op("Sigmoid", &[planes])]);
            if index == 9 {
                let grid = writer.op("ConstantOfShape", &[writer.op("Shape", &[planes])]);
                planes = writer.op("Add", &[planes, grid]);
            }
        }
        writer.output("scores", planes, FLOAT, &[1, 2, 4, 4]);
        graph_of(writer.finish(&[]).into())
    }

    /// For each node with one of `operators`, `8` if its output may be INT8.
    fn pattern(graph: &Graph, operators: &[&str]) -> String {
        let tensors = int8_part(graph).tensors;
        let nodes = graph.node.iter().filter(|node| operators.contains(&&*node.op_type));
        nodes.map(|node| if tensors.contains(&node.output[0]) { '8' } else { 'f' }).collect()
    }

    #[test]
    fn the_ends_and_grouped_convolutions_stay_in_floats_with_their_activations() {
        for (grouped, expected, convolutions) in
            [(12, "ffffff888888f88888ff", 9), (1, "ffffffffff88888fffff", 4)]
        {
            let graph = network(grouped);
            for operator in ["Conv", "Sigmoid", "Mul"] {
                assert_eq!(pattern(&graph, &[operator]), expected, "{operator}");
            }
            assert_eq!(int8_part(&graph).convolutions, convolutions);
        }
    }

    #[test]
    fn what_is_computed_from_constants_and_shapes_stays_in_floats() {
        let graph = network(12);
        assert_eq!(pattern(&graph, &["Shape", "ConstantOfShape", "Add"]), "ff8");
        assert_eq!(pattern(&graph, &["Abs"]), "f".repeat(20));
    }
}
