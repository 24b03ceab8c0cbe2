//! Refuses lines, zones and alerts that are well formed, but that nothing could ever set off.

use std::sync::Arc;

use super::shapes::{self, Point, Segment};
use crate::base::error::{Error, Result};
use crate::config::{ClassName, Config};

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
    pub fn all(config: &'a Config) -> Vec<Self> {
        let lines = config.lines.iter().map(|line| Self {
            kind: "line",
            name: &line.name,
            source: line.source.as_deref(),
            classes: &line.classes,
            points: vec![line.from, line.to],
        });
        let zones = config.zones.iter().map(|zone| Self {
            kind: "zone",
            name: &zone.name,
            source: zone.source.as_deref(),
            classes: &zone.classes,
            points: zone.points.clone(),
        });
        lines.chain(zones).collect()
    }

    fn refusal(&self, cause: &str) -> Error {
        Error::usage(format!("{} `{}` can count nothing: {cause}", self.kind, self.name))
    }

    /// Whether it is a line that stays within `margin` of one edge of the picture.
    fn hugs_edge(&self, margin: f64) -> bool {
        let [from, to] = self.points[..] else { return false };
        (0..2).any(|i| from[i].max(to[i]) <= margin || from[i].min(to[i]) >= 1.0 - margin)
    }
}

/// Refuses a line or zone that lies where none of its `sources` finds anything. With `warns`, it
/// also says where only some of them do, or few objects are seen to cross.
pub fn check_places(config: &Config, sources: &[&str], warns: bool) -> Result<()> {
    let rois = Vec::from_iter((0..).zip(sources).map(|(n, &name)| (name, roi_of(config, name, n))));
    for rule in RuleEntry::all(config) {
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

/// Refuses lines, zones and alerts whose `classes` have none of those that are `found`: the number
/// and label of each class of which the models on frames report boxes.
pub fn check_classes_found(config: &Config, found: &[(u32, Arc<str>)]) -> Result<()> {
    let merged = |(class, label): &(u32, Arc<str>)| {
        let mut groups = config.merge.iter();
        let group = groups.find(|(_, names)| names.iter().any(|it| it.matches(*class, label)));
        (*class, group.map_or(label.clone(), |(name, _)| name[..].into()))
    };
    let found = Vec::from_iter(found.iter().map(merged));
    let any_is_in = |lists: &[&[ClassName]]| {
        found.iter().any(|(class, label)| {
            let has = |names: &[ClassName]| names.iter().any(|it| it.matches(*class, label));
            lists.iter().all(|names| names.is_empty() || has(names))
        })
    };
    let rules = RuleEntry::all(config);
    if let Some(rule) = rules.iter().find(|rule| !any_is_in(&[rule.classes])) {
        return Err(rule.refusal(match found.is_empty() {
            true => "no model finds objects; it needs a detector",
            false => "the model's `classes` leave out all of its own",
        }));
    }
    for alert in config.alerts.iter().filter(|alert| !alert.classes.is_empty()) {
        let mut watched = rules.iter().filter(|rule| rule.name == alert.on);
        if !watched.any(|rule| any_is_in(&[rule.classes, &alert.classes])) {
            return Err(Error::usage(format!(
                "alert `{}` can never be raised: `{}` counts none of its `classes`",
                alert.name, alert.on
            )));
        }
    }
    Ok(())
}

/// The roi of the source `name`, which is the config's source `index` if that has no name.
fn roi_of(config: &Config, name: &str, index: usize) -> Option<[f64; 4]> {
    let named = config.sources.iter().find(|source| source.name.as_deref() == Some(name));
    let source = named.or(config.sources.get(index).filter(|source| source.name.is_none()));
    source.and_then(|source| source.roi).or(config.roi)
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
