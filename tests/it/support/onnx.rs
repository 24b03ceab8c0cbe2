//! Tiny generated models, at opset 13, that both ONNX Runtime and TensorRT 8.5 can run.

#[allow(dead_code, reason = "the library uses the rest")]
#[path = "../../../src/model/onnx/proto.rs"]
pub mod proto;
#[allow(dead_code, reason = "the library uses the rest")]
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

/// Like [`echo`] for pixels, with an operator in between, without which TensorRT builds nothing.
pub fn relu(width: i64, height: i64) -> Vec<u8> {
    let (graph, shape) = (GraphWriter::default(), [-1, 3, height, width]);
    graph.output("echo", graph.op("Relu", &[graph.input("images", FLOAT, &shape)]), FLOAT, &shape);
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

/// Returns its input averaged over patches, by way of values that reach a million for white.
pub fn overflows_in_fp16() -> Vec<u8> {
    // Heavy enough for TensorRT to prefer its FP16 kernels; of one shape, which it times only once.
    const WIDE: i64 = 192;
    let graph = GraphWriter::default();
    let images = graph.input("images", FLOAT, &[1, 3, 768, 768]);
    let mut values = graph.reshape(images, &[1, WIDE, 96, 96]);
    for gain in [1.0, 1e3, 1e3, 1e-3, 1e-3, 1.0] {
        let mut kernels = vec![0.0; (WIDE * WIDE * 9) as usize];
        // The centre of each channel's kernel for that same channel.
        kernels[4..].iter_mut().step_by((WIDE as usize + 1) * 9).for_each(|weight| *weight = gain);
        let inputs = [values, graph.floats(&[WIDE, WIDE, 3, 3], &kernels)];
        let window = [Ints("kernel_shape", &[3, 3]), Ints("pads", &[1; 4])];
        values = graph.op("Relu", &[graph.op_with("Conv", &inputs, &window)]);
    }
    graph.output("means", graph.op("GlobalAveragePool", &[values]), FLOAT, &[1, WIDE, 1, 1]);
    graph.finish(&[])
}

/// Logits for 8 classes from a 32x32 input. A red, green or blue frame is class 0, 1 or 2.
pub fn classifier() -> Vec<u8> {
    let graph = GraphWriter::default();
    let images = graph.input("images", FLOAT, &[-1, 3, 32, 32]);
    let colour = graph.reshape(graph.op("GlobalAveragePool", &[images]), &[-1, 3]);
    let weights = [
        [1.0, 0.0, 0.0, 0.5, 0.1, 0.2, 0.3, 0.0],
        [0.0, 1.0, 0.0, 0.3, 0.6, 0.1, 0.2, 0.0],
        [0.0, 0.0, 1.0, 0.1, 0.2, 0.4, 0.3, 0.0],
    ];
    let logits = graph.op("MatMul", &[colour, graph.floats(&[3, 8], weights.as_flattened())]);
    graph.output("logits", logits, FLOAT, &[-1, 8]);
    graph.finish(&[])
}

/// 16x16 logits from a 64x64 input, for the classes dark (0), red, green and blue.
pub fn semantic() -> Vec<u8> {
    let graph = GraphWriter::default();
    let images = graph.input("images", FLOAT, &[-1, 3, 64, 64]);
    let coarse = graph.op_with(
        "AveragePool",
        &[images],
        &[Ints("kernel_shape", &[4, 4]), Ints("strides", &[4, 4])],
    );
    let weights = [[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
    let weights = graph.floats(&[4, 3, 1, 1], weights.as_flattened());
    let logits = graph.op_with("Conv", &[coarse, weights], &[Ints("kernel_shape", &[1, 1])]);
    graph.output("logits", logits, FLOAT, &[-1, 4, 16, 16]);
    graph.finish(&[])
}

/// From a 64x64 input to `features` of `[1, 256]`, through a long chain of small filters that
/// leaves most of a GPU idle. Another `variant` has another length.
pub fn encoder(variant: usize) -> Vec<u8> {
    let graph = GraphWriter::default();
    let mut planes = graph.input("images", FLOAT, &[1, 3, 64, 64]);
    for _ in 0..24 + 8 * variant {
        let window = [Ints("kernel_shape", &[3, 3]), Ints("pads", &[1; 4])];
        planes = graph.op_with("AveragePool", &[planes], &window);
    }
    let window = [Ints("kernel_shape", &[4, 12]), Ints("strides", &[4, 12])];
    let pooled = graph.op_with("AveragePool", &[graph.reshape(planes, &[1, 1, 64, 192])], &window);
    graph.output("features", graph.reshape(pooled, &[1, 256]), FLOAT, &[1, 256]);
    graph.finish(&[])
}

/// A classifier of 10 classes whose inputs, `left` and `right`, are two encoders' features.
pub fn head() -> Vec<u8> {
    let graph = GraphWriter::default();
    let features = ["left", "right"].map(|name| graph.input(name, FLOAT, &[1, 256]));
    let mut rng = fastrand::Rng::with_seed(1);
    let weights: Vec<_> = (0..512 * 10).map(|_| (rng.f32() - 0.5) * 0.4).collect();
    let joined = graph.op_with("Concat", &features, &[Int("axis", 1)]);
    graph.output(
        "logits",
        graph.op("MatMul", &[joined, graph.floats(&[512, 10], &weights)]),
        FLOAT,
        &[1, 10],
    );
    graph.finish(&[])
}

/// The config for `encoder(1)`, `encoder(2)` and `head()`, saved as left.onnx, right.onnx and head.onnx.
pub const TWO_ENCODERS: &str = include_str!("../../../configs/model-graph.toml");
