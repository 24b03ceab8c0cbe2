//! Finds the detections near a place without looking at the others.

/// No picture reaches further than this many heights. What lies beyond shares the outermost cells.
const EXTENT: f32 = 16.0;

/// Indices of points, sorted into equal cells, row by row.
pub struct SpatialIndex {
    origin: [f32; 2],
    cells_per_unit: [f32; 2],
    shape: [usize; 2],
    /// Where each cell's points start in `indices`, and where the last one's end.
    starts: Vec<usize>,
    indices: Vec<usize>,
}

impl SpatialIndex {
    /// Spreads about `cells` cells over the numbered `points`.
    pub fn new(points: impl Iterator<Item = (usize, [f32; 2])> + Clone, cells: usize) -> Self {
        let along = |axis: usize| points.clone().map(move |(_, point)| point[axis]);
        let origin = [0, 1].map(|axis| along(axis).fold(EXTENT, f32::min).max(-EXTENT));
        let sides = [0, 1].map(|axis| {
            (along(axis).fold(-EXTENT, f32::max).min(EXTENT) - origin[axis]).max(f32::EPSILON)
        });
        let cells = cells.max(1);
        let columns = ((cells as f32 * sides[0] / sides[1]).sqrt() as usize).clamp(1, cells);
        let shape = [columns, cells / columns];
        let cells_per_unit = [0, 1].map(|axis| shape[axis] as f32 / sides[axis]);
        let mut grid =
            Self { origin, cells_per_unit, shape, starts: Vec::new(), indices: Vec::new() };

        let mut starts = vec![0; shape[0] * shape[1] + 1];
        let cell = |[x, y]: [f32; 2]| grid.step(1, y) * columns + grid.step(0, x);
        let placed: Vec<_> = points.map(|(index, point)| (index, cell(point))).collect();
        placed.iter().for_each(|&(_, cell)| starts[cell] += 1);
        (1..starts.len()).for_each(|cell| starts[cell] += starts[cell - 1]);
        grid.indices = vec![0; placed.len()];
        for &(index, cell) in placed.iter().rev() {
            starts[cell] -= 1;
            grid.indices[starts[cell]] = index;
        }
        Self { starts, ..grid }
    }

    /// Every point within `reach` of `centre` along both axes, and some more, in no useful order.
    pub fn near(&self, centre: [f32; 2], reach: [f32; 2]) -> impl Iterator<Item = usize> {
        let [(left, right), (top, bottom)] = [0, 1].map(|axis| {
            // The margin is for rounding, here and in the caller's own test.
            let reach = reach[axis].max(0.0) * 1.01;
            (self.step(axis, centre[axis] - reach), self.step(axis, centre[axis] + reach))
        });
        (top..bottom + 1).flat_map(move |row| {
            let starts = &self.starts[row * self.shape[0]..];
            self.indices.get(starts[left]..starts[right + 1]).unwrap_or_default().iter().copied()
        })
    }

    /// The column or row of a coordinate.
    fn step(&self, axis: usize, at: f32) -> usize {
        let step = ((at - self.origin[axis]) * self.cells_per_unit[axis]) as u32;
        (step as usize).min(self.shape[axis] - 1)
    }
}
