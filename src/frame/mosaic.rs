//! Hides parts of a picture under coarse squares. They are spans like anything else that is drawn,
//! so a GPU lays them over the frame before any of it is downloaded.

use std::sync::Arc;

use super::{Raster, Scaling, Span};
use crate::base::geometry::{area, intersection};

/// The longest side of the small picture that the squares take their colours from.
pub const THUMBNAIL_SIDE: u32 = 160;
/// How many squares lie along a cover's longer side: too few to know a face or read a plate by.
const SQUARES: f32 = 8.0;
/// A later cover adds nothing if this much of it lies under one of the frame's own.
const KNOWN_SHARE: f32 = 0.75;
/// A video's frame also hides what is found up to this long after it, and in the next inferred one.
pub const FORESIGHT_MS: f64 = 500.0;

/// The parts of a frame to hide: x1, y1, x2 and y2 in its upright pixels.
pub type Covers = Arc<[[f32; 4]]>;

/// A frame's `own` covers, and those of a `later` frame that they largely lack.
pub fn with_later(own: &[[f32; 4]], later: &[[f32; 4]]) -> Covers {
    let is_new = |cover: &&[f32; 4]| {
        own.iter().all(|&own| area(intersection(own, **cover)) < area(**cover) * KNOWN_SHARE)
    };
    own.iter().chain(later.iter().filter(is_new)).copied().collect()
}

impl Raster {
    /// The same with `covers` hidden beneath what is drawn. `colours` are `thumbnail`'s bytes.
    pub(super) fn with_mosaic(
        &self,
        covers: &[[f32; 4]],
        thumbnail: &Self,
        colours: &[u8],
    ) -> Self {
        let mut spans = Vec::new();
        for &[x1, y1, x2, y2] in covers {
            let side = ((x2 - x1).max(y2 - y1) / SQUARES).max(1.0);
            let cuts = |from: f32, to: f32| {
                let count = ((to - from) / side).round().max(1.0);
                let at = move |index: u32| from + (to - from) * index as f32 / count;
                (0..count as u32).map(move |index| (at(index), at(index + 1)))
            };
            for (top, bottom) in cuts(y1, y2) {
                for square in cuts(x1, x2).map(|(left, right)| [left, top, right, bottom]) {
                    let ink = self.ink(thumbnail.mean(square, colours));
                    let [from, top, to, bottom] = self.pixels_of(square).map(|at| at as u16);
                    let rows = (top..bottom).filter(|_| from < to);
                    spans.extend(rows.map(|y| Span { y, from, to, ink, alpha: u8::MAX }));
                }
            }
        }
        spans.extend(&self.spans);
        Self { spans, ..*self }
    }

    /// The pixels that show any of a box of the frame, and those that share their colour samples.
    fn pixels_of(&self, bbox: [f32; 4]) -> [u32; 4] {
        let (size, grain) = (self.layout.size, (1 << self.layout.components[1].shift_x) as f32);
        std::array::from_fn(|edge| {
            let axis = edge % 2;
            let at = match self.fit {
                Scaling::Copy => bbox[edge],
                Scaling::Scale(at) => {
                    let inside = bbox[edge] - at.region.origin[axis] as f32;
                    [at.left, at.top][axis] as f32 + inside / at.step()[axis]
                }
            };
            let outwards = if edge < 2 { f32::floor } else { f32::ceil };
            ((outwards(at / grain) * grain) as u32).min([size.width, size.height][axis])
        })
    }

    /// The mean colour of a box of the frame, in the bytes of this RGB raster.
    fn mean(&self, bbox: [f32; 4], rgb: &[u8]) -> [u8; 3] {
        let ([left, top, right, bottom], size) = (self.pixels_of(bbox), self.visible);
        let (left, top) = (left.min(size.width - 1), top.min(size.height - 1));
        let (columns, rows) = (left..right.max(left + 1), top..bottom.max(top + 1));
        let pixels = rows.flat_map(|y| columns.clone().map(move |x| (y * size.width + x) as usize));
        [0, 1, 2].map(|channel| {
            let sum: usize = pixels.clone().map(|at| usize::from(rgb[3 * at + channel])).sum();
            (sum / pixels.clone().count()) as u8
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use crate::base::geometry::Size;
    use crate::frame::layout::Layout;
    use crate::frame::{Frame, Pixels};

    #[test]
    fn noise_under_a_cover_becomes_a_few_colours_in_every_picture_and_the_rest_stays() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..20 {
            let size = Size::new(rng.u32(120..200), rng.u32(120..200));
            let noise: Vec<u8> = (0..size.area() * 3).map(|_| rng.u8(..)).collect();
            let frame = Frame::new(Layout::rgb(size), Pixels::Host(Box::new(noise.clone())), None);
            let [left, top] = [(); 2].map(|()| rng.f32() * 150.0 - 50.0);
            let cover = [left, top, left + 90.0, top + 70.0];
            let frame = frame.hiding(vec![cover].into());
            let is_within = |at: usize, margin: f32| {
                let [x, y] = [at as u32 % size.width, at as u32 / size.width].map(|it| it as f32);
                (cover[0] - margin..cover[2] + margin).contains(&x)
                    && (cover[1] - margin..cover[3] + margin).contains(&y)
            };
            let (picture, mut colours) = (frame.to_picture().unwrap(), HashSet::new());
            for (at, (new, old)) in picture.rgb().chunks(3).zip(noise.chunks(3)).enumerate() {
                colours.extend(is_within(at, 0.0).then_some(new));
                assert!(is_within(at, 1.0) || new == old);
            }
            assert!(colours.len() <= 64, "{}", colours.len());
            let inner = [cover[0] + 1.0, cover[1] + 1.0, cover[2] - 1.0, cover[3] - 1.0];
            let crop = frame.crop(inner, Size::new(50, 50)).unwrap();
            assert!(crop.rgb().chunks(3).collect::<HashSet<_>>().len() <= 64);
        }
    }
}
