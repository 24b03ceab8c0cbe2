//! Gathers a few frames that lie seconds apart, for a picture of a source with nobody in it.

use crossbeam_channel::Receiver;

use super::empty::{Found, Sample, scene_of};
use super::thumbnails::{HeldFrame, Workers};
use crate::base::error::Error;
use crate::base::followed::SCENE_FRAMES;
use crate::base::report::FrameReport;
use crate::frame::{Frame, Raster};
use crate::store::objects::EmptyScene;

const LONGEST_SIDE: u32 = 1280;

#[derive(Default)]
pub struct SceneMaker {
    held: Option<(HeldFrame, Vec<Found>)>,
    samples: Vec<Receiver<Sample>>,
    time_ms: i64,
    /// The pictures that are being made, or are.
    pub made: Vec<Receiver<EmptyScene>>,
    /// A camera that has just begun shows its first frame until there is a better picture.
    pub is_awaited: bool,
}

impl SceneMaker {
    /// Takes each inferred frame's report.
    pub fn see(
        &mut self,
        report: &FrameReport,
        frame: Option<&Frame>,
        time_ms: i64,
        workers: &Workers,
    ) {
        if let Some(frame) = frame.filter(|_| report.followed.is_of_scene && self.held.is_none()) {
            let sides = [report.width, report.height].map(|side| side as f32);
            let found = report.detections.iter().chain(&report.weak).enumerate();
            let boxes = found.map(|(at, found)| {
                ([0, 1, 2, 3].map(|i| found.bbox[i] / sides[i % 2]), at < report.detections.len())
            });
            (self.held, self.time_ms) =
                (Some((HeldFrame::new(frame, report), boxes.collect())), time_ms);
        }
        let Some((frame, _)) = &mut self.held else { return };
        frame.foresee(report);
        if frame.is_ready(workers) {
            if std::mem::take(&mut self.is_awaited) {
                let first = Vec::from_iter(self.sample(workers));
                self.compose(first, workers);
            }
            self.samples.extend(self.sample(workers));
            self.held = None;
            if self.samples.len() == SCENE_FRAMES.len() {
                self.end(workers);
            }
        }
    }

    /// Makes a picture of the frames so far.
    pub fn end(&mut self, workers: &Workers) {
        self.samples.extend(self.sample(workers));
        let samples = std::mem::take(&mut self.samples);
        self.compose(samples, workers);
    }

    fn sample(&self, workers: &Workers) -> Option<Receiver<Sample>> {
        let (frame, boxes) =
            self.held.as_ref().map(|(it, boxes)| (it.frame.clone(), boxes.clone()))?;
        Some(workers.run(move || {
            let mut raster = Raster::rgb(frame.layout().true_size(LONGEST_SIDE));
            raster.stretch(frame.size().into());
            Ok((frame.picture_of(&raster)?, boxes))
        }))
    }

    fn compose(&mut self, samples: Vec<Receiver<Sample>>, workers: &Workers) {
        let (time_ms, is_blurred) = (self.time_ms, workers.blurs);
        if samples.is_empty() {
            return;
        }
        self.made.push(workers.run(move || {
            let mut samples = Vec::from_iter(samples.iter().filter_map(|it| it.recv().ok()));
            let size = samples.last().ok_or_else(|| Error::failure("it has no frame"))?.0.size();
            samples.retain(|(picture, _)| picture.size() == size);
            scene_of(samples, size, time_ms, is_blurred)
        }));
    }
}
