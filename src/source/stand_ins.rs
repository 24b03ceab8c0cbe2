//! A stand-in for a desktop GPU's decoder, for tests on machines without one. It has the real name,
//! caps and quirks, and decodes nothing: every picture is one flat grey.

use std::collections::VecDeque;
use std::sync::{LazyLock, Mutex, Once};

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;

/// The luma of a stand-in's pictures. A camera adds its sensor's number.
pub const GREY: u8 = 77;

/// The stand-in `nvh264dec` fails on video of this width, after `FRAMES_BEFORE_FAILURE`.
pub const FAILING_WIDTH: i32 = 112;
pub const FRAMES_BEFORE_FAILURE: usize = 5;

const SYSTEM: &str = "video/x-raw, format=NV12";
const H264_8_BIT: &str = "video/x-h264, stream-format=byte-stream, alignment=au, \
    profile={constrained-baseline, main, high}";

/// Registers the stand-ins in this process. Only a source with a GPU context ever picks one.
pub fn register() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        gst::init().unwrap();
        nvh264dec::register();
    });
}

#[derive(Default)]
struct State {
    info: Option<gst_video::VideoInfo>,
    held: VecDeque<gst::Buffer>,
    frames: usize,
}

/// How one stand-in differs from the others.
#[derive(Clone, Copy)]
struct Kind {
    input: &'static str,
    output: &'static str,
    /// How many frames it holds back, and loses on new caps unless it is drained first.
    delay: usize,
}

impl Kind {
    fn event(self, state: &mut State, output: &gst::Pad, event: gst::Event) -> bool {
        match event.view() {
            gst::EventView::Caps(caps) => {
                let mut caps_out: gst::Caps = self.output.parse().unwrap();
                for field in ["width", "height", "framerate"] {
                    let value = caps.caps().structure(0).unwrap().value(field).unwrap();
                    caps_out.make_mut().set_value(field, value.clone());
                }
                state.held.clear();
                state.info = gst_video::VideoInfo::from_caps(&caps_out).ok();
                return output.push_event(gst::event::Caps::new(&caps_out));
            }
            gst::EventView::Eos(_) | gst::EventView::SegmentDone(_) => {
                state.held.drain(..).for_each(|frame| _ = output.push(frame));
            }
            _ => {}
        }
        output.push_event(event)
    }

    fn chain(
        self,
        state: &mut State,
        output: &gst::Pad,
        input: &gst::Buffer,
    ) -> Result<gst::FlowSuccess, gst::FlowError> {
        let info = state.info.as_ref().ok_or(gst::FlowError::NotNegotiated)?;
        if info.width() as i32 == FAILING_WIDTH
            && state.frames == FRAMES_BEFORE_FAILURE + self.delay
        {
            return Err(gst::FlowError::Error);
        }
        let mut frame = gst::Buffer::from_mut_slice(vec![GREY; info.size()]);
        frame.make_mut().set_pts(input.pts());
        state.frames += 1;
        state.held.push_back(frame);
        match state.held.len() > self.delay {
            true => output.push(state.held.pop_front().unwrap()),
            false => Ok(gst::FlowSuccess::Ok),
        }
    }
}

fn template(name: &str, direction: gst::PadDirection, caps: &str) -> gst::PadTemplate {
    let caps = caps.parse().unwrap();
    gst::PadTemplate::new(name, direction, gst::PadPresence::Always, &caps).unwrap()
}

/// An element named `$name` with none of the real element's properties, as some releases lack some.
macro_rules! stand_in {
    ($name:ident, $class:literal, $kind:expr) => {
        mod $name {
            use super::*;

            const KIND: Kind = $kind;

            glib::wrapper! {
                pub struct Element(ObjectSubclass<Imp>) @extends gst::Element, gst::Object;
            }

            #[derive(Default)]
            pub struct Imp(Mutex<State>);

            #[glib::object_subclass]
            impl ObjectSubclass for Imp {
                const NAME: &str = concat!("StandIn-", stringify!($name));
                type Type = Element;
                type ParentType = gst::Element;
            }

            impl ObjectImpl for Imp {
                fn constructed(&self) {
                    self.parent_constructed();
                    let [input, output] = Self::pad_templates() else { unreachable!() };
                    let output = gst::Pad::from_template(output);
                    let (events, frames) = (output.clone(), output.clone());
                    fn state(parent: Option<&gst::Object>) -> &Mutex<State> {
                        &parent.unwrap().downcast_ref::<Element>().unwrap().imp().0
                    }
                    let input = gst::Pad::builder_from_template(input)
                        .event_function(move |_, parent, event| {
                            KIND.event(&mut state(parent).lock().unwrap(), &events, event)
                        })
                        .chain_function(move |_, parent, buffer| {
                            KIND.chain(&mut state(parent).lock().unwrap(), &frames, &buffer)
                        })
                        .build();
                    self.obj().add_pad(&input).and(self.obj().add_pad(&output)).unwrap();
                }
            }

            impl GstObjectImpl for Imp {}

            impl ElementImpl for Imp {
                fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
                    let metadata =
                        gst::subclass::ElementMetadata::new("Stand-in", $class, "-", "-");
                    Some(Box::leak(metadata.into()))
                }

                fn pad_templates() -> &'static [gst::PadTemplate] {
                    static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> = LazyLock::new(|| {
                        let input = template("sink", gst::PadDirection::Sink, KIND.input);
                        [input, template("src", gst::PadDirection::Src, KIND.output)]
                    });
                    &*TEMPLATES
                }
            }

            pub fn register() {
                let rank = gst::Rank::MARGINAL;
                gst::Element::register(None, stringify!($name), rank, Element::static_type())
                    .unwrap();
            }
        }
    };
}

stand_in!(
    nvh264dec,
    "Codec/Decoder/Video/Hardware",
    Kind { input: H264_8_BIT, output: SYSTEM, delay: 2 }
);
