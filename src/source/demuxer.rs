//! Takes containers and RTP apart, and works round what `parsebin` and its demuxers get wrong.

use gst::glib;
use gst::prelude::*;

use super::plugins;
use crate::error::Result;

/// A `parsebin` that stops short of the parsers: ours is chosen with the decoder, and sound needs
/// none.
pub(super) fn demuxer() -> Result<gst::Element> {
    use gst::ElementFactoryType as Type;
    let unpackers = [Type::DEMUXER, Type::DEPAYLOADER].map(plugins::factories).concat();
    let demuxer = plugins::make("parsebin")?;
    demuxer.connect("autoplug-continue", false, move |values| {
        let caps = values[2].get::<gst::Caps>().ok();
        let packed = |caps| unpackers.iter().any(|factory| factory.can_sink_any_caps(caps));
        Some(caps.as_deref().is_some_and(packed).into())
    });
    demuxer.connect("autoplug-select", false, |values| {
        let verdict = if suits(values) == Some(false) { "skip" } else { "try" };
        let verdicts = glib::Type::from_name("GstAutoplugSelectResult")?;
        glib::EnumClass::with_type(verdicts)?.to_value_by_nick(verdict)
    });
    if let Some(bin) = demuxer.downcast_ref::<gst::Bin>() {
        bin.connect_element_added(relay_errors);
        bin.connect_pad_added(|bin, stream| {
            let mut factories = bin.children().into_iter().filter_map(|child| child.factory());
            if factories.any(|factory| factory.name() == "matroskademux") {
                keep_stored_times(stream);
            }
        });
    }
    Ok(demuxer)
}

/// Whether a demuxer can read a pad's stream. The newer ones for HLS and DASH fetch only over HTTP,
/// and wait for ever on a playlist that is a file.
fn suits(signal: &[glib::Value]) -> Option<bool> {
    let (stream, factory): (gst::Pad, gst::ElementFactory) =
        (signal[1].get().ok()?, signal[3].get().ok()?);
    let mut origin = gst::query::Uri::new();
    let is_local = stream.query(&mut origin) && origin.uri()?.starts_with("file:");
    Some(!is_local || factory.plugin_name()? != "adaptivedemux2")
}

/// `parsebin` discards the errors of an element that it is still starting. A demuxer's own thread
/// can fail that early, and the pipeline would then be silent for ever.
fn relay_errors(bin: &gst::Bin, element: &gst::Element) {
    let Some(usual) = element.bus() else { return };
    let (relay, bin, starter) = (gst::Bus::new(), bin.downgrade(), std::thread::current().id());
    relay.set_sync_handler(move |_, message| {
        let is_ours =
            message.type_() == gst::MessageType::Error && std::thread::current().id() != starter;
        let _ = match bin.upgrade().filter(|_| is_ours) {
            Some(bin) => bin.post_message(message.clone()),
            None => usual.post(message.clone()),
        };
        gst::BusSyncReply::Drop
    });
    element.set_bus(Some(&relay));
}

/// The Matroska demuxer counts from the first block, and moves that origin when an earlier block
/// of another stream follows. That would stretch one step.
fn keep_stored_times(stream: &gst::Pad) {
    stream.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, |_, info| {
        if let Some(event) = info.event_mut()
            && event.type_() == gst::EventType::Segment
        {
            let from_zero = gst::FormattedSegment::<gst::ClockTime>::new();
            *event = gst::event::Segment::builder(&from_zero).seqnum(event.seqnum()).build();
        }
        gst::PadProbeReturn::Ok
    });
}
