//! One source's tracker, lines and zones, a frame at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::crossing::Sighting;
use super::fill::Filler;
use super::ground::Ground;
use super::merge::find_repeats;
use super::plan::AnalysisPlan;
use super::rule::{Move, Rule, RuleState};
use super::speed::Path;
use super::track::{Observation, Track, Tracker, cut_edges};
use crate::base::report::{Detection, Event, FrameReport};

/// A track in a zone.
#[derive(Debug, Clone, PartialEq)]
pub struct Occupant {
    pub track: u64,
    pub class: u32,
    pub label: Arc<str>,
}

/// Who makes up a report's `inside`, by zone. It is empty unless something asks.
pub type Occupants = BTreeMap<Arc<str>, Vec<Occupant>>;

/// What is kept with each track.
#[derive(Debug, Default)]
pub(super) struct TrackNotes {
    class: u32,
    label: Arc<str>,
    last_seen_ms: f64,
    path: Path,
    /// One for each rule.
    visits: Vec<Visit>,
}

#[derive(Debug, Clone, Default)]
struct Visit {
    state: RuleState,
    /// The label with which it entered a zone. It leaves with the same, so each class balances.
    entered_as: Option<Arc<str>>,
}

impl Track<TrackNotes> {
    /// Its id, label and exit as of when it was last seen, if it is in the zone `rule`.
    fn stay(&self, rule: usize) -> Option<(u64, &Arc<str>, Move)> {
        let Visit { state, entered_as } = self.notes.visits.get(rule)?;
        let dwell_ms = self.notes.last_seen_ms - state.passage.inside_since()?;
        Some((self.id?, entered_as.as_ref()?, Move::Exit { dwell_ms }))
    }
}

/// One source's tracker, lines and zones.
#[derive(Debug, Default)]
pub struct Scene {
    source: Arc<str>,
    pub(super) tracker: Tracker<TrackNotes>,
    rules: Vec<Rule>,
    /// An alert asks who is in the zones, or one of them does not count everyone.
    lists_occupants: bool,
    ground: Option<Ground>,
    /// The part of the frame that the detector sees, in fractions.
    roi: [f32; 4],
    pub(super) models: Vec<Option<Arc<str>>>,
    /// The tracker's number for each label, so that merged classes are one to it.
    pub(super) labels: HashMap<Arc<str>, u32>,
    /// The last inferred frame's epoch and time.
    pub(super) last: Option<(u32, f64)>,
    filler: Filler,
    /// The exits from zones that were changed, for the next inferred frame.
    pending: Vec<Event>,
    /// The crossings that a line's `classes` left out, by line and label.
    left_out: BTreeMap<Arc<str>, BTreeMap<Arc<str>, u64>>,
}

impl Scene {
    pub fn new(plan: &AnalysisPlan) -> Self {
        let mut scene = Self { source: plan.source.clone(), ..Self::default() };
        scene.set_rules(plan);
        scene
    }

    /// Changes to the plan's lines, zones and ground. Whoever is in a zone that was changed or
    /// removed leaves it, in the events of the next inferred frame.
    pub fn set_rules(&mut self, plan: &AnalysisPlan) {
        let old = std::mem::replace(&mut self.rules, Rule::all(plan));
        for (index, rule) in old.iter().enumerate().filter(|(_, it)| !self.rules.contains(it)) {
            for (id, label, exit) in self.tracker.tracks().iter().filter_map(|it| it.stay(index)) {
                self.pending.push(rule.event(id, label, exit));
            }
        }
        let places =
            Vec::from_iter(self.rules.iter().map(|new| old.iter().position(|it| it == new)));
        let ground = plan.ground.as_ref().and_then(|ground| Ground::new(ground).ok());
        for Track { notes, .. } in self.tracker.tracks_mut() {
            if ground != self.ground {
                notes.path = Path::default();
            }
            let visit = |place: &Option<usize>| notes.visits.get((*place)?).cloned();
            notes.visits = places.iter().map(|place| visit(place).unwrap_or_default()).collect();
        }
        self.ground = ground;
        self.lists_occupants = plan.alerts.iter().any(|alert| alert.more_than.is_some())
            || plan.zones.iter().any(|zone| !zone.who().is_everyone());
        self.roi = plan.roi.unwrap_or([0.0, 0.0, 1.0, 1.0]).map(|it| it as f32);
    }

    /// Sets `track` on the detections and fills `events`. It reads only what the report holds, so
    /// saved reports give the same again. A skipped frame is only predicted.
    pub fn update(&mut self, report: &mut FrameReport) -> Occupants {
        if !report.is_inferred() && !report.lost {
            (report.detections, report.weak, report.events) = Default::default();
            if let Some(elapsed) = self.seconds_until(report) {
                self.filler.fill(report, &self.tracker.movements(elapsed).collect());
            }
            return self.count_inside(report);
        }
        report.events = std::mem::take(&mut self.pending);
        let elapsed = self.seconds_until(report).filter(|_| !report.lost);
        if elapsed.is_none() {
            let ended = self.tracker.end_all();
            self.leave_zones(&ended, report);
        }
        self.last = (!report.lost).then_some((report.epoch, report.pts_ms));
        if report.lost {
            return self.count_inside(report);
        }
        self.tracker.picture = [0.0, 0.0, report.width as f32 / report.height as f32, 1.0];
        let repeats = find_repeats(report);
        let (places, observations) = self.observe(report, &repeats);
        let ended = self.tracker.update(elapsed.unwrap_or(0.0), &observations);
        self.leave_zones(&ended, report);
        self.follow_tracks(&places, report);
        for (&repeat, &better) in &repeats {
            let Detection { track, speed_kmh, .. } = *detection_at(report, better);
            let repeat = detection_at(report, repeat);
            (repeat.track, repeat.speed_kmh) = (track, speed_kmh);
        }
        self.filler.remember(report);
        self.count_inside(report)
    }

    /// Gives each zone its number: the tracks in it that are in view, or only hidden.
    fn count_inside(&self, report: &mut FrameReport) -> Occupants {
        let mut occupants = Occupants::new();
        report.inside.clear();
        for (index, zone) in self.rules.iter().enumerate().filter(|(_, rule)| rule.is_zone()) {
            let mut inside = 0;
            for track in self.tracker.tracks().iter().filter(|track| track.is_present()) {
                let TrackNotes { class, label, visits, .. } = &track.notes;
                let is_inside = match track.observation {
                    Some(_) => visits.get(index).is_some_and(|visit| visit.state.is_inside),
                    None => zone.holds(in_fractions(track.bbox(), self.tracker.picture)),
                };
                if let Some(track) = track.id.filter(|_| is_inside && zone.covers(*class, label)) {
                    inside += 1;
                    if self.lists_occupants {
                        let occupant = Occupant { track, class: *class, label: label.clone() };
                        occupants.entry(zone.name.clone()).or_default().push(occupant);
                    }
                }
            }
            report.inside.insert(zone.name.clone(), inside);
        }
        occupants
    }

    /// Says which crossings the lines' `classes` left out. For the end of a run.
    pub fn warn_of_left_out(&self) {
        for (line, labels) in &self.left_out {
            let each =
                Vec::from_iter(labels.iter().map(|(label, count)| format!("{count} {label}")));
            log::warn!(
                "{}: line `{line}` was also crossed by {}, which its `classes` leave out",
                self.source,
                each.join(", ")
            );
        }
    }

    /// The time from the last inferred frame to this one; `None` after a break in the video.
    fn seconds_until(&self, report: &FrameReport) -> Option<f32> {
        let (epoch, pts_ms) = self.last?;
        (epoch == report.epoch && pts_ms <= report.pts_ms)
            .then(|| ((report.pts_ms - pts_ms) / 1e3) as f32)
    }

    /// The detections and weak ones that have no parent and are no `repeats`, each with its index
    /// among both. Any old ids and speeds are taken off.
    fn observe(
        &mut self,
        report: &mut FrameReport,
        repeats: &BTreeMap<usize, usize>,
    ) -> (Vec<usize>, Vec<Observation>) {
        let (height, strong) = (report.height as f32, report.detections.len());
        let observe = |(index, detection): (usize, &mut Detection)| {
            (detection.track, detection.speed_kmh) = (None, None);
            let model = self.models.iter().position(|model| *model == detection.model);
            let model = model.unwrap_or_else(|| {
                self.models.push(detection.model.clone());
                self.models.len() - 1
            });
            let class = self.labels.get(&detection.label).copied().unwrap_or_else(|| {
                let class = self.labels.len() as u32;
                self.labels.insert(detection.label.clone(), class);
                class
            });
            let (bbox, score) = (detection.bbox.map(|value| value / height), detection.score);
            (index, Observation { bbox, score, model, class, weak: index >= strong })
        };
        let all = report.detections.iter_mut().chain(&mut report.weak).enumerate();
        all.filter(|(index, found)| found.parent.is_none() && !repeats.contains_key(index))
            .map(observe)
            .unzip()
    }

    fn follow_tracks(&mut self, places: &[usize], report: &mut FrameReport) {
        let sides = [report.width, report.height].map(|side| side as f32);
        let (picture, ms, mut events) = (self.tracker.picture, report.pts_ms, Vec::new());
        for track in self.tracker.tracks_mut() {
            let Some(index) = track.observation.map(|index| places[index]) else { continue };
            let detection = detection_at(report, index);
            detection.track = track.id;
            let bbox = in_fractions(track.bbox(), picture);
            let found = if track.is_covered {
                track.bbox()
            } else {
                detection.bbox.map(|it| it / sides[1])
            };
            let seen = Sighting {
                found: in_fractions(found, picture),
                bbox,
                ms,
                followed_flow: track.followed_flow,
                is_proven: track.evidence.is_proof(),
            };
            let notes = &mut track.notes;
            if self.labels[&detection.label] == track.class {
                notes.class = detection.class;
                notes.label.clone_from(&detection.label);
            }
            notes.last_seen_ms = ms;
            if let Some(ground) = &self.ground {
                let bbox = [0, 1, 2, 3].map(|i| detection.bbox[i] / sides[i % 2]);
                if !cut_edges(bbox, self.roi).contains(&true) {
                    notes.path.add(ground, bbox.map(f64::from), ms / 1e3);
                }
                detection.speed_kmh = track.id.and_then(|_| notes.path.speed_kmh(ms / 1e3));
            }
            notes.visits.resize_with(self.rules.len(), Visit::default);
            for (rule, visit) in self.rules.iter().zip(&mut notes.visits) {
                let covered = rule.covers(notes.class, &notes.label);
                let may = track.evidence.may_cross() && (covered || !rule.is_zone());
                let moves = rule.follow(&mut visit.state, &seen, may);
                let Some(id) = track.id else { continue };
                for what in moves.into_iter().flatten() {
                    let label = visit.entered_as.take().unwrap_or_else(|| notes.label.clone());
                    if !covered && !rule.is_zone() {
                        let line = self.left_out.entry(rule.name.clone()).or_default();
                        *line.entry(label).or_default() += 1;
                        continue;
                    }
                    let speed_kmh = detection.speed_kmh.filter(|_| !rule.is_zone());
                    events.push(Event { speed_kmh, ..rule.event(id, &label, what) });
                    visit.entered_as = (what == Move::Enter).then_some(label);
                }
            }
        }
        report.events.append(&mut events);
    }

    /// Tracks that end inside a zone leave it, as of when they were last seen.
    fn leave_zones(&self, ended: &[Track<TrackNotes>], report: &mut FrameReport) {
        for track in ended {
            for (index, rule) in self.rules.iter().enumerate() {
                if let Some((id, label, exit)) = track.stay(index) {
                    report.events.push(rule.event(id, label, exit));
                }
            }
        }
    }
}

fn in_fractions(bbox: [f32; 4], picture: [f32; 4]) -> [f64; 4] {
    std::array::from_fn(|i| f64::from(bbox[i]) / f64::from(picture[i % 2 + 2]))
}

/// The detection with this index among a report's strong and weak ones.
fn detection_at(report: &mut FrameReport, index: usize) -> &mut Detection {
    match index.checked_sub(report.detections.len()) {
        Some(index) => &mut report.weak[index],
        None => &mut report.detections[index],
    }
}
