//! What earlier runs have stored of a source's recordings.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;

use super::file;
use crate::base::coverage::Coverage;
use crate::base::error::{Context, Result};
use crate::base::recording::StoredRecording;
use crate::config::Config;
use crate::model::sha256_hex;

/// The part of a file that tells it from others. A recorder rewrites the header when it is done.
const SAMPLE: Range<u64> = 32 << 10..48 << 10;

/// A row of `watched`.
pub(super) struct WatchedSpan {
    pub source: String,
    pub span: Range<i64>,
    pub names: Vec<String>,
    pub recording: Option<String>,
}

/// The spans of `source`, or of all sources, each source's in order.
pub(super) fn watched(
    store: &Connection,
    source: Option<&str>,
) -> rusqlite::Result<Vec<WatchedSpan>> {
    let mut query = store.prepare(
        "SELECT source, start_ms, end_ms, names, recording FROM watched
         WHERE ?1 IS NULL OR source = ?1 ORDER BY source, end_ms",
    )?;
    let spans = query.query_map([source], |row| {
        let (source, start, end, names, recording): (_, _, _, String, _) = row.try_into()?;
        let names = serde_json::from_str(&names).map_err(|error| {
            rusqlite::Error::FromSqlConversionFailure(3, rusqlite::types::Type::Text, error.into())
        })?;
        Ok(WatchedSpan { source, span: start..end, names, recording })
    })?;
    spans.collect()
}

/// One source's past.
#[derive(Default)]
pub struct History {
    coverage: Arc<Coverage>,
    /// By fingerprint.
    recordings: HashMap<String, Played>,
    resumed: Option<Arc<[String]>>,
}

#[derive(Default)]
struct Played {
    bytes: u64,
    start_ms: Option<i64>,
    length_ms: Option<i64>,
    coverage: Arc<Coverage>,
}

impl History {
    /// `None` if the config has no store. Without a clock, it warns that times are made up.
    pub fn read(config: &Config, source: &str, has_clock: bool) -> Result<Option<Self>> {
        let Some(path) = &config.store else { return Ok(None) };
        if !has_clock && config.is_tracking() {
            log::warn!(
                "{source} has no clock time, so it is stored as if it began when it was first \
                 played; give --start-time or --time-from-name"
            );
        }
        let history = file::snapshot(path)?.map(|store| Self::query(&store, source));
        let history = history.transpose().context(path.display())?.unwrap_or_default();
        let lines = config.lines_on(source).map(|line| line.name.clone());
        let names = lines.chain(config.zones_on(source).map(|zone| zone.name.clone()));
        Ok(Some(Self { resumed: config.resume.then(|| names.collect()), ..history }))
    }

    fn query(store: &Connection, source: &str) -> rusqlite::Result<Self> {
        let (mut all, mut each) = (Coverage::default(), HashMap::<_, Coverage>::new());
        for WatchedSpan { span, names, recording, .. } in watched(store, Some(source))? {
            all.add(span.clone(), &names);
            each.entry(recording.unwrap_or_default()).or_default().add(span, &names);
        }
        let mut query = store.prepare(
            "SELECT fingerprint, bytes, start_ms, length_ms FROM recordings WHERE source = ?",
        )?;
        let recordings = query.query_map([source], |row| {
            let (fingerprint, bytes, start_ms, length_ms): (String, i64, _, _) = row.try_into()?;
            let coverage = each.remove(&fingerprint).unwrap_or_default().into();
            Ok((fingerprint, Played { bytes: bytes as u64, start_ms, length_ms, coverage }))
        })?;
        let recordings = recordings.collect::<Result<_, _>>()?;
        Ok(Self { coverage: all.into(), recordings, ..Self::default() })
    }

    /// What is known of the recording that `label` and the contents of `file` stand for. One that
    /// `is_stamped` with its time is covered by whatever was stored for its time, and any other only by itself.
    pub fn of(&self, label: &str, file: &Path, is_stamped: bool) -> StoredRecording {
        let (bytes, sample) =
            file.is_file().then(|| sample(file).ok()).flatten().unwrap_or_default();
        let fingerprint = sha256_hex(&[label.as_bytes(), &sample].concat())[..16].to_owned();
        let never = Played::default();
        let played = self.recordings.get(&fingerprint).unwrap_or(&never);
        StoredRecording {
            fingerprint,
            bytes,
            start_ms: played.start_ms,
            length_ms: played.length_ms.filter(|_| played.bytes == bytes),
            coverage: if is_stamped { &self.coverage } else { &played.coverage }.clone(),
            resumed: self.resumed.clone(),
        }
    }
}

/// A file's length, and its [`SAMPLE`]; all of a shorter file.
fn sample(path: &Path) -> std::io::Result<(u64, Vec<u8>)> {
    let file = File::open(path)?;
    let bytes = file.metadata()?.len();
    let part = if bytes < SAMPLE.end { 0..bytes } else { SAMPLE };
    let mut sample = vec![0; (part.end - part.start) as usize];
    file.read_exact_at(&mut sample, part.start).map(|()| (bytes, sample))
}
