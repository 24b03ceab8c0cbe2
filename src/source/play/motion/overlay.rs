//! Finds the clock that a camera writes on its picture: a small patch near the top or the bottom that
//! changes every second and stays where it is. Whatever travels soon reaches cells outside it.

/// The share of the frame's height, at the top and at the bottom, where a clock may be.
const MARGIN: f64 = 0.2;
/// Every period holds a tick.
const PERIOD_MS: f64 = 1100.0;
/// A larger patch is traffic: its share of the cells, and of the columns.
const LARGEST: f64 = 0.06;
const WIDEST: f64 = 0.4;

pub struct Overlay {
    columns: usize,
    /// For each row of cells.
    is_in_margin: Vec<bool>,
    /// For each cell, a bit for each of the last periods in which it changed.
    history: Vec<u8>,
    is_covered: Vec<bool>,
    period_ms: f64,
}

impl Overlay {
    /// `rows` holds each row's place in the frame, as a fraction of its height.
    pub fn new(columns: usize, rows: &[f64]) -> Self {
        let cells = columns * rows.len();
        let is_in_margin = rows.iter().map(|y| !(MARGIN..1.0 - MARGIN).contains(y)).collect();
        let (history, is_covered) = (vec![0; cells], vec![false; cells]);
        Self { columns, is_in_margin, history, is_covered, period_ms: 0.0 }
    }

    pub fn may_cover(&self, cell: usize) -> bool {
        self.is_in_margin[cell / self.columns]
    }

    /// Those of a frame's `changed` cells that are no part of the clock.
    pub fn leave_out(
        &mut self,
        changed: impl Iterator<Item = usize>,
        elapsed_ms: f64,
    ) -> Vec<usize> {
        self.period_ms += elapsed_ms;
        if self.period_ms >= PERIOD_MS {
            self.period_ms = 0.0;
            self.locate();
        }
        let is_motion = |&cell: &usize| {
            self.history[cell] |= u8::from(self.may_cover(cell));
            !self.is_covered[cell]
        };
        changed.filter(is_motion).collect()
    }

    /// Covers the cells that changed in two of the last four periods, and their neighbours.
    fn locate(&mut self) {
        let (columns, rows) = (self.columns, self.is_in_margin.len());
        let mut has_patch = vec![false; columns];
        self.is_covered.fill(false);
        for (cell, history) in self.history.iter_mut().enumerate() {
            if (*history & 0b1111).count_ones() >= 2 {
                let near = |at: usize, count: usize| at.saturating_sub(1)..count.min(at + 2);
                has_patch[cell % columns] = true;
                for y in near(cell / columns, rows) {
                    self.is_covered[y * columns..][near(cell % columns, columns)].fill(true);
                }
            }
            *history <<= 1;
        }
        let share = |all: &[bool]| all.iter().filter(|&&is| is).count() as f64 / all.len() as f64;
        if share(&self.is_covered) > LARGEST || share(&has_patch) > WIDEST {
            self.is_covered.fill(false);
        }
    }
}
