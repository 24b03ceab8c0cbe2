//! Finds a source's files among those that a store has counted, and refuses what cannot be counted
//! rightly. It is a function of the listing and the store alone.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::contents::{Contents, Files, digest};
use super::{Counted, Rules};
use crate::base::clock;
use crate::base::coverage::Coverage;
use crate::base::error::{Error, Result};
use crate::base::recording::{CUT_TOLERANCE_MS, Digests, MAX_REPEAT_MS, StoredRecording};

/// Of more files of one length without digests, only those of the same name are compared.
const MOST_COMPARED: usize = 16;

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

pub struct Listed<'a> {
    pub path: &'a Path,
    /// When it began.
    pub stamp: Option<Range<i64>>,
    /// Without a stamp, this and the file's start make its fingerprint.
    pub label: String,
}

/// What a store has, as one source sees it.
#[derive(Default)]
pub struct Past {
    pub source: String,
    /// In order of time. Those of the run's other sources are left out.
    pub counted: Vec<Counted>,
    /// The source's, as a camera too.
    pub coverage: Arc<Coverage>,
    /// What this run counts.
    pub rules: Rules,
    pub resumes: bool,
}

/// A listed file that has been read.
struct Sampled<'a> {
    listed: &'a Listed<'a>,
    contents: Contents<'a>,
    fingerprint: String,
    digests: Digests,
}

impl Past {
    /// What is known of each file, and the source's recordings that are not among them.
    pub fn recognise(
        &self,
        listing: &Listing,
        files: &dyn Files,
    ) -> Result<(Vec<StoredRecording>, Others)> {
        let sampled = Vec::from_iter(listing.files.iter().map(|file| Sampled::new(file, files)));
        let index = Index::new(&self.counted);
        let found = self.find(listing.kind, &sampled, &index)?;
        let listed: HashSet<_> = found.iter().flatten().map(|it| &it.fingerprint).collect();
        let unlisted = self.own().filter(|it| !listed.contains(&it.fingerprint));
        let is_origin = self.origins(listing, files);
        let (origins, others): (Vec<_>, Vec<_>) = unlisted.partition(|it| is_origin(it));
        let has_clock =
            listing.start_ms.is_some() || listing.files.iter().any(|it| it.stamp.is_some());
        let others = others.into_iter().filter(|_| has_clock && listing.kind != Kind::Loop);
        let others = Others { counted: others.cloned().collect(), folder: listing.folder.into() };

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
        for ((file, alike), _) in files.iter().zip(&alike).zip(&found).filter(|it| it.1.is_none()) {
            let is_same = |it: &&&Counted| {
                it.source != self.source
                    && it.bytes > 0
                    && it.has_any(self.rules.drawn.keys())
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
    fn origins(&self, listing: &Listing, files: &dyn Files) -> impl Fn(&Counted) -> bool {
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
                    path.starts_with(listing.folder) && files.length(path) == bytes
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

impl<'a> Sampled<'a> {
    fn new(listed: &'a Listed, files: &'a dyn Files) -> Self {
        let contents = Contents::new(files, listed.path);
        let start = contents.start();
        let fingerprint = digest(&[listed.label().as_bytes(), &start]);
        Self { listed, contents, fingerprint, digests: contents.digests(&start) }
    }

    fn begins_with(&self, counted: &Counted) -> bool {
        self.listed.stamp.as_ref().is_some_and(|stamp| stamp.contains(&counted.start_ms))
    }

    /// Whether it has the contents that `counted` had, and perhaps more. `first_ms` is when that
    /// source's first recording began.
    fn continues(&self, counted: &Counted, first_ms: i64) -> bool {
        let then = self.contents.cut_to(counted.bytes);
        match &counted.digests {
            _ if self.contents.bytes < counted.bytes => false,
            _ if self.contents.bytes == 0 => self.fingerprint == counted.fingerprint,
            Some(digests) if self.contents.bytes == counted.bytes => self.digests == *digests,
            Some(digests) => then.middle() == digests.middle,
            None if self.fingerprint == counted.fingerprint => true,
            // Only its fingerprint can tell, with each label that it may have had.
            None => {
                let stamps = [1, 1000, 60_000].map(|ms| counted.start_ms.div_euclid(ms) * ms);
                let slashes =
                    counted.file.match_indices('/').map(|(at, _)| &counted.file[at + 1..]);
                let names = slashes.flat_map(|name| {
                    [0, first_ms, counted.start_ms]
                        .map(|start| Listed::label_in_folder(start, 0, name))
                });
                let labels = stamps.iter().map(i64::to_string).chain(names);
                let start = then.start();
                (labels.chain([self.listed.label(), String::new()]))
                    .any(|label| digest(&[label.as_bytes(), &start]) == counted.fingerprint)
            }
        }
    }

    fn refusal(&self, cause: String) -> Error {
        Error::failure(format!("{}: {cause}", self.listed.path.display()))
    }
}

impl Listed<'_> {
    /// That of the video `name`, in a `pass` through a folder whose `start_time` is `start_ms`.
    pub fn label_in_folder(start_ms: i64, pass: u64, name: impl std::fmt::Display) -> String {
        format!("{start_ms} {pass} {name}")
    }

    fn label(&self) -> String {
        self.stamp.as_ref().map_or_else(|| self.label.clone(), |stamp| stamp.start.to_string())
    }
}

/// The ways to the recordings that a file may be.
struct Index<'a> {
    by_fingerprint: HashMap<&'a str, Vec<&'a Counted>>,
    by_path: HashMap<&'a Path, Vec<&'a Counted>>,
    by_digests: HashMap<Option<&'a Digests>, Vec<&'a Counted>>,
    /// Only those without digests.
    by_bytes: HashMap<u64, Vec<&'a Counted>>,
    /// When each source's first recording began.
    first_ms: HashMap<&'a str, i64>,
}

impl<'a> Index<'a> {
    fn new(counted: &'a [Counted]) -> Self {
        fn by<'a, K: Eq + Hash>(
            all: impl IntoIterator<Item = &'a Counted>,
            key: impl Fn(&'a Counted) -> K,
        ) -> HashMap<K, Vec<&'a Counted>> {
            let mut index = HashMap::<_, Vec<_>>::new();
            all.into_iter().for_each(|it| index.entry(key(it)).or_default().push(it));
            index
        }
        Self {
            by_fingerprint: by(counted, |it| &*it.fingerprint),
            by_path: by(counted, |it| Path::new(&it.file)),
            by_digests: by(counted, |it| it.digests.as_ref()),
            by_bytes: by(counted.iter().filter(|it| it.digests.is_none()), |it| it.bytes),
            first_ms: counted.iter().rev().map(|it| (&*it.source, it.start_ms)).collect(),
        }
    }

    /// Those with the contents of `file`, or with their start.
    fn alike(&self, file: &Sampled) -> Vec<&'a Counted> {
        let path = file.listed.path;
        let all = |found: Option<&Vec<&'a Counted>>| found.cloned().unwrap_or_default();
        let mut same_length = all(self.by_bytes.get(&file.contents.bytes));
        if same_length.len() > MOST_COMPARED {
            same_length.retain(|it| it.name() == path.file_name());
        }
        let mut alike = [
            all(self.by_fingerprint.get(&*file.fingerprint)),
            all(self.by_digests.get(&Some(&file.digests))),
            // A folder of images may be stored under its own path.
            path.ancestors().flat_map(|path| all(self.by_path.get(path))).collect(),
            same_length,
        ]
        .concat();
        let mut seen = HashSet::new();
        alike.retain(|&it| {
            seen.insert(std::ptr::from_ref(it)) && file.continues(it, self.first_ms[&*it.source])
        });
        alike
    }
}

/// A source's stored recordings that are not in its listing. One camera films one thing at a time,
/// so a file of their time is another camera's.
#[derive(Default)]
pub struct Others {
    /// In order of time.
    counted: Vec<Counted>,
    folder: PathBuf,
}

impl Others {
    /// Refuses `file`, which was filmed during `span`, if that is more than a repeat of another.
    pub fn check(&self, file: &Path, span: Range<i64>) -> Result<()> {
        self.refuse(file, self.around(&span).find(|it| self.clashes(it, span.clone())))
    }

    /// The same before its length is known.
    fn check_start(&self, file: &Path, stamp: &Range<i64>) -> Result<()> {
        let clashes = |it: &&Counted| {
            let latest = stamp.end - 1;
            stamp.contains(&it.start_ms) && it.coverage.any.contains(it.start_ms)
                || self.clashes(it, latest..it.coverage.any.first_missing(latest))
        };
        self.refuse(file, self.around(stamp).find(clashes))
    }

    fn around(&self, span: &Range<i64>) -> impl Iterator<Item = &Counted> {
        let from = |time| self.counted.partition_point(|it| it.start_ms < time);
        self.counted[from(span.start).saturating_sub(1)..from(span.end)].iter()
    }

    fn clashes(&self, other: &Counted, span: Range<i64>) -> bool {
        let spans = &other.coverage.any;
        let length_ms = other.length_ms.unwrap_or(i64::MAX);
        let is_beside = Path::new(&other.file).starts_with(&self.folder);
        let allowed_ms = if is_beside { MAX_REPEAT_MS } else { CUT_TOLERANCE_MS };
        spans.overlap(span) > allowed_ms.min(length_ms / 2).max(CUT_TOLERANCE_MS / 2)
    }

    fn refuse(&self, file: &Path, other: Option<&Counted>) -> Result<()> {
        let Some(Counted { source, file: other, start_ms, .. }) = other else { return Ok(()) };
        Err(Error::failure(format!(
            "{}: the store has other footage of `{source}` at that time: {other}, from {}. If this is \
             another camera, give its [[source]] a `name` of its own; or else use a new store",
            file.display(),
            clock::format(*start_ms)
        )))
    }
}
