//! Makes an MP4 of a run of packets: as they are where that will do, and else encoded anew.

use std::fs::File;
use std::sync::Arc;

use gst::prelude::*;

use super::Encoders;
use super::encoding::{Encoding, VideoFormat, whole_mp4};
use super::pipeline::{FedPipeline, clock_time, typed};
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::{Orientation, Size};
use crate::base::plugins::{self, element, filter, media_type};
use crate::frame::layout::{Colour, Component, Layout};
use crate::frame::{Covers, FORESIGHT_MS, Frame, Packet, PacketRing, Pixels};

/// The plugins whose decoders need no device, and so take nothing from the cameras'.
const SOFTWARE_DECODERS: [&str; 7] = ["libav", "jpeg", "png", "vpx", "aom", "dav1d", "theora"];
/// Results' times are rounded.
const SLACK_MS: f64 = 0.5;

/// A part of a source's video.
pub struct Clip {
    /// In decoding order from a keyframe on, and all of one format.
    pub packets: Vec<Packet>,
    /// It must show the picture of this moment, and may start earlier.
    pub start_ms: f64,
    /// The turn that its frames need, and their pixels' shape.
    pub geometry: (Orientation, f32),
    /// With `blur`, each inferred frame's time and what to hide in it. No other frame is shown.
    pub covers: Option<Vec<(f64, Covers)>>,
}

impl Clip {
    pub fn write(&self, file: File, encoders: &Encoders) -> Result<()> {
        let first =
            self.packets.first().ok_or_else(|| Error::failure("no keyframe has come yet"))?;
        let is_as_wanted = self.covers.is_none() && self.geometry.0 == Orientation::default();
        let (parser, format) = match media_type(&first.caps) {
            "video/x-h264" if is_as_wanted => ("h264parse", "avc"),
            "video/x-h265" if is_as_wanted => ("h265parse", "hvc1"),
            _ => return self.encode_anew(file, encoders),
        };
        let packed = gst::Caps::builder(media_type(&first.caps)).field("stream-format", format);
        let parsing = vec![element(parser, &[])?, filter(&packed.build())?];
        self.play(&[parsing, whole_mp4(file)?].concat())?.0.finish()
    }

    /// Sends the packets through `elements`, and says what time their clock's zero stands for.
    /// Cameras give no decoding times, so those are the times of showing in order, less the longest
    /// that a frame waits.
    fn play(&self, elements: &[gst::Element]) -> Result<(FedPipeline, f64)> {
        let mut in_order = Vec::from_iter(self.packets.iter().map(|packet| packet.pts_ms));
        in_order.sort_by(f64::total_cmp);
        let timed = || self.packets.iter().zip(&in_order);
        let delay = timed().map(|(packet, turn)| turn - packet.pts_ms).fold(0.0, f64::max);
        let (zero, count) = (in_order[0] - delay, in_order.len());
        let usual_length = (in_order[count - 1] - in_order[0]) / (count - 1).max(1) as f64;
        // Without a rate the parser leaves the last frame no length, and players drop it.
        let (usual_length, mut caps) = (usual_length.max(1.0), self.packets[0].caps.clone());
        let rate = gst::Fraction::new((1e6 / usual_length).ceil() as i32, 1000);
        caps.make_mut().set("framerate", rate);
        let pipeline = FedPipeline::start(Some(&caps), elements)?;
        for (packet, turn) in timed() {
            let mut buffer = packet.buffer.copy();
            let stamped = buffer.make_mut();
            stamped.set_pts(clock_time(packet.pts_ms - zero));
            stamped.set_dts(clock_time(turn - in_order[0]));
            stamped.set_duration(clock_time(usual_length));
            pipeline.push(buffer)?;
        }
        pipeline.end();
        Ok((pipeline, zero))
    }

    fn encode_anew(&self, file: File, encoders: &Encoders) -> Result<()> {
        let sink: gst_app::AppSink = typed("appsink", &[("sync", "false"), ("max-buffers", "2")])?;
        sink.set_caps(Some(&gst::Caps::builder("video/x-raw").field("format", "I420").build()));
        let decoding = [
            software_decoder(&self.packets[0].caps)?,
            element("videoconvert", &[])?,
            sink.clone().upcast(),
        ];
        let (decoder, zero) = self.play(&decoding)?;
        let next = || match sink.try_pull_sample(gst::ClockTime::from_mseconds(100)) {
            None if !sink.is_eos() => None,
            sample => Some(sample),
        };
        let times = self.packets.iter().map(|packet| packet.pts_ms);
        let first_ms = times.filter(|&time| time <= self.start_ms).fold(zero, f64::max);
        let (mut output, mut started) = (Some(whole_mp4(file)?), None);
        let mut shown: Option<Frame> = None;
        while let Some(sample) = decoder.wait_until(next)? {
            let time_ms = zero + running_ms(&sample);
            shown = self.checked(self.frame_of(&sample)?, time_ms).or(shown);
            if time_ms + SLACK_MS < first_ms {
                continue;
            }
            let unchecked = || self.frame_of(&sample).map(Frame::hidden);
            let frame = shown.clone().map_or_else(unchecked, Ok)?;
            if let Some(output) = output.take() {
                started = Some(encoding_like(&frame, encoders, output)?);
            }
            if let Some(encoding) = &mut started {
                encoding.push_frame(&frame, time_ms)?;
            }
        }
        decoder.check()?;
        started.ok_or_else(|| Error::failure("none of its frames decodes"))?.finish()
    }

    /// The frame at `time_ms` as it may be shown; `None` if `blur` has not checked it.
    fn checked(&self, frame: Frame, time_ms: f64) -> Option<Frame> {
        let Some(all) = &self.covers else { return Some(frame) };
        let from = all.partition_point(|(result_ms, _)| result_ms + SLACK_MS < time_ms);
        let own = all.get(from).filter(|(result_ms, _)| *result_ms < time_ms + SLACK_MS)?;
        let pairs = all[from..].windows(2).take_while(|pair| pair[0].0 < time_ms + FORESIGHT_MS);
        Some(pairs.fold(frame.hiding(own.1.clone()), |frame, pair| frame.foreseeing(&pair[1].1)))
    }

    fn frame_of(&self, sample: &gst::Sample) -> Result<Frame> {
        let decoded = sample.caps().zip(sample.buffer_owned());
        let (caps, buffer) =
            decoded.ok_or_else(|| Error::failure("the decoder gave no picture"))?;
        let info = gst_video::VideoInfo::from_caps(caps).context("GStreamer")?;
        let components = [(0, 0), (1, 1), (2, 1)].map(|(plane, shift)| Component {
            offset: info.offset()[plane],
            stride: info.stride()[plane] as usize,
            step: 1,
            shift_x: shift,
            shift_y: shift,
        });
        let (kr, kb) = info.colorimetry().matrix().kr_kb().unwrap_or((0.299, 0.114));
        let is_full = info.colorimetry().range() == gst_video::VideoColorRange::Range0_255;
        let layout = Layout {
            components,
            colour: Colour::yuv(kr as f32, kb as f32, is_full, 8, 0),
            orientation: self.geometry.0,
            pixel_aspect: self.geometry.1,
            ..Layout::rgb(Size::new(info.width(), info.height()))
        };
        let bytes = buffer.into_mapped_buffer_readable();
        let bytes = bytes.map_err(|_| Error::failure("the decoder's picture cannot be read"))?;
        layout.check(bytes.len())?;
        Ok(Frame::new(layout, Pixels::Host(Box::new(bytes)), None))
    }
}

fn software_decoder(caps: &gst::Caps) -> Result<gst::Element> {
    let is_software = |name: gst::glib::GString| SOFTWARE_DECODERS.contains(&name.as_str());
    let fits = |it: &gst::ElementFactory| {
        it.plugin_name().is_some_and(is_software) && it.can_sink_any_caps(caps)
    };
    let decoder = plugins::factories(gst::ElementFactoryType::DECODER).into_iter().find(fits);
    element(&decoder.ok_or_else(|| plugins::unreadable(caps))?.name(), &[("max-threads", "2")])
}

fn running_ms(sample: &gst::Sample) -> f64 {
    let segment = sample.segment().and_then(|segment| segment.downcast_ref::<gst::ClockTime>());
    let time = segment.and_then(|segment| segment.to_running_time(sample.buffer()?.pts()));
    time.map_or(0.0, |time| time.seconds_f64() * 1e3)
}

fn encoding_like(
    first: &Frame,
    encoders: &Encoders,
    output: Vec<gst::Element>,
) -> Result<Encoding> {
    let shape = VideoFormat::of(first.layout(), None);
    Encoding::start(encoders.choose(shape)?, shape, None, output)
}

/// Starts an MP4 in `file` for the frames from `first` on.
pub fn mp4_like(first: &Frame, file: File) -> Result<Encoding> {
    encoding_like(first, &Encoders::default(), whole_mp4(file)?)
}

/// Makes packets for a source that has none, such as a CSI camera, of the frames from `first` on,
/// which is shown at `first_ms`. They end up in `ring`.
pub fn encode_to_ring(
    first: &Frame,
    first_ms: f64,
    encoders: &Encoders,
    ring: Arc<PacketRing>,
) -> Result<Encoding> {
    let sink: gst_app::AppSink = typed("appsink", &[("sync", "false")])?;
    let annex_b = gst::Caps::builder("video/x-h264").field("stream-format", "byte-stream");
    sink.set_caps(Some(&annex_b.field("alignment", "au").build()));
    let keep = move |sink: &gst_app::AppSink| {
        let sample = sink.pull_sample().map_err(|_| gst::FlowError::Flushing)?;
        if let (Some(buffer), Some(caps)) = (sample.buffer_owned(), sample.caps_owned()) {
            ring.push(Packet { buffer, caps, epoch: 0, pts_ms: first_ms + running_ms(&sample) });
        }
        Ok(gst::FlowSuccess::Ok)
    };
    sink.set_callbacks(gst_app::AppSinkCallbacks::builder().new_sample(keep).build());
    let output = vec![element("h264parse", &[("config-interval", "-1")])?, sink.upcast()];
    encoding_like(first, encoders, output)
}
