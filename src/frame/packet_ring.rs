//! A source's last seconds, as it compressed them.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Mutex;

use super::nal::{self, NalKind, Standard};
use crate::base::plugins::media_type;
use crate::base::sync::lock;

/// Ten minutes at 7 Mbit/s. Beyond it the oldest packets go, wanted or not.
const MAX_BYTES: usize = 512 << 20;

/// One compressed frame. H.264 and H.265 are in Annex B form.
#[derive(Clone)]
pub struct Packet {
    /// A keyframe lacks the flag `DELTA_UNIT`.
    pub buffer: gst::Buffer,
    pub caps: gst::Caps,
    /// How often the source has reconnected.
    pub epoch: u32,
    /// When it is shown, on the scale of the results.
    pub pts_ms: f64,
}

/// The source adds packets, and whoever cuts clips says which may go.
#[derive(Default)]
pub struct PacketRing(Mutex<RingState>);

#[derive(Default)]
struct RingState {
    /// In decoding order.
    queue: VecDeque<Packet>,
    bytes: usize,
    /// The last that a keyframe had.
    parameter_sets: Vec<u8>,
}

impl PacketRing {
    pub fn push(&self, mut packet: Packet) {
        // This is a copy, as a camera's driver has only a few buffers, and waits for them.
        let Ok(mut bytes) = packet.buffer.map_readable().map(|bytes| bytes.to_vec()) else {
            return;
        };
        let (mut packets, mut flags) = (lock(&self.0), gst::BufferFlags::DELTA_UNIT);
        if is_keyframe(&packet) {
            complete_keyframe(&mut bytes, media_type(&packet.caps), &mut packets.parameter_sets);
            flags = gst::BufferFlags::empty();
        }
        packet.buffer = gst::Buffer::from_mut_slice(bytes);
        packet.buffer.make_mut().set_flags(flags);
        packets.bytes += packet.buffer.size();
        packets.queue.push_back(packet);
        while packets.bytes > MAX_BYTES && packets.queue.len() > 1 {
            packets.drop_first(1);
        }
    }

    /// The times of the first packet and the last, once there has been one.
    pub fn span_ms(&self) -> Option<[f64; 2]> {
        let queue = &lock(&self.0).queue;
        Some([queue.front()?.pts_ms, queue.back()?.pts_ms])
    }

    pub fn clear(&self) {
        *lock(&self.0) = RingState::default();
    }

    /// Forgets what no picture from `time_ms` on needs.
    pub fn keep_from(&self, time_ms: f64) {
        let mut packets = lock(&self.0);
        let keyframe = last_keyframe(packets.queue.iter(), time_ms);
        packets.drop_first(keyframe.unwrap_or(0));
    }

    /// The packets that show the time from `start_ms` to `end_ms`, as far as they are there and of
    /// one stream with the frame at `around_ms`.
    pub fn cut(&self, [start_ms, around_ms, end_ms]: [f64; 3]) -> Vec<Packet> {
        let mut packets = lock(&self.0);
        let mut streams = packets.queue.make_contiguous().chunk_by(is_same_stream);
        let first = streams.next().unwrap_or_default();
        // Results' times are rounded.
        let stream = streams.rfind(|stream| stream[0].pts_ms <= around_ms + 0.5).unwrap_or(first);
        let from =
            last_keyframe(stream.iter(), start_ms).or_else(|| stream.iter().position(is_keyframe));
        let rest = &stream[from.unwrap_or(stream.len())..];
        let later = rest.iter().map(|packet| packet.pts_ms).filter(|&time| time >= end_ms);
        let last_ms = later.fold(f64::INFINITY, f64::min);
        let count =
            rest.iter().rposition(|packet| packet.pts_ms <= last_ms).map_or(0, |last| last + 1);
        // Frames that follow the keyframe but are shown before it need the one before.
        rest[..count].iter().filter(|packet| packet.pts_ms >= rest[0].pts_ms).cloned().collect()
    }
}

impl RingState {
    fn drop_first(&mut self, count: usize) {
        self.bytes -= self.queue.drain(..count).map(|packet| packet.buffer.size()).sum::<usize>();
    }
}

fn is_keyframe(packet: &Packet) -> bool {
    !packet.buffer.flags().contains(gst::BufferFlags::DELTA_UNIT)
}

/// Notes an H.264 or H.265 keyframe's parameter sets, or gives it the `known` ones. The parser
/// repeats them only before IDR frames, and a stream with open groups may have just one of those.
fn complete_keyframe(frame: &mut Vec<u8>, codec: &str, known: &mut Vec<u8>) {
    let Some(standard) = Standard::of(codec) else { return };
    let extents = nal::extents(frame).into_iter();
    let units = Vec::from_iter(extents.map(|(header, extent)| (standard.kind(header), extent)));
    // A frame may bring a picture's set without the sequence's.
    let first = if standard == Standard::H264 { NalKind::Sps } else { NalKind::Vps };
    if units.iter().any(|(kind, _)| *kind == first) {
        let sets = units.into_iter().filter(|(kind, _)| kind.is_parameter_set());
        *known = sets.flat_map(|(_, extent)| &frame[extent]).copied().collect();
    } else {
        let after = units.iter().find(|(kind, _)| *kind != NalKind::Delimiter);
        let at = after.map_or(frame.len(), |(_, extent)| extent.start);
        frame.splice(at..at, known.iter().copied());
    }
}

/// The position of the last keyframe that is shown by `time_ms`.
fn last_keyframe<'a>(packets: impl Iterator<Item = &'a Packet>, time_ms: f64) -> Option<usize> {
    let keyframes = packets.enumerate().filter(|(_, packet)| is_keyframe(packet));
    keyframes.take_while(|(_, packet)| packet.pts_ms <= time_ms).last().map(|(index, _)| index)
}

/// A parser learns more of a stream as it goes, so not every change of caps starts another.
fn is_same_stream(a: &Packet, b: &Packet) -> bool {
    let format = |packet: &Packet| {
        let fields = packet.caps.structure(0)?;
        let size = ["width", "height"].map(|side| fields.get::<i32>(side).ok());
        Some((fields.name().to_owned(), size))
    };
    a.epoch == b.epoch && (a.caps.as_ptr() == b.caps.as_ptr() || format(a) == format(b))
}

impl fmt::Debug for PacketRing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PacketRing").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_starts_at_a_keyframe_holds_every_wanted_frame_and_ends_at_a_reconnect() {
        gst::init().unwrap();
        let (mut rng, caps) =
            (fastrand::Rng::with_seed(4), gst::Caps::new_empty_simple("video/x-h264"));
        for _ in 0..200 {
            let (ring, group) = (PacketRing::default(), 3 * rng.u32(1..9));
            // Each third frame is decoded ahead of the two before it.
            for frame in (0..100).flat_map(|third: u32| [2, 0, 1].map(|at| 3 * third + at)) {
                let mut buffer = gst::Buffer::from_slice([0]);
                if frame % group != 2 {
                    buffer.make_mut().set_flags(gst::BufferFlags::DELTA_UNIT);
                }
                let (caps, epoch) = (caps.clone(), frame / 240);
                ring.push(Packet { buffer, caps, epoch, pts_ms: frame.into() });
            }
            let (start, length) = (rng.u32(2..200), rng.u32(..80));
            ring.keep_from(start.into());
            assert!(ring.span_ms().unwrap()[0] > f64::from(start) - f64::from(group));
            let cut = ring.cut([start, start, start + length].map(f64::from));
            let mut times = Vec::from_iter(cut.iter().map(|packet| packet.pts_ms as u32));
            times.sort_unstable();
            assert!(is_keyframe(&cut[0]) && cut[0].pts_ms as u32 == times[0] && times[0] <= start);
            let wanted = Vec::from_iter(times[0]..=(start + length).min(239));
            assert!(times.starts_with(&wanted) && times.len() <= wanted.len() + 2, "{times:?}");
            assert!(cut.iter().all(|packet| packet.epoch == 0));
        }
    }
}
