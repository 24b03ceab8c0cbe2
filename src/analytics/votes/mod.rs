//! With tracking, which objects a classifier or reader looks at in a frame, and each track's best
//! answer so far.

mod ballot;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use ballot::Ballot;

use crate::base::geometry::area;
use crate::base::report::{Attribute, ClassScore, Detection, FrameReport};

/// A view that is this much better than the best so far is looked at.
const CLEARLY_BETTER: f32 = 1.5;
/// The second look comes after this long. Each pause is twice the last, up to the longest.
const FIRST_PAUSE_MS: f64 = 100.0;
const LONGEST_PAUSE_MS: f64 = 2_000.0;
/// An object within a track is the same as before while it moves less than this share of the track's box.
const SAME_PLACE: f32 = 0.25;
const MEMORY_MS: f64 = 60_000.0;

/// One source's.
pub struct Votes {
    /// The most objects of one frame and round that are looked at.
    budget: usize,
    tracks: HashMap<u64, Vec<Subject>>,
    swept_ms: f64,
    /// By model, the version of the prompts that it is asked with.
    prompts: HashMap<usize, u64>,
}

/// A track, or an object found in it, as one model sees it.
#[derive(Default)]
struct Subject {
    model: usize,
    class: Option<u32>,
    /// Its middle, in fractions of the track's box.
    place: [f32; 2],
    /// The last frame that showed it, and that frame's time.
    seen: (u64, f64),
    looks: u32,
    looked_ms: f64,
    best_view: f32,
    /// One for each of the model's heads.
    ballots: Vec<Ballot>,
}

/// One object of a frame, before one model.
#[derive(Debug, Clone, Copy)]
pub struct Turn {
    pub model: usize,
    /// Its position in `detections`.
    pub object: usize,
    /// The model must look at it in this frame.
    pub is_asked: bool,
    track: u64,
    subject: usize,
    view: f32,
}

impl Votes {
    pub fn new(budget: usize) -> Self {
        Self { budget, tracks: HashMap::new(), swept_ms: 0.0, prompts: HashMap::new() }
    }

    /// Forgets what `model` has answered, if that was to another `version` of its prompts.
    pub fn follow_prompts(&mut self, model: usize, version: u64) {
        if self.prompts.insert(model, version) != Some(version) {
            for subject in self.tracks.values_mut().flatten().filter(|it| it.model == model) {
                (subject.looks, subject.ballots) = Default::default();
            }
        }
    }

    /// Takes pairs of a model and an object. Gives each its turn, unless it belongs to no track, and
    /// says how many were due but put off. It does not depend on the answers so far.
    pub fn choose(
        &mut self,
        report: &FrameReport,
        wanted: impl Iterator<Item = (usize, usize)>,
    ) -> (Vec<Option<Turn>>, u64) {
        let mut turns =
            Vec::from_iter(wanted.map(|(model, object)| self.turn(report, model, object)));
        let mut due = Vec::from_iter(turns.iter_mut().flatten().filter_map(|turn| {
            Some((self.tracks[&turn.track][turn.subject].waited(turn, report)?, turn))
        }));
        due.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.view.total_cmp(&a.1.view)));
        let deferred = due.len().saturating_sub(self.budget);
        for (_, turn) in due.into_iter().take(self.budget) {
            turn.is_asked = true;
            let Some(subject) = self.subject(turn) else { continue };
            (subject.looks, subject.looked_ms) = (subject.looks + 1, report.pts_ms);
            subject.best_view = subject.best_view.max(turn.view);
        }
        (turns, deferred as u64)
    }

    /// Adds what each of the model's heads said in this turn, which may be nothing, and gives each
    /// one's answers so far, best first.
    pub fn count<'a>(
        &'a mut self,
        turn: &Turn,
        tops: &[Vec<ClassScore>],
    ) -> impl Iterator<Item = &'a [Attribute]> + use<'a> {
        let ballots = self.subject(turn).map_or(&[][..], |Subject { ballots, .. }| {
            ballots.resize_with(tops.len().max(ballots.len()), Ballot::default);
            ballots.iter_mut().zip(tops).for_each(|(ballot, top)| ballot.add(top, turn.view));
            ballots
        });
        ballots.iter().map(|ballot| &ballot.answers[..])
    }

    /// Forgets the tracks that ended long before `report`, which has been through every model.
    pub fn forget(&mut self, report: &FrameReport) {
        if (report.pts_ms - self.swept_ms).abs() > MEMORY_MS {
            self.swept_ms = report.pts_ms;
            let is_recent = |it: &Subject| {
                it.seen.0 >= report.frame || (report.pts_ms - it.seen.1).abs() < MEMORY_MS
            };
            self.tracks.retain(|_, subjects| subjects.iter().any(is_recent));
        }
    }

    fn subject(&mut self, turn: &Turn) -> Option<&mut Subject> {
        self.tracks.get_mut(&turn.track)?.get_mut(turn.subject)
    }

    fn turn(&mut self, report: &FrameReport, model: usize, object: usize) -> Option<Turn> {
        let (found, root) = (&report.detections[object], report.root_of(object));
        let track = root.track?;
        let place = [0, 1].map(|axis| {
            let middle = (found.bbox[axis] + found.bbox[axis + 2]) / 2.0;
            (middle - root.bbox[axis]) / (root.bbox[axis + 2] - root.bbox[axis])
        });
        let class = found.parent.map(|_| found.class);
        let subjects = self.tracks.entry(track).or_default();
        let distance = |it: &Subject| (it.place[0] - place[0]).hypot(it.place[1] - place[1]);
        let free = subjects.iter().enumerate().filter(|(_, it)| {
            (it.model, it.class) == (model, class)
                && it.seen.0 != report.frame
                && distance(it) < SAME_PLACE
        });
        let nearest = free.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))).map(|(at, _)| at);
        let subject = nearest.unwrap_or_else(|| {
            subjects.push(Subject { model, class, ..Subject::default() });
            subjects.len() - 1
        });
        (subjects[subject].place, subjects[subject].seen) = (place, (report.frame, report.pts_ms));
        Some(Turn { model, object, is_asked: false, track, subject, view: view(found, report) })
    }
}

impl Subject {
    /// If a look is due, how long it is since the last.
    fn waited(&self, turn: &Turn, report: &FrameReport) -> Option<f64> {
        let Some(pauses) = self.looks.checked_sub(1) else { return Some(f64::INFINITY) };
        let waited = (report.pts_ms - self.looked_ms).abs();
        let pause = (FIRST_PAUSE_MS * f64::from(pauses).exp2()).min(LONGEST_PAUSE_MS);
        let is_due = waited >= pause || turn.view >= CLEARLY_BETTER * self.best_view;
        is_due.then_some(waited)
    }
}

/// How much a look at an object is worth: more if it is large, sure, and wholly in the picture.
fn view(found: &Detection, report: &FrameReport) -> f32 {
    let [x1, y1, x2, y2] = found.bbox;
    let is_cut =
        x1.min(y1) < 2.0 || (report.width as f32 - x2).min(report.height as f32 - y2) < 2.0;
    area(found.bbox) * found.score * if is_cut { 0.25 } else { 1.0 }
}
