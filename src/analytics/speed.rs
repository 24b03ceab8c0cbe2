//! A track's speed over the ground: the slope of a straight line through its recent places.

use std::collections::VecDeque;

use super::ground::Ground;
use super::object::Object;
use super::shapes::{self, Point};
use crate::base::report::rounded;
use crate::config::Anchor;

/// The stretches of the path that are fitted, in seconds. The one with the least error is taken:
/// the longest for a steady object, and a shorter one while it brakes or turns.
const WINDOWS: [f64; 3] = [1.0, 2.0, 4.0];
const FEWEST_PLACES: usize = 4;
/// Places closer in time than this, in seconds, are left out, which bounds the path's length.
const LEAST_STEP: f64 = 0.01;
/// A detector's usual error, as a share of the box's side and then of the picture.
const NOISE: [f64; 2] = [0.01, 0.0005];
/// That usual error counts as much as this many places do in judging a path's own.
const PRIOR_PLACES: f64 = 2.0;
/// A place is left out if its squared error is this many times the mean.
const OUTLIER: f64 = 6.0;
/// A speed is given if its standard error is within this share of it, or within `SLOW_ERROR`.
const MAX_ERROR: f64 = 0.02;
/// In metres a second.
const SLOW_ERROR: f64 = 0.06;
/// Afterwards, the path is fitted from this long before a time to this long after.
const AROUND_MS: i64 = 1000;
/// It is fitted at this many places at most.
const MOST_PLACES: i64 = 16;
/// How many times the error is allowed then. A mean or a percentile that left out every unsure
/// speed would lack the fast ones, which are in view for the shortest time.
const LENIENCE: f64 = 5.0;

#[derive(Debug, Clone, Copy)]
struct GroundPoint {
    seconds: f64,
    metres: Point,
    /// One over its variance. Far away, a pixel is many metres.
    weight: f64,
}

/// Where a track has lately been on the ground.
#[derive(Debug, Default)]
pub struct Path(VecDeque<GroundPoint>);

impl Path {
    /// Adds a box that is not cut off, in fractions of the frame.
    pub fn add(&mut self, ground: &Ground, bbox: [f64; 4], seconds: f64) {
        let [x, y] = shapes::anchor_point(Anchor::Bottom, bbox);
        let [across, down] = [0, 1].map(|axis| NOISE[0] * (bbox[axis + 2] - bbox[axis]) + NOISE[1]);
        let places = [[x, y], [x + across, y], [x, y - down]].map(|point| ground.place(point));
        let [Some(metres), Some(beside), Some(behind)] = places else { return };
        let variance = [beside, behind]
            .map(|other| (other[0] - metres[0]).powi(2) + (other[1] - metres[1]).powi(2));
        while self.0.front().is_some_and(|old| seconds - old.seconds > WINDOWS[2]) {
            self.0.pop_front();
        }
        if self.0.back().is_none_or(|last| seconds - last.seconds >= LEAST_STEP) {
            self.0.push_back(GroundPoint {
                seconds,
                metres,
                weight: (variance[0] + variance[1]).recip(),
            });
        }
    }

    /// The speed at `now`, in seconds, unless it is unsure.
    pub fn speed_kmh(&self, now: f64) -> Option<f32> {
        let fit = |window: f64| {
            let places = self.0.iter().filter(|place| now - place.seconds <= window);
            let rough = LineFit::new(places.clone())?;
            LineFit::new(
                places.filter(|place| rough.squared_miss(place) <= OUTLIER * rough.scatter),
            )
        };
        let fits = WINDOWS.into_iter().filter_map(fit);
        let best =
            fits.min_by(|a, b| (a.scatter / a.leverage).total_cmp(&(b.scatter / b.leverage)))?;
        best.speed_kmh(1.0)
    }
}

/// The speed of a stored object around `time_ms`, or as near to that as it was seen whole.
pub fn speed_around(ground: &Ground, object: &Object, time_ms: i64) -> Option<f32> {
    let runs = object.path.split(|point| point.is_cut).filter(|run| run.len() > 1);
    let spans = runs.map(|run| (run[0].time_ms, run[run.len() - 1].time_ms));
    let distance = |&(first, last): &(i64, i64)| (first - time_ms).max(time_ms - last);
    let (first, last) = spans.filter(|it| distance(it) <= AROUND_MS).min_by_key(distance)?;
    let (middle, step) = (time_ms.clamp(first, last), i64::from(object.step_ms).max(1));
    let (from, to) = (first.max(middle - AROUND_MS), last.min(middle + AROUND_MS));
    let count = ((to - from) / step + 1).clamp(FEWEST_PLACES as i64, MOST_PLACES);
    let mut path = Path(VecDeque::with_capacity(count as usize));
    for ms in (0..count).map(|place| (to - from) * place / (count - 1)) {
        path.add(ground, object.box_at(from + ms)?.map(f64::from), ms as f64 / 1e3);
    }
    LineFit::new(path.0.iter())?.speed_kmh(LENIENCE)
}

/// A weighted least-squares line through places.
struct LineFit {
    /// Their mean time and place.
    middle: (f64, Point),
    velocity: Point,
    /// The weighted sum of their squared times from the middle.
    leverage: f64,
    /// Their mean squared miss, as a multiple of the usual.
    scatter: f64,
    /// The same along the course only, which is what the speed depends on.
    scatter_ahead: f64,
}

impl LineFit {
    fn new<'a>(places: impl Iterator<Item = &'a GroundPoint> + Clone) -> Option<Self> {
        let count = Some(places.clone().count()).filter(|&count| count >= FEWEST_PLACES)?;
        let sum = |of: &dyn Fn(&GroundPoint) -> f64| {
            places.clone().map(|it| it.weight * of(it)).sum::<f64>()
        };
        let weight = sum(&|_| 1.0);
        let time = sum(&|it| it.seconds) / weight;
        let centre = [0, 1].map(|axis| sum(&|it| it.metres[axis]) / weight);
        let leverage = sum(&|it| (it.seconds - time).powi(2));
        let velocity = [0, 1].map(|axis| {
            sum(&|it| (it.seconds - time) * (it.metres[axis] - centre[axis])) / leverage
        });
        let line =
            Self { middle: (time, centre), velocity, leverage, scatter: 0.0, scatter_ahead: 0.0 };
        let (sin, cos) = velocity[1].atan2(velocity[0]).sin_cos();
        let ahead = |[x, y]: Point| (x * cos + y * sin).powi(2);
        let mean = |total: f64| (total + PRIOR_PLACES) / (count as f64 - 2.0 + PRIOR_PLACES);
        Some(Self {
            scatter: mean(places.clone().map(|it| line.squared_miss(it)).sum()),
            scatter_ahead: mean(sum(&|it| ahead(line.miss(it)))),
            ..line
        })
    }

    /// `None` if its error is over that many `times` the usual limit.
    fn speed_kmh(&self, times: f64) -> Option<f32> {
        let speed = shapes::distance(self.velocity, [0.0; 2]);
        let limit = times * SLOW_ERROR.max(MAX_ERROR * speed);
        ((self.scatter_ahead / self.leverage).sqrt() <= limit)
            .then(|| rounded(speed * 3.6, 1) as f32)
    }

    fn miss(&self, place: &GroundPoint) -> Point {
        let (time, centre) = self.middle;
        [0, 1].map(|axis| {
            place.metres[axis] - centre[axis] - self.velocity[axis] * (place.seconds - time)
        })
    }

    fn squared_miss(&self, place: &GroundPoint) -> f64 {
        let [x, y] = self.miss(place);
        place.weight * (x * x + y * y)
    }
}
