//! Fits an edit in with what was changed by hand since the run read its file.

use std::collections::BTreeSet;

use toml::{Table, Value};

use super::change::{Edit, NamedTable};
use crate::config::Config;

/// The table that `edit` is about, as `text` has it. `config` is what `text` says.
pub fn written(text: &str, config: &Config, edit: &Edit) -> Option<Table> {
    let index = *edit.targets(config).first()?;
    let entry = match text.parse::<Table>().ok()?.remove(edit.kind.key())? {
        Value::Array(list) => list.into_iter().nth(index)?,
        alone => alone,
    };
    Some(match entry {
        Value::Table(table) => table,
        uri => Table::from_iter([("uri".to_owned(), uri)]),
    })
}

/// The keys that `edit` leaves as the file has them, being those that it does not change. `loaded`
/// is the table as the run read it, and `now` as it is in the file. `None` if the edit would undo
/// what was done by hand.
pub fn untouched(edit: &Edit, loaded: Option<&Table>, now: Option<&Table>) -> Option<Vec<String>> {
    let differing = |a: &Table, b: &Table| -> BTreeSet<String> {
        // A key that is left out equals its default, and 1 equals 1.0.
        let differs = |key: &&String| {
            let mut mixed = a.clone();
            mixed.remove(*key);
            mixed.extend(b.get(*key).map(|value| (key.to_string(), value.clone())));
            let read = |table| NamedTable::read(edit.kind, table);
            !matches!((read(a), read(&mixed)), (Ok(a), Ok(mixed)) if a == mixed)
        };
        a.keys().chain(b.keys()).filter(differs).cloned().collect()
    };
    match (&edit.new, loaded, now) {
        (None, _, None) | (Some(_), None, None) => Some(Vec::new()),
        (None, None, Some(_)) | (Some(_), Some(_), None) => None,
        (None, Some(loaded), Some(now)) => differing(now, loaded).is_empty().then(Vec::new),
        (Some(new), None, Some(now)) => differing(&new.table, now).is_empty().then(Vec::new),
        (Some(new), Some(loaded), Some(now)) => {
            let mut changed = &differing(&new.table, loaded) & &differing(&new.table, now);
            changed.retain(|key| !new.kept.contains(&&**key));
            let keys = new.table.keys().chain(now.keys()).filter(|key| !changed.contains(*key));
            changed.is_disjoint(&differing(now, loaded)).then(|| keys.cloned().collect())
        }
    }
}
