//! A model's `prompts`, which are all of it that a reload may change.

use super::keys::Config;
use super::nearest::did_you_mean;
use super::who::{Who, fold};
use crate::base::error::{Error, Result};

impl Config {
    pub(super) fn check_prompts(&self) -> Result<()> {
        for model in self.models.iter().filter(|model| !model.prompts.is_empty()) {
            let is_blank = |text: &String| text.trim().is_empty();
            let fault = if model.prompts.len() < 2 {
                "`prompts` choose among themselves, so add one for everything else"
            } else if model.prompts.keys().chain(model.prompts.values()).any(is_blank) {
                "each of `prompts` needs a name and some words"
            } else if model.labels.is_some() || model.classes.is_some() {
                "`prompts` are its classes, so it takes no `labels` or `classes`"
            } else {
                continue;
            };
            return Err(Error::usage(format!("model `{}`: {fault}", model.name())));
        }
        Ok(())
    }

    /// Refuses an answer that a model with prompts never gives. The loaded models cannot say, as
    /// they keep the prompts of before a reload until it is accepted.
    pub(crate) fn check_prompted(&self, who: &Who) -> Result<()> {
        for model in self.models.iter().filter(|model| !model.prompts.is_empty()) {
            let (name, labels) = (model.name(), model.prompts.keys().map(String::as_str));
            let asked = who.attributes.iter().filter(|it| **it.0 == *name);
            let mut answers = asked.flat_map(|(_, answers)| &answers.written);
            if let Some(stray) =
                answers.find(|it| labels.clone().all(|label| fold(label) != fold(it)))
            {
                return Err(Error::usage(format!(
                    "`attributes` names `{name}`, but it is never `{stray}`: its prompts are {}{}",
                    Vec::from_iter(labels.clone()).join(", "),
                    did_you_mean(stray, labels)
                )));
            }
        }
        Ok(())
    }

    /// A copy in which each model that has prompts here and in `other` has those of `other`.
    pub(super) fn with_prompts_of(&self, other: &Self) -> Self {
        let mut copy = self.clone();
        for (ours, theirs) in copy.models.iter_mut().zip(&other.models) {
            if !(ours.prompts.is_empty() || theirs.prompts.is_empty()) {
                ours.prompts.clone_from(&theirs.prompts);
            }
        }
        copy
    }
}
