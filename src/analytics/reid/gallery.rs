//! Remembers how each object looks, and where it was last seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::clock::StreamTime;
use crate::base::report::Detection;

/// A look is the mean of about this many of the latest views.
const MAX_VIEWS: f32 = 20.0;
/// An object is well known after this many clear views.
const WELL_KNOWN: f32 = 5.0;
/// The most frames that it takes for an object to change its label.
const MAX_LABEL_LEAD: u32 = 10;
/// How far a box's centre may be from where it just was, in its own heights.
const JITTER: f32 = 0.3;
/// How fast that grows, in heights a second.
const WANDER: f32 = 0.8;
/// How much the log of its height may change at once, and in a second.
const GROWTH: f32 = 0.15;
/// The most that being in the right place multiplies the odds by.
const MAX_NEARNESS: f32 = 10.0;
/// After this many seconds out of sight, an object is as likely to turn up anywhere as nearby.
const STRAYING: f32 = 4.0;

/// The dot product, in eight sums so that it compiles to vector instructions.
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

/// A weighted mean of vectors of length 1.
#[derive(Debug, Default)]
pub struct Look {
    mean: Vec<f32>,
    length: f32,
    pub weight: f32,
}

impl Look {
    /// That of one view.
    pub fn of(vector: &[f32]) -> Self {
        let mut look = Self::default();
        look.add(vector, 1.0);
        look
    }

    pub fn add(&mut self, vector: &[f32], weight: f32) {
        self.weight = (self.weight + weight).min(MAX_VIEWS);
        self.mean.resize(vector.len(), 0.0);
        let share = weight / self.weight;
        self.mean.iter_mut().zip(vector).for_each(|(mean, new)| *mean += share * (new - *mean));
        self.length = dot(&self.mean, &self.mean).sqrt();
    }

    /// The mean cosine between this look and the views in `other`; `None` if either has none.
    pub fn cosine(&self, other: &Self) -> Option<f32> {
        (self.length * other.length > 0.0).then(|| dot(&self.mean, &other.mean) / self.length)
    }

    /// From 0, before any view, to 1.
    pub fn familiarity(&self) -> f32 {
        (self.weight / WELL_KNOWN).min(1.0)
    }
}

/// Those who are remembered, by lasting id.
pub type Gallery = BTreeMap<u64, KnownObject>;

/// The object behind a lasting id.
#[derive(Debug, Default)]
pub struct KnownObject {
    /// The one that most of its latest detections had.
    pub label: Arc<str>,
    label_lead: u32,
    pub look: Look,
    /// The track that last had it.
    pub track: u64,
    /// When it was last seen, in seconds.
    pub seen: f64,
    bbox: [f32; 4],
}

impl KnownObject {
    pub fn on(track: u64) -> Self {
        Self { track, ..Self::default() }
    }

    pub fn see(&mut self, track: u64, found: &Detection, now: f64) {
        if self.label == found.label {
            self.label_lead = (self.label_lead + 1).min(MAX_LABEL_LEAD);
        } else if self.label_lead > 0 {
            self.label_lead -= 1;
        } else {
            // The tracker may have gone from a bag to its owner.
            (self.label, self.look) = (found.label.clone(), Look::default());
        }
        (self.track, self.seen, self.bbox) = (track, now, found.bbox);
    }

    /// Whether it was missing from the frame before this one.
    pub fn is_away(&self, clock: &StreamTime) -> bool {
        clock.has_frame_since(self.seen)
    }

    /// How much likelier it is than a stranger to turn up as `found`, by place and size.
    pub fn nearness(&self, found: &Detection, now: f64) -> f32 {
        let away = (now - self.seen) as f32;
        let [(x, y, height), (new_x, new_y, new_height)] = [self.bbox, found.bbox]
            .map(|[x1, y1, x2, y2]| ((x1 + x2) / 2.0, (y1 + y2) / 2.0, (y2 - y1).max(1.0)));
        let moved = (new_x - x).hypot(new_y - y) / height / (JITTER + WANDER * away);
        let grown = (new_height / height).ln() / (GROWTH * (1.0 + away));
        let nearby = MAX_NEARNESS * (-(moved * moved + grown * grown) / 2.0).exp();
        // Even one who is in view may be elsewhere, as the tracker may have had the wrong box.
        let strayed = (away + 0.1) / (away + STRAYING);
        (1.0 - strayed) * nearby + strayed
    }
}
