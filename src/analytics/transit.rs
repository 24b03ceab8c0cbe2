//! A visit that is over before it is sure: a fast object is in a zone for a frame, or jumps it.
//!
//! The object has been through if the straight way from where it last was clear of the zone, or was
//! first seen, to where it is clear again leads through it. As at a line, each end must be held or
//! be part of a steady move, so one stray box makes no visit.

use super::crossing::{HOLD_MS, Sighting, is_steady};
use super::shapes::{self, Point};

/// How long a way may stay in doubt.
const DOUBT_MS: f64 = 300.0;

/// A point and its time.
type Fix = (Point, f64);

/// What a zone remembers about one track that is not in it.
#[derive(Debug, Clone, Default)]
pub struct Transit {
    /// Where the way starts, and the point before that.
    start: [Option<Fix>; 2],
    /// Since when it had been clear of the zone by then.
    clear_since: Option<f64>,
    /// The first clear point beyond the zone.
    end: Option<Fix>,
    /// The way is known to be the object's.
    is_sure: bool,
}

impl Transit {
    /// Takes the track's `point`, which is `depth` clearances inside the zone. Returns how long a
    /// visit took, once that is sure and the track `may` count.
    pub fn follow(
        &mut self,
        corners: &[Point],
        seen: &Sighting,
        (point, depth): (Point, f64),
        may: bool,
    ) -> Option<f64> {
        let (now, is_clear) = ((point, seen.ms), depth < -1.0);
        let [Some(start), before] = self.start else {
            self.start_at(now, is_clear);
            return None;
        };
        if !is_clear {
            return None;
        }
        let unit = seen.clearance(point);
        let share = shapes::share_inside(corners, [start.0, point]);
        if share == 0.0 && !self.is_sure {
            self.start_at(now, true);
            return None;
        }
        let end = *self.end.get_or_insert(now);
        let way = [0, 1].map(|axis| (end.0[axis] - start.0[axis]) / unit[axis]);
        let along = |(point, ms): Fix| {
            let [x, y] = [0, 1].map(|axis| point[axis] / unit[axis] * way[axis]);
            ((x + y) / way[0].hypot(way[1]), ms)
        };
        let is_held = |since: f64, until: f64| until - since >= HOLD_MS;
        self.is_sure |= seen.followed_flow
            || before.is_some_and(|before| is_steady(along(before), along(start), along(end)))
            || is_steady(along(start), along(end), along(now))
            || self.clear_since.is_some_and(|since| is_held(since, start.1))
                && is_held(end.1, now.1);
        if !self.is_sure {
            if now.1 - end.1 > DOUBT_MS {
                self.start_at(now, true);
            }
            return None;
        }
        may.then(|| {
            *self = Self::default();
            self.start_at(now, true);
            shapes::share_inside(corners, [start.0, end.0]) * (end.1 - start.1)
        })
    }

    fn start_at(&mut self, fix: Fix, is_clear: bool) {
        let clear_since = self.clear_since.or(Some(fix.1)).filter(|_| is_clear);
        *self = Self { start: [Some(fix), self.start[0]], clear_since, ..Self::default() };
    }
}
