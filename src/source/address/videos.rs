//! What a folder holds, and whether its videos or its images are read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};
use walkdir::WalkDir;

use super::local::{self, has_extension};
use crate::base::error::{Error, Result};

const EXTENSIONS: &[&str] = &[
    "264", "265", "3gp", "asf", "avi", "dav", "flv", "h264", "h265", "hevc", "m2ts", "m4v",
    "mjpeg", "mjpg", "mkv", "mov", "mp4", "mpeg", "mpg", "mts", "mxf", "ogv", "ts", "vob", "webm",
    "wmv",
];
/// Those of the small twins that action cameras make of their videos. Only `files` picks them.
const PROXIES: &[&str] = &["lrv", "lrf"];
/// A snapshot's name has at least the date and the hour of its clip's.
const SHARED_DIGITS: usize = 10;
/// More images than this for each video are its frames, not its snapshots.
const MOST_SNAPSHOTS: usize = 10;

/// A folder of videos.
#[derive(Clone)]
pub struct Videos {
    pub folder: PathBuf,
    /// From its subfolders too, in order of name.
    pub files: Arc<[PathBuf]>,
    /// Why some of its subfolders or links could not be read.
    pub faults: Vec<String>,
}

/// The key `files`, for paths below a folder. A pattern without a `/` is for names at any depth.
pub fn matcher(pattern: &str) -> Result<GlobMatcher> {
    let anywhere = if pattern.contains('/') { "" } else { "**/" };
    let whole = format!("{anywhere}{}", pattern.strip_prefix("./").unwrap_or(pattern));
    let glob = GlobBuilder::new(&whole).literal_separator(true).build();
    glob.map(|glob| glob.compile_matcher()).map_err(|error| {
        Error::usage(format!(
            "files: `{pattern}` is no pattern such as '**/front/*.mp4': {}",
            error.kind()
        ))
    })
}

/// The videos and images of a folder and its subfolders. Hidden ones are left out.
pub struct FolderContents {
    folder: PathBuf,
    videos: Vec<PathBuf>,
    images: Vec<PathBuf>,
    faults: Vec<String>,
}

impl FolderContents {
    /// Only those that fit `pattern`, and no images in the folders that are `written`.
    pub fn new(folder: &Path, pattern: Option<&str>, written: &[&Path]) -> Result<Self> {
        let matcher = pattern.map(matcher).transpose()?;
        let (mut files, mut faults) = (Vec::new(), Vec::new());
        let entries = WalkDir::new(folder).min_depth(1).follow_links(true).into_iter();
        for entry in entries.filter_entry(|entry| !entry.is_hidden()) {
            match entry {
                Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
                Ok(_) => {}
                Err(error) => faults.push(error.to_string()),
            }
        }
        if let Some(matcher) = matcher {
            files.retain(|file| matcher.is_match(file.strip_prefix(folder).unwrap_or(file)));
        }
        let takes_proxies = pattern.is_some_and(|it| has_extension(it.as_ref(), PROXIES));
        let (videos, mut images): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| {
            has_extension(file, EXTENSIONS) || takes_proxies && has_extension(file, PROXIES)
        });
        let below = |output: &&Path| {
            let (output, real) = (output.canonicalize().ok()?, folder.canonicalize().ok()?);
            Some(folder.join(output.strip_prefix(&real).ok().filter(|_| output != real)?))
        };
        let written = Vec::from_iter(written.iter().filter(|it| it.is_dir()).filter_map(below));
        // A recorder's subfolders may have any number of other files, which are not opened.
        let is_opened = |file: &Path| videos.is_empty() || file.parent() == Some(folder);
        images.retain(|file| {
            !written.iter().any(|output| file.starts_with(output))
                && (local::is_named_as_image(file) || is_opened(file) && local::holds_image(file))
        });
        Ok(Self { folder: folder.to_owned(), videos, images, faults })
    }

    /// Its videos, or else its images in order.
    pub fn choose(self, is_tracking: bool) -> (Option<Videos>, Vec<PathBuf>) {
        let (is_videos, is_mixed) =
            (self.is_of_videos(is_tracking), self.other_images().count() > 1);
        let Self { folder, videos, images, faults } = self;
        if let Some((video, image)) = videos.first().zip(images.first()) {
            let (read, left) = if is_videos { ("videos", image) } else { ("images", video) };
            log::log!(
                if is_mixed { log::Level::Warn } else { log::Level::Info },
                "{} has videos ({}) and images ({}); the {read} are read, and a source with \
                 `files = \"*.{}\"` reads the others",
                folder.display(),
                videos.len(),
                images.len(),
                left.extension().unwrap_or_default().display()
            );
        }
        if !is_videos {
            faults
                .iter()
                .for_each(|fault| log::warn!("{}: passed over: {fault}", folder.display()));
            return (None, local::in_natural_order(images));
        }
        let mut named = Vec::from_iter(videos.into_iter().map(|file| {
            (file.with_extension("").to_string_lossy().to_lowercase().replace('/', "\0"), file)
        }));
        named.sort_by(|a, b| alphanumeric_sort::compare_str(&a.0, &b.0).then(a.1.cmp(&b.1)));
        let files = named.into_iter().map(|(_, file)| file).collect();
        (Some(Videos { folder, files, faults }), Vec::new())
    }

    /// Recorders keep pictures beside their clips, and a folder of images may have a video in it.
    fn is_of_videos(&self, is_tracking: bool) -> bool {
        let is_at_the_top = |image: &&PathBuf| image.parent() == Some(&self.folder);
        let at_the_top = self.other_images().filter(is_at_the_top).count();
        match self.videos.len() {
            0 => false,
            1 => at_the_top == 0 && (is_tracking || self.other_images().count() <= 1),
            // Nothing can be followed from one snapshot to the next.
            _ => is_tracking || at_the_top <= 1,
        }
    }

    /// Those that are neither a video's thumbnail nor its snapshot.
    fn other_images(&self) -> impl Iterator<Item = &PathBuf> {
        let times = |file: &Path| {
            let name = file.file_stem().unwrap_or_default().as_encoded_bytes();
            let digits = Vec::from_iter(name.iter().copied().filter(u8::is_ascii_digit));
            let is_time =
                |digits: &&[u8]| matches!(digits, [b'2', b'0', ..] | [b'1', b'5'..=b'9', ..]);
            Vec::from_iter(digits.windows(SHARED_DIGITS).filter(is_time).map(<[u8]>::to_vec))
        };
        let videos = self.videos.iter().filter(|_| !self.images.is_empty());
        let stems: HashSet<_> = videos.clone().map(|file| file.with_extension("")).collect();
        let are_few = self.images.len() <= MOST_SNAPSHOTS * self.videos.len();
        let of_videos: HashSet<_> = videos.filter(|_| are_few).flat_map(|it| times(it)).collect();
        self.images.iter().filter(move |image| {
            !stems.contains(&image.with_extension(""))
                && !times(image).iter().any(|time| of_videos.contains(time))
        })
    }
}
