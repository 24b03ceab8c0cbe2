//! FFI: makes a frame of a surface, by registering its `EGLImage` with CUDA.
//!
//! Each frame is registered afresh. A pool's descriptor numbers are reused when it is rebuilt, and
//! nothing promises that a registration sees what the decoder writes later.
#![allow(unsafe_code)]

use std::ffi::c_uint;
use std::sync::LazyLock;

use libloading::Library;

use super::loans::SurfaceLoan;
use super::surface::{self, Access, Surface};
use crate::base::error::{Context, Error, Result};
use crate::frame::layout::Layout;
use crate::frame::{Frame, GpuContext, Owner, Pixels, Place, nv12};

const READ_ONLY: c_uint = 1;
const FRAME_OF_ARRAYS: u32 = 0;

#[repr(C)]
#[derive(Default)]
struct CUeglFrame {
    planes: [usize; 3],
    width: u32,
    height: u32,
    depth: u32,
    pitch: u32,
    plane_count: u32,
    channels: u32,
    frame_type: u32,
    colour_format: u32,
    array_format: u32,
}

struct EglApi {
    register: unsafe extern "C" fn(*mut usize, usize, c_uint) -> c_uint,
    frame: unsafe extern "C" fn(*mut CUeglFrame, usize, c_uint, c_uint) -> c_uint,
    unregister: unsafe extern "C" fn(usize) -> c_uint,
}

/// From the driver that the buffer library itself is linked to, if it is.
static API: LazyLock<Result<EglApi>> = LazyLock::new(|| {
    // SAFETY: the types are those of `cudaEGL.h`, and neither library is ever unloaded.
    unsafe {
        let of = |library: &Library| {
            Ok::<_, libloading::Error>(EglApi {
                register: *library.get("cuGraphicsEGLRegisterImage")?,
                frame: *library.get("cuGraphicsResourceGetMappedEglFrame")?,
                unregister: *library.get("cuGraphicsUnregisterResource")?,
            })
        };
        let driver = || of(Box::leak(Box::new(Library::new("libcuda.so.1")?)));
        of(surface::library()?).or_else(|_| driver()).context("CUDA's EGL functions")
    }
});

/// Everything that keeps a frame readable in place.
struct Import {
    textures: Vec<Owner>,
    resource: Option<usize>,
    surface: Option<Surface>,
    gpu: GpuContext,
    _loan: SurfaceLoan,
}

/// `shape` gives the size, the orientation and the pixels' aspect.
pub fn import(
    buffer: &gst::Buffer,
    shape: Layout,
    gpu: &GpuContext,
    loan: SurfaceLoan,
) -> Result<Frame> {
    let _bound = gpu.renderer.bind()?;
    let (surface, found) = Surface::open(buffer)?;
    let mut import = Import {
        textures: Vec::new(),
        resource: None,
        surface: Some(surface),
        gpu: gpu.clone(),
        _loan: loan,
    };
    let size = shape.size;
    if found.size.width < size.width || found.size.height < size.height {
        return Err(Error::failure(format!("a {size} frame came in a {} surface", found.size)));
    }
    let layout = Layout { components: nv12(size), wide: false, colour: found.colour, ..shape };
    let place = match found.access {
        Access::Addresses(addresses) => Place::pitched(addresses, found.pitches, &layout)?,
        Access::Image(image) => match import.register(image)? {
            (planes, FRAME_OF_ARRAYS) => import.sample(planes)?,
            (planes, _) => Place::pitched(planes.map(|at| at as u64), found.pitches, &layout)?,
        },
    };
    Ok(Frame::new(layout, Pixels::Cuda { place, _owner: Box::new(import) }, Some(gpu.clone())))
}

impl Import {
    /// The two planes, and the frame's type.
    fn register(&mut self, image: usize) -> Result<([usize; 2], u32)> {
        let api = API.as_ref().map_err(Error::clone)?;
        let check = |call, status| match status {
            0 => Ok(()),
            _ => Err(Error::failure(format!("{call} fails with CUDA error {status}"))),
        };
        let (mut resource, mut frame) = (0, CUeglFrame::default());
        // SAFETY: the surface keeps the image valid, and the pointers are to locals.
        unsafe {
            check("cuGraphicsEGLRegisterImage", (api.register)(&mut resource, image, READ_ONLY))?;
            self.resource = Some(resource);
            check("cuGraphicsResourceGetMappedEglFrame", (api.frame)(&mut frame, resource, 0, 0))?;
        }
        if frame.plane_count != 2 {
            return Err(Error::failure(format!("CUDA sees {} planes, not 2", frame.plane_count)));
        }
        Ok(([frame.planes[0], frame.planes[1]], frame.frame_type))
    }

    fn sample(&mut self, arrays: [usize; 2]) -> Result<Place> {
        let mut textures = [0; 2];
        for (texture, array) in textures.iter_mut().zip(arrays) {
            let (handle, owner) = self.gpu.renderer.texture(array)?;
            self.textures.push(owner);
            *texture = handle;
        }
        Ok(Place::Tiled { arrays, textures })
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        let _bound = self.gpu.renderer.bind();
        self.textures.clear();
        if let (Some(resource), Ok(api)) = (self.resource, &*API) {
            // SAFETY: it is ours, and whoever gave the frame to the GPU held it until that had finished.
            unsafe { (api.unregister)(resource) };
        }
        self.surface = None;
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    #[test]
    fn the_frame_is_laid_out_as_in_cudas_header() {
        let offsets = [offset_of!(CUeglFrame, plane_count), offset_of!(CUeglFrame, frame_type)];
        assert_eq!((offsets, size_of::<CUeglFrame>()), ([40, 48], 64));
    }
}
