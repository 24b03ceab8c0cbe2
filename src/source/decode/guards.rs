//! Probes at a decoder's entrance, which keep from it what it would mishandle.

use std::sync::Mutex;

use gst::prelude::*;

use super::jetson;
use crate::base::plugins::{on_event, set_if_present};
use crate::base::sync::lock;
use crate::source::bus::{BusEvent, Cause, Fault};

/// Stops the stream before the decoder sees caps that `objection` finds fault with.
pub fn refuse_when(
    pad: &gst::Pad,
    cause: Cause,
    objection: impl Fn(&gst::StructureRef) -> Option<String> + Send + Sync + 'static,
) {
    pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |pad, info| {
        let Some(text) = info.event().and_then(new_caps).and_then(&objection) else {
            return gst::PadProbeReturn::Ok;
        };
        BusEvent::Failed(Fault::new(cause, text)).post_at(pad);
        // With `Drop`, or at this pad, GStreamer prints warnings of its own.
        let swallow = gst::PadProbeReturn::Handled;
        if let Some(upstream) = pad.peer() {
            upstream.add_probe(gst::PadProbeType::DATA_DOWNSTREAM, move |_, _| swallow);
        }
        swallow
    });
}

/// Makes a decoder give up the frames that it holds, and start afresh.
pub fn drain(entrance: &gst::Pad) {
    entrance.send_event(gst::event::SegmentDone::new(gst::ClockTime::NONE));
}

/// On any new caps, nvcodec before GStreamer 1.24 loses the frames that it holds, and JetPack 5's
/// decoder those up to the next keyframe. So they hear only of changes that come with a keyframe.
pub fn keep_frames_across_caps(pad: &gst::Pad, is_jetson: bool) {
    let heard = Mutex::new(None);
    pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |pad, info| {
        let Some(fields) = info.event().and_then(new_caps) else { return gst::PadProbeReturn::Ok };
        let format = ["width", "height", "profile", "pixel-aspect-ratio"]
            .map(|name| fields.value(name).ok().and_then(|value| value.serialize().ok()));
        let (previous, caps) = (lock(&heard).clone(), gst::Caps::from(fields.to_owned()));
        match previous {
            // A decoder's base class passes over the caps that it has already.
            Some((same, caps)) if same == format && is_jetson => {
                info.event_mut().into_iter().for_each(|it| *it = gst::event::Caps::new(&caps));
                return gst::PadProbeReturn::Ok;
            }
            Some((same, _)) if same == format => return gst::PadProbeReturn::Handled,
            Some(_) if !is_jetson => drain(pad),
            _ => {}
        }
        *lock(&heard) = Some((format, caps));
        gst::PadProbeReturn::Ok
    });
}

/// A Jetson's decoder keeps several frames for reordering, unless it is told that there is none.
pub fn hold_no_frames_back(pad: &gst::Pad) {
    on_event(pad, |pad, event| {
        if let (Some(fields), Some(decoder)) = (new_caps(event), pad.parent_element()) {
            set_if_present(&decoder, "disable-dpb", jetson::lacks_b_frames(fields));
        }
    });
}

/// NVIDIA's decoders crash or hang on a gap before their first frame, as an edit list or a lost packet announces.
/// It is replaced, as GStreamer 1.14 prints a warning for each event that a probe drops.
pub fn drop_gaps(pad: &gst::Pad) {
    on_event(pad, |_, event| {
        if event.type_() == gst::EventType::Gap {
            *event = gst::event::CustomDownstream::new(gst::Structure::new_empty("no-gap"));
        }
    });
}

fn new_caps(event: &gst::Event) -> Option<&gst::StructureRef> {
    let gst::EventView::Caps(event) = event.view() else { return None };
    event.caps().structure(0)
}
