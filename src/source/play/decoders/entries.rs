//! Finds the packets at which a new decoder can start. A container's keyframe flag alone does not
//! promise that.

use crate::frame::nal::{ParameterSets, Standard};
use crate::source::address::jpeg;
use crate::source::decode::picture::{CodedPicture, HeaderReader};

/// H.265's type of the picture that starts an open GOP.
const CLEAN_RANDOM_ACCESS: u8 = 21;

/// Follows a stream, one packet at a time. H.264 and H.265 must be in Annex B form.
#[derive(Default)]
pub struct Entries {
    codec: String,
    /// Whether the decoder can start at an H.264 recovery point. GStreamer's software decoder
    /// loses that frame, and so the rest of its group.
    takes_recovery_points: bool,
    parameter_sets: ParameterSets,
    headers: HeaderReader,
    /// Whether any packet so far has had a time of some kind, and any has lacked that of its showing.
    has_times: bool,
    has_untimed: bool,
    /// Whether any but a keyframe has had the latter.
    has_timed_delta: bool,
    follows_jpeg: bool,
}

impl Entries {
    pub fn new(codec: &str, takes_recovery_points: bool) -> Self {
        let headers = HeaderReader::new(codec);
        Self { codec: codec.to_owned(), headers, takes_recovery_points, ..Self::default() }
    }

    /// Whether any are ever found in `codec`.
    pub fn knows(codec: &str) -> bool {
        Standard::of(codec).is_some()
            || ["video/x-vp8", "video/x-vp9", "video/x-av1", "image/jpeg"].contains(&codec)
    }

    /// Reads the next packet. If all that is shown from it on decodes exactly without those before,
    /// returns it with what a new decoder has missed, and whether it starts an open GOP.
    pub fn read(&mut self, packet: &gst::Buffer) -> Option<(gst::Buffer, bool)> {
        let has_time = packet.pts().or(packet.dts()).is_some();
        self.has_times |= has_time;
        self.has_untimed |= packet.pts().is_none();
        let bytes = packet.map_readable().ok()?;
        let is_flagged = !packet.flags().contains(gst::BufferFlags::DELTA_UNIT);
        self.has_timed_delta |= !is_flagged && packet.pts().is_some();
        let Some(standard) = Standard::of(&self.codec) else {
            let is_entry = self.stands_alone(&bytes, is_flagged, has_time);
            return is_entry.then(|| (packet.clone(), false));
        };
        self.parameter_sets.note(standard, &bytes);
        let picture = self.headers.read(&bytes, is_flagged);
        // A decoder mends such times only once it has got some wrong, which each run's would.
        let is_misdated = self.headers.is_misdated(packet.pts());
        let is_open = self.opens_gop(picture).filter(|_| is_flagged && !is_misdated)?;
        // A decoder guesses a missing time from those before, and leading frames are known by theirs.
        if self.has_times && !has_time || self.has_untimed && (is_open || self.has_timed_delta) {
            return None;
        }
        let whole = self.parameter_sets.put_before(standard, &bytes);
        let mut entry = packet.copy();
        entry.make_mut().replace_all_memory(gst::Memory::from_mut_slice(whole));
        Some((entry, is_open))
    }

    /// For the codecs without parameter sets.
    fn stands_alone(&mut self, bytes: &[u8], is_flagged: bool, has_time: bool) -> bool {
        let follows_jpeg =
            std::mem::replace(&mut self.follows_jpeg, bytes.ends_with(&[0xff, 0xd9]));
        let is_key = match (&*self.codec, bytes) {
            // A picture's thumbnail starts as a picture does.
            ("image/jpeg", _) => {
                return bytes.starts_with(&jpeg::START) && (has_time || follows_jpeg);
            }
            ("video/x-vp8", [tag, ..]) => tag & 1 == 0,
            // The sync code follows the first byte in a keyframe, unless its profile is 3.
            ("video/x-vp9", [header, 0x49, 0x83, 0x42, ..]) => header & 0x0c == 0,
            // A sequence header comes first, but for a temporal delimiter.
            ("video/x-av1", [0x12, 0, header, ..] | [header, ..]) => header >> 3 == 1,
            _ => false,
        };
        is_key && is_flagged && has_time
    }

    /// If an H.264 or H.265 packet is an entry, whether its GOP is open.
    fn opens_gop(&self, CodedPicture { key_type, recovery, .. }: CodedPicture) -> Option<bool> {
        // After 0 frames, and with an exact match.
        let recovers = self.takes_recovery_points && recovery.is_some_and(|bits| bits >> 6 == 0b11);
        key_type.map(|it| it == CLEAN_RANDOM_ACCESS).or(recovers.then_some(true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::nal;

    #[test]
    fn only_an_idr_or_an_exact_recovery_point_is_an_entry() {
        let entries = Entries::new("video/x-h264", true);
        let is_open = |units: &[&[u8]]| {
            let bytes = units.iter().flat_map(|unit| [&nal::START_CODE, *unit].concat());
            entries.opens_gop(HeaderReader::new("video/x-h264").read(&Vec::from_iter(bytes), true))
        };
        assert_eq!(is_open(&[&[0x65, 0x88]]), Some(false));
        assert_eq!(is_open(&[&[6, 1, 1, 0, 6, 1, 0xc4], &[0x41, 0x88]]), Some(true));
        assert_eq!(is_open(&[&[0x41, 0x88]]), None, "a plain I frame");
        assert_eq!(is_open(&[&[6, 6, 1, 0x0f], &[0x41, 0x88]]), None, "gradual refresh");
    }
}
