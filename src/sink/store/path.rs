//! Makes a path of a track's boxes, with only the points that interpolation would miss.
//!
//! It is thinned in stretches that the clock sets, so that the same boxes give the same path whenever
//! it is committed, and wherever `resume` begins to track again.

use crate::analytics::PathPoint;

pub const STRETCH_MS: i64 = 10_000;
/// How far a box's middle across, its bottom, its width and its height may be from the path's, as
/// shares of its sides. Where it stands decides a crossing, whereas each step changes its width.
const TOLERANCES: [f32; 4] = [0.08, 0.04, 0.3, 0.12];
/// The least of each, as a share of the frame, and the most of the first two.
const LIMITS: [f32; 2] = [0.002, 0.01];

#[derive(Default)]
pub struct PathBuilder {
    /// The points of the finished stretches that the store lacks.
    done: Vec<PathPoint>,
    /// The last point of those, and every box since.
    stretch: Vec<PathPoint>,
    /// The stretch is not the object's first.
    goes_on: bool,
}

impl PathBuilder {
    /// Takes a point that is later than the last, and says whether a stretch ended before it.
    pub fn add(&mut self, point: PathPoint) -> bool {
        let number = |point: &PathPoint| point.time_ms.div_euclid(STRETCH_MS);
        let ends = self.stretch.last().is_some_and(|last| number(last) != number(&point));
        if ends {
            self.done.extend(self.thinned(false));
            self.stretch.clear();
            self.stretch.extend(self.done.pop());
            self.goes_on = true;
        }
        self.stretch.push(point);
        ends
    }

    /// Every point of the current stretch.
    pub fn latest(&self) -> &[PathPoint] {
        &self.stretch
    }

    /// For stretches that the store has from an earlier run.
    pub fn forget_finished(&mut self) {
        self.done.clear();
    }

    /// What has changed since the last call. It replaces the path from its first point on.
    pub fn take(&mut self) -> Vec<PathPoint> {
        let mut points = std::mem::take(&mut self.done);
        points.extend(self.thinned(true));
        points
    }

    /// By Douglas and Peucker's method, with each box compared at its own time. The first and the last
    /// step of an object are kept as they are, as they say where it came from and went.
    fn thinned(&self, is_last: bool) -> Vec<PathPoint> {
        let (all, count) = (&self.stretch, self.stretch.len());
        let differs = |at: usize| all[at].follows_gap || all[at].is_cut != all[at - 1].is_cut;
        let is_needed = |at: usize| {
            at < 2 - usize::from(self.goes_on)
                || at + 1 + usize::from(is_last) >= count
                || differs(at)
                || differs(at + 1)
        };
        let mut kept = Vec::from_iter((0..count).filter(|&at| is_needed(at)));
        let mut open = Vec::from_iter(kept.windows(2).map(|ends| (ends[0], ends[1])));
        while let Some((from, to)) = open.pop() {
            let misses = (from + 1..to).map(|at| (miss(&all[at], &all[from], &all[to]), at));
            if let Some((_, at)) = misses.filter(|it| it.0 > 1.0).max_by(|a, b| a.0.total_cmp(&b.0))
            {
                kept.push(at);
                open.extend([(from, at), (at, to)]);
            }
        }
        kept.sort_unstable();
        kept.into_iter().map(|at| all[at]).collect()
    }
}

/// How many tolerances `point` is off the even move between two others.
fn miss(point: &PathPoint, from: &PathPoint, to: &PathPoint) -> f32 {
    let measures = |[x1, y1, x2, y2]: [f32; 4]| [(x1 + x2) / 2.0, y2, x2 - x1, y2 - y1];
    let [own, even] = [point.bbox, from.towards(to, point.time_ms)].map(measures);
    let tolerance = |i: usize| {
        (TOLERANCES[i] * own[2 + i % 2]).max(LIMITS[0]).min(if i < 2 { LIMITS[1] } else { 1.0 })
    };
    (0..4).map(|i| (own[i] - even[i]).abs() / tolerance(i)).fold(0.0, f32::max)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analytics::Object;

    fn point(time_ms: i64, x: f32) -> PathPoint {
        PathPoint { time_ms, bbox: [x, 0.4, x + 0.1, 0.6], ..PathPoint::default() }
    }

    /// As the store has it, with a commit after each point that `commits` chooses.
    fn stored(points: &[PathPoint], mut commits: impl FnMut() -> bool) -> Vec<PathPoint> {
        let (mut builder, mut path) = (PathBuilder::default(), Vec::<PathPoint>::new());
        for (at, &point) in points.iter().enumerate() {
            builder.add(point);
            if commits() || at + 1 == points.len() {
                let new = builder.take();
                path.retain(|old| old.time_ms < new[0].time_ms);
                path.extend(new);
            }
        }
        path
    }

    #[test]
    fn an_even_move_keeps_its_ends_and_its_turn() {
        let there_and_back =
            (0..=200).map(|at: i64| point(40 * at, (at - 100).abs() as f32 / 200.0));
        let path = stored(&Vec::from_iter(there_and_back), || false);
        assert_eq!(Vec::from_iter(path.iter().map(|it| it.time_ms)), [0, 40, 4000, 7960, 8000]);
    }

    #[test]
    fn a_path_is_near_every_box_and_the_same_whenever_it_is_committed() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let (mut time_ms, mut x, mut points) = (random.i64(-20_000..20_000), 0.5, Vec::new());
            for _ in 0..random.usize(1..400) {
                let follows_gap = random.u8(..50) == 0;
                time_ms += if follows_gap { random.i64(600..25_000) } else { 100 };
                x += (random.f32() - 0.5) * 0.005;
                points.push(PathPoint { follows_gap, is_cut: x < 0.49, ..point(time_ms, x) });
            }
            let object = Object { path: stored(&points, || false), ..Object::default() };
            assert_eq!(stored(&points, || random.u8(..20) == 0), object.path);
            for point in &points {
                let off = (object.box_at(point.time_ms).unwrap()[0] - point.bbox[0]).abs();
                assert!(off <= 0.1 * TOLERANCES[0] + 1e-6, "{off}");
                assert!(!point.follows_gap || object.path.contains(point));
            }
        }
    }
}
