//! Keeps as much of one source's video as its clips need, and cuts them when they are complete.

use std::collections::VecDeque;
use std::sync::Arc;

use super::keep::EvidenceFile;
use crate::base::error::{Context, Result};
use crate::base::geometry::Orientation;
use crate::config::ClipConfig;
use crate::frame::{Covers, PacketRing};
use crate::sink::video::{Clip, Encoders, Encoding, encode_to_ring};
use crate::sink::{Delivery, OutputRules, SourceInfo};

pub struct ClipCutter {
    pub source: Arc<SourceInfo>,
    /// Those of the source's alerts that have a clip.
    lengths: Vec<(String, ClipConfig)>,
    /// Its packets are kept from then on, and must be let go.
    pub has_had_clips: bool,
    open: Vec<OpenClip>,
    /// For a source that has no packets of its own: ours, which are blurred and upright already.
    encoder: Option<Encoding>,
    encoded: Arc<PacketRing>,
    /// With `blur`, that of each inferred frame since the first packet in the ring.
    covers: Option<VecDeque<(f64, Covers)>>,
    /// The time of the last inferred frame.
    inferred_ms: f64,
}

struct OpenClip {
    file: EvidenceFile,
    /// Of its start, its alert and its end.
    times_ms: [f64; 3],
    geometry: (Orientation, f32),
}

impl ClipCutter {
    pub fn new(source: Arc<SourceInfo>, rules: &OutputRules) -> Self {
        let (lengths, has_had_clips, open, encoder, encoded, inferred_ms) = Default::default();
        let covers = (!rules.blur.is_empty()).then(VecDeque::new);
        let mut cutter =
            Self { source, lengths, has_had_clips, open, encoder, encoded, covers, inferred_ms };
        cutter.set_rules(rules);
        cutter
    }

    pub fn set_rules(&mut self, rules: &OutputRules) {
        let alerts = rules.on(self.source.name()).alerts.into_iter();
        self.lengths = alerts.filter_map(|alert| Some((alert.name, alert.clip?))).collect();
        self.has_had_clips |= !self.lengths.is_empty();
    }

    /// Takes the source's next result.
    pub fn add(&mut self, delivery: &Delivery, encoders: &Encoders) -> Result<()> {
        let now_ms = delivery.report.pts_ms;
        let is_inferred = delivery.report.is_inferred() && !delivery.report.lost;
        if is_inferred {
            self.inferred_ms = now_ms;
        }
        for event in &delivery.report.events {
            let Some((path, frame)) = event.clip.as_ref().zip(delivery.frame.as_ref()) else {
                continue;
            };
            // A reload may have taken the alert away while this result was on its way.
            let length = self.lengths.iter().find(|(name, _)| **name == *event.name);
            let ClipConfig { before_seconds, after_seconds } =
                length.map(|it| it.1).unwrap_or_default();
            let times_ms =
                [-before_seconds, 0.0, after_seconds].map(|seconds| now_ms + seconds * 1e3);
            let geometry = (frame.layout().orientation, frame.layout().pixel_aspect);
            let file = EvidenceFile::planned(path, &self.source, delivery);
            self.open.push(OpenClip { file, times_ms, geometry });
        }
        let before_ms =
            self.lengths.iter().map(|(_, clip)| clip.before_seconds * 1e3).fold(0.0, f64::max);
        let from_ms =
            self.open.iter().map(|clip| clip.times_ms[0]).fold(now_ms - before_ms, f64::min);
        self.source.packets.keep_from(from_ms);
        self.encoded.keep_from(from_ms);
        if let Some([first_ms, _]) = self.source.packets.span_ms() {
            if let Some(covers) = self.covers.as_mut().filter(|_| is_inferred) {
                covers.drain(..covers.partition_point(|(time_ms, _)| *time_ms < first_ms));
                covers.push_back((now_ms, delivery.report.to_hide[..].into()));
            }
            self.encoder = None;
        } else if let Some(frame) = delivery.frame.as_ref().filter(|_| !self.lengths.is_empty()) {
            let start = || encode_to_ring(frame, now_ms, encoders, self.encoded.clone());
            let mut encoder =
                self.encoder.take().map_or_else(start, Ok).with_context(|| self.subject())?;
            encoder.push_frame(frame, now_ms).with_context(|| self.subject())?;
            self.encoder = Some(encoder);
        }
        Ok(())
    }

    /// The clips whose end has come, with their files.
    pub fn take_complete(&mut self) -> Vec<(EvidenceFile, Clip)> {
        let encoded_ms = || self.encoded.span_ms().map_or(f64::MIN, |[_, last]| last);
        self.take_until(if self.encoder.is_some() { encoded_ms() } else { self.inferred_ms })
    }

    /// Every open clip, as far as it goes.
    pub fn take_all(&mut self) -> Vec<(EvidenceFile, Clip)> {
        if let Some(Err(error)) = self.encoder.take().map(|it| it.pipeline.finish()) {
            log::warn!("{}: {error}", self.subject());
        }
        self.take_until(f64::INFINITY)
    }

    fn take_until(&mut self, time_ms: f64) -> Vec<(EvidenceFile, Clip)> {
        let cut = |OpenClip { file, times_ms, geometry }| {
            let (ring, geometry, covers) = match self.source.packets.span_ms() {
                Some(_) => (&self.source.packets, geometry, self.covers.clone().map(Vec::from)),
                None => (&*self.encoded, (Orientation::default(), 1.0), None),
            };
            (file, Clip { packets: ring.cut(times_ms), start_ms: times_ms[0], geometry, covers })
        };
        self.open.extract_if(.., |clip| clip.times_ms[2] <= time_ms).map(cut).collect()
    }

    fn subject(&self) -> String {
        format!("{}: encoding for clips", self.source.name())
    }
}
