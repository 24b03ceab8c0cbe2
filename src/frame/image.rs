//! The program's own pixels, on their way in.

use std::time::Duration;

use super::layout::Layout;
use super::{Frame, GpuContext, Pixels};
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::base::pool::{Lease, Slot};

/// A picture in the program's memory.
#[derive(Debug, Clone, Copy)]
pub struct Image<'a> {
    layout: Layout,
    bytes: &'a [u8],
    time: Option<Duration>,
}

impl<'a> Image<'a> {
    /// Three bytes a pixel, red first, with `stride` bytes from one row to the next.
    pub fn rgb(size: Size, stride: usize, bytes: &'a [u8]) -> Result<Self> {
        let mut layout = Layout::rgb(size);
        if stride < layout.components[0].stride {
            return Err(Error::usage(format!(
                "a stride of {stride} bytes is less than a row of a {size} image"
            )));
        }
        layout.components.iter_mut().for_each(|component| component.stride = stride);
        layout.check(bytes.len()).map(|()| Self { layout, bytes, time: None })
    }

    /// Like [`Image::rgb`] with blue first, as OpenCV keeps pictures.
    pub fn bgr(size: Size, stride: usize, bytes: &'a [u8]) -> Result<Self> {
        let mut image = Self::rgb(size, stride, bytes)?;
        image.layout.components.reverse();
        Ok(image)
    }

    /// Gives the image its time in its stream, which tracking goes by and `pts_ms` reports.
    #[must_use]
    pub fn at(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Copies the pixels into a frame that belongs to no run.
    pub fn to_frame(&self) -> Frame {
        Frame::new(self.layout, Pixels::Host(Box::new(self.bytes.to_vec())), None)
    }

    pub(crate) fn pts_ms(&self) -> Option<f64> {
        self.time.map(|time| time.as_secs_f64() * 1e3)
    }

    /// Copies the pixels into a frame.
    pub(crate) fn copy(&self, lease: Lease, gpu: Option<GpuContext>) -> Result<(Frame, Slot)> {
        let (buffer, slot) = lease.fill(&self.bytes[..self.layout.span()])?;
        Ok((Frame::new(self.layout, Pixels::Host(Box::new(buffer)), gpu), slot))
    }
}
