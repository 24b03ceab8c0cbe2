//! What a video file's own structure tells that GStreamer's demuxers keep to themselves: whether
//! the file was cut short, whether an MP4 is to be shown mirrored, and which of its durations would
//! mislead them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::base::geometry::Orientation;
use crate::source::address::jpeg;

const TS_PACKET: u64 = 188;

/// How much of a file's start holds the headers that are searched.
pub const HEAD: usize = 1 << 17;

/// The identifier of an ASF file's properties.
const ASF_PROPERTIES: &[u8] = b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11\x8e\xe4\x00\xc0\x0c\x20\x53\x65";

/// A fragmented recording has a few boxes a second; this bounds the time spent on a long one.
const MAX_BOXES: usize = 200_000;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Facts {
    /// It is read from its start, unlike a stream that is joined.
    pub is_file: bool,
    /// It is shorter than it says.
    pub truncated: bool,
    /// An MP4 without the `moov` box, in which nothing can be found.
    pub lacks_index: bool,
    /// A seek finds the first frame exactly.
    pub rewinds: bool,
    pub orientation: Option<Orientation>,
    pub patches: [Option<Patch>; 3],
}

/// Four bytes to read in place of the file's own at that offset.
type Patch = (u64, [u8; 4]);

/// Fills a slice from an offset in a file, and says whether there was that much.
type Bytes<'a> = &'a dyn Fn(u64, &mut [u8]) -> bool;

pub fn examine(file: &File, len: u64) -> Facts {
    examine_bytes(&|at, into| file.read_exact_at(into, at).is_ok(), len)
}

pub fn is_mp4(head: &[u8]) -> bool {
    matches!(head.get(4..8), Some(b"ftyp" | b"moov" | b"mdat" | b"wide"))
}

pub fn examine_bytes(file: Bytes, len: u64) -> Facts {
    let Some(head) = read::<12>(file, 0) else { return Facts::default() };
    let indexed = |end: Option<u64>| Facts {
        truncated: end.is_some_and(|end| end > len),
        rewinds: end.is_some_and(|end| end <= len),
        ..Facts::default()
    };
    let cut = |is_cut: fn(Bytes, &[u8], u64) -> Option<bool>| {
        let mut head = vec![0; len.min(HEAD as u64) as usize];
        let truncated = file(0, &mut head) && is_cut(file, &head, len) == Some(true);
        Facts { truncated, ..Facts::default() }
    };
    match (&head[..4], &head[4..8]) {
        _ if is_mp4(&head) => mp4(file, len),
        (b"FLV\x01", _) => cut(is_cut_flv),
        (b"\x30\x26\xb2\x75", _) => cut(is_cut_asf),
        _ if head.starts_with(&jpeg::START) => cut(is_cut_mjpeg),
        (b"RIFF", &[a, b, c, d]) => {
            let size = Some(u32::from_le_bytes([a, b, c, d])).filter(|&size| size != u32::MAX);
            indexed(size.map(|size| u64::from(size) + 8))
        }
        (b"\x1a\x45\xdf\xa3", _) => {
            indexed(matroska_end(file, 0).and_then(|header| matroska_end(file, header)))
        }
        _ => {
            let is_ts = (0..3).all(|packet| read(file, packet * TS_PACKET) == Some([0x47]));
            Facts { truncated: is_ts && !len.is_multiple_of(TS_PACKET), ..Facts::default() }
        }
    }
}

fn read<const N: usize>(file: Bytes, at: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file(at, &mut bytes).then_some(bytes)
}

/// What follows `name` in `head`.
fn after<'a>(head: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    Some(&head[head.windows(name.len()).position(|found| found == name)? + name.len()..])
}

fn is_cut_flv(_: Bytes, head: &[u8], len: u64) -> Option<bool> {
    Some(f64::from_be_bytes(*after(head, b"\0\x08filesize\0")?.first_chunk()?) > len as f64)
}

fn is_cut_asf(_: Bytes, head: &[u8], len: u64) -> Option<bool> {
    let properties = after(head, ASF_PROPERTIES)?;
    let is_broadcast = properties.get(72)? & 1 == 1;
    Some(!is_broadcast && u64::from_le_bytes(*properties[24..].first_chunk()?) > len)
}

fn is_cut_mjpeg(file: Bytes, head: &[u8], len: u64) -> Option<bool> {
    let tail = read::<{ jpeg::MAX_PADDING }>(file, len.checked_sub(jpeg::MAX_PADDING as u64)?)?;
    let is_padded = tail.iter().all(|&byte| byte == 0);
    Some(!jpeg::has_metadata(head) && !is_padded && after(&tail, &jpeg::END).is_none())
}

/// Where the top-level element at `at` ends; `None` if it does not say, as in a live recording.
fn matroska_end(file: Bytes, at: u64) -> Option<u64> {
    let size = u64::from_be_bytes(read(file, at + 4)?);
    let bytes = Some(size.leading_zeros() + 1).filter(|&bytes| bytes <= 8)?;
    let unknown = (1 << (7 * bytes)) - 1;
    let size = size >> (64 - 8 * bytes) & unknown;
    (size != unknown).then_some(at + 4 + u64::from(bytes) + size)
}

fn mp4(file: Bytes, len: u64) -> Facts {
    let top: Vec<_> = boxes(file, 0..len).collect();
    let named = |name: &[u8; 4]| top.iter().find(|(found, _)| found == name);
    let index = named(b"moov").map(|(_, index)| index.clone()).filter(|index| index.end <= len);
    // Phones append data of their own, which reads as a box of any size.
    let is_cut = |(name, body): &([u8; 4], Range<u64>)| {
        matches!(name, b"mdat" | b"moof" | b"moov") && body.end > len
    };
    let truncated = top.last().is_some_and(is_cut);
    Facts {
        truncated,
        // HEIF and AVIF pictures have `meta` instead.
        lacks_index: index.is_none() && named(b"meta").is_none(),
        rewinds: !truncated && named(b"moof").is_none(),
        orientation: index.clone().and_then(|index| mp4_orientation(file, index)),
        patches: index.and_then(|index| mp4_patches(file, index)).unwrap_or_default(),
        ..Facts::default()
    }
}

/// The name and the body of each box in `within`.
pub fn boxes(file: Bytes, within: Range<u64>) -> impl Iterator<Item = ([u8; 4], Range<u64>)> {
    let mut at = within.start;
    let next = move || {
        let [a, b, c, d, name @ ..] = read::<8>(file, at).filter(|_| at < within.end)?;
        let (header, size) = match u32::from_be_bytes([a, b, c, d]) {
            0 => (8, within.end - at),
            1 => (16, u64::from_be_bytes(read(file, at + 8)?)),
            size => (8, size.into()),
        };
        let body = at.checked_add(header)?..at.checked_add(size).filter(|_| size >= header)?;
        at = body.end;
        Some((name, body))
    };
    std::iter::from_fn(next).take(MAX_BOXES)
}

/// The bodies of the boxes in `within` that are called `wanted`.
fn children(file: Bytes, within: Range<u64>, wanted: [u8; 4]) -> impl Iterator<Item = Range<u64>> {
    boxes(file, within).filter(move |(name, _)| *name == wanted).map(|(_, body)| body)
}

/// The body of the first box at `path` below `within`.
fn descend(file: Bytes, within: &Range<u64>, path: &[&[u8; 4]]) -> Option<Range<u64>> {
    path.iter().try_fold(within.clone(), |within, name| children(file, within, **name).next())
}

/// The length of a movie or a track, from its header.
struct Length {
    /// Where `ticks` is in the file.
    at: u64,
    ticks: u32,
    ticks_per_second: f64,
}

impl Length {
    fn read(file: Bytes, header: Range<u64>) -> Option<Self> {
        let extra = extra_bytes(file, &header)?;
        let (scale_at, at) = (header.start + 12 + 2 * extra, header.start + 16 + 3 * extra);
        let scale = number(file, scale_at).filter(|&scale| scale > 0)?;
        Some(Self { at, ticks: number(file, at)?, ticks_per_second: scale.into() })
    }

    fn of_track(file: Bytes, track: &Range<u64>) -> Option<Self> {
        Self::read(file, descend(file, track, &[b"mdia", b"mdhd"])?)
    }

    fn seconds(&self) -> f64 {
        f64::from(self.ticks) / self.ticks_per_second
    }

    /// Makes it longer by `seconds`, unless it is not known.
    fn extend(&self, seconds: f64) -> Option<Patch> {
        let added = (seconds * self.ticks_per_second).ceil() as u32;
        let ticks = self.ticks.checked_add(added).filter(|_| self.ticks > 0 && added > 0)?;
        Some((self.at, ticks.to_be_bytes()))
    }
}

fn number(file: Bytes, at: u64) -> Option<u32> {
    read(file, at).map(u32::from_be_bytes)
}

/// Version 1 of a box has times of eight bytes, whose low halves are enough here.
fn extra_bytes(file: Bytes, body: &Range<u64>) -> Option<u64> {
    read(file, body.start).map(|[version]| if version == 1 { 4 } else { 0 })
}

/// The lengths by which GStreamer's demuxer would lose frames.
///
/// It holds the keyframes' unedited times against the movie's length, and so ends a trimmed file
/// too early. It skips video that lasts under a fifth of the movie, taking it for a preview. And
/// in a stream it ends the video once the sound is past it, though its last frames may come later.
pub fn mp4_patches(file: Bytes, index: Range<u64>) -> Option<[Option<Patch>; 3]> {
    let movie = Length::read(file, descend(file, &index, &[b"mvhd"])?)?;
    let tracks: Vec<_> = children(file, index, *b"trak").collect();
    let starts = tracks.iter().filter_map(|track| Some(Edit::read(file, track, &movie)?.start));
    let hidden = starts.fold(0.0, f64::max);
    let is_video = |track: &&Range<u64>| {
        let handler = descend(file, track, &[b"mdia", b"hdlr"]);
        handler.and_then(|handler| read(file, handler.start + 8)) == Some(*b"vide")
    };
    let videos = tracks.iter().filter(is_video);
    let videos = videos.filter_map(|track| Some((track, Length::of_track(file, track)?)));
    let (track, video) = videos.max_by(|a, b| a.1.seconds().total_cmp(&b.1.seconds()))?;
    let lacking = Some(movie.seconds() + hidden - video.seconds()).filter(|&seconds| seconds > 1.0);
    // An edit that cuts the video's end off must stay as it is.
    let shows_the_end = |edit: &Edit| edit.start + edit.length.seconds() > video.seconds() - 0.01;
    let edit = Edit::read(file, track, &movie).filter(shows_the_end);
    Some([
        movie.extend(hidden),
        lacking.and_then(|seconds| video.extend(seconds)),
        lacking.and_then(|seconds| edit?.length.extend(seconds)),
    ])
}

/// The part of a track that its edit list shows.
struct Edit {
    /// In seconds.
    start: f64,
    length: Length,
}

impl Edit {
    fn read(file: Bytes, track: &Range<u64>, movie: &Length) -> Option<Self> {
        let edits = descend(file, track, &[b"edts", b"elst"])?;
        let extra = extra_bytes(file, &edits)?;
        // An empty edit, whose start is -1, may come before the real one.
        let entries = (edits.start + 8..edits.end).step_by(12 + 2 * extra as usize).take(2);
        let start = |entry| Some((number(file, entry + 4 + 2 * extra)? as i32, entry + extra));
        let (start, at) = entries.filter_map(start).max()?;
        Some(Self {
            start: f64::from(start) / Length::of_track(file, track)?.ticks_per_second,
            length: Length { at, ticks: number(file, at)?, ..*movie },
        })
    }
}

/// From the matrix of the first track that has a picture.
fn mp4_orientation(file: Bytes, index: Range<u64>) -> Option<Orientation> {
    // A track header ends with the matrix's nine numbers, the width and the height.
    let mut headers =
        children(file, index, *b"trak").flat_map(|track| children(file, track, *b"tkhd"));
    let [a, b, _, c, d, ..] = headers.find_map(|header| {
        let bytes = read::<44>(file, header.end.checked_sub(44)?)?;
        let numbers: [i32; 11] =
            std::array::from_fn(|n| i32::from_be_bytes(bytes.as_chunks().0[n]));
        (numbers[9] != 0).then_some(numbers)
    })?;
    // The stored pixel (x, y) is shown at (a x + c y, b x + d y).
    match (a.signum(), b.signum(), c.signum(), d.signum()) {
        (1, 0, 0, 1) => None,
        (x, 0, 0, y) => Some(Orientation { flip_x: x < 0, flip_y: y < 0, transpose: false }),
        (0, y, x, 0) => Some(Orientation { flip_x: x < 0, flip_y: y < 0, transpose: true }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Boxes that nest as an MP4's do, with sizes and numbers that are often wrong.
    fn noise(random: &mut fastrand::Rng, names: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for name in names.chunks(4) {
            let odd = [0, 1, 2, 7, 1000, 1 << 24, i32::MAX as u32, u32::MAX];
            let body = match name {
                b"moov" => noise(random, b"mvhdtraktrak"),
                b"trak" => noise(random, b"tkhdedtsmdia"),
                b"edts" => noise(random, b"elst"),
                b"mdia" => noise(random, b"mdhdhdlr"),
                b"hdlr" => b"\0\0\0\0\0\0\0\0vide".to_vec(),
                _ => Vec::from_iter(
                    (0..random.u8(..24)).flat_map(|_| random.choice(odd).unwrap().to_be_bytes()),
                ),
            };
            let size = random.choice(odd).filter(|_| random.u8(..12) == 0);
            bytes.extend(
                [&size.unwrap_or(body.len() as u32 + 8).to_be_bytes(), name, &body].concat(),
            );
        }
        bytes
    }

    #[test]
    fn noise_is_examined_without_a_panic_and_patched_only_inside_the_file() {
        let (mut random, file) = (fastrand::Rng::with_seed(1), tempfile::tempfile().unwrap());
        let mut patched = 0;
        for _ in 0..2000 {
            let mut bytes = noise(&mut random, b"ftypmoovmdat");
            if random.u8(..4) == 0 {
                bytes[..4].copy_from_slice(random.choice([b"RIFF", b"\x1a\x45\xdf\xa3"]).unwrap());
                bytes[4..8].fill_with(|| random.u8(..));
            }
            let len = bytes.len() as u64 - u64::from(random.u8(..9));
            file.write_all_at(&bytes, 0).and_then(|()| file.set_len(len)).unwrap();
            for (at, _) in examine(&file, len).patches.into_iter().flatten() {
                assert!(at + 4 <= len);
                patched += 1;
            }
        }
        assert!(patched > 20, "{patched}");
    }
}
