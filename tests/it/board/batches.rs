//! Models that claim an open batch, and answer only some of its rows.

use crate::support::onnx::{GraphWriter, proto::FLOAT};
use crate::support::{Scratch, steady, with_model};

/// A detector with its own suppression, as a list of boxes that is all zeros for a dark picture. It
/// leaves the rows of a batch from `rows` on empty.
pub fn lister(rows: usize) -> Vec<u8> {
    let graph = GraphWriter::default();
    let images = graph.input("images", FLOAT, &[-1, 3, 32, 32]);
    let means = graph.reshape(graph.op("GlobalAveragePool", &[images]), &[-1, 1, 3]);
    let [zero, half, one] = [0.0, 0.5, 1.0].map(|value| graph.floats(&[], &[value]));
    let over = graph.op("Mul", &[graph.op("Sub", &[means, half]), graph.floats(&[], &[20.0])]);
    let weights = [[4.0, 4.0, 20.0, 28.0, 0.9, 0.0], [0.0; 6], [0.0; 6]];
    let weights = graph.floats(&[3, 6], weights.as_flattened());
    let found = graph.op("MatMul", &[graph.op("Clip", &[over, zero, one]), weights]);
    let list = graph.op("Mul", &[found, graph.floats(&[1, 4, 1], &[1.0, 0.0, 0.0, 0.0])]);
    let [start, next] = [0, 1].map(|value| graph.integers(&[1], &[value]));
    let batch = graph.op("Slice", &[graph.op("Shape", &[images]), start, next, start]);
    let mask = graph.floats(&[16, 1, 1], &Vec::from_iter((0..16).map(|row| f32::from(row < rows))));
    let mask = graph.op("Slice", &[mask, start, batch, start]);
    graph.output("output0", graph.op("Mul", &[list, mask]), FLOAT, &[-1, 4, 6]);
    graph.finish(&[])
}

/// The model, and 90 pictures of which every third from the 30th on is bright.
pub fn flashes(model: Vec<u8>) -> Scratch {
    let scratch = with_model(model);
    std::fs::create_dir(scratch.path("pictures")).unwrap();
    for number in 0..90 {
        let grey = image::Luma([if number >= 30 && number % 3 == 0 { 255 } else { 10 }]);
        let path = scratch.path(&format!("pictures/{number}.png"));
        image::GrayImage::from_pixel(32, 32, grey).save(path).unwrap();
    }
    scratch
}

/// Runs them with `flags`, asserts that each bright one has its box, and gives what was said.
pub fn finds_every_flash(scratch: &Scratch, flags: &str) -> String {
    let outcome =
        scratch.run(&format!("run pictures -m model.onnx --family yolo-e2e --jsonl - {flags}"));
    let outcome = outcome.success();
    let results = steady(outcome.results());
    let found = (0..90).filter(|&number| results[number]["detections"][0].is_object());
    assert_eq!(Vec::from_iter(found), Vec::from_iter((30..90).step_by(3)), "{}", outcome.stderr);
    outcome.stderr
}

#[test]
fn no_frame_is_lost_to_a_model_that_leaves_rows_of_its_batch_empty() {
    for rows in [1, 4, 16] {
        let said = finds_every_flash(&flashes(lister(rows)), "--backend cpu --batch 16");
        assert_eq!(said.contains("one picture at a time"), rows < 16, "{rows}: {said}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_loses_no_frame_to_a_model_that_fills_only_the_first_row() {
    let scratch = flashes(lister(1));
    let said = finds_every_flash(&scratch, "--backend tensorrt --precision fp32");
    assert!(said.contains("one picture at a time"), "{said}");
    let verify = "verify pictures -m model.onnx --family yolo-e2e --precision fp32";
    scratch.run(verify).ends(0, &["one picture at a time"]);
}
