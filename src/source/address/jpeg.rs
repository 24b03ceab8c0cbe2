//! What a JPEG's markers tell without decoding it.

/// How every JPEG starts.
pub const START: [u8; 3] = [0xff, 0xd8, 0xff];
pub const END: [u8; 2] = [0xff, 0xd9];

/// How many bytes a camera may put after a frame.
pub const MAX_PADDING: usize = 64;

const APP1: u8 = 0xe1;
const APP2: u8 = 0xe2;

/// The marker, the body and the end of each segment before the picture's data.
fn segments(bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8], usize)> {
    let mut at = if bytes.starts_with(&START) { 2 } else { bytes.len() };
    std::iter::from_fn(move || {
        let &[0xff, marker, high, low] = bytes.get(at..at + 4)? else { return None };
        let start = at + 4;
        at += 2 + usize::from(u16::from_be_bytes([high, low]));
        Some((marker, bytes.get(start..at)?, at)).filter(|_| marker != 0xda)
    })
}

/// The number of its EXIF orientation.
pub fn orientation(bytes: &[u8]) -> Option<u8> {
    let exif = segments(bytes).find_map(|(_, body, _)| body.strip_prefix(b"Exif\0\0"))?;
    Some(image::metadata::Orientation::from_exif_chunk(exif)?.to_exif())
}

/// Whether it has EXIF or XMP data, as the photos do to which phones append data of their own.
pub fn has_metadata(bytes: &[u8]) -> bool {
    segments(bytes).any(|(marker, ..)| marker == APP1)
}

/// The decoder fills the missing part of a JPEG with grey, and does not say so. An end marker may
/// belong to a thumbnail, and other data may follow the true one, so this looks for one that comes
/// after the main picture's scan.
pub fn is_cut(bytes: &[u8]) -> bool {
    let scan = &bytes[segments(bytes).last().map_or(0, |(.., end)| end)..];
    scan.starts_with(&[0xff, 0xda]) && memchr::memmem::rfind(scan, &END).is_none()
}

/// Whether another frame of the same size follows, as in raw MJPEG. A photo's further pictures,
/// such as a depth map or the other eye's view, are announced in its MPF or XMP data.
pub fn is_video(bytes: &[u8]) -> bool {
    fn size(bytes: &[u8]) -> Option<&[u8]> {
        segments(bytes).find(|(marker, ..)| (0xc0..=0xc3).contains(marker))?.1.get(1..5)
    }
    let announces = |(marker, body, _): (u8, &[u8], usize)| {
        marker == APP2 && body.starts_with(b"MPF\0")
            || marker == APP1 && body.starts_with(b"http://ns.adobe.com/")
    };
    let next = || {
        let data = &bytes[segments(bytes).last()?.2..];
        let rest = &data[memchr::memmem::find(data, &END)? + 2..];
        Some(&rest[memchr::memmem::find(rest, &START)?..]).filter(|next| {
            rest[..rest.len() - next.len()].iter().skip(MAX_PADDING).all(|&it| it == 0)
        })
    };
    !segments(bytes).any(announces) && next().is_some_and(|next| size(next) == size(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picture(side: u32, segment: &[u8]) -> Vec<u8> {
        let mut bytes = std::io::Cursor::new(Vec::new());
        image::RgbImage::new(side, side).write_to(&mut bytes, image::ImageFormat::Jpeg).unwrap();
        [&START[..2], segment, &bytes.get_ref()[2..]].concat()
    }

    #[test]
    fn a_photo_with_further_pictures_is_no_video() {
        let (frame, stereo) = (picture(16, b""), picture(16, b"\xff\xe2\0\x06MPF\0"));
        assert!(is_video(&frame.repeat(2)));
        assert!(is_video(&[&frame[..], &[0; 500], &frame].concat()));
        assert!(!is_video(&[stereo, frame.clone()].concat()));
        assert!(!is_video(&[frame.clone(), picture(8, b"")].concat()));
        assert!((0..=frame.len()).all(|len| !is_video(&frame[..len])));
    }
}
