//! Decoded frames: shared handles to pixels, wherever those are.

pub(crate) mod boxes;
mod image;
pub mod layout;
mod meta;
mod mosaic;
pub(crate) mod nal;
mod packet_ring;
mod picture;
mod place;
pub mod preprocess;
mod render;

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

pub use image::Image;
pub use meta::{FrameMeta, Staged};
pub use mosaic::{Covers, FORESIGHT_MS};
pub use packet_ring::{Packet, PacketRing};
pub use picture::{DevicePicture, Picture};
pub(crate) use place::Owner;
pub use place::{Place, nv12};
pub use render::{Raster, Scaling, Span};

use crate::base::error::{Error, Result};
use crate::base::geometry::{Region, Size};
use crate::base::pool::HostBuffer;
use layout::Layout;

/// A decoded frame. It is a cheap, read-only handle: clones share the pixels, which stay where the
/// decoder put them, perhaps on the GPU, until you ask for a [`Picture`]. Every picture of it
/// hides the classes that `blur` names.
///
/// Keep a frame for as long as you like. That never holds the pipeline up, but the frame's memory,
/// pinned or on the GPU, stays in use.
#[derive(Clone)]
pub struct Frame(Arc<Shared>, Option<Covers>);

struct Shared {
    layout: Layout,
    pixels: Pixels,
    /// Declared after `pixels`, which must be freed before their context.
    gpu: Option<GpuContext>,
}

/// Where a frame's bytes are. Nothing here lets them be written.
pub(crate) enum Pixels {
    /// In a buffer of the back end's allocator.
    Host(Box<dyn Deref<Target = [u8]> + Send + Sync>),
    /// A hardware decoder's finished frame, in the back end's CUDA context.
    Cuda {
        place: Place,
        /// Keeps the decoder from reusing the memory.
        _owner: Owner,
    },
}

/// The back end's GPU: the context in which hardware decoders deliver frames, and what draws them.
#[derive(Clone)]
pub(crate) struct GpuContext {
    /// A `CUcontext`.
    pub handle: usize,
    /// The device's number, which is also its `CUdevice`.
    pub device: i32,
    /// The GPU shares its memory with the CPU, as on a Jetson.
    pub integrated: bool,
    /// Also keeps `handle` valid.
    pub renderer: Arc<dyn Renderer>,
}

/// What a GPU does with frames, apart from running models on them.
pub(crate) trait Renderer: Send + Sync {
    /// The twin of [`Raster::render`].
    fn render(&self, frame: &Frame, raster: &Raster) -> Result<HostBuffer>;

    /// The same picture, finished and left on the GPU: its address, and what keeps it there.
    fn render_on_device(&self, _: &Frame, _: &Raster) -> Result<(u64, Owner)> {
        Err(Error::failure("this GPU cannot keep pictures"))
    }

    /// The frame's bytes as they are.
    fn download(&self, frame: &Frame) -> Result<Vec<u8>>;

    /// Copies the two planes of a surface within the GPU, to the frame's layout.
    fn copy_surface(&self, frame: &Frame) -> Result<Pixels>;

    /// A texture object that reads a `CUarray`'s values as they are, until its owner is dropped.
    fn texture(&self, array: usize) -> Result<(u64, Owner)>;

    /// Makes the context this thread's until the result is dropped.
    fn bind(&self) -> Result<Box<dyn Any>>;
}

impl Frame {
    /// `layout` must have passed [`Layout::check`] for these pixels.
    pub(crate) fn new(layout: Layout, pixels: Pixels, gpu: Option<GpuContext>) -> Self {
        Self(Arc::new(Shared { layout, pixels, gpu }), None)
    }

    /// The size of the upright frame, which results refer to.
    pub fn size(&self) -> Size {
        self.layout().upright()
    }

    /// The upright frame at its own size, so that a result's boxes fit it.
    pub fn to_picture(&self) -> Result<Picture> {
        self.picture_of(&Raster::rgb(self.size()))
    }

    /// What lies in `bbox` (x1, y1, x2, y2, as in a detection), stretched to `size`. From a GPU,
    /// only the result is downloaded.
    pub fn crop(&self, bbox: [f32; 4], size: Size) -> Result<Picture> {
        if !size.is_within_limits() {
            return Err(Error::usage(format!("a crop cannot be {size}: sides are from 1 to 8192")));
        }
        let mut raster = Raster::rgb(size);
        raster.stretch(Region::of_box(self.size(), bbox.map(f64::from)));
        self.picture_of(&raster)
    }

    /// The number of the GPU that makes its pictures; `None` on the CPU back end.
    pub fn device(&self) -> Option<u32> {
        self.0.gpu.as_ref().map(|gpu| gpu.device.unsigned_abs())
    }

    /// What [`Frame::to_picture`] gives, left on [that GPU](Frame::device).
    pub fn to_device_picture(&self) -> Result<DevicePicture> {
        let gpu = self.0.gpu.as_ref().ok_or_else(|| Error::usage("the frame is on no GPU"))?;
        let (size, raster) = (self.size(), Raster::rgb(self.size()));
        let raster = self.with_covers(&raster)?.unwrap_or(raster);
        let (address, memory) = gpu.renderer.render_on_device(self, &raster)?;
        Ok(DevicePicture::new(size, address, memory))
    }

    /// The same frame, whose every picture has `covers` hidden.
    pub(crate) fn hiding(self, covers: Covers) -> Self {
        Self(self.0, (!covers.is_empty()).then_some(covers))
    }

    /// The same frame, which also hides those of a `later` frame's covers that it largely lacks. A
    /// model finds someone only once enough of them is in view, and a face may come before that.
    pub(crate) fn foreseeing(self, later: &[[f32; 4]]) -> Self {
        let covers = mosaic::with_later(self.1.as_deref().unwrap_or_default(), later);
        self.hiding(covers)
    }

    /// The same frame with all of it hidden.
    pub(crate) fn hidden(self) -> Self {
        let whole = Region::from(self.size()).corners();
        self.hiding([whole].into())
    }

    /// What to render in place of `raster`, if the frame has something to hide.
    pub(crate) fn with_covers(&self, raster: &Raster) -> Result<Option<Raster>> {
        let Some(covers) = &self.1 else { return Ok(None) };
        let mut thumbnail = Raster::rgb(self.layout().true_size(mosaic::THUMBNAIL_SIDE));
        thumbnail.stretch(self.size().into());
        let colours = Self(self.0.clone(), None).render(&thumbnail)?;
        Ok(Some(raster.with_mosaic(covers, &thumbnail, &colours)))
    }

    /// `raster` must be RGB.
    pub(crate) fn picture_of(&self, raster: &Raster) -> Result<Picture> {
        Ok(Picture::new(raster.visible, self.render(raster)?.to_vec()))
    }

    /// Scales, converts and draws on the back end's GPU if it has one.
    pub(crate) fn render(&self, raster: &Raster) -> Result<HostBuffer> {
        let covered = self.with_covers(raster)?;
        let raster = covered.as_ref().unwrap_or(raster);
        match &self.0.gpu {
            Some(gpu) => gpu.renderer.render(self, raster),
            None => Ok(Box::new(raster.render(self.layout(), &self.bytes()?))),
        }
    }

    /// Whether it is one of the few surfaces of a Jetson's decoder or camera, which waits for it.
    pub(crate) fn is_borrowed(&self) -> bool {
        matches!(self.pixels(), Pixels::Cuda { place, .. } if !matches!(place, Place::Linear(_)))
    }

    /// The same picture in a frame that may be kept for any time.
    pub(crate) fn keepable(&self) -> Result<Self> {
        match self.0.gpu.as_ref().filter(|_| self.is_borrowed()) {
            Some(gpu) => {
                Ok(Self::new(*self.layout(), gpu.renderer.copy_surface(self)?, Some(gpu.clone())))
            }
            None => Ok(self.clone()),
        }
    }

    /// Whether both are handles to the same pixels.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.0.layout
    }

    pub(crate) fn pixels(&self) -> &Pixels {
        &self.0.pixels
    }

    /// The bytes that the layout describes, downloaded if they are on the GPU.
    pub(crate) fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        match (self.pixels(), &self.0.gpu) {
            (Pixels::Host(bytes), _) => Ok(Cow::Borrowed(bytes)),
            (_, Some(gpu)) => gpu.renderer.download(self).map(Cow::Owned),
            (_, None) => Err(Error::failure("the frame's GPU is not known")),
        }
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").field("size", &self.size()).finish_non_exhaustive()
    }
}
