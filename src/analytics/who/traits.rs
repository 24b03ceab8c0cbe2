//! What is known of each track, beside its class and its path.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::geometry::{area, intersection};
use crate::base::report::{Attribute, Attributes, Detection, FrameReport};

/// How long a track is remembered after it was last seen.
const MEMORY_MS: f64 = 60_000.0;
/// An answer that has stood for this long is not expected to change.
const SETTLED_MS: f64 = 1000.0;
/// An object is leaving once the picture's edge has cut its box to this share of its largest.
const LEAVING: f32 = 0.7;
/// An object was well seen once it has been searched in so many clear views, over so long.
const WELL_SEEN: (u32, f64) = (3, 400.0);
/// In a clear view, its longer side has this many pixels, and no more than this share is hidden.
const CLEAR: (f32, f32) = (48.0, 0.4);

/// What the models on objects have said of one object.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    /// Its own, and those of the objects found in it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: Attributes,
    /// The classes that were found in it, each with its best score.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub holds: BTreeMap<Arc<str>, f32>,
    /// Whatever it held would have been found.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_well_seen: bool,
}

impl Traits {
    /// Adds what is known of a `later` part of the same object.
    pub fn join(&mut self, later: &Self) {
        Attribute::update(&mut self.attributes, &later.attributes);
        later.holds.iter().for_each(|(label, &score)| self.hold(label, score));
        self.is_well_seen |= later.is_well_seen;
    }

    fn hold(&mut self, label: &Arc<str>, score: f32) {
        let best = self.holds.entry(label.clone()).or_default();
        *best = best.max(score);
    }
}

/// A track's traits so far, and how long they have stood.
#[derive(Default)]
pub(super) struct Known {
    pub traits: Traits,
    /// When each attribute last got another label.
    changed_ms: BTreeMap<Arc<str>, f64>,
    /// How many clear views were searched, and when the first was.
    searched: (u32, f64),
    largest_area: f32,
    /// No better view will come.
    pub is_leaving: bool,
    seen_ms: f64,
}

static NOTHING: Known = Known {
    traits: Traits { attributes: BTreeMap::new(), holds: BTreeMap::new(), is_well_seen: false },
    changed_ms: BTreeMap::new(),
    searched: (0, 0.0),
    largest_area: 0.0,
    is_leaving: false,
    seen_ms: 0.0,
};

impl Known {
    pub fn is_answer_settled(&self, model: &str) -> bool {
        let mut own = self.changed_ms.iter().filter(|it| Attribute::is_part_of(it.0, model));
        own.all(|(_, &since_ms)| self.has_stood(since_ms))
    }

    pub fn is_search_settled(&self) -> bool {
        self.has_stood(self.searched.1)
    }

    fn has_stood(&self, since_ms: f64) -> bool {
        self.is_leaving || self.seen_ms - since_ms >= SETTLED_MS
    }
}

/// Those of one source's tracks. It reads only what the reports hold, so saved ones give the same
/// again.
#[derive(Default)]
pub struct TrackTraits {
    tracks: HashMap<u64, Known>,
    swept_ms: f64,
}

impl TrackTraits {
    pub fn get(&self, track: u64) -> &Traits {
        &self.known(track).traits
    }

    pub(super) fn known(&self, track: u64) -> &Known {
        self.tracks.get(&track).unwrap_or(&NOTHING)
    }

    /// Give it every report, in order.
    pub fn update(&mut self, report: &FrameReport) {
        if !report.is_inferred() {
            return;
        }
        let now = report.pts_ms;
        // Backwards, so that of two plates in one car the surer has the last word.
        let mut answers = BTreeMap::<u64, Attributes>::new();
        for (object, found) in report.detections.iter().enumerate().rev() {
            let Some(track) = report.root_of(object).track else { continue };
            if found.parent.is_some() {
                self.tracks.entry(track).or_default().traits.hold(&found.label, found.score);
            }
            if !found.attributes.is_empty() {
                Attribute::update(answers.entry(track).or_default(), &found.attributes);
            }
        }
        for (track, new) in answers {
            let Known { traits, changed_ms, .. } = self.tracks.entry(track).or_default();
            for (name, answer) in &new {
                if traits.attributes.get(name).is_none_or(|old| old.label != answer.label) {
                    changed_ms.insert(name.clone(), now);
                }
            }
            Attribute::update(&mut traits.attributes, &new);
        }
        match &report.searched {
            Some(objects) => objects.iter().for_each(|&object| self.search(report, object)),
            None => (0..report.detections.len()).for_each(|object| self.search(report, object)),
        }
        if self.tracks.is_empty() {
            return;
        }
        for found in report.detections.iter().chain(&report.weak) {
            if let Some(known) = found.track.and_then(|track| self.tracks.get_mut(&track)) {
                known.largest_area = known.largest_area.max(area(found.bbox));
                known.is_leaving = area(found.bbox) < LEAVING * known.largest_area
                    && cut_sides(found, report).contains(&true);
                known.seen_ms = now;
            }
        }
        if (now - self.swept_ms).abs() > MEMORY_MS {
            self.swept_ms = now;
            self.tracks.retain(|_, known| (now - known.seen_ms).abs() < MEMORY_MS);
        }
    }

    /// A detector on objects has looked at this one.
    fn search(&mut self, report: &FrameReport, object: usize) {
        let found = &report.detections[object];
        let Some(track) = found.track else { return };
        let Known { traits, searched: (views, since_ms), .. } =
            self.tracks.entry(track).or_default();
        if !traits.is_well_seen && is_clear(found, report) {
            if *views == 0 {
                *since_ms = report.pts_ms;
            }
            *views += 1;
            traits.is_well_seen = *views >= WELL_SEEN.0 && report.pts_ms - *since_ms >= WELL_SEEN.1;
        }
    }
}

fn cut_sides(found: &Detection, report: &FrameReport) -> [bool; 4] {
    let [x1, y1, x2, y2] = found.bbox;
    [x1, y1, report.width as f32 - x2, report.height as f32 - y2].map(|room| room < 2.0)
}

/// A camera that is near shows people from the waist up, so the bottom edge may cut it.
fn is_clear(found: &Detection, report: &FrameReport) -> bool {
    let [x1, y1, x2, y2] = found.bbox;
    let hides = |other: &Detection| {
        other.label == found.label
            && other.track != found.track
            && other.bbox[3] > y2
            && area(intersection(other.bbox, found.bbox)) > CLEAR.1 * area(found.bbox)
    };
    (x2 - x1).max(y2 - y1) >= CLEAR.0
        && !cut_sides(found, report)[..3].contains(&true)
        && !report.detections.iter().any(hides)
}
