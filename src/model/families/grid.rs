//! The grids for whose cells a detector has rows.

use crate::base::geometry::Size;

/// No model has more queries than this, so a longer table has a row for each cell or anchor.
pub const MOST_QUERIES: usize = 2000;

/// One of a detector's grids.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub stride: u32,
    pub columns: u32,
    pub cells: u32,
}

/// The usual grids over an input of `size`, finest first, if they have `cells` cells in all.
pub fn grids(size: Size, cells: usize) -> Option<Vec<Grid>> {
    let grid = |&stride: &u32| {
        let columns = size.width.div_ceil(stride);
        Grid { stride, columns, cells: columns * size.height.div_ceil(stride) }
    };
    let usual: [&[u32]; 3] = [&[8, 16, 32], &[8, 16, 32, 64], &[4, 8, 16, 32]];
    let mut sets = usual.into_iter().map(|strides| strides.iter().map(grid).collect::<Vec<_>>());
    sets.find(|grids| grids.iter().map(|grid| grid.cells as usize).sum::<usize>() == cells)
}

/// The column and line of the cell that a row describes, and its stride.
pub fn cell(grids: &[Grid], mut row: u32) -> ([f32; 2], f32) {
    let mut grids = grids.iter();
    let within = |grid: &&Grid| row.checked_sub(grid.cells).map(|rest| row = rest).is_none();
    let Some(grid) = grids.find(within) else { return ([0.0; 2], 0.0) };
    ([row % grid.columns, row / grid.columns].map(|at| at as f32), grid.stride as f32)
}

/// Whether there is a row for every cell, or for each of its anchors.
pub fn is_dense(size: Size, rows: usize) -> bool {
    rows > MOST_QUERIES
        || grids(size, rows).is_some()
        || (rows.is_multiple_of(3) && grids(size, rows / 3).is_some())
}
