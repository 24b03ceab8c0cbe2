//! Patches the index of an MP4 that comes through a pipe or from a server, as a file's is patched.

use std::sync::Mutex;

use gst::prelude::*;

use super::container;
use crate::base::sync::lock;

/// The longest header of a box.
const HEADER: u64 = 16;
/// A larger index is passed on as it is.
const MAX_INDEX: u64 = 64 << 20;

#[derive(Default)]
struct Search {
    /// The start of the index, or of a header that is not whole yet.
    held: Option<gst::Buffer>,
    /// Where the next box starts, from the first byte that has not been passed on.
    next: u64,
}

/// Holds back the index on its way into the demuxer's `input`, until it is whole.
pub fn patch_index(input: &gst::Pad) {
    // GStreamer 1.14 prints an alarm for each buffer that is held back at an input.
    input.connect_linked(|_, output| hold_index(output));
}

fn hold_index(output: &gst::Pad) {
    use gst::{PadProbeReturn as Verdict, PadProbeType as Type};
    let search = Mutex::new(Search::default());
    output.add_probe(Type::PUSH | Type::BUFFER | Type::EVENT_DOWNSTREAM, move |_, info| {
        let search = &mut *lock(&search);
        // The demuxer has asked for the box after the frames.
        if info.event().is_some_and(|event| event.type_() == gst::EventType::Segment) {
            *search = Search::default();
        }
        let Some(buffer) = info.buffer_mut() else { return Verdict::Ok };
        if let Some(mut held) = search.held.take() {
            held.append(buffer.clone());
            *buffer = held;
        }
        let len = buffer.size() as u64;
        while search.next < len {
            let bytes = |at: u64, into: &mut [u8]| {
                at.saturating_add(into.len() as u64) <= len
                    && buffer.copy_to_slice(at as usize, into).is_ok()
            };
            let found = container::boxes(&bytes, search.next..u64::MAX).next();
            match found {
                Some((name, body)) if name != *b"moov" => search.next = body.end,
                Some((_, index)) if index.end <= len => {
                    for (at, bytes) in
                        container::mp4_patches(&bytes, index).into_iter().flatten().flatten()
                    {
                        let _ = buffer.make_mut().copy_from_slice(at as usize, &bytes);
                    }
                    return Verdict::Remove;
                }
                Some((_, index)) if index.end > len + MAX_INDEX => return Verdict::Remove,
                None if search.next + HEADER <= len => return Verdict::Remove,
                _ => {
                    search.held = Some(buffer.clone());
                    return Verdict::Handled;
                }
            }
        }
        search.next -= len;
        Verdict::Ok
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What comes out when `bytes` go in as pieces of `piece`.
    fn pass(bytes: &[u8], piece: usize) -> Vec<u8> {
        let (sender, passed) = crossbeam_channel::unbounded();
        let input = gst::Pad::builder(gst::PadDirection::Sink).event_function(|_, _, _| true);
        let input = input.chain_function(move |_, _, buffer| {
            sender.send(buffer.map_readable().unwrap().to_vec()).unwrap();
            Ok(gst::FlowSuccess::Ok)
        });
        let (source, input) = (gst::Pad::new(gst::PadDirection::Src), input.build());
        patch_index(&input);
        source.set_active(true).and(input.set_active(true)).unwrap();
        source.link(&input).unwrap();
        let segment = gst::FormattedSegment::<gst::format::Bytes>::new();
        source.push_event(gst::event::StreamStart::new("test"));
        source.push_event(gst::event::Segment::new(&segment));
        for piece in bytes.chunks(piece) {
            source.push(gst::Buffer::from_slice(piece.to_vec())).unwrap();
        }
        passed.try_iter().flatten().collect()
    }

    #[test]
    fn only_the_length_changes_in_pieces_of_any_size_and_noise_causes_no_panic() {
        gst::init().unwrap();
        let boxed = |name: &[u8], body: &[u8]| {
            [&(body.len() as u32 + 8).to_be_bytes(), name, body].concat()
        };
        let header = |name, seconds: u32| {
            boxed(name, [0, 0, 0, 1, seconds].map(u32::to_be_bytes).as_flattened())
        };
        let file = |video_seconds| {
            let media = [header(b"mdhd", video_seconds), boxed(b"hdlr", b"\0\0\0\0\0\0\0\0vide")];
            let index = [header(b"mvhd", 100), boxed(b"trak", &boxed(b"mdia", &media.concat()))];
            [boxed(b"ftyp", b"isom"), boxed(b"mdat", &[7; 50]), boxed(b"moov", &index.concat())]
                .concat()
        };
        let mut random = fastrand::Rng::with_seed(1);
        for piece in 1..200 {
            let mut bytes = file(1);
            assert_eq!(pass(&bytes, piece), file(100), "{piece}");
            for _ in 0..10 {
                bytes[random.usize(..file(1).len())] = random.choice([0, 1, 9, 255]).unwrap();
                assert!(pass(&bytes, piece).len() <= bytes.len());
            }
        }
    }
}
