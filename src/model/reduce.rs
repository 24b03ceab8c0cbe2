//! How much of each output tensor leaves the GPU. The functions here are the CPU twins of the
//! kernels in `backend/cuda/kernels.cu`.

use std::ops::Range;

use crate::base::geometry::Size;
use crate::base::tensor::Tensor;
use crate::frame::preprocess::Tap;

/// What a model's decoder needs of one output, for each frame.
#[derive(Debug, Clone, PartialEq)]
pub enum Fetch {
    /// Nothing: only another model reads it, or nobody.
    Skip,
    Whole,
    Candidates(CandidateFilter),
    Classes(ArgMax),
}

/// Keeps the rows of a detector's table that score over a threshold. Columns 0 to 3 are the box.
#[derive(Debug, Clone, PartialEq)]
pub struct CandidateFilter {
    pub rows: usize,
    pub columns: usize,
    /// Stored column by column, as YOLOv8 does.
    pub transposed: bool,
    /// Column 4 multiplies the class scores.
    pub objectness: bool,
    /// The class scores. Any later columns (keypoints, mask coefficients) are passed on.
    pub classes: Range<usize>,
    /// A row survives if its best score is over this.
    pub threshold: f32,
}

/// Scales logits `[classes, height, width]` up to `to`, bilinearly with half-pixel centres, and
/// keeps each pixel's best class.
#[derive(Debug, Clone, PartialEq)]
pub struct ArgMax {
    /// At most 256.
    pub classes: usize,
    pub from: Size,
    pub to: Size,
}

/// What a reduction saw in the values that it read and did not pass on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Health {
    pub non_finite: bool,
    /// Some score was not exactly zero.
    pub non_zero: bool,
}

/// The answer to a [`Fetch`].
#[derive(Debug, Clone, PartialEq)]
pub enum Fetched {
    Skipped,
    Whole(Tensor),
    /// Records of [`CandidateFilter::record_len`] floats, in any order: the row's number, its best
    /// class (the first of equals), its score, columns 0 to 3, then the columns after the classes.
    Candidates(Vec<f32>, Health),
    /// A class for each pixel, row by row.
    Classes(Vec<u8>, Health),
}

/// One model's outputs for one frame, in the order of its spec.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ModelOutputs {
    pub fetched: Vec<Fetched>,
    /// Every output unreduced, if the back end was asked to keep them; else empty.
    pub whole: Vec<Tensor>,
}

impl Fetch {
    /// Does on the CPU what the GPU back end does on its stream.
    pub fn apply(&self, tensor: Tensor) -> Fetched {
        match self {
            Self::Skip => Fetched::Skipped,
            Self::Whole => Fetched::Whole(tensor),
            Self::Candidates(filter) => filter.apply(&tensor.to_f32()),
            Self::Classes(argmax) => argmax.apply(&tensor.to_f32()),
        }
    }
}

impl CandidateFilter {
    /// Floats in a record before the columns that are passed on.
    pub const RECORD_HEAD: usize = 7;

    pub fn record_len(&self) -> usize {
        Self::RECORD_HEAD + self.columns - self.classes.end
    }

    /// The distance between rows and between columns, in elements.
    pub fn strides(&self) -> (usize, usize) {
        if self.transposed { (1, self.rows) } else { (self.columns, 1) }
    }

    fn apply(&self, values: &[f32]) -> Fetched {
        let (row_stride, column_stride) = self.strides();
        let mut health = Health { non_finite: any_non_finite(values), non_zero: false };
        let mut records = Vec::new();
        for row in 0..self.rows {
            let at = |column: usize| values[row * row_stride + column * column_stride];
            let (class, best) = first_largest(self.classes.clone().map(at));
            let score = if self.objectness { best * at(4) } else { best };
            health.non_zero |= score != 0.0;
            if score > self.threshold {
                records.extend([row as f32, class as f32, score]);
                records.extend((0..4).chain(self.classes.end..self.columns).map(at));
            }
        }
        Fetched::Candidates(records, health)
    }
}

impl ArgMax {
    fn apply(&self, logits: &[f32]) -> Fetched {
        let taps = |from: u32, to: u32| -> Vec<Tap> {
            let step = from as f32 / to as f32;
            (0..to).map(|index| Tap::at((index as f32 + 0.5) * step, from)).collect()
        };
        let columns = taps(self.from.width, self.to.width);
        let width = self.from.width as usize;
        let mut classes = Vec::with_capacity(self.to.area());
        for y in taps(self.from.height, self.to.height) {
            for x in &columns {
                let planes = logits.chunks_exact(self.from.area());
                let scaled =
                    planes.map(|plane| y.mix(|row| x.mix(|column| plane[row * width + column])));
                classes.push(first_largest(scaled).0 as u8);
            }
        }
        let non_zero = logits.iter().any(|&value| value != 0.0);
        Fetched::Classes(classes, Health { non_finite: any_non_finite(logits), non_zero })
    }
}

/// The position and value of the largest of `values`.
pub fn first_largest(values: impl Iterator<Item = f32>) -> (usize, f32) {
    values
        .enumerate()
        .fold((0, f32::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best })
}

pub fn any_non_finite(values: &[f32]) -> bool {
    // Without an early exit the loop vectorises.
    values.iter().fold(false, |found, value| found | !value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_higher_threshold_only_removes_records_and_the_storage_order_changes_none() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let (rows, columns, objectness) = (rng.usize(1..30), rng.usize(8..12), rng.bool());
            let table: Vec<_> = (0..rows * columns).map(|_| rng.f32()).collect();
            let turned: Vec<_> =
                (0..table.len()).map(|at| table[at % rows * columns + at / rows]).collect();
            let records = |transposed, threshold| {
                let filter = CandidateFilter {
                    rows,
                    columns,
                    transposed,
                    objectness,
                    classes: 5..7,
                    threshold,
                };
                let Fetched::Candidates(values, _) =
                    filter.apply(if transposed { &turned } else { &table })
                else {
                    panic!("a filter gives candidates")
                };
                values.chunks(filter.record_len()).map(<[f32]>::to_vec).collect::<Vec<_>>()
            };
            let mut all = records(false, -1.0);
            assert_eq!(all.len(), rows);
            all.retain(|record| record[2] > 0.4);
            assert_eq!(records(true, 0.4), all);
        }
    }
}
