//! Follows a whole path across a line or through a zone. As during a run, a side counts only once
//! the object is clear of the boundary; the time is that at which it passed the boundary itself.

use serde::{Deserialize, Serialize};

use crate::analytics::crossing::clearance;
use crate::analytics::object::{Object, PathPoint};
use crate::analytics::shapes::{self, Point, Segment};
use crate::base::followed::Certainty;
use crate::base::report::Direction;
use crate::config::Anchor;

/// A way of fewer clearances than this, or such a step over a boundary and back, may be the
/// trembling of a box. During a run, the tracker's filter takes that out.
const TREMBLE: f64 = 2.0;

/// What an object did at a line or a zone.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Deed {
    Cross(Direction),
    /// It was in the zone, and left it.
    Pass,
    /// It was in the zone when it was last seen.
    Remain,
}

/// One moment of a path.
#[derive(Clone, Copy)]
struct Fix {
    ms: i64,
    bbox: [f64; 4],
    point: Point,
}

impl Fix {
    #[inline]
    fn new(&PathPoint { time_ms, bbox, .. }: &PathPoint, anchor: Anchor) -> Self {
        let bbox = bbox.map(f64::from);
        Self { ms: time_ms, bbox, point: shapes::anchor_point(anchor, bbox) }
    }

    /// That `share` of the way to `next`.
    fn towards(&self, next: &Self, share: f64) -> Self {
        let mix = |from: f64, to: f64| from + share * (to - from);
        Self {
            ms: self.ms + (share * (next.ms - self.ms) as f64).round() as i64,
            bbox: std::array::from_fn(|i| mix(self.bbox[i], next.bbox[i])),
            point: [0, 1].map(|i| mix(self.point[i], next.point[i])),
        }
    }

    fn unit(&self) -> [f64; 2] {
        clearance(self.bbox, self.point)
    }
}

/// The least and the most that each edge of an object's box ever is.
pub struct Reach([[f32; 4]; 2]);

impl Reach {
    pub fn of(object: &Object) -> Self {
        let [mut low, mut high] = [object.path[0].bbox; 2];
        for PathPoint { bbox, .. } in &object.path {
            for i in 0..4 {
                low[i] = if bbox[i] < low[i] { bbox[i] } else { low[i] };
                high[i] = if bbox[i] > high[i] { bbox[i] } else { high[i] };
            }
        }
        Self([low, high])
    }

    /// If not, the object did nothing at the line or zone with these `points`.
    pub fn nears(&self, points: &[Point], anchor: Anchor) -> bool {
        let own = self.0.map(|bbox| shapes::anchor_point(anchor, bbox.map(f64::from)));
        overlap(own, bounds(points))
    }
}

/// Tells `found` each crossing and its time.
pub fn crossings(
    object: &Object,
    line: Segment,
    anchor: Anchor,
    mut found: impl FnMut(Direction, i64),
) {
    // The latest change of side is `None` if it went round an end of the line.
    let (mut held, mut change_ms, mut last) = (None, None, None::<(Fix, f64)>);
    // The crossing to the side that is held, until it has gone far enough not to be taken back.
    let mut doubted = None;
    for fix in object.path.iter().map(|point| Fix::new(point, anchor)) {
        let turn = shapes::turn(line, fix.point);
        let is_right = turn > 0.0;
        if let Some((from, before)) = last.filter(|(_, before)| (*before > 0.0) != is_right) {
            change_ms = shapes::meets([from.point, fix.point], line)
                .then(|| from.towards(&fix, before / (before - turn)).ms);
        }
        last = Some((fix, turn));
        if held == Some(is_right) && doubted.is_none() {
            continue;
        }
        let depth = shapes::depth_right_of(line, fix.point, fix.unit()).abs();
        if held != Some(is_right) && depth > 1.0 {
            let crossing = change_ms.filter(|_| held.is_some());
            let direction = if is_right { Direction::In } else { Direction::Out };
            doubted = match (doubted, crossing) {
                (Some(_), Some(_)) => None,
                (Some((direction, ms)), None) => {
                    found(direction, ms);
                    None
                }
                (None, _) => crossing.map(|ms| (direction, ms)),
            };
            held = Some(is_right);
        }
        if let Some((direction, ms)) = doubted.take_if(|_| depth > TREMBLE) {
            found(direction, ms);
        }
    }
    doubted.into_iter().for_each(|(direction, ms)| found(direction, ms));
}

/// Tells `found` each visit, with the times of its entry and its exit.
pub fn visits(
    object: &Object,
    corners: &[Point],
    anchor: Anchor,
    found: impl FnMut(Deed, i64, i64),
) {
    let mut fixes = object.path.iter().map(|point| Fix::new(point, anchor));
    let Some(mut last) = fixes.next() else { return };
    let mut visitor = Visitor::new(corners, &last, found);
    let bounds = bounds(corners);
    for fix in fixes {
        let way = [last.point, fix.point];
        // Most steps pass no side, and change nothing.
        let around = self::bounds(&way);
        let passes =
            |side: Segment| overlap(self::bounds(&side), around) && shapes::meets(side, way);
        let is_near = overlap(bounds, around);
        match &visitor.touch {
            _ if is_near && shapes::edges(corners).any(passes) => visitor.walk(&last, &fix),
            None => visitor.outside = Some(fix),
            Some(Touch { is_sure: true, .. }) if visitor.is_inside => {}
            Some(_) if is_near => visitor.walk(&last, &fix),
            Some(_) => visitor.reach(&fix),
        }
        last = fix;
    }
    visitor.finish(&last, object.certainty == Certainty::Proven);
}

/// The top left and the bottom right corner of the box around `points`.
fn bounds(points: &[Point]) -> [Point; 2] {
    let [mut low, mut high] = [points[0]; 2];
    for point in &points[1..] {
        for axis in 0..2 {
            low[axis] = if point[axis] < low[axis] { point[axis] } else { low[axis] };
            high[axis] = if point[axis] > high[axis] { point[axis] } else { high[axis] };
        }
    }
    [low, high]
}

fn overlap([low, high]: [Point; 2], other: [Point; 2]) -> bool {
    (low[0] <= other[1][0])
        & (low[1] <= other[1][1])
        & (high[0] >= other[0][0])
        & (high[1] >= other[0][1])
}

/// One object at one zone.
struct Visitor<'a, F> {
    corners: &'a [Point],
    found: F,
    /// Where it was first seen.
    first: Fix,
    /// Where it last was outside, before any `touch`.
    outside: Option<Fix>,
    /// When it last passed the boundary.
    boundary_ms: i64,
    is_inside: bool,
    touch: Option<Touch>,
}

/// Its time in the zone since it was last clear outside.
struct Touch {
    entered_ms: i64,
    /// It has been clear inside.
    is_sure: bool,
}

impl<'a, F: FnMut(Deed, i64, i64)> Visitor<'a, F> {
    fn new(corners: &'a [Point], &first: &Fix, found: F) -> Self {
        let (outside, boundary_ms, is_inside, touch) = (None, first.ms, false, None);
        let mut visitor = Self { corners, found, first, outside, boundary_ms, is_inside, touch };
        visitor.reach(&first);
        visitor
    }

    /// Looks at the middle of each part of the way between two sides, and at its end.
    fn walk(&mut self, start: &Fix, end: &Fix) {
        let mut from = 0.0;
        for share in shapes::cuts(self.corners, [start.point, end.point]) {
            self.reach(&start.towards(end, (from + share) / 2.0));
            self.boundary_ms = start.towards(end, share).ms;
            from = share;
        }
        self.reach(&start.towards(end, (from + 1.0) / 2.0));
        self.reach(end);
    }

    fn reach(&mut self, fix: &Fix) {
        let depth = || shapes::distance_to_sides(self.corners, fix.point, fix.unit());
        self.is_inside = shapes::contains(self.corners, fix.point);
        if self.is_inside {
            let entered_ms = self.boundary_ms;
            let touch = self.touch.get_or_insert(Touch { entered_ms, is_sure: false });
            touch.is_sure = touch.is_sure || depth() > 1.0;
        } else if self.touch.is_none() {
            self.outside = Some(*fix);
        } else if depth() > TREMBLE {
            if let Some(touch) = self.touch.take().filter(|it| it.is_sure || self.led_through(fix))
            {
                (self.found)(Deed::Pass, touch.entered_ms, self.boundary_ms);
            }
            self.outside = Some(*fix);
        }
    }

    /// Whether the straight way to `fix` from before the touch leads through the zone, and is no
    /// mere trembling. That is all that there is of a visit to a narrow zone, or a zone's rim.
    fn led_through(&self, fix: &Fix) -> bool {
        let (from, unit) = (self.outside.unwrap_or(self.first).point, fix.unit());
        let [x, y] = [0, 1].map(|axis| (fix.point[axis] - from[axis]) / unit[axis]);
        x.hypot(y) > TREMBLE && shapes::share_inside(self.corners, [from, fix.point]) > 0.0
    }

    /// What has never been outside is in the zone only if it `is_proven` to be an object.
    fn finish(mut self, last: &Fix, is_proven: bool) {
        let has_come = self.outside.is_some();
        let counts = |touch: &Touch| match touch.is_sure {
            true => is_proven || has_come,
            false => has_come && self.led_through(last),
        };
        if let Some(Touch { entered_ms, .. }) = self.touch.as_ref().filter(|it| counts(it)) {
            match self.is_inside {
                true => (self.found)(Deed::Remain, *entered_ms, last.ms),
                false => (self.found)(Deed::Pass, *entered_ms, self.boundary_ms),
            }
        }
    }
}
