//! Reads the DHAV packets in which Dahua's recorders, and those sold under other names, keep video.
//!
//! A packet has a header of 24 bytes, some tagged fields, a frame or some sound, and a trailer of
//! 8 bytes. Numbers are little-endian.

use gst::glib::DateTime;

pub const HEADER: usize = 24;
const TRAILER: usize = 8;
/// No frame is larger, and so no more than this is ever held back.
const MAX_PACKET: usize = 32 << 20;
/// The date counts whole seconds, so it is believed only when the clock is further off than this.
const DATE_SLACK_MS: i64 = 2000;

const SOUND: u8 = 0xf0;
const DATA: u8 = 0xf1;
const JPEG_FRAME: u8 = 0xfb;
const KEYFRAME: u8 = 0xfd;
const LAST_KIND: u8 = 0xfe;

/// What the recorder says of its video.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct StreamFormat {
    /// Dahua's number for it.
    pub codec: u8,
    pub fps: u8,
}

#[derive(Debug, PartialEq)]
pub struct DhavFrame {
    pub bytes: Vec<u8>,
    pub format: StreamFormat,
    /// From the first frame.
    pub time_ms: u64,
}

#[derive(Clone, Copy)]
struct Header {
    kind: u8,
    number: u32,
    /// Of the whole packet.
    size: usize,
    /// The recorder's date and time in seconds, if it is a valid one.
    date: Option<i64>,
    /// Milliseconds, which wrap.
    clock: u16,
    fields: usize,
}

impl Header {
    fn read(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.first_chunk::<HEADER>().filter(|bytes| bytes.starts_with(b"DHAV"))?;
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        let (kind, size) = (bytes[4], word(3) as usize);
        let fields = if kind == DATA { 0 } else { bytes[22].into() };
        let is_sane = matches!(kind, SOUND | DATA | JPEG_FRAME..=LAST_KIND)
            && (HEADER + fields + TRAILER..=MAX_PACKET).contains(&size);
        let (number, clock) = (word(2), word(5) as u16);
        is_sane.then(|| Self { kind, number, size, date: seconds(word(4)), clock, fields })
    }

    /// The milliseconds since `last`. The date tells of the pauses in a recording.
    fn since(self, last: Self, fps: u8) -> i64 {
        let by_clock = match self.clock.wrapping_sub(last.clock) {
            0 => i64::from(self.number.wrapping_sub(last.number).min(1)) * 1000 / i64::from(fps),
            // A frame that is shown before the last one.
            step @ 65_000.. => i64::from(step as i16),
            step => step.into(),
        };
        let by_date = self.date.zip(last.date).map_or(0, |(now, then)| (now - then) * 1000);
        let wraps = (by_date - by_clock + DATE_SLACK_MS).div_euclid(1 << 16).max(0);
        match by_clock + (wraps << 16) {
            step if (step - by_date).abs() <= DATE_SLACK_MS => step,
            _ if by_date > DATE_SLACK_MS => by_date,
            _ if by_clock <= DATE_SLACK_MS || self.date.is_none() => by_clock,
            // The clock started again, as it does between two files that were joined.
            _ => 1000 / i64::from(fps),
        }
    }
}

fn seconds(date: u32) -> Option<i64> {
    let [year, month, day, hour, minute, second] =
        [(26, 63), (22, 15), (17, 31), (12, 31), (6, 63), (0, 63)]
            .map(|(shift, mask)| (date >> shift & mask) as i32);
    let date = DateTime::from_utc(2000 + year, month, day, hour, minute, second.into());
    Some(date.ok()?.to_unix())
}

/// Where the first packet starts.
pub fn find(bytes: &[u8]) -> Option<usize> {
    bytes.windows(HEADER).position(|bytes| bytes[0] == b'D' && Header::read(bytes).is_some())
}

fn format(mut fields: &[u8]) -> Option<StreamFormat> {
    loop {
        let length = match *fields {
            [0x81, _, codec, fps, ..] => return Some(StreamFormat { codec, fps }),
            [0x82 | 0x88 | 0x8c | 0x91..=0x93 | 0x95 | 0x9a | 0x9b | 0xb3, ..] => 8,
            _ => 4,
        };
        fields = fields.get(length..)?;
    }
}

/// Takes a recording in pieces of any size, and gives its frames from the first keyframe on.
#[derive(Default)]
pub struct DhavReader {
    /// A packet was broken or cut short since this was last cleared.
    pub is_damaged: bool,
    bytes: Vec<u8>,
    /// How many of `bytes` have been read.
    at: usize,
    format: Option<StreamFormat>,
    last: Option<Header>,
    time_ms: u64,
}

impl DhavReader {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.at));
        self.bytes.extend_from_slice(bytes);
    }

    /// The next whole frame, or at the end of the recording whatever there is of one.
    pub fn next(&mut self, is_at_end: bool) -> Option<DhavFrame> {
        loop {
            let Some(start) = find(&self.bytes[self.at..]) else {
                self.at = self.at.max(self.bytes.len().saturating_sub(HEADER));
                return None;
            };
            self.at += start;
            let rest = &self.bytes[self.at..];
            let header = Header::read(rest)?;
            let end = header.size - TRAILER;
            let trailer = [*b"dhav", (header.size as u32).to_le_bytes()];
            let is_whole = rest.get(end..header.size) == Some(trailer.as_flattened());
            if rest.len() < header.size && !is_at_end {
                return None;
            }
            self.is_damaged |= !is_whole && self.last.is_some();
            // Only the last packet is used when it is not whole.
            if !is_whole && (!is_at_end || find(&rest[1..]).is_some()) {
                self.at += 1;
                continue;
            }
            self.at += header.size.min(rest.len());
            let body = rest[HEADER..end.min(rest.len())].split_at_checked(header.fields);
            let Some((fields, bytes)) = body.filter(|_| header.kind >= JPEG_FRAME) else {
                continue;
            };
            if matches!(header.kind, KEYFRAME | JPEG_FRAME) {
                self.format = format(fields).or(self.format);
            }
            if let Some(format) = self.format.filter(|_| !bytes.is_empty()) {
                let fps = if format.fps == 0 { 25 } else { format.fps };
                let step = self.last.replace(header).map_or(0, |last| header.since(last, fps));
                self.time_ms = self.time_ms.saturating_add_signed(step);
                return Some(DhavFrame { bytes: bytes.to_vec(), format, time_ms: self.time_ms });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A packet of 1 May 2024, `second`s after midnight.
    fn packet(kind: u8, number: u32, second: u32, clock: u16, bytes: &[u8]) -> Vec<u8> {
        let fields = [0x82, 0, 0, 0, 0x81, 2, 0, 1, 0x81, 0, 12, 10];
        let size = (HEADER + fields.len() + bytes.len() + TRAILER) as u32;
        let time = (second / 3600) << 12 | (second / 60 % 60) << 6 | (second % 60);
        let date = 24 << 26 | 5 << 22 | 1 << 17 | time;
        let words = [kind.into(), number, size, date, u32::from(clock) | 12 << 16];
        let words = words.map(u32::to_le_bytes);
        [b"DHAV", words.as_flattened(), &fields, bytes, b"dhav", &size.to_le_bytes()].concat()
    }

    fn read(recording: &[u8], piece: usize) -> (Vec<DhavFrame>, bool) {
        let (mut reader, mut frames) = (DhavReader::default(), Vec::new());
        for piece in recording.chunks(piece) {
            reader.push(piece);
            frames.extend(std::iter::from_fn(|| reader.next(false)));
        }
        frames.extend(std::iter::from_fn(|| reader.next(true)));
        (frames, reader.is_damaged)
    }

    #[test]
    fn time_follows_the_clock_through_wraps_and_the_date_through_pauses() {
        let stamps = [
            (10, 65_500, 0),
            (10, 4, 40),
            (10, 4, 140),
            (141, 44, 131_252),
            (3741, 9000, 3_731_252),
            (141, 9040, 3_731_292),
            (141, 40_000, 3_731_392),
        ];
        let packets = stamps.iter().zip(0..).map(|(at, n)| packet(KEYFRAME, n, at.0, at.1, b"x"));
        let (frames, _) = read(&packets.flatten().collect::<Vec<_>>(), 7);
        assert!(frames.iter().map(|frame| frame.time_ms).eq(stamps.map(|stamp| stamp.2)));
        assert_eq!(frames[0].format, StreamFormat { codec: 12, fps: 10 });
    }

    #[test]
    fn damage_costs_only_the_packets_that_it_touches_in_pieces_of_any_size() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut recording, mut intact) = (packet(KEYFRAME, 0, 0, 0, b"first"), Vec::new());
            let mut is_cut = false;
            for number in 1..12u8 {
                let kind = random.choice([SOUND, DATA, KEYFRAME, 0xfc]).unwrap();
                let bytes = vec![number; random.usize(1..300)];
                let mut packet = packet(kind, number.into(), 0, random.u16(..), &bytes);
                match random.u8(..12) {
                    0 => packet[random.usize(..HEADER + 12)] = random.u8(..),
                    1 => {
                        packet.truncate(random.usize(HEADER..HEADER + 12));
                        is_cut = true;
                    }
                    _ => intact.extend((kind > DATA).then_some(bytes)),
                }
                recording.extend(packet);
            }
            let (frames, is_damaged) = read(&recording, random.usize(1..500));
            assert!(intact.iter().all(|bytes| frames.iter().any(|frame| frame.bytes == *bytes)));
            assert!(is_damaged || !is_cut);
        }
    }
}
