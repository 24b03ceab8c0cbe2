//! The copying path: `nvvidconv` takes surfaces to host memory, on the caller's thread.

use gst::prelude::*;
use gst_video::{VideoFormat, VideoInfo};

use crate::base::error::{Context, Error, Result};
use crate::base::plugins::{OwnedPipeline, app_sink, filter, make, pad};
use crate::base::pool::Allocator;
use crate::frame::layout::{Colour, Layout};
use crate::source::decode::{format, pinned};

pub const CONVERTER: &str = "nvvidconv";

/// For frames of one size, as the converter never resizes the surface that it works in.
pub struct Copier {
    _pipeline: OwnedPipeline,
    entrance: gst::Pad,
    sink: gst_app::AppSink,
    /// Of the copies.
    pub layout: Layout,
}

impl Copier {
    pub fn new(caps: &gst::Caps, shape: Layout, allocator: &Allocator) -> Result<Self> {
        // JetPack 4 writes NV12's chroma rows wider than GStreamer's, and so past the buffer's end.
        let info = VideoInfo::builder(VideoFormat::I420, shape.size.width, shape.size.height);
        let info = info.build().context("GStreamer")?;
        let system = gst::Caps::builder("video/x-raw")
            .field("format", "I420")
            .field("width", info.width() as i32)
            .field("height", info.height() as i32)
            .build();
        let sink = app_sink()?;
        let elements = [make(CONVERTER)?, filter(&system)?, sink.clone().upcast()];
        let (pipeline, entrance) = OwnedPipeline::driven(&elements)?;
        pinned::offer(&pad(&elements[0], "src")?, allocator.clone());
        pipeline.set_state(gst::State::Playing).context("nvvidconv does not open")?;
        entrance.push_event(gst::event::StreamStart::new("copies"));
        entrance.push_event(gst::event::Caps::new(caps));
        let always = gst::FormattedSegment::<gst::ClockTime>::new();
        entrance.push_event(gst::event::Segment::new(&always));

        // The converter turns whatever a surface is tagged with into BT.601 of limited range.
        let layout = Layout {
            components: format::components(&info, info.offset(), info.stride()),
            wide: false,
            colour: Colour::yuv(0.299, 0.114, false, 8, 0),
            ..shape
        };
        Ok(Self { _pipeline: pipeline, entrance, sink, layout })
    }

    pub fn copy(&self, surface: gst::Buffer) -> Result<gst::Buffer> {
        self.entrance.push(surface).context("nvvidconv cannot copy a frame")?;
        let sample = self.sink.try_pull_sample(gst::ClockTime::from_seconds(5));
        let copy = sample.and_then(|sample| sample.buffer_owned());
        let copy = copy.ok_or_else(|| Error::failure("nvvidconv gave no frame"))?;
        self.layout.check(copy.size()).map(|()| copy)
    }
}
