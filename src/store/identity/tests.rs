//! Recognising files, with no video.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Counted, CountedKeys, History, Kind, Listed, Listing};
use crate::base::coverage::Coverage;
use crate::base::error::Result;
use crate::base::recording::StoredRecording;
use crate::store::resolve::rules_of;

const MINUTE_MS: i64 = 60_000;

/// Each file is a minute long. Its stamp is used unless the folder has a `start_ms`.
#[derive(Clone)]
struct Folder {
    path: PathBuf,
    files: BTreeMap<String, (i64, Vec<u8>)>,
    start_ms: Option<i64>,
}

fn noise(random: &mut fastrand::Rng) -> Vec<u8> {
    let most = random.choice([5_000, 150_000]).unwrap();
    let mut bytes = vec![0; random.usize(1_000..most)];
    random.fill(&mut bytes);
    bytes
}

impl Folder {
    fn new(root: &Path, random: &mut fastrand::Rng) -> Self {
        let file = |at| (format!("{at}.mp4"), (at * MINUTE_MS, noise(random)));
        let files = BTreeMap::from_iter((0..3).map(file));
        Self { path: root.join("north/rec"), files, start_ms: random.bool().then_some(0) }
    }

    fn recognise(&self, past: &History) -> Result<Vec<StoredRecording>> {
        let paths = Vec::from_iter(self.files.keys().map(|name| self.path.join(name)));
        std::fs::create_dir_all(&self.path).unwrap();
        paths
            .iter()
            .zip(self.files.values())
            .for_each(|(path, it)| std::fs::write(path, &it.1).unwrap());
        let listed = self.files.iter().zip(&paths).map(|((name, (time, _)), path)| Listed {
            path,
            stamp: self.start_ms.is_none().then(|| *time..time + 1000),
            label: Listed::label_in_folder(self.start_ms.unwrap_or(0), 0, name),
        });
        let (files, start_ms) = (listed.collect(), self.start_ms);
        let listing = Listing { kind: Kind::Videos, files, folder: &self.path, start_ms };
        Ok(past.recognise(&listing)?.0)
    }

    /// The store after a run over it, with or without the tables of identities.
    fn counted(&self, has_identities: bool) -> History {
        let mut past = History { source: "rec".into(), rules: rules(""), ..History::default() };
        for ((name, (time, _)), known) in self.files.iter().zip(self.recognise(&past).unwrap()) {
            let mut coverage = Coverage::default();
            coverage.add(*time..time + MINUTE_MS, &["door".into()]);
            past.counted.push(Counted {
                source: past.source.clone(),
                fingerprint: known.fingerprint,
                file: self.path.join(name).display().to_string(),
                bytes: known.bytes,
                start_ms: *time,
                length_ms: Some(MINUTE_MS),
                digests: has_identities.then_some(known.digests),
                rules: has_identities
                    .then(|| serde_json::from_str::<CountedKeys>(&known.rules).unwrap().into()),
                coverage: coverage.into(),
            });
        }
        past
    }

    fn starts(&self, past: &History) -> Vec<Option<i64>> {
        self.recognise(past)
            .unwrap()
            .iter()
            .map(|it| it.start_ms.map(|ms| ms / MINUTE_MS))
            .collect()
    }

    #[track_caller]
    fn is_refused(&self, past: &History, words: &str) {
        let refusal = self.recognise(past).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

/// Those of a line `door`, with `keys` before it.
fn rules(keys: &str) -> CountedKeys {
    let line = "line = [{ name = 'door', from = [0.5, 0], to = [0.5, 1] }]";
    let text = if keys.contains("line") { keys.to_owned() } else { format!("{keys}\n{line}") };
    rules_of("rec", &text)
}

fn for_many_folders(check: impl Fn(Folder, History, &mut fastrand::Rng)) {
    let (mut random, root) = (fastrand::Rng::with_seed(1), tempfile::tempdir().unwrap());
    for _ in 0..40 {
        let folder = Folder::new(root.path(), &mut random);
        check(folder.clone(), folder.counted(random.bool()), &mut random);
    }
}

#[test]
fn files_are_known_again_when_they_are_renamed_moved_deleted_grown_or_added_to() {
    for_many_folders(|mut folder, past, random| {
        let mut expected = vec![Some(0), Some(1), Some(2)];
        assert!(folder.recognise(&past).unwrap().iter().all(|it| it.length_ms.is_some()));
        if random.bool() {
            folder.files.last_entry().unwrap().get_mut().1.extend(noise(random));
            assert_eq!(folder.recognise(&past).unwrap()[2].length_ms, None);
        } else {
            folder.path.set_file_name("elsewhere");
            folder.files =
                folder.files.into_iter().map(|(name, it)| (format!("0{name}"), it)).collect();
        }
        if random.bool() {
            // It may have the contents of another.
            let bytes = if random.bool() {
                noise(random)
            } else {
                folder.files.values().nth(1).unwrap().1.clone()
            };
            folder.files.insert("3.mp4".into(), (3 * MINUTE_MS, bytes));
            expected.push(None);
        }
        if random.bool() {
            folder.files.pop_first();
            expected.remove(0);
        }
        assert_eq!(folder.starts(&past), expected);
    });
}

#[test]
fn other_footage_of_a_stored_time_is_refused() {
    for_many_folders(|mut folder, past, random| {
        let later_ms = random.i64(0..25_000);
        folder.start_ms = folder.start_ms.map(|_| later_ms);
        folder.files.values_mut().for_each(|file| *file = (file.0 + later_ms, noise(random)));
        folder.is_refused(&past, "has other footage of `rec`");
        assert_eq!(folder.starts(&History { source: "south".into(), ..past }), [None; 3]);
    });
}

#[test]
fn stored_files_at_another_time_or_under_another_source_are_refused() {
    for_many_folders(|mut folder, mut past, random| {
        past.source = "rec-march".into();
        folder.is_refused(&past, "`name = \"rec\"`");
        past.source = "rec".into();
        let shift_ms = random.choice([-60, -1, 1, 60]).unwrap() * MINUTE_MS;
        folder.start_ms = folder.start_ms.map(|_| shift_ms);
        folder.files.values_mut().for_each(|file| file.0 += shift_ms);
        folder.is_refused(&past, "has counted it as beginning at");
    });
}

#[test]
fn a_late_file_fills_its_gap_only_if_it_has_a_time_of_its_own() {
    for_many_folders(|folder, mut past, _| {
        past.counted.remove(1);
        match folder.start_ms {
            Some(_) => folder.is_refused(&past, "1.mp4: it did not come before"),
            None => assert_eq!(folder.starts(&past), [Some(0), None, Some(2)]),
        }
    });
}

#[test]
fn only_keys_that_change_a_count_are_refused() {
    let root = tempfile::tempdir().unwrap();
    let folder = Folder::new(root.path(), &mut fastrand::Rng::with_seed(1));
    let with = |keys: &str| History { rules: rules(keys), ..folder.counted(true) };
    let door = "name = 'door', from = [0.5, 0], to = [0.5, 1]";
    for (keys, words) in [
        (
            "line = [{ name = 'door', from = [0.4, 0], to = [0.5, 1] }]",
            "`door` with another `from`",
        ),
        (&format!("line = [{{ {door}, classes = ['car'] }}]"), "another `classes`"),
        (&format!("line = [{{ {door}, anchor = 'center' }}]"), "another `anchor`"),
        ("classes = 'car'", "another `classes`"),
        ("model = 'yolox-s'", "another `model`"),
        ("conf = 0.5\nroi = [0, 0, 1, 0.5]", "another `conf`, `roi`"),
        ("merge = { vehicle = ['car', 'bus'] }", "another `merge`"),
        ("detect_fps = 2", "another `detect_fps`"),
        ("alert = [{ name = 'in', on = 'door' }]", "without the alert `in`"),
    ] {
        folder.is_refused(&with(keys), words);
    }
    let gate = "{ name = 'gate', from = [0, 0], to = [1, 1] }";
    for keys in [
        "backend = 'cpu'\nbatch = 2\njsonl = 'a.jsonl'\nfill = true",
        &format!("line = [{{ {door}, directions = ['east', 'west'] }}]"),
        &format!("line = [{{ {door} }}, {gate}]\nalert = [{{ name = 'in', on = 'gate' }}]"),
        &format!("conf = 0.5\nline = [{gate}]"),
    ] {
        let known = folder.recognise(&with(keys)).unwrap();
        let stored: CountedKeys = serde_json::from_str(&known[0].rules).unwrap();
        assert_eq!([&rules(""), &rules(keys)].map(|it| it.conflict_with(&stored)), [None, None]);
        assert!(stored.drawn.contains_key("door"));
    }
}
