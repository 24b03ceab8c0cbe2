//! From a region of a frame to a network's input tensor. This is the CPU twin of the kernel in
//! `backend/cuda/kernels.cu`: both scale each component bilinearly, then convert the colour.

use serde::{Deserialize, Serialize};

use super::layout::{Component, Layout};
use crate::base::geometry::{Placement, Region, Resize, Size};

/// The two neighbours that bilinear scaling mixes along one axis.
#[derive(Debug, Clone, Copy)]
pub struct Tap {
    pub first: usize,
    pub second: usize,
    pub weight: f32,
}

impl Tap {
    /// At `position` among `samples`, whose centres lie at 0.5, 1.5 and so on.
    pub fn at(position: f32, samples: u32) -> Self {
        let position = (position - 0.5).clamp(0.0, (samples - 1) as f32);
        let first = position as usize;
        Self {
            first,
            second: (first + 1).min(samples as usize - 1),
            weight: position - first as f32,
        }
    }

    #[inline(always)]
    pub fn mix(&self, value: impl Fn(usize) -> f32) -> f32 {
        let first = value(self.first);
        first + (value(self.second) - first) * self.weight
    }
}

/// The channels of an image input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Channels {
    Rgb,
    Bgr,
    #[serde(alias = "gray")]
    Grey,
}

/// What an image input expects. A channel's value is `(pixel * scale - mean) / std`, for a pixel
/// from 0 to 255; `mean` and `std` are in the order of `channels`.
#[derive(Debug, Clone, PartialEq)]
pub struct Preprocess {
    pub size: Size,
    /// NHWC, not NCHW.
    pub channels_last: bool,
    pub channels: Channels,
    pub resize: Resize,
    pub crop_fraction: f32,
    /// The pixel value around a letterboxed frame.
    pub pad: f32,
    pub scale: f32,
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

impl Preprocess {
    /// Letterboxes to `size` as planes of RGB from 0 to 255.
    pub fn plain(size: Size) -> Self {
        Self {
            size,
            channels_last: false,
            channels: Channels::Rgb,
            resize: Resize::Letterbox,
            crop_fraction: 1.0,
            pad: 0.0,
            scale: 1.0,
            mean: [0.0; 3],
            std: [1.0; 3],
        }
    }

    pub fn placement(&self, layout: &Layout, region: Region) -> Placement {
        Placement::new(self.resize, self.crop_fraction, region, layout.upright_aspect(), self.size)
    }

    /// For each channel, the weights of red, green, blue and 1.
    pub fn mixer(&self) -> Vec<[f32; 4]> {
        let weights: &[[f32; 3]] = match self.channels {
            Channels::Rgb => &[[1., 0., 0.], [0., 1., 0.], [0., 0., 1.]],
            Channels::Bgr => &[[0., 0., 1.], [0., 1., 0.], [1., 0., 0.]],
            Channels::Grey => &[[0.299, 0.587, 0.114]],
        };
        let channel = |(index, weights): (usize, &[f32; 3])| {
            let [r, g, b] = weights.map(|weight| weight * self.scale / self.std[index]);
            [r, g, b, -self.mean[index] / self.std[index]]
        };
        weights.iter().enumerate().map(channel).collect()
    }

    /// The distance between pixels and between channels in the tensor, in elements.
    pub fn strides(&self) -> (usize, usize) {
        let channels = if self.channels == Channels::Grey { 1 } else { 3 };
        if self.channels_last { (channels, 1) } else { (1, self.size.area()) }
    }

    /// One region's tensor. `layout` must have been checked against `bytes`.
    pub fn apply(&self, layout: &Layout, bytes: &[u8], region: Region) -> Vec<f32> {
        self.apply_at(layout, bytes, &self.placement(layout, region))
    }

    /// The same, with the region wherever `placement` puts it.
    pub fn apply_at(&self, layout: &Layout, bytes: &[u8], placement: &Placement) -> Vec<f32> {
        if layout.wide {
            let word = |at: usize| f32::from(u16::from_le_bytes([bytes[at], bytes[at + 1]]));
            self.sample(layout, placement, word)
        } else {
            self.sample(layout, placement, |at| f32::from(bytes[at]))
        }
    }

    /// Works a row and a step at a time, so that the colour arithmetic vectorises.
    fn sample(
        &self,
        layout: &Layout,
        placement: &Placement,
        value: impl Fn(usize) -> f32,
    ) -> Vec<f32> {
        let (left, columns) = taps(layout, placement, false, self.size.width);
        let (top, rows) = taps(layout, placement, true, self.size.height);
        let (mixer, (pixel_stride, channel_stride)) = (self.mixer(), self.strides());
        let width = self.size.width as usize;
        let mut tensor = vec![0.0; self.size.area() * mixer.len()];
        let (mut line, mut mixed) = ([(); 3].map(|()| vec![self.pad; width]), vec![0.0; width]);
        for y in 0..self.size.height as usize {
            let mut inside = line.each_mut().map(|plane| &mut plane[left..][..columns[0].len()]);
            if let Some(y) = y.checked_sub(top).filter(|&y| y < rows[0].len()) {
                for ((plane, rows), columns) in inside.iter_mut().zip(&rows).zip(&columns) {
                    for (out, column) in plane.iter_mut().zip(columns) {
                        *out = rows[y].mix(|down| column.mix(|across| value(down + across)));
                    }
                }
                let [a, b, c] = inside;
                for ((a, b), c) in a.iter_mut().zip(b).zip(c) {
                    [*a, *b, *c] = layout.colour.to_rgb([*a, *b, *c]);
                }
            } else {
                inside.into_iter().for_each(|plane| plane.fill(self.pad));
            }
            for (channel, [r, g, b, one]) in mixer.iter().enumerate() {
                let pixels = line[0].iter().zip(&line[1]).zip(&line[2]);
                for (out, ((red, green), blue)) in mixed.iter_mut().zip(pixels) {
                    *out = r * red + g * green + b * blue + one;
                }
                let out = &mut tensor[y * width * pixel_stride + channel * channel_stride..];
                if pixel_stride == 1 {
                    out[..width].copy_from_slice(&mixed);
                } else {
                    out.iter_mut().step_by(pixel_stride).zip(&mixed).for_each(|(out, &v)| *out = v);
                }
            }
        }
        tensor
    }
}

/// The first of the input's `count` rows (if `down`) or columns that the frame covers, and for each
/// component its neighbours there as byte offsets. A row's and a column's add up to an address.
fn taps(layout: &Layout, placement: &Placement, down: bool, count: u32) -> (usize, [Vec<Tap>; 3]) {
    let (frame, inside) = (placement.region.frame, placement.region.range(down.into()));
    let (start, scaled, side, flip) = if down {
        (placement.top, placement.scaled.height, frame.height, layout.orientation.flip_y)
    } else {
        (placement.left, placement.scaled.width, frame.width, layout.orientation.flip_x)
    };
    let step = placement.step()[usize::from(down)];
    let stored_down = down != layout.orientation.transpose;
    let tap = |position: f32, component: Component| {
        let samples = component.samples(layout.size);
        let (samples, shift, base, distance) = if stored_down {
            (samples.height, component.shift_y, component.offset, component.stride)
        } else {
            (samples.width, component.shift_x, 0, component.step)
        };
        let tap = Tap::at(position / (1 << shift) as f32, samples);
        Tap { first: base + tap.first * distance, second: base + tap.second * distance, ..tap }
    };
    let covered = i64::from(start).max(0)..(i64::from(start) + i64::from(scaled)).min(count.into());
    let position = |index: i64| {
        let position = ((index - i64::from(start)) as f32 + 0.5) * step;
        let position = inside.start as f32 + position.clamp(0.5, inside.len() as f32 - 0.5);
        if flip { side as f32 - position } else { position }
    };
    let along = |component| covered.clone().map(|index| tap(position(index), component)).collect();
    (covered.start as usize, layout.components.map(along))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::geometry::Orientation;

    #[test]
    fn at_its_own_size_a_frame_is_only_turned_and_normalised() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let stored = Size::new(rng.u32(1..9), rng.u32(1..9));
            let bytes: Vec<_> = (0..stored.area() * 3).map(|_| rng.u8(..)).collect();
            let turn =
                Orientation { flip_x: rng.bool(), flip_y: rng.bool(), transpose: rng.bool() };
            let layout = Layout { orientation: turn, ..Layout::rgb(stored) };
            let how = Preprocess {
                channels_last: rng.bool(),
                channels: Channels::Bgr,
                scale: 0.5,
                mean: [1.0, 2.0, 3.0],
                std: [2.0, 4.0, 8.0],
                ..Preprocess::plain(layout.upright())
            };
            let (tensor, Size { width, height }) =
                (how.apply(&layout, &bytes, how.size.into()), how.size);
            let (x, y, c) = (rng.u32(..width), rng.u32(..height), rng.usize(..3));
            let pixel = (y * width + x) as usize;
            let found =
                tensor[if how.channels_last { pixel * 3 + c } else { c * how.size.area() + pixel }];

            let x = if turn.flip_x { width - 1 - x } else { x };
            let y = if turn.flip_y { height - 1 - y } else { y };
            let (x, y) = if turn.transpose { (y, x) } else { (x, y) };
            let value = f32::from(bytes[(y * stored.width + x) as usize * 3 + 2 - c]);
            assert_eq!(found, (value * 0.5 - how.mean[c]) / how.std[c], "{turn:?}");
        }
    }

    #[test]
    fn a_region_gives_the_tensor_of_the_picture_cut_out() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let size = Size::new(rng.u32(1..20), rng.u32(1..20));
            let bytes: Vec<_> = (0..size.area() * 3).map(|_| rng.u8(..)).collect();
            let region = Region::of_box(size, [(); 4].map(|()| rng.f64() * 20.0));
            let pixels =
                region.range(1).flat_map(|y| region.range(0).map(move |x| y * size.width + x));
            let cut: Vec<_> =
                pixels.flat_map(|at| bytes[at as usize * 3..][..3].to_vec()).collect();
            let how = Preprocess {
                resize: [Resize::Letterbox, Resize::Stretch, Resize::CenterCrop][rng.usize(..3)],
                pad: 114.0,
                ..Preprocess::plain(Size::new(rng.u32(1..24), rng.u32(1..24)))
            };
            let found = how.apply(&Layout::rgb(size), &bytes, region);
            let expected = how.apply(&Layout::rgb(region.size), &cut, region.size.into());
            assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.01), "{region:?}");
        }
    }
}
