//! When a track has crossed a line, or entered or left a zone.
//!
//! Both divide the picture in two. A track's side counts only once it has been clear of the
//! boundary for a few frames, so neither a trembling box nor one stray box makes an event.

use std::sync::Arc;

use super::shapes::{self, Point, Segment};
use crate::base::report::{Direction, Event, EventKind, rounded};
use crate::config::{Anchor, ClassName, Config};

/// How far from a boundary a foot is clear of it, as shares of the box's width and height.
const CLEARANCE: [f64; 2] = [0.1, 0.04];
/// The most clearance, as a share of the picture, so that large objects fit in small zones.
const MAX_CLEARANCE: f64 = 0.02;
/// How long a side must be held: three frames at 25 or 30 frames/s, and never fewer than two.
const HOLD_MS: f64 = 55.0;

/// Where a track stands: the bottom centre of its box.
#[derive(Debug, Clone, Copy)]
struct Foot {
    point: Point,
    clearance: [f64; 2],
}

impl Foot {
    /// From a box in fractions of the frame.
    fn new(anchor: Anchor, bbox @ [x1, y1, x2, y2]: [f64; 4]) -> Self {
        let point = shapes::anchor_point(anchor, bbox);
        let sides = [x2 - x1, y2 - y1];
        let clearance = [0, 1].map(|axis| {
            let room = point[axis].min(1.0 - point[axis]) / 2.0;
            (CLEARANCE[axis] * sides[axis]).min(MAX_CLEARANCE).min(room)
        });
        Self { point, clearance }
    }

    /// What `side` says, if it says the same all around the foot.
    fn clear_side(&self, side: impl Fn(Point) -> bool) -> Option<bool> {
        let ([x, y], [across, down]) = (self.point, self.clearance);
        let around = [[x - across, y], [x + across, y], [x, y - down], [x, y + down]];
        let here = side(self.point);
        around.into_iter().all(|point| side(point) == here).then_some(here)
    }
}

/// What a rule remembers about one track. A side is `true` right of a line and inside a zone.
#[derive(Debug, Clone, Default)]
pub struct Passage {
    /// The side that it last held, and since when.
    held: Option<(bool, f64)>,
    /// The side that it is clear on now, and since when.
    clear: Option<(bool, f64)>,
    last_point: Option<Point>,
    /// Its latest change of side went between the line's ends.
    between_ends: bool,
}

impl Passage {
    /// When it entered the zone that it is in.
    pub fn inside_since(&self) -> Option<f64> {
        self.held.and_then(|(inside, since)| inside.then_some(since))
    }

    /// Notes the side at `now`, and returns it if it has newly been held for long enough.
    fn settle(&mut self, side: Option<bool>, now: f64) -> Option<(bool, f64)> {
        if self.clear.map(|(side, _)| side) != side {
            self.clear = side.map(|side| (side, now));
        }
        let is_new = self.held.map(|(side, _)| side) != side;
        self.clear.filter(|(_, since)| is_new && now - since >= HOLD_MS)
    }
}

/// What a track did.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Move {
    Cross(Direction),
    Enter,
    Exit { dwell_ms: f64 },
}

#[derive(Debug, PartialEq)]
enum Shape {
    Line(Segment),
    Zone(Vec<Point>),
}

/// A line or a zone.
#[derive(Debug, PartialEq)]
pub struct Rule {
    pub name: Arc<str>,
    classes: Vec<ClassName>,
    anchor: Anchor,
    shape: Shape,
}

impl Rule {
    /// The config's lines and zones on `source`.
    pub fn all(config: &Config, source: &str) -> Vec<Self> {
        let rule = |name: &str, classes: &[ClassName], anchor, shape| Self {
            name: name.into(),
            classes: classes.to_vec(),
            anchor,
            shape,
        };
        let (lines, zones) = (config.lines_on(source), config.zones_on(source));
        lines
            .map(|line| {
                rule(&line.name, &line.classes, line.anchor, Shape::Line([line.from, line.to]))
            })
            .chain(
                zones.map(|z| rule(&z.name, &z.classes, z.anchor, Shape::Zone(z.points.clone()))),
            )
            .collect()
    }

    pub fn is_zone(&self) -> bool {
        matches!(self.shape, Shape::Zone(_))
    }

    pub fn covers(&self, class: u32, label: &str) -> bool {
        self.classes.is_empty() || self.classes.iter().any(|name| name.matches(class, label))
    }

    pub fn event(&self, track: u64, label: &Arc<str>, what: Move) -> Event {
        let (kind, direction, dwell_ms) = match what {
            Move::Cross(direction) => (EventKind::Cross, Some(direction), None),
            Move::Enter => (EventKind::Enter, None, None),
            Move::Exit { dwell_ms } => (EventKind::Exit, None, Some(rounded(dwell_ms, 1))),
        };
        Event { direction, dwell_ms, ..Event::new(kind, self.name.clone(), track, label.clone()) }
    }

    /// Follows a track to `bbox`, in fractions of the frame.
    pub fn follow(
        &self,
        passage: &mut Passage,
        bbox: [f64; 4],
        now: f64,
        may_enter: bool,
    ) -> Option<Move> {
        let foot = Foot::new(self.anchor, bbox);
        match &self.shape {
            Shape::Line(line) => {
                let is_right = |point| shapes::turn(*line, point) > 0.0;
                let last = passage.last_point.replace(foot.point).unwrap_or(foot.point);
                if is_right(last) != is_right(foot.point) {
                    passage.between_ends = shapes::meets([last, foot.point], *line);
                }
                let (right, since) = passage.settle(foot.clear_side(is_right), now)?;
                let crossed =
                    passage.held.replace((right, since)).is_some() && passage.between_ends;
                let direction = if right { Direction::In } else { Direction::Out };
                crossed.then_some(Move::Cross(direction))
            }
            Shape::Zone(corners) => {
                let side = foot.clear_side(|point| shapes::contains(corners, point));
                let (inside, since) = passage.settle(side, now)?;
                if inside && !may_enter {
                    return None;
                }
                let entered = passage.inside_since();
                passage.held = Some((inside, since));
                match entered {
                    Some(entered) => Some(Move::Exit { dwell_ms: since - entered }),
                    None => inside.then_some(Move::Enter),
                }
            }
        }
    }
}
