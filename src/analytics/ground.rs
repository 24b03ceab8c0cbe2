//! Where points of the picture lie on flat ground: a homography, fitted to the config's points.

use super::shapes::{self, Point};
use crate::base::error::{Error, Result};
use crate::config::GroundConfig;

const MAX_POINTS: usize = 64;
/// A triangle is a line if its height is under this share of its longest side.
const FLAT: f64 = 0.005;
/// How far a point may be from where the others put it, as a share of the points' spread.
const MAX_MISFIT: f64 = 0.1;

/// Moves points so that they lie around the origin, at a mean distance of 1.
#[derive(Debug, Clone, PartialEq)]
struct Centring {
    centre: Point,
    spread: f64,
}

impl Centring {
    fn of(points: &[Point]) -> Self {
        let mean =
            |of: &dyn Fn(&Point) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
        let centre = [0, 1].map(|axis| mean(&|point| point[axis]));
        Self { centre, spread: mean(&|&point| shapes::distance(point, centre)) }
    }

    fn apply(&self, point: Point) -> Point {
        [0, 1].map(|axis| (point[axis] - self.centre[axis]) / self.spread)
    }
}

/// One source's ground plane.
#[derive(Debug, Clone, PartialEq)]
pub struct Ground {
    picture: Centring,
    metres: Centring,
    /// The homography between the centred points, row by row. Its last element is 1.
    matrix: [f64; 8],
}

impl Ground {
    /// Refuses points that no view of a plane could give.
    pub fn new(GroundConfig { points, metres, .. }: &GroundConfig) -> Result<Self> {
        let refuse = |cause: String| Err(Error::usage(cause));
        if points.len() != metres.len() || !(4..=MAX_POINTS).contains(&points.len()) {
            return refuse(format!(
                "it needs 4 to {MAX_POINTS} `points` and as many `metres`, and has {} and {}",
                points.len(),
                metres.len()
            ));
        }
        if !metres.as_flattened().iter().all(|value| value.abs() < 1e9) {
            return refuse("`metres` must be finite numbers".into());
        }
        for (key, list) in [("points", points), ("metres", metres)] {
            if !spans_plane(list) {
                return refuse(format!(
                    "its `{key}` cannot define a plane: it needs four of which no three are on one line"
                ));
            }
        }
        let (from, to) = (Centring::of(points), Centring::of(metres));
        let equations = points.iter().zip(metres).flat_map(|(&point, &place)| {
            let ([x, y], [u, v]) = (from.apply(point), to.apply(place));
            [[x, y, 1., 0., 0., 0., -u * x, -u * y, u], [0., 0., 0., x, y, 1., -v * x, -v * y, v]]
        });
        let ground = Self { matrix: least_squares(equations), picture: from, metres: to };
        let fits = |(&point, &place): (&Point, &Point)| {
            let misfit = ground.place(point).map(|fitted| shapes::distance(fitted, place));
            misfit.is_some_and(|misfit| misfit <= MAX_MISFIT * ground.metres.spread)
        };
        if !points.iter().zip(metres).all(fits) {
            return refuse(
                "no view of flat ground puts these `metres` at these `points`; list both in the \
                 same order, and check the distances"
                    .into(),
            );
        }
        Ok(ground)
    }

    /// The place in metres of a point of the picture; `None` above the horizon.
    #[inline]
    pub fn place(&self, point: Point) -> Option<Point> {
        let ([x, y], [a, b, c, d, e, f, g, h]) = (self.picture.apply(point), self.matrix);
        let (depth, Centring { centre, spread }) = (g * x + h * y + 1.0, &self.metres);
        let place = [a * x + b * y + c, d * x + e * y + f];
        (depth > 1e-6).then(|| [0, 1].map(|axis| centre[axis] + spread * place[axis] / depth))
    }
}

/// Whether some four of the points have no three on a line.
fn spans_plane(points: &[Point]) -> bool {
    let is_triangle = |corners: [Point; 3]| {
        let sides = shapes::edges(&corners).map(|[from, to]| shapes::distance(from, to));
        2.0 * shapes::area(&corners) > FLAT * sides.fold(0.0, f64::max).powi(2)
    };
    let after = |first: usize| points.iter().copied().zip(1..).skip(first);
    after(0).any(|(a, next)| {
        after(next).any(|(b, next)| {
            after(next).filter(|&(c, _)| is_triangle([a, b, c])).any(|(c, next)| {
                after(next)
                    .any(|(d, _)| [[a, b, d], [a, c, d], [b, c, d]].into_iter().all(is_triangle))
            })
        })
    })
}

/// Solves equations that each have eight coefficients and then their right side. The normal
/// equations are positive definite, so the elimination needs no pivoting.
fn least_squares(equations: impl Iterator<Item = [f64; 9]>) -> [f64; 8] {
    let mut rows = [[0.0; 9]; 8];
    let add = |row: &mut [f64; 9], other: [f64; 9], times: f64| {
        row.iter_mut().zip(other).for_each(|(value, other)| *value += times * other);
    };
    for equation in equations {
        rows.iter_mut().zip(equation).for_each(|(row, times)| add(row, equation, times));
    }
    for column in 0..8 {
        let pivot = rows[column].map(|value| value / rows[column][column]);
        rows.iter_mut().for_each(|row| add(row, pivot, -row[column]));
        rows[column] = pivot;
    }
    rows.map(|row| row[8])
}
