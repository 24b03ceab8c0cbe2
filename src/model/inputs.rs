//! What goes into each of a model's inputs, and at what size.

use super::families::Style;
use super::metadata::Metadata;
use crate::base::error::{Error, Result, require};
use crate::base::geometry::{MAX_SIDE, Size};
use crate::base::tensor::{DType, DYNAMIC, TensorInfo};
use crate::config::PreprocessConfig;
use crate::frame::preprocess::{Channels, Preprocess};

/// The width of a line of text, as in PaddleOCR: room for about 20 symbols.
const LINE_WIDTH: u32 = 320;

/// The size that the user asked for.
#[derive(Debug, Clone, Copy)]
pub struct WantedSize {
    pub size: Size,
    /// It was meant for this very model, so a model fixed at another size is an error.
    pub binding: bool,
}

/// An input that takes a picture.
#[derive(Debug, Clone, Copy)]
pub struct ImageInput<'a> {
    info: &'a TensorInfo,
    pub channels_last: bool,
}

impl<'a> ImageInput<'a> {
    pub fn of(info: &'a TensorInfo) -> Option<Self> {
        let channels_last = match info.shape[..] {
            [_, 1 | 3, _, _] => false,
            [_, _, _, 1 | 3] => true,
            [_, DYNAMIC, _, _] => false,
            _ => return None,
        };
        matches!(info.dtype, DType::Float32 | DType::Float16 | DType::Uint8)
            .then_some(Self { info, channels_last })
    }

    /// The axes of the channels, the height and the width.
    fn axes(&self) -> [usize; 3] {
        if self.channels_last { [3, 1, 2] } else { [1, 2, 3] }
    }

    /// Meaningful once no side is open.
    pub fn size(&self) -> Size {
        let [_, height, width] =
            self.axes().map(|axis| self.info.shape[axis].try_into().unwrap_or(0));
        Size::new(width, height)
    }

    pub fn name(&self) -> &str {
        &self.info.name
    }

    pub fn is_grey(&self) -> bool {
        self.info.shape[self.axes()[0]] == 1
    }

    pub fn takes_bytes(&self) -> bool {
        self.info.dtype == DType::Uint8
    }

    /// The input's shape with everything but the batch fixed.
    pub fn fixed_shape(&self, wanted: Option<WantedSize>, metadata: &Metadata) -> Result<Vec<i64>> {
        let [channels, height, width] = self.axes();
        let mut shape = self.info.shape.clone();
        let mut close = |axis: usize, side: u32| {
            if shape[axis] == DYNAMIC {
                shape[axis] = side.into();
            }
        };
        close(channels, if metadata.channels == Some(1) { 1 } else { 3 });
        if [height, width].iter().any(|&axis| self.info.shape[axis] == DYNAMIC) {
            let size = self.open_size(wanted, metadata)?;
            close(height, size.height);
            close(width, size.width);
        }
        let fixed = TensorInfo { shape, ..self.info.clone() };
        let size = ImageInput { info: &fixed, ..*self }.size();
        match wanted {
            _ if !size.is_within_limits() => Err(Error::failure(format!(
                "input {fixed} is over the limit of {MAX_SIDE}x{MAX_SIDE}"
            ))),
            Some(wanted) if wanted.binding && wanted.size != size => Err(Error::usage(format!(
                "imgsz is {}, but the model's input is fixed at {size}; leave imgsz out, or export the \
                 model again at that size or with dynamic shapes",
                wanted.size
            ))),
            _ => Ok(fixed.shape),
        }
    }

    fn open_size(&self, wanted: Option<WantedSize>, metadata: &Metadata) -> Result<Size> {
        // YOLOv5 records its stride but not its size, which is 640 unless the user chose another.
        let recorded = metadata.imgsz.or(metadata.stride.map(|_| Size::new(640, 640)));
        // Only readers of text fix a low height and leave the width open.
        let height = self.size().height;
        let line = (1..=64).contains(&height).then_some(Size::new(LINE_WIDTH, height));
        let size = wanted.map(|wanted| wanted.size).or(recorded).or(line).ok_or_else(|| {
            Error::usage(format!(
                "input {} leaves its size open; give the size that the model was trained at, such as \
                 --imgsz 640 or --imgsz 640x384",
                self.info
            ))
        })?;
        match metadata.stride {
            Some(stride) if size.width % stride != 0 || size.height % stride != 0 => {
                Err(Error::usage(format!(
                    "imgsz is {size}, but both sides must be multiples of the model's stride, {stride}"
                )))
            }
            _ => Ok(size),
        }
    }

    /// The family's `style`, adapted to this input, with the user's `changes` on top.
    pub fn preprocess(&self, style: Style, changes: &PreprocessConfig) -> Result<Preprocess> {
        let style = match self.info.dtype {
            // A model that takes bytes scales them itself.
            DType::Uint8 => Style { scale: 1.0, ..style.unnormalised() },
            _ if self.is_grey() => style.for_grey(),
            _ => style,
        };
        let (usual, count) = if self.is_grey() { (Channels::Grey, 1) } else { (style.channels, 3) };
        let channels = changes.channels.unwrap_or(usual);
        let per_channel = |key: &str, values: &Option<Vec<f32>>, default| match values.as_deref() {
            None => Ok(default),
            Some(&[all]) => Ok([all; 3]),
            Some(&[a, b, c]) if count == 3 => Ok([a, b, c]),
            Some(_) => Err(Error::usage(format!(
                "preprocess.{key} needs one value, or one for each of the input's channels ({count})"
            ))),
        };
        let preprocess = Preprocess {
            size: self.size(),
            channels_last: self.channels_last,
            channels,
            resize: changes.resize.unwrap_or(style.resize),
            crop_fraction: changes.crop_fraction.unwrap_or(style.crop_fraction),
            pad: changes.pad.unwrap_or(style.pad),
            scale: changes.scale.unwrap_or(style.scale),
            mean: per_channel("mean", &changes.mean, style.mean)?,
            std: per_channel("std", &changes.std, style.std)?,
        };
        let usable = |value: &f32| value.is_finite() && *value != 0.0;
        let Preprocess { crop_fraction, pad, scale, mean, std, .. } = &preprocess;
        let check = |holds, rule| require(holds, format_args!("preprocess.{rule}"));
        let fits = (channels == Channels::Grey) == self.is_grey();
        check(fits, "channels does not match the input's channel count")?;
        check((0.1..=1.0).contains(crop_fraction), "crop_fraction must be from 0.1 to 1")?;
        check((0.0..=255.0).contains(pad), "pad must be from 0 to 255")?;
        check(usable(scale), "scale must be finite and not 0")?;
        check(mean.iter().all(|mean| mean.is_finite()), "mean must be finite")?;
        check(std.iter().all(usable), "std must be finite and not 0")?;
        Ok(preprocess)
    }
}

/// An input beside the picture that some exports have, and that is the same for every frame.
#[derive(Debug, Clone, Copy)]
pub enum SideInput {
    /// RT-DETR and D-FINE scale their boxes by it. The network's own size gives input pixels.
    TargetSize,
    /// Hugging Face's DETR is told which pixels are not padding.
    PixelMask,
}

impl SideInput {
    pub fn of(info: &TensorInfo) -> Option<Self> {
        match (info.name.as_str(), &info.shape[..]) {
            ("orig_target_sizes", [_, 2 | DYNAMIC]) => Some(Self::TargetSize),
            ("pixel_mask", [_, _, _]) => Some(Self::PixelMask),
            _ => None,
        }
    }

    pub fn fixed_shape(self, info: &TensorInfo, image: Size) -> Vec<i64> {
        let usual: &[i64] = match self {
            Self::TargetSize => &[DYNAMIC, 2],
            Self::PixelMask => &[DYNAMIC, image.height.into(), image.width.into()],
        };
        info.shape
            .iter()
            .zip(usual)
            .map(|(&side, &usual)| if side == DYNAMIC { usual } else { side })
            .collect()
    }

    /// One frame's values.
    pub fn values(self, info: &TensorInfo, image: Size) -> Vec<f32> {
        match self {
            Self::TargetSize => vec![image.width as f32, image.height as f32],
            Self::PixelMask => vec![1.0; info.shape[1..].iter().product::<i64>() as usize],
        }
    }
}
