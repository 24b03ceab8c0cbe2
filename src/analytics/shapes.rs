//! Exact tests on segments and polygons. Points are fractions of the frame, with y downwards.

use robust::{Coord, orient2d};

pub use crate::base::geometry::edges;
use crate::config::Anchor;

pub type Point = [f64; 2];
pub type Segment = [Point; 2];

/// Positive if `point` is to the right of someone at the segment's start who faces its end.
#[inline]
pub fn turn([from, to]: Segment, point: Point) -> f64 {
    let [from, to, point] = [from, to, point].map(|[x, y]| Coord { x, y });
    orient2d(from, to, point)
}

/// Whether the endless line through `line` meets `segment`.
#[inline]
pub fn meets(line: Segment, segment: Segment) -> bool {
    turn(line, segment[0]) * turn(line, segment[1]) <= 0.0
}

/// Whether `point` is inside the polygon. A point on a side that two polygons share is in one.
pub fn contains(corners: &[Point], point: Point) -> bool {
    let passes = |&[from, to]: &Segment| {
        let downwards = || if from[1] < to[1] { [from, to] } else { [to, from] };
        (from[1] > point[1]) != (to[1] > point[1]) && turn(downwards(), point) > 0.0
    };
    edges(corners).filter(passes).count() % 2 == 1
}

/// The shares of the way along the segment at which it passes the polygon's sides, in order.
pub fn cuts(corners: &[Point], way: Segment) -> Vec<f64> {
    let mut cuts = Vec::from_iter(edges(corners).filter_map(|edge| {
        let [before, after] = way.map(|end| turn(edge, end));
        (before * after <= 0.0 && before != after && meets(way, edge))
            .then(|| before / (before - after))
    }));
    cuts.sort_by(f64::total_cmp);
    cuts
}

/// The share of the segment that is inside the polygon.
pub fn share_inside(corners: &[Point], way @ [from, to]: Segment) -> f64 {
    let mut cuts = cuts(corners, way);
    if cuts.is_empty() {
        return if contains(corners, from) { 1.0 } else { 0.0 };
    }
    cuts.insert(0, 0.0);
    cuts.push(1.0);
    let at = |share: f64| [0, 1].map(|axis| from[axis] + share * (to[axis] - from[axis]));
    let inside = cuts.windows(2).filter(|ends| contains(corners, at((ends[0] + ends[1]) / 2.0)));
    inside.map(|ends| ends[1] - ends[0]).sum()
}

/// Whether two of the polygon's sides pass through each other.
pub fn crosses_itself(corners: &[Point]) -> bool {
    let splits = |line, [from, to]: Segment| turn(line, from) * turn(line, to) < 0.0;
    edges(corners).any(|a| edges(corners).any(|b| splits(a, b) && splits(b, a)))
}

/// The polygon's area, as a share of the frame.
pub fn area(corners: &[Point]) -> f64 {
    edges(corners).map(|edge| turn(edge, [0.0, 0.0])).sum::<f64>().abs() / 2.0
}

pub fn distance(a: Point, b: Point) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

/// The point that stands for a box. That of a box cut off by the frame is just inside the frame,
/// and so inside a polygon that is drawn to the edge.
#[inline]
pub fn anchor_point(anchor: Anchor, [x1, y1, x2, y2]: [f64; 4]) -> Point {
    let y = match anchor {
        Anchor::Bottom => y2,
        Anchor::Center => (y1 + y2) / 2.0,
    };
    [(x1 + x2) / 2.0, y].map(|value| value.clamp(1e-6, 1.0 - 1e-6))
}

/// How far `point` is to the right of the endless line, in a `unit` that differs across and down.
pub fn depth_right_of(line @ [from, to]: Segment, point: Point, unit: [f64; 2]) -> f64 {
    let [x, y] = [0, 1].map(|axis| (to[axis] - from[axis]) * unit[1 - axis]);
    turn(line, point) / (x * x + y * y).sqrt()
}

/// How far `point` is inside the polygon, in such a `unit`. It is negative outside.
pub fn depth_inside(corners: &[Point], point: Point, unit: [f64; 2]) -> f64 {
    let distance = distance_to_sides(corners, point, unit);
    if contains(corners, point) { distance } else { -distance }
}

/// The same on either side.
pub fn distance_to_sides(corners: &[Point], point: Point, unit: [f64; 2]) -> f64 {
    let squared = |edge: Segment| {
        let [[x, y], to] =
            edge.map(|end| [0, 1].map(|axis| (end[axis] - point[axis]) / unit[axis]));
        let (across, down) = (to[0] - x, to[1] - y);
        let along = (-(x * across + y * down) / (across * across + down * down)).clamp(0.0, 1.0);
        (x + along * across).powi(2) + (y + along * down).powi(2)
    };
    edges(corners).map(squared).fold(f64::INFINITY, f64::min).sqrt()
}
