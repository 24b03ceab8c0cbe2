//! Makes a picture of a source with nobody in it, from a few frames that lie seconds apart.

use std::ops::Range;

use crossbeam_channel::Receiver;

use super::patch::paint_over;
use super::thumbnails::{HeldFrame, JPEG_QUALITY, Workers};
use crate::base::error::{Error, Result};
use crate::base::followed::SCENE_FRAMES;
use crate::base::geometry::{Size, area, intersection};
use crate::base::report::FrameReport;
use crate::frame::{Frame, Picture, Raster};
use crate::store::objects::{EmptyScene, Jpeg};

const LONGEST_SIDE: u32 = 1280;
/// The side of the squares in which frames are compared and mixed.
const BLOCK: usize = 8;
/// Two frames show the same in a block if its values differ by no more than this on average.
const ALIKE: u32 = 24;
/// Over this many blocks a frame fades out towards where it is not used, as the light changes.
const FADE: u8 = 12;
/// How far beyond its box an object or its shadow is taken to reach, as a share of the box's sides.
const MARGIN: f32 = 0.15;

/// A frame, and the boxes in it as fractions.
type Sample = (Picture, Vec<[f32; 4]>);

#[derive(Default)]
pub struct SceneMaker {
    held: Option<(HeldFrame, Vec<[f32; 4]>)>,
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
            let found = report.detections.iter().chain(&report.weak);
            let boxes = found.map(|found| [0, 1, 2, 3].map(|i| found.bbox[i] / sides[i % 2]));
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
            scene_of(&samples, size, time_ms, is_blurred)
        }));
    }
}

fn scene_of(samples: &[Sample], size: Size, time_ms: i64, is_blurred: bool) -> Result<EmptyScene> {
    let mut rgb = vec![0; size.area() * 3];
    let is_hidden = mix(samples, size, &mut rgb);
    // What is painted over counts as black, so a day keeps a picture that has little of that.
    let spread = rgb.iter().step_by(101);
    let brightness =
        (spread.clone().map(|&it| usize::from(it)).sum::<usize>() / spread.len()) as u8;
    paint_over(&mut rgb, [size.width, size.height].map(|side| side as usize), BLOCK, &is_hidden);
    let jpeg = Jpeg { bytes: Picture::new(size, rgb).to_jpeg(JPEG_QUALITY)?, is_blurred };
    Ok(EmptyScene { jpeg, time_ms, frames: samples.len() as u32, brightness })
}

/// Gives each block of `rgb` the mean of the frames that show it empty, and says for which none does.
fn mix(samples: &[Sample], size: Size, rgb: &mut [u8]) -> Vec<bool> {
    let [width, height] = [size.width, size.height].map(|side| side as usize);
    let spans = |side: usize| (0..side).step_by(BLOCK).map(move |at| at..(at + BLOCK).min(side));
    let blocks =
        Vec::from_iter(spans(height).flat_map(|ys| spans(width).map(move |xs| (xs, ys.clone()))));
    let mut weights = vec![vec![0; blocks.len()]; samples.len()];
    for (at, block) in blocks.iter().enumerate() {
        showing_empty(samples, block, [width, height])
            .for_each(|sample| weights[sample][at] = FADE);
    }
    weights.iter_mut().for_each(|weights| fade(weights, width.div_ceil(BLOCK)));
    let mut is_hidden = Vec::new();
    for (at, (xs, ys)) in blocks.into_iter().enumerate() {
        let all = samples
            .iter()
            .zip(&weights)
            .map(|(it, weights)| (it.0.rgb(), u32::from(weights[at]).pow(2)));
        let used = Vec::from_iter(all.filter(|(_, weight)| *weight > 0));
        is_hidden.push(used.is_empty());
        let total = used.iter().map(|(_, weight)| weight).sum::<u32>().max(1);
        for byte in ys.flat_map(|y| 3 * (y * width + xs.start)..3 * (y * width + xs.end)) {
            let mut sum = total / 2;
            for (rgb, weight) in &used {
                sum += u32::from(rgb[byte]) * weight;
            }
            rgb[byte] = (sum / total) as u8;
        }
    }
    is_hidden
}

/// Of the samples in which no box covers a block, those that are like the most typical. That also
/// leaves out whom the model missed.
fn showing_empty(
    samples: &[Sample],
    (xs, ys): &(Range<usize>, Range<usize>),
    [width, height]: [usize; 2],
) -> impl Iterator<Item = usize> {
    let block = [(xs.start, width), (ys.start, height), (xs.end, width), (ys.end, height)];
    let block = block.map(|(at, side)| at as f32 / side as f32);
    let is_free = |&at: &usize| !samples[at].1.iter().any(|&bbox| reaches(bbox, block));
    let free = Vec::from_iter((0..samples.len()).filter(is_free));
    let row = ys.start.midpoint(ys.end) * width;
    let bytes = (3 * (row + xs.start)..3 * (row + xs.end)).step_by(4);
    let apart = move |a: usize, b: usize| {
        let [a, b] = [a, b].map(|at| samples[at].0.rgb());
        bytes.clone().map(|at| u32::from(a[at].abs_diff(b[at]))).sum::<u32>() / bytes.len() as u32
    };
    let typical =
        free.iter().copied().min_by_key(|&a| free.iter().map(|&b| apart(a, b)).sum::<u32>());
    free.into_iter().filter(move |&at| typical.is_some_and(|typical| apart(at, typical) <= ALIKE))
}

/// Lowers each of a grid's weights to its distance from the nearest 0.
fn fade(weights: &mut [u8], across: usize) {
    for _ in 0..2 {
        for at in 0..weights.len() {
            let before = [(at % across > 0).then(|| at - 1), at.checked_sub(across)];
            weights[at] =
                before.iter().flatten().map(|&it| weights[it] + 1).fold(weights[at], u8::min);
        }
        weights.reverse();
    }
}

fn reaches(bbox: [f32; 4], block: [f32; 4]) -> bool {
    let [x1, y1, x2, y2] = bbox;
    let [across, down] = [x2 - x1, y2 - y1].map(|side| MARGIN * side);
    area(intersection([x1 - across, y1 - down, x2 + across, y2 + down], block)) > 0.0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The least and the most value in the scene of frames that are 9 but for the `white` ones of four
    /// columns, of which some are `found`.
    fn values(frames: &[(&[usize], &[usize])]) -> [u8; 2] {
        let size = Size::new(60, 10);
        let sample = |&(white, found): &(&[usize], &[usize])| {
            let is_white = |at: usize| white.contains(&(at / 3 % 60 / 16));
            let rgb = (0..size.area() * 3).map(|at| if is_white(at) { 255 } else { 9 });
            let bbox =
                |&at: &usize| [(16 * at + 2) as f32 / 60.0, 0.0, (16 * at + 14) as f32 / 60.0, 1.0];
            (Picture::new(size, rgb.collect()), found.iter().map(bbox).collect())
        };
        let scene = scene_of(&Vec::from_iter(frames.iter().map(sample)), size, 0, false).unwrap();
        let read = image::load_from_memory(&scene.jpeg.bytes).unwrap().into_rgb8().into_raw();
        [read.iter().min(), read.iter().max()].map(|it| *it.unwrap())
    }

    #[test]
    fn nobody_stays_who_was_found_or_passed_unseen_even_if_they_never_move() {
        assert_eq!(values(&[(&[0, 1, 3], &[0, 3]), (&[0, 3], &[0, 3]), (&[3], &[3])]), [9, 9]);
        assert_eq!(values(&[(&[1, 2], &[1, 2])]), [9, 9]);
        assert_eq!(values(&[(&[0, 1, 2, 3], &[0, 1, 2, 3])]), [128, 128]);
        // What no frame has a box on is part of the scene.
        assert!(values(&[(&[1], &[]), (&[1], &[])])[1] > 250);
    }
}
