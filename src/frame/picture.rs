//! Pixels on their way out to the program.

use std::fmt;

use super::Owner;
use crate::base::error::{Context, Result};
use crate::base::geometry::Size;

/// An upright picture in ordinary memory.
#[derive(Clone, PartialEq, Eq)]
pub struct Picture {
    size: Size,
    rgb: Vec<u8>,
}

impl Picture {
    pub(crate) fn new(size: Size, rgb: Vec<u8>) -> Self {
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
    pub(super) fn new(size: Size, address: u64, _memory: Owner) -> Self {
        Self { size, address, _memory }
    }

    /// Its width and height.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The `CUdeviceptr` of its first byte. The bytes are yours to change.
    pub fn address(&self) -> u64 {
        self.address
    }
}
