//! Weighs up who is on one of the tracker's tracks. Gains are log odds against a stranger.

use super::calibration::Calibration;
use super::clock::StreamTime;
use super::gallery::{Gallery, Look};
use super::sighting::Continuity;
use crate::base::report::Detection;

/// For this many seconds a view stays with its track, and goes along if that changes its id. Only
/// then does it join the id's look, which a swap therefore does not spoil.
const RECENT: f64 = 0.8;
/// What the tracker's word is worth when it is in doubt.
const KEEP: f32 = 4.0;
/// The most that one clear view can say against it.
const OBJECTION: f32 = 3.0;
/// What the tracker's word is worth otherwise.
const SURE: f32 = 100.0;
/// For this many seconds a new id is given up for any old one that fits.
const YOUNG: f64 = 2.0;
/// The longest that a track goes without an id while it may be someone known, in seconds.
const WAIT: f64 = 0.5;
/// A gain that is negative, but above this, is worth that wait.
const MAYBE: f32 = -3.0;

#[derive(Debug)]
struct View {
    time: f64,
    vector: Vec<f32>,
    clarity: f32,
}

/// What is known of one track.
#[derive(Debug, Default)]
pub struct Follower {
    pub id: Option<u64>,
    pub continuity: Continuity,
    /// Since when it has had no id.
    waiting_since: Option<f64>,
    /// Until when its id, which was made for it, is young.
    young_until: f64,
    recent: Vec<View>,
    /// What the recent views say for its id.
    support: f32,
    /// The other ids that they may show, each with its gain.
    claims: Vec<(u64, f32)>,
}

impl Follower {
    /// Hands the views that are no longer recent to its id. A gap ends them all.
    pub fn settle(&mut self, gallery: &mut Gallery, clock: &StreamTime) {
        let age = if self.continuity.has_gap(clock) { 0.0 } else { RECENT };
        for view in self.recent.extract_if(.., |view| clock.now - view.time > age) {
            if let Some(identity) = self.id.and_then(|id| gallery.get_mut(&id)) {
                identity.look.add(&view.vector, view.clarity);
            }
        }
        if self.recent.is_empty() {
            (self.support, self.claims) = Default::default();
        }
    }

    /// Takes `found`'s vector, and compares the recent views with everyone who has its label.
    pub fn view(
        &mut self,
        found: &Detection,
        clarity: f32,
        gallery: &Gallery,
        calibration: &Calibration,
        clock: &StreamTime,
    ) {
        self.recent.push(View { time: clock.now, vector: found.embedding.clone(), clarity });
        let mut look = Look::default();
        self.recent.iter().for_each(|view| look.add(&view.vector, view.clarity));
        let known = gallery.iter().filter(|(_, identity)| identity.label == found.label);
        // The more there are who might return, the likelier it is that one fits by chance.
        let away = known.clone().filter(|(_, identity)| identity.is_away(clock));
        let rivals = 1.0 + away.map(|(_, identity)| identity.look.familiarity()).sum::<f32>();
        (self.support, self.claims) = Default::default();
        for (&id, identity) in known {
            let Some(cosine) = identity.look.cosine(&look) else { continue };
            let evidence = calibration.evidence(cosine) * look.weight.min(1.0);
            if Some(id) == self.id {
                self.support = evidence.max(-OBJECTION * look.weight);
                continue;
            }
            let odds = identity.nearness(found, clock.now) * identity.look.familiarity() / rivals;
            let margin = evidence - calibration.bar();
            let gain = margin + odds.ln();
            // Being in the right place is never enough.
            if margin > 0.0 && gain > if identity.is_away(clock) { MAYBE } else { 0.0 } {
                self.claims.push((id, gain));
            }
        }
    }

    /// The ids that it would take, each with its gain, which is positive.
    pub fn bids(&self, now: f64) -> impl Iterator<Item = (u64, f32)> {
        let claims = self.claims.iter().copied().filter(|&(_, gain)| gain > 0.0);
        let own = match (now < self.young_until, self.continuity.is_in_doubt()) {
            (true, _) if claims.clone().next().is_some() => 0.01,
            (true, true) => KEEP + self.support.max(0.0),
            (false, true) => KEEP + self.support,
            (_, false) => SURE,
        };
        claims.chain(self.id.map(|id| (id, own)).filter(|_| own > 0.0))
    }

    /// Changes to another id, or to none. Returns the old one if that was young, and so nobody's.
    pub fn change(&mut self, id: Option<u64>, now: f64) -> Option<u64> {
        let claim = self.claims.extract_if(.., |claim| Some(claim.0) == id).next();
        self.support = claim.map_or(0.0, |(_, gain)| gain);
        self.waiting_since = None;
        let was_young = now < std::mem::take(&mut self.young_until);
        std::mem::replace(&mut self.id, id).filter(|_| was_young)
    }

    /// Whether to go without an id for another frame, in case a view shows someone known.
    pub fn waits(&mut self, clock: &StreamTime, is_anyone_away: impl FnOnce() -> bool) -> bool {
        let since = *self.waiting_since.get_or_insert(clock.now);
        clock.now + clock.step - since <= WAIT
            && if self.recent.is_empty() { is_anyone_away() } else { !self.claims.is_empty() }
    }

    /// Takes an id that nobody has had.
    pub fn take_new(&mut self, id: u64, now: f64) {
        self.change(Some(id), now);
        self.young_until = now + YOUNG;
    }
}
