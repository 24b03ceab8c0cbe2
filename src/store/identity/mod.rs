//! Which files a store has counted, and with which keys.

mod contents;
mod likeness;
mod listing;
mod others;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rusqlite::{Connection, Result, params};

use crate::base::coverage::{Coverage, Spans};
use crate::base::recording::{Digests, StoredRecording};
use crate::config::counted::CountedKeys;
use crate::store::schema;
pub use contents::{OnDisk, digest};
pub use likeness::Listed;
pub use listing::{History, Kind, Listing};
pub use others::Others;

/// What the sources of one run share.
#[derive(Default)]
pub struct Peers {
    /// They may read the same files on purpose.
    names: Vec<String>,
    /// `None` where the results are saved ones.
    models: Option<OnceLock<serde_json::Value>>,
}

impl Peers {
    pub fn new(names: impl IntoIterator<Item = String>, has_models: bool) -> Self {
        Self { names: names.into_iter().collect(), models: has_models.then(OnceLock::new) }
    }

    pub fn has(&self, source: &str) -> bool {
        self.names.iter().any(|name| name == source)
    }

    pub fn models(&self, read: impl FnOnce() -> serde_json::Value) -> Option<&serde_json::Value> {
        self.models.as_ref().map(|once| once.get_or_init(read))
    }
}

/// A row of `watched`.
pub struct WatchedSpan {
    pub source: String,
    pub span: std::ops::Range<i64>,
    pub names: Vec<String>,
    pub recording: Option<String>,
    pub has_objects: bool,
}

impl WatchedSpan {
    pub fn add_to(&self, coverage: &mut Coverage) {
        coverage.add(self.span.clone(), &self.names);
        if self.has_objects {
            coverage.objects.add(self.span.clone());
        }
    }
}

/// A recording that a store has some of.
#[derive(Debug, Clone, Default)]
pub struct Counted {
    pub source: String,
    pub fingerprint: String,
    pub file: String,
    pub bytes: u64,
    pub start_ms: i64,
    pub length_ms: Option<i64>,
    /// A store may lack these two.
    pub digests: Option<Digests>,
    pub rules: Option<Arc<CountedKeys>>,
    pub coverage: Arc<Coverage>,
}

impl Counted {
    pub fn name(&self) -> Option<&OsStr> {
        Path::new(&self.file).file_name()
    }

    /// Whether it was counted at any of the lines and zones `names`.
    pub fn has_any<'a>(&self, mut names: impl Iterator<Item = &'a String>) -> bool {
        names.any(|name| self.coverage.by_name.contains_key(name))
    }
}

/// Each source's spans in order.
pub fn watched(store: &Connection) -> Result<Vec<WatchedSpan>> {
    let column = if super::objects::has_objects(store)? { "has_objects" } else { "0" };
    let mut query = store.prepare(&format!(
        "SELECT source, start_ms, end_ms, names, recording, {column} FROM watched
         ORDER BY source, end_ms"
    ))?;
    let spans = query.query_map([], |row| {
        let (source, start, end, names, recording, has_objects): (_, _, _, String, _, _) =
            row.try_into()?;
        let names = from_json(3, &names)?;
        Ok(WatchedSpan { source, span: start..end, names, recording, has_objects })
    })?;
    spans.collect()
}

/// All recordings in order of time, each with its part of `watched`.
pub fn counted(store: &Connection, watched: &[WatchedSpan]) -> Result<Vec<Counted>> {
    let mut coverage = HashMap::<_, Coverage>::new();
    for span @ WatchedSpan { source, recording, .. } in watched {
        let Some(fingerprint) = recording else { continue };
        span.add_to(coverage.entry((source.clone(), fingerprint.clone())).or_default());
    }
    let mut identities = identities(store)?;
    let mut query = store.prepare("SELECT * FROM recordings ORDER BY start_ms")?;
    let all = query.query_map([], |row| {
        let key = (row.get("source")?, row.get("fingerprint")?);
        let (digests, rules) = identities.remove(&key).unzip();
        Ok(Counted {
            coverage: coverage.remove(&key).unwrap_or_default().into(),
            source: key.0,
            fingerprint: key.1,
            file: row.get("file")?,
            bytes: row.get::<_, i64>("bytes")? as u64,
            start_ms: row.get("start_ms")?,
            length_ms: row.get("length_ms")?,
            digests,
            rules,
        })
    })?;
    all.collect()
}

/// The times at which `source` was counted as a camera, with the rules that it had then.
pub fn filmed(store: &Connection, source: &str) -> Result<Vec<(Spans, CountedKeys)>> {
    if !schema::has_table(store, "camera_settings")? {
        return Ok(Vec::new());
    }
    let mut periods = store.prepare(
        "SELECT rules, since_ms, lead(since_ms, 1, 1 << 62) OVER (ORDER BY since_ms)
         FROM camera_settings JOIN settings ON digest = camera_settings.settings WHERE source = ?",
    )?;
    let mut watched = store.prepare(
        "SELECT max(start_ms, ?2), min(end_ms, ?3) FROM watched
         WHERE source = ?1 AND recording IS NULL AND end_ms > ?2 AND start_ms < ?3",
    )?;
    let all = periods.query_map([source], |row| {
        let (rules, since_ms, until_ms): (String, i64, i64) = row.try_into()?;
        let mut spans = Spans::default();
        for span in watched.query_map(params![source, since_ms, until_ms], |row| row.try_into())? {
            span.map(|(start, end)| spans.add(start..end))?;
        }
        Ok((spans, from_json(0, &rules)?))
    })?;
    all.collect()
}

/// By source and fingerprint.
type Identities = HashMap<(String, String), (Digests, Arc<CountedKeys>)>;

fn identities(store: &Connection) -> Result<Identities> {
    if !schema::has_table(store, "identities")? {
        return Ok(HashMap::new());
    }
    let mut query = store.prepare("SELECT digest, rules FROM settings")?;
    let settings = query.query_map([], |row| {
        Ok((row.get(0)?, Arc::new(from_json(1, row.get_ref(1)?.as_str()?)?)))
    })?;
    let settings = settings.collect::<Result<HashMap<String, Arc<CountedKeys>>>>()?;
    let mut query = store.prepare(
        "SELECT source, fingerprint, ends, middle, digest FROM identities
         JOIN settings ON digest = identities.settings",
    )?;
    let all = query.query_map([], |row| {
        let (source, fingerprint, ends, middle, digest): (_, _, _, _, String) = row.try_into()?;
        Ok(((source, fingerprint), (Digests { ends, middle }, settings[&digest].clone())))
    })?;
    all.collect()
}

fn from_json<T: serde::de::DeserializeOwned>(column: usize, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into())
    })
}

/// Goes with the recording's row of `recordings`.
pub fn write(source: &str, recording: &StoredRecording, store: &Connection) -> Result<()> {
    let StoredRecording { fingerprint, digests: Digests { ends, middle }, rules, .. } = recording;
    let settings = write_rules(rules, store)?;
    (store.prepare_cached("REPLACE INTO identities VALUES (?, ?, ?, ?, ?)")?)
        .execute(params![source, fingerprint, ends, middle, settings])
        .map(drop)
}

/// Gives the digest by which other tables refer to `rules`.
pub fn write_rules(rules: &str, store: &Connection) -> Result<String> {
    let digest = digest(&[rules.as_bytes()]);
    let mut add = store.prepare_cached("INSERT OR IGNORE INTO settings VALUES (?, ?)")?;
    add.execute([&digest, rules]).map(|_| digest)
}
