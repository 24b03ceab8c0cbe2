//! How many decoders a source gets, and each recording's place in line for them.

use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender, bounded, select, unbounded};

use super::budget::Budget;
use super::cut::RUN_FRAMES;
use super::entries::Entries;
use super::line::Line;
use super::run::Run;
use crate::backend::cuda::open_gpu;
use crate::base::error::Result;
use crate::base::plugins::media_type;
use crate::base::sync::{Stop, lock};
use crate::config::DecoderChoice;
use crate::source::SourceContext;
use crate::source::decode::decoder::ChosenDecoder;
use crate::source::decode::jetson;
use crate::source::plan::{Pacing, SourcePlan, Splitting};

/// What the frames that wait may take for each decoder in host memory: 40 of 1080p.
const HOST_BYTES: usize = 128 << 20;
/// Those of all sources may take one part in this many of a GPU's free memory.
const GPU_PARTS: usize = 8;
/// Fewer cores than this make no software decoder of their own.
const CORES_PER_DECODER: usize = 2;

/// Its threads start with the first recording that they suit, and end with it and its tickets.
pub struct DecoderPool {
    plan: SourcePlan,
    context: SourceContext,
    /// Each recording's runs. Dropped before the `line`, which then comes to its end.
    recordings: (Sender<Receiver<Run>>, Receiver<Receiver<Run>>),
    line: Mutex<Option<Line>>,
}

/// A recording's place in line. No later one's runs start until it is closed or dropped.
pub struct Ticket {
    runs: Mutex<Option<Sender<Run>>>,
    pool: Arc<DecoderPool>,
    /// Raised once the recordings before it have ended. A source's only one has none, and may be
    /// played again.
    pub turn: Option<Stop>,
}

impl DecoderPool {
    pub fn new(plan: &SourcePlan, context: &SourceContext) -> Arc<Self> {
        let (plan, context) = (plan.clone(), context.clone());
        Arc::new(Self { plan, context, recordings: unbounded(), line: Mutex::default() })
    }

    /// The next place in line.
    pub fn ticket(self: &Arc<Self>, turn: Option<Stop>) -> Arc<Ticket> {
        let (runs, dealt) = bounded(1);
        let _ = self.recordings.0.send(dealt);
        Arc::new(Ticket { runs: Mutex::new(Some(runs)), pool: self.clone(), turn })
    }

    /// How many short recordings must be open at once, so that no decoder waits for one.
    pub fn appetite(&self) -> usize {
        let is_hardware =
            self.context.gpu.is_some() && self.plan.decoder != DecoderChoice::Software;
        match self.decoders(is_hardware, false) {
            // A second hides the pause between two.
            ..2 => self.plan.split.decoders.clamp(1, 2),
            decoders => 2 * decoders,
        }
    }

    /// How many decoders a recording is worth.
    fn decoders(&self, is_hardware: bool, is_jpeg: bool) -> usize {
        let SourcePlan { split: Splitting { decoders, insisted, .. }, threads, .. } = self.plan;
        let gpu = self.context.gpu.as_ref();
        let has_card = gpu.is_some_and(|gpu| !gpu.integrated);
        // Where the models run on the CPU, they are the limit, unless they see few of the frames.
        let is_limit = has_card || gpu.is_none() && self.context.consumer.settings().skips_frames();
        match () {
            _ if self.plan.delivery != Pacing::Every || self.plan.serial => 1,
            _ if insisted => decoders,
            _ if self.plan.max_frames.is_some_and(|most| most <= 2 * RUN_FRAMES as u64) => 1,
            // Its decoders work on one picture each, and on the GPU in one batch.
            _ if is_jpeg => threads,
            _ if is_hardware && has_card => decoders,
            _ if is_limit => decoders.min(threads / CORES_PER_DECODER),
            _ => 1,
        }
    }

    fn start(&self, decoders: usize) -> Result<Line> {
        let Splitting { sources, budget, .. } = self.plan.split;
        let on_host = budget.unwrap_or(HOST_BYTES * decoders);
        let gpu = self.context.gpu.as_ref().filter(|gpu| !gpu.integrated);
        let free = gpu.and_then(|gpu| open_gpu(gpu.device as u32).ok()?.free_bytes().ok());
        let on_gpu = budget.or(free.map(|free| free / GPU_PARTS / sources)).unwrap_or(on_host);
        let (threads, budget) =
            ((2 * self.plan.threads).div_ceil(decoders), Budget::new(on_host, on_gpu));
        Line::start(self.recordings.1.clone(), &self.context, decoders, threads, budget)
    }

    /// The most bytes that have waited at once.
    #[cfg(test)]
    pub fn most_held(&self) -> usize {
        lock(&self.line).as_ref().map_or(0, |line| line.budget.most_held())
    }
}

impl Ticket {
    /// Whether the pool takes the stream with `caps` from the decoder that was `chosen` for it.
    pub(super) fn admits(&self, chosen: &ChosenDecoder, caps: &gst::CapsRef) -> Result<bool> {
        let codec = media_type(caps);
        let decoders = self.pool.decoders(chosen.is_hardware, codec == "image/jpeg");
        // A video that cannot be cut is one run, beside those of other recordings.
        let gains = Entries::knows(codec) || self.turn.is_some() && codec.starts_with("video/");
        let is_admitted = decoders > 1 && gains && chosen.name != jetson::DECODER && self.is_open();
        if let (true, line @ None) = (is_admitted, &mut *lock(&self.pool.line)) {
            *line = Some(self.pool.start(decoders)?);
        }
        Ok(is_admitted)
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
    pub(super) fn close(&self) {
        lock(&self.runs).take();
    }
}
