//! Which side of a line or a zone's boundary a track is on, for sure.
//!
//! A side counts once the track has been clear of the boundary for a few frames, so neither a
//! trembling box nor one stray box makes an event. Where frames are few, one is enough if it is
//! part of a steady move across.

use super::shapes::Point;

/// How far from a boundary a point is clear of it, as shares of the box's width and height.
const CLEARANCE: [f64; 2] = [0.08, 0.04];
/// The most clearance, as a share of the picture, so that large objects fit in small zones.
const MAX_CLEARANCE: f64 = 0.02;
/// How long a side must be held: three frames at 25 or 30 frames/s, and never fewer than two.
pub const HOLD_MS: f64 = 55.0;
/// The least time that the two steps of a steady move take.
const STEADY_MS: f64 = 150.0;
/// The least that each of them goes towards the other side, in clearances.
const STEADY_STEP: f64 = 1.5;
/// How far beyond the boundary it starts and ends, in clearances.
const STEADY_DEPTH: f64 = 0.5;
/// The most times as fast as the other that either is.
const STEADY_RATIO: f64 = 4.0;

/// A track in one frame.
#[derive(Debug, Clone, Copy)]
pub struct Sighting {
    /// The filtered box, in fractions of the frame.
    pub bbox: [f64; 4],
    /// The box as it was found. A stray one drags the filtered box for some frames, but not this.
    pub found: [f64; 4],
    pub ms: f64,
    /// It came here in the way that is usual at that place.
    pub followed_flow: bool,
    /// It is an object even if it never moves.
    pub is_proven: bool,
}

impl Sighting {
    /// How far from a boundary its `point` must be, across and down.
    pub fn clearance(&self, point: Point) -> [f64; 2] {
        clearance(self.bbox, point)
    }
}

/// How far from a boundary the `point` of a box must be, across and down.
pub fn clearance(bbox: [f64; 4], point: Point) -> [f64; 2] {
    [0, 1].map(|axis| {
        let room = point[axis].min(1.0 - point[axis]) / 2.0;
        (CLEARANCE[axis] * (bbox[axis + 2] - bbox[axis])).min(MAX_CLEARANCE).min(room)
    })
}

/// A side, and since when a track has been on it. It is `true` right of a line and inside a zone.
pub type Side = (bool, f64);

/// One track's side of one boundary.
#[derive(Debug, Clone, Default)]
pub struct Passage {
    /// The side that it last held.
    pub held: Option<Side>,
    /// The side that it is clear on now.
    clear: Option<Side>,
    /// Its last two points, the later first, each with its time.
    path: [Option<(Point, f64)>; 2],
    /// Its latest change of side went between the line's ends.
    pub between_ends: bool,
}

impl Passage {
    pub fn last_point(&self) -> Option<Point> {
        self.path[0].map(|(point, _)| point)
    }

    /// When it entered the zone that it is in.
    pub fn inside_since(&self) -> Option<f64> {
        self.held.and_then(|(inside, since)| inside.then_some(since))
    }

    /// Notes where the track is, and returns its side if that is sure and not the one held.
    /// `depth` is how many clearances a point is beyond the boundary, on the side `true`, and `here`
    /// that of the track's `point`.
    pub fn settle(
        &mut self,
        seen: &Sighting,
        (point, here): (Point, f64),
        depth: impl Fn(Point) -> f64,
    ) -> Option<Side> {
        let clear = (here.abs() > 1.0).then_some(here > 0.0);
        if self.clear.map(|(side, _)| side) != clear {
            self.clear = clear.map(|side| (side, seen.ms));
        }
        let [last, before] = self.path;
        self.path = [Some((point, seen.ms)), last];
        let side = here > 0.0;
        if here.abs() <= STEADY_DEPTH || self.held.is_some_and(|(held, _)| held == side) {
            return None;
        }
        let towards = |(point, ms)| (depth(point) * here.signum(), ms);
        let (before, last, now) = (before.map(towards), towards(last?), (here.abs(), seen.ms));
        let is_steady = match before {
            Some(before) => is_steady(before, last, now),
            None => {
                seen.followed_flow && now.0 - last.0 > STEADY_STEP && now.1 - last.1 >= STEADY_MS
            }
        };
        if !is_steady {
            return self.clear.filter(|(_, since)| seen.ms - since >= HOLD_MS);
        }
        let (start, ms) = before.unwrap_or(last);
        self.held = self.held.or((start < -STEADY_DEPTH).then_some((!side, ms)));
        self.clear.or(Some((side, seen.ms)))
    }
}

/// Whether three depths, each with its time, grow at about one rate and by more than jitter.
pub fn is_steady(before: (f64, f64), last: (f64, f64), now: (f64, f64)) -> bool {
    let [first, second] =
        [(before, last), (last, now)].map(|(from, to)| (to.0 - from.0, to.1 - from.1));
    let ratio = (second.0 / second.1) / (first.0 / first.1);
    first.0.min(second.0) > STEADY_STEP
        && now.1 - before.1 >= STEADY_MS
        && (1.0 / STEADY_RATIO..STEADY_RATIO).contains(&ratio)
}
