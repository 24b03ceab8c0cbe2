//! Names the files that one source's results go to.

use std::path::{Path, PathBuf};

use image::ImageFormat;

use super::claim::Claim;
use super::names::{is_stdout, names_folder};
use crate::base::error::{Error, Result};
use crate::config::address::StreamUrl;

/// A source, as far as files go.
pub struct SourceFiles<'a> {
    pub name: &'a str,
    /// Every file that it reads, and its folder if it is one.
    pub reads: Vec<PathBuf>,
    /// Its path, if it is an image or a folder of them.
    pub images: Option<&'a Path>,
}

/// Where one source's own outputs go.
#[derive(Debug, Default)]
pub struct Targets {
    /// Its name as a file's, which no other source of the run has.
    pub stem: String,
    /// Its path as results spell it, if it is an image or a folder of them.
    pub images: Option<PathBuf>,
    pub mot: Option<PathBuf>,
    pub save: Option<SaveTarget>,
    pub stream: Option<StreamUrl>,
    /// The run goes on from earlier ones, as it is live or resumes. What they wrote is kept.
    pub is_ongoing: bool,
    /// Whoever holds these keeps other runs from those files.
    pub claims: Vec<Claim>,
}

/// Where one source's annotated frames go.
#[derive(Debug, Clone)]
pub enum SaveTarget {
    Video(PathBuf),
    Image(PathBuf),
    /// Each image keeps its path below the folder `from`, and so its format.
    Folder {
        to: PathBuf,
        from: PathBuf,
    },
}

impl Targets {
    /// `stem` names the source's files in a folder. The run's only source is `alone`.
    pub(super) fn new(
        [mot, save]: [Option<&Path>; 2],
        source: &SourceFiles,
        stem: &str,
        alone: bool,
    ) -> Result<Self> {
        let mot = mot.map(|path| match alone && !names_folder(path) {
            true => Ok(path.to_owned()),
            false => {
                folder(path, "with several sources, mot").map(|_| path.join(format!("{stem}.txt")))
            }
        });
        let save = save.map(|path| match alone && names_file(path) {
            true => SaveTarget::file(path, source.images),
            false => folder(path, "here, save")
                .map(|()| SaveTarget::inside(path, stem, source.images, alone)),
        });
        let (mot, save) = (mot.transpose()?, save.transpose()?);
        let images = source.images.map(|path| path.to_string_lossy().into_owned().into());
        Ok(Self { stem: stem.to_owned(), images, mot, save, ..Self::default() })
    }
}

fn names_file(path: &Path) -> bool {
    (path.exists() || path.extension().is_some() || is_stdout(path)) && !names_folder(path)
}

pub(super) fn folder(path: &Path, subject: &str) -> Result<()> {
    if is_stdout(path) || path.is_file() {
        return Err(Error::usage(format!("{}: {subject} must be a folder", path.display())));
    }
    Ok(())
}

impl SaveTarget {
    fn file(path: &Path, images: Option<&Path>) -> Result<Self> {
        let is_video = match path.extension() {
            Some(found) => {
                ["mp4", "m4v", "mov"].iter().any(|known| found.eq_ignore_ascii_case(known))
            }
            None => !is_stdout(path),
        };
        let expected = match images {
            _ if is_video => return Ok(Self::Video(path.to_owned())),
            Some(input) if input.is_dir() => "a folder or an .mp4 file",
            Some(_) if is_image(path) => return Ok(Self::Image(path.to_owned())),
            Some(_) => "a folder, or a .jpg or .png file",
            None => "an .mp4 file or a folder",
        };
        Err(Error::usage(format!("{}: for this source, save must be {expected}", path.display())))
    }

    fn inside(folder: &Path, stem: &str, images: Option<&Path>, alone: bool) -> Self {
        match images {
            None => Self::Video(folder.join(format!("{stem}.mp4"))),
            Some(input) if input.is_dir() => {
                let to = if alone { folder.to_owned() } else { folder.join(stem) };
                Self::Folder { to, from: input.to_string_lossy().into_owned().into() }
            }
            Some(input) => {
                let extension = input.extension().unwrap_or("jpg".as_ref());
                Self::Image(writable(folder.join(stem).with_added_extension(extension)))
            }
        }
    }

    pub fn path(&self) -> &Path {
        let (Self::Video(path) | Self::Image(path) | Self::Folder { to: path, .. }) = self;
        path
    }

    /// The file that the frames of `input` go to.
    pub fn file_for(&self, input: &Path) -> PathBuf {
        match self {
            Self::Folder { to, from } => {
                let name = Path::new(input.file_name().unwrap_or("image".as_ref()));
                writable(to.join(input.strip_prefix(from).unwrap_or(name)))
            }
            _ => self.path().to_owned(),
        }
    }
}

fn is_image(path: &Path) -> bool {
    ImageFormat::from_path(path).is_ok_and(|format| format.writing_enabled())
}

/// `path`, with `.jpg` added unless it names a format that can be written.
fn writable(path: PathBuf) -> PathBuf {
    if is_image(&path) { path } else { path.with_added_extension("jpg") }
}
