//! A picture to draw on. Drawing only lists spans of pixels: the frame lays them over itself
//! afterwards, wherever its own pixels are.

use crate::base::geometry::Size;
use crate::frame::{Raster, Scaling, Span};

/// Red, green and blue.
pub type Rgb = [u8; 3];

pub const DARK: Rgb = [17, 20, 26];

/// A colour in a canvas's own values.
#[derive(Clone, Copy)]
pub struct Ink([u8; 3]);

pub struct Canvas<'a>(pub &'a mut Raster);

impl Canvas<'_> {
    pub fn size(&self) -> Size {
        self.0.visible
    }

    /// Where a point, given in fractions of the frame, lies on the canvas.
    pub fn place(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        let (left, top, size) = match self.0.fit {
            Scaling::Copy => (0, 0, self.size()),
            Scaling::Scale(at) => (at.left, at.top, at.scaled),
        };
        [left as f32 + x * size.width as f32, top as f32 + y * size.height as f32]
    }

    /// The side of the squares of pixels that share a colour.
    pub fn grain(&self) -> f32 {
        (1 << self.0.layout.components[1].shift_x) as f32
    }

    pub fn ink(&self, rgb: Rgb) -> Ink {
        Ink(self.0.ink(rgb))
    }

    /// Lays `ink` over pixels `from..to` of row `y`; an `alpha` of 255 hides what was there.
    /// Whatever is off the canvas is left out.
    #[inline]
    pub fn span(&mut self, y: i32, from: i32, to: i32, Ink(ink): Ink, alpha: u8) {
        let Size { width, height } = self.0.layout.size;
        let [from, to] = [from, to].map(|x| x.clamp(0, width as i32) as u16);
        if !(0..height as i32).contains(&y) || from >= to || alpha == 0 {
            return;
        }
        match self.0.spans.last_mut() {
            Some(last)
                if (last.y, last.to, last.ink, last.alpha) == (y as u16, from, ink, alpha) =>
            {
                last.to = to;
            }
            _ => self.0.spans.push(Span { y: y as u16, from, to, ink, alpha }),
        }
    }
}
