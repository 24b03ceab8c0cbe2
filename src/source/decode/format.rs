//! From GStreamer's caps to a layout.

use gst_video::{VideoColorMatrix, VideoFormat, VideoFormatFlags, VideoInfo};

use super::hints::{self, Hints};
use super::nvdec;
use crate::base::error::{Context, Result};
use crate::base::geometry::Size;
use crate::frame::layout::{Colour, Component, Layout, check_size};

/// The caps feature of a Jetson's own memory.
pub const NVMM: &str = "memory:NVMM";

pub fn is_nvmm(caps: &gst::CapsRef) -> bool {
    caps.features(0).is_some_and(|features| features.contains(NVMM))
}

/// What is worked out once for all the samples with the same caps.
pub struct SampleFormat {
    pub caps: gst::Caps,
    /// Of the frames as they are staged.
    pub info: VideoInfo,
    pub layout: Layout,
    /// For the few formats that a [`Layout`] cannot describe: the format before, and the way from it.
    pub conversion: Option<(VideoInfo, gst_video::VideoConverter)>,
    pub on_gpu: bool,
    pub in_nvmm: bool,
}

impl SampleFormat {
    pub fn new(caps: &gst::CapsRef, hints: Hints) -> Result<Self> {
        let given = VideoInfo::from_caps(caps).with_context(|| format!("cannot read {caps}"))?;
        let size = Size::new(given.width(), given.height());
        check_size(size)?;
        let (info, conversion) = if is_describable(&given) {
            (given, None)
        } else {
            let format = match given.format() {
                VideoFormat::Gray16Be => VideoFormat::Gray16Le,
                _ if given.is_yuv() => VideoFormat::Y444,
                _ => VideoFormat::Rgb,
            };
            let colorimetry = given.is_yuv().then(|| given.colorimetry());
            let info = VideoInfo::builder(format, size.width, size.height)
                .colorimetry_if_some(colorimetry.as_ref())
                .interlace_mode(given.interlace_mode())
                .fps(given.fps())
                .par(given.par())
                .build()
                .context("GStreamer")?;
            let converter = gst_video::VideoConverter::new(&given, &info, None)
                .with_context(|| format!("cannot convert {} frames", given.name()))?;
            (info, Some((given, converter)))
        };
        let aspect = info.par().numer() as f32 / info.par().denom() as f32;
        let layout = Layout {
            size,
            components: components(&info, info.offset(), info.stride()),
            wide: info.format_info().depth()[0] > 8,
            colour: colour(&info, &hints, caps),
            orientation: hints.orientation.unwrap_or_default(),
            pixel_aspect: if aspect.is_normal() { aspect } else { 1.0 },
        };
        // The user's own pipeline could claim any caps, and so name any address.
        let on_gpu = hints.coded
            && caps.features(0).is_some_and(|features| features.contains(nvdec::MEMORY));
        let in_nvmm = is_nvmm(caps);
        Ok(Self { caps: caps.to_owned(), info, layout, conversion, on_gpu, in_nvmm })
    }

    pub fn is_of(&self, caps: &gst::CapsRef) -> bool {
        self.caps.as_ptr() == caps.as_ptr() || self.caps.is_strictly_equal(caps)
    }
}

/// Whether each value has a byte or a little-endian word to itself, in plain rows.
fn is_describable(info: &VideoInfo) -> bool {
    let format = info.format_info();
    let count = if format.is_gray() { 1 } else { 3 };
    let unusual = VideoFormatFlags::COMPLEX | VideoFormatFlags::PALETTE | VideoFormatFlags::TILED;
    if format.flags().intersects(unusual) || (format.n_components() as usize) < count {
        return false;
    }
    // GStreamer describes this one with U and V the wrong way round.
    if format.format() == VideoFormat::Vyuy {
        return false;
    }
    let depth = format.depth()[0];
    let place = |c: usize| (format.plane()[c], format.poffset()[c]);
    (depth == 8 || (9..=16).contains(&depth) && format.is_le())
        && (0..count).all(|c| format.depth()[c] == depth && format.pixel_stride()[c] > 0)
        && (1..count).all(|c| place(c) != place(c - 1))
}

pub fn components(info: &VideoInfo, offsets: &[usize], strides: &[i32]) -> [Component; 3] {
    let format = info.format_info();
    if format.is_gray() { [0; 3] } else { [0, 1, 2] }.map(|c| {
        let plane = format.plane()[c] as usize;
        // For P010 and its like, GStreamer counts V's offset in values and not in bytes.
        let within = format.poffset()[c].next_multiple_of(format.depth()[c].div_ceil(8)) as usize;
        // A missing plane or a negative stride becomes one that `Layout::check` refuses.
        Component {
            offset: offsets.get(plane).map_or(usize::MAX, |at| at + within),
            stride: strides.get(plane).map_or(0, |&stride| stride as usize),
            step: format.pixel_stride()[c] as usize,
            shift_x: format.w_sub()[c],
            shift_y: format.h_sub()[c],
        }
    })
}

fn colour(info: &VideoInfo, hints: &Hints, caps: &gst::CapsRef) -> Colour {
    let format = info.format_info();
    let (depth, shift) = (format.depth()[0], format.shift()[0]);
    if !format.is_yuv() {
        let scale = 255.0 / (((1u32 << depth) - 1) << shift) as f32;
        return Colour(Colour::RGB.0.map(|row| row.map(|weight| weight * scale)));
    }
    // For a stream that names no matrix, GStreamer guesses by the size. ffmpeg and OpenCV, through
    // which models saw their training data, take BT.601.
    let mut output = hints::signal(&info.colorimetry());
    // nvvidconv always gives BT.601, and names no matrix either.
    let is_named = caps.structure(0).is_some_and(|fields| fields.has_field("colorimetry"));
    output.matrix = output.matrix.filter(|_| !hints.coded && (is_named || !hints.converted));
    let signal = hints.bitstream.or(hints.container).or(output);
    let (kr, kb) =
        signal.matrix.unwrap_or(VideoColorMatrix::Bt601).kr_kb().unwrap_or((0.299, 0.114));
    Colour::yuv(kr as f32, kb as f32, signal.full_range == Some(true), depth, shift)
}

pub fn convert(
    buffer: &gst::Buffer,
    from: &VideoInfo,
    converter: &gst_video::VideoConverter,
    to: &VideoInfo,
) -> Result<gst::Buffer> {
    use gst_video::VideoFrameRef;
    let run = || {
        let mut converted = gst::Buffer::with_size(to.size())?;
        let target = converted.make_mut();
        converter.frame_ref(
            &VideoFrameRef::from_buffer_ref_readable(buffer, from)?,
            &mut VideoFrameRef::from_buffer_ref_writable(target, to)?,
        );
        Ok::<_, gst::glib::BoolError>(converted)
    };
    run().context("cannot convert a frame")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::Raster;

    #[test]
    fn a_colour_survives_every_pixel_format() {
        gst::init().unwrap();
        let (size, colour) = (Size::new(48, 16), [200, 90, 30]);
        let info = |format| VideoInfo::builder(format, size.width, size.height).build().unwrap();
        let rgb = gst::Buffer::from_mut_slice(colour.repeat(size.area()));
        let unusual = VideoFormatFlags::PALETTE | VideoFormatFlags::TILED;
        let is_plain =
            |it: &VideoInfo| !it.is_gray() && !it.format_info().flags().intersects(unusual);
        let mut wrong = Vec::new();
        for given in VideoFormat::iter_raw().map(info).filter(is_plain) {
            let from = info(VideoFormat::Rgb);
            let converter = gst_video::VideoConverter::new(&from, &given, None).unwrap();
            let mut buffer = convert(&rgb, &from, &converter, &given).unwrap();
            let format = SampleFormat::new(&given.to_caps().unwrap(), Hints::default()).unwrap();
            if let Some((from, converter)) = &format.conversion {
                buffer = convert(&buffer, from, converter, &format.info).unwrap();
            }
            let mut raster = Raster::rgb(size);
            raster.stretch(size.into());
            let seen = raster.render(&format.layout, &buffer.map_readable().unwrap());
            let is_near = seen.iter().zip(colour).all(|(seen, due)| seen.abs_diff(due) <= 8);
            wrong.extend((!is_near).then(|| format!("{}: {:?}", given.name(), &seen[..3])));
        }
        assert!(wrong.is_empty(), "{wrong:?}");
    }
}
