//! The stamped-crop test. A frame shows up to 16 objects, each with its source's, its frame's and
//! its own number in blocks. Two detectors and an echo in a chain must bring each its own stamp.

use std::path::Path;

use super::clip::write_pictures;
use super::stamps::{self, BLOCK, GRID};
use crate::config::SourceConfig;
use crate::model::onnx::proto::FLOAT;
use crate::model::onnx::{Attribute::Ints, GraphWriter};
use crate::pipeline::Results;

/// The objects across a frame, and down it.
const SIDE: usize = 4;

/// The lowest bit, which is the top left block, says whether the object is there.
fn stamp(source: u32, frame: u64, object: usize) -> u32 {
    let number = ((frame as u32 * 4 + source) * 16 + object as u32) * 2;
    number + u32::from(frame % 50 != 7 && fastrand::Rng::with_seed(number.into()).u8(..5) > 0)
}

/// Sees a pixel for each block of `side` by `side` objects, and boxes those that are there.
fn detector(side: usize) -> Vec<u8> {
    let (graph, [across, down], count) =
        (GraphWriter::default(), GRID.map(|it| it as i64), side * side);
    let images = graph.input("images", FLOAT, &[-1, 3, side as i64 * down, side as i64 * across]);
    let mut weights = [[0.0; 3 * GRID[0] * GRID[1]]; 5];
    weights[4][0] = 0.9;
    let weights = graph.floats(&[5, 3, down, across], weights.as_flattened());
    let window = [Ints("kernel_shape", &[down, across]), Ints("strides", &[down, across])];
    let shape = [-1, 5, count as i64];
    let scores = graph.reshape(graph.op_with("Conv", &[images, weights], &window), &shape);
    let [width, height] = GRID.map(|it| it as f32);
    let middle = |at: usize, length: f32| (at as f32 + 0.5) * length;
    let row = |at| [middle(at % side, width), middle(at / side, height), width, height, 0.0];
    let boxes = Vec::from_iter((0..5).flat_map(|value| (0..count).map(move |at| row(at)[value])));
    let boxes = graph.floats(&[1, 5, count as i64], &boxes);
    graph.output("output0", graph.op("Add", &[scores, boxes]), FLOAT, &shape);
    graph.finish(&[("task", "detect"), ("names", "{0: 'object'}")])
}

fn echo() -> Vec<u8> {
    let (graph, [across, down]) = (GraphWriter::default(), GRID.map(|it| it as i64));
    let pixels = graph.op("Relu", &[graph.input("images", FLOAT, &[-1, 3, down, across])]);
    let shape = [-1, 3 * across * down];
    graph.output("embedding", graph.reshape(pixels, &shape), FLOAT, &shape);
    graph.finish(&[])
}

/// The chain, by name.
pub fn models() -> [(&'static str, Vec<u8>); 3] {
    [("objects", detector(SIDE)), ("again", detector(1)), ("echo", echo())]
}

/// Four clips of `frames` each.
pub fn write(folder: &Path, frames: u64) -> Vec<SourceConfig> {
    let clip = |source: u32| {
        let (path, size) = (folder.join(format!("{source}.mp4")), GRID.map(|it| it * BLOCK * SIDE));
        let picture = |frame| stamps::picture(SIDE, |[x, y]| stamp(source, frame, y * SIDE + x));
        write_pictures(&path, size, "bt601", (0..frames).map(picture)).unwrap()
    };
    (0..4).map(clip).collect()
}

/// Returns how many stamps were read.
pub fn check(results: Results, frames: u64) -> usize {
    let (mut next, mut stamps) = ([0; 4], 0);
    for report in results.map(Result::unwrap) {
        let source: u32 = report.source.parse().unwrap();
        assert_eq!(report.frame, next[source as usize]);
        next[source as usize] += 1;
        let mut unseen = Vec::from_iter((0..SIDE * SIDE).map(|at| stamp(source, report.frame, at)));
        for (index, found) in
            report.detections.iter().enumerate().filter(|(_, it)| it.parent.is_some())
        {
            let [column, row] =
                [0, 1].map(|at| report.root_of(index).bbox[at] as usize / BLOCK / GRID[at]);
            let read = stamps::read(&found.embedding, found.embedding[0] / 2.0);
            assert_eq!(
                read,
                std::mem::take(&mut unseen[row * SIDE + column]),
                "frame {}",
                report.frame
            );
            stamps += 1;
        }
        assert!(
            unseen.iter().all(|stamp| stamp & 1 == 0),
            "frame {} lacks an object",
            report.frame
        );
    }
    assert_eq!(next, [frames; 4]);
    stamps
}
