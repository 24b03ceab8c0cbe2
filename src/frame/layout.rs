//! How to read a frame's bytes. One description covers planar, semi-planar and packed YUV, RGB and
//! grey at 8 to 16 bits, so one kernel reads them all.

use crate::base::error::{Error, Result};
use crate::base::geometry::{MAX_SIDE, Orientation, Size};

/// Where one of a pixel's three values lies: pixel (x, y) is at byte
/// `offset + (y >> shift_y) * stride + (x >> shift_x) * step`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Component {
    pub offset: usize,
    pub stride: usize,
    pub step: usize,
    pub shift_x: u32,
    pub shift_y: u32,
}

impl Component {
    /// How many samples it has across and down in a frame of `size`.
    pub fn samples(&self, size: Size) -> Size {
        Size::new(size.width.div_ceil(1 << self.shift_x), size.height.div_ceil(1 << self.shift_y))
    }
}

/// Takes three stored values and a 1 to red, green and blue from 0 to 255.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Colour(pub [[f32; 4]; 3]);

impl Colour {
    /// For 8-bit red, green and blue.
    pub const RGB: Self = Self([[1., 0., 0., 0.], [0., 1., 0., 0.], [0., 0., 1., 0.]]);

    /// For Y, U and V. `kr` and `kb` are the matrix's luma weights of red and blue. Values have
    /// `depth` bits, stored `shift` bits up (10 and 6 in P010).
    pub fn yuv(kr: f32, kb: f32, full_range: bool, depth: u32, shift: u32) -> Self {
        let unit = (1u32 << (depth - 8 + shift)) as f32;
        let top = (((1u32 << depth) - 1) << shift) as f32;
        let (black, luma, chroma) = if full_range {
            (0.0, 255.0 / top, 255.0 / top)
        } else {
            (16.0 * unit, 255.0 / (219.0 * unit), 255.0 / (224.0 * unit))
        };
        let (red, blue, kg) = (2.0 * (1.0 - kr), 2.0 * (1.0 - kb), 1.0 - kr - kb);
        Self([[0.0, red], [-blue * kb / kg, -red * kr / kg], [blue, 0.0]].map(|[u, v]| {
            [luma, u * chroma, v * chroma, -black * luma - (u + v) * chroma * 128.0 * unit]
        }))
    }

    /// Red, green and blue, clipped to 0..=255.
    #[inline]
    pub fn to_rgb(self, [a, b, c]: [f32; 3]) -> [f32; 3] {
        self.0.map(|row| (row[0] * a + row[1] * b + row[2] * c + row[3]).clamp(0.0, 255.0))
    }
}

/// Everything needed to see a frame's bytes as an upright colour picture.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Layout {
    /// As stored, before `orientation`.
    pub size: Size,
    /// Y, U and V, or R, G and B. A grey frame gives its one component three times.
    pub components: [Component; 3],
    /// Values are little-endian 16-bit words, not bytes.
    pub wide: bool,
    pub colour: Colour,
    pub orientation: Orientation,
    /// A stored pixel's width over its height.
    pub pixel_aspect: f32,
}

impl Layout {
    /// Upright 8-bit RGB with no padding.
    pub fn rgb(size: Size) -> Self {
        let stride = size.width as usize * 3;
        Self {
            size,
            components: [0, 1, 2].map(|offset| Component {
                offset,
                stride,
                step: 3,
                shift_x: 0,
                shift_y: 0,
            }),
            wide: false,
            colour: Colour::RGB,
            orientation: Orientation::default(),
            pixel_aspect: 1.0,
        }
    }

    /// The size that results refer to.
    pub fn upright(&self) -> Size {
        self.orientation.upright(self.size)
    }

    /// An upright pixel's width over its height.
    pub fn upright_aspect(&self) -> f32 {
        if self.orientation.transpose { self.pixel_aspect.recip() } else { self.pixel_aspect }
    }

    /// The upright frame's true shape in square pixels, with no side over `longest_side`.
    pub fn true_size(&self, longest_side: u32) -> Size {
        let upright = self.upright();
        let (width, height) = (upright.width as f32 * self.upright_aspect(), upright.height as f32);
        let scale = (longest_side.min(MAX_SIDE) as f32 / width.max(height)).min(1.0);
        let [width, height] = [width, height].map(|side| ((side * scale).round() as u32).max(1));
        Size::new(width, height)
    }

    /// How many bytes, from the frame's start, hold its pixels.
    pub fn span(&self) -> usize {
        let end = |component: Component| {
            let samples = component.samples(self.size);
            let rows = (samples.height as usize - 1).saturating_mul(component.stride);
            let last = (samples.width as usize - 1).saturating_mul(component.step);
            component
                .offset
                .saturating_add(rows)
                .saturating_add(last)
                .saturating_add(1 + usize::from(self.wide))
        };
        self.components.into_iter().map(end).fold(0, usize::max)
    }

    /// Refuses a frame that is over the size limit, or whose pixels do not all lie in `len` bytes.
    pub fn check(&self, len: usize) -> Result<()> {
        let size = self.size;
        check_size(size)?;
        // The kernel's offsets have 32 bits.
        if self.span() > len.min(u32::MAX as usize) {
            return Err(Error::failure(format!("{len} bytes do not hold this {size} frame")));
        }
        Ok(())
    }
}

/// Refuses a frame that is over the size limit.
pub fn check_size(size: Size) -> Result<()> {
    if size.is_within_limits() {
        return Ok(());
    }
    Err(Error::failure(format!("the frame is {size}; the limit is {MAX_SIDE}x{MAX_SIDE}")))
}
