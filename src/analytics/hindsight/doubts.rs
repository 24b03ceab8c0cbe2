//! What the stored objects could not tell a rule that asks who counts. No model is at hand to say
//! that a name is misspelt, so without a word such a rule would just count nobody.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::outcome::Outcome;
use super::rules::SourceRules;

/// One source's.
#[derive(Default)]
pub struct Doubts {
    /// By rule, the meetings that were left out for want of an answer.
    unknown: BTreeMap<usize, u64>,
    /// The objects' classes, by label and number.
    classes: BTreeSet<(Arc<str>, u32)>,
    /// The classes that were found in any of them.
    held: BTreeSet<Arc<str>>,
}

impl Doubts {
    pub fn add(&mut self, outcome: &Outcome, within: &Range<i64>) {
        self.classes.insert((outcome.label.clone(), outcome.class));
        self.held.extend(outcome.held.iter().cloned());
        for meeting in outcome.unknown.iter().filter(|it| within.contains(&it.from_ms)) {
            *self.unknown.entry(meeting.rule).or_default() += 1;
        }
    }

    pub fn join(&mut self, other: Self) {
        for (rule, count) in other.unknown {
            *self.unknown.entry(rule).or_default() += count;
        }
        self.classes.extend(other.classes);
        self.held.extend(other.held);
    }

    /// What a mere sample lacks may be among the rest, so that is said only if it `is_whole`.
    pub fn warnings(&self, rules: &SourceRules, is_whole: bool) -> Vec<String> {
        let mut all = Vec::new();
        let each = rules.names().zip(rules.classes()).zip(rules.whos());
        for (rule, ((name, classes), who)) in each.enumerate() {
            if let Some(count) = self.unknown.get(&rule) {
                all.push(format!(
                    "`{name}` left out {}{count} of whom the store cannot tell; check that the run \
                     had the models that it names, or count them with or_unknown = true",
                    if is_whole { "" } else { "at least " }
                ));
            }
            if !is_whole || self.classes.is_empty() {
                continue;
            }
            let is_counted = |(label, class): &(Arc<str>, u32)| {
                classes.iter().any(|it| it.matches(*class, label))
            };
            if !classes.is_empty() && !self.classes.iter().any(is_counted) {
                let mut labels = Vec::from_iter(self.classes.iter().map(|it| &*it.0));
                labels.dedup();
                let labels = labels.join(", ");
                all.push(format!("no object is of the `classes` of `{name}`; there are: {labels}"));
            }
            let named = who.with.iter().chain(&who.without);
            for label in named.filter(|label| !self.held.contains(label.as_str())) {
                all.push(format!("`{name}` names `{label}`, which was found in no object"));
            }
        }
        all
    }
}
