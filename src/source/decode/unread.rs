//! Names the formats that are not read, so that nobody takes such a file for a damaged one.

use std::path::Path;

use crate::base::error::Error;

/// Most are TIFF files, of which a decoder would give the thumbnail.
const CAMERA_RAW: &[&str] =
    &["arw", "cr2", "cr3", "dng", "nef", "nrw", "orf", "pef", "raf", "rw2", "srw"];

/// The picture format, which starts with `head`, that neither we nor GStreamer can read.
fn picture_by_content(head: &[u8]) -> Option<&'static str> {
    let brands = head.get(8..head.len().min(32)).unwrap_or_default();
    let has = |brand: &[u8]| brands.chunks(4).any(|found| found == brand);
    match head {
        [0xff, 0x0a, ..] | [0, 0, 0, 12, b'J', b'X', b'L', b' ', ..] => Some("JPEG XL"),
        [b'I', b'I', 0xbc, 1, ..] => Some("JPEG XR"),
        [b'I', b'I', b'R', b'O', ..] | [b'I', b'I', b'U', 0, ..] => Some("camera RAW"),
        _ if head.starts_with(b"FUJIFILM") => Some("camera RAW"),
        [b'8', b'B', b'P', b'S', ..] => Some("Photoshop"),
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => match brands.get(..4)? {
            b"crx " => Some("camera RAW"),
            b"avif" | b"avis" => Some("AVIF"),
            b"mif1" | b"msf1" if has(b"avif") => Some("AVIF"),
            b"mif1" | b"msf1" | [b'h', b'e', b'i' | b'v', _] => Some("HEIC (HEIF)"),
            _ => None,
        },
        _ => None,
    }
}

fn picture_by_name(path: &Path) -> Option<&'static str> {
    Some(match &*path.extension()?.to_str()?.to_ascii_lowercase() {
        "avif" => "AVIF",
        "heic" | "heif" | "hif" => "HEIC (HEIF)",
        "jxl" => "JPEG XL",
        "jxr" => "JPEG XR",
        "jp2" | "j2k" | "jpx" => "JPEG 2000",
        "psd" => "Photoshop",
        raw if CAMERA_RAW.contains(&raw) => "camera RAW",
        _ => return None,
    })
}

/// Why the picture that starts with `head` is not read, if it is of such a format. Its `path`
/// counts only where the content does not tell.
pub fn picture(path: Option<&Path>, head: &[u8]) -> Option<Error> {
    let content = image::guess_format(head).ok().filter(|format| format.reading_enabled());
    let claimed = path.and_then(picture_by_name).filter(|&name| {
        content.is_none_or(|content| name == "camera RAW" && content == image::ImageFormat::Tiff)
    });
    let format = picture_by_content(head).or(claimed)?;
    Some(Error::failure(format!("{format} pictures are not read; convert it to JPEG or PNG")))
}
