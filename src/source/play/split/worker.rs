//! One of a split file's decoders. Frames are pushed through it on the worker's own thread, so a
//! part is wholly decoded when the push of its end returns.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError::Timeout;
use crossbeam_channel::{Receiver, Sender};
use gst::prelude::*;

use super::cut::Packet;
use crate::base::error::{Context, Error, Result};
use crate::base::plugins::{OwnedPipeline, pad};
use crate::base::sync::{Stop, lock};
use crate::config::MemoryMode;
use crate::frame::Part;
use crate::source::Outlet;
use crate::source::bus::{self, BusEvent, permanent};
use crate::source::decode::decoder::{self, DecoderOptions};
use crate::source::decode::hints::SharedHints;
use crate::source::decode::nvmm::Policy;
use crate::source::decode::pixels::{self, Reader, Stamp};
use crate::source::decode::timeline::Timeline;

/// How often a part that gives way looks again.
const TURN: Duration = Duration::from_millis(1);

/// A part to decode.
pub struct PartJob {
    pub part: Part,
    pub packets: Receiver<Packet>,
    /// Closes when the part before is finished.
    pub earlier: Receiver<()>,
    /// Closes when this part is.
    pub _finished: Sender<()>,
    pub report: Sender<PartResult>,
}

/// What came of a part.
#[derive(Default)]
pub struct PartResult {
    pub frames: u64,
    pub is_whole: bool,
}

pub struct PartDecoder {
    pipeline: OwnedPipeline,
    entrance: gst::Pad,
    events: Receiver<BusEvent>,
    outlet: Outlet,
    progress: Arc<Mutex<Option<PartProgress>>>,
}

/// The part being decoded, as the sink sees it.
struct PartProgress {
    part: Part,
    earlier: Receiver<()>,
    frames: u64,
    /// The times of the frames that another part delivers.
    unwanted: Vec<Option<gst::ClockTime>>,
    timeline: Timeline,
}

impl PartDecoder {
    pub fn new(
        caps: &gst::Caps,
        needs: &DecoderOptions,
        file_hints: &SharedHints,
        outlet: &Outlet,
    ) -> Result<Self> {
        let hints = Arc::new(Mutex::new(*lock(file_hints)));
        let (bin, sink) = (decoder::build(caps, needs, &hints)?.bin, pixels::sink()?);
        let (pipeline, entrance) =
            (OwnedPipeline::default(), gst::Pad::new(gst::PadDirection::Src));
        pipeline
            .add_many([bin.upcast_ref::<gst::Element>(), sink.upcast_ref()])
            .and_then(|()| bin.link(&sink))
            .context("GStreamer")?;
        entrance.link(&pad(&bin, "sink")?).context("GStreamer")?;

        let progress = Arc::default();
        // Each part ends in a flush, which a surface that is read in place would not outlast.
        let copying = Policy::new(MemoryMode::Upload, &outlet.stats.name, outlet.pool.allocator());
        let mut reader = Reader::new(&sink, hints, needs.gpu.clone(), copying)?;
        let (shared, to) = (Arc::clone(&progress), outlet.clone());
        let on_frame = move |sink: &gst_app::AppSink| {
            let sample = sink.pull_sample().map_err(|_| gst::FlowError::Flushing)?;
            let progress: &mut Option<PartProgress> = &mut lock(&shared);
            let delivered = progress
                .as_mut()
                .map_or(Ok(()), |progress| progress.deliver(&sample, &mut reader, &to));
            delivered.map(|()| gst::FlowSuccess::Ok).map_err(|error| {
                permanent(error).post(sink);
                gst::FlowError::Flushing
            })
        };
        sink.set_callbacks(gst_app::AppSinkCallbacks::builder().new_sample(on_frame).build());

        let worker = Self {
            events: bus::events(&pipeline),
            pipeline,
            entrance,
            outlet: outlet.clone(),
            progress,
        };
        worker.pipeline.set_state(gst::State::Playing).context("the decoder does not open")?;
        worker.entrance.set_active(true).context("GStreamer")?;
        Ok(worker)
    }

    /// A part that is cut short is left without a length, so that no later result passes it.
    pub fn decode(&mut self, task: PartJob, abandon: &Stop) -> Result<()> {
        let fresh = PartProgress {
            part: task.part.clone(),
            earlier: task.earlier.clone(),
            frames: 0,
            unwanted: Vec::new(),
            timeline: Timeline::default(),
        };
        *lock(&self.progress) = Some(fresh);
        let is_over = || self.outlet.stop.is_raised() || abandon.is_raised();
        let pushed = self.push_all(&task.packets, &is_over);
        let frames = lock(&self.progress).take().map_or(0, |progress| progress.frames);
        let is_whole = pushed.is_ok() && !is_over();
        if is_whole {
            lock(&task.part.lengths).insert(task.part.index, frames);
        }
        let _ = task.report.send(PartResult { frames, is_whole });
        self.entrance.push_event(gst::event::FlushStart::new());
        self.entrance.push_event(gst::event::FlushStop::new(true));
        pushed
    }

    fn push_all(&self, packets: &Receiver<Packet>, is_over: &impl Fn() -> bool) -> Result<()> {
        self.entrance.push_event(gst::event::StreamStart::new("part"));
        let mut last: Option<gst::Sample> = None;
        for Packet { frame, is_reference_only } in packets.iter().take_while(|_| !is_over()) {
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
            if let Some(progress) = lock(&self.progress).as_mut().filter(|_| is_reference_only) {
                progress.unwanted.push(buffer.pts());
            }
            let flow = self.entrance.push(buffer);
            self.check_events()?;
            // A decoder answers with the end for frames that an edit list hides.
            flow.or_else(|flow| {
                if flow == gst::FlowError::Eos { Ok(gst::FlowSuccess::Ok) } else { Err(flow) }
            })
            .context("the decoder failed")?;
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
                BusEvent::Damage => _ = self.outlet.stats.damaged.fetch_add(1, Relaxed),
                BusEvent::Started | BusEvent::Ended => {}
            }
        }
        Ok(())
    }
}

impl PartProgress {
    fn deliver(
        &mut self,
        sample: &gst::Sample,
        reader: &mut Reader,
        outlet: &Outlet,
    ) -> Result<()> {
        let decoded = Instant::now();
        if self.unwanted.contains(&sample.buffer().and_then(|buffer| buffer.pts())) {
            return Ok(());
        }
        let pixels = reader.read(sample)?;
        // While the model is the limit, the earliest part goes first, so results do not pile up.
        while outlet.pool.is_busy() && self.earlier.recv_timeout(TURN) == Err(Timeout) {}
        let Some(slot) = outlet.pool.take(&outlet.stop) else { return Ok(()) };
        outlet.stats.decoded.fetch_add(1, Relaxed);
        outlet.stats.damaged.fetch_add(pixels.is_damaged().into(), Relaxed);
        let pts_ms = pixels.place_on(&mut self.timeline);
        let mut frame = pixels.stage(
            slot,
            Stamp { frame: self.frames, epoch: 0, pts_ms, time: None, decoded },
            outlet,
        )?;
        frame.meta.part = Some(self.part.clone());
        self.frames += 1;
        // Whatever wants no more frames raises `stop` too.
        outlet.intake.frame(frame);
        Ok(())
    }
}
