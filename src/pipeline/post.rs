//! Postprocessing: from a finished job to each frame's report, tracked and counted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::event_ids::EventIds;
use super::reorder::Reorder;
use crate::analytics::Scene;
use crate::backend::{Done, Inferred, Phase};
use crate::config::Config;
use crate::error::{Context, Result};
use crate::frame::FrameMeta;
use crate::model::{Interpreter, ModelSpec};
use crate::report::{Counts, FORMAT_VERSION, FrameReport, rounded};
use crate::sink::Delivery;
use crate::telemetry::{SourceStats, Trace};

/// The results of one job, in order.
pub type Deliveries = Arc<[Arc<Delivery>]>;

/// The state of the postprocessing stage.
pub struct Post {
    interpreter: Interpreter,
    models: Vec<Arc<str>>,
    streams: Vec<Stream>,
    /// The first decoded frame and the last result.
    busy: Option<[Instant; 2]>,
    pub trace: Option<Trace>,
}

struct Stream {
    stats: Arc<SourceStats>,
    scene: Option<Scene>,
    counts: Arc<Counts>,
    last_pts_ms: f64,
    ids: Arc<std::sync::Mutex<EventIds>>,
    reorder: Reorder<(FrameMeta, FrameReport)>,
}

impl Post {
    pub fn new(config: &Config, specs: &[ModelSpec], sources: &[Arc<SourceStats>]) -> Self {
        let ids = Arc::new(std::sync::Mutex::new(EventIds::new(config.mqtt.is_some())));
        let stream = |stats: &Arc<SourceStats>| {
            let scene = config.is_tracking().then(|| Scene::new(config, &stats.name));
            let counts = scene.as_ref().map(|scene| scene.counts().clone()).unwrap_or_default();
            stats.status().counts = counts.clone();
            Stream {
                stats: stats.clone(),
                scene,
                counts,
                last_pts_ms: f64::MIN,
                ids: ids.clone(),
                reorder: Reorder::default(),
            }
        };
        Self {
            interpreter: Interpreter::new(specs),
            models: specs.iter().map(|spec| spec.name.clone()).collect(),
            streams: sources.iter().map(stream).collect(),
            busy: None,
            trace: config.trace.as_ref().map(|_| Trace::new(Instant::now())),
        }
    }

    /// Wall time from the first decoded frame to the last result.
    pub fn elapsed(&self) -> Duration {
        self.busy.map_or(Duration::ZERO, |[first, last]| last - first)
    }

    pub fn process(&mut self, done: Done) -> Result<Deliveries> {
        let start = Instant::now();
        let traced = self.trace_job(&done);
        let mut deliveries = Vec::with_capacity(done.frames.len());
        for Inferred { mut meta, outputs } in done.frames {
            let stream = &mut self.streams[meta.source];
            let mut report = blank_report(&stream.stats.name, &mut meta);
            self.interpreter
                .fill(&meta.layout, &outputs, &mut report)
                .with_context(|| format!("{}, frame at {} ms", report.source, report.pts_ms))?;
            let [first, _] = self.busy.get_or_insert([meta.decoded; 2]);
            *first = meta.decoded.min(*first);
            match meta.part.take() {
                Some(part) => stream.reorder.push(part, (meta, report)),
                None => {
                    // A split file may have gone on with one decoder.
                    stream.release(&mut deliveries);
                    deliveries.push(stream.finish(meta, report));
                }
            }
            stream.release(&mut deliveries);
        }
        let end = Instant::now();
        if let Some([_, last]) = &mut self.busy {
            *last = end;
        }
        if let (Some(trace), Some(frames)) = (&mut self.trace, traced) {
            trace.add("postprocess".into(), "postprocess", [start, end], &frames);
        }
        Ok(deliveries.into())
    }

    /// The results that waited only to hear that an earlier part had ended. Any others are from
    /// past the point where a split file stopped.
    pub fn remainder(&mut self) -> Deliveries {
        let mut deliveries = Vec::new();
        for stream in &mut self.streams {
            stream.release(&mut deliveries);
            stream.stats.count_read_ahead(stream.reorder.waiting() as u64);
        }
        deliveries.into()
    }

    /// Adds the job's spans, if a trace has room, and returns its frames' numbers.
    fn trace_job(&mut self, done: &Done) -> Option<Vec<u64>> {
        let trace = self.trace.as_mut().filter(|trace| !trace.is_full())?;
        let frames: Vec<_> = done.frames.iter().map(|frame| frame.meta.frame).collect();
        for Inferred { meta, .. } in &done.frames {
            let track = format!("source {}", self.streams[meta.source].stats.name);
            trace.add(track, "prepare", [meta.decoded, meta.staged], &[meta.frame]);
        }
        let lane = done.timing.lane;
        for span in &done.timing.spans {
            let (track, name) = match span.phase {
                Phase::Upload => ("upload".into(), "upload"),
                Phase::Preprocess => (format!("lane {lane} input"), "preprocess"),
                Phase::Engine(model) => (format!("lane {lane} {}", self.models[model]), "compute"),
                Phase::Download => (format!("lane {lane} output"), "download"),
            };
            trace.add(track, name, [span.start, span.end], &frames);
        }
        Some(frames)
    }
}

impl Stream {
    fn release(&mut self, deliveries: &mut Vec<Arc<Delivery>>) {
        while let Some((frame, (meta, report))) = self.reorder.pop() {
            deliveries.push(self.finish(meta, FrameReport { frame, ..report }));
        }
    }

    fn finish(&mut self, meta: FrameMeta, mut report: FrameReport) -> Arc<Delivery> {
        // The parts of a split file each mend their times without knowing of the others.
        self.last_pts_ms = self.last_pts_ms.max(report.pts_ms);
        report.pts_ms = self.last_pts_ms;
        if let Some(scene) = &mut self.scene {
            scene.update(&mut report);
            crate::sync::lock(&self.ids).number(&mut report);
            if !Arc::ptr_eq(scene.counts(), &self.counts) {
                self.counts = scene.counts().clone();
                self.stats.status().counts = self.counts.clone();
            }
        }
        let latency = meta.decoded.elapsed();
        report.latency_ms = rounded(latency.as_secs_f64() * 1e3, 2);
        self.stats.count_result(latency);
        let counts = self.counts.clone();
        Arc::new(Delivery { source: meta.source, report, counts, picture: meta.picture })
    }
}

/// A report that says which frame it is about, and nothing else yet.
pub fn blank_report(source: &Arc<str>, meta: &mut FrameMeta) -> FrameReport {
    let size = meta.layout.upright();
    FrameReport {
        v: FORMAT_VERSION,
        source: source.clone(),
        frame: meta.frame,
        pts_ms: rounded(meta.pts_ms, 3),
        time: meta.time.map(|time| humantime::format_rfc3339_millis(time).to_string()),
        file: meta.file.take(),
        epoch: meta.epoch,
        width: size.width,
        height: size.height,
        ..FrameReport::default()
    }
}
