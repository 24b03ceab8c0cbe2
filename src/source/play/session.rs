//! One GStreamer pipeline, from opening a source to closing it:
//! input, demuxer, our decoder, and a sink.
//!
//! It has no queue, so one thread reads and decodes a file's frames, and an error loses none. A
//! recording's packets may be dealt to its source's pool of decoders in place of its own.

use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use gst::prelude::*;

use super::decoders::{Dealer, Ticket};
use super::feed::FrameQueue;
use super::skip::PacketFilter;
use super::tap::PacketTap;
use crate::base::error::{Context, Result};
use crate::base::plugins::{app_sink, media_type, pad};
use crate::base::sync::{Stop, lock, spawn};
use crate::source::bus::{self, BusEvent, Cause, Fault, permanent};
use crate::source::decode::decoder::{self, DecoderBin, DecoderOptions};
use crate::source::decode::hints::{self, Hints, SharedHints};
use crate::source::decode::jetson;
use crate::source::decode::nvmm::{self, SurfaceLoans};
use crate::source::decode::pixels::{Decoded, Reader};
use crate::source::demuxer::{self, demuxer};
use crate::source::input::Input;

/// Data without a frame is allowed this many time-outs, since the next keyframe may be far off.
const KEYFRAME_PATIENCE: u32 = 6;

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

/// How far a session has come.
#[derive(Clone)]
pub struct SessionState {
    /// Since it was opened or rewound, skipped ones too.
    pub frames: u64,
    /// How many of the first frames were already delivered by another decoder.
    skip: u64,
    pub decoder: Option<DecoderBin>,
    dealer: Option<Arc<Dealer>>,
    last_data: Instant,
    /// `None` while a frame is being handed on, which may wait for the model.
    last_frame: Option<Instant>,
    frame_duration: Option<gst::ClockTime>,
    /// Where the video stream goes, once there is one.
    entrance: Option<gst::Pad>,
    /// Its elements are still opening, which may block, as a pipe without a writer does.
    is_starting: bool,
    /// The input has given its last byte.
    pub is_drained: bool,
    has_video: bool,
    has_other_streams: bool,
}

impl SessionState {
    /// Whether the source turned out to hold only sound, subtitles or data.
    pub fn lacks_video(&self) -> bool {
        self.has_other_streams && !self.has_video
    }

    /// Whether the video may be waiting for its decoder. The GPU opens those one at a time, and no
    /// data is read meanwhile, so with many cameras that would look like a stall.
    fn is_opening_decoder(&self) -> bool {
        let on_gpu = self.decoder.as_ref().is_some_and(|it| it.chosen.is_hardware);
        self.has_video
            && self.frames == 0
            && !self.may_hang()
            && (on_gpu || self.entrance.is_none())
    }

    /// Whether a Jetson's decoder has yet to give a frame. If it never does, it never stops either.
    pub fn may_hang(&self) -> bool {
        self.frames == 0
            && self.decoder.as_ref().is_some_and(|it| it.chosen.name == jetson::DECODER)
    }
}

/// Connects the first video stream to the sink.
struct Linker {
    sink: gst_app::AppSink,
    needs: DecoderOptions,
    hints: SharedHints,
    /// Set if the packets are needed.
    tap: Option<PacketTap>,
    filter: PacketFilter,
    ticket: Weak<Ticket>,
    cancel: Stop,
    progress: Arc<Mutex<SessionState>>,
}

impl Session {
    pub fn open(
        input: Input,
        needs: DecoderOptions,
        feed: &Arc<FrameQueue>,
        ticket: Option<&Arc<Ticket>>,
        skip: u64,
    ) -> Result<Self> {
        let now = Instant::now();
        let progress = Arc::new(Mutex::new(SessionState {
            frames: 0,
            skip,
            decoder: None,
            dealer: None,
            last_data: now,
            last_frame: Some(now),
            frame_duration: None,
            entrance: None,
            is_starting: true,
            is_drained: false,
            has_video: false,
            has_other_streams: false,
        }));
        let hints = Hints::shared(input.facts.orientation, nvmm::has_converter(&*input.pipeline));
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

    /// When the source counts as silent, unless more comes before then.
    pub fn deadline(&self, timeout: Duration) -> Instant {
        let progress = self.progress();
        let last_frame = progress.last_frame.unwrap_or_else(Instant::now);
        let latest = last_frame + timeout * KEYFRAME_PATIENCE;
        match progress.is_opening_decoder() {
            true => latest,
            false => latest.min(progress.last_data.max(last_frame) + timeout),
        }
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

fn caps(stream: &gst::Pad) -> gst::Caps {
    stream.current_caps().unwrap_or_else(|| stream.query_caps(None))
}

/// Whether `stream` is video, or a container that may hold some and that no plugin opens.
fn is_video(stream: &gst::Pad) -> bool {
    let unopened = [
        "application/x-rtp",
        "application/x-hls",
        "application/dash+xml",
        "application/x-3gp",
        "application/mxf",
        "application/ogg",
        "multipart/x-mixed-replace",
    ];
    let caps = caps(stream);
    let media = media_type(&caps);
    media.starts_with("video/") || media.starts_with("image/") || unopened.contains(&media)
}

impl Linker {
    fn attach(self, demuxer: &gst::Element) {
        let shared = Arc::new(self);
        demuxer.connect_pad_added(move |demuxer, stream| {
            let linker = shared.clone();
            if is_video(stream) {
                lock(&linker.progress).has_video = true;
                demuxer::identify(demuxer, stream, move |stream| {
                    linker.link(stream).unwrap_or_else(|fault| fault.post(&linker.sink));
                });
            } else {
                lock(&linker.progress).has_other_streams = true;
                demuxer::discard(demuxer, stream, move || {
                    if !lock(&linker.progress).has_video {
                        BusEvent::Ended.post(&linker.sink);
                    }
                });
            }
        });
    }

    fn link(&self, stream: &gst::Pad) -> Result<(), Fault> {
        let known = lock(&self.progress).entrance.clone();
        let entrance = known.map_or_else(|| self.build(&caps(stream)), Ok)?;
        // It is free again when a new programme or HLS variant replaces the last.
        if !entrance.is_linked() {
            hints::watch_tags(stream, self.hints.clone());
            // The parser and the decoder judge the caps, once they are complete.
            let linked = stream.link_full(&entrance, gst::PadLinkCheck::empty());
            linked.map_err(|error| Fault::new(Cause::Data, error))?;
        }
        Ok(())
    }

    /// Puts whatever `caps` needs in front of the sink, and returns its first pad.
    fn build(&self, caps: &gst::Caps) -> Result<gst::Pad, Fault> {
        let bin = if media_type(caps) != "video/x-raw" {
            let decoder = decoder::build(caps, &self.needs, &self.hints).map_err(permanent)?;
            let ticket = self.ticket.upgrade();
            self.tap.iter().for_each(|tap| tap.attach(&decoder.entrance, ticket.is_some()));
            self.filter.attach(&decoder, caps);
            if let Some(ticket) = ticket {
                let dealer = Dealer::attach(
                    &ticket,
                    &decoder,
                    caps,
                    &self.hints,
                    &self.filter,
                    &self.cancel,
                );
                lock(&self.progress).dealer = dealer.map_err(permanent)?;
            }
            Some(lock(&self.progress).decoder.insert(decoder).bin.clone())
        } else {
            None
        };
        let entrance = bin.as_ref().map_or_else(|| pad(&self.sink, "sink"), |bin| pad(bin, "sink"));
        let entrance = lock(&self.progress).entrance.insert(entrance.map_err(permanent)?).clone();
        if let (Some(bin), Some(pipeline)) = (bin, self.sink.parent().and_downcast::<gst::Bin>()) {
            let added = pipeline.add(&bin).and_then(|()| bin.link(&self.sink));
            let opened = added.and_then(|()| bin.sync_state_with_parent());
            opened.map_err(|_| Fault::new(Cause::Data, "the decoder does not open"))?;
        }
        Ok(entrance)
    }
}
