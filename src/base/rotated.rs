//! Turned boxes: a centre, a width, a height, and an angle in radians, clockwise on the screen.

use super::geometry::edges;

/// The corners, clockwise on the screen.
pub fn corners([x, y, width, height, angle]: [f32; 5]) -> [[f32; 2]; 4] {
    let (sin, cos) = angle.sin_cos();
    [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[along, across]: [f32; 2]| {
        let (along, across) = (along * width, across * height);
        [x + along * cos - across * sin, y + along * sin + across * cos]
    })
}

/// The smallest upright box (x1, y1, x2, y2) around it.
pub fn enclosing([x, y, width, height, angle]: [f32; 5]) -> [f32; 4] {
    let (sin, cos) = angle.sin_cos();
    let across = (width * cos.abs() + height * sin.abs()) / 2.0;
    let down = (width * sin.abs() + height * cos.abs()) / 2.0;
    [x - across, y - down, x + across, y + down]
}

/// The area that two share.
pub fn intersection(a: [f32; 5], b: [f32; 5]) -> f32 {
    let (x, y) = (b[0] - a[0], b[1] - a[1]);
    let reach = (a[2] + a[3] + b[2] + b[3]) / 2.0;
    if x * x + y * y >= reach * reach {
        return 0.0;
    }
    // Seen from the middle of `a` and along its sides, each of its edges is a limit on x or y.
    let (sin, cos) = a[4].sin_cos();
    let mut shared =
        corners([x * cos + y * sin, y * cos - x * sin, b[2], b[3], b[4] - a[4]]).to_vec();
    for (axis, sign) in [(0, 1.0), (0, -1.0), (1, 1.0), (1, -1.0)] {
        shared = clipped(&shared, |point| a[2 + axis] / 2.0 - sign * point[axis]);
    }
    edges(&shared).map(|[from, to]| from[0] * to[1] - from[1] * to[0]).sum::<f32>().abs() / 2.0
}

/// Intersection over union; 0 where both are empty.
pub fn iou(a: [f32; 5], b: [f32; 5]) -> f32 {
    let both = intersection(a, b);
    if both > 0.0 { both / (a[2] * a[3] + b[2] * b[3] - both) } else { 0.0 }
}

/// The part of a convex polygon where the linear function `depth` is not negative.
fn clipped(polygon: &[[f32; 2]], depth: impl Fn([f32; 2]) -> f32) -> Vec<[f32; 2]> {
    let mut kept = Vec::with_capacity(polygon.len() + 1);
    for [from, to] in edges(polygon) {
        let (start, end) = (depth(from), depth(to));
        if start >= 0.0 {
            kept.push(from);
        }
        if (start >= 0.0) != (end >= 0.0) {
            let share = start / (start - end);
            kept.push([0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * share));
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shared_area_is_that_of_the_points_inside_both() {
        let holds = |shape: [f32; 5], [x, y]: [f32; 2]| {
            edges(&corners(shape))
                .all(|[a, b]| (b[0] - a[0]) * (y - a[1]) >= (b[1] - a[1]) * (x - a[0]))
        };
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let [a, b] = [(); 2].map(|()| {
                let [x, y, width, height, turn] = [(); 5].map(|()| rng.f32());
                [
                    30.0 + x * 20.0,
                    30.0 + y * 20.0,
                    9.0 + width * 30.0,
                    9.0 + height * 30.0,
                    turn * 7.0,
                ]
            });
            let points = (0..6400).map(|at| [at % 80, at / 80].map(|at| at as f32 + 0.5));
            let counted = points.filter(|&point| holds(a, point) && holds(b, point)).count() as f32;
            assert!((intersection(a, b) - counted).abs() < 8.0 + counted * 0.03, "{a:?} {b:?}");
            assert!((iou(a, b) - iou(b, a)).abs() < 1e-4 && iou(a, a) > 0.9999);

            let [x1, _, _, y2] = enclosing(a);
            assert!((corners(a).iter().fold(f32::MAX, |x, at| x.min(at[0])) - x1).abs() < 1e-3);
            assert!((corners(a).iter().fold(f32::MIN, |y, at| y.max(at[1])) - y2).abs() < 1e-3);
        }
    }
}
