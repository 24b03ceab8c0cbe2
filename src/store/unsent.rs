//! The messages that a service has yet to deliver, which so outlast the run.

use rusqlite::params;

use super::Store;
use super::letters::{Letter, with_letters};
use crate::base::error::Result;
use crate::base::sync::lock;

/// One service's letters. Their numbers rise.
#[derive(Clone)]
pub struct Unsent {
    store: Store,
    service: &'static str,
}

impl Unsent {
    pub fn new(store: &Store, service: &'static str) -> Self {
        Self { store: store.clone(), service }
    }

    /// Gives the letter's number.
    pub fn add(&self, letter: Letter) -> i64 {
        let pending = &mut *lock(&self.store.0.pending);
        pending.last_letter += 1;
        pending.letters.insert(pending.last_letter, Some((self.service, letter)));
        pending.last_letter
    }

    /// One that is delivered before the next commit is never written.
    pub fn remove(&self, number: i64) {
        let letters = &mut lock(&self.store.0.pending).letters;
        if letters.remove(&number).flatten().is_none() {
            letters.insert(number, None);
        }
    }

    /// How many earlier runs have left.
    pub fn left_over(&self) -> Result<u64> {
        let count = "SELECT count(*) FROM unsent WHERE service = ?";
        self.store.read(|store| match with_letters(store)? {
            Some(store) => {
                store.query_row(count, [self.service], |row| row.get(0).map(i64::unsigned_abs))
            }
            None => Ok(0),
        })
    }

    /// Up to `most` letters that follow `number`, with their own numbers.
    pub fn after(&self, number: i64, most: usize) -> Result<Vec<(i64, Letter)>> {
        self.store.read(|store| {
            let mut letters = Vec::new();
            if let Some(store) = with_letters(store)? {
                let steps_ms = self.store.0.clock.steps_in(store)?;
                let mut query = store.prepare_cached(
                    "SELECT number, message, time_ms, is_steady FROM unsent
                     WHERE service = ? AND number > ? ORDER BY number LIMIT ?",
                )?;
                let rows = query.query_map(params![self.service, number, most as i64], |row| {
                    let (number, json, time_ms, is_steady): (_, _, Option<i64>, bool) =
                        row.try_into()?;
                    let steps_ms = steps_ms.filter(|_| is_steady);
                    let time_ms = time_ms.map(|time| time - steps_ms.unwrap_or(0));
                    Ok((number, Letter { json, time_ms, is_steady: steps_ms.is_some() }))
                })?;
                letters = rows.collect::<rusqlite::Result<_>>()?;
            }
            let pending = lock(&self.store.0.pending);
            let added = pending.letters.range(number + 1..).filter_map(|(&number, change)| {
                let (_, letter) = change.as_ref().filter(|it| it.0 == self.service)?;
                Some((number, letter.clone()))
            });
            Ok(letters.into_iter().chain(added).take(most).collect())
        })
    }
}
