//! One file on many decoders. A GPU has several, and a stream keeps only one busy.
//!
//! One thread reads the coded frames and `cut`s them into parts at keyframes; each `worker`
//! decodes a part at a time. Frames go to the back end as they come, and their results, which are
//! far smaller, are put back in order afterwards.

mod cut;
mod packets;
mod units;
mod worker;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Sender, bounded, select};

use super::Outlet;
use super::bus::{Cause, Fault};
use super::decoder::{self, Needs};
use super::feed::Delivery;
use super::input;
use super::plan::Plan;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::frame::Part;
use crate::sync::Stop;
use crate::telemetry::SourceState;
use cut::{Cutter, Packet};
use packets::Packets;
use worker::{Task, Worker};

/// The most that any GPU has, and one more to hide the pause between parts.
const DECODERS: usize = 8;
/// A software decoder's threads wait on one another, so it fills only about this many cores.
const CORES_PER_DECODER: usize = 4;
/// A shorter file is decoded before more decoders would have started.
const WORTHWHILE_FRAMES: u64 = 600;
/// Coded frames that may wait for one worker. A longer part holds the reader up, and so bounds memory.
const QUEUED_FRAMES: usize = 600;

/// Whether and how widely a source may be split.
#[derive(Debug, Clone, Copy)]
pub(super) struct Wish {
    decoders: usize,
    /// The user asked, so the file is split even where that is unlikely to be faster.
    insisted: bool,
}

impl Wish {
    pub fn new(config: &Config) -> Self {
        // A trace names frames by number, which those of a split file get only at the end.
        let automatic = if config.trace.is_some() { 1 } else { DECODERS / config.sources.len() };
        Self { decoders: config.split.unwrap_or(automatic), insisted: config.split.is_some() }
    }
}

/// Decodes the whole file, or returns `None`, having delivered nothing, if the plain path should.
pub(super) fn run(plan: &Plan, outlet: &Outlet) -> Option<Result<()>> {
    let Wish { mut decoders, insisted } = plan.split;
    let plain = |why: &str| -> Option<Result<()>> {
        let level = if insisted { log::Level::Info } else { log::Level::Debug };
        log::log!(level, "{}: not split, as {why}", plan.subject);
        None
    };
    if decoders < 2 || !(insisted || outlet.gpu.as_ref().is_some_and(|gpu| !gpu.integrated)) {
        return None;
    }
    if plan.delivery != Delivery::Every || plan.serial || plan.repeat || plan.max_frames.is_some() {
        return plain("it is live, serial, looped or cut short");
    }
    if outlet.stats.wants_every_picture() {
        return plain("its pictures are needed in order");
    }
    let packets =
        plan.address.path().filter(|path| input::is_stored(path)).and_then(|_| Packets::open(plan));
    let Some(mut packets) = packets else {
        return plain("it is not whole H.264 or H.265 in MP4 or Matroska");
    };

    let mut needs = Needs { choice: plan.decoder, gpu: outlet.gpu.clone(), threads: plan.threads };
    let trial = decoder::build(&packets.caps, &needs, &Arc::default()).ok()?;
    if !insisted && !trial.is_hardware {
        decoders = decoders.min(plan.threads / CORES_PER_DECODER);
    }
    if !insisted && (decoders < 2 || packets.frames < WORTHWHILE_FRAMES) {
        return plain("that would be no faster");
    }
    if let Some(notice) = trial.notice {
        log::info!("{}: decoding in software: {notice}", plan.subject);
    }
    needs.threads = (2 * plan.threads).div_ceil(decoders);
    packets.units.takes_recovery_points = trial.is_hardware;
    let mut status = outlet.stats.status();
    (status.state, status.decoder, status.expected_frames) =
        (SourceState::Running, Some(trial.name), Some(packets.frames));
    drop(status);

    let ended = decode(packets, &needs, decoders, outlet);
    let (decoded, damaged) = (outlet.stats.decoded.load(Relaxed), &outlet.stats.damaged);
    if decoded == 0 && !outlet.stop.is_raised() {
        damaged.store(0, Relaxed);
        return plain("its first parts gave no frame");
    }
    if damaged.load(Relaxed) > 0 {
        log::warn!("{}: the file is damaged; results may be wrong", plan.subject);
    }
    Some(ended.context("while decoding it in parts, which --split 1 turns off"))
}

fn decode(packets: Packets, needs: &Needs, decoders: usize, outlet: &Outlet) -> Result<()> {
    let abandon = Stop::default();
    let (caps, hints) = (packets.caps.clone(), packets.hints.clone());
    std::thread::scope(|scope| {
        let (tasks, waiting) = bounded::<Task>(0);
        let mut workers = Vec::new();
        for _ in 0..decoders {
            let (waiting, abandon, caps, hints) = (waiting.clone(), &abandon, &caps, &hints);
            let work = move || {
                let worker = Worker::new(caps, needs, hints, outlet);
                let worked = worker.and_then(|mut worker| {
                    waiting.iter().try_for_each(|task| worker.decode(task, abandon))
                });
                worked.inspect_err(|_| abandon.raise())
            };
            let thread = std::thread::Builder::new().name(format!("split-{}", outlet.index));
            workers.push(thread.spawn_scoped(scope, work).context("cannot start a thread")?);
        }
        drop(waiting);
        let read = deal(packets, tasks, 2 * decoders, outlet, &abandon);
        let joined = workers
            .into_iter()
            .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.fold(read, Result::and)
    })
}

/// Hands out parts, never more than `window` past the oldest unfinished one: that bounds the
/// results that wait to be put in order.
fn deal(
    mut packets: Packets,
    tasks: Sender<Task>,
    window: usize,
    outlet: &Outlet,
    abandon: &Stop,
) -> Result<()> {
    let (mut next, mut unfinished) = (Part { index: 0, lengths: Arc::default() }, VecDeque::new());
    let mut open_part = || {
        let ((queue, queued), (done, finished)) =
            (bounded::<Packet>(QUEUED_FRAMES), bounded::<()>(0));
        unfinished.push_back(finished);
        if unfinished.len() > window {
            let _ = unfinished.pop_front()?.recv();
        }
        let task = Task { part: next.clone(), packets: queued, _done: done };
        next.index += 1;
        select! {
            send(tasks, task) -> sent => sent.ok().map(|()| move |packet| drop(queue.send(packet))),
            recv(abandon.channel()) -> _ => None,
        }
    };
    let mut cutter = Cutter::new(!packets.units.is_h265);
    while !outlet.stop.is_raised() && !abandon.is_raised() {
        match packets.next() {
            Ok(Some(packet)) => cutter.add(packet, &mut open_part),
            Ok(None) => break,
            Err(Fault { cause: Cause::Data, .. }) => {
                outlet.stats.damaged.fetch_add(1, Relaxed);
                break;
            }
            Err(fault) => return Err(Error::failure(fault.text)),
        }
    }
    Ok(())
}
