//! From GStreamer's samples to frames that the back end can read.

use gst::prelude::*;
use gst_video::{VideoFormat, VideoMeta};

use super::format::{SampleFormat, components, convert};
use super::hints::{self, SharedHints};
use super::nvdec::OnDevice;
use super::nvmm::{self, Memory};
use super::timeline::Timeline;
use super::{levels, pinned};
use crate::base::error::{Error, Result};
use crate::base::plugins;
use crate::base::pool::{Buffer, Buffers, Lease, Slot};
use crate::base::sync::lock;
use crate::frame::layout::Layout;
use crate::frame::{Frame, GpuContext, Pixels};
use crate::source::bus::permanent;

/// When a frame is shown, by its stream's clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct Showing {
    pub time: Option<gst::ClockTime>,
    pub duration: Option<gst::ClockTime>,
}

impl Showing {
    /// What a decoder would make of a `packet` at `pad`; `None` if an edit list hides it.
    pub fn of(pad: &gst::Pad, packet: &gst::BufferRef) -> Option<Self> {
        let (event, duration) = (pad.sticky_event::<gst::event::Segment>(0), packet.duration());
        let segment = event.as_ref().and_then(|it| it.segment().downcast_ref::<gst::ClockTime>());
        let Some((segment, start)) = segment.zip(packet.pts().or(packet.dts())) else {
            return Some(Self { time: None, duration });
        };
        let (start, end) = segment.clip(start, start.checked_add(duration.unwrap_or_default()))?;
        Some(Self { time: segment.to_running_time(start), duration: end?.checked_sub(start?) })
    }
}

/// A decoded frame, still in the memory that its decoder put it in.
#[derive(Clone, Default)]
pub struct Decoded {
    /// A frame that was kept from the decoder has none.
    pub memory: Option<Memory>,
    pub showing: Showing,
    pub is_damaged: bool,
    /// Its packet's number among the keyframes, if those are picked out.
    pub keyframe: Option<u64>,
    /// False if it is skipped, whatever its time.
    pub is_wanted: bool,
    /// Set if it came in NVMM: how many of its pool's surfaces were already being read in place.
    pub surfaces_out: Option<usize>,
    /// The path of a still picture.
    pub file: Option<String>,
    /// What `motion` sees of it, if that was worked out ahead of its turn.
    pub cells: Option<Vec<[f32; 3]>>,
}

impl Decoded {
    /// A frame in host memory.
    pub fn new(buffer: gst::Buffer, layout: Layout) -> Result<Self> {
        layout.check(buffer.size())?;
        Ok(Self::like(&buffer, Memory::Host(buffer.clone(), layout), None))
    }

    /// With the duration and the marks of `original`.
    fn like(original: &gst::Buffer, memory: Memory, time: Option<gst::ClockTime>) -> Self {
        Self {
            memory: Some(memory),
            showing: Showing { time, duration: original.duration() },
            is_damaged: hints::is_damaged(original),
            keyframe: hints::read_mark(original, &hints::KEYFRAME),
            is_wanted: true,
            ..Self::default()
        }
    }

    /// The memory that its pixels take.
    pub fn bytes(&self) -> usize {
        self.memory.as_ref().map_or(0, |memory| match memory {
            Memory::Host(buffer, _) => buffer.size(),
            Memory::Gpu(frame) => frame.layout().span(),
        })
    }

    /// The same frame, in memory that no decoder or camera is waiting for.
    pub fn keepable(mut self) -> Result<Self> {
        if let Some(Memory::Gpu(frame)) = &mut self.memory {
            *frame = frame.keepable()?;
        }
        Ok(self)
    }

    /// Copies pixels in host memory to one of `buffers`, and leaves them as `keep` makes them.
    pub fn move_to(
        &mut self,
        buffers: &Buffers,
        keep: impl FnOnce(Buffer, Layout) -> Memory,
    ) -> Result<()> {
        if let Some(Memory::Host(bytes, layout)) = &self.memory {
            let mut copy = buffers.take(bytes.size())?;
            bytes.copy_to_slice(0, &mut copy).map_err(Error::failure)?;
            self.memory = Some(keep(copy, *layout));
        }
        Ok(())
    }

    pub fn duration(&self) -> Option<gst::ClockTime> {
        self.showing.duration.filter(|duration| !duration.is_zero())
    }

    /// Its time in milliseconds, as the next frame of `timeline`.
    pub fn place_on(&self, timeline: &mut Timeline) -> f64 {
        timeline.place(self.stream_ms(), self.duration().map(milliseconds))
    }

    /// Its time in the stream.
    pub fn stream_ms(&self) -> Option<f64> {
        self.showing.time.map(milliseconds)
    }

    /// Copies the pixels into the lease's buffer, unless they are on the GPU or in pinned memory already.
    pub fn fill(self, lease: Lease, gpu: &Option<GpuContext>) -> Result<(Frame, Slot)> {
        let unreadable = || Error::failure("cannot read a frame");
        let (buffer, layout) = match self.memory.ok_or_else(unreadable)? {
            Memory::Gpu(frame) => return Ok((frame, lease.into_slot())),
            Memory::Host(buffer, layout) => (buffer, layout),
        };
        let bytes = buffer.into_mapped_buffer_readable().map_err(|_| unreadable())?;
        let (pixels, slot) = if pinned::holds(&bytes) {
            (Pixels::Host(Box::new(bytes)), lease.into_slot())
        } else {
            lease.fill(&bytes).map(|(copy, slot)| (Pixels::Host(Box::new(copy)), slot))?
        };
        Ok((Frame::new(layout, pixels, gpu.clone()), slot))
    }
}

pub fn milliseconds(time: gst::ClockTime) -> f64 {
    time.nseconds() as f64 / 1e6
}

/// Without this offer, decoders copy each frame just to remove its padding.
fn accept_any_strides(entrance: &gst::Pad) {
    entrance.add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, |_, info| {
        match info.query_mut().map(|query| query.view_mut()) {
            Some(gst::QueryViewMut::Allocation(query)) => {
                query.add_allocation_meta::<VideoMeta>(None);
                gst::PadProbeReturn::Handled
            }
            _ => gst::PadProbeReturn::Ok,
        }
    });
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
    pub surfaces: nvmm::Receiver,
}

impl Reader {
    /// For the samples of `sink`.
    pub fn new(
        sink: &gst_app::AppSink,
        hints: SharedHints,
        gpu: Option<GpuContext>,
        policy: nvmm::Policy,
    ) -> Result<Self> {
        let surfaces = nvmm::Receiver::new(sink, policy, gpu.clone())?;
        accept_any_strides(&plugins::pad(sink, "sink")?);
        Ok(Self { hints, gpu, format: None, surfaces })
    }

    /// Gives each frame of `sink` to `take` on the thread that decoded it, while that says it goes on.
    pub fn deliver(
        mut self,
        sink: &gst_app::AppSink,
        take: impl Fn(Decoded) -> bool + Send + 'static,
    ) {
        let on_frame = move |sink: &gst_app::AppSink| {
            let sample = sink.pull_sample().map_err(|_| gst::FlowError::Flushing)?;
            match self.read(&sample).map(&take).map_err(|error| permanent(error).post(sink)) {
                Ok(true) => Ok(gst::FlowSuccess::Ok),
                _ => Err(gst::FlowError::Flushing),
            }
        };
        sink.set_callbacks(gst_app::AppSinkCallbacks::builder().new_sample(on_frame).build());
    }

    fn read(&mut self, sample: &gst::Sample) -> Result<Decoded> {
        let (Some(original), Some(caps)) = (sample.buffer_owned(), sample.caps()) else {
            return Err(Error::failure("a frame came without a format"));
        };
        let format = match &mut self.format {
            Some(format) if format.is_of(caps) => format,
            stale => {
                self.surfaces.restart();
                stale.insert(SampleFormat::new(caps, *lock(&self.hints))?)
            }
        };
        let time = running_time(sample);
        if format.in_nvmm {
            let (surface, surfaces_out) = (self.surfaces.surface()?, self.surfaces.loans.count());
            let memory = self.surfaces.take(surface.clone(), &format.caps, format.layout)?;
            let surfaces_out = Some(surfaces_out);
            return Ok(Decoded { surfaces_out, ..Decoded::like(&surface, memory, time) });
        }
        if self.surfaces.policy.insists() {
            return Err(Error::failure(
                "memory is `nvmm`, but its frames do not come from a Jetson's decoder or CSI camera",
            ));
        }
        let mut layout = format.layout;
        if let Some(frame) = format.on_gpu.then(|| OnDevice::of(&original)).flatten() {
            layout.components = components(&format.info, &frame.offsets, &[frame.pitch as i32; 3]);
            layout.check(frame.len)?;
            let pixels =
                Pixels::Cuda { place: frame.address.into(), _owner: Box::new(original.clone()) };
            let memory = Memory::Gpu(Frame::new(layout, pixels, self.gpu.clone()));
            return Ok(Decoded::like(&original, memory, time));
        }
        let buffer = match &format.conversion {
            Some((from, converter)) => convert(&original, from, converter, &format.info)?,
            None => original.clone(),
        };
        if let Some(meta) = buffer.meta::<VideoMeta>() {
            layout.components = components(&format.info, meta.offset(), meta.stride());
        }
        layout.check(buffer.size())?;
        if format.info.format() == VideoFormat::Gray16Le
            && let Ok(bytes) = buffer.map_readable()
        {
            layout.colour =
                levels::stretch(levels::greys(&layout, &bytes)).unwrap_or(layout.colour);
        }
        Ok(Decoded::like(&original, Memory::Host(buffer, layout), time))
    }
}
