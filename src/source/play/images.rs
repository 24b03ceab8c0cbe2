//! One image, or a folder of them in natural order. Several are decoded at once, ahead of the model.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use crate::base::error::{Context, Error, Result};
use crate::base::geometry::Size;
use crate::base::pool::Lease;
use crate::frame::layout::{Layout, check_size};
use crate::source::Outlet;
use crate::source::decode::hints;
use crate::source::decode::pixels::{Decoded, Stamp};
use crate::source::decode::timeline::DEFAULT_STEP_MS;
use crate::source::plan::Plan;
use crate::telemetry::SourceState;

/// Each loader holds a decoded picture, of up to 200 MB.
const MAX_LOADERS: usize = 8;

/// Whether `path` is a still picture that we read, whatever its extension.
pub fn is_image(path: &Path) -> bool {
    // A raw MJPEG video starts as a JPEG picture does.
    if !path.is_file() || has_extension(path, &["mjpeg", "mjpg"]) {
        return false;
    }
    let mut head = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(32).read_to_end(&mut head));
    image::guess_format(&head).is_ok_and(|format| format.reading_enabled())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().unwrap_or_default();
    extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// The files that are, or claim to be, pictures. Hidden files are left out.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(Error::failure)? {
        let entry = entry.map_err(Error::failure)?;
        let path = entry.path();
        let claims =
            ImageFormat::from_path(&path).is_ok() || has_extension(&path, &["heic", "heif"]);
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden && path.is_file() && (claims || is_image(&path)) {
            files.push(path);
        }
    }
    if files.is_empty() {
        return Err(Error::failure("the folder has no JPEG, PNG, BMP, TIFF or WebP images"));
    }
    Ok(in_natural_order(files))
}

/// Sorts by name as a person would: numbers by their value, and letters without regard to case.
fn in_natural_order(files: Vec<PathBuf>) -> Vec<PathBuf> {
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

fn load(path: &Path) -> Result<Decoded> {
    let file = BufReader::new(File::open(path).map_err(Error::failure)?);
    read(file, ImageFormat::from_path(path).ok())
}

/// The picture that a file with these bytes would give.
pub fn decode(bytes: &[u8]) -> Result<Decoded> {
    read(Cursor::new(bytes), None)
}

/// The content decides the format; `claimed` only words the error if it is none that we know.
fn read(mut bytes: impl BufRead + Seek, claimed: Option<ImageFormat>) -> Result<Decoded> {
    let mut reader = ImageReader::new(&mut bytes);
    claimed.into_iter().for_each(|format| reader.set_format(format));
    let reader = reader.with_guessed_format().map_err(Error::failure)?;
    let is_jpeg = reader.format() == Some(ImageFormat::Jpeg);
    let mut decoder = reader.into_decoder().map_err(Error::failure)?;
    let size = Size::new(decoder.dimensions().0, decoder.dimensions().1);
    check_size(size)?;
    let exif = decoder.orientation().map_or(1, |orientation| orientation.to_exif());
    let rgb = DynamicImage::from_decoder(decoder).map_err(Error::failure)?.into_rgb8();
    let layout = Layout { orientation: hints::orientation(exif), ..Layout::rgb(size) };
    let mut buffer = gst::Buffer::from_slice(rgb.into_raw());
    if is_jpeg && is_cut_jpeg(bytes) {
        buffer.make_mut().set_flags(gst::BufferFlags::CORRUPTED);
    }
    Decoded::new(buffer, layout)
}

/// The decoder fills the missing part of a JPEG with grey, and does not say so. An end marker may
/// belong to a thumbnail, and other data may follow the true one, so this looks for one that comes
/// after the main picture's scan.
fn is_cut_jpeg(mut file: impl Read + Seek) -> bool {
    let mut bytes = Vec::new();
    let _ = file.rewind().and_then(|()| file.read_to_end(&mut bytes));
    let mut at = 2;
    while let Some(&[0xff, marker, high, low]) = bytes.get(at..at + 4) {
        if marker == 0xda {
            return !bytes[at..].windows(2).rev().any(|pair| pair == [0xff, 0xd9]);
        }
        at += 2 + usize::from(u16::from_be_bytes([high, low]));
    }
    false
}

pub fn run(path: &Path, plan: &Plan, outlet: &Outlet) -> Result<()> {
    let files = if path.is_dir() { list(path)? } else { vec![path.to_owned()] };
    outlet.stats.status().expected_frames = plan.expected_frames(Some(files.len() as u64));
    let mut delivery = Delivery { plan, outlet, in_folder: path.is_dir(), sent: 0 };
    while delivery.pass(&files)? && plan.repeat {}
    Ok(())
}

struct Delivery<'a> {
    plan: &'a Plan,
    outlet: &'a Outlet,
    in_folder: bool,
    sent: u64,
}

impl Delivery<'_> {
    /// Goes through the files once, and says whether more frames are wanted.
    fn pass(&mut self, files: &[PathBuf]) -> Result<bool> {
        if self.plan.serial {
            return self.deliver(files, |index| load(&files[index]));
        }
        let count = self.plan.threads.min(MAX_LOADERS).min(files.len());
        std::thread::scope(|scope| {
            let mut loaders = Vec::new();
            for first in 0..count {
                let (sender, loaded) = crossbeam_channel::bounded(0);
                let mut share = files.iter().skip(first).step_by(count);
                let work = move || share.try_for_each(|file| sender.send(load(file)).ok());
                let loader = std::thread::Builder::new().name("images".to_owned());
                loader.spawn_scoped(scope, work).context("cannot start a thread")?;
                loaders.push(loaded);
            }
            self.deliver(files, |index| loaders[index % count].recv().map_err(Error::failure)?)
        })
    }

    fn deliver(
        &mut self,
        files: &[PathBuf],
        next: impl Fn(usize) -> Result<Decoded>,
    ) -> Result<bool> {
        let before = self.sent;
        for (index, file) in files.iter().enumerate() {
            let Some(slot) = self.outlet.pool.take(&self.outlet.stop) else { return Ok(false) };
            match next(index) {
                Ok(picture) => {
                    if !self.send(picture, file, slot)? {
                        return Ok(false);
                    }
                }
                Err(error) if self.in_folder => {
                    self.outlet.stats.damaged.fetch_add(1, Relaxed);
                    log::warn!("{}: skipped: {error}", file.display());
                }
                Err(error) => return Err(error),
            }
        }
        if self.sent == before {
            return Err(Error::failure("none of its images can be read"));
        }
        Ok(true)
    }

    /// Says whether more frames are wanted.
    fn send(&mut self, picture: Decoded, file: &Path, slot: Lease) -> Result<bool> {
        let frame = self.sent;
        if frame == 0 {
            self.outlet.stats.status().state = SourceState::Running;
        }
        if picture.is_damaged() {
            self.outlet.stats.damaged.fetch_add(1, Relaxed);
            log::warn!("{}: the file is truncated; part of the picture is missing", file.display());
        }
        self.sent += 1;
        self.outlet.stats.decoded.fetch_add(1, Relaxed);
        let pts_ms = frame as f64 * self.plan.wish.fps.map_or(DEFAULT_STEP_MS, |fps| 1000.0 / fps);
        let stamp = Stamp { frame, epoch: 0, pts_ms, time: None, decoded: Instant::now() };
        let mut staged = picture.stage(slot, stamp, self.outlet)?;
        staged.meta.file = Some(file.display().to_string());
        Ok(self.outlet.intake.frame(staged) && Some(self.sent) != self.plan.max_frames)
    }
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
