//! What a video file's own structure tells that GStreamer's demuxers keep to themselves: whether
//! the file was cut short, and what an MP4's index says.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::mp4;
use crate::base::geometry::Orientation;
use crate::frame::boxes::{Bytes, boxes, is_mp4, is_vital, read};
use crate::source::address::jpeg;

const TS_PACKET: u64 = 188;

/// How much of a file's start holds the headers that are searched.
pub const HEAD: usize = 1 << 17;

/// The identifier of an ASF file's properties.
const ASF_PROPERTIES: &[u8] = b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11\x8e\xe4\x00\xc0\x0c\x20\x53\x65";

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
}

pub fn examine(file: &File, len: u64) -> Facts {
    examine_bytes(&|at, into| file.read_exact_at(into, at).is_ok(), len)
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
        _ if is_mp4(&head) => examine_mp4(file, len),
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

/// What follows `name` in `head`.
fn after<'a>(head: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    Some(&head[memchr::memmem::find(head, name)? + name.len()..])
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

fn examine_mp4(file: Bytes, len: u64) -> Facts {
    let top: Vec<_> = boxes(file, 0..len).collect();
    let named = |name: &[u8; 4]| top.iter().find(|(found, _)| found == name);
    let index = named(b"moov").map(|(_, index)| index.clone()).filter(|index| index.end <= len);
    let truncated = top.last().is_some_and(|(name, body)| is_vital(name) && body.end > len);
    Facts {
        truncated,
        // HEIF and AVIF pictures have `meta` instead.
        lacks_index: index.is_none() && named(b"meta").is_none(),
        rewinds: !truncated && named(b"moof").is_none(),
        orientation: index.and_then(|index| mp4::orientation(file, index)),
        ..Facts::default()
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
            let read: Bytes = &|at, into| file.read_exact_at(into, at).is_ok();
            let has_index = !examine(&file, len).lacks_index;
            let index = boxes(read, 0..len).nth(1).filter(|_| has_index);
            let patches = index.and_then(|(_, index)| mp4::patches(read, index));
            for (at, _) in patches.into_iter().flatten().flatten() {
                assert!(at + 4 <= len);
                patched += 1;
            }
        }
        assert!(patched > 20, "{patched}");
    }
}
