//! Lines and zones: when a track has crossed one, or entered or left one.

use std::sync::Arc;

use super::crossing::{Passage, Sighting};
use super::plan::AnalysisPlan;
use super::shapes::{self, Point, Segment};
use super::transit::Transit;
use crate::base::report::{Direction, Event, EventKind, rounded};
use crate::config::{Anchor, ClassName};

/// How far beyond a zone's boundary, in clearances, a track must be to change `inside`.
const INSIDE_MARGIN: f64 = 0.3;

/// What a rule remembers about one track.
#[derive(Debug, Clone, Default)]
pub struct RuleState {
    pub passage: Passage,
    transit: Transit,
    /// It was in the zone when last seen. Unlike an entry, this does not wait until it is sure.
    pub is_inside: bool,
}

/// What a track did.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Move {
    Cross(Direction),
    Enter,
    Exit { dwell_ms: f64 },
}

#[derive(Debug, PartialEq)]
enum Outline {
    Line(Segment),
    Zone(Vec<Point>),
}

/// A line or a zone.
#[derive(Debug, PartialEq)]
pub struct Rule {
    pub name: Arc<str>,
    classes: Vec<ClassName>,
    anchor: Anchor,
    shape: Outline,
}

impl Rule {
    pub fn all(plan: &AnalysisPlan) -> Vec<Self> {
        let rule = |name: &str, classes: &[ClassName], anchor, shape| Self {
            name: name.into(),
            classes: classes.to_vec(),
            anchor,
            shape,
        };
        let lines = plan.lines.iter();
        let lines =
            lines.map(|it| rule(&it.name, &it.classes, it.anchor, Outline::Line([it.from, it.to])));
        let zones = plan.zones.iter();
        let zones = zones
            .map(|it| rule(&it.name, &it.classes, it.anchor, Outline::Zone(it.points.clone())));
        lines.chain(zones).collect()
    }

    pub fn is_zone(&self) -> bool {
        matches!(self.shape, Outline::Zone(_))
    }

    pub fn covers(&self, class: u32, label: &str) -> bool {
        self.classes.is_empty() || self.classes.iter().any(|name| name.matches(class, label))
    }

    /// Whether it is a zone, with the box's anchor in it.
    pub fn holds(&self, bbox: [f64; 4]) -> bool {
        let point = shapes::anchor_point(self.anchor, bbox);
        matches!(&self.shape, Outline::Zone(corners) if shapes::contains(corners, point))
    }

    pub fn event(&self, track: u64, label: &Arc<str>, what: Move) -> Event {
        let (kind, direction, dwell_ms) = match what {
            Move::Cross(direction) => (EventKind::Cross, Some(direction), None),
            Move::Enter => (EventKind::Enter, None, None),
            Move::Exit { dwell_ms } => (EventKind::Exit, None, Some(rounded(dwell_ms, 1))),
        };
        Event { direction, dwell_ms, ..Event::new(kind, self.name.clone(), track, label.clone()) }
    }

    /// Follows a track to where it is `seen`. It crosses or enters only once it `may`.
    pub fn follow(&self, state: &mut RuleState, seen: &Sighting, may: bool) -> [Option<Move>; 2] {
        let point = shapes::anchor_point(self.anchor, seen.bbox);
        let points = [point, shapes::anchor_point(self.anchor, seen.found)];
        match &self.shape {
            Outline::Line(line) => [cross(*line, &mut state.passage, points, seen, may), None],
            Outline::Zone(corners) => visit(corners, state, points, seen, may),
        }
    }
}

fn cross(
    line: Segment,
    passage: &mut Passage,
    [point, found]: [Point; 2],
    seen: &Sighting,
    may: bool,
) -> Option<Move> {
    let is_right = |point| shapes::turn(line, point) > 0.0;
    if let Some(last) = passage.last_point().filter(|&it| is_right(it) != is_right(point)) {
        passage.between_ends = shapes::meets([last, point], line);
    }
    let unit = seen.clearance(point);
    let depth = |point| shapes::depth_right_of(line, point, unit);
    let side = passage.settle(seen, (point, depth(point)), depth)?;
    let crossed = passage.held.is_some() && passage.between_ends;
    if crossed && !may || is_right(found) != side.0 {
        return None;
    }
    passage.held = Some(side);
    crossed.then_some(Move::Cross(if side.0 { Direction::In } else { Direction::Out }))
}

fn visit(
    corners: &[Point],
    RuleState { passage, transit, is_inside }: &mut RuleState,
    [point, found]: [Point; 2],
    seen: &Sighting,
    may: bool,
) -> [Option<Move>; 2] {
    let unit = seen.clearance(point);
    let depth = |point| shapes::depth_inside(corners, point, unit);
    let (here, entered) = (depth(point), passage.inside_since());
    if here.abs() > INSIDE_MARGIN || passage.last_point().is_none() {
        *is_inside = here > 0.0;
    }
    let side = passage.settle(seen, (point, here), depth);
    let may_enter = may && (seen.is_proven || passage.held.is_some());
    let side = side.filter(|&(inside, _)| (may_enter || !inside) && inside == (depth(found) > 0.0));
    passage.held = side.or(passage.held);
    match (entered, side) {
        (Some(entered), Some((_, since))) => {
            *transit = Transit::default();
            transit.follow(corners, seen, (point, here), may);
            [Some(Move::Exit { dwell_ms: since - entered }), None]
        }
        (Some(_), None) => [None; 2],
        (None, Some((true, _))) => [Some(Move::Enter), None],
        (None, _) => match transit.follow(corners, seen, (point, here), may) {
            Some(dwell_ms) => [Some(Move::Enter), Some(Move::Exit { dwell_ms })],
            None => [None; 2],
        },
    }
}
