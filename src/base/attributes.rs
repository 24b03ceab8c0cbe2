//! How the names of attributes belong together: `MODEL`, `MODEL.HEAD` and `MODEL.LABEL`.

use super::report::{Attribute, Attributes};

impl Attribute {
    /// Whether the attribute `name` is `whole` itself, or one of its heads or labels.
    pub(crate) fn is_part_of(name: &str, whole: &str) -> bool {
        name.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Brings `old` up to date. A label that has ceased to hold is removed.
    pub(crate) fn update(old: &mut Attributes, new: &Attributes) {
        old.retain(|name, _| !new.keys().any(|whole| Self::is_part_of(name, whole)));
        old.extend(new.clone());
    }
}
