//! What a coded picture is to its neighbours: whether it needs them, and whether they need it.

use super::bitstream::{Bits, FrameNumbering, h264_numbering, nal_units};

const SEI_RECOVERY_POINT: u8 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PictureKind {
    /// It needs no other picture, and none after it is shown before it or needs one before it.
    Keyframe,
    /// It needs no other picture, but its numbering goes on from theirs: the start of an open GOP.
    OpenKeyframe,
    /// Others may need it.
    Reference,
    /// No other needs it.
    Disposable,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CodedPicture {
    pub kind: PictureKind,
    /// If it directly follows an open keyframe, it is shown before that.
    pub may_lead: bool,
}

impl CodedPicture {
    pub fn is_keyframe(self) -> bool {
        matches!(self.kind, PictureKind::Keyframe | PictureKind::OpenKeyframe)
    }
}

/// Follows a stream, one packet at a time. H.264 and H.265 must be in Annex B form.
pub enum Classifier {
    H264 {
        numbering: Option<FrameNumbering>,
        /// Until the stream marks a keyframe, any intra picture is taken for one.
        marks_keyframes: bool,
    },
    H265 {
        /// Lower temporal layers are references for it, whatever their type says.
        top_layer: Option<u8>,
    },
    /// Only its packets' flags are known.
    Other,
}

impl Classifier {
    pub fn new(media_type: &str) -> Self {
        match media_type {
            "video/x-h264" => Self::H264 { numbering: None, marks_keyframes: false },
            "video/x-h265" => Self::H265 { top_layer: None },
            _ => Self::Other,
        }
    }

    /// `is_flagged` is the parser's word for a keyframe, which it gives to too many.
    pub fn read(&mut self, packet: &[u8], is_flagged: bool) -> CodedPicture {
        use PictureKind::*;
        let mut is_recovery_point = false;
        match self {
            Self::H264 { numbering, marks_keyframes } => {
                for nal in nal_units(packet) {
                    let mut bits = Bits::new(&nal[1..]);
                    match nal[0] & 31 {
                        6 => is_recovery_point |= recovery_point(&nal[1..]).is_some(),
                        7 => *numbering = h264_numbering(&mut bits),
                        unit @ (1 | 5) => {
                            let slice = bits.number().and(bits.number()).map(|slice| slice % 5);
                            let is_open = is_recovery_point || !*marks_keyframes;
                            let kind = match slice {
                                _ if unit == 5 => Keyframe,
                                Some(2) if is_open && is_flagged => OpenKeyframe,
                                _ if nal[0] & 0x60 == 0 => Disposable,
                                _ => Reference,
                            };
                            *marks_keyframes |= unit == 5 || is_recovery_point;
                            return CodedPicture { kind, may_lead: slice == Some(1) };
                        }
                        _ => {}
                    }
                }
            }
            Self::H265 { top_layer } => {
                for nal in nal_units(packet) {
                    let layer = nal.get(1).and_then(|byte| (byte & 7).checked_sub(1));
                    let unit = nal[0] >> 1;
                    let kind = match unit {
                        20 => Keyframe,
                        16..=21 => OpenKeyframe,
                        0..=14 if unit % 2 == 0 && layer == *top_layer => Disposable,
                        0..=31 => Reference,
                        33 => {
                            *top_layer = nal.get(2).map(|byte| byte >> 1 & 7);
                            continue;
                        }
                        _ => continue,
                    };
                    return CodedPicture { kind, may_lead: matches!(unit, 6..=9) };
                }
            }
            Self::Other if is_flagged => return CodedPicture { kind: Keyframe, may_lead: false },
            Self::Other => {}
        }
        CodedPicture { kind: Reference, may_lead: false }
    }

    /// An open H.264 keyframe, numbered as a stream's first frame. Decoders make up frames for a
    /// gap in the numbers, and GStreamer's software decoder then loses the real one.
    pub fn renumbered(&self, packet: &[u8]) -> Option<Vec<u8>> {
        let Self::H264 { numbering: Some(numbering), .. } = self else { return None };
        let starts = Vec::from_iter(nal_units(packet).map(|nal| packet.len() - nal.len()));
        let ends = starts.iter().skip(1).map(|next| next - 3).chain([packet.len()]);
        let mut renumbered = Vec::with_capacity(packet.len());
        for (&start, end) in starts.iter().zip(ends) {
            let nal = packet.get(start..end)?;
            renumbered.extend([0, 0, 0, 1]);
            if nal.first()? & 31 == 1 {
                let mut slice = unescaped(nal);
                for bit in numbering.place(&nal[1..])? {
                    *slice.get_mut(1 + bit / 8)? &= !(0x80 >> (bit % 8));
                }
                escape(&slice, &mut renumbered);
            } else {
                renumbered.extend(nal);
            }
        }
        Some(renumbered)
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
fn unescaped(nal: &[u8]) -> Vec<u8> {
    let nal = &nal[..nal.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    let is_escape = |at: usize| nal[..=at].ends_with(&[0, 0, 3]);
    (0..nal.len()).filter(|&at| !is_escape(at)).map(|at| nal[at]).collect()
}

fn escape(bytes: &[u8], stream: &mut Vec<u8>) {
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

#[cfg(test)]
mod tests {
    use super::PictureKind::*;
    use super::*;

    fn kinds(media_type: &str, packets: &[&[u8]]) -> Vec<PictureKind> {
        let mut classifier = Classifier::new(media_type);
        let read = |nal: &&[u8]| classifier.read(&[&[0, 0, 1], *nal].concat(), true).kind;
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
