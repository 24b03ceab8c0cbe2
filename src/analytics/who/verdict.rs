//! Whether a rule means an object: yes, no, or not yet known.

use super::traits::{Known, TrackTraits, Traits};
use crate::base::report::{Attribute, FrameReport};
use crate::config::Who;

/// The longest that an event waits for its verdict.
pub const LONGEST_WAIT_MS: f64 = 10_000.0;
/// Of a track that has been out of view for this long, no more is expected.
const GONE_MS: f64 = 2000.0;

impl Who {
    /// Whether an object counts, when all that will be known of it is known.
    pub fn admits(&self, traits: &Traits) -> bool {
        self.verdict(traits, None).unwrap_or(self.or_unknown)
    }

    /// Whether an object does not count only because too little is known of it.
    pub fn leaves_out_unknown(&self, traits: &Traits) -> bool {
        !self.or_unknown && self.verdict(traits, None).is_none()
    }

    /// Whether a later sight can still rule out an object that counts so far.
    pub(super) fn is_about_a_lack(&self) -> bool {
        !self.without.is_empty() || self.attributes.values().any(|answers| answers.is_excluded)
    }

    /// As [`Self::admits`], for a track in a run. Unless `is_final`, it is `None` while that is not sure.
    pub fn judge(&self, tracks: &TrackTraits, track: u64, is_final: bool) -> Option<bool> {
        let known = tracks.known(track);
        // Else its snapshot would show an empty road.
        match is_final || self.or_unknown && known.is_leaving {
            true => Some(self.admits(&known.traits)),
            false => self.verdict(&known.traits, Some(known)),
        }
    }

    /// `so_far` is set while more may become known. What a model has seen holds at once, and what it
    /// has not seen only after a while.
    pub(super) fn verdict(&self, traits: &Traits, so_far: Option<&Known>) -> Option<bool> {
        let is_sure = |score: f32| score >= self.min_score.unwrap_or(0.0) as f32;
        let answered = self.attributes.iter().map(|(model, answers)| {
            let own = traits.attributes.iter().filter(|it| Attribute::is_part_of(it.0, model));
            let given = own.map(|(_, given)| given).filter(|given| is_sure(given.score));
            let is_listed = given.map(|given| answers.lists(&given.label)).max()?;
            (is_listed || so_far.is_none_or(|known| known.is_answer_settled(model)))
                .then_some(is_listed != answers.is_excluded)
        });
        let holds = |label: &String| traits.holds.get(&**label).is_some_and(|&it| is_sure(it));
        let with = self.with.iter().map(|label| {
            (holds(label) || traits.is_well_seen && so_far.is_none()).then(|| holds(label))
        });
        let is_searched = traits.is_well_seen && so_far.is_none_or(Known::is_search_settled);
        let without =
            self.without.iter().map(|label| (holds(label) || is_searched).then(|| !holds(label)));
        let mut verdict = Some(true);
        for each in answered.chain(with).chain(without) {
            match each {
                Some(true) => {}
                Some(false) => return each,
                None => verdict = None,
            }
        }
        verdict
    }
}

/// How long a track's event has waited for its verdict.
pub struct Wait {
    since_ms: f64,
    seen_ms: f64,
}

impl Wait {
    pub fn new(report: &FrameReport) -> Self {
        Self { since_ms: report.pts_ms, seen_ms: report.pts_ms }
    }

    /// Whether the verdict must be given now. Give it every inferred frame.
    pub fn is_over(&mut self, track: u64, report: &FrameReport) -> bool {
        if report.detections.iter().chain(&report.weak).any(|found| found.track == Some(track)) {
            self.seen_ms = report.pts_ms;
        }
        report.lost
            || report.pts_ms - self.seen_ms >= GONE_MS
            || !(0.0..LONGEST_WAIT_MS).contains(&(report.pts_ms - self.since_ms))
    }
}
