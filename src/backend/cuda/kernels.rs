//! FFI: the kernels of `kernels.cu` and their parameters.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::driver::{Gpu, Kernel, Module, Stream};
use super::nvrtc;
use crate::base::error::Result;
use crate::base::geometry::{Placement, Resize, Size};
use crate::base::tensor::DType;
use crate::frame::layout::{Colour, Layout};
use crate::frame::preprocess::Preprocess;
use crate::frame::{Place, Raster, Scaling};
use crate::model::reduce::{ArgMax, CandidateFilter, Health};

const TILE: [u32; 2] = [32, 8];
const PIXELS_PER_THREAD: u32 = 8;
const ROWS_PER_BLOCK: u32 = 64;

/// A region of a frame, and where it goes in the input.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct FrameView {
    pixels: u64,
    textures: [u64; 2],
    components: [[u32; 5]; 3],
    wide: u32,
    transpose: u32,
    flip: [u32; 2],
    stored: [u32; 2],
    upright: [u32; 2],
    origin: [u32; 2],
    extent: [u32; 2],
    start: [i32; 2],
    scaled: [u32; 2],
    step: [f32; 2],
    colour: [[f32; 4]; 3],
    tiled: u32,
}

impl FrameView {
    pub fn new(place: impl Into<Place>, layout: &Layout, placement: &Placement) -> Self {
        let place = place.into();
        let (pixels, ref layout) = place.view(layout);
        let textures = match place {
            Place::Tiled { textures, .. } => Some(textures),
            _ => None,
        };
        let turn = layout.orientation;
        Self {
            pixels,
            textures: textures.unwrap_or_default(),
            components: components(layout),
            wide: layout.wide.into(),
            transpose: turn.transpose.into(),
            flip: [turn.flip_x.into(), turn.flip_y.into()],
            stored: sides(layout.size),
            upright: sides(layout.upright()),
            origin: placement.region.origin,
            extent: sides(placement.region.size),
            start: [placement.left, placement.top],
            scaled: sides(placement.scaled),
            step: placement.step(),
            colour: layout.colour.0,
            tiled: textures.is_some().into(),
        }
    }
}

/// What a reduction found in one frame.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ReductionCounters {
    pub count: u32,
    non_finite: u32,
    non_zero: u32,
}

impl ReductionCounters {
    pub fn health(self) -> Health {
        Health { non_finite: self.non_finite != 0, non_zero: self.non_zero != 0 }
    }
}

/// The tensor that a kernel reads or writes, for `frames` frames.
#[derive(Clone, Copy)]
pub struct DeviceRows {
    pub address: u64,
    pub dtype: DType,
    pub frames: u32,
}

/// The compiled kernels.
pub struct Kernels {
    preprocess: Kernel,
    filter_candidates: Kernel,
    arg_max: Kernel,
    render: Kernel,
    blend: Kernel,
    _module: Module,
}

impl Kernels {
    pub fn load(gpu: &Arc<Gpu>) -> Result<Self> {
        let image = nvrtc::compiled(include_str!("kernels.cu"), gpu)?;
        // SAFETY: the image is NVRTC's.
        let module = unsafe { Module::load(gpu, &image)? };
        Ok(Self {
            preprocess: module.kernel(c"preprocess")?,
            filter_candidates: module.kernel(c"filter_candidates")?,
            arg_max: module.kernel(c"arg_max")?,
            render: module.kernel(c"render")?,
            blend: module.kernel(c"blend")?,
            _module: module,
        })
    }

    /// Fills `input` from the frames that the [`FrameView`]s at `views` describe.
    ///
    /// # Safety
    /// The views, their pixels and the tensor must be whole, and live until the stream has passed this.
    pub unsafe fn preprocess(
        &self,
        stream: &Stream,
        views: u64,
        how: &Preprocess,
        input: DeviceRows,
    ) -> Result<()> {
        #[repr(C)]
        struct InputParameters {
            shape: [u32; 6],
            pad: f32,
            mixer: [[f32; 4]; 3],
        }
        let (weights, (pixel_stride, channel_stride)) = (how.mixer(), how.strides());
        let [width, height] = sides(how.size);
        let parameters = InputParameters {
            shape: [
                width,
                height,
                weights.len() as u32,
                pixel_stride as u32,
                channel_stride as u32,
                input.dtype as u32,
            ],
            pad: how.pad,
            mixer: std::array::from_fn(|channel| weights.get(channel).copied().unwrap_or_default()),
        };
        let arguments = &mut [pointer(&views), pointer(&parameters), pointer(&input.address)];
        let threads = Size::new(width, height.div_ceil(PIXELS_PER_THREAD));
        // SAFETY: the arguments are the kernel's; the rest is the caller's promise.
        unsafe { stream.launch(self.preprocess, tiles(threads, input.frames), TILE, arguments) }
    }

    /// # Safety
    /// `records` must have room for every row and `tallies` a zeroed [`ReductionCounters`] for each frame.
    /// They and the tensor must live until the stream has passed this.
    pub unsafe fn filter(
        &self,
        stream: &Stream,
        output: DeviceRows,
        filter: &CandidateFilter,
        records: u64,
        tallies: u64,
    ) -> Result<()> {
        let (row_stride, column_stride) = filter.strides();
        let CandidateFilter { rows, columns, ref classes, objectness, threshold, .. } = *filter;
        let parameters = [
            rows,
            columns,
            row_stride,
            column_stride,
            objectness.into(),
            classes.start,
            classes.end,
            output.dtype as usize,
            threshold.to_bits() as usize,
        ]
        .map(|value| value as u32);
        let grid = [(rows as u32).div_ceil(ROWS_PER_BLOCK), output.frames, 1];
        let arguments = &mut [
            pointer(&output.address),
            pointer(&parameters),
            pointer(&records),
            pointer(&tallies),
        ];
        // SAFETY: the arguments are the kernel's; the rest is the caller's promise.
        unsafe { stream.launch(self.filter_candidates, grid, [ROWS_PER_BLOCK, 1], arguments) }
    }

    /// # Safety
    /// `classes` must have a byte for each pixel and `tallies` a zeroed [`ReductionCounters`] for each frame.
    /// They and the tensor must live until the stream has passed this.
    pub unsafe fn arg_max(
        &self,
        stream: &Stream,
        output: DeviceRows,
        shape: &ArgMax,
        classes: u64,
        tallies: u64,
    ) -> Result<()> {
        let ArgMax { from, to, .. } = *shape;
        let parameters = [
            shape.classes as u32,
            from.width,
            from.height,
            to.width,
            to.height,
            output.dtype as u32,
        ];
        let arguments = &mut [
            pointer(&output.address),
            pointer(&parameters),
            pointer(&classes),
            pointer(&tallies),
        ];
        // SAFETY: the arguments are the kernel's; the rest is the caller's promise.
        unsafe { stream.launch(self.arg_max, tiles(to, output.frames), TILE, arguments) }
    }

    /// Makes `raster` at `picture` from the frame at `pixels`. `spans` holds the end of each row's
    /// spans, then the spans row by row.
    ///
    /// # Safety
    /// The frame, the spans and the picture must be whole, and live until the stream has passed this.
    pub unsafe fn render(
        &self,
        stream: &Stream,
        (pixels, frame): (Place, &Layout),
        raster: &Raster,
        spans: Option<u64>,
        picture: u64,
    ) -> Result<()> {
        #[repr(C)]
        struct Parameters {
            components: [[u32; 5]; 3],
            sizes: [[u32; 2]; 2],
            is_scaled: u32,
            conversion: [[f32; 4]; 3],
        }
        let (size, upright) = (raster.layout.size, frame.upright());
        let (placement, colour) = match raster.fit {
            Scaling::Copy => {
                (Placement::new(Resize::Stretch, 1.0, upright, 1.0, upright), frame.colour)
            }
            Scaling::Scale(placement) => (placement, Colour::RGB),
        };
        let view = FrameView::new(pixels, frame, &placement);
        let parameters = Parameters {
            components: components(&raster.layout),
            sizes: [sides(size), sides(raster.visible)],
            is_scaled: matches!(raster.fit, Scaling::Scale(_)).into(),
            conversion: raster.conversion_from(colour),
        };
        let arguments = &mut [pointer(&view), pointer(&parameters), pointer(&picture)];
        // SAFETY: the arguments are the kernel's; the rest is the caller's promise.
        unsafe { stream.launch(self.render, tiles(size, 1), TILE, arguments)? };

        let Some(ends) = spans else { return Ok(()) };
        let spans = ends + u64::from(size.height) * size_of::<u32>() as u64;
        let arguments =
            &mut [pointer(&ends), pointer(&spans), pointer(&parameters), pointer(&picture)];
        // SAFETY: likewise.
        unsafe { stream.launch(self.blend, [1, size.height.div_ceil(TILE[1]), 1], TILE, arguments) }
    }
}

fn components(layout: &Layout) -> [[u32; 5]; 3] {
    layout
        .components
        .map(|c| [c.offset as u32, c.stride as u32, c.step as u32, c.shift_x, c.shift_y])
}

fn sides(size: Size) -> [u32; 2] {
    [size.width, size.height]
}

fn tiles(size: Size, frames: u32) -> [u32; 3] {
    [size.width.div_ceil(TILE[0]), size.height.div_ceil(TILE[1]), frames]
}

fn pointer<T>(argument: &T) -> *mut c_void {
    std::ptr::from_ref(argument).cast_mut().cast()
}
