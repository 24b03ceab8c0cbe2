//! Tells from their names which of a folder's videos are of one camera, and finds the `files`
//! pattern that picks those.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::chapters;
use crate::base::error::{Error, Result};
use crate::source::address::videos::matcher;

/// Words that a camera's number follows.
const NUMBERED: [&str; 5] = ["cam", "camera", "ch", "chan", "channel"];
const VIEWS: [&str; 3] = ["front", "rear", "interior"];
/// The same at the end of a dashcam's names.
const VIEW_LETTERS: [&str; 2] = ["f", "r"];

/// One of a folder's videos.
pub struct Video<'a> {
    /// Below its folder.
    pub name: &'a Path,
    pub stamp: Option<Range<i64>>,
    /// Where its time is, in bytes back from the name's end.
    pub time: Option<Range<usize>>,
}

/// A folder's videos in the order of playing.
pub struct Cameras {
    names: Vec<Name>,
    /// Videos whose names are alike have the same number.
    series: Vec<usize>,
    /// How many videos each series has.
    sizes: Vec<usize>,
}

struct Name {
    path: PathBuf,
    /// Its runs of letters, its runs of digits, and each other letter. The time is `None`.
    tokens: Vec<Option<String>>,
}

impl Cameras {
    /// Refuses what the names alone show to be several cameras. Those that were not filmed at once
    /// are refused only if their videos are to be `joined`, by a clock or by tracks.
    pub fn new(videos: &[Video], joined: bool) -> Result<Self> {
        let names = Vec::from_iter(videos.iter().map(Name::new));
        let starts = Vec::from_iter(names.iter().map(Name::start));
        let together = |at: usize| {
            videos[at].stamp.as_ref().filter(|it| Some(*it) == videos[at + 1].stamp.as_ref())
        };
        let pairs = || 0..videos.len().saturating_sub(1);
        // What comes before the time is a camera's if it takes turns with another, as a counter or
        // an hour's folder does not.
        let (mut ended, mut telling) = (HashSet::new(), HashSet::new());
        for at in pairs().filter(|&at| starts[at] != starts[at + 1]) {
            if ended.contains(&starts[at + 1])
                || together(at).is_some_and(|it| it.end - it.start <= 1000)
            {
                telling.extend([&starts[at], &starts[at + 1]]);
            }
            ended.insert(&starts[at]);
        }
        let mut numbers = HashMap::new();
        let series = names.iter().zip(&starts).map(|(name, start)| {
            let (words, next) = (name.words(), numbers.len());
            *numbers.entry((words, name.camera(), telling.get(start))).or_insert(next)
        });
        let (series, mut sizes) = (Vec::from_iter(series), vec![0; numbers.len()]);
        series.iter().for_each(|&number| sizes[number] += 1);
        let cameras = Self { series, sizes, names };
        let at_once = pairs().find(|&at| together(at).is_some() && cameras.differ(at, at + 1));
        match at_once.map(|at| [at, at + 1]).or_else(|| cameras.named().filter(|_| joined)) {
            Some(pair) => Err(cameras.refusal(pair)),
            None => Ok(cameras),
        }
    }

    /// Whether two videos' names are not alike.
    fn differ(&self, a: usize, b: usize) -> bool {
        self.series[a] != self.series[b]
    }

    /// The same, unless a person may have named each.
    pub fn are_of_two_series(&self, a: usize, b: usize) -> bool {
        let is_of_series =
            |at: usize| self.names[at].tokens.contains(&None) || self.sizes[self.series[at]] > 1;
        self.differ(a, b) && (is_of_series(a) || is_of_series(b))
    }

    /// Two videos whose names say that they are of different cameras.
    fn named(&self) -> Option<[usize; 2]> {
        let mut videos = HashMap::<_, Vec<_>>::new();
        for (at, name) in self.names.iter().enumerate() {
            name.camera().into_iter().for_each(|it| videos.entry(it).or_default().push(at));
        }
        // A number that only one file has may count the files.
        let is_camera = |((_, is_folder), all): &((_, bool), Vec<_>)| *is_folder || all.len() > 1;
        let mut firsts =
            Vec::from_iter(videos.into_iter().filter(is_camera).map(|(_, all)| all[0]));
        firsts.sort_unstable();
        firsts.first_chunk().copied()
    }

    /// The error for two videos that cannot both be one camera's.
    pub fn refusal(&self, [a, b]: [usize; 2]) -> Error {
        let [first, second] = [a, b].map(|at| self.names[at].path.display());
        Error::failure(match self.pattern(a, b).zip(self.pattern(b, a)) {
            Some((one, other)) => format!(
                "it holds several cameras, as {first} and {second} show; give each a source of its \
                 own: `files = \"{one}\"` picks one, and `files = \"{other}\"` the other"
            ),
            None => format!(
                "{first} and {second} are of the same time. If they are two cameras', give each a \
                 source of its own, with `files`; if not, one is a copy, or the clock, the \
                 timezone or the frame rate is wrong"
            ),
        })
    }

    /// The pattern that picks the most videos with `wanted`, and none that is like `unwanted`.
    fn pattern(&self, wanted: usize, unwanted: usize) -> Option<String> {
        let is_told_by_name = self.differ(wanted, unwanted);
        let is_unwanted = |at| at == unwanted || is_told_by_name && !self.differ(at, unwanted);
        let picked = |pattern: String| {
            let matcher = matcher(&pattern).ok()?;
            let all = (0..self.names.len()).filter(|&at| matcher.is_match(&self.names[at].path));
            let all = Vec::from_iter(all);
            let separates = all.contains(&wanted) && !all.iter().any(|&at| is_unwanted(at));
            let digits = pattern.bytes().filter(u8::is_ascii_digit).count();
            (separates && (is_told_by_name || all.len() > 1))
                .then_some(((all.len(), std::cmp::Reverse(digits)), pattern))
        };
        let all = self.names[wanted].patterns().filter_map(picked);
        all.max_by_key(|(rank, _)| *rank).map(|(_, pattern)| pattern)
    }
}

impl Name {
    fn new(Video { name, time, .. }: &Video) -> Self {
        let bytes = name.as_os_str().as_encoded_bytes();
        let from_start = |back| bytes.len().saturating_sub(back);
        let tokens = |bytes| {
            let letters = Vec::from_iter(String::from_utf8_lossy(bytes).chars());
            let are_alike = |a: &char, b: &char| {
                a.is_alphabetic() && b.is_alphabetic() || a.is_ascii_digit() && b.is_ascii_digit()
            };
            Vec::from_iter(letters.chunk_by(are_alike).map(|it| Some(String::from_iter(it))))
        };
        let tokens = match time {
            Some(time) => {
                let (before, after) =
                    (&bytes[..from_start(time.end)], &bytes[from_start(time.start)..]);
                [tokens(before), vec![None], tokens(after)].concat()
            }
            None => tokens(bytes),
        };
        Self { path: name.into(), tokens }
    }

    /// What comes before its time, or else its folder.
    fn start(&self) -> String {
        match self.tokens.iter().position(Option::is_none) {
            Some(time) => self.tokens[..time].iter().flatten().cloned().collect(),
            None => self.path.with_file_name("").display().to_string(),
        }
    }

    fn words(&self) -> Vec<String> {
        let words = self.tokens.iter().flatten().filter(|it| it.starts_with(char::is_alphabetic));
        // A first chapter's letters are not those of the others.
        words.filter(|_| chapters::of(&self.path).is_none()).map(|it| it.to_lowercase()).collect()
    }

    /// The camera that it names, and whether a folder does.
    fn camera(&self) -> Option<(String, bool)> {
        let text = |at: usize| self.tokens.get(at)?.as_deref();
        let is_number = |it: &&str| it.len() <= 3 && it.starts_with(|it: char| it.is_ascii_digit());
        (0..self.tokens.len()).find_map(|at| {
            let word = text(at)?.to_lowercase();
            let is_in_folder = self.tokens[at..].iter().any(|it| it.as_deref() == Some("/"));
            let camera = if NUMBERED.contains(&&*word) {
                let gap = usize::from(matches!(text(at + 1), Some("_" | "-" | " ")));
                word + text(at + 1 + gap).filter(is_number)?
            } else {
                let is_last = at + 3 >= self.tokens.len() - 1 && text(at + 1) == Some(".");
                (VIEWS.contains(&&*word) || is_last && VIEW_LETTERS.contains(&&*word))
                    .then_some(word)?
            };
            Some((camera, is_in_folder))
        })
    }

    /// For each of its folders, words and numbers, the pattern of the paths that have that too.
    fn patterns(&self) -> impl Iterator<Item = String> {
        let name = self.tokens.rsplit(|it| it.as_deref() == Some("/")).next().unwrap_or_default();
        let is_word = |it: &str| it.starts_with(char::is_alphabetic);
        let is_mark = |it: &str| !it.starts_with(char::is_alphanumeric);
        let words = (0..name.len()).filter_map(move |at| {
            name[at].as_deref().filter(|it| !is_mark(it))?;
            // With its neighbours, so that `cam1` is not found in `cam12`.
            let joins = |at: usize| {
                name.get(at).and_then(Option::as_deref).is_some_and(|it| is_word(it) || is_mark(it))
            };
            let from = at - usize::from(at > 0 && joins(at - 1));
            let to = at + 1 + usize::from(joins(at + 1) || at + 2 == name.len());
            let text: String = name[from..to].iter().flatten().cloned().collect();
            let [before, after] =
                [from > 0, to < name.len()].map(|more| if more { "*" } else { "" });
            Some(format!("{before}{}{after}", globset::escape(&text)))
        });
        let folders = self.tokens.split(|it| it.as_deref() == Some("/")).rev().skip(1);
        let folders =
            folders.filter_map(|folder| folder.iter().cloned().collect::<Option<String>>());
        let beside = (self.path.parent() == Some(Path::new(""))).then(|| "./*".to_owned());
        let folders = folders.map(|it| format!("**/{}/**", globset::escape(&it)));
        beside.into_iter().chain(words).chain(folders)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In each name, `T` and a digit stand for a time.
    fn cameras(names: &str) -> Result<Cameras> {
        let videos = Vec::from_iter(names.split(' ').map(|name| {
            let at = name.find('T');
            let start = at.map(|at| i64::from(name.as_bytes()[at + 1]) * 60_000);
            let time = at.map(|at| name.len() - at - 2..name.len() - at);
            Video { name: name.as_ref(), stamp: start.map(|it| it..it + 1000), time }
        }));
        Cameras::new(&videos, true)
    }

    #[test]
    fn several_cameras_are_refused_with_the_patterns_that_separate_them() {
        for (names, one, other) in [
            ("T1_0001F.MP4 T1_0002R.MP4 T2_0003F.MP4 T2_0004R.MP4", "*F.*", "*R.*"),
            ("T1_0001F.MP4 T1_0002R.MP4", "*F.*", "*R.*"),
            ("cam1_T1.ts cam12_T1.ts cam1_T2.ts", "cam1_*", "cam12_*"),
            ("Drive_00_T1.mp4 Drive_01_T1.mp4 Drive_00_T2.mp4", "*_00_*", "*_01_*"),
            ("8/door/T1.mp4 8/yard/T1.mp4 9/door/T2.mp4 9/yard/T3.mp4", "**/door/**", "**/yard/**"),
            ("1/T1.mp4 2/T1.mp4", "**/1/**", "**/2/**"),
            ("T1.mp4 back/T1.mp4", "./*", "**/back/**"),
            ("T1_ch1.dav T2_ch2.dav T3_ch1.dav T4_ch2.dav", "*ch1.*", "*ch2.*"),
            ("cam1/1.mp4 cam2/1.mp4", "**/cam1/**", "**/cam2/**"),
            ("T1.h264 T1.mp4", "*h264", "*mp4"),
        ] {
            let refusal = cameras(names).err().expect(names).to_string();
            let both =
                format!("`files = \"{one}\"` picks one, and `files = \"{other}\"` the other");
            assert!(refusal.ends_with(&both), "{refusal}");
        }
    }

    #[test]
    fn chapters_counters_and_kinds_of_clip_are_one_camera() {
        for names in [
            "T1_001.mp4 T1_002.mp4 T2_001.mp4",
            "T1/GOPR0155.MP4 T1/GP010155.MP4",
            "cam_001_T1.mp4 cam_002_T2.mp4 cam_003_T3.mp4",
            "Normal/T1F.mp4 Event/T2F.mp4 Normal/T3F.mp4",
            "08/cam1_T1.mp4 09/cam1_T2.mp4",
            "cam1.mp4 cam2.mp4",
        ] {
            assert!(cameras(names).is_ok(), "{names}");
        }
    }
}
