//! What a coded frame's NAL units say about decoding from there.

use crate::frame::nal::{NalKind, Standard, recovery_point};

/// A stream has few distinct parameter sets; this bounds those kept from a hostile one.
const MOST_PARAMETER_SETS: usize = 64;

/// Follows a stream whose NAL units each start with their length, as in MP4 and Matroska.
pub struct Units {
    /// Whether the decoder can start at an H.264 recovery point. GStreamer's software decoder
    /// loses that frame, and so the rest of its group.
    pub takes_recovery_points: bool,
    pub standard: Standard,
    length_bytes: usize,
    /// Those sent among the frames, oldest first, with their lengths.
    parameter_sets: Vec<Vec<u8>>,
}

impl Units {
    /// `None` unless this is H.264 or H.265 with its configuration record.
    pub fn new(media_type: &str, codec_data: &[u8]) -> Option<Self> {
        // A record starts with its version, where an AVI's header may have a start code.
        let standard = Standard::of(media_type).filter(|_| codec_data.first() == Some(&1))?;
        let at = if standard == Standard::H265 { 21 } else { 4 };
        let (length_bytes, parameter_sets) = (usize::from(codec_data.get(at)? & 3) + 1, Vec::new());
        Some(Self { takes_recovery_points: true, standard, length_bytes, parameter_sets })
    }

    /// Reads the next frame, and says whether all that is shown from it on decodes exactly without
    /// the frames before. A container's keyframe flag alone does not promise that.
    pub fn is_entry(&mut self, mut frame: &[u8]) -> bool {
        let mut is_entry = false;
        while let Some((length, rest)) = frame.split_at_checked(self.length_bytes) {
            let length = length.iter().fold(0, |length, &byte| length << 8 | usize::from(byte));
            let Some(([header, payload @ ..], after)) = rest.split_at_checked(length) else {
                break;
            };
            match self.standard.kind(*header) {
                NalKind::KeySlice => is_entry = true,
                NalKind::Sei => is_entry |= self.takes_recovery_points && recovers_at_once(payload),
                kind if kind.is_parameter_set() => {
                    self.remember(&frame[..self.length_bytes + length])
                }
                _ => {}
            }
            frame = after;
        }
        is_entry
    }

    /// What a decoder that starts at the last frame read has missed.
    pub fn parameter_sets(&self) -> Vec<u8> {
        self.parameter_sets.concat()
    }

    fn remember(&mut self, unit: &[u8]) {
        self.parameter_sets.retain(|known| known != unit);
        if self.parameter_sets.len() == MOST_PARAMETER_SETS {
            self.parameter_sets.remove(0);
        }
        self.parameter_sets.push(unit.to_vec());
    }
}

/// Whether H.264 SEI messages hold a recovery point after 0 frames, with an exact match.
fn recovers_at_once(messages: &[u8]) -> bool {
    recovery_point(messages).is_some_and(|bits| bits >> 6 == 0b11)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn h264() -> Units {
        Units::new("video/x-h264", &[1, 100, 0, 40, 0xfc]).unwrap()
    }

    #[test]
    fn only_an_idr_or_an_exact_recovery_point_is_an_entry() {
        assert!(h264().is_entry(&[2, 0x65, 0x88]));
        assert!(h264().is_entry(&[7, 6, 1, 1, 0, 6, 1, 0xc4, 2, 0x41, 0x88]));
        assert!(!h264().is_entry(&[2, 0x41, 0x88]), "a plain I frame");
        assert!(!h264().is_entry(&[4, 6, 6, 1, 0x0f, 2, 0x41, 0x88]), "gradual refresh");
    }

    #[test]
    fn the_latest_parameter_sets_come_last() {
        let mut units = h264();
        for frame in [[2, 0x68, 1], [2, 0x68, 2], [2, 0x68, 1]] {
            units.is_entry(&frame);
        }
        assert_eq!(units.parameter_sets(), [2, 0x68, 2, 2, 0x68, 1]);
    }
}
