//! One GStreamer pipeline, from opening a source to closing it:
//! input, demuxer, our decoder, and a sink.
//!
//! It has no queue, so one thread reads and decodes a file's frames, and an error loses none. A
//! recording's packets may be dealt to its source's pool of decoders in place of its own.

mod link;
mod state;

use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use gst::prelude::*;

use super::decoders::Ticket;
use super::feed::FrameQueue;
use super::skip::PacketFilter;
use crate::base::error::{Context, Result};
use crate::base::plugins::{app_sink, media_type, pad};
use crate::base::sync::{Stop, lock, spawn};
use crate::source::bus::{self, BusEvent, Cause, Fault};
use crate::source::decode::decoder::DecoderOptions;
use crate::source::decode::hints::{self, Hints};
use crate::source::decode::nvmm::{self, SurfaceLoans};
use crate::source::decode::pixels::{Decoded, Reader};
use crate::source::demuxer::demuxer;
use crate::source::input::Input;
use link::Linker;
use state::SessionState;

/// A stream that has given only damaged frames for this long is damaged, not waiting for a keyframe.
const MAX_LEAD_IN: u32 = 2 * hints::MAX_DAMAGED_FRAMES;

/// How long closing waits for an element that may have hung.
const CLOSING: Duration = Duration::from_secs(2);

/// A running pipeline, which stops when this is dropped.
pub struct Session {
    pub events: Receiver<BusEvent>,
    pub input: Input,
    progress: Arc<Mutex<SessionState>>,
    filter: PacketFilter,
    loans: SurfaceLoans,
    /// Calls off its runs in the pool.
    cancel: Stop,
}

impl Drop for Session {
    /// Decoders and cameras free their surfaces as they stop, whoever is reading them. So while an
    /// engine's rebuild or a GPU that has hung keeps some, the pipeline is left behind until they are back.
    fn drop(&mut self) {
        self.cancel.raise();
        if !self.loans.close() {
            let pipeline = ManuallyDrop::new(std::mem::take(&mut self.input.pipeline));
            let loans = self.loans.clone();
            drop(spawn("closing", move || {
                loans.wait();
                drop(ManuallyDrop::into_inner(pipeline));
            }));
        }
    }
}

impl Session {
    pub fn open(
        input: Input,
        needs: DecoderOptions,
        feed: &Arc<FrameQueue>,
        ticket: Option<&Arc<Ticket>>,
        skip: u64,
    ) -> Result<Self> {
        let progress = Arc::new(Mutex::new(SessionState::new(skip)));
        let (orientation, converted) =
            (input.facts.orientation, nvmm::has_converter(&*input.pipeline));
        let hints = Arc::new(Mutex::new(Hints { orientation, converted, ..Hints::default() }));
        let (demuxer, sink) = (demuxer()?, app_sink()?);
        input.pipeline.add_many([&demuxer, sink.upcast_ref()]).context("GStreamer")?;
        let lead_in = if input.facts.is_file { 0 } else { MAX_LEAD_IN };
        let reader = Reader::new(&sink, hints.clone(), needs.gpu.clone(), feed.nvmm.clone())?;
        let loans = reader.surfaces.loans.clone();
        let take = counter(&sink, lead_in, feed, &progress);
        let filter = PacketFilter::new(&feed.context, !input.facts.is_file, take);
        let (behind, queue) = (filter.clone(), Arc::downgrade(feed));
        reader.deliver(&sink, move |frame| {
            behind.decoded(frame);
            queue.upgrade().is_some_and(|feed| !feed.is_over())
        });
        feed.watch_start(&pad(&demuxer, "sink")?);
        join(&input.exit, pad(&demuxer, "sink")?, progress.clone())?;
        refuse_unstreamable(&demuxer);
        let tap = feed.needs.packets.then(|| feed.tap.clone());
        let (ticket, cancel) =
            (ticket.map(Arc::downgrade).unwrap_or_default(), feed.context.stop.child());
        let events = bus::events(&input.pipeline);
        let session = Self {
            events,
            input,
            progress: progress.clone(),
            filter: filter.clone(),
            loans,
            cancel: cancel.clone(),
        };
        Linker { sink, needs, hints, tap, filter, ticket, cancel, progress }.attach(&demuxer);

        let progress = session.progress.clone();
        session.input.pipeline.start(move |pipeline, has_started| {
            lock(&progress).is_starting = false;
            if !has_started {
                // This comes after the element's own, better words, if it had any.
                Fault::new(Cause::Access, "cannot be opened").post(pipeline);
            }
        })?;
        Ok(session)
    }

    pub fn progress(&self) -> MutexGuard<'_, SessionState> {
        lock(&self.progress)
    }

    /// The length of a recording.
    pub fn duration(&self) -> Option<gst::ClockTime> {
        self.input.pipeline.query_duration().filter(|length: &gst::ClockTime| !length.is_zero())
    }

    /// About how many frames a recording has.
    pub fn estimate_frames(&self) -> Option<u64> {
        let step = self.progress().frame_duration?;
        Some((self.duration()?.seconds_f64() / step.seconds_f64()).round() as u64)
    }

    /// After the end, starts again with the same decoder, if the file allows it.
    pub fn rewind(&self, feed: &FrameQueue) -> bool {
        if !self.input.facts.rewinds || self.progress().frames == 0 || !self.loans.come_back() {
            return false;
        }
        feed.rewind();
        let before = std::mem::take(&mut self.progress().frames);
        self.progress().skip = 0;
        let flags = gst::SeekFlags::FLUSH | gst::SeekFlags::ACCURATE;
        let rewound = self.input.pipeline.seek_simple(flags, gst::ClockTime::ZERO).is_ok();
        if !rewound {
            self.progress().frames = before;
        }
        rewound
    }

    /// After an error: hands on the frames that the filter and the decoders still hold.
    pub fn drain(&self) {
        let SessionState { decoder, dealer, .. } = self.progress().clone();
        dealer.inspect(|dealer| dealer.close());
        if let Some(decoder) =
            decoder.filter(|_| self.input.facts.is_file && !self.cancel.is_raised())
        {
            self.filter.drain(&decoder);
        }
    }

    pub fn has_failed_in_pool(&self) -> bool {
        self.progress().dealer.as_ref().is_some_and(|dealer| dealer.has_failed())
    }

    /// Stops the pipeline, and then tells how far it came.
    pub fn close(self) -> SessionState {
        let progress = self.progress.clone();
        let so_far = lock(&progress).clone();
        if so_far.may_hang() || so_far.is_starting && so_far.frames == 0 {
            let (closing, closed) = crossbeam_channel::bounded::<()>(0);
            drop(spawn("closing", move || drop((self, closing))));
            let _ = closed.recv_timeout(CLOSING);
        } else {
            drop(self);
        }
        lock(&progress).clone()
    }
}

/// Links the input's output, now or when it appears, and notes when data passes.
fn join(exit: &gst::Element, entrance: gst::Pad, progress: Arc<Mutex<SessionState>>) -> Result<()> {
    use gst::PadProbeType as Type;
    entrance.add_probe(Type::BUFFER | Type::EVENT_DOWNSTREAM | Type::PUSH, move |_, info| {
        let is_end = info.event().is_some_and(|event| event.type_() == gst::EventType::Eos);
        if is_end || info.buffer().is_some() {
            let mut progress = lock(&progress);
            (progress.last_data, progress.is_drained) = (Instant::now(), is_end);
        }
        gst::PadProbeReturn::Ok
    });
    match exit.static_pad("src") {
        Some(output) => output.link(&entrance).map(drop).context("GStreamer"),
        None => {
            // A second video stream finds the pad taken, and is left out.
            exit.connect_pad_added(move |_, output| _ = output.link(&entrance));
            Ok(())
        }
    }
}

/// The demuxers of some formats fail or hang unless they can read at any offset.
fn refuse_unstreamable(demuxer: &gst::Element) {
    demuxer.connect("autoplug-continue", false, |values| {
        let refusal = || {
            let format = match media_type(values[2].get::<&gst::Caps>().ok()?) {
                "image/gif" => "GIF",
                "application/x-gst-av-nut" => "NUT",
                _ => return None,
            };
            let demuxer = values[0].get::<gst::Element>().ok()?;
            let mut access = gst::query::Scheduling::new();
            demuxer.static_pad("sink")?.peer_query(&mut access);
            let text = format!(
                "{format} cannot be read from a pipe or a server; save it as a file, or send \
                 Matroska (ffmpeg's `-f matroska`)"
            );
            (!access.has_scheduling_mode(gst::PadMode::Pull))
                .then(|| Fault::new(Cause::Permanent, text).post(&demuxer))
        };
        Some(refusal().is_none().into())
    });
}

/// Counts each frame and passes it to `feed`. A stream is joined at any point, so up to `lead_in`
/// frames before its first whole picture are no part of it, and are not counted.
fn counter(
    sink: &gst_app::AppSink,
    mut lead_in: u32,
    feed: &Arc<FrameQueue>,
    progress: &Arc<Mutex<SessionState>>,
) -> impl FnMut(Decoded) -> Option<f64> + use<> {
    // A pipeline that has hung is left behind, and must not keep the run open.
    let (feed, sink) = (Arc::downgrade(feed), sink.downgrade());
    // It holds the decoder, whose probes hold this closure.
    let progress = Arc::downgrade(progress);
    let mut started = false;
    move |frame| {
        let (feed, progress) = (feed.upgrade()?, progress.upgrade()?);
        if !started && lead_in > 0 && frame.is_damaged {
            lead_in -= 1;
            lock(&progress).last_frame = Some(Instant::now());
            return None;
        }
        let is_new = {
            let mut progress = lock(&progress);
            progress.frames += 1;
            progress.last_frame = None;
            progress.frame_duration = frame.duration();
            progress.frames > progress.skip
        };
        if !std::mem::replace(&mut started, true) {
            BusEvent::Started.post(&sink.upgrade()?);
        }
        if !is_new {
            feed.tap.pass_over();
        }
        let pts_ms = is_new.then(|| feed.accept(frame));
        lock(&progress).last_frame = Some(Instant::now());
        pts_ms
    }
}
