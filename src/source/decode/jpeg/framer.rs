//! Gives a decoder plain Motion JPEG picture by picture, as a container does, so that several can
//! share it. GStreamer's `jpegparse` ends the stream at one bad picture.

use std::sync::Mutex;

use gst::prelude::*;

use super::splitter::{Piece, Splitter};
use crate::base::error::Result;
use crate::base::plugins::{element, on_event, pad};
use crate::base::sync::lock;
use crate::source::bus::BusEvent;

/// More bytes than this without an end are no picture.
const MOST_BYTES: usize = 64 << 20;

pub fn framer() -> Result<gst::Element> {
    use gst::PadProbeType as Type;
    let framer = element("identity", &[])?;
    let (exit, splitter) = (pad(&framer, "src")?, Mutex::new(Splitter::default()));
    // Otherwise `jpegdec` looks for the pictures again, and may never get past a bad one.
    on_event(&exit, |_, event| {
        if matches!(event.view(), gst::EventView::Segment(it) if is_of_bytes(it)) {
            *event = gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new());
        }
    });
    let watched = Type::BUFFER | Type::EVENT_DOWNSTREAM;
    pad(&framer, "sink")?.add_probe(watched, move |entrance, info| {
        let segment = entrance.sticky_event::<gst::event::Segment>(0);
        if segment.is_none_or(|it| !is_of_bytes(&it)) {
            return gst::PadProbeReturn::Ok;
        }
        let splitter = &mut *lock(&splitter);
        let Some(chunk) = info.buffer().cloned() else {
            let kind = info.event().map(|event| event.type_());
            if matches!(kind, Some(gst::EventType::Eos | gst::EventType::Segment))
                && let Some(last) = std::mem::take(splitter).into_rest()
            {
                let _ = exit.push(gst::Buffer::from_mut_slice(last));
            }
            return gst::PadProbeReturn::Ok;
        };
        chunk.map_readable().into_iter().for_each(|bytes| splitter.push(&bytes));
        let (mut pts, mut flow) = (chunk.pts(), Ok(gst::FlowSuccess::Ok));
        while flow.is_ok()
            && let Some(piece) = splitter.next()
        {
            let (Piece::Picture(bytes) | Piece::Cut(bytes)) = piece;
            let mut picture = gst::Buffer::from_mut_slice(bytes);
            picture.make_mut().set_pts(pts.take());
            picture.make_mut().set_duration(chunk.duration());
            flow = exit.push(picture);
        }
        if splitter.waiting() > MOST_BYTES {
            *splitter = Splitter::default();
            BusEvent::Damage.post_at(entrance);
        }
        info.flow_res = flow;
        gst::PadProbeReturn::Handled
    });
    Ok(framer)
}

fn is_of_bytes(event: &gst::event::Segment) -> bool {
    event.segment().format() == gst::Format::Bytes
}
