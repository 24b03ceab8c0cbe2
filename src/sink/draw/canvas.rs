//! A picture to draw on, as RGB or straight in an encoder's I420, and how a frame gets onto it.

use crate::error::{Context, Error, Result};
use crate::geometry::{Resize, Size};
use crate::layout::{Colour, Component, Layout};
use crate::preprocess::{Channels, Preprocess};
use crate::sink::Delivery;

/// Takes three values and a 1 to three others.
type Matrix = [[f32; 4]; 3];

/// Red, green and blue.
pub type Rgb = [u8; 3];

/// A colour in a canvas's own values.
#[derive(Clone, Copy)]
pub struct Ink([u8; 3]);

/// An upright picture with 8-bit values.
pub struct Canvas {
    /// Its size may be a little over `visible`, for an encoder's sake.
    layout: Layout,
    visible: Size,
    bytes: Vec<u8>,
    from_rgb: Matrix,
    /// Where the frame lies: left, top, width and height.
    window: [f32; 4],
}

impl Canvas {
    pub fn rgb(size: Size) -> Self {
        Self::new(Layout::rgb(size), size, size.area() * 3)
    }

    /// With GStreamer's strides for `coded`, whose sides must be even.
    pub fn i420(visible: Size, coded: Size, colour: Colour, pixel_aspect: f32) -> Self {
        let mut len = 0;
        let components = [0, 1, 1].map(|shift| {
            let stride = (coded.width as usize >> shift).next_multiple_of(4);
            let offset = len;
            len += stride * (coded.height as usize >> shift);
            Component { offset, stride, step: 1, shift_x: shift, shift_y: shift }
        });
        Self::new(Layout { components, colour, pixel_aspect, ..Layout::rgb(coded) }, visible, len)
    }

    fn new(layout: Layout, visible: Size, len: usize) -> Self {
        let window = [0.0, 0.0, visible.width as f32, visible.height as f32];
        Self { layout, visible, bytes: vec![0; len], from_rgb: invert(layout.colour.0), window }
    }

    /// The delivery's picture, on the canvas that `blank` makes for it.
    pub fn of(delivery: &Delivery, mut blank: impl FnMut(&Layout) -> Self) -> Result<Self> {
        let mut canvas = None;
        if let Some(picture) = &delivery.picture {
            picture.read(&mut |frame, pixels| canvas.insert(blank(frame)).load(frame, pixels))?;
        }
        let report = &delivery.report;
        canvas.ok_or_else(|| {
            Error::failure(format!("{}: frame {} has no picture", report.source, report.frame))
        })
    }

    pub fn size(&self) -> Size {
        self.visible
    }

    /// Where a point, given in fractions of the frame, lies on the canvas.
    pub fn place(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        let [left, top, width, height] = self.window;
        [left + x * width, top + y * height]
    }

    /// The side of the squares of pixels that share a colour.
    pub fn grain(&self) -> f32 {
        (1 << self.layout.components[1].shift_x) as f32
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// An RGB canvas as a JPEG file.
    pub fn jpeg(&self, quality: u8) -> Result<Vec<u8>> {
        let (mut file, Size { width, height }) = (Vec::new(), self.visible);
        jpeg_encoder::Encoder::new(&mut file, quality)
            .encode(&self.bytes, width as u16, height as u16, jpeg_encoder::ColorType::Rgb)
            .context("JPEG")?;
        Ok(file)
    }

    pub fn ink(&self, rgb: Rgb) -> Ink {
        Ink(self.from_rgb.map(|row| weigh(row, rgb.map(f32::from))))
    }

    /// Lays `ink` over pixels `from..to` of row `y`; an `alpha` of 255 hides what was there.
    /// Whatever is off the canvas is left out.
    #[inline]
    pub fn span(&mut self, y: i32, from: i32, to: i32, ink: Ink, alpha: u8) {
        let Size { width, height } = self.layout.size;
        if !(0..height as i32).contains(&y) {
            return;
        }
        let [from, to] = [from, to].map(|x| x.clamp(0, width as i32) as usize);
        let (y, alpha) = (y as usize, u32::from(alpha));
        for (component, value) in self.layout.components.iter().zip(ink.0) {
            // A shared colour sample follows the top left pixel of its square.
            let side = 1 << component.shift_x;
            if y % side != 0 {
                continue;
            }
            let row = component.offset + y / side * component.stride;
            for x in from.div_ceil(side)..to.div_ceil(side) {
                let old = &mut self.bytes[row + x * component.step];
                *old = ((u32::from(*old) * (255 - alpha) + u32::from(value) * alpha) / 255) as u8;
            }
        }
    }

    pub(super) fn load(&mut self, frame: &Layout, pixels: &[u8]) {
        if frame.upright() != self.visible {
            self.fit(frame, pixels);
        } else {
            self.copy(frame, pixels);
        }
    }

    /// Scales a frame of another size, keeping its true shape, with black bars if need be.
    fn fit(&mut self, frame: &Layout, pixels: &[u8]) {
        let scaler = Preprocess {
            size: self.visible,
            channels_last: true,
            channels: Channels::Rgb,
            resize: Resize::Letterbox,
            crop_fraction: 1.0,
            pad: 0.0,
            scale: 1.0,
            mean: [0.0; 3],
            std: [1.0; 3],
        };
        let aspect = frame.upright_aspect() / self.layout.pixel_aspect;
        let pixel_aspect = if frame.orientation.transpose { aspect.recip() } else { aspect };
        let frame = Layout { pixel_aspect, ..*frame };
        let at = scaler.placement(&frame);
        self.window =
            [at.left as f32, at.top as f32, at.scaled.width as f32, at.scaled.height as f32];
        let rgb = scaler.apply(&frame, pixels).into_iter().map(|value| (value + 0.5) as u8);
        let (rgb, scaled) = (rgb.collect::<Vec<u8>>(), Layout::rgb(self.visible));
        if self.layout == scaled {
            self.bytes = rgb;
        } else {
            self.copy(&scaled, &rgb);
        }
    }

    /// Turns a frame of the same size upright and converts its colours. The padding repeats the
    /// last row and column.
    fn copy(&mut self, frame: &Layout, pixels: &[u8]) {
        let matrix = multiply(self.from_rgb, frame.colour.0);
        for (to, weights) in self.layout.components.into_iter().zip(matrix) {
            let samples = to.samples(self.layout.size);
            let terms: Vec<Term> = (frame.components.into_iter().zip(weights))
                .filter(|(_, weight)| weight.abs() > 1e-5)
                .map(|(from, weight)| Term {
                    weight,
                    columns: offsets(frame, from, false, samples.width, to.shift_x),
                    rows: offsets(frame, from, true, samples.height, to.shift_y),
                })
                .collect();
            let mut sums = vec![0.0; samples.width as usize];
            for y in 0..samples.height as usize {
                let row = self.bytes[to.offset + y * to.stride..].iter_mut().step_by(to.step);
                // Most video is in the encoder's colours already.
                if let [term] = &terms[..]
                    && (term.weight - 1.0).abs() < 1e-3
                    && weights[3].abs() < 0.1
                    && !frame.wide
                {
                    let pixels = &pixels[term.rows[y]..];
                    row.zip(&term.columns).for_each(|(out, &at)| *out = pixels[at]);
                    continue;
                }
                sums.fill(weights[3] + 0.5);
                terms.iter().for_each(|term| term.add_row(y, pixels, frame.wide, &mut sums));
                row.zip(&sums).for_each(|(out, &sum)| *out = sum as u8);
            }
        }
    }
}

/// One of a frame's components, as a part of one of the canvas's. A row's and a column's offsets
/// add up to an address.
struct Term {
    weight: f32,
    columns: Vec<usize>,
    rows: Vec<usize>,
}

impl Term {
    fn add_row(&self, y: usize, pixels: &[u8], wide: bool, sums: &mut [f32]) {
        let pixels = &pixels[self.rows[y]..];
        for (sum, &at) in sums.iter_mut().zip(&self.columns) {
            let high = if wide { pixels[at + 1] } else { 0 };
            *sum += self.weight * f32::from(u16::from_le_bytes([pixels[at], high]));
        }
    }
}

/// Where `component` lies in `frame` for `count` upright rows (if `down`) or columns that are
/// `1 << shift` pixels apart.
fn offsets(frame: &Layout, component: Component, down: bool, count: u32, shift: u32) -> Vec<usize> {
    let (last, flip) = match down {
        true => (frame.upright().height - 1, frame.orientation.flip_y),
        false => (frame.upright().width - 1, frame.orientation.flip_x),
    };
    let offset = |index: u32| {
        let upright = (index << shift).min(last);
        let stored = if flip { last - upright } else { upright } as usize;
        match down != frame.orientation.transpose {
            true => component.offset + (stored >> component.shift_y) * component.stride,
            false => (stored >> component.shift_x) * component.step,
        }
    };
    (0..count).map(offset).collect()
}

fn weigh(weights: [f32; 4], [a, b, c]: [f32; 3]) -> u8 {
    (weights[0] * a + weights[1] * b + weights[2] * c + weights[3] + 0.5) as u8
}

/// `first`, then `second`.
fn multiply(second: Matrix, first: Matrix) -> Matrix {
    second.map(|row| {
        let dot = |column: usize| (0..3).map(|k| row[k] * first[k][column]).sum::<f32>();
        [dot(0), dot(1), dot(2), dot(3) + row[3]]
    })
}

fn invert(m: Matrix) -> Matrix {
    let cofactor = |row: usize, column: usize| {
        let at = |down: usize, across: usize| m[(row + down) % 3][(column + across) % 3];
        at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1)
    };
    let determinant: f32 = (0..3).map(|column| m[0][column] * cofactor(0, column)).sum();
    [0, 1, 2].map(|row| {
        let [a, b, c] = [0, 1, 2].map(|column| cofactor(column, row) / determinant);
        [a, b, c, -(a * m[0][3] + b * m[1][3] + c * m[2][3])]
    })
}
