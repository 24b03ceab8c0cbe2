//! What the models found: masks, boxes, poses, labels, top classes, and the trails of tracks.

use std::collections::{BTreeMap, VecDeque};
use std::iter::successors;

use super::canvas::{Canvas, DARK, Rgb};
use super::shapes::CanvasPoint;
use super::text::Brush;
use crate::base::geometry::{edges, iou};
use crate::base::report::{Attribute, Detection, FrameReport, Mask};
use crate::base::rotated;

/// Neighbours differ clearly, and none is the colour of a line or zone.
const PALETTE: [Rgb; 10] = [
    [52, 211, 120],
    [255, 106, 92],
    [66, 135, 255],
    [255, 159, 46],
    [186, 112, 255],
    [255, 110, 190],
    [170, 224, 60],
    [0, 150, 150],
    [222, 184, 145],
    [165, 180, 255],
];

/// The pairs of COCO's 17 keypoints that are joined by a limb.
#[rustfmt::skip]
const LIMBS: [(usize, usize); 16] = [
    (0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8),
    (8, 10), (5, 11), (6, 12), (11, 12), (11, 13), (13, 15), (12, 14), (14, 16),
];
const MARK: Rgb = [225, 20, 30];
const MIN_KEYPOINT_SCORE: f32 = 0.5;
const MASK_ALPHA: u8 = 110;
/// A label that overlaps a better one by more than this is left out.
const MAX_LABEL_IOU: f32 = 0.1;
const TRAIL_MS: f64 = 2000.0;
/// Bounds a trail when times do not advance.
const TRAIL_POINTS: usize = 128;

/// A track has a colour of its own, and anything else its class's. A part has its object's.
fn colour(report: &FrameReport, detection: &Detection) -> Rgb {
    let ancestors = successors(Some(detection), |part| report.detections.get(part.parent?));
    let object = ancestors.take(report.detections.len()).last().unwrap_or(detection);
    palette(object.track.unwrap_or(object.class.into()))
}

fn palette(number: u64) -> Rgb {
    PALETTE[(number % PALETTE.len() as u64) as usize]
}

/// Weakest first, so that the best end up on top. A weak detection shows while it holds a track.
fn shown(report: &FrameReport) -> impl DoubleEndedIterator<Item = &Detection> {
    let held = report.weak.iter().filter(|detection| detection.track.is_some());
    report.detections.iter().chain(held).rev()
}

fn fraction(report: &FrameReport, [x, y]: CanvasPoint) -> CanvasPoint {
    [x / report.width as f32, y / report.height as f32]
}

fn placed_box(canvas: &Canvas, report: &FrameReport, detection: &Detection) -> [f32; 4] {
    let [x1, y1, x2, y2] = detection.bbox;
    let [[x1, y1], [x2, y2]] = [[x1, y1], [x2, y2]].map(|at| canvas.place(fraction(report, at)));
    [x1, y1, x2, y2]
}

fn placed_corners(canvas: &Canvas, report: &FrameReport, turned: [f32; 5]) -> [CanvasPoint; 4] {
    rotated::corners(turned).map(|corner| canvas.place(fraction(report, corner)))
}

pub fn masks(brush: &mut Brush, report: &FrameReport) {
    for detection in shown(report) {
        if let Some(mask) = &detection.mask {
            tint(&mut brush.canvas, mask, colour(report, detection));
        }
    }
}

/// A mask runs down the columns and a canvas along the rows. Going across, only the rows where a
/// column differs from the one before start or end a span.
pub(super) fn tint(canvas: &mut Canvas, mask: &Mask, colour: Rgb) {
    let ink = canvas.ink(colour);
    let [height, width] = mask.size.map(|side| u64::from(side.max(1)));
    // Each run of each column, as its top and bottom row at its left edge and at its right.
    let (mut edges, mut end) = (BTreeMap::<i32, Vec<i32>>::new(), 0);
    for (index, &length) in mask.counts.iter().enumerate() {
        let mut at = end;
        end = (end + u64::from(length)).min(width * height);
        // A run may go on through several columns.
        while index % 2 == 1 && at < end {
            let (x, top) = (at / height, at % height);
            let bottom = height.min(top + end - at);
            let [[x1, y1], [x2, y2]] = [(x, top), (x + 1, bottom)].map(|(x, y)| {
                let point = canvas.place([x as f32 / width as f32, y as f32 / height as f32]);
                point.map(|position| position.round() as i32)
            });
            for x in [x1, x2] {
                edges.entry(x).or_default().extend([y1, y2]);
            }
            at += bottom - top;
        }
    }
    let mut starts = vec![None; canvas.size().height as usize];
    for (x, mut rows) in edges {
        rows.sort_unstable();
        for y in rows.chunks_exact(2).flat_map(|pair| pair[0]..pair[1]) {
            let Some(start) = starts.get_mut(y as usize) else { continue };
            match start.take() {
                Some(from) => canvas.span(y, from, x, ink, MASK_ALPHA),
                None => *start = Some(x),
            }
        }
    }
}

pub fn outlines(brush: &mut Brush, report: &FrameReport) {
    for detection in shown(report) {
        let ink = brush.canvas.ink(colour(report, detection));
        let is_thin = detection.mask.is_some() || detection.parent.is_some();
        let width = if is_thin { brush.width / 2.0 } else { brush.width };
        let area @ [_, top, _, bottom] = placed_box(&brush.canvas, report, detection);
        if let Some(turned) = detection.rotated {
            for [from, to] in edges(&placed_corners(&brush.canvas, report, turned)) {
                brush.canvas.stroke(from, to, width, ink);
            }
        } else {
            brush.canvas.outline(area, width, ink);
        }

        let place = |&[x, y, score]: &[f32; 3]| {
            (score >= MIN_KEYPOINT_SCORE).then(|| brush.canvas.place(fraction(report, [x, y])))
        };
        let joints: Vec<Option<CanvasPoint>> = detection.keypoints.iter().map(place).collect();
        for &(a, b) in if joints.len() == 17 { &LIMBS[..] } else { &[] } {
            if let (Some(a), Some(b)) = (joints[a], joints[b]) {
                brush.canvas.stroke(a, b, brush.width, ink);
            }
        }
        // Dots of the usual size would cover a small face.
        let dot = brush.width.min((bottom - top) / 32.0).max(0.6);
        for joint in joints.into_iter().flatten() {
            brush.canvas.stroke(joint, joint, dot * 3.2, ink);
            brush.canvas.stroke(joint, joint, dot * 1.8, brush.canvas.ink([255; 3]));
        }
    }
}

/// A bold frame with white edges, which shows on any background. It stands off, to hide nothing.
pub fn mark(brush: &mut Brush, report: &FrameReport, track: u64, caption: &str) {
    let Some(found) = shown(report).rfind(|found| found.track == Some(track)) else { return };
    let [left, top, right, bottom] = placed_box(&brush.canvas, report, found);
    let around = |by: f32| [left - by, top - by, right + by, bottom + by];
    let unit = brush.width;
    brush.canvas.outline(around(5.0 * unit), 4.0 * unit, brush.canvas.ink([255; 3]));
    brush.canvas.outline(around(4.0 * unit), 2.0 * unit, brush.canvas.ink(MARK));
    let corner = [(left + right - brush.text.width(caption)) / 2.0, bottom + 5.0 * unit];
    brush.text.tag(&mut brush.canvas, corner, caption, MARK);
}

/// What is known of an object. A part has only its attributes, as its place shows what it is.
pub(super) fn caption(detection: &Detection) -> String {
    let name = match (detection.parent, detection.track) {
        (Some(_), _) => None,
        (None, Some(track)) => Some(format!("{} #{track}", detection.label)),
        (None, None) => Some(format!("{} {:.2}", detection.label, detection.score)),
    };
    // Where several labels hold, the best is there twice.
    let answers = || detection.attributes.iter();
    let is_repeat = |name: &str, label| {
        let mut parts = answers().filter(|(other, _)| ***other != *name);
        parts.any(|(other, it)| Attribute::is_part_of(other, name) && it.label == label)
    };
    let attributes = answers().filter(|(name, it)| !is_repeat(name, it.label.clone()));
    let attributes = attributes.map(|(_, answer)| answer.label.to_string());
    let speed = detection.speed_kmh.map(|speed| format!("{speed:.0} km/h"));
    name.into_iter().chain(attributes).chain(speed).collect::<Vec<_>>().join(" · ")
}

/// In a crowd, labels for all would hide each other and the people.
pub fn labels(brush: &mut Brush, report: &FrameReport) {
    let (line, mut taken) = (brush.text.height(), Vec::new());
    for detection in shown(report).rev() {
        let text = caption(detection);
        if text.is_empty() {
            continue;
        }
        let [left, top, right, bottom] = placed_box(&brush.canvas, report, detection);
        let corners = detection.rotated.map(|turned| placed_corners(&brush.canvas, report, turned));
        let highest = corners.into_iter().flatten().min_by(|a, b| a[1].total_cmp(&b[1]));
        let corner = match detection.parent {
            // Below it, away from its object's own label.
            Some(_) => [(left + right - brush.text.width(&text)) / 2.0, bottom],
            None => [highest.map_or(left, |[x, _]| x), if top >= line { top - line } else { top }],
        };
        let area = brush.text.area(&brush.canvas, corner, &text);
        if taken.iter().all(|&better| iou(better, area) <= MAX_LABEL_IOU) {
            brush.text.tag(&mut brush.canvas, corner, &text, colour(report, detection));
            taken.push(area);
        }
    }
    for (rank, answer) in report.top.iter().enumerate() {
        let corner = [line / 2.0, line / 2.0 + rank as f32 * (line + 2.0)];
        let text = format!("{:.2}  {}", answer.score, answer.label);
        brush.text.tag(&mut brush.canvas, corner, &text, if rank == 0 { PALETTE[0] } else { DARK });
    }
}

/// Where each track's foot point has been lately: times, and fractions of the frame.
#[derive(Default)]
pub struct Trails(BTreeMap<u64, VecDeque<(f64, CanvasPoint)>>);

impl Trails {
    pub fn follow(&mut self, report: &FrameReport) {
        for detection in shown(report) {
            let (Some(track), [x1, _, x2, y2]) = (detection.track, detection.bbox) else {
                continue;
            };
            let foot = fraction(report, [(x1 + x2) / 2.0, y2]);
            self.0.entry(track).or_default().push_back((report.pts_ms, foot));
        }
        self.0.retain(|_, trail| {
            trail.retain(|(time, _)| report.pts_ms - time <= TRAIL_MS);
            trail.drain(..trail.len().saturating_sub(TRAIL_POINTS));
            !trail.is_empty()
        });
    }

    pub fn draw(&self, brush: &mut Brush) {
        for (&track, trail) in &self.0 {
            let ink = brush.canvas.ink(palette(track));
            for (index, (from, to)) in trail.iter().zip(trail.iter().skip(1)).enumerate() {
                let [from, to] = [from.1, to.1].map(|point| brush.canvas.place(point));
                let width = brush.width * (0.5 + index as f32 / trail.len() as f32);
                brush.canvas.stroke(from, to, width, ink);
            }
        }
    }
}
