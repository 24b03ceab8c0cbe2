//! Lines and zones: when a track has crossed one, or entered or left one.

use std::sync::Arc;

use super::crossing::{Passage, Sighting};
use super::shapes::{self, Point, Segment};
use crate::base::report::{Direction, Event, EventKind, rounded};
use crate::config::{Anchor, ClassName, Config};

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

    /// Follows a track to where it is `seen`. It crosses or enters only once it `may`.
    pub fn follow(&self, passage: &mut Passage, seen: &Sighting, may: bool) -> Option<Move> {
        match &self.shape {
            Shape::Line(line) => {
                let is_right = |point| shapes::turn(*line, point) > 0.0;
                let point = shapes::anchor_point(self.anchor, seen.bbox);
                if let Some(last) =
                    passage.last_point().filter(|&it| is_right(it) != is_right(point))
                {
                    passage.between_ends = shapes::meets([last, point], *line);
                }
                let depth = |point, unit| shapes::depth_right_of(*line, point, unit);
                let side = passage.settle(seen, self.anchor, depth)?;
                let crossed = passage.held.is_some() && passage.between_ends;
                if crossed && !may {
                    return None;
                }
                passage.held = Some(side);
                crossed.then_some(Move::Cross(if side.0 { Direction::In } else { Direction::Out }))
            }
            Shape::Zone(corners) => {
                let entered = passage.inside_since();
                let depth = |point, unit| shapes::depth_inside(corners, point, unit);
                let (inside, since) = passage.settle(seen, self.anchor, depth)?;
                if inside && !may {
                    return None;
                }
                passage.held = Some((inside, since));
                match entered {
                    Some(entered) => Some(Move::Exit { dwell_ms: since - entered }),
                    None => inside.then_some(Move::Enter),
                }
            }
        }
    }
}
