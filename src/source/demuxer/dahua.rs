//! A demuxer for Dahua's `.dav` recordings, which GStreamer lacks. As an element that `parsebin`
//! finds by itself, it reads a pipe or a download as well as a file.

use std::sync::{LazyLock, Mutex, Once};

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;

use super::dhav::{self, DhavReader, StreamFormat};
use crate::base::plugins::pad_templates;
use crate::base::sync::lock;

const MEDIA_TYPE: &str = "video/x-dhav";
/// How far into a file the first packet is looked for. An export may start with an index.
const SEARCHED: usize = 1 << 20;

/// Makes the format and its demuxer known in this process.
pub fn register() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // At this rank, the common containers have been recognised before it is asked.
        let (rank, caps) = (gst::Rank::SECONDARY, gst::Caps::new_empty_simple(MEDIA_TYPE));
        let known = gst::TypeFind::register(None, MEDIA_TYPE, rank, None, Some(&caps), recognise);
        let element =
            || gst::Element::register(None, "framepipedhav", rank, Demuxer::static_type());
        if let Err(error) = known.and_then(|()| element()) {
            log::warn!("Dahua recordings cannot be read: {error}");
        }
    });
}

fn recognise(data: &mut gst::TypeFind) {
    // Asking for more than there is gives nothing.
    let mut sizes = (5..=SEARCHED.ilog2()).rev().map(|power| 1 << power);
    let is_dhav = |head: &[u8]| head.starts_with(b"DAHUA") || dhav::find(head).is_some();
    if sizes.find_map(|size| data.peek(0, size).map(is_dhav)) == Some(true) {
        data.suggest(gst::TypeFindProbability::Maximum, &gst::Caps::new_empty_simple(MEDIA_TYPE));
    }
}

/// `None` for a codec that we do not know.
fn caps(StreamFormat { codec, fps }: StreamFormat) -> Option<gst::Caps> {
    let annex_b = |media_type| {
        gst::Caps::builder(media_type)
            .field("stream-format", "byte-stream")
            .field("alignment", "au")
    };
    let caps = match codec {
        1 => gst::Caps::builder("video/mpeg").field("mpegversion", 4).field("systemstream", false),
        2 | 4 | 8 => annex_b("video/x-h264"),
        3 => gst::Caps::builder("image/jpeg"),
        12 => annex_b("video/x-h265"),
        _ => return None,
    };
    Some(caps.field("framerate", gst::Fraction::new(fps.into(), 1)).build())
}

glib::wrapper! {
    pub struct Demuxer(ObjectSubclass<DemuxerState>) @extends gst::Element, gst::Object;
}

pub struct DemuxerState {
    input: gst::Pad,
    output: gst::Pad,
    reader: Mutex<DhavReader>,
}

impl DemuxerState {
    /// Sends on the frames that have come in.
    fn send(
        &self,
        reader: &mut DhavReader,
        is_at_end: bool,
    ) -> Result<gst::FlowSuccess, gst::FlowError> {
        while let Some(frame) = reader.next(is_at_end) {
            if !self.output.has_current_caps() {
                let Some(caps) = caps(frame.format) else {
                    let codec = frame.format.codec;
                    let text = format!("the Dahua recording has an unknown codec, number {codec}");
                    gst::element_imp_error!(self, gst::StreamError::Format, ("{text}"));
                    return Err(gst::FlowError::Error);
                };
                let segment = gst::FormattedSegment::<gst::ClockTime>::new();
                self.output.push_event(gst::event::Caps::new(&caps));
                self.output.push_event(gst::event::Segment::new(&segment));
            }
            let mut buffer = gst::Buffer::from_mut_slice(frame.bytes);
            buffer.make_mut().set_pts(gst::ClockTime::MSECOND.checked_mul(frame.time_ms));
            self.output.push(buffer)?;
        }
        if std::mem::take(&mut reader.is_damaged) {
            gst::element_imp_warning!(self, gst::StreamError::Demux, ("a packet is not whole"));
        }
        Ok(gst::FlowSuccess::Ok)
    }

    fn take_data(&self, buffer: &gst::Buffer) -> Result<gst::FlowSuccess, gst::FlowError> {
        let reader = &mut lock(&self.reader);
        reader.push(&buffer.map_readable().map_err(|_| gst::FlowError::Error)?);
        self.send(reader, false)
    }

    fn take_event(&self, event: gst::Event) -> bool {
        match event.type_() {
            gst::EventType::Caps | gst::EventType::Segment => return true,
            gst::EventType::Eos => {
                let _ = self.send(&mut lock(&self.reader), true);
                if !self.output.has_current_caps() {
                    let text = "the Dahua recording has no video keyframe";
                    gst::element_imp_error!(self, gst::StreamError::Demux, ("{text}"));
                }
            }
            _ => {}
        }
        self.output.push_event(event)
    }
}

#[glib::object_subclass]
impl ObjectSubclass for DemuxerState {
    const NAME: &str = "FramepipeDhavDemux";
    type Type = Demuxer;
    type ParentType = gst::Element;

    fn new() -> Self {
        let templates = Self::pad_templates();
        let input = gst::Pad::builder_from_template(&templates[0])
            .chain_function(|_, parent, buffer| {
                let failed = || Err(gst::FlowError::Error);
                Self::catch_panic_pad_function(parent, failed, |state| state.take_data(&buffer))
            })
            .event_function(|_, parent, event| {
                Self::catch_panic_pad_function(parent, || false, |state| state.take_event(event))
            })
            .build();
        let output =
            gst::Pad::builder_from_template(&templates[1]).flags(gst::PadFlags::FIXED_CAPS).build();
        Self { input, output, reader: Mutex::default() }
    }
}

impl ObjectImpl for DemuxerState {
    fn constructed(&self) {
        self.parent_constructed();
        for pad in [&self.input, &self.output] {
            self.obj().add_pad(pad).expect("a new element has no pads");
        }
    }
}

impl GstObjectImpl for DemuxerState {}

impl ElementImpl for DemuxerState {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            let purpose = "Takes the video out of a Dahua recording";
            gst::subclass::ElementMetadata::new("DHAV", "Codec/Demuxer", purpose, "framepipe")
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> =
            LazyLock::new(|| pad_templates(MEDIA_TYPE, "ANY"));
        &TEMPLATES
    }
}
