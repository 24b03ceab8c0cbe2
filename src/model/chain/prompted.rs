//! The models of a chain that sort by words.

use super::Chain;
use crate::model::prompts::Prompts;

impl Chain {
    /// Those of each model that has any, with its group.
    pub fn prompts(&self) -> impl Iterator<Item = (usize, &Prompts)> {
        self.groups().enumerate().flat_map(|(group, models)| {
            models.specs().iter().flat_map(|spec| &spec.prompts).map(move |it| (group, it))
        })
    }
}
