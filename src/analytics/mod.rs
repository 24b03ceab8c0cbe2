//! From detections to answers: track ids, events at lines and zones, and running totals.

mod check;
mod found;
mod rule;
mod shapes;
mod tally;
#[cfg(test)]
mod tests;
pub mod track;

use std::sync::Arc;

pub use check::check_rules;
pub use found::FoundCounter;
use rule::{Foot, Move, Passage, Rule};
use tally::Tally;

use crate::base::report::{Counts, Detection, FrameReport};
use crate::config::Config;
use track::{Observation, Track, Tracker};

/// What is kept with each track.
#[derive(Debug, Default)]
struct TrackNotes {
    label: Arc<str>,
    last_seen_ms: f64,
    /// One for each rule.
    visits: Vec<Visit>,
}

#[derive(Debug, Clone, Default)]
struct Visit {
    passage: Passage,
    /// The label with which it entered a zone. It leaves with the same, so each class balances.
    entered_as: Option<Arc<str>>,
}

/// One source's tracker and counters.
#[derive(Debug)]
pub struct Scene {
    tracker: Tracker<TrackNotes>,
    rules: Vec<Rule>,
    tally: Tally,
    models: Vec<Option<Arc<str>>>,
    /// The last frame's epoch and time.
    last: Option<(u32, f64)>,
}

impl Scene {
    /// With the config's lines and zones on `source`, which have passed [`check_rules`].
    pub fn new(config: &Config, source: &str) -> Self {
        let rules = Rule::all(config, source);
        let tally = Tally::new(&rules);
        Self { tracker: Tracker::default(), rules, tally, models: Vec::new(), last: None }
    }

    /// Sets `track` on the detections and fills `events`. It reads only what the report holds, so
    /// saved reports give the same again.
    pub fn update(&mut self, report: &mut FrameReport) {
        report.events.clear();
        if report.lost {
            self.last = None;
            let ended = self.tracker.end_all();
            return self.leave_zones(ended, report);
        }
        let elapsed_ms = match self.last.replace((report.epoch, report.pts_ms)) {
            Some((epoch, pts_ms)) if epoch == report.epoch && pts_ms <= report.pts_ms => {
                report.pts_ms - pts_ms
            }
            _ => {
                let ended = self.tracker.end_all();
                self.leave_zones(ended, report);
                0.0
            }
        };
        let observations = self.observe(report);
        let ended = self.tracker.update((elapsed_ms / 1e3) as f32, &observations);
        self.leave_zones(ended, report);
        self.follow_tracks(report);
    }

    /// The totals so far: the same `Arc` until one changes.
    pub fn counts(&self) -> &Arc<Counts> {
        &self.tally.counts
    }

    /// The report's detections, then its weak ones, with any old ids taken off.
    fn observe(&mut self, report: &mut FrameReport) -> Vec<Observation> {
        let (height, strong) = (report.height as f32, report.detections.len());
        let observe = |(index, detection): (usize, &mut Detection)| {
            detection.track = None;
            let model = self.models.iter().position(|model| *model == detection.model);
            let model = model.unwrap_or_else(|| {
                self.models.push(detection.model.clone());
                self.models.len() - 1
            });
            Observation {
                bbox: detection.bbox.map(|value| value / height),
                score: detection.score,
                model,
                class: detection.class,
                weak: index >= strong,
            }
        };
        report.detections.iter_mut().chain(&mut report.weak).enumerate().map(observe).collect()
    }

    fn follow_tracks(&mut self, report: &mut FrameReport) {
        let aspect = f64::from(report.width) / f64::from(report.height);
        for track in self.tracker.tracks() {
            let Some(index) = track.observation else { continue };
            let detection = match index.checked_sub(report.detections.len()) {
                Some(index) => &mut report.weak[index],
                None => &mut report.detections[index],
            };
            detection.track = track.id;
            let [x1, y1, x2, y2] = track.bbox().map(f64::from);
            let foot = Foot::new([x1 / aspect, y1, x2 / aspect, y2]);
            let notes = &mut track.notes;
            if detection.class == track.class {
                notes.label.clone_from(&detection.label);
            }
            notes.last_seen_ms = report.pts_ms;
            notes.visits.resize_with(self.rules.len(), Visit::default);
            for (rule, visit) in self.rules.iter().zip(&mut notes.visits) {
                let counts = track.id.is_some() && rule.covers(track.class, &notes.label);
                let what = rule.follow(&mut visit.passage, foot, report.pts_ms, counts);
                let Some((what, id)) = what.zip(track.id) else { continue };
                let label = visit.entered_as.take().unwrap_or_else(|| notes.label.clone());
                report.events.push(self.tally.record(rule, id, &label, what));
                visit.entered_as = (what == Move::Enter).then_some(label);
            }
        }
    }

    /// Tracks that end inside a zone leave it, as of when they were last seen.
    fn leave_zones(&mut self, ended: Vec<Track<TrackNotes>>, report: &mut FrameReport) {
        for Track { id, notes, .. } in ended {
            for (rule, visit) in self.rules.iter().zip(notes.visits) {
                if let (Some(id), Some(label), Some(since)) =
                    (id, visit.entered_as, visit.passage.inside_since())
                {
                    let what = Move::Exit { dwell_ms: notes.last_seen_ms - since };
                    report.events.push(self.tally.record(rule, id, &label, what));
                }
            }
        }
    }
}
