//! All that a run does for one source, as a state machine with no threads: frames and answers go
//! in, requests and messages come out.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::objects::{Described, ObjectQueue, with_appearances};
use super::pictures::{HeldPicture, Pictures};
use super::round::{QuestionId, Round};
use crate::analytics::{Analysis, AnalysisPlan, Occupants};
use crate::backend::Request;
use crate::base::error::{Context, Error, Result, Scope};
use crate::base::geometry::Size;
use crate::base::pool::Slot;
use crate::base::report::{Counts, FORMAT_VERSION, FrameReport, rounded};
use crate::config::SourceSettings;
use crate::frame::layout::Layout;
use crate::frame::{Frame, FrameMeta, Packet, Staged};
use crate::model::reduce::ModelOutputs;
use crate::model::{Chain, NON_FINITE_LIMIT};
use crate::sink::{Delivery, Message, SourceInfo};
use crate::telemetry::DropReason;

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
    chain: Arc<Chain>,
    /// What the source has said and is not yet dealt with, in its order.
    inbox: VecDeque<SourceEvent>,
    /// How many entries have left the inbox. An entry's place in this count tags its requests.
    dealt_with: u64,
    analysis: Analysis,
    /// With models on objects, the frames that are tracked and wait for those.
    objects: Option<ObjectQueue<Attachments>>,
    pub pictures: Pictures,
    /// The last result, with nothing found in it.
    last: Option<FrameReport>,
    busy: Option<[Instant; 2]>,
    has_warned_of_drops: bool,
    /// What ended the source. From then on, frames and answers are thrown away.
    failure: Option<Error>,
    /// No frame follows those in the inbox, and the sinks are yet to hear so.
    is_ending: bool,
}

enum SourceEvent {
    Frame(Box<PendingFrame>),
    /// The source's settings do not suit its frames.
    Fault(Error),
    Lost,
}

/// A frame whose requests are out.
struct PendingFrame {
    meta: FrameMeta,
    layout: Layout,
    round: Round,
    attachments: Attachments,
}

/// What stays with a frame's report until that is delivered.
#[derive(Default)]
struct Attachments {
    /// Kept only if a sink or an alert may want it.
    picture: Option<HeldPicture>,
    /// Kept only for the models on objects.
    frame: Option<Frame>,
    /// Held for as long as any model may need the frame.
    slot: Option<Slot>,
    /// A lost camera's report has no time of its own.
    decoded: Option<Instant>,
    /// As they were once it was tracked. Later frames may be tracked before it is delivered.
    occupants: Occupants,
}

impl Stage {
    pub fn with_plan(source: Arc<SourceInfo>, plan: AnalysisPlan, chain: Arc<Chain>) -> Self {
        let plan = plan.for_source(source.images);
        Self {
            objects: (chain.depth() > 0).then(|| ObjectQueue::new(chain.clone(), &source, &plan)),
            pictures: Pictures::new(source.clone(), &plan),
            analysis: Analysis::new(plan, source.images),
            source,
            chain,
            inbox: VecDeque::new(),
            dealt_with: 0,
            last: None,
            busy: None,
            has_warned_of_drops: false,
            failure: None,
            is_ending: false,
        }
    }

    /// Goes on from the totals of an earlier run.
    pub fn start_from(&mut self, earlier: &Counts) {
        self.analysis.tally.start_from(earlier);
        self.source.stats.status().counts = self.analysis.tally.counts.clone();
    }

    /// Follows the areas, lines and alerts of `plan`. New lines and zones go on from `earlier`.
    pub fn replan(&mut self, plan: AnalysisPlan, mut earlier: Counts) {
        earlier.retain(|name, _| !self.analysis.tally.counts.contains_key(name));
        self.analysis.replan(plan.for_source(self.source.images));
        self.start_from(&earlier);
    }

    /// Gives up every frame that it holds or is yet to get, and says why the source has failed.
    pub fn fail(&mut self, error: Error) {
        log::error!("{error}");
        self.source.stats.fail(&error);
        self.failure = Some(error);
        (self.inbox, self.objects) = Default::default();
    }

    /// Keeps a compressed frame, if an alert has a clip.
    pub fn keep_packet(&self, packet: Packet) {
        if self.analysis.plan.has_clips() && self.failure.is_none() {
            self.source.packets.push(packet);
        }
    }

    /// Takes a frame, and says what the models must look at. If that is nothing, no answer will
    /// come to prompt [`Self::advance`].
    pub fn accept(&mut self, Staged { meta, frame, slot }: Staged) -> Vec<Request<QuestionId>> {
        if self.failure.is_some() {
            return Vec::new();
        }
        let asked = (!meta.skipped).then(|| Chain::ask_frame(frame.size(), &self.source.settings));
        let round = match asked.transpose() {
            Ok(questions) => Round::new(0, questions.unwrap_or_default()),
            Err(error) => {
                self.inbox.push_back(SourceEvent::Fault(error.ending(Scope::Source)));
                return Vec::new();
            }
        };
        let entry = self.dealt_with + self.inbox.len() as u64;
        let requests =
            round.requests(&frame, |index| QuestionId { depth: 0, entry, index }).collect();
        let picture = self.pictures.hold(&frame, meta.skipped, &self.analysis.plan);
        let (layout, frame) = (*frame.layout(), self.objects.as_ref().map(|_| frame));
        let (slot, decoded) = (Some(slot), Some(meta.decoded));
        let attachments = Attachments { picture, frame, slot, decoded, ..Attachments::default() };
        let pending = PendingFrame { meta, layout, round, attachments };
        self.inbox.push_back(SourceEvent::Frame(pending.into()));
        requests
    }

    /// The camera was lost after the frames so far.
    pub fn lose(&mut self) {
        self.inbox.extend(self.failure.is_none().then_some(SourceEvent::Lost));
    }

    /// No frame follows.
    pub fn end(&mut self) {
        self.is_ending = true;
    }

    /// Takes the answer to a request. Answers may come in any order.
    pub fn answer(&mut self, id: QuestionId, outputs: Vec<ModelOutputs>) {
        if self.failure.is_some() {
            return;
        }
        if let Some(objects) = self.objects.as_mut().filter(|_| id.depth > 0) {
            objects.answer(id, outputs);
        } else if let SourceEvent::Frame(pending) =
            &mut self.inbox[(id.entry - self.dealt_with) as usize]
        {
            pending.round.answer(id.index, outputs);
        }
    }

    /// The source's, with every `[[ignore]]` that holds for it now.
    pub fn settings(&self) -> SourceSettings {
        let ignores = self.analysis.plan.filter.ignores.clone();
        SourceSettings { ignores, ..self.source.settings.clone() }
    }

    /// The frame that a request is about, if it is the frame's first.
    pub fn meta(&self, id: QuestionId) -> Option<&FrameMeta> {
        let entry = ((id.depth, id.index) == (0, 0)).then(|| id.entry - self.dealt_with)?;
        match self.inbox.get(entry as usize)? {
            SourceEvent::Frame(pending) => Some(&pending.meta),
            _ => None,
        }
    }

    /// Makes every result and request that can be made now, and says whether the source's last
    /// result was among them.
    pub fn advance(
        &mut self,
        batch: &mut Batch,
        requests: &mut Vec<Request<QuestionId>>,
    ) -> Result<bool> {
        let is_ready = |entry: &SourceEvent| match entry {
            SourceEvent::Frame(pending) => pending.round.is_answered(),
            _ => true,
        };
        while self.inbox.front().is_some_and(is_ready) {
            self.dealt_with += 1;
            match self.inbox.pop_front() {
                Some(SourceEvent::Frame(pending)) => self.interpret(*pending, batch)?,
                Some(SourceEvent::Fault(error)) => return Err(error).context(self.source.name()),
                _ => self.empty_zones(batch),
            }
        }
        let is_ending = self.is_ending && self.inbox.is_empty();
        self.objects.as_mut().map(|objects| objects.advance(requests)).transpose()?;
        while let Some(described) = self.objects.as_mut().and_then(ObjectQueue::pop) {
            self.deliver(described, batch);
        }
        let is_over = is_ending && self.objects.as_ref().is_none_or(ObjectQueue::is_empty);
        if is_over {
            self.close(batch);
            self.is_ending = false;
        }
        Ok(is_over)
    }

    fn interpret(&mut self, pending: PendingFrame, batch: &mut Batch) -> Result<()> {
        let PendingFrame { meta, layout, round, mut attachments } = pending;
        let Attachments { frame, slot, .. } = &mut attachments;
        batch.slots.extend(slot.take_if(|_| frame.is_none()));
        let mut report = blank_report(&self.source.stats.name, &meta, layout.upright());
        let Round { questions, answers, .. } = &round;
        let read = (!meta.skipped)
            .then(|| self.chain.read_frame(&layout, questions, answers, &mut report));
        let subject = || format!("{}, frame at {} ms", report.source, report.pts_ms);
        match read.transpose().with_context(subject) {
            Err(error) if error.scope() == Scope::Frame => return self.pass_over(error),
            read => read?,
        };
        if meta.recording.is_some_and(|recording| !recording.place(&mut report)) {
            self.source.stats.count_read_ahead(1);
        } else {
            self.last = Some(report.without_findings());
            self.track(report, attachments, batch);
        }
        Ok(())
    }

    /// NaN costs its frame. It costs the run only if the model gives nothing else.
    fn pass_over(&mut self, error: Error) -> Result<()> {
        let stats = &self.source.stats;
        if stats.status().non_finite.is_none() {
            log::warn!("{error}. Such frames are dropped");
        }
        let first = stats.status().non_finite.get_or_insert(Error::failure(error)).clone();
        let is_broken = stats.dropped(DropReason::Invalid) >= NON_FINITE_LIMIT
            && !self.chain.on_frames().has_decoded();
        if is_broken {
            return Err(first);
        }
        stats.count_drops(DropReason::Invalid, 1);
        Ok(())
    }

    /// Whoever was in a lost camera's zones leaves them, as of its last frame.
    fn empty_zones(&mut self, batch: &mut Batch) {
        let Some(last) = self.last.clone() else { return };
        self.track(FrameReport { lost: true, ..last }, Attachments::default(), batch);
    }

    fn track(&mut self, mut report: FrameReport, mut rest: Attachments, batch: &mut Batch) {
        rest.occupants = self.analysis.track(&mut report);
        match &mut self.objects {
            Some(objects) => objects.push(report, rest.frame.take(), rest),
            None => self.deliver(Described { report, appearances: Vec::new(), rest }, batch),
        }
    }

    fn deliver(&mut self, described: Described<Attachments>, batch: &mut Batch) {
        let Described { mut report, appearances, rest } = described;
        let Attachments { picture, slot, decoded, occupants, .. } = rest;
        batch.slots.extend(slot);
        let AnalysisPlan { reid_seconds, writes_vectors, .. } = self.analysis.plan;
        let before = self.analysis.tally.counts.clone();
        let conclude = |report: &mut FrameReport| self.analysis.conclude(report, occupants);
        match reid_seconds {
            Some(_) => with_appearances(&mut report, appearances, writes_vectors, conclude),
            None => conclude(&mut report),
        }
        report.already_counted(&before).inspect(|before| self.analysis.tally.start_from(before));
        let counts = self.analysis.tally.counts.clone();
        if !Arc::ptr_eq(&counts, &before) {
            self.source.stats.status().counts = counts.clone();
        }
        let picture = self.pictures.finish(&mut report, picture, &self.analysis.plan);
        if report.is_lead_in() {
            return self.source.stats.count_read_ahead(1);
        } else if let Some(decoded) = decoded {
            self.count(&mut report, decoded);
        } else if report.events.is_empty() {
            return;
        }
        let delivery = Delivery { frame: picture, ..Delivery::of(&self.source, report, counts) };
        batch.messages.push(Message::Result(Arc::new(delivery)));
    }

    fn count(&mut self, report: &mut FrameReport, decoded: Instant) {
        let now = Instant::now();
        self.busy = Some([self.busy.map_or(decoded, |[first, _]| first.min(decoded)), now]);
        report.latency_ms = rounded((now - decoded).as_secs_f64() * 1e3, 2);
        if report.is_inferred() {
            self.source.stats.count_result(now - decoded);
            self.warn_of_drops(SETTLED_FRAMES);
        } else {
            self.source.stats.skipped.fetch_add(1, Relaxed);
        }
    }

    fn close(&mut self, batch: &mut Batch) {
        if let Some(report) = self.analysis.last_word() {
            let (appearances, rest) = Default::default();
            self.deliver(Described { report, appearances, rest }, batch);
        }
        self.warn_of_drops(10);
        self.analysis.warn_of_left_out();
        // The source's own threads may have set another state since.
        self.failure.iter().for_each(|error| self.source.stats.fail(error));
        batch.messages.push(Message::Ended(self.source.id));
        self.publish();
    }

    /// Leaves what the summary needs in the source's counters.
    fn publish(&self) {
        let mut status = self.source.stats.status();
        (status.found, status.busy) = (self.analysis.counter.found.clone(), self.busy);
    }

    fn warn_of_drops(&mut self, fewest_frames: u64) {
        let stats = &self.source.stats;
        let late = stats.dropped(DropReason::Late);
        let wanted = stats.decoded.load(Relaxed).saturating_sub(stats.skipped.load(Relaxed));
        if late * 10 > wanted && wanted >= fewest_frames && !self.has_warned_of_drops {
            self.has_warned_of_drops = true;
            log::warn!(
                "{}: {}% of its frames are dropped, as the model or an output cannot keep up; use a \
                 smaller model or --imgsz, fewer cameras, or a lower frame rate on the camera \
                 (`framepipe bench` names the limit)",
                stats.name,
                late * 100 / wanted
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
        inferred: meta.skipped.then_some(false),
        width: size.width,
        height: size.height,
        ..FrameReport::default()
    }
}
