//! What the coded stream says about its pictures, gathered on its way into the decoder.

use std::sync::{Arc, LazyLock, Mutex};

use gst::prelude::*;
use gst_video::{VideoColorMatrix, VideoColorRange, VideoColorimetry};

use super::bitstream::Signal;
use super::picture::HeaderReader;
use crate::base::geometry::Orientation;
use crate::base::plugins::{media_type, on_buffer, on_event};
use crate::base::sync::lock;
use crate::frame::nal::Standard;

/// A stream without keyframes heals by itself, so damage is not assumed to last longer than this.
pub const MAX_DAMAGED_FRAMES: u32 = 250;

/// The mark of a damaged frame. Decoders pass metadata on to the picture, but not a buffer's flags.
static DAMAGED: LazyLock<gst::Caps> =
    LazyLock::new(|| gst::Caps::new_empty_simple("timestamp/x-framepipe-damaged"));

/// The mark of a keyframe, which holds its number.
pub static KEYFRAME: LazyLock<gst::Caps> =
    LazyLock::new(|| gst::Caps::new_empty_simple("timestamp/x-framepipe-keyframe"));

/// GStreamer's orientation tags, in the order of their EXIF numbers.
pub const ORIENTATIONS: [&str; 8] = [
    "rotate-0",
    "flip-rotate-0",
    "rotate-180",
    "flip-rotate-180",
    "flip-rotate-270",
    "rotate-90",
    "flip-rotate-90",
    "rotate-270",
];

/// Decoders fill in guesses for what a stream leaves unsaid; this holds only what was said.
#[derive(Debug, Clone, Copy, Default)]
pub struct Hints {
    pub orientation: Option<Orientation>,
    /// Whether the frames came out of a decoder.
    pub coded: bool,
    /// Whether the user's own pipeline has a Jetson's converter.
    pub converted: bool,
    pub bitstream: Signal,
    pub container: Signal,
}

pub type SharedHints = Arc<Mutex<Hints>>;

/// The orientation with EXIF's number `exif`.
pub fn orientation(exif: u8) -> Orientation {
    Orientation {
        flip_x: matches!(exif, 2 | 3 | 6 | 7),
        flip_y: matches!(exif, 3 | 4 | 7 | 8),
        transpose: matches!(exif, 5..=8),
    }
}

/// What `colorimetry` knows.
pub fn signal(colorimetry: &VideoColorimetry) -> Signal {
    let (range, matrix) = (colorimetry.range(), colorimetry.matrix());
    Signal {
        full_range: (range != VideoColorRange::Unknown)
            .then_some(range == VideoColorRange::Range0_255),
        matrix: Some(matrix)
            .filter(|matrix| !matches!(matrix, VideoColorMatrix::Unknown | VideoColorMatrix::Rgb)),
    }
}

/// Records the orientation tag that passes `pad`, unless the orientation is known.
pub fn watch_tags(pad: &gst::Pad, hints: SharedHints) {
    on_event(pad, move |_, event| {
        if let gst::EventView::Tag(tags) = event.view()
            && let Some(tag) = tags.tag().get::<gst::tags::ImageOrientation>()
            && let Some(index) = ORIENTATIONS.iter().position(|&known| known == tag.get())
        {
            lock(&hints).orientation.get_or_insert(orientation(index as u8 + 1));
        }
    });
}

/// Records the colours of the coded stream that passes `pad`, and marks the frames from a loss to
/// the next keyframe as damaged. Decoders conceal such damage without a word.
pub fn watch_stream(pad: &gst::Pad, caps: &gst::CapsRef, hints: SharedHints) {
    lock(&hints).coded = true;
    // Not at the caps' event, after which a decoder first gives up the frames of the caps before.
    let (from_caps, last) = (hints.clone(), Mutex::new(None));
    on_buffer(pad, move |pad, _| {
        let last = &mut *lock(&last);
        if let Some(caps) = pad.current_caps().filter(|caps| last.as_ref() != Some(caps)) {
            lock(&from_caps).container = container_signal(last.insert(caps));
        }
    });
    if Standard::of(media_type(caps)).is_none() {
        return;
    }
    let state = Mutex::new((HeaderReader::new(media_type(caps)), MAX_DAMAGED_FRAMES, false));
    pad.add_probe(
        gst::PadProbeType::BUFFER | gst::PadProbeType::EVENT_DOWNSTREAM,
        move |_, info| {
            let (headers, damaged, is_new_segment) = &mut *lock(&state);
            *is_new_segment |=
                info.event().is_some_and(|event| event.type_() == gst::EventType::Segment);
            let Some(buffer) = info.buffer_mut() else { return gst::PadProbeReturn::Ok };
            // A parser flags the start of each segment as a break, though nothing is missing.
            let is_break = !std::mem::take(is_new_segment)
                && buffer.flags().contains(gst::BufferFlags::DISCONT);
            let is_keyframe = !buffer.flags().contains(gst::BufferFlags::DELTA_UNIT);
            let picture = buffer.map_readable().map(|unit| headers.read(&unit, is_keyframe));
            let picture = picture.unwrap_or_default();
            if let Some(signal) = picture.signal {
                lock(&hints).bitstream = signal;
            }
            *damaged = if is_keyframe {
                0
            } else if picture.follows_gap || is_break {
                MAX_DAMAGED_FRAMES
            } else {
                damaged.saturating_sub(1)
            };
            if *damaged > 0 {
                mark(buffer.make_mut(), &DAMAGED, 0);
            }
            gst::PadProbeReturn::Ok
        },
    );
}

/// Whether [`watch_stream`] or the decoder marked this decoded frame.
pub fn is_damaged(frame: &gst::BufferRef) -> bool {
    frame.flags().contains(gst::BufferFlags::CORRUPTED) || read_mark(frame, &DAMAGED).is_some()
}

pub fn mark(packet: &mut gst::BufferRef, kind: &gst::Caps, number: u64) {
    gst::ReferenceTimestampMeta::add(packet, kind, gst::ClockTime::from_nseconds(number), None);
}

/// The number that this decoded frame's packet was marked with.
pub fn read_mark(frame: &gst::BufferRef, kind: &gst::CapsRef) -> Option<u64> {
    let mut marks = frame.iter_meta::<gst::ReferenceTimestampMeta>();
    Some(marks.find(|mark| mark.reference() == kind)?.timestamp().nseconds())
}

fn container_signal(caps: &gst::CapsRef) -> Signal {
    if media_type(caps) == "image/jpeg" {
        return Signal { full_range: Some(true), matrix: Some(VideoColorMatrix::Bt601) };
    }
    let text = caps.structure(0).and_then(|fields| fields.get::<&str>("colorimetry").ok());
    text.and_then(|text| text.parse().ok()).as_ref().map(signal).unwrap_or_default()
}
