//! Names the raw video in NUT that GStreamer's demuxer cannot size, as most of it crashes that.

use memchr::memmem;

use crate::base::error::Error;

const STREAM_HEADER: &[u8] = b"NS\x11\x40\x5b\xf2\xf9\xdb";

/// The tags of raw video are not all letters, but for these.
const UNREAD: [&[u8]; 13] = [
    b"NV12", b"NV21", b"NV16", b"NV24", b"RGBA", b"ARGB", b"ABGR", b"RGB0", b"BGR0", b"YVYU",
    b"440P", b"B0W1", b"B1W0",
];
/// These are not all letters either, and are read.
const READ: [&[u8]; 7] =
    [b"RGB\x18", b"BGR\x18", b"RGB\x0f", b"RGB\x10", b"PAL\x08", b"Y4\x0b\x08", b"GIF\0"];

/// The tag in a stream's `header`, if that is video. It follows the size, the number and the class.
fn video_tag(header: &[u8]) -> Option<&[u8]> {
    let mut ends = (0..header.len()).filter(|&at| header[at] < 0x80);
    header[ends.nth(1)? + 1..].strip_prefix(&[0, 4])?.get(..4)
}

/// Why the NUT file that starts with `head` is not read, if its pixel format is the reason.
pub fn unread_pixels(head: &[u8]) -> Option<Error> {
    let head = head.strip_prefix(b"nut/multimedia container")?;
    let headers =
        memmem::find_iter(head, STREAM_HEADER).map(|at| &head[at + STREAM_HEADER.len()..]);
    let is_word = |tag: &[u8]| tag.iter().all(|byte| (b' '..=b'~').contains(byte));
    let tag = headers
        .filter_map(video_tag)
        .find(|tag| UNREAD.contains(tag) || !is_word(tag) && !READ.contains(tag))?;
    Some(Error::failure(format!(
        "raw video with the pixel format `{}` in NUT is not read; convert it (ffmpeg's `-pix_fmt \
         yuv420p`)",
        tag.escape_ascii()
    )))
}
