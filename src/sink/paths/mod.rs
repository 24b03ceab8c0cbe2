//! Names the output files, and keeps them off the inputs and off each other.

mod claim;
mod series;
mod targets;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use claim::Claim;
use series::number_in_series;
pub use series::{next_in_series, set_aside};
pub use targets::{SaveTarget, Targets};

use crate::base::error::{Context, Error, Result};
use crate::base::files::{self, Identity, destination, resolve, spare_store};
use crate::config::Config;
use crate::config::address::StreamUrl;
use crate::{model, store};

/// A source, as far as files go.
pub struct SourceFiles<'a> {
    pub name: &'a str,
    /// Every file that it reads, and its folder if it is one.
    pub reads: Vec<PathBuf>,
    /// Its path, if it is an image or a folder of them.
    pub images: Option<&'a Path>,
}

/// Every file that a command reads or writes. No output may be, by any spelling or link, an input,
/// another output, or a file that another run is writing. Nothing here creates or changes a file.
pub struct Paths {
    inputs: Vec<PathBuf>,
    outputs: Vec<PathBuf>,
    mot: Option<PathBuf>,
    save: Option<PathBuf>,
    stream: Option<StreamUrl>,
    /// Videos go to numbered files.
    rotates: bool,
    resumes: bool,
    /// The stems of the sources' own files. None is used twice, so that a source which comes back
    /// does not overwrite what it wrote before.
    stems: HashSet<String>,
    /// The output that is the first source's own file, and so no folder for others.
    taken_whole: Option<PathBuf>,
    claims: Vec<Claim>,
}

impl Paths {
    /// Checks the config's outputs against its own files, `inputs` and
    /// what `sources` read, and returns each source's targets.
    pub fn new(
        config: &Config,
        inputs: &[&Path],
        sources: &[SourceFiles],
    ) -> Result<(Self, Vec<Targets>)> {
        let Config { jsonl, mot, summary, trace, store, .. } = config;
        let (save, evidence) =
            (&config.save_on_disk(), &config.evidence.as_ref().map(|it| it.join("")));
        if [jsonl, mot].iter().all(|path| path.as_deref().is_some_and(is_stdout)) {
            return Err(Error::usage("jsonl and mot cannot both go to stdout"));
        }
        let files = [jsonl, summary, trace, store].into_iter().filter_map(Option::as_deref);
        let files: Vec<&Path> = files.collect();
        let folders = || [save, mot, evidence].into_iter().filter_map(Option::as_deref);
        let read = model::files_read(config).into_iter();
        let mut paths = Self {
            inputs: read.chain(inputs.iter().map(PathBuf::from)).collect(),
            outputs: files.iter().copied().chain(folders()).map(PathBuf::from).collect(),
            mot: mot.clone(),
            save: save.clone(),
            stream: config.save_stream()?,
            rotates: config.rotate_seconds.is_some(),
            resumes: config.resume,
            stems: HashSet::new(),
            taken_whole: None,
            claims: Vec::new(),
        };
        paths.outputs.extend(store.iter().flat_map(|store| files::beside_store(store)));
        // A clash comes first, as the remedy for the other faults could lead to one.
        let reads = sources.iter().flat_map(|source| &source.reads);
        refuse_clash(paths.inputs.iter().chain(reads), &paths.outputs)?;
        [jsonl, mot, summary, trace, save]
            .into_iter()
            .flatten()
            .try_for_each(|it| spare_store(it))?;
        store.iter().try_for_each(|store| files::spare_store_parts(store))?;
        let videos = sources.iter().filter(|it| it.images.is_none());
        for folder in videos.filter_map(|it| it.reads.first()).filter(|it| it.is_dir()) {
            let mut written = [save, evidence].into_iter().flatten();
            if let Some(output) = written.find(|it| resolve(it).starts_with(resolve(folder))) {
                let [output, folder] = [output, folder].map(|it| it.display());
                return Err(Error::usage(format!(
                    "{output} is inside {folder}, so the next run would count its videos too; choose another path"
                )));
            }
        }
        let all = files.iter().map(|&file| (file, false)).chain(folders().map(|path| (path, true)));
        for (path, may_be_folder) in all.filter(|(path, _)| !is_stdout(path)) {
            check_writable(&destination(path), may_be_folder)
                .with_context(|| cannot_write(path))?;
        }
        let targets = paths.add(sources)?;
        paths.claims = claim(files)?;
        store::check(config)?;
        Ok((paths, targets))
    }

    /// Checks further sources and returns their targets. If they are refused, nothing is changed.
    pub fn add(&mut self, sources: &[SourceFiles]) -> Result<Vec<Targets>> {
        if let Some(path) = self.taken_whole.as_ref().map(|path| path.display()) {
            return Err(Error::usage(format!(
                "{path} is the first source's file; for several sources, name a folder, such as {path}/"
            )));
        }
        let alone = self.stems.len() + sources.len() == 1;
        let roots = [self.mot.clone(), self.save.clone()];
        let roots = roots.each_ref().map(Option::as_deref);
        let (mut stems, mut all, mut files) = (self.stems.clone(), Vec::new(), Vec::new());
        for source in sources {
            let targets = Targets::new(roots, source, &free_stem(source.name, &mut stems), alone)?;
            files.push(files_of(&targets, source));
            let own = |all: &StreamUrl| match alone && !all.url.path().ends_with('/') {
                true => all.clone(),
                false => all.under(source.name),
            };
            let stream = self.stream.as_ref().map(own);
            all.push(Targets { stream, is_ongoing: self.resumes, ..targets });
        }
        let is_root = |path: &PathBuf| roots.contains(&Some(path));
        let new = || files.iter().flatten().filter(|path| !is_root(path));
        let reads = || sources.iter().flat_map(|source| &source.reads);
        refuse_clash(self.inputs.iter().chain(reads()), self.outputs.iter().chain(new()))?;
        new().try_for_each(|path| spare_store(path))?;
        for (targets, source) in all.iter_mut().zip(sources) {
            if let Some(SaveTarget::Video(video)) = targets.save.as_ref().filter(|_| self.rotates) {
                refuse_in_series(video, &self.outputs)?;
            }
            // A folder of images is claimed as a whole.
            let save = targets.save.as_ref().map(SaveTarget::path);
            targets.claims = claim(targets.mot.as_deref().into_iter().chain(save))?;
            targets.claims.extend(source.reads.first().map(|file| Claim::for_reading(file)));
        }
        self.taken_whole = files.iter().flatten().find(|path| is_root(path)).cloned();
        let (read, written) = (Vec::from_iter(reads().cloned()), Vec::from_iter(new().cloned()));
        self.inputs.extend(read);
        self.outputs.extend(written);
        self.stems = stems;
        Ok(all)
    }
}

/// Every file that `source` will be written to.
fn files_of(targets: &Targets, source: &SourceFiles) -> Vec<PathBuf> {
    let saved = match &targets.save {
        Some(folder @ SaveTarget::Folder { .. }) => {
            let images = source.reads.iter().filter(|path| Some(path.as_path()) != source.images);
            // By the name in its result, which has lost any bytes that are not UTF-8.
            images.map(|image| folder.file_for(Path::new(&*image.to_string_lossy()))).collect()
        }
        other => Vec::from_iter(other.as_ref().map(|file| file.path().to_owned())),
    };
    targets.mot.iter().cloned().chain(saved).collect()
}

/// What the numbered files of `video` are named after.
pub(super) fn series_of(video: &Path) -> PathBuf {
    if video.extension().is_some() { video.to_owned() } else { video.with_extension("mp4") }
}

fn refuse_in_series(video: &Path, outputs: &[PathBuf]) -> Result<()> {
    let is_in_series = |output: &&PathBuf| {
        let (output, video) = (resolve(output), resolve(&series_of(video)));
        let number = output.file_name().and_then(|name| number_in_series(&video, name));
        output.parent() == video.parent() && number.is_some()
    };
    outputs.iter().find(is_in_series).map_or(Ok(()), |output| {
        let [output, video] = [output, video].map(Path::display);
        Err(Error::usage(format!(
            "writing {output} would overwrite a part of {video}; choose another path"
        )))
    })
}

fn claim<'a>(files: impl IntoIterator<Item = &'a Path>) -> Result<Vec<Claim>> {
    let files = files.into_iter().filter(|path| !is_stdout(path));
    files.map(|path| Claim::new(&destination(path)).with_context(|| cannot_write(path))).collect()
}

/// The source's name as a file's, with `-2`, `-3` and so on if that was used before.
fn free_stem(source: &str, taken: &mut HashSet<String>) -> String {
    let name = file_name(source);
    let mut stem = name.clone();
    for number in 2.. {
        if taken.insert(stem.clone()) {
            break;
        }
        stem = format!("{name}-{number}");
    }
    stem
}

pub(super) fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

pub(super) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Whether `path` is a folder or is written as one, with a slash at its end.
fn names_folder(path: &Path) -> bool {
    path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

/// Creates the folder that `path` lies in.
pub(super) fn create_parent(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// A source's name as one part of a path. Different names stay different.
pub(super) fn file_name(source: &str) -> String {
    escape(source, if source.chars().all(|letter| letter == '.') { "." } else { "/" })
}

/// `name` with `reserved` letters, `%` and unprintable ones percent-encoded, and the rest kept.
pub fn escape(name: &str, reserved: &str) -> String {
    let escape = |letter: char| {
        let never_text = matches!(letter as u32, 0xFDD0..=0xFDEF) || letter as u16 >= 0xFFFE;
        match letter == '%' || letter.is_control() || never_text || reserved.contains(letter) {
            true => letter.to_string().bytes().map(percent_encoding::percent_encode_byte).collect(),
            false => letter.to_string(),
        }
    };
    name.chars().map(escape).collect()
}

fn refuse_clash<'a>(
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    outputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let refuse = |output: &Path, role, other: &Path| {
        let [output, other] =
            [output, other].map(|path| if is_stdout(path) { Path::new("stdout") } else { path });
        Err(Error::usage(format!(
            "writing {} would overwrite the {role} {}; choose another path",
            output.display(),
            other.display()
        )))
    };
    let mut written = HashMap::new();
    for output in outputs {
        // The shell may have sent stdout to a file, which several outputs can share.
        let path = if is_stdout(output) { Path::new("/dev/stdout") } else { output };
        match Identity::of(&destination(path)).and_then(|file| written.insert(file, output)) {
            Some(other) if !(is_stdout(output) && is_stdout(other)) => {
                return refuse(output, "output", other);
            }
            _ => {}
        }
    }
    for input in inputs.into_iter().take_while(|_| !written.is_empty()) {
        if let Some(output) = Identity::of(input).and_then(|file| written.get(&file)) {
            return refuse(output, "input", input);
        }
    }
    Ok(())
}

fn check_writable(path: &Path, may_be_folder: bool) -> std::io::Result<()> {
    if path.is_file() {
        return File::options().write(true).open(path).map(drop);
    }
    if names_folder(path) && !may_be_folder {
        return Err(ErrorKind::IsADirectory.into());
    }
    if path.exists() && !path.is_dir() {
        return Ok(());
    }
    let mut folder = resolve(path);
    if may_be_folder && (names_folder(path) || path.extension().is_none()) {
        while !folder.exists() && folder.pop() {}
    } else {
        folder.pop();
    }
    // Checked apart because the temporary file's error would name a file that nobody asked for.
    fs::metadata(&folder)?;
    match tempfile::tempfile_in(folder).map_err(|error| error.kind()) {
        // That is for the output to deal with, which may wait for room.
        Ok(_) | Err(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => Ok(()),
        Err(kind) => Err(kind.into()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn clashes(output: PathBuf, inputs: &[PathBuf], outputs: &[PathBuf]) -> bool {
        refuse_clash(inputs, outputs.iter().chain([&output])).is_err()
    }

    #[test]
    fn every_spelling_of_a_file_clashes() {
        let dir = tempfile::tempdir().unwrap();
        let at = |name: &str| dir.path().join(name);
        fs::create_dir(at("sub")).unwrap();
        fs::write(at("in.mp4"), "video").unwrap();
        fs::hard_link(at("in.mp4"), at("hard")).unwrap();
        symlink("in.mp4", at("soft")).unwrap();
        symlink(".", at("here")).unwrap();
        symlink("sub/../new", at("dangling")).unwrap();
        symlink("loop", at("loop")).unwrap();
        for name in ["in.mp4", "sub/../in.mp4", "absent/../in.mp4", "hard", "soft", "here/in.mp4"] {
            assert!(clashes(at(name), &[at("in.mp4")], &[]), "{name}");
        }
        for name in ["new", "./new", "here/new", "dangling"] {
            assert!(clashes(at(name), &[], &[at("new")]), "{name}");
        }
        for name in ["other", "sub/in.mp4", "sub/new", "loop"] {
            assert!(!clashes(at(name), &[at("in.mp4")], &[at("new")]), "{name}");
        }
    }

    #[test]
    fn an_input_folder_guards_its_images_only() {
        let dir = tempfile::tempdir().unwrap();
        let [image, results] = ["a.JPG", "results.jsonl"].map(|name| dir.path().join(name));
        fs::write(&image, "").unwrap();
        fs::write(&results, "").unwrap();
        let reads = [dir.path().to_owned(), image.clone()];
        assert!(clashes(dir.path().to_owned(), &reads, &[]));
        assert!(clashes(image, &reads, &[]));
        assert!(!clashes(results, &reads, &[]));
    }

    #[test]
    fn a_source_that_comes_back_gets_a_new_file_and_a_refused_one_changes_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let config = Config { save: Some(dir.path().into()), ..Config::default() };
        let mut paths = Paths::new(&config, &[], &[]).unwrap().0;
        let mut add = |reads: &str| {
            let source =
                SourceFiles { name: "door", reads: vec![dir.path().join(reads)], images: None };
            let save = paths.add(&[source]).ok()?.remove(0).save?;
            Some(save.path().file_name()?.to_str()?.to_owned())
        };
        assert_eq!(add("in.mp4").as_deref(), Some("door.mp4"));
        assert_eq!(add("door.mp4"), None);
        assert_eq!(add("in.mp4").as_deref(), Some("door-2.mp4"));
    }

    #[test]
    fn a_name_stays_inside_its_folder() {
        assert_eq!(file_name("../a b/é%\n"), "..%2Fa b%2Fé%25%0A");
        assert_eq!(file_name(".."), "%2E%2E");
    }
}
