//! Turns one source's results into rows: its events, its objects, and the spans in which it was watched.

use std::ops::Range;
use std::sync::Arc;

use super::camera_time::{CameraTime, arrival_ms};
use super::following::Moment;
use super::objects::Objects;
use super::scene::SceneMaker;
use super::thumbnails::Workers;
use crate::base::clock;
use crate::base::recording::{Checkpoint, Place, Recording, StoredRecording};
use crate::base::report::{Counts, Event, EventKind, FrameReport};
use crate::config::{LineConfig, SourceSettings};
use crate::sink::{Delivery, SourceInfo};
use crate::store::{Row, Rows, StoredEvent, Watched};

/// A camera that is silent for longer, and for longer than it usually is, was not watched meanwhile.
const CAMERA_SILENCE_MS: i64 = 3_000;
/// The same for saved results, which may have been thinned out.
const SAVED_SILENCE_MS: i64 = 60_000;
/// The time between two frames of the slowest camera.
const SLOWEST_STEP_MS: i64 = 10_000;

#[derive(Default)]
pub struct SourceRows {
    pub name: Arc<str>,
    pub settings: SourceSettings,
    counts: Arc<Counts>,
    /// Its lines and zones, and the same as JSON.
    names: (Vec<Arc<str>>, Arc<str>),
    recording: Option<Arc<Recording>>,
    last: Option<LastResult>,
    /// What it has been watched since its last row.
    span: Option<Range<i64>>,
    /// Its rules, until a span that it was watched as a camera has taken them to the store.
    rules: Option<String>,
    has_warned: bool,
    is_blurred: bool,
    pub objects: Objects,
    pub scene: SceneMaker,
    camera_time: Option<CameraTime>,
}

#[derive(Clone, Copy)]
struct LastResult {
    time_ms: i64,
    frame: u64,
    epoch: u32,
    /// The time for each frame since the result before.
    step_ms: i64,
}

impl SourceRows {
    pub fn new(source: &SourceInfo, is_blurred: bool) -> Self {
        let (name, settings) = (source.stats.name.clone(), source.settings.clone());
        let (names, camera_time) =
            ((Vec::new(), "[]".into()), source.live.then(CameraTime::default));
        let mut rows = Self { name, settings, names, camera_time, is_blurred, ..Self::default() };
        rows.scene.is_awaited = source.live;
        rows
    }

    pub fn set_rules(&mut self, rules: String, lines: Vec<&LineConfig>, rows: &mut Rows) {
        self.close_span(rows);
        self.rules = Some(rules);
        for line in lines {
            let names = line.direction_names().map(String::from);
            rows.push((self.name.clone(), Row::Directions(line.name.clone(), names)));
        }
    }

    pub fn see(&mut self, delivery: &Delivery, workers: &Workers, rows: &mut Rows) {
        let Delivery { report, counts, .. } = delivery;
        let place = report.place.as_ref();
        let time_ms = place.map_or_else(|| arrival_ms(report), |place| place.time_ms);
        self.follow_objects(delivery, time_ms, workers, rows);
        self.follow_names(counts, rows);
        let since_ms = match place {
            Some(place) if !self.is_in(&place.recording) => self.begin_recording(place, rows),
            _ => self.watched_since(report, time_ms),
        };
        for event in &report.events {
            self.keep(event, time_ms, place, rows);
        }
        let last = self.last.take();
        if report.lost {
            return;
        }
        let step_ms = last.map_or(SLOWEST_STEP_MS, |last| {
            (time_ms - last.time_ms) / self.frames_since(last, report)
        });
        self.last = Some(LastResult { time_ms, frame: report.frame, epoch: report.epoch, step_ms });
        self.watch(since_ms..time_ms + 1, rows);
    }

    /// The source's last result has come.
    pub fn end(&mut self, workers: &Workers, rows: &mut Rows) {
        self.end_recording(rows);
        self.close_span(rows);
        self.objects.end(workers, |_, _| true);
        self.objects.commit(&self.name, rows);
        self.scene.end(workers);
        rows.push((self.name.clone(), Row::End));
    }

    fn follow_objects(
        &mut self,
        delivery: &Delivery,
        time_ms: i64,
        workers: &Workers,
        rows: &mut Rows,
    ) {
        let (report, frame) = (&delivery.report, delivery.frame.as_ref());
        if report.lost {
            return self.objects.end(workers, |_, _| true);
        } else if !report.is_inferred() {
            return;
        }
        for report in &report.lead_in {
            let time_ms = report.place.as_ref().map_or(time_ms, |place| place.time_ms);
            self.objects.see(&Moment { report, time_ms, is_stored: true }, None, workers);
        }
        let camera = self.camera_time.as_mut().filter(|_| report.place.is_none());
        let time_ms = camera.map_or(time_ms, |camera| camera.of(report));
        let recording = report.place.as_ref().map(|place| &place.recording);
        let stored = recording.and_then(|it| it.stored.as_ref());
        let is_stored = stored.is_some_and(|stored| stored.coverage.objects.contains(time_ms));
        if let Some(recording) = recording.filter(|_| is_stored && delivery.counts.is_empty()) {
            self.warn_of_repeat(recording, time_ms);
        }
        self.objects.see(&Moment { report, time_ms, is_stored }, frame, workers);
        if let Some((stored, state)) =
            stored.zip(report.followed.checkpoint.as_ref()).filter(|_| !is_stored)
        {
            let (recording, state) = (stored.fingerprint.clone(), state.clone());
            rows.push((
                self.name.clone(),
                Row::Checkpoint(Checkpoint { recording, time_ms, state }),
            ));
        }
        let steps_ms = if recording.is_none() { clock::steps() } else { 0 };
        self.scene.see(report, frame, time_ms + steps_ms, workers);
    }

    fn warn_of_repeat(&mut self, recording: &Recording, time_ms: i64) {
        if !std::mem::replace(&mut self.has_warned, true) {
            log::warn!(
                "{}: the store already has {} at {}, so those events and objects are not stored \
                 again; --resume leaves such times out, and a new store counts them anew",
                recording.path,
                self.name,
                clock::format(time_ms)
            );
        }
    }

    /// Makes a row of what was watched so far. The store joins it to the one before.
    pub fn close_span(&mut self, rows: &mut Rows) {
        if let Some(span) = self.span.take() {
            let rules = self.rules.take_if(|_| self.recording.is_none());
            rows.extend(rules.map(|rules| (self.name.clone(), Row::Rules(rules, span.start))));
            let (names, recording) = (self.names.1.clone(), self.recording.clone());
            rows.push((self.name.clone(), Row::Watched(Watched { span, names, recording })));
        }
    }

    fn follow_names(&mut self, counts: &Arc<Counts>, rows: &mut Rows) {
        if Arc::ptr_eq(counts, &self.counts) {
            return;
        }
        self.counts = counts.clone();
        if !counts.keys().eq(&self.names.0) {
            self.close_span(rows);
            let names = Vec::from_iter(counts.keys().cloned());
            let json = serde_json::json!(names).to_string();
            self.names = (names, json.into());
        }
    }

    fn is_in(&self, recording: &Arc<Recording>) -> bool {
        self.recording.as_ref().is_some_and(|current| Arc::ptr_eq(current, recording))
    }

    /// Says since when the source has been watched.
    fn begin_recording(&mut self, place: &Place, rows: &mut Rows) -> i64 {
        self.end_recording(rows);
        self.close_span(rows);
        self.recording = Some(place.recording.clone());
        let Some(start) = place.recording.start.get() else { return place.time_ms };
        rows.push((self.name.clone(), self.row_of(place.recording.clone(), None)));
        match start.after {
            _ if place.has_own_time => place.time_ms,
            Some((end_ms, true)) => end_ms.min(place.time_ms),
            _ => start.time_ms,
        }
    }

    /// A recording that was played to its end was watched to there, whatever frames were skipped.
    fn end_recording(&mut self, rows: &mut Rows) {
        let (Some(recording), Some(last)) = (self.recording.clone(), self.last) else { return };
        if let (Some(start), Some(&length_ms)) = (recording.start.get(), recording.length_ms.get())
        {
            self.watch(last.time_ms + 1..start.time_ms + length_ms, rows);
            rows.push((self.name.clone(), self.row_of(recording, Some(length_ms))));
        }
    }

    fn row_of(&self, recording: Arc<Recording>, length_ms: Option<i64>) -> Row {
        Row::Recording { recording, length_ms, fps: self.settings.fps, is_blurred: self.is_blurred }
    }

    /// The end of the last result, if the source was watched from then to `time_ms`.
    fn watched_since(&self, report: &FrameReport, time_ms: i64) -> i64 {
        let silence_ms = match &report.place {
            Some(place) if place.has_own_time => SAVED_SILENCE_MS,
            Some(_) => i64::MAX,
            None => CAMERA_SILENCE_MS,
        };
        let is_unbroken = |last: &LastResult| {
            let usual_ms = last.step_ms.saturating_mul(3 * self.frames_since(*last, report));
            let elapsed_ms = time_ms - last.time_ms;
            last.epoch == report.epoch && (0..=silence_ms.max(usual_ms)).contains(&elapsed_ms)
        };
        self.last.filter(is_unbroken).map_or(time_ms, |last| last.time_ms + 1)
    }

    /// Frames that were dropped, and not skipped, were not watched.
    fn frames_since(&self, last: LastResult, report: &FrameReport) -> i64 {
        let frames = report.frame.saturating_sub(last.frame).clamp(1, u32::MAX.into());
        if self.settings.skips_frames() { frames as i64 } else { 1 }
    }

    fn watch(&mut self, span: Range<i64>, rows: &mut Rows) {
        let span = self.first_new(span.start)..span.end;
        match &mut self.span {
            _ if span.is_empty() => {}
            Some(open) if open.end == span.start => open.end = span.end,
            _ => {
                self.close_span(rows);
                self.span = Some(span);
            }
        }
    }

    /// The first time from `time_ms` on of which the store lacks something that this run gives it.
    fn first_new(&self, time_ms: i64) -> i64 {
        let Some(stored) = self.recording.as_ref().and_then(|it| it.stored.as_ref()) else {
            return time_ms;
        };
        let counted_ms = stored.coverage.first_missing(time_ms, &self.names.0);
        match stored.resumed {
            Some(_) => counted_ms,
            None => counted_ms.min(stored.coverage.objects.first_missing(time_ms)),
        }
    }

    fn keep(&mut self, event: &Event, time_ms: i64, place: Option<&Place>, rows: &mut Rows) {
        let is_stored = |stored: &StoredRecording| {
            let name = match event.kind {
                EventKind::Alert => stored.alerts.get(&*event.name).map(String::as_str),
                _ => Some(&*event.name),
            };
            stored.coverage.covers(time_ms, name.as_slice())
        };
        if let Some(Place { recording, .. }) = place
            && recording.stored.as_ref().is_some_and(is_stored)
        {
            return self.warn_of_repeat(recording, time_ms);
        }
        // Whoever was in a zone before a gap has left it by then, not when the next file begins.
        let is_cut = |place: &&Place| event.kind == EventKind::Exit && place.offset_ms == 0;
        let gap = place.filter(is_cut).and_then(|place| place.recording.start.get()?.after);
        let time_ms =
            gap.filter(|&(_, goes_on)| !goes_on).map_or(time_ms, |(end_ms, _)| end_ms - 1);
        let place = place.map(|place| (place.recording.clone(), place.offset_ms));
        let event = StoredEvent { time_ms, event: event.clone(), place };
        rows.push((self.name.clone(), Row::Event(event.into())));
    }
}
