//! Finds a source's files among those that a store has counted, and refuses what cannot be counted
//! rightly. It is a function of the listing and the store alone.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::contents::{digest, length};
use super::likeness::{Index, Listed, Sampled};
use super::{Counted, CountedKeys, Others};
use crate::base::clock;
use crate::base::coverage::{Coverage, Spans};
use crate::base::error::{Error, Result};
use crate::base::recording::{CUT_TOLERANCE_MS, Checkpoint, StoredRecording};

/// A source's recordings in the order of playing.
pub struct Listing<'a> {
    pub kind: Kind<'a>,
    pub files: Vec<Listed<'a>>,
    /// The folder that they lie in.
    pub folder: &'a Path,
    /// When the first begins, if they have no stamps and follow on from each other.
    pub start_ms: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind<'a> {
    Videos,
    /// The same videos once more, which `loop` counts on purpose.
    Loop,
    /// The first image of a folder, which stands for all.
    Images,
    /// Saved results, with the `file` of the first.
    Results(Option<&'a str>),
}

/// What a store has, as one source sees it.
#[derive(Default)]
pub struct History {
    pub source: String,
    /// In order of time. Those of the run's other sources are left out.
    pub counted: Vec<Counted>,
    /// The source's, as a camera too.
    pub coverage: Arc<Coverage>,
    /// When it was counted as a camera, and how.
    pub filmed: Vec<(Spans, CountedKeys)>,
    /// What this run counts.
    pub rules: CountedKeys,
    pub resumes: bool,
    /// With `resume`, how long anyone has been in a zone where the store ends.
    pub stay_ms: i64,
    /// With `resume`, the source's.
    pub checkpoints: Vec<Checkpoint>,
}

impl History {
    /// What is known of each file, and the source's recordings that are not among them.
    pub fn recognise(&self, listing: &Listing) -> Result<(Vec<StoredRecording>, Others)> {
        let sampled = Vec::from_iter(listing.files.iter().map(Sampled::new));
        let index = Index::new(&self.counted);
        let found = self.find(listing.kind, &sampled, &index)?;
        let listed: HashSet<_> = found.iter().flatten().map(|it| &it.fingerprint).collect();
        let unlisted = self.own().filter(|it| !listed.contains(&it.fingerprint));
        let is_origin = self.origins(listing);
        let (origins, others): (Vec<_>, Vec<_>) = unlisted.partition(|it| is_origin(it));
        let has_clock =
            listing.start_ms.is_some() || listing.files.iter().any(|it| it.stamp.is_some());
        let others = others.into_iter().filter(|_| has_clock && listing.kind != Kind::Loop);
        // A recording only fills a camera's gaps, but its results are replayed to count them anew.
        let filmed = self.filmed.iter().filter(|_| matches!(listing.kind, Kind::Results(_)));
        let conflicts = filmed.filter_map(|(spans, earlier)| {
            Some((spans.clone(), self.rules.conflict_with(earlier)?))
        });
        let (counted, conflicts) = (others.cloned().collect(), conflicts.collect());
        let others = Others { counted, conflicts, folder: listing.folder.into() };

        found.iter().flatten().chain(&origins).try_for_each(|it| self.check_rules(it))?;
        if let Some(Counted { file, .. }) = found.iter().flatten().find(|it| it.rules.is_none()) {
            log::warn!(
                "the store does not say with which lines, zones and model it has counted {file}; if \
                 they have changed since, count into a new store"
            );
        }
        if listing.kind != Kind::Loop {
            self.check_times(listing, &sampled, &found, &others)?;
        }
        let taken: HashSet<_> = self.own().map(|it| &it.fingerprint).collect();
        let rules: Arc<str> = serde_json::json!(self.rules).to_string().into();
        let alerts = self.rules.watched_by_alerts().map(|(name, on)| (name.clone(), on.to_owned()));
        let alerts = Arc::new(alerts.collect());
        let resumed = self.resumes.then(|| self.rules.drawn.keys().cloned().collect::<Arc<[_]>>());
        let own = self.checkpoints.iter().filter(|it| listed.contains(&it.recording));
        let checkpoints: Arc<[_]> = own.cloned().collect();
        let known = sampled.into_iter().zip(found).map(|(file, counted)| StoredRecording {
            fingerprint: match counted {
                Some(counted) => counted.fingerprint.clone(),
                // It only starts as another does.
                None if taken.contains(&file.fingerprint) => {
                    digest(&[file.fingerprint.as_bytes(), file.digests.ends.as_bytes()])
                }
                None => file.fingerprint,
            },
            bytes: file.contents.bytes,
            digests: file.digests,
            rules: match counted.and_then(|it| it.rules.as_deref()).filter(|it| **it != self.rules)
            {
                Some(earlier) => serde_json::json!(self.rules.after(earlier)).to_string().into(),
                None => rules.clone(),
            },
            alerts: Arc::clone(&alerts),
            start_ms: counted.map(|it| it.start_ms),
            length_ms: counted
                .filter(|it| it.bytes == file.contents.bytes)
                .and_then(|it| it.length_ms),
            // Times that were made up say nothing about other recordings.
            coverage: match has_clock {
                true => self.coverage.clone(),
                false => counted.map(|it| it.coverage.clone()).unwrap_or_default(),
            },
            resumed: resumed.clone(),
            checkpoints: checkpoints.clone(),
        });
        Ok((known.collect(), others))
    }

    fn own(&self) -> impl Iterator<Item = &Counted> {
        self.counted.iter().filter(|it| it.source == self.source)
    }

    /// The recording that each file is. Several files may have the same contents, such as a
    /// recorder's "no signal", so the likest are paired first, and each recording once.
    fn find<'a>(
        &self,
        kind: Kind,
        files: &[Sampled],
        index: &Index<'a>,
    ) -> Result<Vec<Option<&'a Counted>>> {
        let likeness: [fn(&Sampled, &Counted, usize) -> bool; 4] = [
            |file, counted, _| file.fingerprint == counted.fingerprint,
            |file, counted, _| file.begins_with(counted),
            |file, counted, _| file.listed.path.file_name() == counted.name(),
            |file, _, alike| alike == 1 || file.listed.stamp.is_none(),
        ];
        let alike = Vec::from_iter(files.iter().map(|file| index.alike(file)));
        let (mut found, mut taken) = (vec![None; files.len()], HashSet::new());
        for is_like in &likeness[..if kind == Kind::Loop { 1 } else { likeness.len() }] {
            for ((file, alike), found) in files.iter().zip(&alike).zip(&mut found) {
                let mut own = alike.iter().copied().filter(|it| it.source == self.source);
                let count = own.clone().take(2).count();
                *found = found.or_else(|| {
                    own.find(|it| is_like(file, it, count) && taken.insert(&it.fingerprint))
                });
            }
        }
        // With no line or zone, a run has nothing else to add.
        let repeats_objects =
            |it: &Counted| self.rules.drawn.is_empty() && it.coverage.objects.extent().is_some();
        for ((file, alike), _) in files.iter().zip(&alike).zip(&found).filter(|it| it.1.is_none()) {
            let is_same = |it: &&&Counted| {
                it.source != self.source
                    && it.bytes > 0
                    && (it.has_any(self.rules.drawn.keys()) || repeats_objects(it))
                    && likeness.iter().any(|is_like| is_like(file, it, alike.len().max(2)))
            };
            if let Some(Counted { source, file: path, .. }) = alike.iter().find(is_same) {
                return Err(file.refusal(format!(
                    "the store has counted it already, as {path} of the source `{source}`; to go on \
                     with that, give the [[source]] `name = \"{source}\"`, or else use a new store"
                )));
            }
        }
        Ok(found)
    }

    /// Tells the recordings whose footage the listing has too, in another form.
    fn origins(&self, listing: &Listing) -> impl Fn(&Counted) -> bool {
        let first = listing.files.first();
        let start_ms = first.and_then(|it| it.stamp.as_ref()).map(|stamp| stamp.start);
        let is_named = |file| self.own().any(|it| it.file == file);
        let is_of_folder = matches!(listing.kind, Kind::Results(Some(file)) if is_named(file));
        move |counted| {
            let path = Path::new(&counted.file);
            match listing.kind {
                Kind::Videos | Kind::Loop => false,
                // Earlier images have been deleted, or added.
                Kind::Images => {
                    let bytes = if Some(counted.start_ms) < start_ms { 0 } else { counted.bytes };
                    path.starts_with(listing.folder) && length(path) == bytes
                }
                Kind::Results(_) => {
                    first.is_some_and(|it| it.path.extension() != path.extension())
                        && !counted.rules.as_ref().is_some_and(|rules| rules.are_replayed())
                        && (is_of_folder || Some(counted.start_ms) == start_ms)
                }
            }
        }
    }

    fn check_rules(&self, counted: &Counted) -> Result<()> {
        match counted.rules.as_ref().and_then(|earlier| self.rules.conflict_with(earlier)) {
            None => Ok(()),
            Some(how) => Err(Error::failure(format!(
                "the store has counted {} {how}; change that back, or count into a new store",
                counted.file
            ))),
        }
    }

    fn check_times(
        &self,
        listing: &Listing,
        files: &[Sampled],
        found: &[Option<&Counted>],
        others: &Others,
    ) -> Result<()> {
        let has_start = listing.start_ms.is_some_and(|ms| self.own().any(|it| it.start_ms == ms));
        for (at, (file, counted)) in files.iter().zip(found).enumerate() {
            let before = at.checked_sub(1).map(|at| (&files[at], found[at]));
            let given = listing.start_ms.filter(|_| at == 0).map(|ms| ms..ms + 1);
            // The chapters of one recording may all bear its stamp.
            let is_chapter = before.is_some_and(|(it, _)| it.listed.stamp == file.listed.stamp);
            let begins = file.listed.stamp.clone().or(given).filter(|_| !is_chapter);
            let Some(counted) = counted else {
                begins.map_or(Ok(()), |stamp| others.check_start(file.listed.path, &stamp))?;
                continue;
            };
            // The files before it may have been deleted.
            let follows_on = has_start && listing.start_ms <= Some(counted.start_ms);
            let is_moved = |begins: &Range<i64>| {
                file.fingerprint != counted.fingerprint && !follows_on && !is_near(begins, counted)
            };
            if let Some(begins) = begins.filter(is_moved) {
                let [then, now] = [counted.start_ms, begins.start].map(clock::format);
                return Err(file.refusal(format!(
                    "the store has counted it as beginning at {then}, not at {now}; after correcting \
                     a time or a timezone, count into a new store"
                )));
            }
            if let Some((before, earlier)) = before.filter(|_| listing.start_ms.is_some())
                && earlier.is_none_or(|it| {
                    it.bytes != before.contents.bytes || it.start_ms > counted.start_ms
                })
            {
                return Err(before.refusal(format!(
                    "it did not come before {} like this when that was counted, so the times that \
                     follow on from start_time have moved; count into a new store",
                    file.listed.path.display()
                )));
            }
        }
        Ok(())
    }
}

fn is_near(stamp: &Range<i64>, counted: &Counted) -> bool {
    let slack_ms = if stamp.end - stamp.start > 1 { CUT_TOLERANCE_MS / 2 } else { 0 };
    (stamp.start - slack_ms..stamp.end + slack_ms).contains(&counted.start_ms)
}
