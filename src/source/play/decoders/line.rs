//! The pool's threads, which take the runs in order and give their frames back in order.

use std::iter::Flatten;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;

use crossbeam_channel::{IntoIter, Receiver, Sender, bounded, select, unbounded};

use super::budget::{Budget, Position};
use super::entries::Entries;
use super::run::{Output, Run, Stream};
use super::worker::{Outlet, Worker};
use crate::backend::cuda::open_gpu;
use crate::base::error::Result;
use crate::base::plugins::media_type;
use crate::base::sync::{catch_panic, join, lock, spawn};
use crate::source::SourceContext;
use crate::source::bus::{BusEvent, permanent};
use crate::source::decode::decoder::ChosenDecoder;
use crate::source::decode::jetson;
use crate::source::plan::{Pacing, SourcePlan, Splitting};

/// What the frames that wait may take for each decoder in host memory: 40 of 1080p.
const HOST_BYTES: usize = 128 << 20;
/// Those of all sources may take one part in this many of a GPU's free memory.
const GPU_PARTS: usize = 8;
/// Fewer cores than this make no software decoder of their own.
const CORES_PER_DECODER: usize = 2;

pub struct Line {
    pub plan: SourcePlan,
    pub context: SourceContext,
    /// Each recording's runs, until the threads take them over.
    recordings: Mutex<Option<Receiver<Receiver<Run>>>>,
    pub budget: OnceLock<Arc<Budget>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

/// What the workers take their runs from.
struct Queue {
    runs: Flatten<IntoIter<Receiver<Run>>>,
    /// Where the last run started, and its length.
    last: Option<(Position, Arc<AtomicU64>)>,
    started: Sender<StartedRun>,
}

struct StartedRun {
    stream: Arc<Stream>,
    start: Position,
    outputs: Receiver<Output>,
    _pending: Sender<()>,
}

impl Line {
    pub fn new(plan: &SourcePlan, context: &SourceContext, runs: Receiver<Receiver<Run>>) -> Self {
        let (plan, context, recordings) = (plan.clone(), context.clone(), Mutex::new(Some(runs)));
        Self { plan, context, recordings, budget: OnceLock::new(), threads: Mutex::default() }
    }

    /// How many decoders a recording is worth.
    pub fn decoders(&self, is_hardware: bool, is_jpeg: bool) -> usize {
        let SourcePlan { split: Splitting { decoders, insisted, .. }, threads, .. } = self.plan;
        let gpu = self.context.gpu.as_ref();
        let has_card = gpu.is_some_and(|gpu| !gpu.integrated);
        // Where the models run on the CPU, they are the limit, unless they see few of the frames.
        let is_limit = has_card || gpu.is_none() && self.context.consumer.settings().skips_frames();
        match () {
            _ if self.plan.delivery != Pacing::Every || self.plan.serial => 1,
            _ if insisted || is_hardware && has_card => decoders,
            // Its decoder has one thread.
            _ if is_jpeg && !is_hardware => threads,
            _ if is_limit => decoders.min(threads / CORES_PER_DECODER),
            _ => 1,
        }
        .max(1)
    }

    /// Starts the threads, unless they run.
    fn start(&self, decoders: usize) -> Result<()> {
        let mut threads = lock(&self.threads);
        let Some(recordings) = lock(&self.recordings).take() else { return Ok(()) };
        let budget = self.budget.get_or_init(|| Arc::new(self.plan_budget(decoders)));
        // Runs differ in length, so a decoder may have to go on before its last run's turn has come.
        let (started, in_order) = bounded(decoders + decoders / 2);
        let queue = Queue { runs: recordings.into_iter().flatten(), last: None, started };
        let (queue, index, spent) =
            (Arc::new(Mutex::new(queue)), self.context.index, budget.clone());
        threads.push(spawn(&format!("frames-{index}"), move || hand_back(&in_order, &spent))?);
        for _ in 0..decoders {
            let threads_each = (2 * self.plan.threads).div_ceil(decoders);
            let mut worker = Worker::new(&self.context, threads_each, budget.clone());
            let queue = queue.clone();
            let next = move || lock(&queue).next();
            let work = move || std::iter::from_fn(next).for_each(|it| worker.decode(&it.0, it.1));
            threads.push(spawn(&format!("decoder-{index}"), work)?);
        }
        Ok(())
    }

    fn plan_budget(&self, decoders: usize) -> Budget {
        let Splitting { sources, budget, .. } = self.plan.split;
        let on_host = budget.unwrap_or(HOST_BYTES * decoders);
        let gpu = self.context.gpu.as_ref().filter(|gpu| gpu.handle != 0 && !gpu.integrated);
        let free = gpu.and_then(|gpu| open_gpu(gpu.device as u32).ok()?.free_bytes().ok());
        Budget::new(on_host, budget.or(free.map(|it| it / GPU_PARTS / sources)).unwrap_or(on_host))
    }

    pub fn join(&self) {
        std::mem::take(&mut *lock(&self.threads)).into_iter().for_each(join);
        let most = self.budget.get().map(|budget| budget.most_held() >> 20);
        most.inspect(|mib| log::debug!("{}: up to {mib} MiB of frames waited", self.plan.subject));
    }
}

impl Queue {
    /// Waits for the next run, and for room among those that are not yet handed back.
    fn next(&mut self) -> Option<(Run, Outlet)> {
        let (run, (outlet, outputs)) = (self.runs.next()?, unbounded());
        let start = self.last.take().map_or(Position::default(), |(last, length)| Position {
            run: last.run + 1,
            frame: last.frame + length.load(Relaxed),
        });
        self.last = Some((start, run.length.clone()));
        let (stream, _pending) = (run.stream.clone(), run.pending.clone());
        self.started.send(StartedRun { stream, start, outputs, _pending }).ok()?;
        Some((run, Outlet::new(outlet, start)))
    }
}

fn hand_back(runs: &Receiver<StartedRun>, budget: &Budget) {
    for StartedRun { stream, start: mut next, outputs, _pending } in runs {
        budget.advance(next, 0);
        for output in outputs {
            let bytes = if let Output::Frame(_, bytes) = output { Some(bytes) } else { None };
            let taken = catch_panic("a source", || {
                stream.take(output);
                Ok(())
            });
            if let Err(panic) = taken {
                stream.take(Output::Event(BusEvent::Failed(permanent(panic))));
            }
            if let Some(bytes) = bytes {
                next.frame += 1;
                budget.advance(next, bytes);
            }
        }
    }
}

/// A recording's place in line. No later one's runs start until it is closed or dropped.
pub struct Ticket {
    line: Arc<Line>,
    runs: Mutex<Option<Sender<Run>>>,
    /// No recording follows it.
    pub is_only: bool,
}

impl Ticket {
    pub(super) fn new(line: Arc<Line>, runs: Sender<Run>, is_only: bool) -> Self {
        Self { line, runs: Mutex::new(Some(runs)), is_only }
    }

    /// Whether the pool takes the stream with `caps` from the decoder that was `chosen` for it.
    pub(super) fn admits(&self, chosen: &ChosenDecoder, caps: &gst::CapsRef) -> Result<bool> {
        let codec = media_type(caps);
        let decoders = self.line.decoders(chosen.is_hardware, codec == "image/jpeg");
        // A video that cannot be cut is one run, beside those of other recordings.
        let gains = Entries::knows(codec) || !self.is_only && codec.starts_with("video/");
        if decoders < 2 || !gains || chosen.name == jetson::DECODER || !self.is_open() {
            return Ok(false);
        }
        self.line.start(decoders).map(|()| true)
    }

    pub(super) fn is_open(&self) -> bool {
        lock(&self.runs).is_some()
    }

    /// Waits until the run before it has a worker.
    pub(super) fn send(&self, run: Run) -> Option<()> {
        let (runs, cancel) = (lock(&self.runs).clone()?, run.stream.cancel.clone());
        select! {
            send(runs, run) -> sent => sent.ok(),
            recv(cancel.channel()) -> _ => None,
        }
    }

    /// Whatever is left of the recording goes to its own decoder.
    pub fn close(&self) {
        lock(&self.runs).take();
    }
}
