//! From a frame and what is drawn over it to a picture's bytes. This is the CPU twin of the kernels
//! `render` and `blend` in `kernels.cu`.

use super::layout::{Colour, Component, Layout};
use super::preprocess::Preprocess;
use crate::base::geometry::{Placement, Region, Resize, Size};

/// Takes three values and a 1 to three others.
type Matrix = [[f32; 4]; 3];

/// A picture to be made: upright, with 8-bit values, as RGB or straight in an encoder's I420.
pub struct Raster {
    /// Its size may be a little over `visible`, for an encoder's sake. The padding repeats the last
    /// row and column.
    pub layout: Layout,
    pub visible: Size,
    pub fit: Scaling,
    /// Laid over the frame in this order.
    pub spans: Vec<Span>,
    pub(super) from_rgb: Matrix,
    pub(super) len: usize,
}

/// How a frame gets onto a raster.
#[derive(Clone, Copy)]
pub enum Scaling {
    /// Pixel for pixel; both have the same size.
    Copy,
    /// Bilinearly, with black around it.
    Scale(Placement),
}

/// Pixels `from..to` of row `y`, which all lie in the raster. A colour sample that several pixels
/// share follows the top left one.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Span {
    pub y: u16,
    pub from: u16,
    pub to: u16,
    /// In the raster's own values.
    pub ink: [u8; 3],
    /// 255 hides what was there.
    pub alpha: u8,
}

impl Raster {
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
        let from_rgb = invert(layout.colour.0);
        Self { layout, visible, fit: Scaling::Copy, spans: Vec::new(), from_rgb, len }
    }

    /// Shows the whole of `frame` in its true shape, with black bars if need be.
    pub fn show(&mut self, frame: &Layout) {
        if frame.upright() == self.visible {
            return;
        }
        let aspect = frame.upright_aspect() / self.layout.pixel_aspect;
        let place = |resize| Placement::new(resize, 1.0, frame.upright(), aspect, self.visible);
        let boxed = place(Resize::Letterbox);
        // A bar of a pixel or two would only be the rounding of the raster's size.
        let fills = boxed.left <= 1 && boxed.top <= 1;
        self.fit = Scaling::Scale(if fills { place(Resize::Stretch) } else { boxed });
    }

    /// Fills the raster with `region`.
    pub fn stretch(&mut self, region: Region) {
        self.fit = Scaling::Scale(Placement::new(Resize::Stretch, 1.0, region, 1.0, self.visible));
    }

    /// The number of its bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// A colour in its own values.
    pub fn ink(&self, rgb: [u8; 3]) -> [u8; 3] {
        let [r, g, b] = rgb.map(f32::from);
        self.from_rgb.map(|row| (row[0] * r + row[1] * g + row[2] * b + row[3] + 0.5) as u8)
    }

    /// What takes values in `colour` to its own.
    pub fn conversion_from(&self, colour: Colour) -> Matrix {
        multiply(self.from_rgb, colour.0)
    }

    /// `frame` must have been checked against `pixels`.
    pub fn render(&self, frame: &Layout, pixels: &[u8]) -> Vec<u8> {
        let mut bytes = match self.fit {
            Scaling::Copy => self.convert(frame, pixels),
            Scaling::Scale(placement) => {
                let (rgb, scaled) =
                    (Layout::rgb(self.visible), self.scale(frame, pixels, placement));
                if self.layout == rgb { scaled } else { self.convert(&rgb, &scaled) }
            }
        };
        self.spans.iter().for_each(|span| self.blend(span, &mut bytes));
        bytes
    }

    fn scale(&self, frame: &Layout, pixels: &[u8], placement: Placement) -> Vec<u8> {
        let scaler = Preprocess { channels_last: true, ..Preprocess::plain(self.visible) };
        let values = scaler.apply_at(frame, pixels, &placement);
        values.into_iter().map(|value| (value + 0.5) as u8).collect()
    }

    /// Turns a frame of the same size upright and converts its colours.
    fn convert(&self, frame: &Layout, pixels: &[u8]) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        let matrix = self.conversion_from(frame.colour);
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
            // Most video is in the encoder's colours already, and its rows lie side by side.
            let is_same = |term: &&Term| (term.weight - 1.0).abs() < 1e-3 && weights[3].abs() < 0.1;
            let same = terms.first().filter(|_| terms.len() == 1 && !frame.wide).filter(is_same);
            let is_plain = |term: &Term| term.columns.iter().copied().eq(0..term.columns.len());
            let is_plain = to.step == 1 && same.is_some_and(is_plain);
            let mut sums = vec![0.0; samples.width as usize];
            for y in 0..samples.height as usize {
                let row = &mut bytes[to.offset + y * to.stride..];
                match same.map(|term| (&term.columns, &pixels[term.rows[y]..])) {
                    Some((_, from)) if is_plain => {
                        row[..sums.len()].copy_from_slice(&from[..sums.len()]);
                    }
                    Some((columns, from)) => {
                        let row = row.iter_mut().step_by(to.step);
                        row.zip(columns).for_each(|(out, &at)| *out = from[at]);
                    }
                    None => {
                        sums.fill(weights[3] + 0.5);
                        for term in &terms {
                            term.add_row(y, pixels, frame.wide, &mut sums);
                        }
                        let row = row.iter_mut().step_by(to.step);
                        row.zip(&sums).for_each(|(out, &sum)| *out = sum as u8);
                    }
                }
            }
        }
        bytes
    }

    fn blend(&self, span: &Span, bytes: &mut [u8]) {
        let ([y, from, to], alpha) =
            ([span.y, span.from, span.to].map(usize::from), u32::from(span.alpha));
        for (component, value) in self.layout.components.iter().zip(span.ink) {
            let side = 1 << component.shift_x;
            if y % side != 0 {
                continue;
            }
            let row = component.offset + y / side * component.stride;
            for x in from.div_ceil(side)..to.div_ceil(side) {
                let old = &mut bytes[row + x * component.step];
                *old = ((u32::from(*old) * (255 - alpha) + u32::from(value) * alpha) / 255) as u8;
            }
        }
    }
}

/// One of a frame's components, as a part of one of the raster's. A row's and a column's offsets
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
