//! The colour check: bars of known colours, coded with each common matrix and range.

use std::path::{Path, PathBuf};

use super::clip::write_pictures;
use super::stamps::{GRID, echo};
use crate::base::error::{Context, Error, Result};
use crate::config::{Config, SourceConfig};
use crate::pipeline::Pipeline;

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
pub struct ColourBars {
    clips: Vec<PathBuf>,
    folder: PathBuf,
}

impl ColourBars {
    pub fn write(folder: &Path) -> Result<Self> {
        let clip = |&(name, colorimetry, weights, is_full): &(&str, &str, [f32; 2], bool)| {
            let path = folder.join(format!("{name}.mp4"));
            let pictures = std::iter::repeat_n(picture(weights, is_full), 5);
            write_pictures(&path, SIZE, colorimetry, pictures).map(|()| path)
        };
        let clips = KINDS.iter().map(clip).collect::<Result<_>>();
        Ok(Self { clips: clips.context("cannot make a test clip")?, folder: folder.to_owned() })
    }

    /// Runs the clips with the back end settings of `config`, and fails unless the model sees the
    /// bars' colours. Gives the largest difference, of 255.
    pub fn check(&self, config: &Config) -> Result<f32> {
        let sources = self.clips.iter().map(|clip| SourceConfig::new(clip.to_string_lossy()));
        let config = Config { sources: sources.collect(), ..echo(&self.folder, config, -1)? };
        let mut largest = None::<f32>;
        for report in Pipeline::new(config)?.results() {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::BackendChoice;

    #[test]
    fn bars_come_back_through_the_cpu_and_a_wrong_matrix_or_range_is_caught() {
        let folder = tempfile::tempdir().unwrap();
        let bars = ColourBars::write(folder.path()).unwrap();
        let config = Config { backend: BackendChoice::Cpu, ..Config::default() };
        assert!(bars.check(&config).unwrap() <= 4.0);
        for (weights, is_full) in [(KINDS[0].2, false), (KINDS[1].2, true)] {
            let mistagged = std::iter::once(picture(weights, is_full));
            write_pictures(&bars.clips[1], SIZE, "bt709", mistagged).unwrap();
            assert!(bars.check(&config).unwrap_err().to_string().starts_with("in BT.709, "));
        }
    }
}
