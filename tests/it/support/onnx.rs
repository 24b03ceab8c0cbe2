//! Tiny generated models, at opset 13, that both ONNX Runtime and TensorRT 8.5 can run.

#[allow(dead_code, reason = "the library uses the rest")]
#[path = "../../../src/model/onnx/proto.rs"]
pub mod proto;
#[path = "../../../src/model/onnx/writer.rs"]
mod writer;

use proto::FLOAT;
pub use writer::Attribute::{Int, Ints};
pub use writer::{GraphWriter, Value};

/// The side of the spotter's square input. Its boxes are exact to one such pixel.
const SPOTTER_SIDE: i64 = 96;

/// Returns its input. With `--family raw` that is the frame stretched, as RGB planes from 0 to 1.
pub fn echo(width: i64, height: i64, batch: Option<i64>) -> Vec<u8> {
    let (graph, shape) = (GraphWriter::default(), [batch.unwrap_or(-1), 3, height, width]);
    graph.output("echo", graph.input("images", FLOAT, &shape), FLOAT, &shape);
    graph.finish(&[])
}

/// A YOLOv8-style detector with a dynamic batch. It finds the one box around all pixels brighter
/// than 153, as class 0 (`person`) with a score of 0.9. Its other class, `car`, is never found.
pub fn spotter() -> Vec<u8> {
    slow(0)
}

/// The spotter, after `rounds` matrix products of 0.27 GFLOP each: a few milliseconds on a core.
pub fn slow(rounds: usize) -> Vec<u8> {
    let graph = GraphWriter::default();
    let images = graph.input("images", FLOAT, &[-1, 3, SPOTTER_SIDE, SPOTTER_SIDE]);
    let pixels =
        if rounds == 0 { images } else { graph.op("Add", &[images, burn(&graph, images, rounds)]) };
    finish_spotter(graph, pixels)
}

/// Next to nothing, computed from `images` so that it cannot be folded away.
fn burn(graph: &GraphWriter, images: Value, rounds: usize) -> Value {
    let weights = graph.floats(&[512, 512], &vec![1.0 / 512.0; 512 * 512]);
    let mean = |value| graph.op_with("ReduceMean", &[value], &[Int("keepdims", 0)]);
    let start = graph.op("Add", &[weights, mean(images)]);
    let product = (0..rounds).fold(start, |product, _| graph.op("MatMul", &[product, weights]));
    graph.op("Mul", &[mean(product), scalar(graph, 1e-6)])
}

fn scalar(graph: &GraphWriter, value: f32) -> Value {
    graph.floats(&[], &[value])
}

/// Boxes the bright part of `pixels`, which are `[batch, channels, side, side]` from 0 to 1.
fn finish_spotter(graph: GraphWriter, pixels: Value) -> Vec<u8> {
    let largest = |value, axes: &[i64], keep| {
        graph.op_with("ReduceMax", &[value], &[Ints("axes", axes), Int("keepdims", keep)])
    };
    // 1 for each column or row with a bright pixel. The letterbox's grey is under the threshold.
    let bright = |axes: &[i64]| {
        let over = graph.op("Sub", &[largest(pixels, axes, 0), scalar(&graph, 0.6)]);
        let steep = graph.op("Mul", &[over, scalar(&graph, 1e4)]);
        graph.op("Clip", &[steep, scalar(&graph, 0.0), scalar(&graph, 1.0)])
    };
    let (columns, rows) = (bright(&[1, 2]), bright(&[1, 3]));
    let rising: Vec<_> = (1..=SPOTTER_SIDE).map(|step| step as f32).collect();
    let falling: Vec<_> = rising.iter().rev().copied().collect();
    let reach = |lines, ramp: &[f32]| {
        largest(graph.op("Mul", &[lines, graph.floats(&[1, SPOTTER_SIDE], ramp)]), &[1], 1)
    };
    let measures = [
        reach(columns, &rising),
        reach(columns, &falling),
        reach(rows, &rising),
        reach(rows, &falling),
        largest(rows, &[1], 1),
    ];
    // From the reach towards each edge, and "any", to centre, size and the two scores.
    let weights = [
        [0.5, 0.0, 1.0, 0.0, 0.0, 0.0],
        [-0.5, 0.0, 1.0, 0.0, 0.0, 0.0],
        [0.0, 0.5, 0.0, 1.0, 0.0, 0.0],
        [0.0, -0.5, 0.0, 1.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 0.0, 0.89, 0.0],
    ];
    let side = SPOTTER_SIDE as f32;
    let offsets = graph.floats(&[1, 6], &[side / 2.0, side / 2.0, -side, -side, 0.01, 0.0]);
    let measures = graph.op_with("Concat", &measures, &[Int("axis", 1)]);
    let row = graph.op(
        "Add",
        &[graph.op("MatMul", &[measures, graph.floats(&[5, 6], weights.as_flattened())]), offsets],
    );
    graph.output("output0", graph.reshape(row, &[-1, 6, 1]), FLOAT, &[-1, 6, 1]);
    graph.finish(&[("task", "detect"), ("names", "{0: 'person', 1: 'car'}")])
}
