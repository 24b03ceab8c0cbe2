//! Finds the JPEG pictures in a stream of bytes by their own markers. Whatever stands between them
//! is passed over, so boundaries and headers may be missing or wrong.

use memchr::{memchr, memmem};

use crate::source::address::jpeg::{END, START};

/// How much is kept of what precedes a picture, to find its `Content-Length` in.
const HEADER_BYTES: usize = 512;

pub enum Piece {
    Picture(Vec<u8>),
    /// The next picture began before this one had ended.
    Cut(Vec<u8>),
}

#[derive(Default)]
pub struct Splitter {
    /// Inside a picture, they start with it.
    bytes: Vec<u8>,
    /// Inside a picture, where its next marker is sought.
    cursor: Option<usize>,
    /// The picture's length, if a header gave it.
    declared: Option<usize>,
}

impl Splitter {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// How many bytes wait for their picture's end.
    pub fn waiting(&self) -> usize {
        self.bytes.len()
    }

    /// The picture that has begun and not ended, if there is one.
    pub fn into_rest(self) -> Option<Vec<u8>> {
        self.cursor.map(|_| self.bytes)
    }

    pub fn next(&mut self) -> Option<Piece> {
        let mut at = self.cursor.or_else(|| self.find_start())?;
        loop {
            let marker = memchr(0xff, self.bytes.get(at..).unwrap_or_default());
            at = marker.map_or(at.max(self.bytes.len()), |offset| at + offset);
            self.cursor = Some(at);
            at += match *self.bytes.get(at + 1..)? {
                [0xd9, ..] => return Some(Piece::Picture(self.take(at + 2))),
                [0xd8, ..] => return Some(self.unfinished(at)),
                [0xff, ..] => 1,
                // Stuffing and restart markers, inside a scan.
                [0x00..0xc0 | 0xd0..=0xd7, ..] => 2,
                // A segment may hold any bytes, such as a whole thumbnail.
                [_, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
                _ => return None,
            };
        }
    }

    fn find_start(&mut self) -> Option<usize> {
        let Some(start) = memmem::find(&self.bytes, &START) else {
            self.bytes.drain(..self.bytes.len().saturating_sub(HEADER_BYTES));
            return None;
        };
        let header = String::from_utf8_lossy(&self.bytes[..start]).to_ascii_lowercase();
        self.declared = (header.rsplit_once("content-length:"))
            .and_then(|(_, rest)| rest.lines().next()?.trim().parse().ok());
        self.bytes.drain(..start);
        Some(2)
    }

    /// Some cameras leave the end marker out. Their picture is whole if it has its declared length.
    fn unfinished(&mut self, next: usize) -> Piece {
        match self.declared.filter(|length| (2..=next).contains(length)) {
            Some(length) => Piece::Picture([&self.take(length)[..], &END].concat()),
            None => Piece::Cut(self.take(next)),
        }
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        self.cursor = None;
        let rest = self.bytes.split_off(length);
        std::mem::replace(&mut self.bytes, rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Markers as a JPEG has them, with a thumbnail in a segment and stuffing in the scan.
    fn picture(random: &mut fastrand::Rng) -> Vec<u8> {
        let scan = (0..random.usize(20..200)).flat_map(|_| match random.u8(250..) {
            0xff => vec![0xff, random.choice([0, 0xd3]).unwrap()],
            byte => vec![byte],
        });
        let thumbnail = [&[0xe1, 0, 7][..], &START, &END].concat();
        [&START[..], &thumbnail, &[0xff, 0xda, 0, 2], &scan.collect::<Vec<_>>(), &END].concat()
    }

    /// `None` for a cut picture.
    fn split(stream: &[u8], random: &mut fastrand::Rng) -> Vec<Option<Vec<u8>>> {
        let (mut splitter, mut pieces) = (Splitter::default(), Vec::new());
        for chunk in stream.chunks(random.usize(1..300)) {
            splitter.push(chunk);
            pieces.extend(std::iter::from_fn(|| splitter.next()));
        }
        let whole = |piece| if let Piece::Picture(bytes) = piece { Some(bytes) } else { None };
        pieces.into_iter().map(whole).collect()
    }

    #[test]
    fn fuzzed_framing_gives_the_same_pictures_and_no_bytes_panic() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..crate::source::fuzz_rounds(200) {
            let (mut stream, mut expected) = (Vec::new(), Vec::new());
            for index in 0..6 {
                let whole = picture(&mut random);
                let without_end = whole.len() - 2;
                let (header, sent) = match random.u8(..if index < 5 { 5 } else { 3 }) {
                    0 => (String::new(), whole.len()),
                    1 => ("\r\n--b\r\n\r\n".into(), whole.len()),
                    2 => ("b\nContent-Length: 9\n\n".into(), whole.len()),
                    3 => (String::new(), without_end),
                    _ => (format!("content-length: {without_end}\r\n\r\n"), without_end),
                };
                // A cut picture takes the next one's header with it.
                let lacks_header = header.is_empty() || expected.last() == Some(&None);
                let is_cut = sent == without_end && lacks_header;
                stream.extend([header.as_bytes(), &whole[..sent]].concat());
                expected.push((!is_cut).then_some(whole));
            }
            assert_eq!(split(&stream, &mut random), expected);
            for _ in 0..20 {
                let at = random.usize(..stream.len());
                stream[at] = random.choice([0xff, 0xd8, 0xd9, 0xe0, 0, 1, b'9']).unwrap();
            }
            split(&stream, &mut random);
        }
    }
}
