//! The stamped-crop test. A frame shows up to 16 objects, each with its source's, its frame's and
//! its own number in blocks. Two detectors and an echo in a chain must bring each its own stamp.

use std::path::Path;

use super::clip::write_pictures;
use crate::config::SourceConfig;
use crate::model::onnx::proto::FLOAT;
use crate::model::onnx::{Attribute::Ints, GraphWriter};
use crate::pipeline::Results;

/// An object's blocks, across and down.
const BLOCKS: [usize; 2] = [6, 4];
const BLOCK: usize = 16;
/// The objects across a frame, and down it.
const SIDE: usize = 4;

/// The lowest bit, which is the top left block, says whether the object is there.
fn stamp(source: u32, frame: u64, object: usize) -> u32 {
    let number = ((frame as u32 * 4 + source) * 16 + object as u32) * 2;
    number + u32::from(frame % 50 != 7 && fastrand::Rng::with_seed(number.into()).u8(..5) > 0)
}

fn picture(source: u32, frame: u64) -> Vec<u8> {
    let [across, down] = BLOCKS;
    let block = |x: usize, y: usize| {
        let stamp = stamp(source, frame, y / down * SIDE + x / across);
        [if stamp >> (y % down * across + x % across) & 1 == 1 { 235 } else { 16 }; BLOCK]
    };
    let row = |y| Vec::from_iter((0..SIDE * across).map(|x| block(x, y))).concat().repeat(BLOCK);
    let mut picture = Vec::from_iter((0..SIDE * down).map(row)).concat();
    picture.resize(picture.len() * 3 / 2, 128);
    picture
}

/// Sees a pixel for each block of `side` by `side` objects, and boxes those that are there.
fn detector(side: usize) -> Vec<u8> {
    let (graph, [across, down], count) =
        (GraphWriter::default(), BLOCKS.map(|it| it as i64), side * side);
    let images = graph.input("images", FLOAT, &[-1, 3, side as i64 * down, side as i64 * across]);
    let mut weights = [[0.0; 3 * BLOCKS[0] * BLOCKS[1]]; 5];
    weights[4][0] = 0.9;
    let weights = graph.floats(&[5, 3, down, across], weights.as_flattened());
    let window = [Ints("kernel_shape", &[down, across]), Ints("strides", &[down, across])];
    let shape = [-1, 5, count as i64];
    let scores = graph.reshape(graph.op_with("Conv", &[images, weights], &window), &shape);
    let [width, height] = BLOCKS.map(|it| it as f32);
    let row = |at: usize| {
        [
            ((at % side) as f32 + 0.5) * width,
            ((at / side) as f32 + 0.5) * height,
            width,
            height,
            0.0,
        ]
    };
    let boxes = Vec::from_iter((0..5).flat_map(|value| (0..count).map(move |at| row(at)[value])));
    let boxes = graph.floats(&[1, 5, count as i64], &boxes);
    graph.output("output0", graph.op("Add", &[scores, boxes]), FLOAT, &shape);
    graph.finish(&[("task", "detect"), ("names", "{0: 'object'}")])
}

fn echo() -> Vec<u8> {
    let (graph, [across, down]) = (GraphWriter::default(), BLOCKS.map(|it| it as i64));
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
        let (path, size) =
            (folder.join(format!("{source}.mp4")), BLOCKS.map(|it| it * BLOCK * SIDE));
        write_pictures(&path, size, "bt601", (0..frames).map(|frame| picture(source, frame)))
            .unwrap()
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
                [0, 1].map(|at| report.root_of(index).bbox[at] as usize / BLOCK / BLOCKS[at]);
            let blocks = &found.embedding[..BLOCKS[0] * BLOCKS[1]];
            let read = blocks
                .iter()
                .rev()
                .fold(0, |stamp, &block| stamp << 1 | u32::from(block > blocks[0] / 2.0));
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
