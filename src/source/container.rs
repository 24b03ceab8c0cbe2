//! What a video file's own structure tells that GStreamer's demuxers keep to themselves: whether
//! the file was cut short, whether an MP4 is to be shown mirrored, and how much its edits hide.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::geometry::Orientation;

const TS_PACKET: u64 = 188;

/// A fragmented recording has a few boxes a second; this bounds the time spent on a long one.
const MAX_BOXES: usize = 200_000;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Facts {
    /// It is shorter than it says.
    pub truncated: bool,
    /// An MP4 without the `moov` box, in which nothing can be found.
    pub lacks_index: bool,
    /// A seek finds the first frame exactly.
    pub rewinds: bool,
    pub orientation: Option<Orientation>,
    /// Four bytes to read in place of the file's own at that offset.
    pub patch: Option<(u64, [u8; 4])>,
}

pub(super) fn examine(file: &File, len: u64) -> Facts {
    let Some(head) = read::<12>(file, 0) else { return Facts::default() };
    let indexed = |end: Option<u64>| Facts {
        truncated: end.is_some_and(|end| end > len),
        rewinds: end.is_some_and(|end| end <= len),
        ..Facts::default()
    };
    match (&head[..4], &head[4..8]) {
        (_, b"ftyp" | b"moov" | b"mdat" | b"wide") => mp4(file, len),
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

fn read<const N: usize>(file: &File, at: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, at).ok().map(|()| bytes)
}

/// Where the top-level element at `at` ends; `None` if it does not say, as in a live recording.
fn matroska_end(file: &File, at: u64) -> Option<u64> {
    let size = u64::from_be_bytes(read(file, at + 4)?);
    let bytes = Some(size.leading_zeros() + 1).filter(|&bytes| bytes <= 8)?;
    let unknown = (1 << (7 * bytes)) - 1;
    let size = size >> (64 - 8 * bytes) & unknown;
    (size != unknown).then_some(at + 4 + u64::from(bytes) + size)
}

fn mp4(file: &File, len: u64) -> Facts {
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
        patch: index.and_then(|index| mp4_whole_duration(file, index)),
    }
}

/// The name and the body of each box in `within`.
fn boxes(file: &File, within: Range<u64>) -> impl Iterator<Item = ([u8; 4], Range<u64>)> {
    let mut at = within.start;
    let next = move || {
        let [a, b, c, d, name @ ..] = read::<8>(file, at).filter(|_| at < within.end)?;
        let (header, size) = match u32::from_be_bytes([a, b, c, d]) {
            0 => (8, within.end - at),
            1 => (16, u64::from_be_bytes(read(file, at + 8)?)),
            size => (8, size.into()),
        };
        let body = at + header..at.checked_add(size).filter(|_| size >= header)?;
        at = body.end;
        Some((name, body))
    };
    std::iter::from_fn(next).take(MAX_BOXES)
}

/// The bodies of the boxes in `within` that are called `wanted`.
fn children(file: &File, within: Range<u64>, wanted: [u8; 4]) -> impl Iterator<Item = Range<u64>> {
    boxes(file, within).filter(move |(name, _)| *name == wanted).map(|(_, body)| body)
}

/// The movie's duration with the start that an edit list hides, as a trimmed file has. GStreamer
/// holds the keyframes' unedited times against the duration, and so would end too early.
fn mp4_whole_duration(file: &File, index: Range<u64>) -> Option<(u64, [u8; 4])> {
    let child = |within: &Range<u64>, name: &[u8; 4]| children(file, within.clone(), *name).next();
    let number = |at| read(file, at).map(u32::from_be_bytes);
    // Version 1 of a box has times of eight bytes, whose low halves are enough here.
    let extra = |body: &Range<u64>| read::<1>(file, body.start).map(|[version]| 4 * version as u64);
    let timescale_at = |header: &Range<u64>| Some(header.start + 12 + 2 * extra(header)?);
    let hidden_seconds = |track: Range<u64>| {
        let edits = child(&child(&track, b"edts")?, b"elst")?;
        let (extra, timescale) =
            (extra(&edits)?, timescale_at(&child(&child(&track, b"mdia")?, b"mdhd")?)?);
        // An empty edit, whose start is -1, may come before the real one.
        let entries = (edits.start + 8..edits.end).step_by(12 + 2 * extra as usize).take(2);
        let start =
            entries.filter_map(|entry| Some(number(entry + 4 + 2 * extra)? as i32)).max()?;
        Some(f64::from(start) / f64::from(number(timescale)?))
    };
    let header = child(&index, b"mvhd")?;
    let hidden = children(file, index, *b"trak").filter_map(hidden_seconds).fold(0.0, f64::max);
    let at = timescale_at(&header)? + 4 + extra(&header)?;
    let added = (hidden * f64::from(number(timescale_at(&header)?)?)).ceil() as u32;
    let duration = number(at).filter(|&duration| duration > 0 && added > 0)?;
    Some((at, duration.checked_add(added)?.to_be_bytes()))
}

/// From the matrix of the first track that has a picture.
fn mp4_orientation(file: &File, index: Range<u64>) -> Option<Orientation> {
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
