//! Pixels on their way out to the program.

use std::fmt;

use super::{Frame, Owner, Raster};
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::Size;

/// An upright picture in ordinary memory.
#[derive(Clone, PartialEq, Eq)]
pub struct Picture {
    size: Size,
    rgb: Vec<u8>,
}

impl Picture {
    pub(super) fn new(size: Size, rgb: Vec<u8>) -> Self {
        Self { size, rgb }
    }

    /// Its width and height.
    pub fn size(&self) -> Size {
        self.size
    }

    /// Three bytes a pixel, red first, row after row with no padding.
    pub fn rgb(&self) -> &[u8] {
        &self.rgb
    }

    /// Gives up the bytes of [`Picture::rgb`].
    pub fn into_rgb(self) -> Vec<u8> {
        self.rgb
    }

    /// The bytes of a JPEG file, at a `quality` from 1 to 100.
    pub fn to_jpeg(&self, quality: u8) -> Result<Vec<u8>> {
        let (mut file, Size { width, height }) = (Vec::new(), self.size);
        jpeg_encoder::Encoder::new(&mut file, quality)
            .encode(&self.rgb, width as u16, height as u16, jpeg_encoder::ColorType::Rgb)
            .context("JPEG")?;
        Ok(file)
    }
}

impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Picture").field("size", &self.size).finish_non_exhaustive()
    }
}

/// An upright picture in a GPU's memory, laid out as [`Picture::rgb`] is. It is complete, so any
/// stream of the GPU's primary context may use it at once. It may be dropped while work on it is
/// still queued.
pub struct DevicePicture {
    size: Size,
    address: u64,
    _memory: Owner,
}

impl DevicePicture {
    /// Its width and height.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The `CUdeviceptr` of its first byte. The bytes are yours to change.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Frame {
    /// The number of the GPU that makes its pictures; `None` on the CPU back end.
    pub fn device(&self) -> Option<u32> {
        self.0.gpu.as_ref().map(|gpu| gpu.device.unsigned_abs())
    }

    /// What [`Frame::to_picture`] gives, left on [that GPU](Frame::device).
    pub fn to_device_picture(&self) -> Result<DevicePicture> {
        let gpu = self.0.gpu.as_ref().ok_or_else(|| Error::usage("the frame is on no GPU"))?;
        let (size, raster) = (self.size(), Raster::rgb(self.size()));
        let raster = self.with_covers(&raster)?.unwrap_or(raster);
        let (address, _memory) = gpu.renderer.render_on_device(self, &raster)?;
        Ok(DevicePicture { size, address, _memory })
    }
}
