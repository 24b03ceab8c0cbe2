//! Notices an MP4 on a web server that is shorter than its own boxes say.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use gst::prelude::*;

use crate::base::sync::lock;
use crate::frame::boxes::BoxWalk;

/// A flag that is set if the answer that leaves `output` is such a file.
pub fn watch(output: &gst::Pad) -> Arc<AtomicBool> {
    let (walk, flag) = (Mutex::new(BoxWalk::default()), Arc::<AtomicBool>::default());
    let is_cut = flag.clone();
    output.add_probe(gst::PadProbeType::BUFFER, move |output, info| {
        let walk = &mut *lock(&walk);
        // After a seek the demuxer is looking for an index at the end, which a cut file lacks.
        let next = info.buffer().filter(|buffer| buffer.offset() == walk.passed);
        let bytes = next.and_then(|buffer| buffer.map_readable().ok());
        let len = output.query_duration::<gst::format::Bytes>();
        let Some((bytes, len)) = bytes.zip(len) else { return gst::PadProbeReturn::Remove };
        walk.add(&bytes);
        is_cut.store(walk.least_len > *len, Relaxed);
        if walk.next_box < *len { gst::PadProbeReturn::Ok } else { gst::PadProbeReturn::Remove }
    });
    flag
}
