//! Watches over a video source: it repeats a file, reconnects a camera, and turns to software when
//! a hardware decoder gives up.

mod notices;
mod snapshot;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, at, never, select};

use super::decoders::Ticket;
use super::feed::{FrameQueue, Played};
use super::pace;
use super::session::Session;
use crate::base::error::{Context, Error, Result};
use crate::base::sync::lock;
use crate::config::DecoderChoice;
use crate::source::SourceContext;
use crate::source::address::Address;
use crate::source::address::remote::Remote;
use crate::source::bus::{BusEvent, Cause, Fault, permanent};
use crate::source::decode::decoder::{self, DecoderOptions};
use crate::source::decode::jetson;
use crate::source::input::{self, Input, network};
use crate::source::plan::{Pacing, SourcePlan};

/// The time from the start of one try to the next doubles from the first to the second.
const BACK_OFF: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(2)];

/// A recording has a `ticket` for its source's pool of decoders.
pub fn run(
    plan: &SourcePlan,
    context: &SourceContext,
    ticket: Option<Arc<Ticket>>,
) -> (Played, Result<()>) {
    let turn = ticket.as_ref().and_then(|ticket| ticket.turn.clone());
    let feed = Arc::new(FrameQueue::new(plan, context, turn));
    let outcome = std::thread::scope(|scope| {
        let _end_relay = feed.done.raise_on_drop();
        if feed.is_relayed {
            let relay = || {
                let _end_feed = feed.done.raise_on_drop();
                match plan.delivery {
                    Pacing::Paced => pace::run(&feed, plan.gate.as_deref()),
                    _ => feed.relayed().for_each(|frame| feed.release(frame)),
                }
            };
            let thread = std::thread::Builder::new().name(format!("relay-{}", context.index));
            thread.spawn_scoped(scope, relay).context("cannot start a thread")?;
        }
        let gpu = context.gpu.clone();
        let mut player = VideoPlayer {
            plan,
            context,
            feed: &feed,
            ticket,
            options: DecoderOptions { choice: plan.decoder, gpu, threads: plan.threads },
            said: Vec::new(),
            outage: None,
            has_reported_damage: false,
            moved: None,
        };
        let played = if plan.reconnects { player.camera() } else { player.recording() };
        player.ticket = None;
        // The frames that were decoded ahead play out.
        feed.close();
        player.wait(None, None);
        played.map_err(|fault| Error::failure(player.words(&fault))).and(feed.finish())
    });
    (feed.played(), outcome)
}

struct VideoPlayer<'a> {
    plan: &'a SourcePlan,
    context: &'a SourceContext,
    feed: &'a Arc<FrameQueue>,
    ticket: Option<Arc<Ticket>>,
    options: DecoderOptions,
    /// What was said once and need not be said again.
    said: Vec<String>,
    /// Why the camera is away.
    outage: Option<String>,
    has_reported_damage: bool,
    /// Where the server has redirected us, within itself.
    moved: Option<Remote>,
}

/// How one session went.
struct Attempt {
    /// `Ok` at the end of the stream, or when no more frames are wanted.
    end: Result<(), Fault>,
    frames: u64,
    on_hardware: bool,
    failed_in_pool: bool,
    has_length: bool,
}

impl Attempt {
    /// One that had no decoder.
    fn of(end: Result<(), Fault>, frames: u64) -> Self {
        Self { end, frames, on_hardware: false, failed_in_pool: false, has_length: false }
    }
}

impl VideoPlayer<'_> {
    fn recording(&mut self) -> Result<(), Fault> {
        let (rereadable, mut delivered) = (self.plan.is_rereadable, 0);
        let end = loop {
            let attempt = self.attempt(delivered);
            delivered = delivered.max(attempt.frames);
            match attempt.end {
                _ if self.feed.is_over() => break Ok(()),
                // Its own decoder may do better, and has the words and the remedies if not.
                Err(fault) if rereadable && attempt.failed_in_pool => {
                    self.ticket = None;
                    let words = self.words(&fault);
                    self.say(
                        log::Level::Info,
                        format!("one decoder from frame {delivered}: {words}"),
                    );
                    continue;
                }
                Err(ref fault) if rereadable && self.falls_back(&attempt, fault) => continue,
                Err(fault) if fault.cause == Cause::Data && delivered > 0 => {
                    let words = self.words(&fault);
                    self.report_damage(format!("damaged after {delivered} frames: {words}"));
                }
                Err(fault) => break Err(fault),
                Ok(()) => {}
            }
            if !self.plan.repeat || !rereadable {
                break Ok(());
            }
            self.feed.rewind();
            delivered = 0;
        };
        let damaged = self.feed.damaged.load(Relaxed);
        if damaged > 0 && end.is_ok() && !self.has_reported_damage {
            log::warn!("{}: {damaged} frames are damaged; results may be wrong", self.plan.subject);
        }
        end
    }

    fn camera(&mut self) -> Result<(), Fault> {
        let mut back_off = BACK_OFF[0];
        let mut has_run = false;
        loop {
            let start = Instant::now();
            let attempt =
                if self.feed.is_over() { Attempt::of(Ok(()), 0) } else { self.attempt(0) };
            let may_be_finite = self.plan.delivery == Pacing::Paced
                || matches!(self.plan.address, Address::Custom(_));
            let fault = match &attempt.end {
                _ if self.feed.is_over() => {
                    if !has_run && attempt.frames == 0 {
                        self.report_silence();
                    }
                    return Ok(());
                }
                // A finished playlist or recording, not a camera that went away.
                Ok(()) if attempt.has_length && may_be_finite => return Ok(()),
                Ok(()) => Fault::new(Cause::Access, "the stream ended"),
                Err(fault) => fault.clone(),
            };
            if attempt.frames > 0 {
                (has_run, back_off, self.options.choice) = (true, BACK_OFF[0], self.plan.decoder);
            } else if self.falls_back(&attempt, &fault) {
                continue;
            }
            // Cameras lock an account after a few wrong passwords, so none is tried twice.
            if !has_run && matches!(fault.cause, Cause::Permanent | Cause::Login) {
                return Err(fault);
            }
            self.report_outage(&fault, has_run);
            self.feed.interrupt();
            // The jitter keeps the cameras of one recorder from all calling it at once.
            self.wait(None, Some(start + back_off.mul_f64(1.0 - fastrand::f64() / 4.0)));
            back_off = (back_off * 2).min(BACK_OFF[1]);
        }
    }

    /// Opens the source and plays it, passing over its first `skip` frames.
    fn attempt(&mut self, skip: u64) -> Attempt {
        self.moved = None;
        let mut attempt = self.play(skip);
        if let (Err(Fault { redirect: Some(url), .. }), Some(remote)) =
            (&attempt.end, self.plan.address.remote().filter(|remote| remote.login.is_some()))
        {
            match network::follow(remote, url) {
                Ok(None) => {}
                Ok(moved) => {
                    self.moved = moved;
                    attempt = self.play(skip);
                }
                Err(fault) => attempt.end = Err(fault),
            }
        }
        if let (Err(fault @ Fault { cause: Cause::Login, .. }), Some(remote)) =
            (&mut attempt.end, self.plan.address.remote())
            && let Some(truer) = network::refusal_without_login(remote, fault)
        {
            *fault = truer;
        }
        let refusal = self.plan.trust.as_ref().and_then(|trust| trust.take_refusal());
        if let (Err(fault), Some(refusal)) = (&mut attempt.end, refusal) {
            *fault = refusal;
        }
        attempt
    }

    fn open(&self) -> Result<Input, Fault> {
        match &self.moved {
            Some(remote) => network::open(remote, self.plan).map_err(permanent),
            None => input::open(self.plan),
        }
    }

    fn play(&mut self, skip: u64) -> Attempt {
        let start = Instant::now();
        let (options, ticket) = (self.options.clone(), self.ticket.as_ref());
        let open =
            |input| Session::open(input, options, self.feed, ticket, skip).map_err(permanent);
        let session = match self.open().and_then(open) {
            Ok(session) => session,
            Err(fault) => return Attempt::of(Err(fault), 0),
        };
        let mut is_finished_playlist = false;
        let mut end = self.follow(&session, &mut is_finished_playlist);
        if end.is_err() {
            session.drain();
        }
        let failed_in_pool = session.has_failed_in_pool();
        let on_hardware =
            session.progress().decoder.as_ref().is_some_and(|it| it.chosen.is_hardware);
        let snapshot = lock(&session.input.snapshot).take();
        if let Some(picture) = snapshot {
            drop(session);
            return self.poll(picture, start);
        }
        let has_length = is_finished_playlist || end.is_ok() && session.duration().is_some();
        let is_cut = session.input.facts.truncated || session.input.is_cut.load(Relaxed);
        let progress = session.close();
        if let (Err(fault), Some(decoder)) = (&mut end, &progress.decoder)
            && let Some(truer) = decoder::unknown_pixels(&decoder.chosen.name, fault)
        {
            *fault = truer;
        }
        let is_refused = end.as_ref().is_err_and(|fault| fault.cause == Cause::Permanent);
        if progress.lacks_video() && !is_refused {
            end = Err(Fault::new(Cause::Permanent, "it has no video stream"));
        } else if progress.frames == 0 {
            end = end.and(Err(Fault::nothing_decoded()));
        }
        // Another try would play it again from its start.
        if let Err(fault) = &end
            && is_finished_playlist
            && !(is_refused || failed_in_pool)
            && !(on_hardware && fault.cause == Cause::Data && !self.plan.reconnects)
        {
            let (frames, words) = (progress.frames, self.words(fault));
            self.report_damage(format!("the playlist breaks off after {frames} frames: {words}"));
            end = Ok(());
        }
        if is_cut && !self.feed.is_over() && end.is_ok() && progress.frames > 0 {
            self.report_damage(format!("the file is truncated after {} frames", progress.frames));
        }
        Attempt { end, frames: progress.frames, on_hardware, failed_in_pool, has_length }
    }

    fn follow(&mut self, session: &Session, is_finished_playlist: &mut bool) -> Result<(), Fault> {
        let timeout = self.plan.timeout;
        let is_watched = self.plan.reconnects || self.plan.address.is_camera();
        let is_pipe = !self.plan.is_rereadable;
        // Once a pipe has ended, silence is that of an element which has hung.
        let is_due = || is_watched || is_pipe && session.progress().is_drained;
        let deadline = || is_due().then(|| session.progress().deadline(timeout));
        // A pipe may be silent for any time, and cannot be read again by another decoder.
        let minds_decoder = (is_watched || self.plan.is_rereadable) && jetson::is_installed();
        let next_look = || {
            deadline().or_else(|| (minds_decoder || is_pipe).then(|| Instant::now() + timeout / 4))
        };
        let has_hung = || {
            let may_hang = minds_decoder && session.progress().may_hang();
            may_hang && session.progress().deadline(timeout) <= Instant::now()
        };
        loop {
            match self.wait(Some(&session.events), next_look()) {
                _ if self.feed.is_over() => return Ok(()),
                Some(BusEvent::Started) => {
                    let is_playlist = self.plan.address.remote().is_some_and(Remote::is_playlist);
                    *is_finished_playlist = is_playlist && session.duration().is_some();
                    self.report_start(session);
                }
                Some(BusEvent::Damage) => self.feed.count_damage(),
                Some(BusEvent::Failed(fault)) => return Err(fault),
                Some(BusEvent::Ended) if self.plan.repeat && session.rewind(self.feed) => {}
                Some(BusEvent::Ended) => return Ok(()),
                None if has_hung() => {
                    let seconds = timeout.as_secs_f64();
                    let text = format!("the hardware decoder gave no frame in {seconds} s");
                    return Err(Fault::new(Cause::Data, text));
                }
                None if deadline().is_some_and(|deadline| deadline <= Instant::now()) => {
                    let text = format!("stalled: no video for {} s", timeout.as_secs_f64());
                    return Err(Fault::new(Cause::Access, text));
                }
                None => {}
            }
        }
    }

    /// Serves waiting frames until an event comes, the deadline passes or the source is over.
    fn wait(
        &self,
        events: Option<&Receiver<BusEvent>>,
        deadline: Option<Instant>,
    ) -> Option<BusEvent> {
        let events = events.map_or_else(never, Receiver::clone);
        let deadline = deadline.map_or_else(never, at);
        loop {
            select! {
                recv(events) -> event => return event.ok(),
                recv(self.feed.wake) -> _ => self.feed.serve(),
                recv(deadline) -> _ => return None,
                recv(self.feed.done.channel()) -> _ => return None,
                recv(self.context.stop.channel()) -> _ => return None,
            }
        }
    }

    /// Whether to try again in software.
    fn falls_back(&mut self, attempt: &Attempt, fault: &Fault) -> bool {
        let worth_it = attempt.on_hardware
            && self.options.choice == DecoderChoice::Auto
            && fault.cause == Cause::Data;
        if worth_it {
            self.options.choice = DecoderChoice::Software;
            let words = self.words(fault);
            self.say(log::Level::Info, format!("decoding in software, not on the GPU: {words}"));
        }
        worth_it
    }
}
