//! FFI: NVIDIA's buffer libraries, loaded at run time. Mapping an NVMM buffer gives a descriptor:
//! an `NvBufSurface` from JetPack 5 on, and before that a block that only `nvbuf_utils` can read.
//!
//! The structs have grown between releases, so only their leading fields are declared.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gst::buffer::{MappedBuffer, Readable};
use libloading::Library;

use crate::base::error::{Context, Error, Result};
use crate::base::geometry::Size;
use crate::base::plugins::reserve_static_tls;
use crate::frame::layout::Colour;

const SURFACES: &str = "libnvbufsurface.so.1.0.0";
const UTILS: &str = "libnvbuf_utils.so.1.0.0";

const MEMORY_CUDA_DEVICE: u32 = 2;
const MEMORY_SURFACE_ARRAY: u32 = 4;
const LAYOUT_PITCH: u32 = 0;

/// The kinds of 8-bit NV12: the number in `NvBufSurface` and in JetPack 4.6's `nvbuf_utils`, the
/// luma weights of red and blue, and whether the range is full.
const NV12: [(u32, u32, f32, f32, bool); 5] = [
    (6, 5, 0.299, 0.114, false),
    (7, 6, 0.299, 0.114, true),
    (33, 30, 0.2126, 0.0722, false),
    (34, 31, 0.2126, 0.0722, true),
    (36, 33, 0.2627, 0.0593, false),
];

#[repr(C)]
struct NvBufSurface {
    gpu_id: u32,
    batch_size: u32,
    num_filled: u32,
    is_contiguous: u8,
    mem_type: u32,
    surface_list: *const NvBufSurfaceParams,
}

#[repr(C)]
struct NvBufSurfaceParams {
    width: u32,
    height: u32,
    pitch: u32,
    color_format: u32,
    layout: u32,
    buffer_desc: u64,
    data_size: u32,
    data_ptr: u64,
    num_planes: u32,
    widths: [u32; 4],
    heights: [u32; 4],
    pitches: [u32; 4],
    offsets: [u32; 4],
    sizes: [u32; 4],
    bytes_per_pixel: [u32; 4],
    reserved: [usize; 16],
    addresses: [usize; 4],
    egl_image: usize,
    nvmm_ptr: usize,
    /// To a base and a data address. Only releases with `NvBufSurfaceMapCudaBuffer` fill it.
    cuda_ptr: *const [u64; 2],
}

#[repr(C)]
#[derive(Default)]
struct NvBufferParams {
    dmabuf_fd: u32,
    nv_buffer: usize,
    payload_type: u32,
    memsize: i32,
    nv_buffer_size: u32,
    pixel_format: u32,
    num_planes: u32,
    widths: [u32; 4],
    heights: [u32; 4],
    pitches: [u32; 4],
    offsets: [u32; 4],
    sizes: [u32; 4],
    layouts: [u32; 4],
    /// In case a release writes more.
    spare: [u64; 32],
}

/// This release's library, which is never unloaded, and its name.
static LIBRARY: LazyLock<Result<(Library, &str)>> = LazyLock::new(|| {
    reserve_static_tls();
    // SAFETY: NVIDIA's own plugins load these too.
    let open = |name| unsafe { Library::new(name) }.map(|library| (library, name));
    // Both libraries can be present. A container may lack the release's file; there, JetPack 4's
    // `libnvbufsurface` is known by a function that came with 5.
    let is_jetpack_4 = match std::fs::read_to_string("/etc/nv_tegra_release") {
        Ok(release) => release.starts_with("# R32"),
        Err(_) => {
            // SAFETY: the function is not called.
            let is_new = |(library, _): (Library, _)| unsafe {
                library.get::<unsafe extern "C" fn()>("NvBufSurfaceAllocate").is_ok()
            };
            !open(SURFACES).is_ok_and(is_new) && open(UTILS).is_ok()
        }
    };
    let name = if is_jetpack_4 { UTILS } else { SURFACES };
    open(name).with_context(|| format!("{name} does not load"))
});

pub fn library() -> Result<&'static Library> {
    LIBRARY.as_ref().map(|(library, _)| library).map_err(Error::clone)
}

/// The file through which frames are read in place.
pub fn library_name() -> Result<&'static str> {
    LIBRARY.as_ref().map(|&(_, name)| name).map_err(Error::clone)
}

/// Calls a function of the library by its name, with arguments of the given types.
macro_rules! call {
    ($name:ident($($argument:expr => $kind:ty),*) -> $result:ty) => {
        library().and_then(|library| {
            let name = stringify!($name);
            Ok(library.get::<unsafe extern "C" fn($($kind),*) -> $result>(name).context(name)?(
                $($argument),*
            ))
        })
    };
    ($name:ident($($argument:expr => $kind:ty),*)) => {
        call!($name($($argument => $kind),*) -> c_int).and_then(|status| match status {
            0 => Ok(()),
            _ => Err(Error::failure(format!("{} fails with {status}", stringify!($name)))),
        })
    };
}

/// How CUDA gets at a surface.
#[derive(Clone, Copy)]
pub enum Access {
    /// An `EGLImage`.
    Image(usize),
    /// The planes' device addresses.
    Addresses([u64; 2]),
}

/// What a surface says about itself.
#[derive(Clone, Copy)]
pub struct SurfaceInfo {
    pub size: Size,
    pub colour: Colour,
    pub pitches: [usize; 2],
    pub access: Access,
}

/// What must be undone, last first.
enum Undo {
    ImageOfDescriptor(usize),
    Image,
    CudaBuffer,
}

/// An NVMM buffer, kept from its pool and open to CUDA until this is dropped.
pub struct Surface {
    mapped: MappedBuffer<Readable>,
    steps: Vec<Undo>,
}

impl Surface {
    /// A CUDA context must be current, here and when the surface is dropped.
    pub fn open(buffer: &gst::Buffer) -> Result<(Self, SurfaceInfo)> {
        let mapped = buffer.clone().into_mapped_buffer_readable();
        let mapped = mapped.map_err(|_| Error::failure("its descriptor cannot be read"))?;
        let mut surface = Self { mapped, steps: Vec::new() };
        let description =
            if library_name()? == UTILS { surface.open_old() } else { surface.open_new() }?;
        Ok((surface, description))
    }

    fn descriptor(&self) -> *mut c_void {
        self.mapped.as_ptr().cast_mut().cast()
    }

    fn open_old(&mut self) -> Result<SurfaceInfo> {
        let (mut fd, mut params) = (-1, NvBufferParams::default());
        // SAFETY: the types are the header's, the buffer is mapped, and the rest are locals.
        let (colour, image) = unsafe {
            // The descriptor stays its element's, which writes later frames through it, so it is
            // never released.
            call!(ExtractFdFromNvBuffer(self.descriptor() => *mut c_void, &mut fd => *mut c_int))?;
            call!(NvBufferGetParams(fd => c_int, &mut params => *mut NvBufferParams))?;
            let colour = colour(params.pixel_format, |kind| kind.1)?;
            (colour, call!(NvEGLImageFromFd(null_mut() => *mut c_void, fd => c_int) -> usize)?)
        };
        if image == 0 {
            return Err(Error::failure("NvEGLImageFromFd fails; if DISPLAY is set, unset it"));
        }
        self.steps.push(Undo::ImageOfDescriptor(image));
        Ok(SurfaceInfo {
            size: Size::new(params.widths[0], params.heights[0]),
            colour,
            pitches: [0, 1].map(|plane| params.pitches[plane] as usize),
            access: Access::Image(image),
        })
    }

    fn open_new(&mut self) -> Result<SurfaceInfo> {
        /// Orin has Thor's function too, but only complains.
        static LACKS_CUDA_BUFFERS: AtomicBool = AtomicBool::new(false);
        let unknown = || Error::failure("the buffer holds no NvBufSurface that CUDA can read");
        if self.mapped.len() < size_of::<NvBufSurface>() {
            return Err(unknown());
        }
        let descriptor = self.descriptor();
        // SAFETY: the types are the header's. The mapped bytes are enough for the struct, and its
        // list is followed only if it looks like one. Fields are read through the pointer each
        // time, as the calls write them.
        unsafe {
            let NvBufSurface { batch_size, mem_type, surface_list: entry, .. } =
                descriptor.cast::<NvBufSurface>().read_unaligned();
            let is_known = matches!(mem_type, MEMORY_CUDA_DEVICE | MEMORY_SURFACE_ARRAY);
            if batch_size != 1 || !is_known || entry.is_null() {
                return Err(unknown());
            }
            let colour = colour((*entry).color_format, |kind| kind.0)?;
            let from = |base: u64| {
                Access::Addresses([0, 1].map(|plane| base + u64::from((*entry).offsets[plane])))
            };
            let maps_directly = || {
                let mapped = !LACKS_CUDA_BUFFERS.load(Relaxed)
                    && call!(NvBufSurfaceMapCudaBuffer(descriptor => *mut c_void, 0 => c_int))
                        .is_ok();
                LACKS_CUDA_BUFFERS.store(!mapped, Relaxed);
                mapped
            };
            let access = if mem_type == MEMORY_CUDA_DEVICE {
                from((*entry).data_ptr)
            } else if (*entry).layout == LAYOUT_PITCH && maps_directly() {
                self.steps.push(Undo::CudaBuffer);
                from((*entry).cuda_ptr.as_ref().ok_or_else(unknown)?[1])
            } else {
                call!(NvBufSurfaceMapEglImage(descriptor => *mut c_void, 0 => c_int))?;
                self.steps.push(Undo::Image);
                Access::Image((*entry).egl_image)
            };
            Ok(SurfaceInfo {
                size: Size::new((*entry).width, (*entry).height),
                colour,
                pitches: [0, 1].map(|plane| (*entry).pitches[plane] as usize),
                access,
            })
        }
    }
}

impl Drop for Surface {
    fn drop(&mut self) {
        let descriptor = self.descriptor();
        for step in self.steps.drain(..).rev() {
            // SAFETY: each undoes a call that succeeded, and the buffer is still mapped.
            let _ = unsafe {
                match step {
                    Undo::ImageOfDescriptor(image) => {
                        call!(NvDestroyEGLImage(null_mut() => *mut c_void, image => usize))
                    }
                    Undo::Image => {
                        call!(NvBufSurfaceUnMapEglImage(descriptor => *mut c_void, 0 => c_int))
                    }
                    Undo::CudaBuffer => {
                        call!(NvBufSurfaceUnMapCudaBuffer(descriptor => *mut c_void, 0 => c_int))
                    }
                }
            };
        }
    }
}

fn colour(format: u32, number: fn(&(u32, u32, f32, f32, bool)) -> u32) -> Result<Colour> {
    let kind = NV12.iter().find(|kind| number(kind) == format);
    let unknown = || Error::failure(format!("their format ({format}) is not 8-bit NV12"));
    kind.map(|&(_, _, kr, kb, is_full)| Colour::yuv(kr, kb, is_full, 8, 0)).ok_or_else(unknown)
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    /// The numbers are what a C compiler makes of NVIDIA's headers, from R32 to the newest.
    #[test]
    fn the_fields_that_are_read_lie_where_the_headers_have_them() {
        macro_rules! offsets {
            ($kind:ty: $($field:ident),*) => { [$(offset_of!($kind, $field)),*] };
        }
        assert_eq!(offsets!(NvBufSurface: batch_size, mem_type, surface_list), [4, 16, 24]);
        assert_eq!(
            offsets!(NvBufSurfaceParams: width, height, color_format, layout, data_ptr, pitches,
                offsets, egl_image, cuda_ptr),
            [0, 4, 12, 16, 40, 84, 100, 312, 328]
        );
        assert_eq!(
            offsets!(NvBufferParams: pixel_format, widths, heights, pitches, spare),
            [28, 36, 52, 68, 136]
        );
    }
}
