//! Inference on the program's own frames: start one, ask whether it is done, or wait for it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crate::backend::{Backend, Extras, Inferred};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::frame::{FrameMeta, Staged};
use crate::geometry::Size;
use crate::launch::{self, Launched};
use crate::layout::Layout;
use crate::model::Interpreter;
use crate::pipeline::blank_report;
use crate::pool::Pool;
use crate::report::{FrameReport, rounded};
use crate::telemetry::Heartbeat;

const SOURCE_NAME: &str = "frames";

/// A picture in the program's memory.
#[derive(Debug, Clone, Copy)]
pub struct Image<'a> {
    layout: Layout,
    bytes: &'a [u8],
}

impl<'a> Image<'a> {
    /// Three bytes a pixel, red first, with `stride` bytes from one row to the next.
    pub fn rgb(size: Size, stride: usize, bytes: &'a [u8]) -> Result<Self> {
        let mut layout = Layout::rgb(size);
        if stride < layout.components[0].stride {
            return Err(Error::usage(format!(
                "a stride of {stride} bytes is less than a row of a {size} image"
            )));
        }
        layout.components.iter_mut().for_each(|component| component.stride = stride);
        layout.check(bytes.len()).map(|()| Self { layout, bytes })
    }

    /// Like [`Image::rgb`] with blue first, as OpenCV keeps pictures.
    pub fn bgr(size: Size, stride: usize, bytes: &'a [u8]) -> Result<Self> {
        let mut image = Self::rgb(size, stride, bytes)?;
        image.layout.components.reverse();
        Ok(image)
    }
}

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
    backend: Box<dyn Backend>,
    interpreter: Interpreter,
    pool: Pool,
    started: u64,
    running: VecDeque<Weak<u64>>,
    finished: HashMap<u64, (Weak<u64>, Result<FrameReport>)>,
}

impl Inferencer {
    /// Loads the models, which the first time can mean a download and an engine build.
    pub fn new(config: &Config) -> Result<Self> {
        let Launched { backend, specs } =
            launch::open_checked(config, Extras::default(), None, &Heartbeat::default())?;
        let capacity = backend.capacity();
        Ok(Self {
            backend,
            interpreter: Interpreter::new(&specs),
            pool: Pool::new(capacity.jobs + 1, capacity.allocator),
            started: 0,
            running: VecDeque::new(),
            finished: HashMap::new(),
        })
    }

    /// Copies `image`, queues it and returns. It waits only while the back end is full, which takes
    /// two or more unfinished inferences.
    pub fn start(&mut self, image: Image<'_>) -> Result<Ticket> {
        let meta = FrameMeta::loose(self.started, image.layout);
        let mut slot = loop {
            match self.pool.try_take().filter(|_| self.backend.room() > 0) {
                Some(slot) => break slot,
                None => self.collect(Duration::from_secs(1))?,
            };
        };
        slot.fill(&image.bytes[..image.layout.span()])?;
        self.backend.submit(vec![Staged { meta, device: None, slot }])?;
        let ticket = Ticket(Arc::new(self.started));
        self.running.push_back(Arc::downgrade(&ticket.0));
        self.started += 1;
        Ok(ticket)
    }

    /// Whether [`Inferencer::wait`] would return at once. It never blocks.
    pub fn is_done(&mut self, ticket: &Ticket) -> Result<bool> {
        while self.is_running(ticket) && self.collect(Duration::ZERO)? {}
        Ok(!self.is_running(ticket))
    }

    /// Hands over the result, whose `frame` counts the inferences started, or `None` if it is not
    /// ready within `timeout`. A result can be taken once.
    pub fn wait(&mut self, ticket: &Ticket, timeout: Duration) -> Result<Option<FrameReport>> {
        let start = Instant::now();
        while !self.is_done(ticket)? {
            let Some(left) = timeout.checked_sub(start.elapsed()) else { return Ok(None) };
            self.collect(left.min(Duration::from_secs(1)))?;
        }
        let ours = self.finished.get(&ticket.0).is_some_and(|(holder, _)| ticket.is(holder));
        match ours.then(|| self.finished.remove(&ticket.0)).flatten() {
            Some((_, report)) => report.map(Some),
            None => Err(Error::usage(
                "this ticket's result was taken already, or is another inferencer's",
            )),
        }
    }

    fn is_running(&self, ticket: &Ticket) -> bool {
        self.running.iter().any(|holder| ticket.is(holder))
    }

    /// Files the oldest inference's result, if it finishes within `wait`.
    fn collect(&mut self, wait: Duration) -> Result<bool> {
        let Some(done) = self.backend.poll(wait)? else { return Ok(false) };
        for Inferred { mut meta, outputs } in done.frames {
            let mut report = blank_report(&SOURCE_NAME.into(), &mut meta);
            let filled = self.interpreter.fill(&meta.layout, &outputs, &mut report);
            report.latency_ms = rounded(meta.decoded.elapsed().as_secs_f64() * 1e3, 2);
            let holder = self.running.pop_front().unwrap_or_default();
            self.finished.insert(meta.frame, (holder, filled.map(|()| report)));
        }
        self.finished.retain(|_, (holder, _)| holder.strong_count() > 0);
        Ok(true)
    }
}

impl Ticket {
    fn is(&self, holder: &Weak<u64>) -> bool {
        std::ptr::eq(holder.as_ptr(), Arc::as_ptr(&self.0))
    }
}
