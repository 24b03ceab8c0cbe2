//! Covers a region with overlapping tiles.

use crate::base::error::{Error, Result};
use crate::base::geometry::{Region, Size};

const MAX_TILES: usize = 1024;

/// The fewest evenly spaced tiles that have at least `overlap` of their `side` in common, row by
/// row. A region that fits in one needs none.
pub fn cover(whole: Region, side: u32, overlap: f64) -> Result<Vec<Region>> {
    let size = Size::new(side.min(whole.size.width), side.min(whole.size.height));
    let longest_step = ((f64::from(side) * (1.0 - overlap)) as u32).max(1);
    let [lefts, tops] = [0, 1].map(|axis| {
        let spare = (whole.range(axis).len() as u32).saturating_sub(side);
        let steps = spare.div_ceil(longest_step);
        Vec::from_iter((0..=steps).map(|step| whole.origin[axis] + spare * step / steps.max(1)))
    });
    match lefts.len() * tops.len() {
        1 => Ok(Vec::new()),
        count if count > MAX_TILES => Err(Error::usage(format!(
            "tile = {side} makes {count} tiles of a {} picture, and the limit is {MAX_TILES}; use larger tiles",
            whole.size
        ))),
        _ => {
            let origins = tops.iter().flat_map(|&top| lefts.iter().map(move |&left| [left, top]));
            Ok(origins.map(|origin| Region { origin, size, ..whole }).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_box_no_larger_than_the_overlap_lies_whole_in_a_tile() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let frame = Size::new(rng.u32(40..500), rng.u32(40..500));
            let whole =
                Region::of_fractions(frame, Some([rng.f64() / 3.0, rng.f64() / 3.0, 1.0, 0.9]));
            let (side, overlap) = (rng.u32(64..300), rng.f64() * 0.7);
            let mut tiles = cover(whole, side, overlap).unwrap();
            assert_eq!(tiles.is_empty(), whole.size.width.max(whole.size.height) <= side);
            tiles.extend(tiles.is_empty().then_some(whole));
            let [across, down] = [0, 1].map(|axis| {
                let start = rng.u32(whole.range(axis));
                start..(start + (f64::from(side) * overlap) as u32).min(whole.range(axis).end)
            });
            let holds = |outer: &Region, axis, inner: &std::ops::Range<u32>| {
                outer.range(axis).start <= inner.start && inner.end <= outer.range(axis).end
            };
            assert!(tiles.iter().any(|tile| holds(tile, 0, &across) && holds(tile, 1, &down)));
            assert!(
                tiles
                    .iter()
                    .all(|tile| [0, 1].map(|at| holds(&whole, at, &tile.range(at))) == [true; 2])
            );
        }
        assert_eq!(cover(Size::new(3840, 2160).into(), 640, 0.2).unwrap().len(), 32);
        assert!(cover(Size::new(3840, 2160).into(), 32, 0.2).is_err());
    }
}
