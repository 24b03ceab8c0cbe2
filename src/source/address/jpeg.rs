//! What a JPEG's markers tell without decoding it.

use std::sync::LazyLock;

/// How every JPEG starts.
pub const START: [u8; 3] = [0xff, 0xd8, 0xff];
pub const END: [u8; 2] = [0xff, 0xd9];

/// How many bytes a camera may put after a frame.
pub const MAX_PADDING: usize = 64;

const BASELINE: u8 = 0xc0;
const HUFFMAN_TABLES: u8 = 0xc4;
const APP1: u8 = 0xe1;
const APP2: u8 = 0xe2;
const APP14: u8 = 0xee;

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

/// Whether it is of the usual kind: baseline, and grey or YCbCr. Adobe's segment, or the names of
/// the components, may say that three are red, green and blue.
pub fn is_baseline_yuv(bytes: &[u8]) -> bool {
    let body = |wanted| segments(bytes).find(|it| it.0 == wanted).map(|(_, body, _)| body);
    let transform = body(APP14).and_then(|it| it.strip_prefix(b"Adobe")?.get(6));
    match body(BASELINE) {
        Some([8, _, _, _, _, 1, ..]) => true,
        Some([8, _, _, _, _, 3, first, ..]) => {
            *first != b'R' && transform.is_none_or(|&it| it == 1)
        }
        _ => false,
    }
}

/// The same picture, with the standard's Huffman tables if it has none, as in much Motion JPEG.
pub fn with_huffman_tables(bytes: &[u8]) -> Vec<u8> {
    fn tables(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
        let found = segments(bytes).filter(|(marker, ..)| *marker == HUFFMAN_TABLES);
        found.map(|(_, body, end)| &bytes[end - body.len() - 4..end])
    }
    // The encoder writes those.
    static STANDARD: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut sample = std::io::Cursor::new(Vec::new());
        let _ = image::RgbImage::new(1, 1).write_to(&mut sample, image::ImageFormat::Jpeg);
        Vec::from_iter(tables(sample.get_ref())).concat()
    });
    match segments(bytes).last().filter(|_| tables(bytes).next().is_none()) {
        Some((.., scan)) => [&bytes[..scan], &STANDARD, &bytes[scan..]].concat(),
        None => bytes.to_vec(),
    }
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
    fn rgb_and_progressive_pictures_are_not_of_the_usual_kind() {
        let adobe = |transform| [&b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0"[..], &[transform]].concat();
        assert!(is_baseline_yuv(&picture(8, b"")) && is_baseline_yuv(&picture(8, &adobe(1))));
        assert!(!is_baseline_yuv(&picture(8, &adobe(0))));
        let header = memchr::memmem::find(&picture(8, b""), &[0xff, BASELINE]).unwrap();
        for (offset, byte) in [(1, 0xc2), (4, 12), (9, 4), (10, b'R')] {
            let mut other = picture(8, b"");
            other[header + offset] = byte;
            assert!(!is_baseline_yuv(&other), "{offset}");
        }
    }

    #[test]
    fn a_picture_without_huffman_tables_gets_the_standard_ones() {
        let whole = picture(16, b"");
        let start = memchr::memmem::find(&whole, &[0xff, HUFFMAN_TABLES]).unwrap();
        let bare = [&whole[..start], &whole[segments(&whole).last().unwrap().2..]].concat();
        assert_eq!(whole.len() - bare.len(), 432);
        assert_eq!([with_huffman_tables(&bare), with_huffman_tables(&whole)], [&whole[..]; 2]);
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
