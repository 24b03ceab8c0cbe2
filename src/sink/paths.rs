//! Names the output files, and keeps them off the inputs and off each other.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use image::ImageFormat;

use crate::config::Config;
use crate::error::{Context, Error, Result};

/// Refuses any of the config's outputs or `others` that is, by any spelling or link, one of
/// `inputs` (files, or folders of images) or another output, or that cannot be written.
/// It creates and changes nothing.
pub fn check_paths(config: &Config, inputs: &[&Path], others: &[&Path]) -> Result<()> {
    if [&config.jsonl, &config.mot].iter().all(|path| path.as_deref().is_some_and(is_stdout)) {
        return Err(Error::usage("jsonl and mot cannot both go to stdout"));
    }
    let outputs: Vec<&Path> = outputs(config).chain(others.iter().copied()).collect();
    for (index, output) in outputs.iter().enumerate() {
        refuse_clash(output, inputs, &outputs[..index])?;
    }
    outputs.into_iter().filter(|output| !is_stdout(output)).try_for_each(|output| {
        let may_be_folder =
            [&config.save, &config.mot].iter().any(|path| path.as_deref() == Some(output));
        check_writable(output, may_be_folder).with_context(|| cannot_write(output))
    })
}

/// As [`check_paths`], for a name that was made up inside the output folder `folder`.
pub(super) fn check_derived(path: &Path, folder: &Path, config: &Config) -> Result<()> {
    let sources = config.sources.iter().map(|source| Path::new(&source.uri));
    let labels = config.models.iter().map(|model| &model.labels).chain([&config.labels]);
    let inputs: Vec<&Path> = sources.chain(labels.filter_map(Option::as_deref)).collect();
    let others: Vec<&Path> = outputs(config).filter(|&output| output != folder).collect();
    refuse_clash(path, &inputs, &others)
}

fn outputs(config: &Config) -> impl Iterator<Item = &Path> {
    [&config.jsonl, &config.save, &config.mot, &config.summary, &config.trace]
        .into_iter()
        .filter_map(Option::as_deref)
}

pub(super) fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

pub(super) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Whether `path` is a folder or is written as one, with a slash at its end.
pub(super) fn names_folder(path: &Path) -> bool {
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

pub(super) fn refuse_clash(output: &Path, inputs: &[&Path], outputs: &[&Path]) -> Result<()> {
    let Some(target) = Identity::of(output) else { return Ok(()) };
    let is_target = |path: &Path| Identity::of(path).as_ref() == Some(&target);
    let holds_target = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut images = entries.map(|entry| entry.path());
        output.is_file()
            && images.any(|path| ImageFormat::from_path(&path).is_ok() && is_target(&path))
    };
    let input = inputs.iter().find(|input| is_target(input) || holds_target(input));
    let (role, other) = match (input, outputs.iter().find(|other| is_target(other))) {
        (Some(input), _) => ("input", input),
        (None, Some(other)) => ("output", other),
        (None, None) => return Ok(()),
    };
    Err(Error::usage(format!(
        "writing {} would overwrite the {role} {}; choose another path",
        output.display(),
        other.display()
    )))
}

/// What a path leads to, whatever its spelling.
#[derive(PartialEq)]
enum Identity {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

impl Identity {
    /// `None` for stdout, pipes and devices, which hold nothing to overwrite.
    fn of(path: &Path) -> Option<Self> {
        if is_stdout(path) {
            return None;
        }
        match fs::metadata(path).or_else(|_| fs::metadata(resolve(path))) {
            Ok(found) if found.is_file() || found.is_dir() => {
                Some(Self::Existing { device: found.dev(), inode: found.ino() })
            }
            Ok(_) => None,
            Err(_) => Some(Self::New(resolve(path))),
        }
    }
}

/// Where `path` would be created: absolute, with links followed, also those that dangle.
fn resolve(path: &Path) -> PathBuf {
    fn walk(at: &mut PathBuf, path: &Path, links_left: &mut u32) {
        for part in path.components() {
            if part == Component::ParentDir {
                at.pop();
                continue;
            }
            at.push(part);
            if let Some(target) = fs::read_link(&at).ok().filter(|_| *links_left > 0) {
                *links_left -= 1;
                at.pop();
                walk(at, &target, links_left);
            }
        }
    }
    let mut at = std::env::current_dir().unwrap_or_default();
    // The kernel gives up on a loop of links at the same number.
    walk(&mut at, path, &mut 40);
    at
}

fn check_writable(path: &Path, may_be_folder: bool) -> std::io::Result<()> {
    if path.is_file() {
        return File::options().write(true).open(path).map(drop);
    }
    if names_folder(path) && !may_be_folder {
        return Err(std::io::ErrorKind::IsADirectory.into());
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
    tempfile::tempfile_in(folder).map(drop).map_err(|error| error.kind().into())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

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
            assert!(refuse_clash(&at(name), &[&at("in.mp4")], &[]).is_err(), "{name}");
        }
        for name in ["new", "./new", "here/new", "dangling"] {
            assert!(refuse_clash(&at(name), &[], &[&at("new")]).is_err(), "{name}");
        }
        for name in ["other", "sub/in.mp4", "sub/new", "loop"] {
            refuse_clash(&at(name), &[&at("in.mp4")], &[&at("new")]).unwrap();
        }
    }

    #[test]
    fn an_input_folder_guards_its_images_only() {
        let dir = tempfile::tempdir().unwrap();
        let [image, results] = ["a.JPG", "results.jsonl"].map(|name| dir.path().join(name));
        fs::write(&image, "").unwrap();
        fs::write(&results, "").unwrap();
        assert!(refuse_clash(dir.path(), &[dir.path()], &[]).is_err());
        assert!(refuse_clash(&image, &[dir.path()], &[]).is_err());
        refuse_clash(&results, &[dir.path()], &[]).unwrap();
    }

    #[test]
    fn a_name_stays_inside_its_folder() {
        assert_eq!(file_name("../a b/é%\n"), "..%2Fa b%2Fé%25%0A");
        assert_eq!(file_name(".."), "%2E%2E");
    }
}
