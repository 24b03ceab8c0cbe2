//! Puts a picture with nobody in it together from several frames.

use std::ops::Range;

use super::patch::paint_over;
use super::thumbnails::JPEG_QUALITY;
use crate::base::error::Result;
use crate::base::geometry::{Size, area, intersection};
use crate::frame::Picture;
use crate::store::objects::{EmptyScene, Jpeg};

/// The side of the squares in which frames are compared and mixed.
const BLOCK: usize = 8;
/// Two frames show the same in a block if its values differ by no more than this on average.
const ALIKE: u32 = 24;
/// Over this many blocks a frame fades out towards where it is not used, as the light changes.
const FADE: u8 = 12;
/// How far beyond its box an object or its shadow is taken to reach, as a share of the box's sides.
const MARGIN: f32 = 0.15;
/// A box shows the same in two frames if their squared difference is under this share of their variances.
const UNMOVED: f32 = 0.3;

/// A frame, and the boxes in it.
pub type Sample = (Picture, Vec<Found>);
/// A box in fractions of the frame, and whether it is a detection and no weak one.
pub type Found = ([f32; 4], bool);

pub fn scene_of(
    mut samples: Vec<Sample>,
    size: Size,
    time_ms: i64,
    is_blurred: bool,
) -> Result<EmptyScene> {
    add_missed(&mut samples);
    let mut rgb = vec![0; size.area() * 3];
    let is_hidden = mix(&samples, size, &mut rgb);
    // What is painted over counts as black, so a day keeps a picture that has little of that.
    let spread = rgb.iter().step_by(101);
    let brightness =
        (spread.clone().map(|&it| usize::from(it)).sum::<usize>() / spread.len()) as u8;
    paint_over(&mut rgb, [size.width, size.height].map(|side| side as usize), BLOCK, &is_hidden);
    let jpeg = Jpeg { bytes: Picture::new(size, rgb).to_jpeg(JPEG_QUALITY)?, is_blurred };
    Ok(EmptyScene { jpeg, time_ms, frames: samples.len() as u32, brightness })
}

/// Whoever was found in one frame, and looks the same in another, was missed there.
fn add_missed(samples: &mut [Sample]) {
    let missed = Vec::from_iter(samples.iter().enumerate().map(|(at, (picture, _))| {
        let others = samples.iter().enumerate().filter(|(other, _)| *other != at);
        let found = others.flat_map(|(_, (other, found))| {
            found.iter().filter(|&&(bbox, is_sure)| is_sure && is_unmoved(bbox, [picture, other]))
        });
        Vec::from_iter(found.copied())
    }));
    samples.iter_mut().zip(missed).for_each(|((_, found), missed)| found.extend(missed));
}

/// By the green of 16 by 16 points in the box.
fn is_unmoved(bbox: [f32; 4], pictures: [&Picture; 2]) -> bool {
    let Size { width, height } = pictures[0].size();
    let place = |axis: usize, step: usize, side: u32| {
        let share = bbox[axis] + (bbox[axis + 2] - bbox[axis]) * (step as f32 + 0.5) / 16.0;
        ((share * side as f32) as usize).min(side as usize - 1)
    };
    let green =
        |at: usize| 3 * (place(1, at / 16, height) * width as usize + place(0, at % 16, width)) + 1;
    let [a, b] =
        pictures.map(|it| std::array::from_fn::<_, 256, _>(|at| f32::from(it.rgb()[green(at)])));
    let apart =
        |a: [f32; 256], b: [f32; 256]| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
    let spread = |all: [f32; 256]| apart(all, [all.iter().sum::<f32>() / 256.0; 256]);
    apart(a, b) <= UNMOVED * (spread(a) + spread(b))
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
    let is_free = |&at: &usize| !samples[at].1.iter().any(|&(bbox, _)| reaches(bbox, block));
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
            (Picture::new(size, rgb.collect()), found.iter().map(|at| (bbox(at), true)).collect())
        };
        let scene = scene_of(Vec::from_iter(frames.iter().map(sample)), size, 0, false).unwrap();
        let read = image::load_from_memory(&scene.jpeg.bytes).unwrap().into_rgb8().into_raw();
        [read.iter().min(), read.iter().max()].map(|it| *it.unwrap())
    }

    #[test]
    fn nobody_stays_who_was_found_or_passed_unseen_even_if_they_never_move() {
        assert_eq!(values(&[(&[0, 1, 3], &[0, 3]), (&[0, 3], &[0, 3]), (&[3], &[3])]), [9, 9]);
        assert_eq!(values(&[(&[1], &[1]), (&[1], &[])]), [9, 9]);
        assert_eq!(values(&[(&[1, 2], &[1, 2])]), [9, 9]);
        assert_eq!(values(&[(&[0, 1, 2, 3], &[0, 1, 2, 3])]), [128, 128]);
        // What no frame has a box on is part of the scene.
        assert!(values(&[(&[1], &[]), (&[1], &[])])[1] > 250);
    }
}
