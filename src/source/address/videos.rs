//! The recordings in a folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use super::local::{self, has_extension};

const EXTENSIONS: &[&str] = &[
    "264", "265", "3gp", "asf", "avi", "dav", "flv", "h264", "h265", "hevc", "m2ts", "m4v",
    "mjpeg", "mjpg", "mkv", "mov", "mp4", "mpeg", "mpg", "mts", "mxf", "ogv", "ts", "vob", "webm",
    "wmv",
];

/// A folder of videos.
#[derive(Clone)]
pub struct Videos {
    pub folder: PathBuf,
    /// From its subfolders too, in order of name.
    pub files: Arc<[PathBuf]>,
    /// Why some of its subfolders or links could not be read.
    pub faults: Vec<String>,
}

impl Videos {
    /// `None` for a folder of images. Recorders keep a thumbnail of each video, and a folder of
    /// images may have a video in it, so where there are both, their numbers decide.
    pub fn find(folder: &Path) -> Option<Self> {
        let (mut files, mut faults) = (Vec::new(), Vec::new());
        let entries = WalkDir::new(folder).min_depth(1).follow_links(true).into_iter();
        for entry in entries.filter_entry(|entry| !entry.is_hidden()) {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    files
                        .extend(Some(entry.into_path()).filter(|it| has_extension(it, EXTENSIONS)));
                }
                Ok(_) => {}
                Err(error) => faults.push(error.to_string()),
            }
        }
        if files.is_empty() {
            return None;
        }
        let pictures = local::list(folder).unwrap_or_default();
        let (videos, images) = (files.len(), pictures.len());
        if images > 0 {
            // Thumbnails and one stray picture do not make a folder of images.
            let stems: HashSet<_> = files.iter().map(|file| file.with_extension("")).collect();
            let others = pictures.iter().filter(|image| !stems.contains(&image.with_extension("")));
            let is_videos = videos >= 2 && others.count() <= 1;
            let (folder, read) = (folder.display(), if is_videos { "videos" } else { "images" });
            log::info!("{folder} has videos ({videos}) and images ({images}); the {read} are read");
            is_videos.then_some(())?;
        }
        let mut named = Vec::from_iter(files.into_iter().map(|file| {
            (file.with_extension("").to_string_lossy().to_lowercase().replace('/', "\0"), file)
        }));
        named.sort_by(|a, b| alphanumeric_sort::compare_str(&a.0, &b.0).then(a.1.cmp(&b.1)));
        let files = named.into_iter().map(|(_, file)| file).collect();
        Some(Self { folder: folder.to_owned(), files, faults })
    }
}
