//! The stored recordings that a file may be, by its contents.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;
use std::path::Path;

use super::Counted;
use super::contents::{FileVersion, digest};
use crate::base::error::Error;
use crate::base::recording::Digests;

/// Of more files of one length without digests, only those of the same name are compared.
const MOST_COMPARED: usize = 16;

pub struct Listed<'a> {
    pub path: &'a Path,
    /// When it began.
    pub stamp: Option<Range<i64>>,
    /// Without a stamp, this and the file's start make its fingerprint.
    pub label: String,
}

/// A listed file that has been read.
pub struct Sampled<'a> {
    pub listed: &'a Listed<'a>,
    pub contents: FileVersion<'a>,
    pub fingerprint: String,
    pub digests: Digests,
}

impl<'a> Sampled<'a> {
    pub fn new(listed: &'a Listed) -> Self {
        let contents = FileVersion::new(listed.path);
        let start = contents.start();
        let fingerprint = digest(&[listed.label().as_bytes(), &start]);
        Self { listed, contents, fingerprint, digests: contents.digests(&start) }
    }

    pub fn begins_with(&self, counted: &Counted) -> bool {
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

    pub fn refusal(&self, cause: String) -> Error {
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
pub struct Index<'a> {
    by_fingerprint: HashMap<&'a str, Vec<&'a Counted>>,
    by_path: HashMap<&'a Path, Vec<&'a Counted>>,
    by_digests: HashMap<Option<&'a Digests>, Vec<&'a Counted>>,
    /// Only those without digests.
    by_bytes: HashMap<u64, Vec<&'a Counted>>,
    /// When each source's first recording began.
    first_ms: HashMap<&'a str, i64>,
}

impl<'a> Index<'a> {
    pub fn new(counted: &'a [Counted]) -> Self {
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
    pub fn alike(&self, file: &Sampled) -> Vec<&'a Counted> {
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
