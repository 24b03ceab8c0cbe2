//! The stamped-frame check. Each frame shows its source and number as black and white blocks, and a
//! model echoes them, so a buffer that is reused too early gives a result with the wrong number.
//! The blocks fill a quarter of the frame, another for each source, which is that source's region.

use std::path::Path;

use super::clip::write_pictures;
use crate::base::error::{Error, Result};
use crate::config::SourceConfig;
use crate::model::onnx::GraphWriter;
use crate::model::onnx::proto::FLOAT;
use crate::pipeline::Results;

/// Blocks across and down: 20 bits for the frame and 4 for the source.
pub const GRID: [usize; 2] = [6, 4];
const FRAME_BITS: u32 = 20;
pub const BLOCK: usize = 16;
const SIZE: [usize; 2] = [2 * GRID[0] * BLOCK, 2 * GRID[1] * BLOCK];

/// Writes `sources` clips, up to 16, of `frames` each.
pub fn write(folder: &Path, sources: u32, frames: u32) -> Result<Vec<SourceConfig>> {
    let clip = |source: u32| {
        let path = folder.join(format!("{source}.mp4"));
        // The other quarters show the stamp's opposite.
        let stamped =
            |stamp: u32| picture(2, |at| if at == quarter(source) { stamp } else { !stamp });
        let pictures = (0..frames).map(|frame| stamped(source << FRAME_BITS | frame));
        let clip = write_pictures(&path, SIZE, "bt601", pictures)?;
        let [x, y] = quarter(source).map(|half| half as f64 / 2.0);
        Ok(SourceConfig { roi: Some([x, y, x + 0.5, y + 0.5]), ..clip })
    };
    (0..sources).map(clip).collect()
}

/// A model that returns its input: a pixel for each block. A `batch` of -1 is open.
pub fn echo(batch: i64) -> Vec<u8> {
    let (graph, shape) = (GraphWriter::default(), [batch, 3, GRID[1] as i64, GRID[0] as i64]);
    graph.output("echo", graph.op("Relu", &[graph.input("images", FLOAT, &shape)]), FLOAT, &shape);
    graph.finish(&[])
}

/// Fails unless every frame of such clips comes back once, in order, with its own stamp.
pub fn check(results: Results, sources: usize, frames: u32) -> Result<u64> {
    let mut next = vec![0; sources];
    for report in results {
        let report = report?;
        let source: u32 = report.source.parse().map_err(Error::failure)?;
        let stamp = read(&report.tensors[0].data, 0.5);
        let due = &mut next[source as usize];
        if report.frame != u64::from(*due) || stamp != source << FRAME_BITS | *due {
            let frame = report.frame;
            return Err(Error::failure(format!(
                "source {source}: frame {due} was due, but {frame} came, stamped {stamp:#x}"
            )));
        }
        *due += 1;
    }
    if next.iter().any(|&count| count != frames) {
        return Err(Error::failure(format!("the sources gave {next:?} frames, not {frames} each")));
    }
    Ok(u64::from(frames) * sources as u64)
}

/// Which half of the frame holds a source's stamp, across and down.
fn quarter(source: u32) -> [usize; 2] {
    [source % 2, source / 2 % 2].map(|half| half as usize)
}

/// The stamp in an echo, whose white blocks are over `grey`.
pub fn read(echo: &[f32], grey: f32) -> u32 {
    let blocks = echo[..GRID[0] * GRID[1]].iter().rev();
    blocks.fold(0, |stamp, &block| stamp << 1 | u32::from(block > grey))
}

/// An I420 picture of `side` by `side` stamps, each with its lowest bit at the top left. `stamp`
/// gives the one at a place across and down.
pub fn picture(side: usize, stamp: impl Fn([usize; 2]) -> u32) -> Vec<u8> {
    let [across, down] = GRID;
    let block = |x: usize, y: usize| {
        let is_set = stamp([x / across, y / down]) >> (y % down * across + x % across) & 1 == 1;
        [if is_set { 235 } else { 16 }; BLOCK]
    };
    let row = |y| Vec::from_iter((0..side * across).map(|x| block(x, y))).concat().repeat(BLOCK);
    let mut picture = Vec::from_iter((0..side * down).map(row)).concat();
    picture.resize(picture.len() * 3 / 2, 128);
    picture
}
