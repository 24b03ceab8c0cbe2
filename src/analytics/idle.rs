//! Refuses lines and zones that are well formed, but lie where nothing could set them off.

use super::shapes::{self, Point, Segment};
use crate::base::error::{Error, Result};
use crate::config::{ClassName, LineConfig, ZoneConfig};

/// A line this close to the picture's edge, as a share of the picture, gets a warning.
const EDGE: f64 = 0.03;

/// What lines and zones have in common.
pub struct RuleEntry<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    pub source: Option<&'a str>,
    pub classes: &'a [ClassName],
    pub points: Vec<Point>,
}

impl<'a> RuleEntry<'a> {
    /// The lines, and then the zones.
    pub fn all(lines: &'a [LineConfig], zones: &'a [ZoneConfig]) -> Vec<Self> {
        let lines = lines.iter().map(|line| Self {
            kind: "line",
            name: &line.name,
            source: line.source.as_deref(),
            classes: &line.classes,
            points: vec![line.from, line.to],
        });
        let zones = zones.iter().map(|zone| Self {
            kind: "zone",
            name: &zone.name,
            source: zone.source.as_deref(),
            classes: &zone.classes,
            points: zone.points.clone(),
        });
        lines.chain(zones).collect()
    }

    pub fn refusal(&self, cause: &str) -> Error {
        Error::usage(format!("{} `{}` can count nothing: {cause}", self.kind, self.name))
    }

    /// Whether it is a line that stays within `margin` of one edge of the picture.
    fn hugs_edge(&self, margin: f64) -> bool {
        let [from, to] = self.points[..] else { return false };
        (0..2).any(|i| from[i].max(to[i]) <= margin || from[i].min(to[i]) >= 1.0 - margin)
    }
}

/// Refuses a line or zone that lies where none of its sources, each with its roi, finds anything. With `warns`, it
/// also says where only some of them do, or few objects are seen to cross.
pub fn check_places(
    rules: &[RuleEntry],
    rois: &[(&str, Option<[f64; 4]>)],
    warns: bool,
) -> Result<()> {
    for rule in rules {
        let RuleEntry { kind, name, .. } = rule;
        let own = rois.iter().filter(|(source, _)| rule.source.is_none_or(|it| it == *source));
        let (idle, busy): (Vec<_>, Vec<_>) =
            own.partition(|(_, roi)| roi.is_some_and(|roi| is_outside(&rule.points, roi)));
        for (source, _) in idle {
            let cause = format!(
                "it is outside the roi of source {source}, and its points are fractions of the \
                 whole picture"
            );
            if busy.is_empty() {
                return Err(rule.refusal(&cause));
            } else if warns {
                log::warn!("{kind} `{name}` counts on the other sources only: {cause}");
            }
        }
        if rule.hugs_edge(0.0) {
            return Err(rule.refusal("it lies on the picture's edge; move it inwards"));
        } else if warns && rule.hugs_edge(EDGE) {
            log::warn!(
                "line `{name}` runs along the picture's edge, where objects vanish before they are \
                 seen to cross; move it inwards"
            );
        }
    }
    Ok(())
}

/// Whether a line or a polygon has no point in common with `roi`.
fn is_outside(points: &[Point], [x1, y1, x2, y2]: [f64; 4]) -> bool {
    let corners = [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
    // Two sides on one straight line meet by that test, however far apart they are.
    let is_beside = |[from, to]: Segment| {
        (0..2).any(|i| from[i].max(to[i]) < corners[0][i] || from[i].min(to[i]) > corners[2][i])
    };
    let crosses = |a| {
        !is_beside(a) && shapes::edges(&corners).any(|b| shapes::meets(a, b) && shapes::meets(b, a))
    };
    !(shapes::contains(&corners, points[0])
        || shapes::contains(points, corners[0])
        || shapes::edges(points).any(crosses))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shape_that_misses_the_roi_is_outside_it() {
        let outside = |points: &[Point]| is_outside(points, [0.4, 0.4, 0.6, 0.6]);
        assert!(outside(&[[0.0, 0.5], [0.5, 0.0]]));
        assert!(outside(&[[0.0, 0.0], [0.7, 0.0], [0.0, 0.7]]));
        assert!(!outside(&[[0.0, 0.5], [1.0, 0.5]]));
        assert!(!outside(&[[0.45, 0.5], [0.55, 0.5]]));
        assert!(!outside(&[[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]));
    }
}
