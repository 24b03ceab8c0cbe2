//! What a local path holds: a stream, a stored video, or images in their order.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use image::ImageFormat;

use super::{jpeg, unread};

/// How far into a JPEG a second frame is looked for.
const SEARCHED: u64 = 16 << 20;

/// Whether `path` is anything but a pipe or a device, which can be read only once.
pub fn is_stored(path: &Path) -> bool {
    path.metadata().map_or(true, |metadata| metadata.is_file())
}

/// Whether `path` is a still picture that we read, whatever its extension.
pub fn is_image(path: &Path) -> bool {
    // A raw MJPEG video starts as a JPEG picture does.
    if !path.is_file() || has_extension(path, &["mjpeg", "mjpg"]) {
        return false;
    }
    image::guess_format(&head(path, 32)).is_ok_and(|format| format.reading_enabled())
        && !is_mjpeg(path)
}

pub fn is_mjpeg(path: &Path) -> bool {
    head(path, 3) == jpeg::START && jpeg::is_video(&head(path, SEARCHED))
}

pub fn head(path: &Path, len: u64) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(len).read_to_end(&mut head));
    head
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().unwrap_or_default();
    extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Whether the name of `path` says that it is a picture, which may be of a format that is not read.
pub fn is_named_as_image(path: &Path) -> bool {
    ImageFormat::from_path(path).is_ok() || unread::picture(Some(path), &[]).is_some()
}

/// Whether its contents say so.
pub fn holds_image(path: &Path) -> bool {
    is_image(path) || unread::picture(None, &head(path, 32)).is_some()
}

/// Sorts by name as a person would: numbers by their value, and letters without regard to case.
/// A folder's files stay together.
pub fn in_natural_order(files: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        folders.entry(file.with_file_name("")).or_default().push(file);
    }
    let name = |folder: &Path| folder.to_string_lossy().to_lowercase().replace('/', "\0");
    let mut folders = Vec::from_iter(folders.into_iter().map(|(it, files)| (name(&it), files)));
    folders.sort_by(|a, b| alphanumeric_sort::compare_str(&a.0, &b.0));
    folders.into_iter().flat_map(|(_, files)| in_order_of_stems(files)).collect()
}

fn in_order_of_stems(files: Vec<PathBuf>) -> Vec<PathBuf> {
    let stem = |file: &Path| file.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut named: Vec<_> = files.into_iter().map(|file| (stem(&file), file)).collect();
    // As times, 1.25 comes before 1.5. A name such as 1.10 shows that they are counters instead, or
    // times with a fixed number of decimals, which sort rightly as they are.
    let is_padded = |digits: &str| digits.len() > 1 && digits.ends_with('0');
    if !named.iter().any(|(name, _)| decimals(name).is_some_and(|at| is_padded(&name[at]))) {
        for (name, _) in &mut named {
            if let Some(at) = decimals(name) {
                name.replace_range(at.clone(), &format!("{:0<20}", &name[at]));
            }
        }
    }
    named.sort_by(|a, b| alphanumeric_sort::compare_str(&a.0, &b.0).then_with(|| a.1.cmp(&b.1)));
    named.into_iter().map(|(_, file)| file).collect()
}

/// Where the digits after the point are, in a name that has one point and a digit before it.
fn decimals(name: &str) -> Option<Range<usize>> {
    let (whole, rest) = name.split_once('.').filter(|(_, rest)| !rest.contains('.'))?;
    let (start, digits) = (whole.len() + 1, rest.bytes().take_while(u8::is_ascii_digit).count());
    (whole.ends_with(|last: char| last.is_ascii_digit()) && digits > 0)
        .then(|| start..start + digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_sorted_as_a_person_would() {
        let folders = [
            "1.jpg 2.png 9.jpg 10.jpg 24.jpg 100.jpg",
            "frame_1.jpg Frame_2.JPG frame_003.jpg FRAME_10.jpg frame_0011.jpg",
            "cam2_9.jpg cam2_10.jpg cam10_1.jpg",
            "9.jpg day2/1.jpg day2/2.jpg day2/x/1.jpg Day10/1.jpg",
            "a.jpg a(2).jpg a(10).jpg B.jpg c.jpg",
            "t9.9.jpg t10.0.jpg t10.033.jpg t10.1.jpg t10.25.jpg t10.5.jpg",
            "1700000000.050.png 1700000000.100.png 1700000001.000.png",
            "1.1.jpg 1.9.jpg 1.10.jpg 1.11.jpg 2.1.jpg",
            "2024.1.9.jpg 2024.1.11.jpg 2024.10.1.jpg",
            "99999999999999999999999.jpg 100000000000000000000000.jpg",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for folder in folders {
            let sorted: Vec<_> = folder.split(' ').map(PathBuf::from).collect();
            for _ in 0..10 {
                let mut files = sorted.clone();
                random.shuffle(&mut files);
                assert_eq!(in_natural_order(files), sorted);
            }
        }
    }

    #[test]
    fn any_names_have_one_order() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100 {
            let mut files = Vec::from_iter((0..60).map(|_| {
                let letters = (0..random.u8(1..6))
                    .map(|_| random.choice("0012aA-.图".chars().collect::<Vec<_>>()));
                PathBuf::from(letters.flatten().collect::<String>() + ".jpg")
            }));
            let sorted = in_natural_order(files.clone());
            random.shuffle(&mut files);
            assert_eq!(in_natural_order(files), sorted);
        }
    }
}
