//! Compares frames as the GPU sees them in place with their copies.

use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::frame::layout::Layout;
use crate::frame::{Frame, Raster};

/// More than any pool holds, since a surface can be stale only when it comes round again.
pub const FRAMES: usize = 30;

/// Frames that repeat an earlier one prove nothing, but some video never changes.
const MOST_FRAMES: usize = 10 * FRAMES;

/// Both are scaled to this, and compared in square tiles.
const SIZE: Size = Size::new(128, 72);
const TILE: usize = 8;

/// A tile's mean difference in one colour, of 255. Converting the matrix rounds, and blurs edges.
const TOLERANCE: usize = 8;

#[derive(Default)]
pub struct InPlaceTrial {
    frames: usize,
    /// Each different frame so far: in place, and copied.
    seen: Vec<[Vec<u8>; 2]>,
}

impl InPlaceTrial {
    /// Whether the trial is passed with this frame; an error if it is failed.
    pub fn compare(&mut self, in_place: &Frame, layout: &Layout, copy: &[u8]) -> Result<bool> {
        let mut raster = Raster::rgb(SIZE);
        raster.stretch(in_place.size().into());
        self.judge(in_place.render(&raster)?.to_vec(), raster.render(layout, copy))
    }

    fn judge(&mut self, in_place: Vec<u8>, copy: Vec<u8>) -> Result<bool> {
        let (frame, gap) = (self.frames, largest_gap(&in_place, &copy));
        // An exact repeat shows a stale surface even where only the sensor's noise moves.
        let has_moved = |earlier: &[u8]| {
            let changed = earlier.iter().zip(&copy).filter(|(a, b)| a != b).count();
            gap > TOLERANCE || changed * 20 > copy.len()
        };
        if self.seen.iter().any(|[then, its_copy]| *then == in_place && has_moved(its_copy)) {
            return Err(Error::failure(format!(
                "frame {frame} was stale when read in place: it showed an earlier picture"
            )));
        }
        if gap > TOLERANCE {
            return Err(Error::failure(format!(
                "frame {frame} had wrong colours or content when read in place: it differs from \
                 its copy by {gap} of 255"
            )));
        }
        self.frames += 1;
        if self.seen.iter().all(|[_, earlier]| *earlier != copy) {
            self.seen.push([in_place, copy]);
        }
        Ok(self.seen.len() >= FRAMES || self.frames >= MOST_FRAMES)
    }
}

fn largest_gap(first: &[u8], second: &[u8]) -> usize {
    let width = SIZE.width as usize;
    let mut sums = vec![[0; 3]; SIZE.area() / (TILE * TILE)];
    for (at, (a, b)) in first.iter().zip(second).enumerate() {
        let (x, y) = (at / 3 % width, at / 3 / width);
        sums[y / TILE * (width / TILE) + x / TILE][at % 3] += usize::from(a.abs_diff(*b));
    }
    sums.into_iter().flatten().max().unwrap_or(0) / (TILE * TILE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_passes_and_a_stale_view_of_a_still_scene_does_not() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut noisy = || (0..SIZE.area() * 3).map(|_| rng.u8(100..104)).collect::<Vec<_>>();
        let mut trial = InPlaceTrial::default();
        let passed: Vec<_> = (0..FRAMES).map(|_| trial.judge(noisy(), noisy()).unwrap()).collect();
        assert_eq!(passed.iter().position(|&passed| passed), Some(FRAMES - 1));

        let (mut trial, first) = (InPlaceTrial::default(), noisy());
        assert!(!(0..FRAMES).any(|_| trial.judge(first.clone(), first.clone()).unwrap()));
        assert!(trial.judge(first, noisy()).unwrap_err().to_string().contains("stale"));
    }
}
