//! Names the output files, and keeps them off the inputs and off each other.

mod claim;
mod names;
mod series;
mod targets;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use claim::Claim;
use names::names_folder;
pub use names::{
    RESERVED, cannot_write, create_parent, escape, file_name, is_stdout, portable_name,
};
use series::number_in_series;
pub use series::{next_in_series, set_aside};
pub use targets::{SaveTarget, SourceFiles, Targets};

use crate::base::error::{Context, Error, Result};
use crate::base::files::{self, Identity, destination, resolve, spare_store};
use crate::config::address::StreamUrl;

/// What an output's path names.
#[derive(Clone, Copy, PartialEq)]
pub enum PathKind {
    /// One file or stdout, which grows as the run goes.
    Lines,
    /// One file or stdout, written at the end.
    Document,
    Store,
    /// A file of tracks, or a folder with one for each source.
    Tracks,
    /// The same for annotated videos and images.
    Video,
    /// A folder that runs may share.
    Evidence,
    /// A folder whose subfolders take pictures, perhaps with this file beside them.
    Pictures(Option<&'static str>),
}

impl PathKind {
    pub fn has_pictures(self) -> bool {
        matches!(self, Self::Video | Self::Evidence | Self::Pictures(_))
    }

    fn is_one_file(self) -> bool {
        matches!(self, Self::Lines | Self::Document | Self::Store)
    }
}

/// Every file that a command reads or writes. No output may be, by any spelling or link, an input,
/// another output, or a file that another run is writing. Nothing here creates or changes a file.
#[derive(Default)]
pub struct Paths {
    pub(super) inputs: Vec<PathBuf>,
    outputs: Vec<PathBuf>,
    mot: Option<PathBuf>,
    save: Option<PathBuf>,
    /// The folders whose subfolders are filled with pictures.
    picture_folders: Vec<PathBuf>,
    pub(super) stream: Option<StreamUrl>,
    /// Videos go to numbered files.
    pub(super) rotates: bool,
    pub(super) resumes: bool,
    /// The stems of the sources' own files. None is used twice, so that a source which comes back
    /// does not overwrite what it wrote before.
    stems: HashSet<String>,
    /// The output that is the first source's own file, and so no folder for others.
    taken_whole: Option<PathBuf>,
    claims: Vec<Claim>,
}

impl Paths {
    /// Checks the `written` paths, each after its key, and returns each source's targets.
    pub(super) fn check(
        &mut self,
        mut written: Vec<(&str, PathBuf, PathKind)>,
        sources: &[SourceFiles],
    ) -> Result<Vec<Targets>> {
        let mut growing = written.iter().filter(|(_, path, kind)| {
            is_stdout(path) && matches!(kind, PathKind::Lines | PathKind::Tracks)
        });
        if let (Some((one, ..)), Some((other, ..))) = (growing.next(), growing.next()) {
            return Err(Error::usage(format!("{one} and {other} cannot both go to stdout")));
        }
        for (key, path, kind) in &mut written {
            match *kind {
                PathKind::Tracks => self.mot = Some(path.clone()),
                PathKind::Video => self.save = Some(path.clone()),
                PathKind::Evidence => path.push(""),
                PathKind::Pictures(beside) => {
                    targets::folder(path, key)?;
                    path.push("");
                    self.picture_folders.push(path.clone());
                    self.outputs.extend(beside.map(|name| path.join(name)));
                }
                PathKind::Store => self.outputs.extend(files::beside_store(path)),
                PathKind::Lines | PathKind::Document => {}
            }
            self.outputs.push(path.clone());
        }
        // A clash comes first, as the remedy for the other faults could lead to one.
        let reads = sources.iter().flat_map(|source| &source.reads);
        refuse_clash(self.inputs.iter().chain(reads), &self.outputs)?;
        let videos = sources.iter().filter(|it| it.images.is_none());
        let videos =
            Vec::from_iter(videos.filter_map(|it| it.reads.first()).filter(|it| it.is_dir()));
        for (_, path, kind) in &written {
            let spare =
                if *kind == PathKind::Store { files::spare_store_parts } else { spare_store };
            spare(path)?;
            let is_around = |folder: &&&PathBuf| resolve(path).starts_with(resolve(folder));
            if matches!(kind, PathKind::Video | PathKind::Evidence)
                && let Some(folder) = videos.iter().find(is_around)
            {
                let [output, folder] = [path, folder].map(|it| it.display());
                return Err(Error::usage(format!(
                    "{output} is inside {folder}, so the next run would count its videos too; choose another path"
                )));
            }
        }
        for (_, path, kind) in written.iter().filter(|(_, path, _)| !is_stdout(path)) {
            check_writable(&destination(path), !kind.is_one_file())
                .with_context(|| cannot_write(path))?;
        }
        let targets = self.add(sources)?;
        written.retain(|(.., kind)| kind.is_one_file() || matches!(kind, PathKind::Pictures(_)));
        self.claims = claim(written.iter().map(|(_, path, _)| path.as_path()))?;
        Ok(targets)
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
            refuse_among(source.images, &self.picture_folders)?;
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
    outputs.iter().find(is_in_series).map_or(Ok(()), |it| overwrites(it, "a part of", video))
}

/// Refuses `images` that lie where pictures are written: in a subfolder of one of the `folders`.
fn refuse_among(images: Option<&Path>, folders: &[PathBuf]) -> Result<()> {
    for (images, folder) in images.into_iter().cycle().zip(folders) {
        let below = resolve(images).strip_prefix(resolve(folder)).map(|it| it.iter().count());
        if below.is_ok_and(|depth| depth + usize::from(images.is_dir()) > 1) {
            return overwrites(folder, "the input", images);
        }
    }
    Ok(())
}

fn overwrites(output: &Path, role: &str, other: &Path) -> Result<()> {
    let shown = |path| if is_stdout(path) { Path::new("stdout") } else { path }.display();
    let [output, other] = [output, other].map(shown);
    Err(Error::usage(format!(
        "writing {output} would overwrite {role} {other}; choose another path"
    )))
}

fn claim<'a>(files: impl IntoIterator<Item = &'a Path>) -> Result<Vec<Claim>> {
    let files = files.into_iter().filter(|path| !is_stdout(path));
    files.map(|path| Claim::new(&destination(path)).with_context(|| cannot_write(path))).collect()
}

/// The source's name as a file's, with `-2`, `-3` and so on if that was used before.
fn free_stem(source: &str, taken: &mut HashSet<String>) -> String {
    let name = file_name(source);
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    [name.clone()]
        .into_iter()
        .chain(numbered)
        .find(|stem| taken.insert(stem.clone()))
        .unwrap_or_default()
}

fn refuse_clash<'a>(
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    outputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let mut written = HashMap::new();
    for output in outputs {
        // The shell may have sent stdout to a file, which several outputs can share.
        let path = if is_stdout(output) { Path::new("/dev/stdout") } else { output };
        match Identity::of(&destination(path)).and_then(|file| written.insert(file, output)) {
            Some(other) if !(is_stdout(output) && is_stdout(other)) => {
                return overwrites(output, "the output", other);
            }
            _ => {}
        }
    }
    for input in inputs.into_iter().take_while(|_| !written.is_empty()) {
        if let Some(output) = Identity::of(input).and_then(|file| written.get(&file)) {
            return overwrites(output, "the input", input);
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
        let mut paths = Paths { save: Some(dir.path().into()), ..Paths::default() };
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
}
