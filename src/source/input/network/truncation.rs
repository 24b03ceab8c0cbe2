//! Notices an MP4 on a web server that is shorter than its own boxes say.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use gst::prelude::*;

use crate::base::sync::lock;
use crate::source::demuxer::container;

/// Follows the top-level boxes through an answer.
#[derive(Default)]
struct Walk {
    /// How many bytes have passed, and the last of them, which may be the start of a header.
    passed: u64,
    tail: Vec<u8>,
    next_box: u64,
}

impl Walk {
    /// Whether a file of `len` bytes is cut short, once that is known.
    fn take(&mut self, bytes: &[u8], len: u64) -> Option<bool> {
        self.passed += bytes.len() as u64;
        if self.next_box >= self.passed {
            return (self.next_box >= len).then_some(false);
        }
        let held = [&self.tail, bytes].concat();
        let start = self.passed - held.len() as u64;
        let read = |at: u64, into: &mut [u8]| {
            let rest = at.checked_sub(start).and_then(|at| held.get(at as usize..));
            rest.and_then(|rest| rest.get(..into.len()))
                .map(|it| into.copy_from_slice(it))
                .is_some()
        };
        for (name, body) in container::boxes(&read, self.next_box..len) {
            if self.next_box == 0 && name != *b"ftyp" {
                return Some(false);
            } else if body.end > len {
                return Some(matches!(&name, b"mdat" | b"moof" | b"moov"));
            }
            self.next_box = body.end;
        }
        self.tail = held[held.len().saturating_sub(16)..].to_vec();
        None
    }
}

/// Sets `is_cut` if the answer that leaves `output` is such a file.
pub fn watch(output: &gst::Pad, is_cut: Arc<AtomicBool>) {
    let walk = Mutex::new(Walk::default());
    output.add_probe(gst::PadProbeType::BUFFER, move |output, info| {
        let walk = &mut *lock(&walk);
        // After a seek the demuxer is looking for an index at the end, which a cut file lacks.
        let next = info.buffer().filter(|buffer| buffer.offset() == walk.passed);
        let bytes = next.and_then(|buffer| buffer.map_readable().ok());
        let len = output.query_duration::<gst::format::Bytes>();
        let verdict = bytes.zip(len).map_or(Some(false), |(bytes, len)| walk.take(&bytes, *len));
        is_cut.store(verdict == Some(true), Relaxed);
        verdict.map_or(gst::PadProbeReturn::Ok, |_| gst::PadProbeReturn::Remove)
    });
}
