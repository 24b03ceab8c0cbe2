//! All that a run does for one source, as a state machine with no threads: frames and answers go
//! in, requests and messages come out.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::reorder::Reorder;
use crate::analytics::{FoundCounter, Scene};
use crate::backend::{Crop, Request};
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::{Region, Size};
use crate::base::pool::Slot;
use crate::base::report::{Counts, FORMAT_VERSION, FrameReport, rounded};
use crate::config::Config;
use crate::frame::layout::Layout;
use crate::frame::{Frame, FrameMeta, Staged};
use crate::model::reduce::ModelOutputs;
use crate::model::{Decoding, Interpreter};
use crate::sink::{Delivery, Message, SourceInfo};
use crate::telemetry::DropReason;

/// A model that has given only NaN for this many of a source's frames is broken. A video's black
/// opening is shorter.
const NON_FINITE_FRAMES: u64 = 300;
/// A camera's drops are judged once it has given this many frames, and when it ends.
const SETTLED_FRAMES: u64 = 100;

/// What stages have to pass on.
#[derive(Default)]
pub struct Batch {
    pub messages: Vec<Message>,
    /// Those of the frames that are done. Their sources get them back when they are dropped.
    pub slots: Vec<Slot>,
}

pub struct Stage {
    source: Arc<SourceInfo>,
    interpreter: Arc<Interpreter>,
    /// What the source has said and is not yet dealt with, in its order.
    inbox: VecDeque<SourceEvent>,
    /// How many entries have left the inbox. An entry's place in this count tags its requests.
    dealt_with: u64,
    reorder: Reorder<FinishedFrame>,
    scene: Option<Scene>,
    counts: Arc<Counts>,
    found: FoundCounter,
    /// The last result, with nothing found in it.
    last: Option<FrameReport>,
    busy: Option<[Instant; 2]>,
    /// Why the first frame that gave NaN has no result.
    non_finite: Option<Error>,
    has_warned_of_drops: bool,
}

enum SourceEvent {
    Frame(Box<PendingFrame>),
    Lost,
    End,
}

/// A frame whose request is out.
struct PendingFrame {
    meta: FrameMeta,
    layout: Layout,
    region: Region,
    /// Kept only if a sink wants to see it.
    frame: Option<Frame>,
    outputs: Option<Vec<ModelOutputs>>,
    slot: Slot,
}

/// A frame that the models are through with.
struct FinishedFrame {
    report: Option<FrameReport>,
    frame: Option<Frame>,
    decoded: Instant,
}

impl Stage {
    pub fn new(source: Arc<SourceInfo>, config: &Config, interpreter: Arc<Interpreter>) -> Self {
        let scene = config.is_tracking().then(|| Scene::new(config, source.name()));
        let counts = scene.as_ref().map(|scene| scene.counts().clone()).unwrap_or_default();
        source.stats.status().counts = counts.clone();
        Self {
            found: FoundCounter::new(scene.is_some(), source.images),
            source,
            interpreter,
            inbox: VecDeque::new(),
            dealt_with: 0,
            reorder: Reorder::default(),
            scene,
            counts,
            last: None,
            busy: None,
            non_finite: None,
            has_warned_of_drops: false,
        }
    }

    /// Takes a frame, and says what the models must look at.
    pub fn accept(&mut self, Staged { meta, frame, slot }: Staged) -> Request<u64> {
        let (tag, crop) =
            (self.dealt_with + self.inbox.len() as u64, Crop::of(frame, self.source.settings.roi));
        let frame =
            self.source.stats.take_picture_request().then(|| crop.frame.keepable().ok()).flatten();
        let (layout, region) = (*crop.frame.layout(), crop.region);
        let pending = PendingFrame { meta, layout, region, frame, outputs: None, slot };
        self.inbox.push_back(SourceEvent::Frame(pending.into()));
        Request { crop, model: 0, tag }
    }

    /// The camera was lost after the frames so far.
    pub fn lose(&mut self) {
        self.inbox.push_back(SourceEvent::Lost);
    }

    /// No frame follows.
    pub fn end(&mut self) {
        self.inbox.push_back(SourceEvent::End);
    }

    /// Takes the answer to the request `tag`. Answers may come in any order.
    pub fn answer(&mut self, tag: u64, outputs: Vec<ModelOutputs>) {
        if let SourceEvent::Frame(pending) = &mut self.inbox[(tag - self.dealt_with) as usize] {
            pending.outputs = Some(outputs);
        }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.source.stats.name
    }

    /// The frame that the request `tag` is about.
    pub fn meta(&self, tag: u64) -> Option<&FrameMeta> {
        match self.inbox.get((tag - self.dealt_with) as usize)? {
            SourceEvent::Frame(pending) => Some(&pending.meta),
            _ => None,
        }
    }

    /// Makes every result that can be made now, and says whether that was the source's last.
    pub fn advance(&mut self, batch: &mut Batch) -> Result<bool> {
        let waits = |entry: &SourceEvent| matches!(entry, SourceEvent::Frame(frame) if frame.outputs.is_none());
        while self.inbox.front().is_some_and(|entry| !waits(entry)) {
            self.dealt_with += 1;
            match self.inbox.pop_front() {
                Some(SourceEvent::Frame(pending)) => self.interpret(*pending, batch)?,
                Some(SourceEvent::Lost) => self.empty_zones(batch),
                Some(SourceEvent::End) | None => {
                    self.close(batch);
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn interpret(&mut self, pending: PendingFrame, batch: &mut Batch) -> Result<()> {
        let PendingFrame { meta, layout, region, frame, outputs, slot } = pending;
        batch.slots.push(slot);
        let mut report = blank_report(&self.source.stats.name, &meta, layout.upright());
        let outputs = outputs.unwrap_or_default();
        let decoding = self.interpreter.fill(&layout, region, &outputs, &mut report);
        let subject = || format!("{}, frame at {} ms", report.source, report.pts_ms);
        let report = match decoding.with_context(subject)? {
            Decoding::Done => Some(report),
            Decoding::NonFinite(error) => {
                self.pass_over(Error::failure(format!("{}: {error}", subject())))?;
                None
            }
        };
        let outcome = FinishedFrame { report, frame, decoded: meta.decoded };
        match meta.part {
            Some(part) => self.reorder.push(part, outcome),
            None => {
                // A split file may have gone on with one decoder.
                self.release(batch);
                self.deliver(meta.frame, outcome, batch);
            }
        }
        self.release(batch);
        Ok(())
    }

    /// NaN costs its frame. It costs the run only if the model gives nothing else.
    fn pass_over(&mut self, error: Error) -> Result<()> {
        let stats = &self.source.stats;
        let first = self.non_finite.get_or_insert_with(|| {
            log::warn!("{error}. Such frames are dropped");
            stats.status().non_finite = Some(error.clone());
            error
        });
        if stats.dropped(DropReason::Invalid) >= NON_FINITE_FRAMES
            && !self.interpreter.has_decoded()
        {
            return Err(first.clone());
        }
        Ok(())
    }

    fn release(&mut self, batch: &mut Batch) {
        while let Some((number, outcome)) = self.reorder.pop() {
            self.deliver(number, outcome, batch);
        }
    }

    /// Tracks and counts the source's next frame.
    fn deliver(&mut self, number: u64, outcome: FinishedFrame, batch: &mut Batch) {
        let FinishedFrame { report, frame, decoded } = outcome;
        let Some(mut report) = report else {
            return self.source.stats.count_drops(DropReason::Invalid, 1);
        };
        report.frame = number;
        // The parts of a split file each mend their times without knowing of the others.
        report.pts_ms =
            self.last.as_ref().map_or(report.pts_ms, |last| last.pts_ms.max(report.pts_ms));
        self.last = Some(report.without_findings());
        self.track(&mut report);
        self.found.add(&report);

        let now = Instant::now();
        self.busy = Some([self.busy.map_or(decoded, |[first, _]| first.min(decoded)), now]);
        report.latency_ms = rounded((now - decoded).as_secs_f64() * 1e3, 2);
        self.source.stats.count_result(now - decoded);
        self.warn_of_drops(SETTLED_FRAMES);
        self.send(report, frame, batch);
    }

    fn track(&mut self, report: &mut FrameReport) {
        let Some(scene) = &mut self.scene else { return };
        scene.update(report);
        if !Arc::ptr_eq(scene.counts(), &self.counts) {
            self.counts = scene.counts().clone();
            self.source.stats.status().counts = self.counts.clone();
        }
    }

    /// Whoever was in a lost camera's zones leaves them, as of its last frame.
    fn empty_zones(&mut self, batch: &mut Batch) {
        let Some(last) = self.last.clone() else { return };
        let mut report = FrameReport { lost: true, ..last };
        self.track(&mut report);
        if !report.events.is_empty() {
            self.send(report, None, batch);
        }
    }

    fn send(&self, report: FrameReport, frame: Option<Frame>, batch: &mut Batch) {
        let delivery =
            Delivery { source: self.source.id, report, counts: self.counts.clone(), frame };
        batch.messages.push(Message::Result(Arc::new(delivery)));
    }

    fn close(&mut self, batch: &mut Batch) {
        // What still waits after this is from past the point where a split file stopped.
        self.release(batch);
        self.source.stats.count_read_ahead(self.reorder.waiting() as u64);
        self.warn_of_drops(10);
        batch.messages.push(Message::Ended(self.source.id));
        self.publish();
    }

    /// Leaves what the summary needs in the source's counters.
    fn publish(&self) {
        let mut status = self.source.stats.status();
        (status.found, status.busy) = (self.found.found.clone(), self.busy);
    }

    fn warn_of_drops(&mut self, fewest_frames: u64) {
        let stats = &self.source.stats;
        let (late, decoded) = (stats.dropped(DropReason::Late), stats.decoded.load(Relaxed));
        if late * 10 > decoded && decoded >= fewest_frames && !self.has_warned_of_drops {
            self.has_warned_of_drops = true;
            log::warn!(
                "{}: {}% of its frames are dropped, as the model or an output cannot keep up; use a \
                 smaller model or --imgsz, fewer cameras, or a lower frame rate on the camera \
                 (`framepipe bench` names the limit)",
                stats.name,
                late * 100 / decoded
            );
        }
    }
}

impl Drop for Stage {
    /// A run that fails has a summary too.
    fn drop(&mut self) {
        self.publish();
    }
}

/// A report that says which frame it is about, and nothing else yet.
pub fn blank_report(source: &Arc<str>, meta: &FrameMeta, size: Size) -> FrameReport {
    FrameReport {
        v: FORMAT_VERSION,
        source: source.clone(),
        frame: meta.frame,
        pts_ms: rounded(meta.pts_ms, 3),
        time: meta.time.map(|time| humantime::format_rfc3339_millis(time).to_string()),
        file: meta.file.clone(),
        epoch: meta.epoch,
        width: size.width,
        height: size.height,
        ..FrameReport::default()
    }
}
