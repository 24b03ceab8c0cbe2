//! The GPU's decoders as a GStreamer element, whose frames stay on the GPU.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use bytemuck::{Pod, Zeroable};
use gst::glib;
use gst_video::prelude::*;
use gst_video::subclass::prelude::*;
use gst_video::video_codec_state::Readable;
use gst_video::{VideoCodecState, VideoFormat};

use crate::backend::cuda::Gpu;
use crate::backend::cuda::nvdec::{Codec, Coding, Output, Parser, Picture};
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::base::plugins::{media_type, pad_templates};
use crate::base::sync::lock;

pub const NAME: &str = "nvdec";

/// The caps feature of its frames, whose buffers hold an [`OnDevice`] in place of pixels.
pub const MEMORY: &str = "memory:FramepipeDevice";

/// Each codec's media type, and the packaging that the driver reads.
const CODECS: [(Codec, &str, &str); 4] = [
    (Codec::H264, "video/x-h264", ",stream-format=byte-stream,alignment=au"),
    (Codec::H265, "video/x-h265", ",stream-format=byte-stream,alignment=au"),
    (Codec::Vp9, "video/x-vp9", ""),
    (Codec::Av1, "video/x-av1", ",stream-format=obu-stream,alignment=tu"),
];

/// Where a finished frame lies, for as long as its buffer is held.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct OnDevice {
    pub address: u64,
    pub len: usize,
    pub pitch: usize,
    /// Of each plane's first value that is shown.
    pub offsets: [usize; 3],
}

impl OnDevice {
    /// `buffer` must be from this element.
    pub fn of(buffer: &gst::BufferRef) -> Option<Self> {
        bytemuck::try_pod_read_unaligned(&buffer.map_readable().ok()?).ok()
    }

    /// A buffer that holds this, and keeps `owner` for as long as it lives.
    pub fn into_buffer(self, owner: impl Send + 'static) -> gst::Buffer {
        struct Owned<T>(OnDevice, T);
        impl<T> AsRef<[u8]> for Owned<T> {
            fn as_ref(&self) -> &[u8] {
                bytemuck::bytes_of(&self.0)
            }
        }
        gst::Buffer::from_slice(Owned(self, owner))
    }
}

/// How a stream is coded, as far as `fields` tell; `None` for a codec that this does not read. A
/// container gives only the profile, and a parser then the rest.
pub fn coding(fields: &gst::StructureRef) -> Option<Coding> {
    let (codec, ..) = CODECS.into_iter().find(|(_, name, _)| fields.name() == *name)?;
    let profile = fields.get::<&str>("profile").unwrap_or_default();
    let sampling = fields.get::<&str>("chroma-format").unwrap_or(profile).replace(':', "");
    let chroma = ["400", "420", "422", "444"].iter().position(|it| sampling.contains(it));
    let named = [10, 12].into_iter().find(|bits| profile.contains(&format!("-{bits}")));
    let bits = fields.get::<u32>("bit-depth-luma").ok().or(named).unwrap_or(8);
    Some(Coding { codec, chroma: chroma.unwrap_or(1) as i32, bits: bits.clamp(8, 16) as u8 })
}

/// An element that decodes on `gpu`.
pub fn element(gpu: Arc<Gpu>) -> gst::Element {
    let element: Nvdec = glib::Object::new();
    element.imp().gpu.get_or_init(|| gpu);
    element.set_packetized(true);
    element.set_needs_format(true);
    element.upcast()
}

/// Lets `decoder`, if it is ours, hold a few pictures back for the sake of speed.
pub fn read_ahead(decoder: &gst::Element) {
    if let Some(decoder) = decoder.downcast_ref::<Nvdec>() {
        decoder.imp().reads_ahead.store(true, Relaxed);
    }
}

glib::wrapper! {
    struct Nvdec(ObjectSubclass<Imp>) @extends gst_video::VideoDecoder, gst::Element, gst::Object;
}

#[derive(Default)]
struct Imp {
    gpu: OnceLock<Arc<Gpu>>,
    reads_ahead: AtomicBool,
    parser: Mutex<Option<(Codec, Parser)>>,
    input: Mutex<Option<VideoCodecState<'static, Readable>>>,
    /// What was last announced downstream.
    output: Mutex<Option<(VideoFormat, Size)>>,
}

type Flow = Result<gst::FlowSuccess, gst::FlowError>;

impl Imp {
    /// Sends on what `work` gets out of the parser, which is not locked meanwhile.
    fn run(&self, work: impl FnOnce(&mut Parser) -> (Vec<Output>, Result<()>)) -> Flow {
        let outputs = lock(&self.parser).as_mut().map(|(_, parser)| work(parser));
        let (outputs, outcome) = outputs.unwrap_or((Vec::new(), Ok(())));
        let sent =
            outputs.into_iter().map(|it| self.send(it)).fold(Ok(gst::FlowSuccess::Ok), Flow::and);
        outcome.map_err(|error| self.fail(&error)).and(sent)
    }

    fn fail(&self, error: &Error) -> gst::FlowError {
        gst::element_imp_error!(self, gst::StreamError::Decode, ("{}", error));
        gst::FlowError::Error
    }

    fn send(&self, output: Output) -> Flow {
        let (Output::Shown(number, _) | Output::Spent(number)) = output;
        let element = self.obj();
        match (element.frame(number as i32), output) {
            (Some(mut frame), Output::Shown(_, picture)) => {
                self.announce(&picture)?;
                frame.set_output_buffer(buffer(picture));
                return element.finish_frame(frame);
            }
            (Some(frame), Output::Spent(_)) => element.release_frame(frame),
            (None, _) => {}
        }
        Ok(gst::FlowSuccess::Ok)
    }

    fn announce(&self, &Picture { coding, size, .. }: &Picture) -> Result<(), gst::FlowError> {
        // Deeper values fill their words from the top, so one format describes every depth.
        let format = match (coding.is_planar(), coding.bits > 8) {
            (false, false) => VideoFormat::Nv12,
            (false, true) => VideoFormat::P01010le,
            (true, false) => VideoFormat::Y444,
            (true, true) => "Y444_16LE".parse().map_err(|_| gst::FlowError::NotNegotiated)?,
        };
        if lock(&self.output).replace((format, size)) == Some((format, size)) {
            return Ok(());
        }
        let input = lock(&self.input).clone();
        announce(self.obj().upcast_ref(), input, (format, size), true)
    }
}

/// Tells downstream what `element`'s next frames are like.
pub fn announce(
    element: &gst_video::VideoDecoder,
    input: Option<VideoCodecState<'static, Readable>>,
    (format, size): (VideoFormat, Size),
    on_gpu: bool,
) -> Result<(), gst::FlowError> {
    let mut state = element.set_output_state(format, size.width, size.height, input.as_ref())?;
    let mut caps = state.info().to_caps().map_err(|_| gst::FlowError::NotNegotiated)?;
    if on_gpu {
        caps.make_mut().set_features(0, Some(gst::CapsFeatures::new([MEMORY])));
    }
    state.set_caps(&caps);
    // A pad that is flushing refuses, which `finish_frame` then reports as what it is.
    let _ = element.negotiate(state);
    Ok(())
}

fn buffer(Picture { coding, origin: [left, top], planes, .. }: Picture) -> gst::Buffer {
    let (pitch, left) = (planes.pitch, left * if coding.bits > 8 { 2 } else { 1 });
    let offsets = [0, 1, 2].map(|plane| {
        let top = if plane == 0 || coding.is_planar() { top } else { top / 2 };
        (plane * planes.rows + top) * pitch + left
    });
    OnDevice { address: planes.surface.address(), len: planes.len, pitch, offsets }
        .into_buffer(planes)
}

#[glib::object_subclass]
impl ObjectSubclass for Imp {
    const NAME: &str = "FramepipeNvdec";
    type Type = Nvdec;
    type ParentType = gst_video::VideoDecoder;
}

impl ObjectImpl for Imp {}

impl GstObjectImpl for Imp {}

impl ElementImpl for Imp {
    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> = LazyLock::new(|| {
            let coded = CODECS.map(|(_, name, packaging)| format!("{name}{packaging}")).join(";");
            pad_templates(&coded, &format!("video/x-raw({MEMORY})"))
        });
        &TEMPLATES
    }
}

impl VideoDecoderImpl for Imp {
    fn set_format(
        &self,
        state: &VideoCodecState<'static, Readable>,
    ) -> Result<(), gst::LoggableError> {
        let name = state.caps().map_or("", media_type);
        let codec = CODECS.into_iter().find(|it| it.1 == name).map(|it| it.0);
        let (codec, gpu) = codec
            .zip(self.gpu.get())
            .ok_or_else(|| gst::loggable_error!(gst::CAT_RUST, "not its codec"))?;
        let reads_ahead = self.reads_ahead.load(Relaxed);
        if lock(&self.parser).as_ref().is_none_or(|(current, _)| *current != codec) {
            let parser = Parser::new(gpu, codec, reads_ahead)
                .map_err(|error| gst::loggable_error!(gst::CAT_RUST, "{}", self.fail(&error)))?;
            *lock(&self.parser) = Some((codec, parser));
        }
        (*lock(&self.input), *lock(&self.output)) = (Some(state.clone()), None);
        Ok(())
    }

    fn handle_frame(&self, frame: gst_video::VideoCodecFrame) -> Flow {
        let (number, packet) = (frame.system_frame_number(), frame.input_buffer_owned());
        drop(frame);
        let bytes = packet.as_ref().and_then(|it| it.map_readable().ok());
        self.run(|parser| parser.decode(number, bytes.as_deref().unwrap_or_default()))
    }

    fn finish(&self) -> Flow {
        self.run(Parser::drain)
    }

    fn drain(&self) -> Flow {
        self.finish()
    }

    fn flush(&self) -> bool {
        lock(&self.parser).as_mut().is_none_or(|(_, parser)| parser.reset().is_ok())
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        (*lock(&self.parser), *lock(&self.input), *lock(&self.output)) = (None, None, None);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parsers_word_on_the_coding_outranks_the_profile() {
        gst::init().unwrap();
        for (caps, expected) in [
            ("video/x-h264", Some((1, 8))),
            ("video/x-h264,profile=high-10", Some((1, 10))),
            (r#"video/x-h264,profile="high-4:2:2""#, Some((2, 8))),
            ("video/x-h265,profile=main-444-12", Some((3, 12))),
            (
                r#"video/x-h265,profile=main-444-10,chroma-format="4:2:0",bit-depth-luma=(uint)8"#,
                Some((1, 8)),
            ),
            ("video/x-vp8", None),
        ] {
            let found = coding(&caps.parse::<gst::Structure>().unwrap());
            assert_eq!(found.map(|it| (it.chroma, it.bits)), expected, "{caps}");
        }
    }
}
