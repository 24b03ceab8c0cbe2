//! Reads a file's coded frames.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, bounded, select};
use gst::prelude::*;

use super::cut::Coded;
use super::units::Units;
use crate::base::plugins::{app_sink, media_type, pad};
use crate::base::sync::lock;
use crate::source::bus::{self, BusEvent, Fault};
use crate::source::decode::hints::{self, Hints, SharedHints};
use crate::source::decode::pixels::{self, Showing};
use crate::source::demuxer;
use crate::source::input::{self, Input};
use crate::source::plan::SourcePlan;

/// A packet, and those after it that go to no decoder.
#[derive(Clone)]
pub struct KeptPacket {
    pub sample: gst::Sample,
    pub withheld: Vec<Showing>,
}

/// The first video stream of a file that can be split.
pub struct Packets {
    pub caps: gst::Caps,
    pub hints: SharedHints,
    /// An estimate.
    pub frames: u64,
    pub units: Units,
    /// The next packet, which waits to be told what is withheld after it.
    ahead: Option<gst::Sample>,
    demuxer: PacketReader,
}

struct PacketReader {
    // Dropped first, which frees the streaming thread so that the pipeline can stop.
    samples: Receiver<(Vec<Showing>, gst::Sample)>,
    /// The packets that were passed over since the last sample.
    withheld: Arc<Mutex<Vec<Showing>>>,
    events: Receiver<BusEvent>,
    input: Input,
}

impl Packets {
    /// `None` for any file that is unfit or faulty; the plain path has the words for that.
    pub fn open(plan: &SourcePlan, keyframes: bool) -> Option<Self> {
        let input = input::open(plan).ok().filter(|input| !input.facts.truncated)?;
        let hints = Hints::shared(input.facts.orientation, false);
        let demuxer = PacketReader::start(input, hints.clone(), keyframes)?;
        let first = demuxer.next().ok()?.1?;
        let (caps, buffer) = (first.caps_owned()?, first.buffer()?);
        let codec_data = caps.structure(0)?.get::<gst::Buffer>("codec_data").ok()?;
        let units = Units::new(media_type(&caps), &codec_data.map_readable().ok()?)?;
        let step = buffer.pts().and(buffer.duration()).filter(|step| !step.is_zero())?;
        let length: gst::ClockTime = demuxer.input.pipeline.query_duration()?;
        let frames = (length.seconds_f64() / step.seconds_f64()).round() as u64;
        Some(Self { caps, hints, frames, units, ahead: Some(first), demuxer })
    }

    pub fn next(&mut self) -> Result<Option<Coded<KeptPacket>>, Fault> {
        let Some(sample) = self.ahead.take() else { return Ok(None) };
        let withheld;
        (withheld, self.ahead) = self.demuxer.next()?;
        let buffer = sample.buffer_owned().unwrap_or_default();
        let is_entry = buffer.map_readable().is_ok_and(|frame| self.units.is_entry(&frame));
        let time = pixels::running_time(&sample).map(gst::ClockTime::nseconds);
        let entry = (is_entry && !buffer.flags().contains(gst::BufferFlags::DELTA_UNIT))
            .then(|| with_prefix(&sample, buffer, self.units.parameter_sets()))
            .map(|sample| KeptPacket { sample, withheld: withheld.clone() });
        Ok(Some(Coded { frame: KeptPacket { sample, withheld }, time, entry }))
    }
}

fn with_prefix(sample: &gst::Sample, mut buffer: gst::Buffer, prefix: Vec<u8>) -> gst::Sample {
    if !prefix.is_empty() {
        buffer.make_mut().prepend_memory(gst::Memory::from_mut_slice(prefix));
    }
    let (caps, segment) = (sample.caps_owned(), sample.segment());
    gst::Sample::builder()
        .buffer(&buffer)
        .caps_if_some(caps.as_ref())
        .segment_if_some(segment)
        .build()
}

/// Drops the other packets on the demuxer's own thread, as there are thousands for each second of
/// decoding. The first GOP passes whole: the decoder's own filter knows how a stream starts.
fn pass_only_keyframes(pad: &gst::Pad, withheld: Arc<Mutex<Vec<Showing>>>) {
    let keyframes = AtomicU64::new(0);
    pad.add_probe(gst::PadProbeType::BUFFER, move |pad, info| {
        let Some(packet) = info.buffer() else { return gst::PadProbeReturn::Ok };
        let is_keyframe = !packet.flags().contains(gst::BufferFlags::DELTA_UNIT);
        if keyframes.fetch_add(is_keyframe.into(), Relaxed) < 2 || is_keyframe {
            return gst::PadProbeReturn::Ok;
        }
        lock(&withheld).extend(Showing::of(pad, packet));
        gst::PadProbeReturn::Handled
    });
}

impl PacketReader {
    fn start(input: Input, hints: SharedHints, keyframes: bool) -> Option<Self> {
        let (unpack, sink) = (demuxer::demuxer().ok()?, app_sink().ok()?);
        // Frames that an edit list hides are references for those that it shows.
        sink.set_drop_out_of_segment(false);
        input.pipeline.add_many([&unpack, sink.upcast_ref()]).ok()?;
        input.exit.link(&unpack).ok()?;
        let entrance = pad(&sink, "sink").ok()?;
        let withheld = Arc::default();
        if keyframes {
            pass_only_keyframes(&entrance, Arc::clone(&withheld));
        }
        unpack.connect_pad_added(move |_, stream| {
            let caps = stream.current_caps().unwrap_or_else(|| stream.query_caps(None));
            if media_type(&caps).starts_with("video/") && !entrance.is_linked() {
                hints::watch_tags(stream, hints.clone());
                let _ = stream.link(&entrance);
            }
        });
        let ((sender, samples), before) = (bounded(64), Arc::clone(&withheld));
        let forward = move |sink: &gst_app::AppSink| {
            let before = std::mem::take(&mut *lock(&before));
            let sent =
                sink.pull_sample().ok().and_then(|sample| sender.send((before, sample)).ok());
            sent.map(|()| gst::FlowSuccess::Ok).ok_or(gst::FlowError::Flushing)
        };
        sink.set_callbacks(gst_app::AppSinkCallbacks::builder().new_sample(forward).build());
        let demuxer = Self { samples, withheld, events: bus::events(&input.pipeline), input };
        demuxer.input.pipeline.set_state(gst::State::Playing).ok().map(|_| demuxer)
    }

    /// The next packet, and those that were passed over on the way to it or to the end.
    fn next(&self) -> Result<(Vec<Showing>, Option<gst::Sample>), Fault> {
        let end = || (std::mem::take(&mut *lock(&self.withheld)), None);
        loop {
            select! {
                recv(self.samples) -> sample => return Ok(sample.map_or_else(|_| end(), |(before, sample)| (before, Some(sample)))),
                recv(self.events) -> event => {
                    let last = match event {
                        Ok(BusEvent::Started | BusEvent::Damage) => continue,
                        Ok(BusEvent::Ended) | Err(_) => BusEvent::Ended,
                        Ok(failed) => failed,
                    };
                    // The end is announced after the last frame was queued, so any frame comes first.
                    if let Ok((before, sample)) = self.samples.try_recv() {
                        last.post(&*self.input.pipeline);
                        return Ok((before, Some(sample)));
                    }
                    return if let BusEvent::Failed(fault) = last { Err(fault) } else { Ok(end()) };
                }
            }
        }
    }
}
