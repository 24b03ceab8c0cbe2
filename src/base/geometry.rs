//! Sizes, orientation, and where a frame lies in a network's input.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The longest side of a frame or a network input.
pub const MAX_SIDE: u32 = 8192;

/// A width and a height in pixels. As text it is `WxH`, or one number for a square.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Size {
    /// Pixels across.
    pub width: u32,
    /// Pixels down.
    pub height: u32,
}

impl Size {
    /// A size from its sides.
    pub const fn new(width: u32, height: u32) -> Self {
        Self { width, height }
    }

    /// The number of pixels.
    pub const fn area(self) -> usize {
        self.width as usize * self.height as usize
    }

    /// Whether both sides are from 1 to 8192.
    pub fn is_within_limits(self) -> bool {
        (1..=MAX_SIDE).contains(&self.width) && (1..=MAX_SIDE).contains(&self.height)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (width, height) = text.split_once(['x', 'X']).unwrap_or((text, text));
        match (width.trim().parse(), height.trim().parse()) {
            (Ok(width), Ok(height)) if Self::new(width, height).is_within_limits() => {
                Ok(Self::new(width, height))
            }
            _ => Err(format!("`{text}` is not WIDTHxHEIGHT with sides from 1 to {MAX_SIDE}")),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a size such as 640 or \"640x384\"")]
        enum Written {
            Side(u32),
            Text(String),
        }
        let text = match Written::deserialize(input)? {
            Written::Side(side) => side.to_string(),
            Written::Text(text) => text,
        };
        text.parse().map_err(serde::de::Error::custom)
    }
}

/// How to find a pixel of the upright picture in the stored one: mirror it within the upright
/// picture first, then swap x and y.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Orientation {
    pub flip_x: bool,
    pub flip_y: bool,
    pub transpose: bool,
}

impl Orientation {
    /// The upright size of a picture stored at `size`.
    pub fn upright(self, size: Size) -> Size {
        if self.transpose { Size::new(size.height, size.width) } else { size }
    }
}

/// A rectangle of whole pixels inside an upright frame. It is never empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Region {
    /// The size of the whole frame.
    pub frame: Size,
    /// Its left column and top row.
    pub origin: [u32; 2],
    pub size: Size,
}

impl Region {
    /// The one nearest to a box (x1, y1, x2, y2) in pixels.
    pub fn of_box(frame: Size, [x1, y1, x2, y2]: [f64; 4]) -> Self {
        let along = |from: f64, to: f64, side: u32| {
            let start = (from.round() as u32).min(side - 1);
            (start, (to.round() as u32).clamp(start + 1, side) - start)
        };
        let ((left, width), (top, height)) =
            (along(x1, x2, frame.width), along(y1, y2, frame.height));
        Self { frame, origin: [left, top], size: Size::new(width, height) }
    }

    /// The one nearest to a box in fractions of the frame; the whole frame for `None`.
    pub fn of_fractions(frame: Size, fractions: Option<[f64; 4]>) -> Self {
        let [x1, y1, x2, y2] = fractions.unwrap_or([0.0, 0.0, 1.0, 1.0]);
        let [width, height] = [frame.width, frame.height].map(f64::from);
        Self::of_box(frame, [x1 * width, y1 * height, x2 * width, y2 * height])
    }

    /// As a box: x1, y1, x2, y2.
    pub fn corners(&self) -> [f32; 4] {
        let [across, down] = [0, 1].map(|axis| self.range(axis));
        [across.start, down.start, across.end, down.end].map(|edge| edge as f32)
    }

    /// Its columns (`axis` 0) or rows (1).
    pub fn range(&self, axis: usize) -> Range<u32> {
        self.origin[axis]..self.origin[axis] + [self.size.width, self.size.height][axis]
    }
}

/// The whole of a frame.
impl From<Size> for Region {
    fn from(frame: Size) -> Self {
        Self { frame, origin: [0, 0], size: frame }
    }
}

/// How a frame is fitted to a network's input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Resize {
    /// Keep the shape, centre, and pad; sizes are rounded.
    Letterbox,
    /// Keep the shape, and pad at the right and bottom; sizes are truncated.
    LetterboxTopLeft,
    /// Fill the input whatever the shape.
    Stretch,
    /// Keep the shape, fill the input, and cut off what overhangs.
    CenterCrop,
    /// Fill the height, and pad at the right; what is too wide is squeezed.
    FillHeight,
}

/// The rectangle of the network's input that a region of the frame was scaled to.
/// It overhangs the input for a crop.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Placement {
    pub region: Region,
    pub left: i32,
    pub top: i32,
    pub scaled: Size,
}

impl Placement {
    /// `pixel_aspect` is a frame pixel's width over its height. `crop_fraction` is the share of the
    /// region's short side that a centre crop keeps.
    pub fn new(
        resize: Resize,
        crop_fraction: f32,
        region: impl Into<Region>,
        pixel_aspect: f32,
        input: Size,
    ) -> Self {
        let region @ Region { size, .. } = region.into();
        let true_size = [f64::from(size.width) * f64::from(pixel_aspect), f64::from(size.height)];
        let ratios =
            [f64::from(input.width) / true_size[0], f64::from(input.height) / true_size[1]];
        // The nudge keeps a side that should fill the input from truncating to one pixel less.
        let scale = |ratio: f64, whole: fn(f64) -> f64| {
            let [width, height] = true_size.map(|side| (whole(side * ratio + 1e-9) as u32).max(1));
            Size::new(width, height)
        };
        let scaled = match resize {
            Resize::Letterbox => scale(ratios[0].min(ratios[1]), f64::round),
            Resize::LetterboxTopLeft => scale(ratios[0].min(ratios[1]), f64::floor),
            Resize::Stretch => input,
            Resize::FillHeight => {
                Size::new(scale(ratios[1], f64::floor).width.min(input.width), input.height)
            }
            Resize::CenterCrop => {
                scale(ratios[0].max(ratios[1]) / f64::from(crop_fraction), f64::floor)
            }
        };
        let centre = |outer: u32, inner: u32| ((i64::from(outer) - i64::from(inner)) / 2) as i32;
        let (left, top) = match resize {
            Resize::LetterboxTopLeft | Resize::FillHeight => (0, 0),
            _ => (centre(input.width, scaled.width), centre(input.height, scaled.height)),
        };
        Self { region, left, top, scaled }
    }

    /// Frame pixels per input pixel, across and down.
    pub fn step(&self) -> [f32; 2] {
        [
            self.region.size.width as f32 / self.scaled.width as f32,
            self.region.size.height as f32 / self.scaled.height as f32,
        ]
    }

    /// A point of the network's input, in frame pixels and clipped to the region.
    pub fn point_in_frame(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        let ([across, down], Region { origin, size, .. }) = (self.step(), self.region);
        [
            origin[0] as f32 + ((x - self.left as f32) * across).clamp(0.0, size.width as f32),
            origin[1] as f32 + ((y - self.top as f32) * down).clamp(0.0, size.height as f32),
        ]
    }

    /// A box (x1, y1, x2, y2) of the network's input, in frame pixels and clipped to the region.
    pub fn box_in_frame(&self, [x1, y1, x2, y2]: [f32; 4]) -> [f32; 4] {
        let ([x1, y1], [x2, y2]) = (self.point_in_frame([x1, y1]), self.point_in_frame([x2, y2]));
        [x1, y1, x2, y2]
    }
}

/// The area of a box (x1, y1, x2, y2), or 0 if it is inside out.
pub fn area([x1, y1, x2, y2]: [f32; 4]) -> f32 {
    (x2 - x1).max(0.0) * (y2 - y1).max(0.0)
}

/// What two boxes have in common, which is inside out if that is nothing.
pub fn intersection(a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
    [a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]
}

/// The box around two boxes.
pub fn union(a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}

/// Intersection over union of two boxes (x1, y1, x2, y2); 0 where both are empty.
pub fn iou(a: [f32; 4], b: [f32; 4]) -> f32 {
    let both = area(intersection(a, b));
    if both > 0.0 { both / (area(a) + area(b) - both) } else { 0.0 }
}

/// A polygon's sides, the closing one too.
pub fn edges<P: Copy>(corners: &[P]) -> impl Iterator<Item = [P; 2]> + Clone {
    (0..corners.len()).map(|at| [corners[at], *corners.get(at + 1).unwrap_or(&corners[0])])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_box_gives_a_region_inside_the_frame_to_which_results_map_back() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..2_000 {
            let frame = Size::new(rng.u32(1..50), rng.u32(1..50));
            let edge = |()| if rng.u8(..20) == 0 { f64::NAN } else { rng.f64() * 70.0 - 10.0 };
            let region = Region::of_box(frame, [(); 4].map(edge));
            let [across, down] = [0, 1].map(|axis| region.range(axis));
            assert!(
                region.size.area() > 0 && across.end <= frame.width && down.end <= frame.height
            );
            let placement = Placement::new(Resize::Letterbox, 1.0, region, 1.0, Size::new(64, 64));
            let edges = [across.start, down.start, across.end, down.end].map(|edge| edge as f32);
            assert_eq!(placement.box_in_frame([-1.0, -1.0, 65.0, 65.0]), edges);
        }
    }

    #[test]
    fn a_placement_keeps_the_shape_and_maps_its_corners_to_the_frames() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let [frame, input] =
                [(); 2].map(|()| Size::new(rng.u32(64..2_000), rng.u32(64..2_000)));
            let aspect = 0.5 + rng.f32();
            for resize in [Resize::Letterbox, Resize::LetterboxTopLeft, Resize::CenterCrop] {
                let placement = Placement::new(resize, 1.0, frame, aspect, input);
                let Placement { left, top, scaled, .. } = placement;
                let spare = [input.width.cmp(&scaled.width), input.height.cmp(&scaled.height)];
                let overhangs = resize == Resize::CenterCrop;
                assert!(spare.iter().any(|side| side.is_eq()), "{placement:?} in {input}");
                assert!(spare.iter().all(|side| side.is_eq() || side.is_lt() == overhangs));

                let shape = frame.width as f32 * aspect / frame.height as f32;
                let error = scaled.width as f32 - scaled.height as f32 * shape;
                assert!(error.abs() <= 1.01 * shape.max(1.0), "{placement:?}");

                let corners = [left, top, left + scaled.width as i32, top + scaled.height as i32];
                let whole = [0.0, 0.0, frame.width as f32, frame.height as f32];
                assert!(iou(placement.box_in_frame(corners.map(|at| at as f32)), whole) > 0.9999);
            }
        }
    }
}
