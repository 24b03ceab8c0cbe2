//! A GPU whose memory is the host's, for stand-in surfaces. An array is plain rows.
#![allow(unsafe_code)]

use std::any::Any;

use crate::base::error::Result;
use crate::base::pool::HostBuffer;
use crate::frame::{Frame, Owner, Pixels, Place, Raster, Renderer};

pub struct Twin;

impl Renderer for Twin {
    fn render(&self, frame: &Frame, raster: &Raster) -> Result<HostBuffer> {
        Ok(Box::new(raster.render(frame.layout(), &frame.bytes()?)))
    }

    /// Reads each value where a kernel would.
    fn download(&self, frame: &Frame) -> Result<Vec<u8>> {
        let (Pixels::Cuda { place, .. }, layout) = (frame.pixels(), frame.layout()) else {
            panic!("the frame is on the host")
        };
        let (base, view) = place.view(layout);
        let mut bytes = vec![0; layout.span()];
        for (c, (from, to)) in view.components.iter().zip(layout.components).enumerate() {
            let start = match place {
                Place::Tiled { textures, .. } => textures[c.min(1)] as usize + c / 2,
                _ => base as usize + from.offset,
            };
            let samples = to.samples(layout.size);
            let len = (samples.width as usize - 1) * to.step + 1;
            for y in 0..samples.height as usize {
                let row = (start + y * from.stride) as *const u8;
                // SAFETY: the frame keeps its memory, which holds these rows.
                let row = unsafe { std::slice::from_raw_parts(row, len) };
                bytes[to.offset + y * to.stride..][..len].copy_from_slice(row);
            }
        }
        Ok(bytes)
    }

    fn copy_surface(&self, frame: &Frame) -> Result<Pixels> {
        let bytes = self.download(frame)?;
        Ok(Pixels::Cuda { place: Place::Linear(bytes.as_ptr() as u64), _owner: Box::new(bytes) })
    }

    fn texture(&self, array: usize) -> Result<(u64, Owner)> {
        Ok((array as u64, Box::new(())))
    }

    fn bind(&self) -> Result<Box<dyn Any>> {
        Ok(Box::new(()))
    }
}
