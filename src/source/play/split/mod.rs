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
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Receiver, Sender, bounded, select};

use crate::base::error::{Context, Error, Result};
use crate::base::sync::Stop;
use crate::frame::Part;
use crate::frame::nal::Standard;
use crate::source::SourceContext;
use crate::source::address::local::is_stored;
use crate::source::decode::decoder::{self, DecoderOptions};
use crate::source::plan::{Pacing, SourcePlan, Splitting};
use crate::telemetry::SourceState;
use cut::{Cutter, PART_FRAMES, PART_KEYFRAMES};
use packets::Packets;
use worker::{PartDecoder, PartJob, PartResult};

/// A software decoder's threads wait on one another, so it fills only about this many cores.
const CORES_PER_DECODER: usize = 4;
/// A shorter file is decoded before more decoders would have started.
const WORTHWHILE_FRAMES: u64 = 600;
/// Coded frames that may wait for one worker. A longer part holds the reader up, and so bounds memory.
const QUEUED_FRAMES: usize = 600;

/// Decodes as much of the file as it can. Unless that is all, the plain path must go on after the
/// number of frames returned; it also has the words and the remedies for whatever went wrong.
pub fn run(plan: &SourcePlan, context: &SourceContext) -> Option<u64> {
    let Splitting { mut decoders, insisted, is_traced } = plan.split;
    let plain = |why: &str| {
        let level = if insisted { log::Level::Info } else { log::Level::Debug };
        log::log!(level, "{}: not split, as {why}", plan.subject);
        Some(0)
    };
    if decoders < 2 || !(insisted || context.gpu.as_ref().is_some_and(|gpu| !gpu.integrated)) {
        return Some(0);
    }
    if plan.delivery != Pacing::Every || plan.serial || plan.repeat || plan.max_frames.is_some() {
        return plain("it is live, serial, looped or cut short");
    }
    if context.consumer.needs().frames || context.consumer.needs().packets || is_traced {
        return plain("its frames are saved or traced in order");
    }
    let keyframes = context.consumer.settings().keyframes;
    let is_file = plan.address.path().is_some_and(is_stored);
    let Some(mut packets) = is_file.then(|| Packets::open(plan, keyframes)).flatten() else {
        return plain("it is not whole H.264 or H.265 in MP4 or Matroska");
    };

    let mut needs =
        DecoderOptions { choice: plan.decoder, gpu: context.gpu.clone(), threads: plan.threads };
    let Ok(chosen) = decoder::choose(&packets.caps, &needs) else { return Some(0) };
    if !insisted && !chosen.is_hardware {
        decoders = decoders.min(plan.threads / CORES_PER_DECODER);
    }
    if !insisted && (decoders < 2 || packets.frames < WORTHWHILE_FRAMES) {
        return plain("that would be no faster");
    }
    if let Some(notice) = chosen.notice {
        log::info!("{}: decoding in software: {notice}", plan.subject);
    }
    needs.threads = (2 * plan.threads).div_ceil(decoders);
    packets.units.takes_recovery_points = chosen.is_hardware || keyframes;
    let mut status = context.stats.status();
    (status.state, status.decoder, status.expected_frames) =
        (SourceState::Running, Some(chosen.name), Some(packets.frames));
    drop(status);

    let mut delivered = PartResult { is_whole: true, ..PartResult::default() };
    let ended = decode(packets, &needs, decoders, context, &mut delivered);
    if context.stop.is_raised() {
        return None;
    }
    match ended {
        Ok(()) if delivered.length.frames > 0 => {
            if context.stats.damaged.load(Relaxed) > 0 {
                log::warn!("{}: the file is damaged; results may be wrong", plan.subject);
            }
            None
        }
        _ => {
            let why = ended.err().map_or(String::new(), |error| format!(": {error}"));
            let frames = delivered.length.frames;
            log::info!("{}: one decoder from frame {frames}{why}", plan.subject);
            Some(frames)
        }
    }
}

/// `delivered` counts the frames up to the first that is missing.
fn decode(
    packets: Packets,
    needs: &DecoderOptions,
    decoders: usize,
    context: &SourceContext,
    delivered: &mut PartResult,
) -> Result<()> {
    let abandon = Stop::default();
    let (caps, hints) = (packets.caps.clone(), packets.hints.clone());
    std::thread::scope(|scope| {
        let (tasks, waiting) = bounded::<PartJob>(0);
        let mut workers = Vec::new();
        for _ in 0..decoders {
            let (waiting, abandon, caps, hints) = (waiting.clone(), &abandon, &caps, &hints);
            let work = move || {
                let worker = PartDecoder::new(caps, needs, hints, context);
                let worked = worker.and_then(|mut worker| {
                    waiting.iter().try_for_each(|task| worker.decode(task, abandon))?;
                    // Closing a hardware decoder stalls the others, so none is closed before the end.
                    Ok(worker)
                });
                worked.inspect_err(|_| abandon.raise())
            };
            let thread = std::thread::Builder::new().name(format!("split-{}", context.index));
            workers.push(thread.spawn_scoped(scope, work).context("cannot start a thread")?);
        }
        drop(waiting);
        let read = deal(packets, tasks, 2 * decoders, context, &abandon, delivered);
        let joined = workers
            .into_iter()
            .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Vec::from_iter(joined).into_iter().map(|worker| worker.map(drop)).fold(read, Result::and)
    })
}

/// Hands out parts, never more than `window` past the oldest unfinished one: that bounds the
/// results that wait to be put in order.
fn deal(
    mut packets: Packets,
    tasks: Sender<PartJob>,
    window: usize,
    context: &SourceContext,
    abandon: &Stop,
    delivered: &mut PartResult,
) -> Result<()> {
    let mut await_part = |report: Receiver<PartResult>| {
        let PartResult { length, is_whole } = report.recv().unwrap_or_default();
        if delivered.is_whole {
            delivered.length.frames += length.frames;
            delivered.is_whole = is_whole;
        } else {
            // The stage takes back the frames that it got from past the gap.
            context.stats.uncount_skipped(length.frames - length.staged);
        }
    };
    let (mut next, mut reports) = (Part::default(), VecDeque::new());
    let mut last_finished = bounded(0).1;
    let mut open_part = || {
        if reports.len() == window {
            await_part(reports.pop_front()?);
        }
        let ((queue, queued), (report, reported)) = (bounded(QUEUED_FRAMES), bounded(1));
        let (_finished, finished) = bounded(0);
        let earlier = std::mem::replace(&mut last_finished, finished);
        let task = PartJob { part: next.clone(), packets: queued, earlier, _finished, report };
        reports.push_back(reported);
        next.index += 1;
        select! {
            send(tasks, task) -> sent => sent.ok().map(|()| move |packet| drop(queue.send(packet))),
            recv(abandon.channel()) -> _ => None,
        }
    };
    let part_frames =
        if context.consumer.settings().keyframes { PART_KEYFRAMES } else { PART_FRAMES };
    let mut cutter = Cutter::new(packets.units.standard == Standard::H264, part_frames);
    let read = loop {
        match packets.next() {
            _ if context.stop.is_raised() || abandon.is_raised() => break Ok(()),
            Ok(Some(packet)) => cutter.add(packet, &mut open_part),
            Ok(None) => break Ok(()),
            Err(fault) => break Err(Error::failure(fault.text)),
        }
    };
    let read = read.inspect_err(|_| abandon.raise());
    drop(cutter);
    reports.into_iter().for_each(await_part);
    read
}
