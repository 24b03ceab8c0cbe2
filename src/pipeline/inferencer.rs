//! Inference on the program's own frames: start one, ask whether it is done, or wait for it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::blank_report;
use crate::backend::launch::{self, Launched};
use crate::backend::{Answer, Backend, BackendOptions, Crop, Executor, Request};
use crate::base::error::{Error, Result};
use crate::base::geometry::Region;
use crate::base::pool::Pool;
use crate::base::report::{FrameReport, rounded};
use crate::config::Config;
use crate::frame::layout::Layout;
use crate::frame::{FrameMeta, GpuContext, Image};
use crate::model::{Decoding, Interpreter, ModelSpec};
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
    executor: Executor<Started>,
    interpreter: Interpreter,
    pool: Pool,
    gpu: Option<GpuContext>,
    roi: Option<[f64; 4]>,
    started: u64,
    /// By number, each ticket and its result, once there is one.
    tickets: HashMap<u64, (Weak<u64>, Option<Result<FrameReport>>)>,
}

/// What it takes to make a report of an answer.
struct Started {
    meta: FrameMeta,
    layout: Layout,
    region: Region,
}

impl Inferencer {
    /// Loads the models, which the first time can mean a download and an engine build.
    pub fn new(config: &Config) -> Result<Self> {
        let Launched { backend, specs } =
            launch::open_checked(config, BackendOptions::default(), None, &Heartbeat::default())?;
        Ok(Self::on(backend, &specs, config))
    }

    pub(crate) fn on(backend: Box<dyn Backend>, specs: &[ModelSpec], config: &Config) -> Self {
        let capacity = backend.capacity();
        Self {
            executor: Executor::new([backend]),
            interpreter: Interpreter::new(specs),
            // The back end's room is the bound here, so a slot is held only during the copy.
            pool: Pool::new(1, capacity.allocator),
            gpu: capacity.gpu,
            roi: config.roi,
            started: 0,
            tickets: HashMap::new(),
        }
    }

    /// Copies `image`, queues it and returns. It waits only while the back end is full, which takes
    /// two or more unfinished inferences.
    pub fn start(&mut self, image: Image<'_>) -> Result<Ticket> {
        let meta =
            FrameMeta { pts_ms: image.pts_ms().unwrap_or(0.0), ..FrameMeta::new(self.started) };
        let lease = self.pool.try_take().ok_or_else(|| Error::failure("no slot is free"))?;
        let crop = Crop::of(image.copy(lease, self.gpu.clone())?.0, self.roi);
        let ticket = Ticket(Arc::new(self.started));
        self.tickets.insert(self.started, (Arc::downgrade(&ticket.0), None));
        self.started += 1;
        let tag = Started { meta, layout: *crop.frame.layout(), region: crop.region };
        self.executor.push(Request { crop, model: 0, tag });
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
        for Answer { tag: Started { meta, layout, region }, outputs } in job.answers {
            let Some((_, result)) = self.tickets.get_mut(&meta.frame) else { continue };
            let mut report = blank_report(&SOURCE_NAME.into(), &meta, layout.upright());
            let filled = outputs
                .and_then(|outputs| self.interpreter.fill(&layout, region, &outputs, &mut report))
                .and_then(Decoding::into_result);
            report.latency_ms = rounded(meta.decoded.elapsed().as_secs_f64() * 1e3, 2);
            *result = Some(filled.map(|()| report));
        }
        true
    }
}
