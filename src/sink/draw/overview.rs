//! A source's heat map and its paths, over the picture of its empty scene.

use std::f32::consts::TAU;

use image::imageops::{blur, sample_bilinear};
use image::{ImageBuffer, Luma, RgbImage};

use super::canvas::{Canvas, DARK, Rgb};
use super::rules;
use super::text::{Brush, Typesetter};
use crate::base::error::{Context, Result};
use crate::base::geometry::{Size, iou};
use crate::frame::{Image, Picture, Raster};
use crate::sink::rules::OutputRules;
use crate::store::{HEAT_GRID, Overview, Trail};

/// From little time to much.
const HEAT: [Rgb; 5] =
    [[48, 70, 220], [20, 190, 210], [120, 220, 70], [255, 210, 30], [225, 30, 30]];
/// Of paths that lead right, down, left and up, and right again.
const HEADINGS: [Rgb; 5] =
    [[255, 120, 20], [235, 40, 140], [30, 130, 255], [20, 190, 90], [255, 120, 20]];
/// The share of the visited cells that are cooler than the hottest colour. One parked car must not
/// leave all the rest cold.
const HOTTEST: f32 = 0.99;
/// How far heat spreads, in cells.
const SPREAD: f32 = 1.6;
const BLANK: Rgb = [226, 229, 234];
const WHITE: Rgb = [255; 3];
const WARNING: Rgb = [200, 20, 40];

/// What is drawn between the scene and its lines and zones.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Layer {
    None,
    /// Where objects spent their time.
    Heat,
    Paths,
}

impl Overview {
    /// The whole scene with `layer`, the rules, and what never moves. With `has_key`, it names its
    /// source and explains its colours.
    pub fn picture(&self, layer: Layer, longest_side: u32, has_key: bool) -> Result<Picture> {
        let mut scene = self.background()?;
        if layer == Layer::Heat {
            lay_heat(&mut scene, &self.heat);
        }
        let own = Size::new(scene.width(), scene.height());
        let frame = Image::rgb(own, 3 * own.width as usize, &scene)?.to_frame();
        let size = fitted([own.width, own.height], longest_side);
        let (mut raster, mut text) = (Raster::rgb(size), Typesetter::new());
        raster.show(frame.layout());
        let side = (size.area() as f32).sqrt();
        text.set_height((side / 88.0).round().max(7.0) * 2.0);
        let mut brush =
            Brush { canvas: Canvas(&mut raster), text: &mut text, width: (side / 480.0).max(1.5) };
        let (lines, zones) = (self.lines.clone(), self.zones.clone());
        if layer == Layer::Paths {
            self.trails.iter().for_each(|trail| draw_trail(&mut brush, trail, self.trails.len()));
        }
        rules::shapes(&mut brush, &OutputRules { lines, zones, ..OutputRules::default() });
        if layer != Layer::None {
            self.label(&mut brush);
        }
        if has_key {
            draw_key(&mut brush, &self.source, layer);
        }
        frame.picture_of(&raster)
    }

    /// The scene with less colour, or a blank of its shape.
    fn background(&self) -> Result<RgbImage> {
        let Some(jpeg) = &self.scene else {
            let Size { width, height } = fitted(self.frame.unwrap_or([16, 9]), 960);
            return Ok(RgbImage::from_pixel(width, height, BLANK.into()));
        };
        let scene = image::load_from_memory(jpeg);
        let mut scene =
            scene.with_context(|| format!("the stored scene of {}", self.source))?.into_rgb8();
        for pixel in scene.pixels_mut() {
            let grey = (pixel.0.iter().map(|&it| u32::from(it)).sum::<u32>() / 3) as u8;
            pixel.0 = mix(pixel.0, [grey; 3], 0.6);
        }
        Ok(scene)
    }

    fn label(&self, Brush { canvas, text, width }: &mut Brush) {
        let lines = self
            .lines
            .iter()
            .map(|it| (&it.name, vec![it.from, it.from, it.from, it.to], rules::LINE));
        let zones = self.zones.iter().map(|it| (&it.name, it.points.clone(), rules::ZONE));
        for (name, points, colour) in lines.chain(zones) {
            let mean =
                |axis: usize| points.iter().map(|it| it[axis]).sum::<f64>() / points.len() as f64;
            let [x, y] = canvas.place([0, 1].map(|axis| mean(axis) as f32));
            let corner = [x - text.width(name) / 2.0, y - text.height() / 2.0];
            text.tag(canvas, corner, name, colour);
        }
        let mut tags = Vec::<[f32; 4]>::new();
        for still in &self.stills {
            let [x1, y1, x2, y2] = still.bbox;
            let ([x1, y1], [x2, y2]) = (canvas.place([x1, y1]), canvas.place([x2, y2]));
            canvas.outline([x1, y1, x2, y2], *width, canvas.ink(WARNING));
            let (corner, words) =
                ([x1, y1 - text.height()], format!("{}: never moves", still.label));
            let tag = text.area(canvas, corner, &words);
            // Of neighbours, only the one that stays longest is named.
            if tags.iter().all(|other| iou(*other, tag) == 0.0) {
                text.tag(canvas, corner, &words, WARNING);
                tags.push(tag);
            }
        }
    }
}

fn fitted(sides: [u32; 2], longest_side: u32) -> Size {
    let scale = f64::from(longest_side) / f64::from(sides[0].max(sides[1]).max(1));
    let [width, height] = sides.map(|side| (f64::from(side) * scale).round().max(1.0) as u32);
    Size::new(width, height)
}

fn mix(from: Rgb, to: Rgb, share: f32) -> Rgb {
    [0, 1, 2].map(|i| (f32::from(from[i]) + share * (f32::from(to[i]) - f32::from(from[i]))) as u8)
}

/// The colour that `share` of the way through `colours`.
fn ramp(colours: &[Rgb; 5], share: f32) -> Rgb {
    let place = share.clamp(0.0, 0.999) * 4.0;
    mix(colours[place as usize], colours[place as usize + 1], place.fract())
}

fn lay_heat(scene: &mut RgbImage, seconds: &[f32]) {
    let most = seconds.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let [columns, rows] = HEAT_GRID.map(|cells| cells as u32);
    let cell = |x, y| Luma([seconds[(y * columns + x) as usize] / most]);
    let heat = blur(&ImageBuffer::from_fn(columns, rows, cell), SPREAD);
    let visited = heat.iter().zip(seconds).filter(|(_, own)| **own > 0.0);
    let mut visited = Vec::from_iter(visited.map(|(&spread, _)| spread));
    visited.sort_by(f32::total_cmp);
    let Some(hottest) = visited.get((visited.len() as f32 * HOTTEST) as usize) else { return };
    let (width, height) = (scene.width() as f32, scene.height() as f32);
    for (x, y, pixel) in scene.enumerate_pixels_mut() {
        let Some(Luma([here])) =
            sample_bilinear(&heat, (x as f32 + 0.5) / width, (y as f32 + 0.5) / height)
        else {
            continue;
        };
        let share = (here / hottest).sqrt();
        pixel.0 = mix(pixel.0, ramp(&HEAT, share), (share * 3.5).min(0.75));
    }
}

/// In the colour of its heading, with a dot at its end. Of many, each is thinner.
fn draw_trail(Brush { canvas, width, .. }: &mut Brush, trail: &Trail, count: usize) {
    let points = Vec::from_iter(trail.iter().map(|&point| canvas.place(point)));
    let (Some(first), Some(&last)) = (points.first(), points.last()) else { return };
    let heading = ((last[1] - first[1]).atan2(last[0] - first[0]) / TAU).rem_euclid(1.0);
    let (ink, width) =
        (canvas.ink(ramp(&HEADINGS, heading)), *width * if count > 100 { 0.6 } else { 1.1 });
    points.windows(2).for_each(|pair| canvas.stroke(pair[0], pair[1], width, ink));
    canvas.stroke(last, last, width + 5.0, canvas.ink(DARK));
    canvas.stroke(last, last, width + 3.5, ink);
}

fn draw_key(Brush { canvas, text, .. }: &mut Brush, source: &str, layer: Layer) {
    let (meaning, names, colours) = match layer {
        Layer::None => return,
        Layer::Heat => ("time spent", &["little", "  ", "  ", "  ", "much"][..], HEAT),
        Layer::Paths => ("heading", &["right", "down", "left", "up"][..], HEADINGS),
    };
    let (mut left, title) = (0.0, format!("{source}: {meaning}"));
    for (name, colour) in [(&*title, WHITE)].into_iter().chain(names.iter().copied().zip(colours)) {
        text.tag(canvas, [left, 0.0], name, colour);
        left += text.width(name).floor();
    }
}
