//! From GStreamer's samples to frames that the back end can read.

use std::time::{Instant, SystemTime};

use gst::prelude::*;
use gst_video::VideoMeta;

use super::format::{SampleFormat, components, convert};
use super::hints::{self, SharedHints};
use super::nvmm::{self, Loans, Taken};
use super::timeline::Timeline;
use super::{cuda, pinned};
use crate::base::error::{Error, Result};
use crate::base::plugins;
use crate::base::pool::Lease;
use crate::base::sync::lock;
use crate::frame::layout::Layout;
use crate::frame::{Frame, FrameMeta, GpuContext, Pixels, Staged};
use crate::source::Outlet;

/// A decoded frame, still in the memory that its decoder put it in.
#[derive(Clone)]
pub struct Decoded {
    memory: Memory,
    /// Its time in the stream.
    time: Option<gst::ClockTime>,
    duration: Option<gst::ClockTime>,
    is_damaged: bool,
    /// Set if it came in NVMM: how many of its pool's surfaces were already being read in place.
    pub surfaces_out: Option<usize>,
}

#[derive(Clone)]
enum Memory {
    Host(gst::Buffer, Layout),
    Gpu(Frame),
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
        Ok(Self::like(&buffer, Memory::Host(buffer.clone(), layout)))
    }

    /// With the duration and the damage of `original`.
    fn like(original: &gst::Buffer, memory: Memory) -> Self {
        let duration = original.duration().filter(|duration| !duration.is_zero());
        let is_damaged = hints::is_damaged(original);
        Self { memory, time: None, duration, is_damaged, surfaces_out: None }
    }

    /// The same frame, in memory that no decoder or camera is waiting for.
    pub fn keepable(self) -> Result<Self> {
        match &self.memory {
            Memory::Gpu(frame) => Ok(Self { memory: Memory::Gpu(frame.keepable()?), ..self }),
            Memory::Host(..) => Ok(self),
        }
    }

    /// The same frame, at `time` in its stream.
    pub fn at(self, time: gst::ClockTime) -> Self {
        Self { time: Some(time), ..self }
    }

    pub fn duration(&self) -> Option<gst::ClockTime> {
        self.duration
    }

    /// Its time in milliseconds, as the next frame of `timeline`.
    pub fn place_on(&self, timeline: &mut Timeline) -> f64 {
        timeline.place(self.stream_ms(), self.duration().map(milliseconds))
    }

    /// Its time in the stream.
    pub fn stream_ms(&self) -> Option<f64> {
        self.time.map(milliseconds)
    }

    pub fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    /// Copies the pixels into the lease's buffer, unless they are on the GPU or in pinned memory already.
    pub fn stage(self, lease: Lease, stamp: Stamp, outlet: &Outlet) -> Result<Staged> {
        let (staged, slot) = match self.memory {
            Memory::Gpu(frame) => (frame, lease.into_slot()),
            Memory::Host(buffer, layout) => {
                let bytes = buffer.into_mapped_buffer_readable();
                let (pixels, slot) =
                    match bytes.map_err(|_| Error::failure("cannot read a frame"))? {
                        bytes if pinned::holds(&bytes) => {
                            (Pixels::Host(Box::new(bytes)), lease.into_slot())
                        }
                        bytes => lease
                            .fill(&bytes)
                            .map(|(copy, slot)| (Pixels::Host(Box::new(copy)), slot))?,
                    };
                (Frame::new(layout, pixels, outlet.gpu.clone()), slot)
            }
        };
        let Stamp { frame, epoch, pts_ms, time, decoded } = stamp;
        let meta = FrameMeta { epoch, pts_ms, time, decoded, ..FrameMeta::new(frame) };
        Ok(Staged { meta, frame: staged, slot })
    }
}

pub fn milliseconds(time: gst::ClockTime) -> f64 {
    time.nseconds() as f64 / 1e6
}

/// A sink that takes frames as fast as they come.
pub fn sink() -> Result<gst_app::AppSink> {
    let sink = plugins::make("appsink")?;
    for property in ["sync", "async", "enable-last-sample"] {
        sink.set_property(property, false);
    }
    sink.downcast().map_err(|_| Error::failure("appsink is not GStreamer's own"))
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
    surfaces: nvmm::Receiver,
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

    /// The surfaces that its frames have borrowed.
    pub fn loans(&self) -> Loans {
        self.surfaces.loans.clone()
    }

    pub fn read(&mut self, sample: &gst::Sample) -> Result<Decoded> {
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
            let memory = match self.surfaces.take(surface.clone(), &format.caps, format.layout)? {
                Taken::InPlace(frame) => Memory::Gpu(frame),
                Taken::Copied(copy, layout) => Memory::Host(copy, layout),
            };
            let surfaces_out = Some(surfaces_out);
            return Ok(Decoded { time, surfaces_out, ..Decoded::like(&surface, memory) });
        }
        if self.surfaces.insists() {
            return Err(Error::failure(
                "memory is `nvmm`, but its frames do not come from a Jetson's decoder or CSI camera",
            ));
        }
        let buffer = match &format.conversion {
            Some((from, converter)) => convert(&original, from, converter, &format.info)?,
            None => original.clone(),
        };
        let mut layout = format.layout;
        if let Some(meta) = buffer.meta::<VideoMeta>() {
            layout.components = components(&format.info, meta.offset(), meta.stride());
        }
        layout.check(buffer.size())?;
        let gpu = self.gpu.as_ref().filter(|_| format.on_gpu);
        let memory = match gpu.and_then(|_| cuda::address(&buffer)) {
            Some(address) => {
                let pixels = Pixels::Cuda { place: address.into(), _owner: Box::new(buffer) };
                Memory::Gpu(Frame::new(layout, pixels, gpu.cloned()))
            }
            None => Memory::Host(buffer, layout),
        };
        Ok(Decoded { time, ..Decoded::like(&original, memory) })
    }
}
