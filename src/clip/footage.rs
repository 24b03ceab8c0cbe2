//! Chooses the videos that a clip is cut from.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::analytics::Object;
use crate::base::error::{Context, Error, Result};
use crate::base::recording::MAX_REPEAT_MS;
use crate::store::videos::{self, Video};

/// The endings of what `replay` reads, and of images.
const NO_VIDEOS: [&str; 11] =
    ["txt", "csv", "json", "jsonl", "jpg", "jpeg", "png", "bmp", "tif", "tiff", "webp"];

/// Those that show `source` `within` a time: its recordings, as they are clean, or else the saved
/// ones. Unless it `may_reveal`, none shows what `blur` hid.
pub fn find(
    (store, path): (&Connection, &Path),
    source: &str,
    within: &Range<i64>,
    object: Option<&Object>,
    may_reveal: bool,
) -> Result<Vec<Video>> {
    let mut recordings = videos::recordings(store, &path.with_file_name(""), source, within)
        .context(path.display())?;
    let saved = videos::saved(store, source, within).context(path.display())?;
    let other = recordings.extract_if(.., |it| !is_video(&it.name)).last();
    if let Some((object, (name, offset_ms))) = object.and_then(|it| Some((it, it.place.as_ref()?)))
    {
        if let Some(own) = recordings.iter().find(|it| it.name == *name).cloned() {
            // Recordings without a clock may seem to be of the same time.
            let shared_ms =
                |it: &Video| it.end_ms.min(own.end_ms) - it.start_ms().max(own.start_ms());
            recordings.retain(|it| *it == own || shared_ms(it) <= MAX_REPEAT_MS);
        } else if let Some(results) =
            other.clone().filter(|_| recordings.is_empty() && is_video(name))
        {
            // Saved results name the video that they are of.
            let (path, marks) = (Some(name.into()), vec![(*offset_ms, object.first_ms())]);
            let path = path.filter(|it: &PathBuf| it.is_file());
            recordings.push(Video { name: name.clone(), path, marks, ..results });
        }
    }
    let is_usable = |it: &Video| it.path.is_some() && (may_reveal || !it.is_revealing);
    let is_whole = |all: &[Video]| !all.is_empty() && all.iter().all(is_usable);
    let choices = [&recordings, &saved];
    let chosen = (choices.iter().find(|it| is_whole(it)))
        .or_else(|| choices.iter().find(|it| it.iter().any(is_usable)));
    if let Some(chosen) = chosen {
        for lacking in chosen.iter().filter(|it| !is_usable(it)) {
            log::warn!("the clip lacks a part: {}", fault(lacking));
        }
        return Ok(chosen.iter().filter(|it| is_usable(it)).cloned().collect());
    }
    let cause = match (recordings.first().or(saved.first()), other) {
        (Some(video), _) => fault(video),
        (None, Some(other)) => format!("it was read from {}, which is no video", other.name),
        (None, None) => {
            "no recording of that time was played, and none was made with --save".into()
        }
    };
    Err(lacking(source, &cause))
}

pub fn lacking(source: &str, cause: &str) -> Error {
    Error::failure(format!("there is no video of `{source}`: {cause}"))
}

fn fault(Video { name, path, .. }: &Video) -> String {
    match path {
        None => format!("{name} has been moved, deleted or cut short"),
        Some(_) => {
            format!("{name} shows what `blur` hid; `clip --unblurred` cuts from it all the same")
        }
    }
}

fn is_video(name: &str) -> bool {
    let ending = Path::new(name).extension().unwrap_or_default();
    !NO_VIDEOS.iter().any(|other| ending.eq_ignore_ascii_case(other))
}
