//! Action cameras cut a recording into chapters, and keep a small twin of each.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// The number of the recording that `file` is a chapter of, and the chapter's, where the name has
/// the chapter first: GoPro's `GOPR0155`, `GP010155` and `GX020155`, and Yi's `YDXJ0155`, `YN010155`.
pub fn of(file: &Path) -> Option<(u32, u32)> {
    let stem = file.file_stem()?.to_str()?.to_ascii_uppercase();
    let digits =
        |text: &str| text.bytes().all(|it| it.is_ascii_digit()).then(|| text.parse().ok())?;
    let (start, recording) = stem.split_at_checked(4).filter(|_| stem.len() == 8)?;
    let chapter = match start.split_at_checked(2)? {
        ("GO", "PR") | ("YD", "XJ") => 0,
        ("GP" | "GH" | "GX" | "GL" | "GS" | "YN", chapter) => digits(chapter)?,
        _ => return None,
    };
    Some((digits(recording)?, chapter))
}

/// Whether `next` is the chapter after `file`; `None` unless both are chapters.
pub fn follows(file: &Path, next: &Path) -> Option<bool> {
    let ((recording, chapter), after) = (of(file)?, of(next)?);
    Some(file.parent() == next.parent() && after == (recording, chapter + 1))
}

/// `files`, which are in order of name, with chapters in the order of recording and without twins.
pub fn in_order(files: &[PathBuf]) -> Vec<&Path> {
    let all: HashSet<_> = files.iter().filter_map(|it| Some((it.parent(), key(it)?.0))).collect();
    let is_twin = |file: &Path| {
        key(file).is_some_and(|(_, of)| of.is_some_and(|of| all.contains(&(file.parent(), of))))
    };
    let mut files = Vec::from_iter(files.iter().map(PathBuf::as_path).filter(|it| !is_twin(it)));
    let are_chapters =
        |a: &&Path, b: &&Path| a.parent() == b.parent() && of(a).is_some() && of(b).is_some();
    files.chunk_by_mut(are_chapters).for_each(|chapters| chapters.sort_by_key(|it| of(it)));
    files
}

/// A file's stem, and that of the video whose twin it would be: Insta360's `LRV_…_11_001` is of
/// `VID_…_00_001`, and Yi's `…_thm` of `…`.
fn key(file: &Path) -> Option<(&str, Option<&str>)> {
    let stem = file.file_stem()?.to_str()?;
    let time = |kind| stem.strip_prefix(kind)?.get(.."20260302_080000".len());
    let original = time("LRV_").or(stem.strip_suffix("_thm")).or(stem.strip_suffix("_THM"));
    Some((time("VID_").unwrap_or(stem), original))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chapters_are_in_the_order_of_recording_and_twins_are_left_out() {
        for (listed, expected) in [
            ("GH010156 GX010155 GX020155 a/GX010001", "GX010155 GX020155 GH010156 a/GX010001"),
            ("GOPR0155 GOPR0156 GP010155 GP020155 end", "GOPR0155 GP010155 GP020155 GOPR0156 end"),
            ("YDXJ0001 YDXJ0001_thm YDXJ0002 YN010001", "YDXJ0001 YN010001 YDXJ0002"),
            ("DJI_0001_001 DJI_0001_002 DJI_0002", "DJI_0001_001 DJI_0001_002 DJI_0002"),
            (
                "LRV_20260302_080000_11_001 LRV_20260302_090000_11_002 VID_20260302_080000_00_001",
                "LRV_20260302_090000_11_002 VID_20260302_080000_00_001",
            ),
        ] {
            let paths = |names: &str| {
                Vec::from_iter(names.split(' ').map(|it| PathBuf::from(format!("{it}.MP4"))))
            };
            assert_eq!(in_order(&paths(listed)), paths(expected));
        }
    }
}
