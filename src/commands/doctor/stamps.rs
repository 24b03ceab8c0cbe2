//! The stamped-frame check. Each frame shows its source and number as black and white blocks, and a
//! model echoes them, so a buffer that is reused too early gives a result with the wrong number.
//! The blocks fill a quarter of the frame, another for each source, which is that source's region.

use std::path::{Path, PathBuf};

use super::clip::write_pictures;
use crate::backend::cuda::Jitter;
use crate::base::error::{Context, Error, Result};
use crate::config::{BackendChoice, Config, ModelConfig, SourceConfig};
use crate::model::onnx::GraphWriter;
use crate::model::onnx::proto::FLOAT;
use crate::pipeline::Pipeline;

/// Blocks across and down: 20 bits for the frame and 4 for the source.
pub const GRID: [usize; 2] = [6, 4];
const FRAME_BITS: u32 = 20;
const BLOCK: usize = 16;
const SIZE: [usize; 2] = [2 * GRID[0] * BLOCK, 2 * GRID[1] * BLOCK];

/// Clips of stamped frames, and the model that reads them.
pub struct Stamped {
    clips: Vec<PathBuf>,
    frames: u32,
    folder: PathBuf,
}

impl Stamped {
    /// Writes `sources` clips, up to 16, of `frames` each.
    pub fn write(folder: &Path, sources: u32, frames: u32) -> Result<Self> {
        let clip = |source: u32| {
            let path = folder.join(format!("{source}.mp4"));
            let pictures =
                (0..frames).map(|frame| picture(source << FRAME_BITS | frame, quarter(source)));
            write_pictures(&path, SIZE, "bt601", pictures)
                .context("cannot make a test clip")
                .map(|()| path)
        };
        Ok(Self {
            clips: (0..sources).map(clip).collect::<Result<_>>()?,
            frames,
            folder: folder.to_owned(),
        })
    }

    /// Runs the clips with the back end settings of `config`, under random delays, and fails unless
    /// every frame comes back once, in order, with its own stamp. A `batch` of -1 is open.
    pub fn check(&self, config: &Config, batch: i64) -> Result<u64> {
        let source = |(source, clip): (u32, &PathBuf)| {
            let [x, y] = quarter(source).map(|half| half as f64 / 2.0);
            SourceConfig {
                roi: Some([x, y, x + 0.5, y + 0.5]),
                ..SourceConfig::new(clip.to_string_lossy())
            }
        };
        let config = Config {
            sources: (0..).zip(&self.clips).map(source).collect(),
            ..echo(&self.folder, config, batch)?
        };
        let pipeline = match config.backend {
            BackendChoice::Tensorrt => Pipeline::with_after_inference(config, Jitter::default())?,
            _ => Pipeline::new(config)?,
        };

        let mut next = vec![0; self.clips.len()];
        for report in pipeline.results() {
            let report = report?;
            let source: u32 = report.source.parse().map_err(Error::failure)?;
            let blocks = &report.tensors[0].data[..GRID[0] * GRID[1]];
            let stamp =
                blocks.iter().rev().fold(0, |stamp, &block| stamp << 1 | u32::from(block > 0.5));
            let due = &mut next[source as usize];
            if report.frame != u64::from(*due) || stamp != source << FRAME_BITS | *due {
                let frame = report.frame;
                return Err(Error::failure(format!(
                    "source {source}: frame {due} was due, but {frame} came, stamped {stamp:#x}"
                )));
            }
            *due += 1;
        }
        if next.iter().any(|&count| count != self.frames) {
            return Err(Error::failure(format!(
                "the sources gave {next:?} frames, not {} each",
                self.frames
            )));
        }
        Ok(u64::from(self.frames) * self.clips.len() as u64)
    }
}

/// `config` with a model, written in `folder`, that returns its input: a pixel for each block.
pub fn echo(folder: &Path, config: &Config, batch: i64) -> Result<Config> {
    let (graph, shape) = (GraphWriter::default(), [batch, 3, GRID[1] as i64, GRID[0] as i64]);
    graph.output("echo", graph.op("Relu", &[graph.input("images", FLOAT, &shape)]), FLOAT, &shape);
    let model = folder.join("echo.onnx");
    std::fs::write(&model, graph.finish(&[])).context(model.display())?;
    Ok(Config {
        models: vec![ModelConfig::new(model)],
        family: Some("raw".into()),
        ..config.clone()
    })
}

/// Which half of the frame holds a source's stamp, across and down.
fn quarter(source: u32) -> [usize; 2] {
    [source % 2, source / 2 % 2].map(|half| half as usize)
}

/// An I420 picture with `stamp` in one quarter, its lowest bit at the top left, and its opposite in
/// the others.
fn picture(stamp: u32, quarter: [usize; 2]) -> Vec<u8> {
    let [width, height] = SIZE;
    let row = |down: usize| {
        let block = |across: usize| {
            let is_set = stamp >> (down % GRID[1] * GRID[0] + across % GRID[0]) & 1 == 1;
            [if is_set == ([across / GRID[0], down / GRID[1]] == quarter) { 235 } else { 16 };
                BLOCK]
        };
        (0..2 * GRID[0]).map(block).collect::<Vec<_>>().into_flattened().repeat(BLOCK)
    };
    let mut picture = (0..2 * GRID[1]).map(row).collect::<Vec<_>>().concat();
    picture.resize(width * height * 3 / 2, 128);
    picture
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{DecoderChoice, MemoryMode, Precision};

    #[test]
    fn stamps_come_back_through_the_cpu_and_a_wrong_clip_is_caught() {
        let folder = tempfile::tempdir().unwrap();
        let stamped = Stamped::write(folder.path(), 2, 40).unwrap();
        let config = Config { backend: BackendChoice::Cpu, ..Config::default() };
        assert_eq!(stamped.check(&config, -1).unwrap(), 80);
        std::fs::copy(&stamped.clips[0], &stamped.clips[1]).unwrap();
        assert!(
            stamped
                .check(&config, -1)
                .unwrap_err()
                .to_string()
                .contains("source 1: frame 0 was due")
        );
    }

    /// Run it again with `FRAMEPIPE_ENQUEUE_V2=1` for TensorRT 8.2's interface.
    #[test]
    #[ignore = "needs a GPU"]
    fn gpu_returns_each_of_10000_stamps_in_every_mode() {
        let folder = tempfile::tempdir().unwrap();
        let stamped = Stamped::write(folder.path(), 4, 2_500).unwrap();
        let gpu = Config {
            backend: BackendChoice::Tensorrt,
            precision: Some(Precision::Fp32),
            ..Config::default()
        };
        let software = Config { decoder: DecoderChoice::Software, ..gpu.clone() };
        let modes = [
            ("uploaded batches", software.clone(), -1),
            (
                "mapped memory, no graphs",
                Config { memory: MemoryMode::Mapped, graphs: false, ..software.clone() },
                -1,
            ),
            ("several contexts", software, 1),
            ("frames that stay on the GPU", Config { decoder: DecoderChoice::Hardware, ..gpu }, -1),
        ];
        for (mode, config, batch) in modes {
            assert_eq!(stamped.check(&config, batch).expect(mode), 10_000);
            eprintln!("10,000 stamps are right with {mode}");
        }
    }
}
