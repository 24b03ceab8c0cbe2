//! The rows of the table `unsent`.

use std::collections::BTreeMap;

use rusqlite::{Connection, Result, params};

use super::rows::execute;
use super::schema;

/// A message, as the store keeps it.
#[derive(Clone)]
pub struct Letter {
    pub json: String,
    /// A camera's, and whether that is a steady time.
    pub time_ms: Option<i64>,
    pub is_steady: bool,
}

/// By number, the letters to add with their services, and `None` for those to remove.
pub(super) type Letters = BTreeMap<i64, Option<(&'static str, Letter)>>;

pub(super) fn with_letters(store: Option<&Connection>) -> Result<Option<&Connection>> {
    let has_table = store.map(|store| schema::has_table(store, "unsent")).transpose()?;
    Ok(store.filter(|_| has_table == Some(true)))
}

pub(super) fn last_letter(store: Option<&Connection>) -> Result<i64> {
    let last = "SELECT ifnull(max(number), 0) FROM unsent";
    with_letters(store)?.map_or(Ok(0), |store| store.query_row(last, [], |row| row.get(0)))
}

pub(super) fn write_letters(changes: &Letters, store: &Connection, steps_ms: i64) -> Result<()> {
    for (number, change) in changes {
        match change {
            Some((service, Letter { json, time_ms, is_steady })) => {
                let time_ms = time_ms.map(|time| time + if *is_steady { steps_ms } else { 0 });
                let values = params![number, service, json, time_ms, is_steady];
                execute(store, "REPLACE INTO unsent VALUES (?, ?, ?, ?, ?)", values)?
            }
            None => execute(store, "DELETE FROM unsent WHERE number = ?", params![number])?,
        }
    }
    Ok(())
}
