//! Detectors whose output is `[N, 7]`, with a row for each object.

use super::*;
use crate::support::onnx::Ints;
use crate::support::onnx::proto::FLOAT16;

/// Each object's corners in the 64x64 input, its class and its score in a white frame.
const OBJECTS: [([f32; 4], f32, f32); 4] = [
    ([0.0, 16.0, 8.0, 24.0], 0.0, 1.0),
    ([16.0, 16.0, 24.0, 32.0], 1.0, 0.875),
    ([32.0, 20.0, 40.0, 48.0], 5.0, 0.75),
    ([48.0, 16.0, 64.0, 24.0], 0.0, 0.5),
];
const FOUND: [(&str, f64, [f64; 4]); 4] = [
    ("person", 1.0, [0.0, 0.0, 32.0, 32.0]),
    ("bicycle", 0.875, [64.0, 0.0, 96.0, 64.0]),
    ("bus", 0.75, [128.0, 16.0, 160.0, 128.0]),
    ("person", 0.5, [192.0, 0.0, 256.0, 32.0]),
];

/// Its own suppression keeps `OBJECTS` in a white frame, and nothing in a black one.
fn detector(batch: i64, score_first: bool, element: i32) -> Vec<u8> {
    let graph = GraphWriter::default();
    let images = graph.input("images", FLOAT, &[batch, 3, 64, 64]);
    let brightest = graph.op_with("ReduceMax", &[images], &[Ints("axes", &[1, 2, 3])]);
    let gain = graph.reshape(brightest, &[-1, 1, 1]);
    let scores = graph.op("Mul", &[gain, graph.floats(&[4], &OBJECTS.map(|object| object.2))]);
    let corners = graph.floats(&[4, 4], OBJECTS.map(|object| object.0).as_flattened());
    let limits =
        [graph.integers(&[1], &[100]), graph.floats(&[1], &[0.45]), graph.floats(&[1], &[0.48])];
    let inputs = [&[graph.op("Mul", &[gain, corners]), scores][..], &limits].concat();
    let kept = graph.op("NonMaxSuppression", &inputs);
    let column = |at: &[i64], shape: &[i64]| {
        graph.op_with("Gather", &[kept, graph.integers(shape, at)], &[Int("axis", 1)])
    };
    let values = OBJECTS.map(|([x1, y1, x2, y2], class, score)| match score_first {
        true => [x1, y1, x2, y2, score, class],
        false => [x1, y1, x2, y2, class, score],
    });
    let values =
        graph.op("Gather", &[graph.floats(&[4, 6], values.as_flattened()), column(&[2], &[])]);
    let cast = |value, to: i32| graph.op_with("Cast", &[value], &[Int("to", to.into())]);
    let rows =
        graph.op_with("Concat", &[cast(column(&[0], &[1]), FLOAT), values], &[Int("axis", 1)]);
    graph.output("output", cast(rows, element), element, &[-1, 7]);
    graph.finish(&[])
}

#[test]
fn rows_are_read_unaided_in_either_order_and_for_any_batch() {
    let exports = [(1, false, FLOAT), (1, true, FLOAT), (-1, true, FLOAT16), (2, false, FLOAT)];
    for (batch, score_first, element) in exports {
        let scratch = scratch_with(&detector(batch, score_first, element));
        scratch.sh("mkdir frames && cp frame.bmp frames/1.bmp && cp frame.bmp frames/4.bmp");
        draw(&scratch, [256, 128], |_, _| [255; 3]);
        scratch.sh("cp frame.bmp frames/2.bmp && cp frame.bmp frames/3.bmp");
        let results =
            scratch.run("run frames --backend cpu -m model.onnx --jsonl -").success().results();
        assert_eq!(Vec::from_iter(results.iter().map(found)), [&[], &FOUND[..], &FOUND, &[]]);
        assert_eq!(found(&result(&scratch, "--classes person --conf 0.6")), FOUND[..1]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_builds_rows_whose_number_is_open() {
    let scratch = scratch_with(&detector(2, false, FLOAT));
    scratch.sh("mkdir frames && cp frame.bmp frames/1.bmp");
    draw(&scratch, [256, 128], |_, _| [255; 3]);
    scratch.sh("cp frame.bmp frames/2.bmp");
    let run = scratch.run("run frames --backend tensorrt --precision fp32 -m model.onnx --jsonl -");
    assert_eq!(Vec::from_iter(run.success().results().iter().map(found)), [&[], &FOUND[..]]);
}

#[test]
fn an_empty_scene_is_not_taken_for_a_broken_model() {
    let scratch = scratch_with(&detector(1, false, FLOAT));
    let outcome = run(&scratch, "--loop --max-frames 40").success();
    assert_eq!(outcome.results().len(), 40);
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
}

#[test]
fn a_classifier_of_seven_classes_is_still_a_classifier() {
    for batch in [-1, 1] {
        let graph = GraphWriter::default();
        let images = graph.input("images", FLOAT, &[batch, 3, 8, 8]);
        let colour = graph.reshape(graph.op("GlobalAveragePool", &[images]), &[-1, 3]);
        let logits = graph.op("MatMul", &[colour, graph.floats(&[3, 7], &[0.5; 21])]);
        graph.output("output", logits, FLOAT, &[-1, 7]);
        let top = &result(&scratch_with(&graph.finish(&[])), "")["top"];
        assert_eq!(top.as_array().unwrap().len(), 5);
    }
}

#[test]
fn more_rows_than_the_limit_are_refused() {
    let rows = [0.0, 0.0, 16.0, 8.0, 24.0, 2.0, 0.5].repeat(5000);
    let scratch = scratch_with(&canned(64, &[("output", &[5000, 7], rows)], &[]));
    run(&scratch, "--family yolo-flat").ends(1, &["over the limit of 4095 rows"]);
}
