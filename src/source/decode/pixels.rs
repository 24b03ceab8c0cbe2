//! From GStreamer's samples to frames that the back end can read.

use std::time::{Instant, SystemTime};

use gst::prelude::*;
use gst_video::{VideoColorMatrix, VideoFormat, VideoFormatFlags, VideoInfo, VideoMeta};

use super::hints::{self, Hints, SharedHints};
use super::timeline::Timeline;
use super::{cuda, pinned};
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::Size;
use crate::base::plugins;
use crate::base::pool::Lease;
use crate::base::sync::lock;
use crate::frame::layout::{Colour, Component, Layout, check_size};
use crate::frame::{Frame, FrameMeta, GpuContext, Pixels, Staged};
use crate::source::Outlet;

/// A decoded frame, still in the memory that its decoder put it in.
#[derive(Clone)]
pub struct Decoded {
    buffer: gst::Buffer,
    layout: Layout,
    /// The address on the GPU. Declared after `buffer`, which must be freed before its context.
    device: Option<(u64, GpuContext)>,
    /// Its time in the stream.
    time: Option<gst::ClockTime>,
}

/// A frame's place in its source.
pub struct Stamp {
    pub frame: u64,
    pub epoch: u32,
    pub pts_ms: f64,
    pub time: Option<SystemTime>,
    pub decoded: Instant,
}

impl Decoded {
    /// A frame in host memory.
    pub fn new(buffer: gst::Buffer, layout: Layout) -> Result<Self> {
        layout.check(buffer.size())?;
        Ok(Self { buffer, layout, device: None, time: None })
    }

    /// The same frame, at `time` in its stream.
    pub fn at(self, time: gst::ClockTime) -> Self {
        Self { time: Some(time), ..self }
    }

    pub fn duration(&self) -> Option<gst::ClockTime> {
        self.buffer.duration().filter(|duration| !duration.is_zero())
    }

    /// Its time in milliseconds, as the next frame of `timeline`.
    pub fn place_on(&self, timeline: &mut Timeline) -> f64 {
        let ms = |time: gst::ClockTime| time.nseconds() as f64 / 1e6;
        timeline.place(self.time.map(ms), self.duration().map(ms))
    }

    pub fn is_damaged(&self) -> bool {
        hints::is_damaged(&self.buffer)
    }

    /// Copies the pixels into the lease's buffer, unless they are on the GPU or in pinned memory already.
    pub fn stage(self, lease: Lease, stamp: Stamp, outlet: &Outlet) -> Result<Staged> {
        let (pixels, slot) = match self.device {
            Some((address, _)) => {
                (Pixels::Cuda { address, _owner: Box::new(self.buffer) }, lease.into_slot())
            }
            None => {
                let bytes = self.buffer.into_mapped_buffer_readable();
                match bytes.map_err(|_| Error::failure("cannot read a frame"))? {
                    bytes if pinned::holds(&bytes) => {
                        (Pixels::Host(Box::new(bytes)), lease.into_slot())
                    }
                    bytes => lease
                        .fill(&bytes)
                        .map(|(copy, slot)| (Pixels::Host(Box::new(copy)), slot))?,
                }
            }
        };
        let Stamp { frame, epoch, pts_ms, time, decoded } = stamp;
        let meta = FrameMeta { epoch, pts_ms, time, decoded, ..FrameMeta::new(frame) };
        Ok(Staged { meta, frame: Frame::new(self.layout, pixels, outlet.gpu.clone()), slot })
    }
}

/// A sink that takes frames as fast as they come, with whatever strides the decoder likes.
pub fn sink() -> Result<gst_app::AppSink> {
    let sink = plugins::make("appsink")?;
    for property in ["sync", "async", "enable-last-sample"] {
        sink.set_property(property, false);
    }
    // Without this offer, decoders copy each frame just to remove its padding.
    plugins::pad(&sink, "sink")?.add_probe(
        gst::PadProbeType::QUERY_DOWNSTREAM,
        |_, info| match info.query_mut().map(|query| query.view_mut()) {
            Some(gst::QueryViewMut::Allocation(query)) => {
                query.add_allocation_meta::<VideoMeta>(None);
                gst::PadProbeReturn::Handled
            }
            _ => gst::PadProbeReturn::Ok,
        },
    );
    sink.downcast().map_err(|_| Error::failure("appsink is not GStreamer's own"))
}

/// When a sample is shown, if it is. Unlike its own time, this keeps rising through an edit list.
pub fn running_time(sample: &gst::Sample) -> Option<gst::ClockTime> {
    sample.segment()?.downcast_ref::<gst::ClockTime>()?.to_running_time(sample.buffer()?.pts())
}

/// Describes one stream's samples, and works their format out again only when it changes.
pub struct Reader {
    hints: SharedHints,
    gpu: Option<GpuContext>,
    format: Option<SampleFormat>,
}

struct SampleFormat {
    caps: gst::Caps,
    /// Of the frames as they are staged.
    info: VideoInfo,
    layout: Layout,
    /// For the few formats that a [`Layout`] cannot describe: the format before, and the way from it.
    conversion: Option<(VideoInfo, gst_video::VideoConverter)>,
    on_gpu: bool,
}

impl Reader {
    pub fn new(hints: SharedHints, gpu: Option<GpuContext>) -> Self {
        Self { hints, gpu, format: None }
    }

    pub fn read(&mut self, sample: &gst::Sample) -> Result<Decoded> {
        let (Some(mut buffer), Some(caps)) = (sample.buffer_owned(), sample.caps()) else {
            return Err(Error::failure("a frame came without a format"));
        };
        let format = match &mut self.format {
            Some(format) if format.caps.as_ptr() == caps.as_ptr() => format,
            stale => stale.insert(SampleFormat::new(caps, *lock(&self.hints))?),
        };
        if let Some((from, converter)) = &format.conversion {
            buffer = convert(&buffer, from, converter, &format.info)?;
        }
        let mut layout = format.layout;
        if let Some(meta) = buffer.meta::<VideoMeta>() {
            layout.components = components(&format.info, meta.offset(), meta.stride());
        }
        let time = running_time(sample);
        let gpu = self.gpu.as_ref().filter(|_| format.on_gpu);
        let device = gpu.and_then(|gpu| Some((cuda::address(&buffer)?, gpu.clone())));
        Ok(Decoded { device, time, ..Decoded::new(buffer, layout)? })
    }
}

impl SampleFormat {
    fn new(caps: &gst::CapsRef, hints: Hints) -> Result<Self> {
        let given = VideoInfo::from_caps(caps).with_context(|| format!("cannot read {caps}"))?;
        let size = Size::new(given.width(), given.height());
        check_size(size)?;
        let (info, conversion) = if is_describable(&given) {
            (given, None)
        } else {
            let format = if given.is_yuv() { VideoFormat::Y444 } else { VideoFormat::Rgb };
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
            colour: colour(&info, &hints),
            orientation: hints.orientation.unwrap_or_default(),
            pixel_aspect: if aspect.is_normal() { aspect } else { 1.0 },
        };
        // A decoder in the user's own pipeline has a CUDA context of its own.
        let on_gpu = hints.coded
            && conversion.is_none()
            && caps.features(0).is_some_and(|features| features.contains(cuda::MEMORY));
        Ok(Self { caps: caps.to_owned(), info, layout, conversion, on_gpu })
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
    let depth = format.depth()[0];
    let place = |c: usize| (format.plane()[c], format.poffset()[c]);
    (depth == 8 || (9..=16).contains(&depth) && format.is_le())
        && (0..count).all(|c| format.depth()[c] == depth && format.pixel_stride()[c] > 0)
        && (1..count).all(|c| place(c) != place(c - 1))
}

fn components(info: &VideoInfo, offsets: &[usize], strides: &[i32]) -> [Component; 3] {
    let format = info.format_info();
    if format.is_gray() { [0; 3] } else { [0, 1, 2] }.map(|c| {
        let plane = format.plane()[c] as usize;
        // A missing plane or a negative stride becomes one that `Layout::check` refuses.
        Component {
            offset: offsets.get(plane).map_or(usize::MAX, |at| at + format.poffset()[c] as usize),
            stride: strides.get(plane).map_or(0, |&stride| stride as usize),
            step: format.pixel_stride()[c] as usize,
            shift_x: format.w_sub()[c],
            shift_y: format.h_sub()[c],
        }
    })
}

fn colour(info: &VideoInfo, hints: &Hints) -> Colour {
    let format = info.format_info();
    let (depth, shift) = (format.depth()[0], format.shift()[0]);
    if !format.is_yuv() {
        let scale = 255.0 / (((1u32 << depth) - 1) << shift) as f32;
        return Colour(Colour::RGB.0.map(|row| row.map(|weight| weight * scale)));
    }
    // For a stream that names no matrix, GStreamer guesses by the size. ffmpeg and OpenCV, through
    // which models saw their training data, take BT.601.
    let mut output = hints::signal(&info.colorimetry());
    output.matrix = output.matrix.filter(|_| !hints.coded);
    let signal = hints.bitstream.or(hints.container).or(output);
    let (kr, kb) =
        signal.matrix.unwrap_or(VideoColorMatrix::Bt601).kr_kb().unwrap_or((0.299, 0.114));
    Colour::yuv(kr as f32, kb as f32, signal.full_range == Some(true), depth, shift)
}

fn convert(
    buffer: &gst::Buffer,
    from: &VideoInfo,
    converter: &gst_video::VideoConverter,
    to: &VideoInfo,
) -> Result<gst::Buffer> {
    use gst_video::VideoFrameRef;
    let run = || {
        let mut converted = gst::Buffer::with_size(to.size())?;
        let target = converted.make_mut();
        buffer.copy_into(target, gst::BufferCopyFlags::TIMESTAMPS, ..)?;
        if hints::is_damaged(buffer) {
            target.set_flags(gst::BufferFlags::CORRUPTED);
        }
        converter.frame_ref(
            &VideoFrameRef::from_buffer_ref_readable(buffer, from)?,
            &mut VideoFrameRef::from_buffer_ref_writable(target, to)?,
        );
        Ok::<_, gst::glib::BoolError>(converted)
    };
    run().context("cannot convert a frame")
}
