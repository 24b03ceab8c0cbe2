//! Names the codecs in FLV that GStreamer's demuxer does not know, as it blames the connection.

use crate::base::error::Error;

const VIDEO_TAG: u8 = 9;
const TAG_HEADER: usize = 11;
/// In a video tag's first byte: a four-letter code names the codec, as in enhanced FLV.
const ENHANCED: u8 = 0x80;

/// The first five bytes of the first video tag in `head`.
fn first_video(head: &[u8]) -> Option<[u8; 5]> {
    let mut at = u32::from_be_bytes(*head.get(5..)?.first_chunk()?) as usize + 4;
    loop {
        let &[kind, a, b, c] = head.get(at..)?.first_chunk()?;
        let size = u32::from_be_bytes([0, a, b, c]) as usize;
        if kind == VIDEO_TAG && size > 0 {
            return head.get(at + TAG_HEADER..)?.first_chunk().copied();
        }
        at += TAG_HEADER + size + 4;
    }
}

/// Whether more bytes than `head` are needed to tell an FLV's codec.
pub fn needs_more(head: &[u8]) -> bool {
    head.starts_with(b"FLV") && first_video(head).is_none()
}

/// Why the FLV that starts with `head` is not read, if its codec is the reason. `takes` says whether
/// the installed demuxer gives a media type.
pub fn unread_codec(head: &[u8], takes: impl Fn(&str) -> bool) -> Option<Error> {
    let [first, code @ ..] = first_video(head).filter(|_| head.starts_with(b"FLV"))?;
    let codec = match (first & ENHANCED != 0, first & 15, &code) {
        (true, _, b"hvc1") if takes("video/x-h265") => return None,
        (true, _, b"av01") if takes("video/x-av1") => return None,
        (true, _, b"hvc1") | (false, 12, _) => "H.265 (HEVC)",
        (true, _, b"av01") | (false, 13, _) => "AV1",
        (true, _, b"vp09") => "VP9",
        (true, _, b"vvc1") | (false, 14, _) => "H.266 (VVC)",
        (true, ..) if takes("video/x-h265") => return None,
        (true, ..) => "enhanced video",
        _ => return None,
    };
    Some(Error::failure(format!(
        "{codec} in FLV is not read; use the camera's RTSP address or its H.264 stream, or put a \
         file's video in Matroska"
    )))
}
