//! The colour check: bars of known colours, coded with each common matrix and range.

use std::path::Path;

use super::clip::write_pictures;
use super::stamps::GRID;
use crate::base::error::{Error, Result};
use crate::config::SourceConfig;
use crate::pipeline::Results;

/// Each clip's name, its colorimetry for GStreamer, its luma weights of red and blue, and whether
/// its range is full.
const KINDS: [(&str, &str, [f32; 2], bool); 3] = [
    ("BT.601", "bt601", [0.299, 0.114], false),
    ("BT.709", "bt709", [0.2126, 0.0722], false),
    ("full-range BT.709", "1:3:5:1", [0.2126, 0.0722], true),
];

const BARS: [[u8; 3]; GRID[0]] =
    [[200, 40, 40], [40, 200, 40], [40, 40, 200], [40, 200, 200], [20, 20, 20], [235, 235, 235]];
const SIZE: [usize; 2] = [192, 128];

/// Of 255. A wrong matrix or range is out by 15 or more.
const TOLERANCE: f32 = 7.0;

/// A clip of each kind.
pub fn write(folder: &Path) -> Result<Vec<SourceConfig>> {
    (0..KINDS.len()).map(|kind| write_one(folder, kind, kind)).collect()
}

/// The clip of `kind`, whose pixels are those of the kind `coded`.
pub fn write_one(folder: &Path, kind: usize, coded: usize) -> Result<SourceConfig> {
    let ((name, colorimetry, ..), (.., weights, is_full)) = (KINDS[kind], KINDS[coded]);
    let pictures = std::iter::repeat_n(picture(weights, is_full), 5);
    write_pictures(&folder.join(format!("{name}.mp4")), SIZE, colorimetry, pictures)
}

/// Fails unless the echoes of such clips have the bars' colours. Gives the largest difference, of 255.
pub fn check(results: Results) -> Result<f32> {
    let mut largest = None::<f32>;
    for report in results {
        let report = report?;
        for (bar, due) in BARS.iter().enumerate() {
            let value = |c: usize| report.tensors[0].data[c * GRID[0] * GRID[1] + bar];
            let found = [0, 1, 2].map(|c| (255.0 * value(c)).round());
            let gaps = [0, 1, 2].map(|c| (found[c] - f32::from(due[c])).abs());
            if !gaps.iter().all(|&gap| gap <= TOLERANCE) {
                let kind = &report.source;
                return Err(Error::failure(format!("in {kind}, {due:?} came as {found:?}")));
            }
            largest = gaps.into_iter().chain(largest).reduce(f32::max);
        }
    }
    largest.ok_or_else(|| Error::failure("no frame came"))
}

/// In I420.
fn picture([kr, kb]: [f32; 2], is_full: bool) -> Vec<u8> {
    let (black, luma_span, chroma_span) =
        if is_full { (0.0, 1.0, 1.0) } else { (16.0, 219.0 / 255.0, 224.0 / 255.0) };
    let bars = BARS.map(|bar| {
        let [r, g, b] = bar.map(f32::from);
        let luma = kr * r + (1.0 - kr - kb) * g + kb * b;
        let chroma = |value: f32, k: f32| 128.0 + chroma_span * (value - luma) / (2.0 - 2.0 * k);
        [black + luma_span * luma, chroma(b, kb), chroma(r, kr)].map(|value| value.round() as u8)
    });
    let plane = |c: usize| {
        let [width, height] = SIZE.map(|side| side >> c.min(1));
        bars.map(|bar| vec![bar[c]; width / GRID[0]]).concat().repeat(height)
    };
    [0, 1, 2].map(plane).concat()
}
