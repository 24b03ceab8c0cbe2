//! Numbers a source's frames and hands them on: all of them, or only the newest.
//!
//! A camera's frame is staged by the thread that decoded it whenever a slot is free, which saves
//! waking another. A file with a core to spare has its frames staged by a second thread, as the
//! copy would hold up all of a software decoder's threads.
//!
//! A Jetson's surface stays in place only on its way straight to the model. Its pool is tiny, so a
//! frame that must wait for its time, a slot or a sink is first copied within the GPU.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use crossbeam_channel::{Receiver, Sender, select};
use gst::prelude::*;

use super::skip::Skipper;
use super::tap::PacketTap;
use crate::base::error::{Error, Result};
use crate::base::pool::Lease;
use crate::base::sync::{Stop, lock};
use crate::frame::FrameMeta;
use crate::source::decode::bitstream::lacks_rate;
use crate::source::decode::nvmm::Policy;
use crate::source::decode::pixels::Decoded;
use crate::source::decode::timeline::Timeline;
use crate::source::plan::{Pacing, SourcePlan};
use crate::source::{Needs, SourceContext};
use crate::telemetry::DropReason;

/// How many frames a file is decoded ahead of the thread that releases them.
const READ_AHEAD: usize = 4;

/// The most surfaces that a live source reads in place at once. Its pool may have only four.
const LIVE_SURFACES: usize = 2;

/// A frame with its time.
pub struct Timed {
    pub pixels: Decoded,
    pub epoch: u32,
    pub pts_ms: f64,
    pub decoded: Instant,
}

/// What came of a recording.
#[derive(Clone, Copy, Default)]
pub struct Played {
    /// Skipped ones too.
    pub frames: u64,
    /// When the last of them is over.
    pub end_ms: f64,
    pub is_damaged: bool,
}

/// What passes to the thread that releases frames.
enum Relayed {
    Frame(Box<Timed>),
    Lost,
    End,
}

/// Shared by a source's threads; it outlives each connection.
pub struct FrameQueue {
    pub context: SourceContext,
    pub needs: Needs,
    pub tap: PacketTap,
    plan: SourcePlan,
    /// Raised once the recordings before this one have given all of their frames.
    turn: Option<Stop>,
    pub nvmm: Policy,
    /// Frames pass through `ahead` to a thread that releases them.
    pub is_relayed: bool,
    /// Raised when no more frames are wanted.
    pub done: Stop,
    /// Its own share of the source's count.
    pub damaged: AtomicU64,
    /// Has a message when a frame waits for [`Self::serve`].
    pub wake: Receiver<()>,
    waker: Sender<()>,
    /// The frames that are not yet released.
    ahead: Receiver<Relayed>,
    behind: Sender<Relayed>,
    clock: Mutex<StreamClock>,
    state: Mutex<QueueState>,
}

#[derive(Default)]
struct StreamClock {
    timeline: Timeline,
    epoch: u32,
    last_frame: Option<Instant>,
    /// The next frame is the first after a lost connection.
    interrupted: bool,
    has_warned: bool,
}

struct QueueState {
    skipper: Skipper,
    decoded: u64,
    /// Skipped ones too.
    sent: u64,
    waiting: Option<(Decoded, FrameMeta)>,
    /// The slot for a recording's next frame. A serial run takes it before that frame is decoded.
    reserved: Option<Lease>,
    has_warned: bool,
    error: Option<Error>,
}

impl FrameQueue {
    pub fn new(plan: &SourcePlan, context: &SourceContext, turn: Option<Stop>) -> Self {
        let (waker, wake) = crossbeam_channel::bounded(1);
        let settings = context.consumer.settings();
        let copies_few = settings.keyframes || settings.detect_fps.is_some();
        let step_ms = plan.step_ms.or(plan.mode.fps.map(|fps| 1000.0 / fps));
        let timeline = Timeline::with_step(step_ms, plan.step_ms.is_some());
        let is_live = plan.delivery != Pacing::Every;
        let (behind, ahead) = crossbeam_channel::bounded(READ_AHEAD);
        Self {
            context: context.clone(),
            needs: context.consumer.needs(),
            tap: PacketTap::default(),
            plan: plan.clone(),
            turn,
            nvmm: Policy::new(plan.memory, &plan.subject, context.pool.allocator()),
            is_relayed: match plan.delivery {
                Pacing::Every => plan.threads > 1 && !plan.serial && !copies_few,
                Pacing::Newest => false,
                Pacing::Paced => true,
            },
            done: Stop::default(),
            damaged: 0.into(),
            wake,
            waker,
            ahead,
            behind,
            clock: Mutex::new(StreamClock { timeline, ..StreamClock::default() }),
            state: Mutex::new(QueueState {
                skipper: Skipper::new(context, is_live, plan.delivery == Pacing::Newest),
                decoded: 0,
                sent: 0,
                waiting: None,
                reserved: None,
                has_warned: false,
                error: None,
            }),
        }
    }

    /// Notes whether the bytes that enter `pad` start raw video that states no rate. A pipe cannot
    /// be asked that beforehand.
    pub fn watch_start(self: &Arc<Self>, pad: &gst::Pad) {
        if self.plan.is_rereadable || self.plan.address.path().is_none() {
            return;
        }
        let feed = Arc::downgrade(self);
        pad.add_probe(gst::PadProbeType::BUFFER | gst::PadProbeType::PUSH, move |_, info| {
            let bytes = info.buffer().and_then(|buffer| buffer.map_readable().ok());
            if let Some(feed) = feed.upgrade() {
                lock(&feed.clock).timeline.is_untimed |= bytes.is_some_and(|it| lacks_rate(&it));
            }
            gst::PadProbeReturn::Remove
        });
    }

    /// Whether the source has nothing more to do.
    pub fn is_over(&self) -> bool {
        self.done.is_raised() || self.context.stop.is_raised()
    }

    /// Takes a frame from the decoder, and returns its time. Unless the source is live, this waits
    /// for a slot.
    pub fn accept(&self, pixels: Decoded) -> f64 {
        self.turn.iter().for_each(|turn| _ = turn.channel().recv());
        // A recording's surfaces are not copied here, so a second thread has nothing to do.
        let is_direct = self.plan.delivery == Pacing::Every && pixels.surfaces_out.is_some();
        let frame = self.time(pixels);
        let pts_ms = frame.pts_ms;
        if !self.is_relayed || is_direct {
            self.release(frame);
        } else {
            match frame.pixels.keepable() {
                Ok(pixels) => self.queue(Relayed::Frame(Timed { pixels, ..frame }.into())),
                Err(error) => self.fail(&mut lock(&self.state), error),
            }
        }
        pts_ms
    }

    pub fn count_damage(&self) {
        self.damaged.fetch_add(1, Relaxed);
        self.context.stats.damaged.fetch_add(1, Relaxed);
    }

    fn fail(&self, state: &mut QueueState, error: Error) {
        state.error = Some(error);
        self.done.raise();
    }

    /// The file starts again.
    pub fn rewind(&self) {
        lock(&self.clock).timeline.restart(0.0);
    }

    /// The connection was lost.
    pub fn interrupt(&self) {
        if !std::mem::replace(&mut lock(&self.clock).interrupted, true) {
            if self.is_relayed { self.queue(Relayed::Lost) } else { self.report_loss() }
        }
    }

    /// The news follows the connection's last frame.
    fn report_loss(&self) {
        self.serve();
        self.context.consumer.lost();
    }

    /// No more frames will be decoded.
    pub fn close(&self) {
        if self.is_relayed { self.queue(Relayed::End) } else { self.done.raise() }
    }

    /// The relayed frames, until they end or no more are wanted.
    pub fn relayed(&self) -> impl Iterator<Item = Timed> {
        std::iter::from_fn(|| {
            loop {
                select! {
                    recv(self.ahead) -> item => match item {
                        Ok(Relayed::Frame(frame)) => return Some(*frame),
                        Ok(Relayed::Lost) => self.report_loss(),
                        Ok(Relayed::End) | Err(_) => return None,
                    },
                    recv(self.done.channel()) -> _ => return None,
                }
            }
        })
    }

    fn time(&self, pixels: Decoded) -> Timed {
        let now = Instant::now();
        let clock = &mut *lock(&self.clock);
        let last_frame = clock.last_frame.replace(now);
        if let (true, Some(last)) = (std::mem::take(&mut clock.interrupted), last_frame) {
            clock.timeline.restart((now - last).as_secs_f64() * 1e3);
            clock.epoch += 1;
            self.context.stats.reconnects.fetch_add(1, Relaxed);
        }
        let is_guessed = clock.timeline.guesses(pixels.stream_ms());
        if is_guessed && !self.plan.reconnects && !std::mem::replace(&mut clock.has_warned, true) {
            let name = &self.context.stats.name;
            log::warn!("{name}: it states no frame rate; without --fps that is taken as 30");
        }
        let pts_ms = pixels.place_on(&mut clock.timeline);
        self.tap.release(pixels.stream_ms(), pts_ms, clock.epoch, &*self.context.consumer);
        Timed { pixels, epoch: clock.epoch, pts_ms, decoded: now }
    }

    fn queue(&self, item: Relayed) {
        select! {
            send(self.behind, item) -> _ => {}
            recv(self.done.channel()) -> _ => {}
            recv(self.context.stop.channel()) -> _ => {}
        }
    }

    /// Counts a frame that is due, and skips it, sends it or leaves it waiting.
    pub fn release(&self, Timed { mut pixels, epoch, pts_ms, decoded }: Timed) {
        let SourceContext { stats, pool, stop, .. } = &self.context;
        let state = &mut *lock(&self.state);
        // A camera's limit counts the frames that it delivers, and its damaged frames are dropped.
        let SourcePlan { reconnects: is_camera, delivery, serial, max_frames, .. } = self.plan;
        let is_corrupt = is_camera && pixels.is_damaged;
        let is_taken = !is_corrupt && pixels.is_wanted && state.skipper.takes(pts_ms);
        // A recording's frame counts only once it has its slot, so that a stop drops none.
        if delivery == Pacing::Every && is_taken && !self.is_over() {
            state.reserved = state.reserved.take().or_else(|| pool.take_for(pixels.bytes(), stop));
        }
        if self.is_over() {
            return;
        }
        let time = (delivery != Pacing::Every).then(SystemTime::now);
        let (file, meta) = (pixels.file.take(), FrameMeta::new(state.decoded));
        let meta = FrameMeta { epoch, pts_ms, time, file, decoded, ..meta };
        state.decoded += 1;
        stats.decoded.fetch_add(1, Relaxed);
        if pixels.is_damaged {
            self.count_damage();
        }
        if is_corrupt {
            // Those before a camera's first keyframe are no sign of trouble.
            if state.sent > 0 && !std::mem::replace(&mut state.has_warned, true) {
                log::warn!("{}: data was lost; damaged frames are dropped", stats.name);
            }
            return stats.count_drops(DropReason::Corrupt, 1);
        }
        if is_taken {
            self.offer(state, pixels, meta);
        } else {
            let skipped = state.skipper.skip_decoded(pixels, meta);
            self.count_sent(state, skipped);
        }
        if !is_camera && Some(state.decoded) == max_frames {
            self.done.raise();
        } else if serial && delivery == Pacing::Every && is_taken && !self.is_over() {
            state.reserved = pool.take(stop);
        }
    }

    /// Sends a frame if a slot is free. If not, it takes the place of any frame that waits.
    fn offer(&self, state: &mut QueueState, pixels: Decoded, meta: FrameMeta) {
        if state.waiting.take().is_some() {
            self.context.stats.count_drops(DropReason::Late, 1);
            state.skipper.go_on();
        }
        if let Some(slot) = state.reserved.take().or_else(|| self.context.pool.try_take_evenly()) {
            return self.send(state, pixels, meta, slot);
        }
        match pixels.keepable() {
            Ok(pixels) => state.waiting = Some((pixels, meta)),
            Err(error) => return self.fail(state, error),
        }
        state.skipper.is_behind = true;
        let _ = self.waker.try_send(());
    }

    /// Waits for a slot, and sends whichever frame is the newest by then.
    pub fn serve(&self) {
        if lock(&self.state).waiting.is_none() {
            return;
        }
        let Some(slot) = self.context.pool.take_evenly(&self.context.stop) else { return };
        let state = &mut *lock(&self.state);
        if let Some((pixels, meta)) = state.waiting.take() {
            self.send(state, pixels, meta, slot);
        }
    }

    fn send(&self, state: &mut QueueState, pixels: Decoded, meta: FrameMeta, slot: Lease) {
        let is_scarce =
            self.plan.delivery != Pacing::Every && pixels.surfaces_out >= Some(LIVE_SURFACES);
        let is_kept = is_scarce || self.needs.frames;
        let pixels = if is_kept { pixels.keepable() } else { Ok(pixels) };
        let sent = pixels.and_then(|pixels| state.skipper.send_decoded(pixels, meta, slot));
        self.count_sent(state, sent);
    }

    /// `outcome` says whether more frames are wanted.
    fn count_sent(&self, state: &mut QueueState, outcome: Result<bool>) {
        state.sent += 1;
        let promised = state.sent + u64::from(state.waiting.is_some());
        match outcome {
            Ok(true) if self.plan.max_frames.is_none_or(|most| promised < most) => {}
            Ok(_) => self.done.raise(),
            Err(error) => self.fail(state, error),
        }
    }

    /// Sends the last frame if it still waits, and tells whether any could not be staged.
    pub fn finish(&self) -> Result<()> {
        self.serve();
        lock(&self.state).error.take().map_or(Ok(()), Err)
    }

    pub fn played(&self) -> Played {
        let frames = lock(&self.state).decoded;
        let end_ms = lock(&self.clock).timeline.end().unwrap_or(0.0);
        Played { frames, end_ms, is_damaged: self.damaged.load(Relaxed) > 0 }
    }
}
