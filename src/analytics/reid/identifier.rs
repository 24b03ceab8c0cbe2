//! Turns the tracker's ids into lasting ones.

use crate::base::report::{Detection, FrameReport};
use crate::config::Config;

/// How long someone is remembered unless `reid_seconds` says otherwise.
const DEFAULT_SECONDS: f64 = 30.0;
/// The cosine above which two views are of one person.
const ALIKE: f32 = 0.75;

#[derive(Debug)]
struct Identity {
    id: u64,
    track: u64,
    seen_ms: f64,
    latest: Detection,
}

/// Gives one source's objects their lasting ids.
#[derive(Debug)]
pub struct Identifier {
    memory_ms: f64,
    known: Vec<Identity>,
    last_id: u64,
}

impl Identifier {
    /// One that remembers for the config's `reid_seconds`.
    pub fn new(config: &Config) -> Self {
        let memory_ms = config.reid_seconds.unwrap_or(DEFAULT_SECONDS) * 1e3;
        Self { memory_ms, known: Vec::new(), last_id: 0 }
    }

    /// Rewrites `track` on the detections and events, by the `embedding` of those that have one.
    pub fn identify(&mut self, report: &mut FrameReport) {
        let all = report.detections.iter().chain(&report.weak);
        let present: Vec<_> = all.filter_map(|detection| detection.track).collect();
        for event in &mut report.events {
            let known = self.known.iter().find(|known| known.track == event.track);
            event.track = known.map_or(event.track, |known| known.id);
        }
        self.known.retain(|known| (report.pts_ms - known.seen_ms).abs() <= self.memory_ms);
        for detection in report.detections.iter_mut().chain(&mut report.weak) {
            let Some(track) = detection.track else { continue };
            let is_back = |known: &Identity| {
                let pairs = known.latest.embedding.iter().zip(&detection.embedding);
                !present.contains(&known.track)
                    && known.latest.label == detection.label
                    && pairs.map(|(a, b)| a * b).sum::<f32>() > ALIKE
            };
            let index = self.known.iter().position(|known| known.track == track);
            let index =
                index.or_else(|| self.known.iter().position(is_back)).unwrap_or_else(|| {
                    self.last_id += 1;
                    let latest = detection.clone();
                    self.known.push(Identity { id: self.last_id, track, seen_ms: 0.0, latest });
                    self.known.len() - 1
                });
            let known = &mut self.known[index];
            (known.track, known.seen_ms) = (track, report.pts_ms);
            if !detection.embedding.is_empty() {
                known.latest = detection.clone();
            }
            detection.track = Some(known.id);
        }
    }
}
