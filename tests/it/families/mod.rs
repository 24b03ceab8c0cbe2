//! Each family, input type and wiring, through the binary, on generated models.

mod decoding;
mod inputs;
mod int8;
mod labels;
mod layouts;
mod refusals;
mod rows;
mod several;
mod shapes;
mod text;

use image::{Rgb, RgbImage};
use serde_json::Value;

use crate::support::onnx::proto::{FLOAT, INT64};
use crate::support::onnx::{GraphWriter, Int};
use crate::support::{Outcome, Scratch, with_model};

/// One output of a canned model: its name, shape and values.
type Canned<'a> = (&'a str, &'a [i64], Vec<f32>);

/// A model with a square input that always gives `outputs`.
fn canned(side: i64, outputs: &[Canned], metadata: &[(&str, &str)]) -> Vec<u8> {
    let graph = GraphWriter::default();
    graph.input("images", FLOAT, &[1, 3, side, side]);
    for (name, shape, values) in outputs {
        graph.output(name, graph.floats(shape, values), FLOAT, shape);
    }
    graph.finish(metadata)
}

/// A table of `fill`, with each of `rows` written from the start of its row.
fn table([count, columns]: [usize; 2], fill: f32, rows: &[(usize, &[f32])]) -> Vec<f32> {
    let mut table = vec![fill; count * columns];
    for (row, values) in rows {
        table[row * columns..][..values.len()].copy_from_slice(values);
    }
    table
}

fn transposed(table: Vec<f32>, columns: usize) -> Vec<f32> {
    (0..columns).flat_map(|column| table[column..].iter().step_by(columns).copied()).collect()
}

/// A folder with `model.onnx`, and a black `frame.bmp` of 256x128.
fn scratch_with(model: &[u8]) -> Scratch {
    let scratch = with_model(model);
    draw(&scratch, [256, 128], |_, _| [0; 3]);
    scratch
}

fn draw(scratch: &Scratch, [width, height]: [u32; 2], colour: impl Fn(u32, u32) -> [u8; 3]) {
    RgbImage::from_fn(width, height, |x, y| Rgb(colour(x, y)))
        .save(scratch.path("frame.bmp"))
        .unwrap();
}

fn run(scratch: &Scratch, flags: &str) -> Outcome {
    scratch.run(&format!("run frame.bmp --backend cpu --jsonl - -m model.onnx {flags}"))
}

#[track_caller]
fn result(scratch: &Scratch, flags: &str) -> Value {
    run(scratch, flags).success().results().remove(0)
}

/// Each detection's label, score and box.
fn found(result: &Value) -> Vec<(&str, f64, [f64; 4])> {
    let detections = result["detections"].as_array().unwrap().iter();
    detections
        .map(|found| {
            let bbox = serde_json::from_value(found["box"].clone()).unwrap();
            (found["label"].as_str().unwrap(), found["score"].as_f64().unwrap(), bbox)
        })
        .collect()
}
