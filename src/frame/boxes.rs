//! Finds the boxes of an MP4, in a file or in bytes that pass.

use std::ops::Range;

/// The longest header of a box.
pub const HEADER: usize = 16;

/// A fragmented recording has a few boxes a second; this bounds the time spent on a long one.
const MAX_BOXES: usize = 200_000;

/// Fills a slice from an offset in a file, and says whether there was that much.
pub type Bytes<'a> = &'a dyn Fn(u64, &mut [u8]) -> bool;

pub fn read<const N: usize>(file: Bytes, at: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file(at, &mut bytes).then_some(bytes)
}

pub fn is_mp4(head: &[u8]) -> bool {
    matches!(head.get(4..8), Some(b"ftyp" | b"moov" | b"mdat" | b"wide"))
}

/// The name and the body of each box in `within`, up to [`MAX_BOXES`].
pub fn boxes(file: Bytes, within: Range<u64>) -> impl Iterator<Item = ([u8; 4], Range<u64>)> {
    all_boxes(file, within).take(MAX_BOXES)
}

/// The same, however many there are.
pub fn all_boxes(file: Bytes, within: Range<u64>) -> impl Iterator<Item = ([u8; 4], Range<u64>)> {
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
    std::iter::from_fn(next)
}

/// The bodies of the boxes in `within` that are called `wanted`.
pub fn children(
    file: Bytes,
    within: Range<u64>,
    wanted: [u8; 4],
) -> impl Iterator<Item = Range<u64>> {
    boxes(file, within).filter(move |(name, _)| *name == wanted).map(|(_, body)| body)
}

/// The body of the first box at `path` below `within`.
pub fn descend(file: Bytes, within: &Range<u64>, path: &[&[u8; 4]]) -> Option<Range<u64>> {
    path.iter().try_fold(within.clone(), |within, name| children(file, within, **name).next())
}

/// Whether a file is cut short if it ends inside such a box. Phones append data of their own, which
/// reads as a box of any size.
pub fn is_vital(name: &[u8; 4]) -> bool {
    matches!(name, b"mdat" | b"moof" | b"moov")
}

/// Follows the top-level boxes through a stream.
#[derive(Default)]
pub struct BoxWalk {
    /// How many bytes have passed, and the last of them, which may be the start of a header.
    pub passed: u64,
    tail: Vec<u8>,
    /// `u64::MAX` if none can follow, as in anything but an MP4.
    pub next_box: u64,
    /// How long the stream must be, by the boxes so far.
    pub least_len: u64,
}

impl BoxWalk {
    pub fn add(&mut self, bytes: &[u8]) {
        self.passed += bytes.len() as u64;
        if self.next_box >= self.passed {
            return;
        }
        let held = [&self.tail, bytes].concat();
        if self.next_box == 0 && held.len() >= HEADER && !is_mp4(&held) {
            self.next_box = u64::MAX;
        }
        let start = self.passed - held.len() as u64;
        let read =
            |at, into: &mut [u8]| self.passed >= HEADER as u64 && copy(&held, start, at, into);
        for (name, body) in boxes(&read, self.next_box..u64::MAX) {
            self.next_box = body.end;
            if is_vital(&name) && body.end < u64::MAX {
                self.least_len = body.end;
            }
        }
        self.tail = held[held.len().saturating_sub(HEADER)..].to_vec();
    }
}

/// Does for `held`, which are a stream's bytes from `start` on, what [`Bytes`] does for a file.
pub fn copy(held: &[u8], start: u64, at: u64, into: &mut [u8]) -> bool {
    let rest = at.checked_sub(start).and_then(|at| held.get(usize::try_from(at).ok()?..));
    rest.and_then(|rest| rest.get(..into.len())).map(|it| into.copy_from_slice(it)).is_some()
}
