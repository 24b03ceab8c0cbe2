//! Encodes a recording's GOPs side by side, each with an x264 of its own. One x264 cannot keep many
//! cores busy with small pictures, as each frame waits for rows of the one before.

use std::collections::VecDeque;

use gst::prelude::*;

use super::encoder::{Encoder, GOP_FRAMES};
use super::pipeline::{FedPipeline, typed};
use crate::base::ahead::Ahead;
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::frame::{Frame, Raster};

/// For the pictures that wait for an encoder.
const BUDGET_BYTES: usize = 512 << 20;
/// One encoder makes good use of this many threads.
const FEW_THREADS: usize = 4;
/// How many pictures are drawn at once, which hides the wait for the GPU.
const DRAWN_AHEAD: usize = 8;

/// Frames in, and their packets out in order, to a muxer.
pub struct Gops {
    caps: gst::Caps,
    size: Size,
    most: usize,
    threads_each: usize,
    drawing: Ahead<gst::Buffer>,
    /// The oldest first.
    encoders: VecDeque<(FedPipeline, gst_app::AppSink)>,
    pushed: usize,
}

impl Gops {
    /// For pictures like `raster`, with these `caps`. `None` if one encoder does as well.
    pub fn new(caps: gst::Caps, raster: &Raster, threads: usize) -> Option<Self> {
        let most = (threads / 2).min(BUDGET_BYTES / (GOP_FRAMES * raster.len()));
        (threads > FEW_THREADS && most > 1).then(|| Self {
            caps,
            size: raster.layout.size,
            most,
            threads_each: threads / most,
            drawing: Ahead::new("draw", DRAWN_AHEAD),
            encoders: VecDeque::new(),
            pushed: 0,
        })
    }

    /// Takes a frame, which is shown from and for these `times`. Waits while every encoder is busy.
    pub fn push(
        &mut self,
        (frame, raster): (Frame, Raster),
        [time, length]: [gst::ClockTime; 2],
        muxer: &FedPipeline,
    ) -> Result<()> {
        self.drawing.add(move || {
            // So many would be too much pinned memory.
            let mut picture = gst::Buffer::from_mut_slice(frame.render(&raster)?.to_vec());
            picture.make_mut().set_pts(time);
            picture.make_mut().set_duration(length);
            Ok(picture)
        })?;
        self.advance(DRAWN_AHEAD, muxer)
    }

    /// Passes on all that is ready, and waits until at most `left` pictures are being drawn.
    pub fn advance(&mut self, left: usize, muxer: &FedPipeline) -> Result<()> {
        while let Some(picture) = self.drawing.take_ready(left) {
            if self.pushed.is_multiple_of(GOP_FRAMES) {
                self.collect(self.most - 1, muxer)?;
                self.encoders.push_back(self.encoder()?);
            }
            self.pushed += 1;
            let Some((encoder, _)) = self.encoders.back() else { continue };
            encoder.push(picture?)?;
            if self.pushed.is_multiple_of(GOP_FRAMES) {
                encoder.end();
            }
        }
        self.collect(self.most, muxer)
    }

    /// Waits until the muxer has every packet.
    pub fn finish(mut self, muxer: &FedPipeline) -> Result<()> {
        self.advance(0, muxer)?;
        self.encoders.back().into_iter().for_each(|(last, _)| last.end());
        self.collect(0, muxer)
    }

    fn encoder(&self) -> Result<(FedPipeline, gst_app::AppSink)> {
        let sink: gst_app::AppSink = typed("appsink", &[("sync", "false"), ("async", "false")])?;
        let packed = gst::Caps::builder("video/x-h264").field("stream-format", "avc");
        sink.set_caps(Some(&packed.build()));
        let mut elements = Encoder::X264.elements(self.size, Some(self.threads_each))?;
        elements.push(sink.clone().upcast());
        Ok((FedPipeline::start(Some(&self.caps), &elements)?, sink))
    }

    /// Passes on the packets whose turn has come, and waits until at most `left` encoders work.
    fn collect(&mut self, left: usize, muxer: &FedPipeline) -> Result<()> {
        while let Some((encoder, sink)) = self.encoders.front() {
            let next = || match sink.try_pull_sample(gst::ClockTime::ZERO) {
                None if !sink.is_eos() => None,
                sample => Some(sample),
            };
            let must_wait = self.encoders.len() > left;
            match if must_wait { Some(encoder.wait_until(next)?) } else { next() } {
                Some(Some(sample)) => muxer.push_coded(packet_of(&sample)?, sample.caps_owned())?,
                Some(None) => {
                    // A failed encoder ends too, with packets missing.
                    encoder.check()?;
                    self.encoders.pop_front();
                }
                None => return encoder.check(),
            }
        }
        Ok(())
    }
}

/// With its picture's time, to which the encoder has added. No picture is out of order.
fn packet_of(sample: &gst::Sample) -> Result<gst::Buffer> {
    let mut packet = sample.buffer_owned().ok_or_else(|| Error::failure("a packet is empty"))?;
    let segment = sample.segment().and_then(|segment| segment.downcast_ref::<gst::ClockTime>());
    let time = segment.and_then(|segment| segment.to_running_time(packet.pts()));
    let stamped = packet.make_mut();
    stamped.set_pts(time);
    stamped.set_dts(time);
    stamped.unset_flags(gst::BufferFlags::DISCONT);
    Ok(packet)
}
