//! Finds what is tracked as an object and never moves, such as a signpost.

use std::fmt::{self, Display};
use std::sync::Arc;

use crate::analytics::Object;
use crate::base::geometry::{area, intersection, iou};

/// Two boxes that overlap by this much are at one place.
const SAME_PLACE: f32 = 0.5;
/// The least share of the watched time, and the least time, for which it is there.
const LEAST: (f64, i64) = (0.25, 10_000);
/// So many places are remembered, which bounds the work.
const MOST_PLACES: usize = 256;

/// A place at which something was tracked for much of the time, and neither came nor went.
#[derive(Debug, Clone)]
pub struct Still {
    pub label: Arc<str>,
    /// In fractions of the frame.
    pub bbox: [f32; 4],
    /// Of the watched time.
    pub share: f64,
    ms: i64,
}

#[derive(Default)]
pub struct Stills(Vec<Still>);

impl Stills {
    /// Notes an object that was there for `ms`, if it never left its place.
    pub fn add(&mut self, object: &Object, ms: i64) {
        let bbox = object.path[object.path.len() / 2].bbox;
        let stays = |other: [f32; 4]| {
            area(intersection(bbox, other)) > SAME_PLACE * area(bbox).min(area(other))
        };
        if object.path.iter().all(|point| stays(point.bbox)) {
            self.note(Still { label: object.label.clone(), bbox, share: 0.0, ms });
        }
    }

    pub fn append(&mut self, other: Self) {
        other.0.into_iter().for_each(|still| self.note(still));
    }

    fn note(&mut self, new: Still) {
        match self
            .0
            .iter_mut()
            .find(|it| it.label == new.label && iou(it.bbox, new.bbox) > SAME_PLACE)
        {
            Some(still) => still.ms += new.ms,
            None => self.0.push(new),
        }
        if self.0.len() > MOST_PLACES {
            self.0.sort_by_key(|still| -still.ms);
            self.0.truncate(MOST_PLACES / 2);
        }
    }

    /// Those that matter, the longest first.
    pub fn finish(mut self, watched_ms: i64) -> Vec<Still> {
        self.0.sort_by_key(|still| -still.ms);
        self.0.retain_mut(|still| {
            still.share = (still.ms as f64 / watched_ms as f64).min(1.0);
            still.share >= LEAST.0 && still.ms >= LEAST.1
        });
        self.0
    }
}

impl Still {
    /// The corners of an `[[ignore]]` around its foot, as TOML.
    pub fn area_to_ignore(&self) -> String {
        let [x1, y1, x2, y2] = self.bbox;
        let margin = ((y2 - y1) / 5.0).max(0.01);
        let [x1, y1, x2, y2] =
            [x1 - 0.005, y2 - margin, x2 + 0.005, y2 + margin].map(|it| it.clamp(0.0, 1.0));
        let corners =
            [(x1, y1), (x2, y1), (x2, y2), (x1, y2)].map(|(x, y)| format!("[{x:.3}, {y:.3}]"));
        format!("[{}]", corners.join(", "))
    }
}

impl Display for Still {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { label, share, .. }, [x1, _, x2, y2]) = (self, self.bbox);
        let (x, percent) = ((x1 + x2) / 2.0, share * 100.0);
        write!(
            f,
            "the `{label}` at {x:.2}, {y2:.2} never moves, and is there {percent:.0}% of the time"
        )
    }
}
