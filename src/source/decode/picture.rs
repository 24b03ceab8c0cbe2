//! What a coded picture is to its neighbours: whether it needs them, and whether they need it.

use super::bitstream::{self, FrameNumbering, Signal, h264_numbering, h264_signal, h265_signal};
use crate::frame::nal::{self, Bits, NalKind, START_CODE, Standard};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PictureKind {
    /// It needs no other picture, and none after it is shown before it or needs one before it.
    Keyframe,
    /// It needs no other picture, but its numbering goes on from theirs: the start of an open GOP.
    OpenKeyframe,
    /// Others may need it.
    #[default]
    Reference,
    /// No other needs it.
    Disposable,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct CodedPicture {
    pub kind: PictureKind,
    /// If it directly follows an open keyframe, it is shown before that.
    pub may_lead: bool,
    /// The unit type of its slices, if decoding can start at any of that type.
    pub key_type: Option<u8>,
    /// The first byte of an H.264 recovery point that came with it.
    pub recovery: Option<u8>,
    /// A frame that this one may refer to never came.
    pub follows_gap: bool,
    /// From a sequence parameter set that came with it.
    pub signal: Option<Signal>,
}

impl CodedPicture {
    pub fn is_keyframe(self) -> bool {
        matches!(self.kind, PictureKind::Keyframe | PictureKind::OpenKeyframe)
    }
}

/// Follows a stream, one packet at a time. H.264 and H.265 must be in Annex B form.
#[derive(Default)]
pub struct HeaderReader {
    /// Of any other codec, only the packets' flags are known.
    standard: Option<Standard>,
    numbering: Option<FrameNumbering>,
    last_reference: Option<u32>,
    /// Until an H.264 stream marks a keyframe, any intra picture is taken for one.
    marks_keyframes: bool,
    /// H.265's lower temporal layers are references for it, whatever their type says.
    top_layer: Option<u8>,
    /// Whether H.265's parameter sets allow for reordering, and whether any picture is of the kind.
    may_reorder: bool,
    reorders: bool,
    last_time: Option<gst::ClockTime>,
    /// A time has stepped back, or is left open, as in an AVI.
    is_dated_well: bool,
}

impl HeaderReader {
    pub fn new(media_type: &str) -> Self {
        Self { standard: Standard::of(media_type), ..Self::default() }
    }

    /// Reads up to the first slice. `is_flagged` is the parser's word for a keyframe, which it gives
    /// to too many.
    pub fn read(&mut self, packet: &[u8], is_flagged: bool) -> CodedPicture {
        let mut picture = CodedPicture::default();
        let Some(standard) = self.standard else {
            picture.kind = if is_flagged { PictureKind::Keyframe } else { picture.kind };
            return picture;
        };
        for (kind, unit) in nal::headers(standard, packet) {
            let bits = &mut Bits::new(&unit[1..]);
            picture.key_type = (kind == NalKind::KeySlice).then(|| standard.unit_type(unit[0]));
            match (standard, kind) {
                (_, NalKind::Sei) => {
                    picture.recovery = picture.recovery.or(nal::recovery_point(&unit[1..]))
                }
                (Standard::H264, NalKind::Sps) => {
                    self.numbering = h264_numbering(bits);
                    picture.signal = self.numbering.and_then(|_| h264_signal(bits));
                }
                (Standard::H265, NalKind::Sps) => {
                    self.top_layer = unit.get(2).map(|byte| byte >> 1 & 7);
                    let ordering = bitstream::h265_ordering(&mut bits.clone());
                    self.may_reorder = ordering.is_some_and(|(_, pictures)| pictures > 0);
                    picture.signal = h265_signal(bits);
                }
                (Standard::H264, NalKind::KeySlice | NalKind::Slice) => {
                    (picture.kind, picture.may_lead) =
                        self.h264_kind(unit, is_flagged, picture.recovery.is_some());
                    picture.follows_gap = self.h264_step(unit, is_flagged) > Some(1);
                    self.reorders |= picture.may_lead;
                }
                (Standard::H265, NalKind::KeySlice | NalKind::Slice) => {
                    (picture.kind, picture.may_lead) = self.h265_kind(unit);
                    let is_between = picture.may_lead || picture.kind == PictureKind::Disposable;
                    self.reorders |= self.may_reorder && is_between;
                }
                _ => {}
            }
        }
        picture
    }

    /// Takes the `time` at which the packet that was read last claims to be shown, and says whether
    /// the times so far are really those of decoding. So they are where raw video with B-frames was
    /// put into a container without decoding it.
    pub fn is_misdated(&mut self, time: Option<gst::ClockTime>) -> bool {
        self.is_dated_well |= time.is_none() || std::mem::replace(&mut self.last_time, time) > time;
        self.reorders && !self.is_dated_well
    }

    /// A slice's kind, and whether it may lead.
    fn h264_kind(&mut self, slice: &[u8], is_flagged: bool, recovers: bool) -> (PictureKind, bool) {
        let mut bits = Bits::new(&slice[1..]);
        let slice_type = bits.number().and(bits.number()).map(|number| number % 5);
        let is_idr = Standard::H264.kind(slice[0]) == NalKind::KeySlice;
        let kind = match slice_type {
            _ if is_idr => PictureKind::Keyframe,
            Some(2) if is_flagged && (recovers || !self.marks_keyframes) => {
                PictureKind::OpenKeyframe
            }
            _ if slice[0] & 0x60 == 0 => PictureKind::Disposable,
            _ => PictureKind::Reference,
        };
        self.marks_keyframes |= is_idr || recovers;
        (kind, slice_type == Some(1))
    }

    /// How far a slice's number is past that of the last reference frame.
    fn h264_step(&mut self, slice: &[u8], is_flagged: bool) -> Option<u32> {
        let last = self.last_reference.filter(|_| !is_flagged);
        let (number, step) = self.numbering?.read(&mut Bits::new(&slice[1..]), last)?;
        self.last_reference = Some(number.wrapping_sub(u32::from(slice[0] & 0x60 == 0)));
        Some(step)
    }

    fn h265_kind(&self, slice: &[u8]) -> (PictureKind, bool) {
        let layer = slice.get(1).and_then(|byte| (byte & 7).checked_sub(1));
        let unit_type = Standard::H265.unit_type(slice[0]);
        let kind = match unit_type {
            20 => PictureKind::Keyframe,
            16..=21 => PictureKind::OpenKeyframe,
            0..=14 if unit_type & 1 == 0 && layer == self.top_layer => PictureKind::Disposable,
            _ => PictureKind::Reference,
        };
        (kind, matches!(unit_type, 6..=9))
    }

    /// An open H.264 keyframe, numbered as a stream's first frame. Decoders make up frames for a
    /// gap in the numbers, and GStreamer's software decoder then loses the real one.
    pub fn renumbered(&self, packet: &[u8]) -> Option<Vec<u8>> {
        let (numbering, mut renumbered) = (self.numbering?, Vec::with_capacity(packet.len()));
        for (header, extent) in nal::extents(packet) {
            let unit = &packet[extent][START_CODE.len()..];
            renumbered.extend([0, 0, 0, 1]);
            if Standard::H264.kind(header) == NalKind::Slice {
                let mut slice = nal::unescaped(unit);
                for bit in numbering.place(unit.get(1..)?)? {
                    *slice.get_mut(1 + bit / 8)? &= !(0x80 >> (bit % 8));
                }
                nal::escape(&slice, &mut renumbered);
            } else {
                renumbered.extend(unit);
            }
        }
        Some(renumbered)
    }
}

#[cfg(test)]
mod tests {
    use super::PictureKind::*;
    use super::*;

    fn kinds(media_type: &str, packets: &[&[u8]]) -> Vec<PictureKind> {
        let mut reader = HeaderReader::new(media_type);
        let read = |nal: &&[u8]| reader.read(&[&[0, 0, 1], *nal].concat(), true).kind;
        packets.iter().map(read).collect()
    }

    #[test]
    fn an_h264_intra_picture_is_a_keyframe_only_if_the_stream_marks_it_or_marks_none() {
        let (intra, idr, predicted) = ([0x41, 0x88], [0x65, 0x88], [0x41, 0x9a]);
        let marked = |slice: [u8; 2]| [&[6, 6, 1, 0xc4, 0x80, 0, 0, 1], &slice[..]].concat();
        let packets: [&[u8]; 6] =
            [&intra, &idr, &intra, &marked(intra), &marked(predicted), &[0x01, 0x9e]];
        let expected = [OpenKeyframe, Keyframe, Reference, OpenKeyframe, Reference, Disposable];
        assert_eq!(kinds("video/x-h264", &packets), expected);
    }

    #[test]
    fn an_h265_picture_is_disposable_only_in_the_top_layer() {
        let packets: [&[u8]; 4] = [&[0, 1], &[0x42, 1, 0x03, 0, 0, 1, 0, 1], &[0, 2], &[2, 2]];
        assert_eq!(kinds("video/x-h265", &packets), [Reference, Reference, Disposable, Reference]);
    }

    #[test]
    fn b_frames_are_misdated_only_while_their_times_rise() {
        let (idr, predicted, between) = ([0x65, 0x88], [0x41, 0x9a], [0x01, 0x9e]);
        for (last, times, expected) in [
            (between, [Some(0), Some(1), Some(2)], true),
            (between, [Some(0), Some(2), Some(1)], false),
            (between, [Some(0), None, Some(2)], false),
            (predicted, [Some(0), Some(1), Some(2)], false),
        ] {
            let mut reader = HeaderReader::new("video/x-h264");
            let found = [idr, predicted, last].iter().zip(times).fold(false, |_, (slice, time)| {
                reader.read(&[&START_CODE[..], slice].concat(), false);
                reader.is_misdated(time.map(gst::ClockTime::from_seconds))
            });
            assert_eq!(found, expected, "{times:?}");
        }
    }

    #[test]
    fn noise_is_read_without_a_panic_and_sometimes_as_a_header() {
        let mut random = fastrand::Rng::with_seed(3);
        for (media_type, headers) in [("video/x-h264", [0x67, 0x41]), ("video/x-h265", [0x42, 2])] {
            let mut reader = HeaderReader::new(media_type);
            let mut signals = 0;
            for _ in 0..3000 {
                let mut unit = Vec::new();
                for header in headers {
                    unit.extend([0, 0, 1, header]);
                    let mask = random.u8(..);
                    unit.extend((0..random.usize(..120)).map(|_| random.u8(..) & mask));
                }
                signals += usize::from(reader.read(&unit, false).signal.is_some());
            }
            assert!(signals > 0, "{media_type}");
        }
    }
}
