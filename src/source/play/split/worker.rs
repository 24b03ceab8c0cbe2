//! One of a split file's decoders. Frames are pushed through it on the worker's own thread, so a
//! part is wholly decoded when the push of its end returns.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError::Timeout;
use crossbeam_channel::{Receiver, Sender};
use gst::prelude::*;

use super::cut::{PartPacket, SharedTime};
use super::packets::KeptPacket;
use crate::base::error::{Context, Error, Result};
use crate::base::plugins::{OwnedPipeline, app_sink};
use crate::base::sync::{Stop, lock};
use crate::config::MemoryMode;
use crate::frame::{FrameMeta, Part, PartLength};
use crate::source::SourceContext;
use crate::source::bus::{self, BusEvent};
use crate::source::decode::decoder::{self, DecoderOptions};
use crate::source::decode::hints::SharedHints;
use crate::source::decode::nvmm::Policy;
use crate::source::decode::pixels::{self, Decoded, Reader};
use crate::source::decode::timeline::Timeline;
use crate::source::play::skip::{PacketFilter, Skipper};

/// How often a part that gives way looks again.
const TURN: Duration = Duration::from_millis(1);

/// A part to decode.
pub struct PartJob {
    pub part: Part,
    pub packets: Receiver<PartPacket<KeptPacket>>,
    /// Closes when the part before is finished.
    pub earlier: Receiver<()>,
    /// Closes when this part is.
    pub _finished: Sender<()>,
    pub report: Sender<PartResult>,
}

/// What came of a part.
#[derive(Default)]
pub struct PartResult {
    pub length: PartLength,
    pub is_whole: bool,
}

pub struct PartDecoder {
    _pipeline: OwnedPipeline,
    entrance: gst::Pad,
    events: Receiver<BusEvent>,
    context: SourceContext,
    filter: PacketFilter,
    output: Arc<Mutex<PartOutput>>,
}

/// Where a decoder's frames go.
struct PartOutput {
    context: SourceContext,
    skipper: Skipper,
    part: Option<PartProgress>,
    error: Option<Error>,
}

/// The part being decoded, as the sink sees it.
struct PartProgress {
    /// With the number of its next frame.
    part: Part,
    earlier: Receiver<()>,
    /// The time of the last frame before the part, from its first packet.
    follows: Option<SharedTime>,
    /// The times of the frames that another part delivers.
    unwanted: Vec<Option<gst::ClockTime>>,
    timeline: Timeline,
}

impl PartDecoder {
    pub fn new(
        caps: &gst::Caps,
        needs: &DecoderOptions,
        file_hints: &SharedHints,
        context: &SourceContext,
    ) -> Result<Self> {
        let hints = Arc::new(Mutex::new(*lock(file_hints)));
        let (decoder, sink) = (decoder::build(caps, needs, &hints)?, app_sink()?);
        let elements = [decoder.bin.clone().upcast(), sink.clone().upcast()];
        let (pipeline, entrance) = OwnedPipeline::driven(&elements)?;

        let (to, skipper) = (context.clone(), Skipper::new(context, false, false));
        let output =
            Arc::new(Mutex::new(PartOutput { context: to, skipper, part: None, error: None }));
        let shared = output.clone();
        let filter = PacketFilter::new(context, false, move |frame| {
            let output = &mut *lock(&shared);
            output.deliver(frame).map_err(|error| output.error = Some(error)).ok()?
        });
        filter.attach(&decoder, caps);
        // Each part ends in a flush, which a surface that is read in place would not outlast.
        let copying =
            Policy::new(MemoryMode::Upload, &context.stats.name, context.pool.allocator());
        let behind = filter.clone();
        Reader::new(&sink, hints, needs.gpu.clone(), copying)?.deliver(&sink, move |frame| {
            behind.decoded(frame);
            true
        });
        let events = bus::events(&pipeline);
        pipeline.set_state(gst::State::Playing).context("the decoder does not open")?;
        Ok(Self { _pipeline: pipeline, entrance, events, context: context.clone(), filter, output })
    }

    /// A part that is cut short is left without a length, so that no later result passes it.
    pub fn decode(&mut self, task: PartJob, abandon: &Stop) -> Result<()> {
        let fresh = PartProgress {
            part: task.part.clone(),
            earlier: task.earlier.clone(),
            follows: None,
            unwanted: Vec::new(),
            timeline: Timeline::default(),
        };
        lock(&self.output).part = Some(fresh);
        let is_over = || self.context.stop.is_raised() || abandon.is_raised();
        let pushed = self.push_all(&task.packets, &is_over);
        let is_whole = pushed.is_ok() && !is_over();
        let length = lock(&self.output).close(is_whole);
        let _ = task.report.send(PartResult { length, is_whole });
        self.entrance.push_event(gst::event::FlushStart::new());
        self.entrance.push_event(gst::event::FlushStop::new(true));
        pushed
    }

    fn push_all(
        &self,
        packets: &Receiver<PartPacket<KeptPacket>>,
        is_over: &impl Fn() -> bool,
    ) -> Result<()> {
        self.entrance.push_event(gst::event::StreamStart::new("part"));
        let mut last: Option<gst::Sample> = None;
        for packet in packets.iter().take_while(|_| !is_over()) {
            let KeptPacket { sample: frame, withheld } = packet.frame;
            let (Some(buffer), Some(caps), Some(segment)) =
                (frame.buffer_owned(), frame.caps_owned(), frame.segment())
            else {
                continue;
            };
            if self.entrance.current_caps().as_ref() != Some(&caps) {
                self.entrance.push_event(gst::event::Caps::new(&caps));
            }
            if last.as_ref().and_then(|last| last.segment()) != Some(segment) {
                self.entrance.push_event(gst::event::Segment::new(segment));
            }
            if let Some(progress) = &mut lock(&self.output).part {
                progress.follows.get_or_insert(packet.follows);
                if packet.is_reference_only {
                    progress.unwanted.push(pixels::running_time(&frame));
                }
            }
            let flow = self.entrance.push(buffer);
            if !withheld.is_empty() && !packet.is_reference_only {
                self.filter.withhold(&withheld);
            }
            self.check_events()?;
            // A decoder answers with the end for frames that an edit list hides.
            if flow != Err(gst::FlowError::Eos) {
                flow.context("the decoder failed")?;
            }
            last = Some(frame);
        }
        if !is_over() {
            self.entrance.push_event(gst::event::Eos::new());
        }
        self.check_events()
    }

    fn check_events(&self) -> Result<()> {
        for event in self.events.try_iter() {
            match event {
                BusEvent::Failed(fault) => return Err(Error::failure(fault.text)),
                BusEvent::Damage => _ = self.context.stats.damaged.fetch_add(1, Relaxed),
                BusEvent::Started | BusEvent::Ended => {}
            }
        }
        lock(&self.output).error.clone().map_or(Ok(()), Err)
    }
}

impl PartOutput {
    /// Returns the frame's time, if it is the part's.
    fn deliver(&mut self, pixels: Decoded) -> Result<Option<f64>> {
        let (context, skipper, decoded) = (&self.context, &mut self.skipper, Instant::now());
        let Some(progress) =
            self.part.as_mut().filter(|it| !it.unwanted.contains(&pixels.showing.time))
        else {
            return Ok(None);
        };
        if progress.part.frame == 0
            && let Some(follows) = progress.follows.as_ref().and_then(|time| *lock(time))
        {
            skipper.takes(pixels::milliseconds(gst::ClockTime::from_nseconds(follows)));
        }
        let pts_ms = pixels.place_on(&mut progress.timeline);
        let is_taken = pixels.is_wanted && skipper.takes(pts_ms);
        // While the model is the limit, the earliest part goes first, so results do not pile up.
        while is_taken
            && context.pool.is_busy()
            && progress.earlier.recv_timeout(TURN) == Err(Timeout)
        {}
        let slot = is_taken.then(|| context.pool.take(&context.stop)).flatten();
        if context.stop.is_raised() {
            return Ok(None);
        }
        context.stats.decoded.fetch_add(1, Relaxed);
        context.stats.damaged.fetch_add(pixels.is_damaged.into(), Relaxed);
        let part = Some(progress.part.clone());
        let meta = FrameMeta { pts_ms, decoded, part, ..FrameMeta::new(progress.part.frame) };
        progress.part.frame += 1;
        // Whatever wants no more frames raises `stop` too.
        match slot {
            Some(slot) => skipper.send_decoded(pixels, meta, slot)?,
            None => skipper.skip_decoded(pixels, meta)?,
        };
        Ok(Some(pts_ms))
    }

    /// Ends the part.
    fn close(&mut self, is_whole: bool) -> PartLength {
        let staged = self.skipper.restart();
        let Some(PartProgress { part, timeline, .. }) = self.part.take() else {
            return PartLength::default();
        };
        let length = PartLength { frames: part.frame, staged };
        if is_whole {
            part.finish(length);
            timeline.end().into_iter().for_each(|end_ms| self.context.consumer.played_to(end_ms));
        }
        length
    }
}
