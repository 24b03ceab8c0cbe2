//! Inference on the program's own frames: start one, ask whether it is done, or wait for it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::footage::read_footage;
use super::pass::Pass;
use super::stage::blank_report;
use crate::analytics::{AnalysisPlan, Filter};
use crate::backend::launch::{self, Launched};
use crate::backend::{Answer, BackendOptions, Executor};
use crate::base::error::{Error, Result};
use crate::base::pool::Pool;
use crate::base::report::{FrameReport, rounded};
use crate::config::{Config, SourceConfig, SourceSettings};
use crate::frame::{FrameMeta, GpuContext, Image};
use crate::model::Chain;
use crate::model::reduce::ModelOutputs;
use crate::telemetry::Heartbeat;

const SOURCE_NAME: &str = "frames";
/// The longest single wait for the back end.
const POLL: Duration = Duration::from_secs(1);

/// Names one started inference. Dropping it discards the result.
#[derive(Debug)]
pub struct Ticket(Arc<u64>);

/// The config's models on its back end, without sources, tracking or outputs.
///
/// ```no_run
/// use std::time::Duration;
/// use framepipe::{Config, Image, Inferencer, Size};
///
/// let mut inferencer = Inferencer::new(&Config::default())?;
/// let pixels = vec![0; 640 * 480 * 3];
/// let ticket = inferencer.start(Image::rgb(Size::new(640, 480), 640 * 3, &pixels)?)?;
/// // The pixels have been copied, so the next frame can be prepared now.
/// if let Some(report) = inferencer.wait(&ticket, Duration::from_secs(1))? {
///     println!("{:?}", report.detections);
/// }
/// # Ok::<(), framepipe::Error>(())
/// ```
pub struct Inferencer {
    /// A request bears its frame's number and its question's position.
    executor: Executor<(u64, usize)>,
    chain: Arc<Chain>,
    filter: Filter,
    settings: SourceSettings,
    pool: Pool,
    gpu: Option<GpuContext>,
    started: u64,
    /// By number, the frames that are under way, and when they started.
    running: HashMap<u64, (Pass, Instant)>,
    /// By number, each ticket and its result, once there is one.
    tickets: HashMap<u64, (Weak<u64>, Option<Result<FrameReport>>)>,
}

impl Inferencer {
    /// Loads the models, which the first time can mean a download and an engine build.
    pub fn new(config: &Config) -> Result<Self> {
        let config = &Config { reid: None, ..config.clone() };
        let launched = launch::open(
            config,
            read_footage,
            BackendOptions::default(),
            None,
            &Heartbeat::default(),
        )?;
        Ok(Self::on(launched, config))
    }

    pub(crate) fn on(launched: Launched, config: &Config) -> Self {
        let (capacity, settings) =
            (launched.capacity(), config.settings_of(&SourceConfig::default()));
        Self {
            executor: Executor::new(launched.backends),
            chain: launched.chain,
            filter: AnalysisPlan::new(config, SOURCE_NAME, &settings).filter,
            settings,
            // The back end's room is the bound here, so a slot is held only during the copy.
            pool: Pool::new(1, capacity.allocator),
            gpu: capacity.gpu,
            started: 0,
            running: HashMap::new(),
            tickets: HashMap::new(),
        }
    }

    /// Copies `image`, queues it and returns. It waits only while the back end is full, which takes
    /// two or more unfinished inferences, or the tiles of one.
    pub fn start(&mut self, image: Image<'_>) -> Result<Ticket> {
        let number = self.started;
        let meta = FrameMeta { pts_ms: image.pts_ms().unwrap_or(0.0), ..FrameMeta::new(number) };
        let lease = self.pool.try_take().ok_or_else(|| Error::failure("no slot is free"))?;
        let frame = image.copy(lease, self.gpu.clone())?.0;
        let report = blank_report(&SOURCE_NAME.into(), &meta, frame.size());
        let pass = Pass::new(frame, report, &self.settings)?;
        pass.requests(|index| (number, index)).for_each(|request| self.executor.push(request));
        self.running.insert(number, (pass, meta.decoded));
        let ticket = Ticket(Arc::new(number));
        self.tickets.insert(number, (Arc::downgrade(&ticket.0), None));
        self.started += 1;
        while !self.executor.submit() && self.executor.waiting() > 0 {
            self.collect(POLL);
        }
        Ok(ticket)
    }

    /// Whether [`Inferencer::wait`] would return at once. It never blocks.
    pub fn is_done(&mut self, ticket: &Ticket) -> Result<bool> {
        while self.is_running(ticket) && self.collect(Duration::ZERO) {}
        Ok(!self.is_running(ticket))
    }

    /// Hands over the result, whose `frame` counts the inferences started, or `None` if it is not
    /// ready within `timeout`. A result can be taken once. An inference that failed gives its
    /// error here, and the others go on.
    pub fn wait(&mut self, ticket: &Ticket, timeout: Duration) -> Result<Option<FrameReport>> {
        let start = Instant::now();
        while !self.is_done(ticket)? {
            let Some(left) = timeout.checked_sub(start.elapsed()) else { return Ok(None) };
            self.collect(left.min(POLL));
        }
        let ours = self.entry(ticket).is_some();
        match ours.then(|| self.tickets.remove(&ticket.0)).flatten() {
            Some((_, report)) => report.transpose(),
            None => Err(Error::usage(
                "this ticket's result was taken already, or is another inferencer's",
            )),
        }
    }

    fn entry(&self, ticket: &Ticket) -> Option<&Option<Result<FrameReport>>> {
        let (holder, result) = self.tickets.get(&ticket.0)?;
        std::ptr::eq(holder.as_ptr(), Arc::as_ptr(&ticket.0)).then_some(result)
    }

    fn is_running(&self, ticket: &Ticket) -> bool {
        self.entry(ticket).is_some_and(Option::is_none)
    }

    /// Files the oldest job's results, if it finishes within `wait`.
    fn collect(&mut self, wait: Duration) -> bool {
        let Some(job) = self.executor.poll(wait) else { return false };
        self.tickets.retain(|_, (holder, _)| holder.strong_count() > 0);
        for Answer { tag: (number, index), outputs } in job.answers {
            let Some(outcome) = self.take(number, index, outputs).transpose() else { continue };
            self.running.remove(&number);
            self.tickets.entry(number).and_modify(|(_, result)| *result = Some(outcome));
        }
        self.executor.submit();
        true
    }

    /// Takes one answer, and gives the frame's result if that was its last.
    fn take(
        &mut self,
        number: u64,
        index: usize,
        outputs: Result<Vec<ModelOutputs>>,
    ) -> Result<Option<FrameReport>> {
        let Some((pass, started)) = self.running.get_mut(&number) else { return Ok(None) };
        pass.round.answer(index, outputs?);
        if !pass.round.is_answered() {
            return Ok(None);
        }
        pass.advance(&self.chain, &self.filter)?;
        if !pass.round.is_answered() {
            pass.requests(|index| (number, index)).for_each(|request| self.executor.push(request));
            return Ok(None);
        }
        let latency_ms = rounded(started.elapsed().as_secs_f64() * 1e3, 2);
        Ok(Some(FrameReport { latency_ms, ..std::mem::take(&mut pass.report) }))
    }
}
