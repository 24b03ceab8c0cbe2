//! What each cell of a still scene looks like. It follows the light, and allows for the noise.

/// The side of a cell, in pixels of the shrunk picture.
pub const CELL: usize = 4;

/// A cell has changed when a value is off by this many times the noise, which is the difference
/// that nine cells in ten stay below. Colour is noisier than brightness, so each value has its own
/// threshold, within these bounds.
/// The upper ones let a picture that moves as a whole count.
const TIMES_THE_NOISE: f32 = 4.2;
const THRESHOLDS: [[f32; 2]; 3] = [[10.0, 40.0], [12.0, 120.0], [15.0, 120.0]];
/// The time in which the background takes on most of a change that stays below the threshold.
const MEMORY_MS: f64 = 3000.0;
/// A brightness that is off by more than this tells nothing about the light.
const LIGHT_STEP: f32 = 10.0;

/// Brightness, and how far red and blue are above it.
pub type Cell = [f32; 3];

#[derive(Default)]
pub struct Background {
    /// Row by row.
    cells: Vec<Cell>,
    /// Each brightness had it not followed the light, as a lamp or a caption does not.
    unlit: Vec<f32>,
    frames: f32,
}

impl Background {
    pub fn start(&mut self, cells: Vec<Cell>) {
        (self.cells, self.frames) = (cells, 1.0);
        self.unlit = self.cells.iter().map(|cell| cell[0]).collect();
    }

    /// The cells that have changed. A slow object's cell is listed once its steps have added up.
    pub fn compare(&mut self, now: &[Cell], elapsed_ms: f64) -> Vec<usize> {
        self.follow_the_light(now);
        let thresholds = [0, 1, 2].map(|value| {
            let pairs = now.iter().zip(&self.cells).step_by(7);
            let mut some =
                Vec::from_iter(pairs.map(|(now, known)| (now[value] - known[value]).abs()));
            let (rank, [least, most]) = (some.len() * 9 / 10, THRESHOLDS[value]);
            (*some.select_nth_unstable_by(rank, f32::total_cmp).1 * TIMES_THE_NOISE)
                .clamp(least, most)
        });
        self.frames += 1.0;
        let weight = (1.0 - (-elapsed_ms / MEMORY_MS).exp() as f32).max(1.0 / self.frames);
        let mut changed = Vec::new();
        let known = self.cells.iter_mut().zip(&mut self.unlit);
        for (cell, (now, (known, unlit))) in now.iter().zip(known).enumerate() {
            let is_off = |value: usize, known: f32| (now[value] - known).abs() > thresholds[value];
            if is_off(0, known[0]) && is_off(0, *unlit)
                || is_off(1, known[1])
                || is_off(2, known[2])
            {
                changed.push(cell);
                (*known, *unlit) = (*now, now[0]);
            } else {
                (0..3).for_each(|value| known[value] += (now[value] - known[value]) * weight);
                *unlit += (now[0] - *unlit) * weight;
            }
        }
        changed
    }

    /// Gives the background the brightness and contrast that fit `now` best.
    fn follow_the_light(&mut self, now: &[Cell]) {
        // Sums of 1, x, y, x² and xy, for a brightness x of the background that is off by y.
        let mut sums = [0.0; 5];
        for (known, now) in self.cells.iter().zip(now) {
            let (x, y) = (f64::from(known[0]), f64::from(now[0] - known[0]));
            if y.abs() <= LIGHT_STEP.into() {
                sums.iter_mut().zip([1.0, x, y, x * x, x * y]).for_each(|(sum, term)| *sum += term);
            }
        }
        if sums[0] * 2.0 < now.len() as f64 {
            return;
        }
        let [_, x, y, xx, xy] = sums.map(|sum| sum / sums[0]);
        // The constant keeps the contrast of a blank picture from being fitted to its noise.
        let slope = (xy - x * y) / (xx - x * x + 100.0);
        let (gain, offset) = (1.0 + slope as f32, (y - slope * x) as f32);
        self.cells
            .iter_mut()
            .for_each(|cell| cell[0] = (cell[0] * gain + offset).clamp(0.0, 255.0));
    }
}

/// Those of an RGB picture.
pub fn cells_of(picture: &[u8], columns: usize) -> Vec<Cell> {
    let row = columns * CELL * 3;
    let (mut cells, mut sums) =
        (Vec::with_capacity(picture.len() / (CELL * CELL * 3)), vec![0; row]);
    for rows in picture.chunks_exact(row * CELL) {
        sums.fill(0u16);
        for row in rows.chunks_exact(row) {
            sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += u16::from(value));
        }
        cells.extend(sums.chunks_exact(CELL * 3).map(|cell| {
            let sum = |colour: usize| (0..CELL).map(|x| cell[x * 3 + colour]).sum::<u16>();
            let [r, g, b] = [0, 1, 2].map(|colour| f32::from(sum(colour)) / (CELL * CELL) as f32);
            let brightness = 0.299 * r + 0.587 * g + 0.114 * b;
            [brightness, r - brightness, b - brightness]
        }));
    }
    cells
}
