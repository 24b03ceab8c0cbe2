//! Starts the stages, connects them and joins them.
//!
//! A stage ends when its input closes. One that fails raises `Stop` and drops its channels, which
//! its neighbours take as a quiet end, so the error that comes back is the root cause.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};

use super::infer;
use super::post::{Deliveries, Post};
use crate::backend::{Backend, Capacity, Done, run_job};
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::frame::Staged;
use crate::pool::Pool;
use crate::sink::Sink;
use crate::source::Outlet;
use crate::sync::{Stop, panic_text};
use crate::telemetry::{Heartbeat, SourceState, SourceStats};

const OPENING_TICK: Duration = Duration::from_millis(5);
const SINK_TICK: Duration = Duration::from_millis(250);

/// A source, ready to be given a thread.
pub struct Producer<'a> {
    pub stats: Arc<SourceStats>,
    pub live: bool,
    /// A file or folder on disk, which gives a frame or fails within seconds.
    pub stored: bool,
    pub run: Produce<'a>,
}

type Produce<'a> = Box<dyn FnOnce(&Outlet) -> Result<()> + Send + 'a>;

/// Runs every stage to its end, the inference loop on this thread.
pub fn run(
    config: &Config,
    producers: Vec<Producer<'_>>,
    backend: &mut dyn Backend,
    post: &mut Post,
    sinks: Vec<Box<dyn Sink>>,
    stop: &Stop,
    heartbeat: &Heartbeat,
) -> Result<()> {
    let capacity = backend.capacity();
    if config.serial {
        return with_sources(config, producers, &capacity, stop, |frames| {
            with_sinks(sinks, |sinks| {
                guard("inference", stop, || run_serially(backend, frames, post, sinks, heartbeat))
            })
        });
    }
    // A queued picture holds a decoder's buffer; a queued report is only a few hundred bytes.
    let pictures = producers.iter().any(|producer| producer.stats.wants_every_picture());
    let depth = if pictures { 2 } else { 256 };
    with_sources(config, producers, &capacity, stop, |frames| {
        thread::scope(|scope| {
            let (mut queues, mut stages) = (Vec::new(), Vec::new());
            for sink in sinks {
                let (queue, queued) = bounded(depth);
                queues.push(queue);
                let work = || with_sinks(vec![sink], |sink| drain(queued, sink));
                stages.push(spawn(scope, "output", stop, work)?);
            }
            let (finished, jobs) = bounded(depth.min(16));
            stages.push(spawn(scope, "postprocessing", stop, || postprocess(post, jobs, queues))?);
            let inferred =
                guard("inference", stop, || infer::run(backend, frames, finished, heartbeat));
            stages.into_iter().map(join).fold(inferred, Result::and)
        })
    })
}

/// Runs the sources on their threads while `consume` takes their frames.
pub fn with_sources<T>(
    config: &Config,
    producers: Vec<Producer<'_>>,
    capacity: &Capacity,
    stop: &Stop,
    consume: impl FnOnce(Receiver<Staged>) -> Result<T>,
) -> Result<T> {
    // Jobs that share a GPU tend to end together, so files may have a full batch ready for each.
    let share = (2 * capacity.jobs * capacity.batch).div_ceil(producers.len().max(1)).clamp(2, 48);
    thread::scope(|scope| {
        // Unbounded, so that a send never blocks and a dropped receiver frees the queued slots.
        let (staged, frames) = unbounded();
        let mut threads = Vec::new();
        let files = producers.iter().filter(|producer| producer.stored);
        let files: Vec<_> = files.map(|producer| producer.stats.clone()).collect();
        for (index, producer) in producers.into_iter().enumerate() {
            let slots = match (config.serial, producer.live) {
                (true, _) => 1,
                (false, true) if capacity.jobs > 2 => 4,
                (false, true) => 2,
                (false, false) => share,
            };
            let outlet = Outlet {
                index,
                pool: Pool::new(slots, capacity.allocator.clone()),
                frames: staged.clone(),
                stop: stop.clone(),
                stats: producer.stats.clone(),
                gpu: capacity.gpu.clone(),
            };
            let name = format!("source {}", producer.stats.name);
            threads.push(spawn(scope, &name, stop, move || {
                record_end(&outlet.stats, (producer.run)(&outlet));
                Ok(())
            })?);
        }
        drop(staged);
        if let Some(seconds) = config.duration {
            threads.push(spawn(scope, "timer", stop, move || {
                // Opening hardware decoders takes seconds, which could be all of the duration.
                while files.iter().any(|file| file.is_opening()) && !stop.wait(OPENING_TICK) {}
                stop.wait(Duration::from_secs_f64(seconds));
                stop.raise();
                Ok(())
            })?);
        }
        let result = guard("inference", stop, || consume(frames));
        stop.raise();
        threads
            .into_iter()
            .map(join)
            .fold(result, |result, ended| result.and_then(|value| ended.map(|()| value)))
    })
}

/// A failed source is reported at once, and the others go on.
fn record_end(stats: &SourceStats, result: Result<()>) {
    let mut status = stats.status();
    status.state = if result.is_ok() { SourceState::Ended } else { SourceState::Failed };
    if let Err(error) = result {
        status.error = Some(error.to_string());
        drop(status);
        log::error!("{error}");
    }
}

fn postprocess(
    post: &mut Post,
    jobs: Receiver<Done>,
    queues: Vec<Sender<Deliveries>>,
) -> Result<()> {
    // A sink that has failed reports that itself; the others still get every result.
    let send = |deliveries: Deliveries| {
        queues.iter().for_each(|queue| drop(queue.send(deliveries.clone())))
    };
    for done in jobs {
        send(post.process(done)?);
    }
    send(post.remainder());
    Ok(())
}

/// Finishes the sinks whatever becomes of `work`.
fn with_sinks(
    mut sinks: Vec<Box<dyn Sink>>,
    work: impl FnOnce(&mut [Box<dyn Sink>]) -> Result<()>,
) -> Result<()> {
    let worked = work(&mut sinks);
    sinks.into_iter().map(Sink::finish).fold(worked, Result::and)
}

fn drain(queued: Receiver<Deliveries>, sinks: &mut [Box<dyn Sink>]) -> Result<()> {
    feed_sinks(queued, sinks, |deliveries, sinks| {
        deliveries.map_or(Ok(()), |all| write(&all, sinks))
    })
}

/// Takes one frame through every stage before its source may stage the next.
fn run_serially(
    backend: &mut dyn Backend,
    frames: Receiver<Staged>,
    post: &mut Post,
    sinks: &mut [Box<dyn Sink>],
    heartbeat: &Heartbeat,
) -> Result<()> {
    feed_sinks(frames, sinks, |frame, sinks| {
        heartbeat.beat();
        let Some(mut frame) = frame else { return Ok(()) };
        let _slot = frame.slot.detain();
        write(&post.process(run_job(backend, vec![frame])?)?, sinks)
    })
}

/// Calls `handle` with each item until the channel closes, and with none when the sinks' tick is
/// due first.
fn feed_sinks<T>(
    items: Receiver<T>,
    sinks: &mut [Box<dyn Sink>],
    mut handle: impl FnMut(Option<T>, &mut [Box<dyn Sink>]) -> Result<()>,
) -> Result<()> {
    let mut next_tick = Instant::now() + SINK_TICK;
    loop {
        match items.recv_deadline(next_tick) {
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
            item => handle(item.ok(), sinks)?,
        }
        if Instant::now() >= next_tick {
            sinks.iter_mut().try_for_each(|sink| sink.tick())?;
            next_tick = Instant::now() + SINK_TICK;
        }
    }
}

fn write(deliveries: &Deliveries, sinks: &mut [Box<dyn Sink>]) -> Result<()> {
    deliveries
        .iter()
        .try_for_each(|delivery| sinks.iter_mut().try_for_each(|sink| sink.write(delivery)))
}

type Stage<'scope> = ScopedJoinHandle<'scope, Result<()>>;

fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    stop: &'scope Stop,
    work: impl FnOnce() -> Result<()> + Send + 'scope,
) -> Result<Stage<'scope>> {
    let name = name.escape_debug().to_string();
    thread::Builder::new()
        .name(name.clone())
        .spawn_scoped(scope, move || guard(&name, stop, work))
        .context("cannot start a thread")
        .inspect_err(|_| stop.raise())
}

fn join(stage: Stage<'_>) -> Result<()> {
    stage.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Turns a panic into an error, and stops the run on either.
fn guard<T>(stage: &str, stop: &Stop, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic_text(panic.as_ref()).unwrap_or("no message");
        Err(Error::failure(format!("{stage} panicked: {text}")))
    });
    result.inspect_err(|_| stop.raise())
}
