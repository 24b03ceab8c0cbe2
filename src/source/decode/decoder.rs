//! Choosing and building the decoder for one stream. GStreamer's ranks are left alone, as they are
//! shared with whatever else runs in the process.

use std::sync::Arc;

use gst::prelude::*;

pub use super::guards::drain;
use super::guards::{drop_gaps, hold_no_frames_back, keep_frames_across_caps, refuse_when};
use super::hints::{self, SharedHints};
use super::{format, jetson, jpeg, nvcodec, nvdec, times};
use crate::backend::cuda::{Gpu, JpegDecoder, open_gpu};
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::Size;
use crate::base::plugins::{self, filter, make, media_type, pad, set_if_present};
use crate::config::DecoderChoice;
use crate::frame::GpuContext;
use crate::frame::layout::check_size;
use crate::source::bus::{Cause, Fault};

/// A Jetson's decoder has these surfaces on top of its own, for the frames that are read in place.
const EXTRA_SURFACES: u32 = 4;

/// What a decoder is built for.
#[derive(Clone)]
pub struct DecoderOptions {
    pub choice: DecoderChoice,
    pub gpu: Option<GpuContext>,
    /// For a software decoder.
    pub threads: usize,
}

/// A parser and a decoder in a bin with the pads `sink` and `src`.
#[derive(Clone)]
pub struct DecoderBin {
    pub bin: gst::Bin,
    /// Where the parser's packets enter the decoding element.
    pub entrance: gst::Pad,
    pub chosen: ChosenDecoder,
}

/// The decoding element, and what must follow it.
#[derive(Clone)]
pub struct ChosenDecoder {
    elements: Vec<gst::Element>,
    pub name: String,
    pub is_hardware: bool,
    /// Why `auto` passed over the GPU.
    pub notice: Option<String>,
}

/// Picks the decoder for the coded video `caps`.
pub fn choose(caps: &gst::Caps, needs: &DecoderOptions) -> Result<ChosenDecoder> {
    let codec = codec(caps);
    let wants_hardware = match needs.choice {
        DecoderChoice::Auto => needs.gpu.is_some(),
        DecoderChoice::Hardware => true,
        DecoderChoice::Software => false,
    };
    let (elements, is_hardware, notice) = match wants_hardware.then(|| hardware(&codec, needs)) {
        Some(Ok(elements)) => (elements, true, None),
        Some(Err(error)) if needs.choice == DecoderChoice::Hardware => return Err(error),
        passed_over => {
            let notice = passed_over.and_then(Result::err).map(|error| error.to_string());
            (vec![software(&codec, needs.threads)?], false, notice)
        }
    };
    let ours = if media_type(caps) == "image/jpeg" { jpeg::gpu::NAME } else { nvdec::NAME };
    let name = elements[0].factory().map_or(ours.into(), |factory| factory.name().into());
    Ok(ChosenDecoder { elements, name, is_hardware, notice })
}

/// Builds a decoder for the coded video `caps`. What it learns about the stream goes to `hints`.
pub fn build(caps: &gst::Caps, needs: &DecoderOptions, hints: &SharedHints) -> Result<DecoderBin> {
    build_behind(parser(&codec(caps))?, caps, needs, hints)
}

/// [`build`] for packets that come from another bin's parser, and so are a recording's.
pub fn build_parsed(
    caps: &gst::Caps,
    needs: &DecoderOptions,
    hints: &SharedHints,
) -> Result<DecoderBin> {
    build_behind(Vec::new(), caps, needs, hints)
        .inspect(|it| nvdec::read_ahead(&it.chosen.elements[0]))
}

/// Our element for `caps` behind its parser, with no guards; `None` if `gpu` does not decode them.
pub fn build_bare(caps: &gst::CapsRef, gpu: &Arc<Gpu>) -> Result<Option<gst::Bin>> {
    let is_decoded = caps.structure(0).map_or(Ok(false), |fields| decodes(gpu, fields))?;
    let build =
        || chain(&[parser(&codec(&caps.to_owned()))?, vec![nvdec::element(gpu.clone())]].concat());
    is_decoded.then(build).transpose()
}

fn build_behind(
    parser: Vec<gst::Element>,
    caps: &gst::Caps,
    needs: &DecoderOptions,
    hints: &SharedHints,
) -> Result<DecoderBin> {
    let chosen = choose(caps, needs)?;
    let decoder = &chosen.elements[0];
    set_if_present(decoder, "max-errors", -1);
    let entrance = pad(decoder, "sink")?;
    refuse_when(&entrance, Cause::Permanent, oversize);
    let (is_jetson, is_ours) = (chosen.name == jetson::DECODER, decoder.factory().is_none());
    if chosen.is_hardware {
        // Raw and transport streams tell their profile and size only now, through the parser.
        let (accepted, gpu) = (
            entrance.pad_template_caps(),
            (chosen.name == nvdec::NAME).then(|| gpu(needs)).flatten(),
        );
        refuse_when(&entrance, Cause::Data, move |fields| {
            let caps = gst::Caps::from(fields.to_owned());
            let fits = gpu.as_ref().is_none_or(|gpu| decodes(gpu, fields).unwrap_or(false));
            (!fits || !accepted.can_intersect(&caps)).then(|| beyond_hardware(&caps).to_string())
        });
        if needs.choice == DecoderChoice::Auto {
            let weakness = if is_jetson { jetson_weakness } else { nvcodec_weakness };
            refuse_when(&entrance, Cause::Data, weakness);
        }
        keep_frames_across_caps(&entrance, is_jetson);
        drop_gaps(&entrance);
    }
    if is_jetson {
        hold_no_frames_back(&entrance);
    }
    hints::watch_stream(&entrance, caps, hints.clone());
    let bin = chain(&[parser, chosen.elements.clone()].concat())?;
    let hides_pictures = matches!(media_type(caps), "video/x-vp9" | "video/x-av1");
    if chosen.is_hardware && !is_jetson && !is_ours && hides_pictures || chosen.name == "avdec_gif"
    {
        times::restore(&pad(&bin, "sink")?, &pad(&bin, "src")?);
    }
    Ok(DecoderBin { bin, entrance, chosen })
}

/// Links `elements` in a bin with the pads `sink` and `src`.
fn chain(elements: &[gst::Element]) -> Result<gst::Bin> {
    let bin = gst::Bin::new();
    bin.add_many(elements).and_then(|()| gst::Element::link_many(elements)).context("GStreamer")?;
    for (element, name) in [(&elements[0], "sink"), (&elements[elements.len() - 1], "src")] {
        let ghost = gst::GhostPad::with_target(&pad(element, name)?);
        ghost.and_then(|ghost| bin.add_pad(&ghost)).context("GStreamer")?;
    }
    Ok(bin)
}

/// `caps` without the packaging, which the parser changes to suit the decoder.
fn codec(caps: &gst::Caps) -> gst::Caps {
    let mut codec = caps.clone();
    for fields in codec.make_mut().iter_mut() {
        fields.remove_fields(["stream-format", "alignment", "parsed", "codec_data"]);
    }
    codec
}

fn parser(codec: &gst::Caps) -> Result<Vec<gst::Element>> {
    let name = match media_type(codec) {
        "video/x-h264" => "h264parse",
        "video/x-h265" => "h265parse",
        "image/jpeg" if jetson::is_installed() => return Ok(Vec::new()),
        "image/jpeg" => return Ok(vec![jpeg::framer::framer()?]),
        _ => {
            let parsers = plugins::factories(gst::ElementFactoryType::PARSER);
            let parser = parsers.iter().find(|parser| parser.can_sink_any_caps(codec));
            return parser.map(|parser| make(&parser.name())).into_iter().collect();
        }
    };
    let parser = make(name)?;
    // Hardware decoders need the parameter sets in the stream; some cameras send them only in SDP.
    set_if_present(&parser, "config-interval", -1);
    let annex_b = gst::Caps::builder(media_type(codec))
        .field("stream-format", "byte-stream")
        .field("alignment", "au")
        .build();
    Ok(vec![parser, filter(&annex_b)?])
}

/// Every video decoder, best first. Those for alpha channels would decode a second stream.
pub fn installed() -> Vec<gst::ElementFactory> {
    use gst::ElementFactoryType as Type;
    let mut decoders = plugins::factories(Type::DECODER | Type::MEDIA_VIDEO | Type::MEDIA_IMAGE);
    decoders.retain(|decoder| !decoder.name().contains("alpha"));
    decoders
}

pub fn is_software(factory: &gst::ElementFactory) -> bool {
    let vendors = ["nv", "omx", "v4l2", "va", "msdk"];
    !factory.klass().contains("Hardware")
        && !vendors.iter().any(|vendor| factory.name().starts_with(vendor))
}

pub fn is_nvcodec(factory: &gst::ElementFactory) -> bool {
    factory.klass().contains("Hardware")
        && factory.name().starts_with("nv")
        && factory.name() != jetson::DECODER
}

fn software(codec: &gst::Caps, threads: usize) -> Result<gst::Element> {
    let mut usable = installed().into_iter().filter(is_software);
    let factory = usable.find(|factory| factory.can_sink_any_caps(codec));
    let decoder = make(&factory.ok_or_else(|| plugins::unreadable(codec))?.name())?;
    for property in ["max-threads", "threads", "n-threads"] {
        set_if_present(&decoder, property, threads);
    }
    // On a pixel format that GStreamer lacks, libav fails cleanly only if it copies its pictures and
    // holds none back. Otherwise it crashes. Only lossless codecs have such formats, and GIF would
    // lose frames by this.
    if ["video/x-ffv", "video/x-huffyuv", "video/x-ffvhuff"].contains(&media_type(codec)) {
        set_if_present(&decoder, "direct-rendering", false);
        set_if_present(&decoder, "thread-type", "slice");
    }
    // From 1.24 on, libav with a thread for each frame loses good frames wherever a reference is
    // missing: after a lost packet, and at the start of an open GOP.
    match (gst::version().1, media_type(codec)) {
        (24.., "video/x-h264") => set_if_present(&decoder, "max-threads", 1),
        (24.., "video/x-h265") => set_if_present(&decoder, "thread-type", "slice"),
        _ => {}
    }
    Ok(decoder)
}

/// A hardware decoder and what must follow it.
fn hardware(codec: &gst::Caps, needs: &DecoderOptions) -> Result<Vec<gst::Element>> {
    if jetson::is_installed() {
        return on_jetson(codec, needs);
    }
    if let Some(gpu) = needs.gpu.as_ref().filter(|_| media_type(codec) == "image/jpeg") {
        match JpegDecoder::open(gpu.device) {
            Ok(decoder) => return Ok(vec![jpeg::element::element(decoder)]),
            Err(error) if needs.choice == DecoderChoice::Auto => return Err(error),
            Err(_) => {}
        }
    }
    let fields = codec.structure(0).filter(|fields| nvdec::coding(fields).is_some());
    match (fields, gpu(needs)) {
        (Some(fields), Some(gpu)) if decodes(&gpu, fields)? => Ok(vec![nvdec::element(gpu)]),
        (Some(_), Some(_)) => Err(beyond_hardware(codec)),
        // nvcodec decodes more, but with wrong times (VP8, MPEG-4) or fewer colours (JPEG).
        (None, _) if needs.choice == DecoderChoice::Auto => Err(beyond_hardware(codec)),
        _ => from_nvcodec(codec, needs),
    }
}

/// Whether our element decodes the stream on `gpu`, as far as `fields` tell.
pub fn decodes(gpu: &Gpu, fields: &gst::StructureRef) -> Result<bool> {
    nvdec::coding(fields).map_or(Ok(false), |coding| coding.fits(gpu, size(fields)))
}

/// The driver's side of the back end's GPU.
fn gpu(needs: &DecoderOptions) -> Option<Arc<Gpu>> {
    let context = needs.gpu.as_ref()?;
    open_gpu(context.device as u32).ok().filter(|gpu| gpu.context() == context.handle)
}

fn on_jetson(codec: &gst::Caps, needs: &DecoderOptions) -> Result<Vec<gst::Element>> {
    let decoder = make(jetson::DECODER)?;
    // It decodes only some kinds of JPEG, and may stall on the others.
    let is_jpeg = media_type(codec) == "image/jpeg";
    if !decoder.factory().is_some_and(|factory| factory.can_sink_any_caps(codec))
        || needs.choice == DecoderChoice::Auto && (is_jpeg || !codec.iter().all(jetson::decodes))
    {
        return Err(beyond_hardware(codec));
    }
    set_if_present(&decoder, "enable-max-performance", true);
    if is_jpeg {
        set_if_present(&decoder, "mjpeg", true);
    }
    set_if_present(&decoder, "num-extra-surfaces", EXTRA_SURFACES);
    let surfaces = gst::Caps::builder("video/x-raw").features([format::NVMM]).build();
    Ok(vec![decoder, filter(&surfaces)?])
}

fn from_nvcodec(codec: &gst::Caps, needs: &DecoderOptions) -> Result<Vec<gst::Element>> {
    let factories: Vec<_> = installed().into_iter().filter(is_nvcodec).collect();
    if factories.is_empty() {
        return Err(Error::failure(
            "GStreamer has no NVIDIA hardware decoder; it needs gstreamer1.0-plugins-bad and the \
             driver's libnvcuvid, or on a Jetson nvidia-l4t-gstreamer",
        ));
    }
    // Each GPU has elements of its own, which say so from GStreamer 1.22 on.
    let device = |decoder: &gst::Element| {
        decoder.find_property("cuda-device-id")?;
        decoder.property_value("cuda-device-id").get::<u32>().ok()
    };
    let wanted = needs.gpu.as_ref().map_or(0, |gpu| gpu.device as u32);
    let decoder = factories
        .iter()
        .filter(|factory| factory.can_sink_any_caps(codec))
        .filter_map(|factory| factory.create().build().ok())
        .find(|decoder| device(decoder).is_none_or(|device| device == wanted))
        .ok_or_else(|| beyond_hardware(codec))?;
    nvcodec::keep_off_the_display(&decoder);
    Ok(vec![decoder, filter(&gst::Caps::builder("video/x-raw").build())?])
}

fn beyond_hardware(codec: &gst::Caps) -> Error {
    let fields = codec.structure(0);
    let profile = fields.and_then(|fields| fields.get::<&str>("profile").ok());
    let profile = profile.map(|profile| format!(" ({profile} profile)")).unwrap_or_default();
    let size = fields.and_then(size).map(|size| format!(" at {size}")).unwrap_or_default();
    Error::failure(format!("no hardware decoder for {}{profile}{size}", media_type(codec)))
}

pub fn size(fields: &gst::StructureRef) -> Option<Size> {
    let side = |name| u32::try_from(fields.get::<i32>(name).ok()?).ok().filter(|&side| side > 0);
    Some(Size::new(side("width")?, side("height")?))
}

fn oversize(fields: &gst::StructureRef) -> Option<String> {
    check_size(size(fields)?).err().map(|error| error.to_string())
}

fn jetson_weakness(fields: &gst::StructureRef) -> Option<String> {
    (!jetson::decodes(fields)).then(|| beyond_hardware(&fields.to_owned().into()).to_string())
}

/// What `fault` means if it is that of the decoder `name` over a pixel format that GStreamer lacks.
pub fn unknown_pixels(name: &str, fault: &Fault) -> Option<Fault> {
    let codec = name.strip_prefix("avdec_").filter(|_| fault.text.contains("not-negotiated"))?;
    let text = format!(
        "GStreamer does not know the pixel format of this {codec} video, as with grey of 10 or 12 \
         bits and colour of 16; convert it (ffmpeg's `-pix_fmt yuv420p`)"
    );
    Some(Fault::new(Cause::Data, text))
}

pub fn is_interlaced(fields: &gst::StructureRef) -> bool {
    let text = |name| fields.get::<&str>(name).ok();
    text("coded-picture-structure") == Some("field")
        || text("interlace-mode").is_some_and(|mode| mode != "progressive")
}

/// nvcodec mixes up the times of field-coded frames, and the planes of odd-sized ones.
fn nvcodec_weakness(fields: &gst::StructureRef) -> Option<String> {
    if is_interlaced(fields) {
        return Some("the video is interlaced".to_owned());
    }
    let odd = size(fields).filter(|size| size.width % 2 == 1 || size.height % 2 == 1);
    odd.map(|size| format!("{size} is an odd size"))
}
