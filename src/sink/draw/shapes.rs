//! Rectangles, strokes and polygons. Any coordinates are safe: work is clipped to the canvas.

use std::ops::Range;

use super::canvas::{Canvas, Ink};
use crate::base::geometry::edges;

/// x and y in the canvas's pixels.
pub type CanvasPoint = [f32; 2];

impl Canvas<'_> {
    /// The rows from `top` to `bottom` that exist, with the one an encoder may add.
    fn rows(&self, top: f32, bottom: f32) -> Range<i32> {
        (top as i32).max(0)..(bottom as i32).min(self.size().height as i32 + 1)
    }

    /// Fills a box (x1, y1, x2, y2), with its edges rounded to whole pixels.
    pub fn fill(&mut self, area: [f32; 4], ink: Ink, alpha: u8) {
        let [left, top, right, bottom] = area.map(f32::round);
        for y in self.rows(top, bottom) {
            self.span(y, left as i32, right as i32, ink, alpha);
        }
    }

    /// The nearest position at which colour can change sharply.
    pub fn snap(&self, position: f32) -> f32 {
        (position / self.grain()).round() * self.grain()
    }

    /// A border inside a box.
    pub fn outline(&mut self, area: [f32; 4], width: f32, ink: Ink) {
        let [left, top, right, bottom] = area.map(|edge| self.snap(edge));
        let width = self.snap(width).max(self.grain());
        self.fill([left, top, right, top + width], ink, 255);
        self.fill([left, bottom - width, right, bottom], ink, 255);
        self.fill([left, top, left + width, bottom], ink, 255);
        self.fill([right - width, top, right, bottom], ink, 255);
    }

    /// A smooth line with round ends; a dot if they coincide.
    pub fn stroke(&mut self, from: CanvasPoint, to: CanvasPoint, width: f32, ink: Ink) {
        let reach = width / 2.0 + 0.5;
        let (dx, dy) = (to[0] - from[0], to[1] - from[1]);
        let squared_length = (dx * dx + dy * dy).max(1e-6);
        let right_edge = self.size().width as i32;
        for y in self.rows(from[1].min(to[1]) - reach, from[1].max(to[1]) + reach + 1.0) {
            let down = y as f32 + 0.5 - from[1];
            // Only the stretch of the line that comes within reach of this row matters.
            let [a, b] = match dy.abs() > 1e-3 {
                true => [down - reach, down + reach].map(|down| (down / dy).clamp(0.0, 1.0) * dx),
                false => [0.0, dx],
            };
            let (left, right) = (from[0] + a.min(b) - reach, from[0] + a.max(b) + reach);
            for x in (left as i32).max(0)..=(right as i32).min(right_edge) {
                let across = x as f32 + 0.5 - from[0];
                let along = ((across * dx + down * dy) / squared_length).clamp(0.0, 1.0);
                let (off_x, off_y) = (across - along * dx, down - along * dy);
                let cover = reach - (off_x * off_x + off_y * off_y).sqrt();
                self.span(y, x, x + 1, ink, (cover * 255.0) as u8);
            }
        }
    }

    /// Fills a polygon by the even-odd rule.
    pub fn fill_polygon(&mut self, corners: &[CanvasPoint], ink: Ink, alpha: u8) {
        let mut crossings = Vec::new();
        for y in self.rows(0.0, f32::MAX) {
            let middle = y as f32 + 0.5;
            crossings.clear();
            for [a, b] in edges(corners).filter(|[a, b]| (a[1] <= middle) != (b[1] <= middle)) {
                let x = a[0] + (middle - a[1]) / (b[1] - a[1]) * (b[0] - a[0]);
                crossings.push(x.round() as i32);
            }
            crossings.sort_unstable();
            for pair in crossings.chunks_exact(2) {
                self.span(y, pair[0], pair[1], ink, alpha);
            }
        }
    }
}
