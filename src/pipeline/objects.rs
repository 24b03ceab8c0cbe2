//! A source's frames while the models on objects look at them. Every round of every frame is asked
//! and read in the frames' order, so the results do not depend on when answers come.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::round::{QuestionId, Round};
use crate::analytics::reid::Chooser;
use crate::analytics::{AnalysisPlan, Turn, Votes, carry_over};
use crate::backend::Request;
use crate::base::error::{Context, Result};
use crate::base::report::{Detection, FrameReport};
use crate::frame::Frame;
use crate::model::reduce::ModelOutputs;
use crate::model::{Chain, Question};
use crate::sink::SourceInfo;
use crate::telemetry::SourceStats;

/// `T` travels with each frame.
pub struct ObjectQueue<T> {
    chain: Arc<Chain>,
    stats: Arc<SourceStats>,
    /// With tracking, an object is described now and then, and not in every frame.
    votes: Option<Votes>,
    max_crops: usize,
    doubts: Option<Chooser>,
    /// Where frames are skipped, what the last of the others showed.
    last_inferred: Option<Vec<Detection>>,
    entries: VecDeque<QueuedFrame<T>>,
    /// How many entries have left.
    passed: u64,
}

struct QueuedFrame<T> {
    /// A skipped frame and a lost camera have nothing to look at.
    frame: Option<Frame>,
    round: Round,
    /// With tracking, the round's objects that are to be described, whether asked about or not.
    turns: Vec<Turn>,
    done: Described<T>,
}

/// A frame with what the models have said of its objects.
pub struct Described<T> {
    pub report: FrameReport,
    /// `reid`'s vectors, each with its object's position.
    pub appearances: Vec<(usize, Vec<f32>)>,
    pub rest: T,
}

impl<T> ObjectQueue<T> {
    pub fn new(chain: Arc<Chain>, source: &SourceInfo, plan: &AnalysisPlan) -> Self {
        Self {
            chain,
            stats: source.stats.clone(),
            last_inferred: plan.skips_frames.then(Vec::new),
            // Keyframes are too far apart for a track to be trusted with an answer.
            votes: (plan.is_tracking && !source.settings.keyframes)
                .then(|| Votes::new(plan.max_crops)),
            max_crops: plan.max_crops,
            doubts: plan.reid_seconds.is_some().then(Chooser::default),
            entries: VecDeque::new(),
            passed: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Takes the source's next report, once it is tracked.
    pub fn push(&mut self, report: FrameReport, frame: Option<Frame>, rest: T) {
        let done = Described { report, appearances: Vec::new(), rest };
        self.entries.push_back(QueuedFrame {
            frame,
            round: Round::default(),
            turns: Vec::new(),
            done,
        });
    }

    pub fn answer(&mut self, id: QuestionId, outputs: Vec<ModelOutputs>) {
        self.entries[(id.entry - self.passed) as usize].round.answer(id.index, outputs);
    }

    /// Takes each frame as far as its answers and the frame before it allow.
    pub fn advance(&mut self, requests: &mut Vec<Request<QuestionId>>) -> Result<()> {
        let mut entries = std::mem::take(&mut self.entries);
        let mut furthest = self.chain.depth() + 1;
        for (number, entry) in (self.passed..).zip(&mut entries) {
            while entry.round.is_answered() && entry.round.depth < furthest {
                let subject = entry.done.report.pts_ms;
                self.read(entry)
                    .with_context(|| format!("{}, frame at {subject} ms", self.stats.name))?;
                self.ask(entry);
                let id = |index| QuestionId { depth: entry.round.depth, entry: number, index };
                requests.extend(entry.frame.iter().flat_map(|it| entry.round.requests(it, id)));
            }
            furthest = entry.round.depth;
        }
        self.entries = entries;
        Ok(())
    }

    /// The oldest frame, if it has been through every round.
    pub fn pop(&mut self) -> Option<Described<T>> {
        self.entries.front().filter(|entry| entry.round.depth > self.chain.depth())?;
        self.passed += 1;
        let mut done = self.entries.pop_front()?.done;
        self.chain.hide_unsearched(&mut done.report);
        match &mut self.last_inferred {
            Some(last) if done.report.is_inferred() => last.clone_from(&done.report.detections),
            Some(last) => carry_over(last, &mut done.report),
            None => {}
        }
        self.votes.iter_mut().for_each(|votes| votes.forget(&done.report));
        Some(done)
    }

    fn read(
        &mut self,
        QueuedFrame { frame, round, turns, done }: &mut QueuedFrame<T>,
    ) -> Result<()> {
        let Round { questions, answers, .. } = round;
        let read = |frame: &Frame| {
            self.chain.read_objects(frame.layout(), questions, answers, &mut done.report)
        };
        let descriptions = frame.as_ref().map(read).transpose()?.unwrap_or_default();
        let mut tops = Vec::new();
        for (question, description) in questions.iter().zip(descriptions) {
            if self.chain.is_reid(question.group) {
                done.appearances.push((question.object, description.appearance));
            } else if self.chain.describes(question.group) {
                tops.push(description.tops);
            }
        }
        let Some(votes) = &mut self.votes else { return Ok(()) };
        self.chain.prompts().for_each(|(model, it)| votes.follow_prompts(model, it.version()));
        let mut tops = tops.into_iter();
        for turn in turns {
            let top = turn.is_asked.then(|| tops.next()).flatten().unwrap_or_default();
            let attributes = &mut done.report.detections[turn.object].attributes;
            self.chain.write_answers(turn.model, votes.count(turn, &top), attributes);
        }
        Ok(())
    }

    fn ask(&mut self, QueuedFrame { frame, round, turns, done }: &mut QueuedFrame<T>) {
        let (depth, report) = (round.depth + 1, &done.report);
        frame.take_if(|_| !report.is_inferred());
        let mut questions =
            frame.as_ref().map_or(Vec::new(), |_| self.chain.ask_objects(depth, report));
        if let Some(votes) = &mut self.votes {
            let describing =
                questions.extract_if(.., |question| self.chain.describes(question.group));
            let describing: Vec<Question> = describing.collect();
            let wanted = describing.iter().map(|question| (question.group, question.object));
            let (chosen, deferred) = votes.choose(report, wanted);
            self.stats.deferred_crops.fetch_add(deferred, Relaxed);
            let is_asked = |turn: &Option<Turn>| turn.is_some_and(|turn| turn.is_asked);
            let asked = describing.iter().zip(&chosen).filter(|(_, turn)| is_asked(turn));
            // An object that has no track yet gets this frame's answer, if the budget has room.
            let untracked = describing.iter().zip(&chosen).filter(|(_, turn)| turn.is_none());
            questions
                .extend(asked.chain(untracked).take(self.max_crops).map(|(question, _)| question));
            *turns = chosen.into_iter().flatten().collect();
        }
        if let Some(doubts) = self.doubts.as_mut().filter(|_| depth == 1) {
            let objects = doubts.choose(report).into_iter();
            questions
                .extend(objects.filter_map(|object| self.chain.ask_appearance(report, object)));
        }
        questions.retain(|_| frame.is_some());
        *round = Round::new(depth, questions);
    }
}

/// Has `identify` see the report with `reid`'s vectors. Those that it has already are another
/// model's, and mean something else.
pub fn with_appearances(
    report: &mut FrameReport,
    appearances: Vec<(usize, Vec<f32>)>,
    writes_vectors: bool,
    identify: impl FnOnce(&mut FrameReport),
) {
    let take = |found: &mut Detection| std::mem::take(&mut found.embedding);
    let others = Vec::from_iter(report.detections.iter_mut().map(take));
    for (object, appearance) in appearances {
        report.detections[object].embedding = appearance;
    }
    identify(report);
    for (found, other) in report.detections.iter_mut().zip(others) {
        if !(writes_vectors && other.is_empty()) {
            found.embedding = other;
        }
    }
}
