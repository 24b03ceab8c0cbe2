//! How things have lately moved at each place of the picture: a guess at a new object's velocity.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::measurement::Measurement;
use super::motion::Velocity;

/// The picture is this many cells high and wide.
const CELLS: usize = 12;
/// How many passes each cell remembers.
const PASSES: usize = 8;
/// The most velocities that are suggested for one object.
const SUGGESTIONS: usize = 3;
/// A pass says little of an object that is this many of its sizes away.
const NEAR: f32 = 0.7;
/// The same along its course, in seconds of its speed.
const NEAR_AHEAD: f32 = 0.2;
/// The same for the logarithm of how many times as large it is.
const ALIKE: f32 = 0.4;
/// The squared distance, in those units, beyond which a pass is not suggested.
const FARTHEST: f32 = 6.0;

/// One track's way through a cell.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Traversal {
    track: u64,
    centre: [f32; 2],
    size: f32,
    velocity: Velocity,
    is_sure: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Flow {
    /// Row by row; empty until something has moved.
    cells: Vec<VecDeque<Traversal>>,
}

impl Flow {
    /// Notes that `track` had this velocity where it was `seen`. A cell keeps passes that are not
    /// sure only until it has one that is.
    pub fn learn(
        &mut self,
        track: u64,
        seen: &Measurement,
        velocity: Velocity,
        is_sure: bool,
        picture: [f32; 4],
    ) {
        self.cells.resize_with(CELLS * CELLS, VecDeque::new);
        let [column, row] = cell(seen.centre, picture);
        let passes = &mut self.cells[row * CELLS + column];
        if is_sure && passes.front().is_some_and(|pass| !pass.is_sure) {
            passes.clear();
        }
        if passes.iter().all(|pass| pass.track != track && pass.is_sure == is_sure) {
            passes.truncate(PASSES - 1);
            passes.push_front(Traversal {
                track,
                centre: seen.centre,
                size: seen.size,
                velocity,
                is_sure,
            });
        }
    }

    /// The velocities of the passes most like `seen`, each with its squared distance.
    pub fn suggest(
        &self,
        seen: &Measurement,
        picture: [f32; 4],
    ) -> impl Iterator<Item = (f32, Velocity)> {
        let [columns, rows] =
            cell(seen.centre, picture).map(|at| at.saturating_sub(1)..CELLS.min(at + 2));
        let cells = rows.flat_map(|row| columns.clone().map(move |column| row * CELLS + column));
        let suggest = |pass: &Traversal| {
            let ([x, y], [across, down]) =
                ([0, 1].map(|axis| seen.centre[axis] - pass.centre[axis]), pass.velocity.speed);
            let (near, squared) = ((NEAR * seen.size).powi(2), across * across + down * down);
            let along = (x * across + y * down).powi(2) / squared;
            let ratio = seen.size / pass.size;
            let distance = (x * x + y * y - along) / near
                + along / (near + NEAR_AHEAD.powi(2) * squared)
                + (ratio - 1.0).powi(2) / ratio / ALIKE.powi(2);
            (distance < FARTHEST).then_some((distance, pass.velocity))
        };
        let mut best =
            Vec::from_iter(cells.filter_map(|it| self.cells.get(it)).flatten().filter_map(suggest));
        best.sort_by(|a, b| a.0.total_cmp(&b.0));
        best.into_iter().take(SUGGESTIONS)
    }
}

fn cell(point: [f32; 2], picture: [f32; 4]) -> [usize; 2] {
    [0, 1].map(|axis| {
        let share = (point[axis] - picture[axis]) / (picture[axis + 2] - picture[axis]);
        ((share * CELLS as f32) as usize).min(CELLS - 1)
    })
}
