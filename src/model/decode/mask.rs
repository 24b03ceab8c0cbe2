//! Masks at the frame's size, run-length encoded, from the coarse planes that models give.

use std::ops::Range;

use crate::base::geometry::{Placement, Size};
use crate::base::report::Mask;
use crate::frame::preprocess::Tap;

/// A grid of values that covers the network's whole input.
#[derive(Debug, Clone, Copy)]
pub struct Plane {
    pub size: Size,
    pub input: Size,
    pub placement: Placement,
}

/// A mask's logits as a weighted sum of planes.
pub struct Prototypes<'a> {
    pub planes: &'a [f32],
    pub weights: &'a [f32],
}

impl Plane {
    /// Where the centres of the frame's columns (`axis` 0) or rows (1) lie in the plane.
    fn positions(&self, axis: usize, pixels: Range<u32>) -> impl Iterator<Item = f32> {
        let (start, scale) = match axis {
            0 => (self.placement.left, self.size.width as f32 / self.input.width as f32),
            _ => (self.placement.top, self.size.height as f32 / self.input.height as f32),
        };
        let (step, origin) = (self.placement.step()[axis], self.placement.region.origin[axis]);
        pixels
            .map(move |pixel| ((pixel as f32 - origin as f32 + 0.5) / step + start as f32) * scale)
    }

    /// The mask of one plane of logits.
    pub fn mask_of(&self, logits: &[f32], bbox: [f32; 4]) -> Mask {
        self.mask(&Prototypes { planes: logits, weights: &[1.0] }, bbox)
    }

    /// The frame's pixels whose centres lie in `bbox` and whose logit, scaled bilinearly, is over 0.
    pub(super) fn mask(&self, logits: &Prototypes, bbox: [f32; 4]) -> Mask {
        let [left, top, right, bottom] = bbox.map(|edge| (edge - 0.5).ceil() as u32);
        let taps = |axis, pixels, samples| -> Vec<_> {
            self.positions(axis, pixels).map(|position| Tap::at(position, samples)).collect()
        };
        let (columns, rows) =
            (taps(0, left..right, self.size.width), taps(1, top..bottom, self.size.height));
        let (across, down) = (span(&columns), span(&rows));
        let patch = self.patch(logits, &across, &down);
        let mut runs = Runs::new(self.placement.region.frame);
        let mut line = vec![0.0; down.end];
        for (x, column) in (left..).zip(&columns) {
            for (value, row) in line[down.start..].iter_mut().zip(patch.chunks_exact(across.len()))
            {
                *value = column.mix(|x| row[x - across.start]);
            }
            for (y, row) in (top..).zip(&rows) {
                if row.mix(|y| line[y]) > 0.0 {
                    runs.add(x, y..y + 1);
                }
            }
        }
        runs.finish()
    }

    /// The logits in one rectangle of the plane, row by row.
    fn patch(&self, logits: &Prototypes, across: &Range<usize>, down: &Range<usize>) -> Vec<f32> {
        let mut patch = vec![0.0; across.len() * down.len()];
        for (plane, weight) in logits.planes.chunks_exact(self.size.area()).zip(logits.weights) {
            let rows = plane.chunks_exact(self.size.width as usize).skip(down.start);
            for (sums, row) in patch.chunks_exact_mut(across.len().max(1)).zip(rows) {
                sums.iter_mut()
                    .zip(&row[across.clone()])
                    .for_each(|(sum, value)| *sum += weight * value);
            }
        }
        patch
    }
}

/// The samples that `taps` read.
fn span(taps: &[Tap]) -> Range<usize> {
    taps.first().zip(taps.last()).map_or(0..0, |(first, last)| first.first..last.second + 1)
}

/// The mask and box of each class in `classes`, largest first. A frame's pixel takes the nearest
/// class, and none if the model did not see it.
pub fn class_masks(plane: &Plane, classes: &[u8]) -> Vec<(u32, [f32; 4], Mask)> {
    let frame = plane.placement.region.frame;
    let nearest = |axis, pixels, samples: u32| -> Vec<_> {
        let seen = plane.placement.region.range(axis);
        let inside = |(pixel, position): (u32, f32)| {
            let is_inside = seen.contains(&pixel) && (0.0..samples as f32).contains(&position);
            is_inside.then_some(position as usize)
        };
        (0..).zip(plane.positions(axis, 0..pixels)).map(inside).collect()
    };
    let rows = nearest(1, frame.height, plane.size.height);
    let mut found: Vec<_> = (0..=u8::MAX).map(|_| Runs::new(frame)).collect();
    let (mut column_runs, mut last_column) = (Vec::new(), None);
    for (x, column) in (0..).zip(nearest(0, frame.width, plane.size.width)) {
        let Some(column) = column else { continue };
        // Neighbouring columns of a large frame mostly read the same column of the plane.
        if last_column.replace(column) != Some(column) {
            let class = |row: &Option<usize>| {
                row.map(|row| classes[row * plane.size.width as usize + column])
            };
            column_runs.clear();
            let runs = rows.chunk_by(|a, b| class(a) == class(b));
            column_runs.extend(runs.map(|run| (class(&run[0]), run.len() as u32)));
        }
        let mut y = 0;
        for &(class, length) in &column_runs {
            if let Some(class) = class {
                found[usize::from(class)].add(x, y..y + length);
            }
            y += length;
        }
    }
    let mut found: Vec<_> = (0..).zip(found).filter(|(_, runs)| !runs.counts.is_empty()).collect();
    found.sort_by_cached_key(|(_, runs)| {
        std::cmp::Reverse(runs.counts.iter().skip(1).step_by(2).sum::<u32>())
    });
    found.into_iter().map(|(class, runs)| (class, runs.bounds(), runs.finish())).collect()
}

/// The pixels that are in either mask.
pub fn mask_union(a: &Mask, b: &Mask) -> Mask {
    let mut both = Vec::from_iter(a.runs().chain(b.runs()).filter(|run| !run.is_empty()));
    both.sort_unstable_by_key(|run| run.start);
    let mut runs = Runs::new(Size::new(a.size[1], a.size[0]));
    for run in both {
        runs.add(0, run.start.max(runs.end)..run.end.max(runs.end));
    }
    runs.finish()
}

/// Builds COCO's run lengths from the pixels inside a mask, given down each column in turn.
struct Runs {
    frame: Size,
    counts: Vec<u32>,
    /// The pixels that `counts` covers.
    end: u32,
}

impl Runs {
    fn new(frame: Size) -> Self {
        Self { frame, counts: Vec::new(), end: 0 }
    }

    fn add(&mut self, x: u32, rows: Range<u32>) {
        let (start, length) = (x * self.frame.height + rows.start, rows.end - rows.start);
        match self.counts.last_mut() {
            Some(last) if start == self.end => *last += length,
            _ => self.counts.extend([start - self.end, length]),
        }
        self.end = start + length;
    }

    /// The box around the pixels.
    fn bounds(&self) -> [f32; 4] {
        let height = self.frame.height;
        let (mut top, mut bottom, mut at) = (height, 0, 0);
        for &[outside, inside] in self.counts.as_chunks().0 {
            let first = (at + outside) % height;
            // A run that wraps into the next column touches both the bottom and the top.
            top = top.min(if first + inside > height { 0 } else { first });
            bottom = bottom.max((first + inside).min(height));
            at += outside + inside;
        }
        [self.counts[0] / height, top, self.end.div_ceil(height), bottom].map(|edge| edge as f32)
    }

    fn finish(mut self) -> Mask {
        let rest = self.frame.area() as u32 - self.end;
        self.counts.extend((rest > 0).then_some(rest));
        Mask { size: [self.frame.height, self.frame.width], counts: self.counts }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::geometry::Resize;

    /// The (x, y) of each pixel inside.
    fn pixels(mask: &Mask) -> Vec<(u32, u32)> {
        let [height, width] = mask.size;
        let runs = mask.counts.iter().enumerate();
        let inside: Vec<_> =
            runs.flat_map(|(run, &count)| vec![run % 2 == 1; count as usize]).collect();
        assert_eq!(inside.len() as u32, width * height);
        (0..width * height)
            .filter(|&at| inside[at as usize])
            .map(|at| (at / height, at % height))
            .collect()
    }

    fn stretched(size: Size, frame: Size) -> Plane {
        Plane {
            size,
            input: size,
            placement: Placement::new(Resize::Stretch, 1.0, frame, 1.0, size),
        }
    }

    #[test]
    fn class_masks_cover_each_pixel_once_and_fit_their_boxes() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..100 {
            let (size, zoom) = (Size::new(rng.u32(1..6), rng.u32(1..6)), rng.u32(1..4));
            let frame = Size::new(size.width * zoom, size.height * zoom);
            let classes: Vec<_> = (0..size.area()).map(|_| rng.u8(..4)).collect();
            let mut covered = 0;
            for (class, bbox, mask) in class_masks(&stretched(size, frame), &classes) {
                let (xs, ys): (Vec<_>, Vec<_>) = pixels(&mask).into_iter().unzip();
                for (x, y) in xs.iter().zip(&ys) {
                    assert_eq!(
                        u32::from(classes[(y / zoom * size.width + x / zoom) as usize]),
                        class
                    );
                }
                let [left, top] = [&xs, &ys].map(|all| *all.iter().min().unwrap() as f32);
                let [right, bottom] = [&xs, &ys].map(|all| *all.iter().max().unwrap() as f32 + 1.0);
                assert_eq!(bbox, [left, top, right, bottom]);
                covered += xs.len();
            }
            assert_eq!(covered, frame.area());
        }
    }

    #[test]
    fn an_instance_mask_is_the_positive_part_of_its_box() {
        let plane = stretched(Size::new(2, 2), Size::new(4, 4));
        let right_half = [-1.0, 1.0, -1.0, 1.0];
        assert_eq!(pixels(&plane.mask_of(&right_half, [0.0, 1.0, 3.0, 3.0])), [(2, 1), (2, 2)]);
        assert_eq!(plane.mask_of(&right_half, [0.0, 0.0, 4.0, 4.0]).counts, [8, 8]);
        assert_eq!(plane.mask_of(&right_half, [2.6, 0.0, 2.9, 4.0]).counts, [16]);
    }
}
