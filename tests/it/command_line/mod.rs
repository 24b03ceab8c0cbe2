//! Configs and flags as people type them, signals, and what a run says as it ends.

mod closing;
mod configs;
mod first_run;
mod manual;
mod process;

use crate::support::{Scratch, onnx, with_model};

/// Runs the spotter, which finds a `person` in `lit.png` and nothing in `dark.png`.
const RUN: &str = "run -m model.onnx --backend cpu";

fn with_pictures() -> Scratch {
    let scratch = with_model(onnx::spotter());
    for (name, value) in [("lit.png", 255), ("dark.png", 0)] {
        image::RgbImage::from_pixel(32, 32, image::Rgb([value; 3]))
            .save(scratch.path(name))
            .unwrap();
    }
    scratch
}
