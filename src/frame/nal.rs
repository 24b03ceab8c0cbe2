//! The NAL units of H.264 and H.265: where they are in a packet, what they hold, and their bits.

use std::ops::Range;

pub const START_CODE: [u8; 3] = [0, 0, 1];
const SEI_RECOVERY_POINT: u8 = 6;
/// More than a stream has in use at once.
const KEPT_PARAMETER_SETS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standard {
    H264,
    H265,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NalKind {
    /// A slice of an IDR picture, or in H.265 of any at which decoding can start.
    KeySlice,
    Slice,
    /// H.264's messages.
    Sei,
    Vps,
    Sps,
    Pps,
    Delimiter,
    Other,
}

impl Standard {
    pub fn of(media_type: &str) -> Option<Self> {
        match media_type {
            "video/x-h264" => Some(Self::H264),
            "video/x-h265" => Some(Self::H265),
            _ => None,
        }
    }

    /// The `nal_unit_type` in a unit's first byte.
    pub fn unit_type(self, header: u8) -> u8 {
        if self == Self::H264 { header & 31 } else { header >> 1 & 63 }
    }

    pub fn kind(self, header: u8) -> NalKind {
        use Standard::*;
        match (self, self.unit_type(header)) {
            (H264, 5) | (H265, 16..=21) => NalKind::KeySlice,
            (H264, 1) | (H265, 0..=31) => NalKind::Slice,
            (H264, 6) => NalKind::Sei,
            (H265, 32) => NalKind::Vps,
            (H264, 7) | (H265, 33) => NalKind::Sps,
            (H264, 8) | (H265, 34) => NalKind::Pps,
            (H264, 9) | (H265, 35) => NalKind::Delimiter,
            _ => NalKind::Other,
        }
    }
}

impl NalKind {
    pub fn is_parameter_set(self) -> bool {
        matches!(self, Self::Vps | Self::Sps | Self::Pps)
    }
}

/// Each unit of an Annex B packet with all that follows it, so that no slice is searched for its end.
pub fn units(packet: &[u8]) -> impl Iterator<Item = &[u8]> {
    let starts = memchr::memmem::find_iter(packet, &START_CODE);
    starts.map(|at| &packet[at + START_CODE.len()..]).filter(|unit| !unit.is_empty())
}

/// The first byte of each of those units, and where the unit lies with its start code.
pub fn extents(packet: &[u8]) -> Vec<(u8, Range<usize>)> {
    let start = |unit: &[u8]| packet.len() - unit.len() - START_CODE.len();
    let ends = units(packet).skip(1).map(start).chain([packet.len()]);
    units(packet).zip(ends).map(|(unit, end)| (unit[0], start(unit)..end)).collect()
}

/// Each unit before a packet's first slice, and that slice, with their kinds.
pub fn headers(standard: Standard, packet: &[u8]) -> impl Iterator<Item = (NalKind, &[u8])> {
    let (mut units, mut is_past) = (units(packet), false);
    std::iter::from_fn(move || {
        let unit = (!is_past).then(|| units.next())??;
        let kind = standard.kind(unit[0]);
        is_past = matches!(kind, NalKind::Slice | NalKind::KeySlice);
        Some((kind, unit))
    })
}

/// Those that a stream has sent so far, oldest first, for a decoder that has missed or forgotten them.
#[derive(Default)]
pub struct ParameterSets(Vec<Vec<u8>>);

impl ParameterSets {
    /// Takes them from the stream's next packet.
    pub fn note(&mut self, standard: Standard, packet: &[u8]) {
        if !headers(standard, packet).any(|(kind, _)| kind.is_parameter_set()) {
            return;
        }
        let units = extents(packet).into_iter();
        for (_, extent) in units.filter(|(header, _)| standard.kind(*header).is_parameter_set()) {
            self.0.retain(|set| *set != packet[extent.clone()]);
            self.0.push(packet[extent].to_vec());
        }
        self.0.drain(..self.0.len().saturating_sub(KEPT_PARAMETER_SETS));
    }

    /// `packet` with all of them in front, though after its delimiter.
    pub fn put_before(&self, standard: Standard, packet: &[u8]) -> Vec<u8> {
        let is_delimiter = |first: &&(u8, _)| standard.kind(first.0) == NalKind::Delimiter;
        let at = extents(packet).first().filter(is_delimiter).map_or(0, |first| first.1.end);
        [&packet[..at], &self.0.concat(), &packet[at..]].concat()
    }
}

/// The first byte of the recovery point among H.264 SEI messages.
pub fn recovery_point(mut messages: &[u8]) -> Option<u8> {
    // The byte 0x80 ends the messages.
    while let [kind @ ..0x80, size @ 0..=254, rest @ ..] = messages {
        if *kind == SEI_RECOVERY_POINT {
            return rest.first().copied();
        }
        messages = rest.get(usize::from(*size)..)?;
    }
    None
}

/// A NAL unit without its emulation prevention bytes, and the zeros before the next start code.
pub fn unescaped(nal: &[u8]) -> Vec<u8> {
    let nal = &nal[..nal.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    let is_escape = |at: usize| nal[..=at].ends_with(&[0, 0, 3]);
    (0..nal.len()).filter(|&at| !is_escape(at)).map(|at| nal[at]).collect()
}

pub fn escape(bytes: &[u8], stream: &mut Vec<u8>) {
    for &byte in bytes {
        if byte <= 3 && stream.ends_with(&[0, 0]) {
            stream.push(3);
        }
        stream.push(byte);
    }
    if stream.ends_with(&[0]) {
        stream.push(3);
    }
}

/// A NAL unit's bits, without its emulation prevention bytes. Reads give `None` past the end.
#[derive(Clone)]
pub struct Bits<'a> {
    rest: std::slice::Iter<'a, u8>,
    zeros: u32,
    byte: u8,
    left: u32,
    /// How many have been read.
    pub read: usize,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes.iter(), zeros: 0, byte: 0, left: 0, read: 0 }
    }

    pub fn flag(&mut self) -> Option<bool> {
        while self.left == 0 {
            // A start code ends the unit.
            self.byte = *self.rest.next().filter(|&&byte| self.zeros < 2 || byte != 1)?;
            self.left = if self.zeros >= 2 && self.byte == 3 { 0 } else { 8 };
            self.zeros = if self.byte == 0 { self.zeros + 1 } else { 0 };
        }
        self.left -= 1;
        self.read += 1;
        Some(self.byte >> self.left & 1 == 1)
    }

    pub fn take(&mut self, bits: u32) -> Option<u32> {
        (0..bits).try_fold(0, |value, _| Some(value << 1 | u32::from(self.flag()?)))
    }

    pub fn skip(&mut self, bits: u32) -> Option<()> {
        self.take(bits).map(drop)
    }

    /// An Exp-Golomb code.
    pub fn number(&mut self) -> Option<u32> {
        for zeros in 0..32 {
            if self.flag()? {
                return Some((1 << zeros) - 1 + self.take(zeros)?);
            }
        }
        None
    }

    pub fn skip_numbers(&mut self, count: u32) -> Option<()> {
        (0..count).try_for_each(|_| self.number().map(drop))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_not_read_on_into_the_next_unit() {
        let mut bits = Bits::new(&[0xff, 0, 0, 3, 1, 0, 0, 1, 0xff, 0xff]);
        assert_eq!((bits.take(32), bits.take(16), bits.flag()), (Some(0xff00_0001), Some(0), None));
    }

    #[test]
    fn a_packet_gets_the_parameter_sets_after_its_delimiter_with_the_latest_last() {
        let mut sets = ParameterSets::default();
        for id in [1, 2, 1] {
            sets.note(Standard::H264, &[0, 0, 1, 0x68, id, 0, 0, 1, 0x41, 0x9a]);
        }
        let packet = sets.put_before(Standard::H264, &[0, 0, 1, 9, 0x10, 0, 0, 1, 0x65, 0x88]);
        let units = Vec::from_iter(units(&packet).map(|unit| [unit[0], unit[1]]));
        assert_eq!(units, [[9, 0x10], [0x68, 2], [0x68, 1], [0x65, 0x88]]);
    }

    #[test]
    fn escaping_leaves_no_start_code_and_is_undone() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let body = (0..rng.usize(..30)).map(|_| rng.u8(..5) * u8::from(rng.bool()));
            let bytes = Vec::from_iter([0x41].into_iter().chain(body).chain([0x80]));
            let mut escaped = Vec::new();
            escape(&bytes, &mut escaped);
            assert!(escaped.windows(3).all(|three| !matches!(three, [0, 0, 0..=2])));
            assert_eq!(unescaped(&escaped), bytes);
        }
    }
}
