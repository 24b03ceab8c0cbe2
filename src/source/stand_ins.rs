//! A stand-in for a desktop GPU's decoder, for tests on machines without one. It has the real name,
//! caps and quirks, and decodes nothing: every picture is one flat grey.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Once};

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;

use crate::base::plugins::pad_templates;
use crate::base::sync::lock;

/// The luma of a stand-in's pictures. A camera adds its sensor's number.
pub const GREY: u8 = 77;

/// The stand-in `nvh264dec` fails on video of this width, after `FRAMES_BEFORE_FAILURE`.
pub const FAILING_WIDTH: i32 = 112;
pub const FRAMES_BEFORE_FAILURE: usize = 5;

const SYSTEM: &str = "video/x-raw, format=NV12";
const H264_8_BIT: &str = "video/x-h264, stream-format=byte-stream, alignment=au, \
    profile={constrained-baseline, main, high}";
/// How many frames it holds back, and loses on new caps unless it is drained first.
const DELAY: usize = 2;

/// Registers the stand-in in this process. Only a source with a GPU context ever picks it.
pub fn register() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        gst::init().unwrap();
        gst::Element::register(None, "nvh264dec", gst::Rank::MARGINAL, StandIn::static_type())
            .unwrap();
    });
}

#[derive(Default)]
struct Decoding {
    info: Option<gst_video::VideoInfo>,
    held: VecDeque<gst::Buffer>,
    frames: usize,
}

impl Decoding {
    fn event(&mut self, output: &gst::Pad, event: gst::Event) -> bool {
        match event.view() {
            gst::EventView::Caps(caps) => {
                let mut caps_out: gst::Caps = SYSTEM.parse().unwrap();
                for field in ["width", "height", "framerate"] {
                    let value = caps.caps().structure(0).unwrap().value(field).unwrap();
                    caps_out.make_mut().set_value(field, value.clone());
                }
                self.held.clear();
                self.info = gst_video::VideoInfo::from_caps(&caps_out).ok();
                return output.push_event(gst::event::Caps::new(&caps_out));
            }
            gst::EventView::Eos(_) | gst::EventView::SegmentDone(_) => {
                self.held.drain(..).for_each(|frame| _ = output.push(frame));
            }
            _ => {}
        }
        output.push_event(event)
    }

    fn chain(
        &mut self,
        output: &gst::Pad,
        input: &gst::Buffer,
    ) -> Result<gst::FlowSuccess, gst::FlowError> {
        let info = self.info.as_ref().ok_or(gst::FlowError::NotNegotiated)?;
        if info.width() as i32 == FAILING_WIDTH && self.frames == FRAMES_BEFORE_FAILURE + DELAY {
            return Err(gst::FlowError::Error);
        }
        let mut frame = gst::Buffer::from_mut_slice(vec![GREY; info.size()]);
        frame.make_mut().set_pts(input.pts());
        self.frames += 1;
        self.held.push_back(frame);
        match self.held.len() > DELAY {
            true => output.push(self.held.pop_front().unwrap()),
            false => Ok(gst::FlowSuccess::Ok),
        }
    }
}

glib::wrapper! {
    /// It has none of the real element's properties, as some releases lack some.
    pub struct StandIn(ObjectSubclass<StandInState>) @extends gst::Element, gst::Object;
}

#[derive(Default)]
pub struct StandInState;

#[glib::object_subclass]
impl ObjectSubclass for StandInState {
    const NAME: &str = "StandIn-nvh264dec";
    type Type = StandIn;
    type ParentType = gst::Element;
}

impl ObjectImpl for StandInState {
    fn constructed(&self) {
        self.parent_constructed();
        let [input, output] = Self::pad_templates() else { unreachable!() };
        let output = gst::Pad::from_template(output);
        let events = (Arc::new(Mutex::new(Decoding::default())), output.clone());
        let frames = events.clone();
        let input = gst::Pad::builder_from_template(input)
            .event_function(move |_, _, event| lock(&events.0).event(&events.1, event))
            .chain_function(move |_, _, buffer| lock(&frames.0).chain(&frames.1, &buffer))
            .build();
        self.obj().add_pad(&input).and(self.obj().add_pad(&output)).unwrap();
    }
}

impl GstObjectImpl for StandInState {}

impl ElementImpl for StandInState {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        let class = "Codec/Decoder/Video/Hardware";
        Some(Box::leak(gst::subclass::ElementMetadata::new("Stand-in", class, "-", "-").into()))
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        pad_templates(H264_8_BIT, SYSTEM).leak()
    }
}
