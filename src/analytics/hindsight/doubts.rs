//! What the stored objects could not tell a rule that asks who counts. No model is at hand to say
//! that a name is misspelt, so without a word such a rule would just count nobody.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::{Hindsight, Journey};
use crate::config::Who;

/// One source's.
#[derive(Default)]
pub struct Doubts {
    /// By rule, the meetings that were left out for want of an answer.
    unknown: BTreeMap<usize, u64>,
    /// The classes that were found in any object, once there has been one.
    held: Option<BTreeSet<Arc<str>>>,
}

impl Doubts {
    pub fn add(&mut self, hindsight: &Hindsight, journey: &Journey, within: &Range<i64>) {
        if hindsight.whos.iter().all(Who::is_everyone) {
            return;
        }
        let traits = &journey.object.traits;
        self.held.get_or_insert_default().extend(traits.holds.keys().cloned());
        for meeting in hindsight.meetings_where(journey, |who| who.leaves_out_unknown(traits)) {
            if within.contains(&meeting.from_ms) {
                *self.unknown.entry(meeting.rule).or_default() += 1;
            }
        }
    }

    pub fn join(&mut self, other: Self) {
        for (rule, count) in other.unknown {
            *self.unknown.entry(rule).or_default() += count;
        }
        if let Some(held) = other.held {
            self.held.get_or_insert_default().extend(held);
        }
    }

    pub fn warn(&self, source: &str, hindsight: &Hindsight) {
        for (rule, (name, who)) in hindsight.rules.names().zip(&hindsight.whos).enumerate() {
            if let Some(count) = self.unknown.get(&rule) {
                log::warn!(
                    "{source}: `{name}` left out {count} of whom the store cannot tell; check that \
                     the run had the models that it names, or count them with or_unknown = true"
                );
            }
            for label in who.with.iter().chain(&who.without) {
                if self.held.as_ref().is_some_and(|held| !held.contains(label.as_str())) {
                    log::warn!("{source}: `{name}` names `{label}`, which was found in no object");
                }
            }
        }
    }
}
