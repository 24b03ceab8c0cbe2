//! Counts a transport stream's packets on across the place where two files were joined.
//!
//! After GStreamer 1.24, `tsdemux` answers a jump in a continuity counter by dropping the frame before
//! it and the one after, which at a join is a keyframe. Up to then it kept both.

use std::collections::HashMap;
use std::sync::Mutex;

use gst::prelude::*;

use crate::base::sync::lock;

const PACKET: usize = 188;
const SYNC: u8 = 0x47;

#[derive(Default)]
struct Counters {
    /// The offset that follows the last bytes that were pulled.
    next_offset: u64,
    /// How much of the current packet has passed, and its first bytes.
    passed: usize,
    header: [u8; 3],
    /// For each PID: its last counter in the stream, and what is added to that.
    streams: HashMap<u16, (u8, u8)>,
}

impl Counters {
    /// Renumbers the next `bytes`. False once they are not plain packets.
    fn renumber(&mut self, bytes: &mut [u8]) -> bool {
        let mut at = 0;
        while let Some(byte) = bytes.get_mut(at) {
            match self.passed {
                0 if *byte != SYNC => return false,
                0..3 => self.header[self.passed] = *byte,
                3 => *byte = self.counted_on(*byte),
                _ => {}
            }
            let step = if self.passed > 3 { PACKET - self.passed } else { 1 }.min(bytes.len() - at);
            (at, self.passed) = (at + step, (self.passed + step) % PACKET);
        }
        true
    }

    /// A header's last byte. A jump is taken for a join only at the start of a table or a frame, and
    /// only to 0, where muxers start. Any other is a loss, which the demuxer must see.
    fn counted_on(&mut self, byte: u8) -> u8 {
        let ([_, high, low], counter) = (self.header, byte & 15);
        let (last, added) =
            self.streams.entry(u16::from_be_bytes([high & 31, low])).or_insert((15, 0));
        let (has_payload, is_start) = (byte & 0x10 != 0, high & 0x40 != 0);
        if has_payload && is_start && counter == 0 {
            *added = (*added + *last + 1) & 15;
        }
        if has_payload {
            *last = counter;
        }
        byte & 0xf0 | (counter + *added) & 15
    }
}

/// Does so for what enters the demuxer's `input`, if this release needs it.
pub fn bridge_joins(input: &gst::Pad) {
    if gst::version().1 <= 24 {
        return;
    }
    let counters = Mutex::new(Counters::default());
    input.add_probe(gst::PadProbeType::BUFFER, move |_, info| {
        let counters = &mut *lock(&counters);
        // The demuxer looks at both ends of a file before it plays it.
        let offset = info.mask.contains(gst::PadProbeType::PULL).then_some(info.offset);
        if let Some(offset) = offset.filter(|&offset| offset != counters.next_offset) {
            let passed = (offset % PACKET as u64) as usize;
            *counters = Counters { next_offset: offset, passed, ..Counters::default() };
        }
        let Some(Ok(mut bytes)) = info.buffer_mut().map(|it| it.make_mut().map_writable()) else {
            return gst::PadProbeReturn::Ok;
        };
        counters.next_offset += bytes.len() as u64;
        if counters.renumber(&mut bytes) {
            gst::PadProbeReturn::Ok
        } else {
            gst::PadProbeReturn::Remove
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_join_is_bridged_and_a_loss_is_not_in_pieces_of_any_size() {
        let stream = |counters: [u8; 7]| {
            let packet = |(counter, is_start): (u8, u8)| {
                [&[SYNC, is_start << 6 | 1, 0, 0x10 | counter], &[SYNC; PACKET - 4][..]].concat()
            };
            Vec::from_iter(counters.into_iter().zip([1, 0, 1, 0, 1, 0, 0]).flat_map(packet))
        };
        for piece in 1..400 {
            let (mut bytes, mut counters) = (stream([0, 1, 0, 1, 5, 6, 0]), Counters::default());
            assert!(bytes.chunks_mut(piece).all(|piece| counters.renumber(piece)));
            assert!(bytes == stream([0, 1, 2, 3, 7, 8, 2]), "{piece}");
        }
    }
}
