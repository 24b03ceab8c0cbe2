//! Takes containers and RTP apart, and works round what `parsebin` and its demuxers get wrong.

pub mod container;
mod dahua;
mod dhav;
mod flv;
pub mod mp4;
mod nut;
mod playlists;
mod referer;
mod ts;

use std::sync::Mutex;

use gst::glib;
use gst::prelude::*;

use crate::base::error::{Error, Result};
use crate::base::plugins;
use crate::base::sync::lock;
use crate::source::address::unread;
use crate::source::bus::{BusEvent, permanent};

/// A demuxer that asks for the same bytes this many times in a row will never stop.
const MAX_REREADS: u32 = 100;

/// A `parsebin` that stops short of the parsers: ours is chosen with the decoder, and sound needs
/// none.
pub fn demuxer() -> Result<gst::Element> {
    use gst::ElementFactoryType as Type;
    dahua::register();
    let unpackers = [Type::DEMUXER, Type::DEPAYLOADER].map(plugins::factories).concat();
    let demuxer = plugins::make("parsebin")?;
    refuse_unread_streams(&plugins::pad(&demuxer, "sink")?);
    demuxer.connect("autoplug-continue", false, move |values| {
        let caps = values[2].get::<gst::Caps>().ok();
        let packed = |caps| unpackers.iter().any(|factory| factory.can_sink_any_caps(caps));
        Some(caps.as_deref().is_some_and(packed).into())
    });
    demuxer.connect("autoplug-select", false, |values| {
        let verdict = if playlists::suits(values) == Some(false) { "skip" } else { "try" };
        let verdicts = glib::Type::from_name("GstAutoplugSelectResult")?;
        glib::EnumClass::with_type(verdicts)?.to_value_by_nick(verdict)
    });
    if let Some(bin) = demuxer.downcast_ref::<gst::Bin>() {
        bin.connect_element_added(relay_errors);
        bin.connect_deep_element_added(|demuxer, _, element| {
            playlists::refuse_local_parts(demuxer, element);
            playlists::defer_refusals(element);
        });
        bin.connect_element_added(|_, element| {
            match (element.factory().map(|factory| factory.name()), element.static_pad("sink")) {
                (Some(name), Some(input)) if name == "qtdemux" => mp4::patch_index(&input),
                (Some(name), Some(input)) if name == "tsdemux" => ts::bridge_joins(&input),
                (Some(name), Some(input)) if name.starts_with("avdemux") => end_at_the_end(&input),
                _ => {}
            }
        });
        bin.connect_pad_added(|bin, stream| {
            if uses(bin.upcast_ref(), "matroskademux") {
                keep_stored_times(stream);
            } else if uses(bin.upcast_ref(), "avidemux") {
                ignore_skipped_frames(stream);
            }
        });
    }
    Ok(demuxer)
}

/// Why what starts with `head` is not read, where a demuxer would not say.
pub fn unread_format(head: &[u8]) -> Option<Error> {
    let flv_takes = |media: &str| {
        let templates = gst::ElementFactory::find("flvdemux").map(|it| it.static_pad_templates());
        templates.iter().flatten().any(|pad| pad.caps().iter().any(|it| it.name() == media))
    };
    let video = || flv::unread_codec(head, flv_takes).or_else(|| nut::unread_pixels(head));
    unread::picture(None, head).or_else(video)
}

/// Does for what a pipe or a server sends to `entrance` what opening a file does.
fn refuse_unread_streams(entrance: &gst::Pad) {
    let head = Mutex::new(Vec::<u8>::new());
    entrance.add_probe(
        gst::PadProbeType::BUFFER | gst::PadProbeType::PUSH,
        move |entrance, info| {
            // Bytes of no known kind are the only ones that can be a container's.
            let is_bytes =
                entrance.current_caps().is_none_or(|it| plugins::media_type(&it) == "video/x-flv");
            let bytes = info.buffer().filter(|_| is_bytes).and_then(|it| it.map_readable().ok());
            let Some(bytes) = bytes else { return gst::PadProbeReturn::Remove };
            let head = &mut *lock(&head);
            head.extend(bytes.iter().take(container::HEAD - head.len()));
            if head.len() < 32 || head.len() < container::HEAD && flv::needs_more(head) {
                return gst::PadProbeReturn::Ok;
            }
            if let Some(error) = unread_format(head) {
                BusEvent::Failed(permanent(error)).post_at(entrance);
            }
            gst::PadProbeReturn::Remove
        },
    );
}

/// Whether `demuxer` has chosen the element `name` for its container.
fn uses(demuxer: &gst::Element, name: &str) -> bool {
    let children = demuxer.downcast_ref::<gst::Bin>().map(|bin| bin.children()).unwrap_or_default();
    children.iter().filter_map(|child| child.factory()).any(|factory| factory.name() == name)
}

/// Leaves out a stream that is not video. FLV and MPEG-PS have no list of their streams, and their
/// demuxers give up if nobody takes the sound that comes before the first picture. DASH's takes it
/// for a failed download. So there it is thrown away.
pub fn discard(demuxer: &gst::Element, stream: &gst::Pad) {
    if ["flvdemux", "mpegpsdemux", "dashdemux"].iter().any(|name| uses(demuxer, name)) {
        // GStreamer 1.14 prints an alarm for each event that a probe keeps.
        let buffers = gst::PadProbeType::BUFFER | gst::PadProbeType::BUFFER_LIST;
        stream.add_probe(buffers, |_, _| gst::PadProbeReturn::Handled);
    }
}

/// Calls `on_known` once the caps of `stream` can be believed.
pub fn identify(
    demuxer: &gst::Element,
    stream: &gst::Pad,
    on_known: impl Fn(&gst::Pad) + Send + Sync + 'static,
) {
    let is_guess = stream.current_caps().is_some_and(|caps| is_guess(demuxer, &caps) == Some(true));
    if !is_guess {
        return on_known(stream);
    }
    let watched = gst::PadProbeType::BUFFER | gst::PadProbeType::EVENT_DOWNSTREAM;
    stream.add_probe(watched, move |stream, info| {
        if let Some(event) = info.event() {
            if event.type_() != gst::EventType::Eos {
                return gst::PadProbeReturn::Ok;
            }
        } else {
            let bytes = info.buffer().and_then(|buffer| buffer.map_readable().ok());
            let Some(caps) = bytes.and_then(|bytes| bytes.windows(6).find_map(sequence_start))
            else {
                return gst::PadProbeReturn::Handled;
            };
            if let Ok(caps) = caps.parse() {
                let _ = stream.store_sticky_event(&gst::event::Caps::new(&caps));
            }
        }
        on_known(stream);
        gst::PadProbeReturn::Remove
    });
}

fn is_guess(demuxer: &gst::Element, caps: &gst::CapsRef) -> Option<bool> {
    let fields = caps.structure(0)?;
    Some(match fields.name().as_str() {
        // Without a stream map, any video is taken for MPEG-2. Recorders put H.264 and H.265 there.
        "video/mpeg" => uses(demuxer, "mpegpsdemux"),
        "video/x-avi-unknown" => fields.get::<i32>("fourcc").ok()?.to_le_bytes() == *b"HEVC",
        // An AVI's header may hold start codes, which the parser would read as an MP4's record.
        "video/x-h265" if uses(demuxer, "avidemux") => {
            fields.get::<gst::Buffer>("codec_data").ok()?.map_readable().ok()?.starts_with(&[0, 0])
        }
        _ => false,
    })
}

/// The caps of the video that can start with these bytes.
fn sequence_start(bytes: &[u8]) -> Option<&'static str> {
    match bytes.strip_prefix(&[0, 0, 1])? {
        [0xb3, _, _] => Some("video/mpeg, mpegversion=2, systemstream=false, parsed=false"),
        [0xb0, _, _] => Some("video/mpeg, mpegversion=4, systemstream=false, parsed=false"),
        [0x40, 1, _] => Some("video/x-h265, stream-format=byte-stream"),
        [0x27 | 0x47 | 0x67, 66 | 77 | 88 | 100 | 110 | 122 | 244, flags] if flags & 3 == 0 => {
            Some("video/x-h264, stream-format=byte-stream")
        }
        _ => None,
    }
}

/// With ffmpeg 5, the demuxers that come from it, such as GIF's, miss the end of a file and ask
/// for more for ever. A read that fails makes them finish in the usual way.
fn end_at_the_end(input: &gst::Pad) {
    let last = Mutex::new((0, 0));
    input.add_probe(gst::PadProbeType::PULL | gst::PadProbeType::BLOCK, move |input, info| {
        let (offset, rereads) = &mut *lock(&last);
        *rereads =
            if std::mem::replace(offset, info.offset) == info.offset { *rereads + 1 } else { 0 };
        if *rereads >= MAX_REREADS {
            input.set_pad_flags(gst::PadFlags::FLUSHING);
        }
        gst::PadProbeReturn::Pass
    });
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
    plugins::on_event(stream, |_, event| {
        if event.type_() == gst::EventType::Segment {
            let from_zero = gst::FormattedSegment::<gst::ClockTime>::new();
            *event = gst::event::Segment::builder(&from_zero).seqnum(event.seqnum()).build();
        }
    });
}

/// An AVI keeps uneven times by empty chunks. Its demuxer flags a break after each, as for a loss.
fn ignore_skipped_frames(stream: &gst::Pad) {
    plugins::on_buffer(stream, |_, frame| frame.make_mut().unset_flags(gst::BufferFlags::DISCONT));
}
