//! A page or several files are made in several passes, which would each give the same warnings.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use crate::base::sync::lock;

/// Those that one question has had. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct Warnings(Arc<Mutex<HashSet<String>>>);

impl Warnings {
    pub fn is_new(&self, text: &str) -> bool {
        lock(&self.0).insert(text.to_owned())
    }

    pub fn say(&self, text: String) {
        if self.is_new(&text) {
            log::warn!("{text}");
        }
    }

    pub fn say_unknown(&self, what: &str, name: &str) {
        self.say(format!(
            "no {what} has an attribute `{name}`; --by takes `class` and models' names"
        ));
    }
}
