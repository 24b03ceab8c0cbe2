//! What each cell of a still scene looks like. It follows the light, and allows for the noise.

/// The side of a cell, in pixels of the shrunk picture.
pub const CELL: usize = 4;

/// A cell has changed when a colour is off by this many times the median cell's difference, which is
/// the noise, within these bounds.
const TIMES_THE_NOISE: f32 = 7.0;
const THRESHOLDS: [f32; 2] = [10.0, 40.0];
/// The time in which the background takes on most of a change that stays below the threshold.
const MEMORY_MS: f64 = 3000.0;
/// A colour that is off by more than this tells nothing about the light.
const LIGHT_STEP: f32 = 10.0;

pub struct Background {
    columns: usize,
    /// Red, green and blue of each cell, row by row.
    colours: Vec<f32>,
    frames: f32,
}

impl Background {
    pub fn new(columns: usize) -> Self {
        Self { columns, colours: Vec::new(), frames: 0.0 }
    }

    /// Takes an RGB picture for the background.
    pub fn start(&mut self, picture: &[u8]) {
        (self.colours, self.frames) = (self.cells_of(picture), 1.0);
    }

    /// The cells that have changed. A slow object's cell is listed once its steps have added up.
    pub fn compare(&mut self, picture: &[u8], elapsed_ms: f64) -> Vec<usize> {
        let now = self.cells_of(picture);
        self.follow_the_light(&now);
        let cells = || now.chunks_exact(3);
        let difference = |(now, known): (&[f32], &[f32])| {
            now.iter().zip(known).fold(0.0, |most, (a, b)| (a - b).abs().max(most))
        };
        let differences = Vec::from_iter(cells().zip(self.colours.chunks_exact(3)).map(difference));
        let mut some = Vec::from_iter(differences.iter().copied().step_by(7));
        let middle = some.len() / 2;
        let noise = *some.select_nth_unstable_by(middle, f32::total_cmp).1;
        let threshold = (noise * TIMES_THE_NOISE).clamp(THRESHOLDS[0], THRESHOLDS[1]);

        self.frames += 1.0;
        let weight = (1.0 - (-elapsed_ms / MEMORY_MS).exp() as f32).max(1.0 / self.frames);
        let mut changed = Vec::new();
        for (cell, (now, known)) in cells().zip(self.colours.chunks_exact_mut(3)).enumerate() {
            if differences[cell] > threshold {
                changed.push(cell);
                known.copy_from_slice(now);
            } else {
                known
                    .iter_mut()
                    .zip(now)
                    .for_each(|(known, now)| *known += (now - *known) * weight);
            }
        }
        changed
    }

    fn cells_of(&self, picture: &[u8]) -> Vec<f32> {
        let row = self.columns * CELL * 3;
        let (mut colours, mut sums) =
            (Vec::with_capacity(picture.len() / CELL / CELL), vec![0; row]);
        for rows in picture.chunks_exact(row * CELL) {
            sums.fill(0u16);
            for row in rows.chunks_exact(row) {
                sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += u16::from(value));
            }
            for cell in sums.chunks_exact(CELL * 3) {
                let sum = |colour: usize| (0..CELL).map(|x| cell[x * 3 + colour]).sum::<u16>();
                colours
                    .extend([0, 1, 2].map(|colour| f32::from(sum(colour)) / (CELL * CELL) as f32));
            }
        }
        colours
    }

    /// Gives the background the brightness and contrast that fit `now` best.
    fn follow_the_light(&mut self, now: &[f32]) {
        // Sums of 1, x, y, x² and xy, for a value x of the background that is off by y.
        let mut sums = [0.0; 5];
        for (&known, &now) in self.colours.iter().zip(now) {
            let (x, y) = (f64::from(known), f64::from(now - known));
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
        self.colours
            .iter_mut()
            .for_each(|value| *value = (*value * gain + offset).clamp(0.0, 255.0));
    }
}
