//! FFI: GStreamer's CUDA library, which has no Rust binding: lending its decoders our context, and
//! finding a decoded frame's address on the GPU.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use gst::ffi::{GstContext, GstMemory};
use gst::glib::ffi::{GType, gboolean};
use gst::glib::gobject_ffi::{GObject, g_object_new, g_object_unref};
use gst::glib::translate::from_glib_full;
use gst::prelude::*;

use crate::frame::GpuContext;

/// The caps feature of frames that stay on the GPU.
pub const MEMORY: &str = "memory:CUDAMemory";

/// `GST_MAP_READ | GST_MAP_CUDA`: the mapping is a device address, and nothing is downloaded.
const MAP_ON_DEVICE: u32 = 0x2_0001;

struct Api {
    load: unsafe extern "C" fn() -> gboolean,
    wrap: unsafe extern "C" fn(*mut c_void, c_int) -> *mut GObject,
    context: unsafe extern "C" fn(*mut GObject) -> *mut GstContext,
    is_cuda: unsafe extern "C" fn(*mut GstMemory) -> gboolean,
    /// From 1.24, whose decoders hand a frame over before it is finished.
    sync: Option<unsafe extern "C" fn(*mut GstMemory)>,
    _library: libloading::Library,
}

/// `None` before GStreamer 1.22.
static API: LazyLock<Option<Api>> = LazyLock::new(|| {
    // SAFETY: the types are those of the library's headers from 1.22 on, and the library stays
    // loaded beside the pointers.
    unsafe {
        let library = libloading::Library::new("libgstcuda-1.0.so.0").ok()?;
        Some(Api {
            load: *library.get("gst_cuda_load_library").ok()?,
            wrap: *library.get("gst_cuda_context_new_wrapped").ok()?,
            context: *library.get("gst_context_new_cuda_context").ok()?,
            is_cuda: *library.get("gst_is_cuda_memory").ok()?,
            sync: library.get("gst_cuda_memory_sync").ok().map(|symbol| *symbol),
            _library: library,
        })
    }
});

/// The context that makes a decoder work in `gpu`. Keep `gpu` for as long as the decoder or any of
/// its frames.
pub fn context(gpu: &GpuContext) -> Option<gst::Context> {
    let api = API.as_ref()?;
    // SAFETY: `gpu` keeps its handle valid. Both constructors return a full reference, and the
    // GstContext takes one of its own to the wrapper.
    unsafe {
        if (api.load)() == 0 {
            return None;
        }
        let wrapper = (api.wrap)(gpu.handle as *mut c_void, gpu.device);
        if wrapper.is_null() {
            return None;
        }
        let context = (api.context)(wrapper);
        g_object_unref(wrapper);
        from_glib_full(context)
    }
}

/// Gives an nvcodec element a display that does nothing. Each would look for a desktop as it opens,
/// which takes time and prints an error on a server.
pub fn keep_off_the_display(element: &gst::Element) {
    static BLANK: LazyLock<Option<gst::Context>> = LazyLock::new(|| {
        let context = gst::Context::new("gst.gl.GLDisplay", true);
        // SAFETY: the types are those of the library's headers, and it is never unloaded. The base
        // class is GStreamer's own dummy display, and nobody else has the context yet.
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new("libgstgl-1.0.so.0").ok()?));
            let class = library.get::<extern "C" fn() -> GType>("gst_gl_display_get_type").ok()?;
            let set = library.get::<unsafe extern "C" fn(*mut GstContext, *mut GObject)>(
                "gst_context_set_gl_display",
            );
            set.ok()?(context.as_mut_ptr(), g_object_new(class(), std::ptr::null()));
        }
        Some(context)
    });
    if let Some(context) = BLANK.as_ref() {
        element.set_context(context);
    }
}

/// The device address of a finished frame, valid while `buffer` is held; `None` if the frame is
/// not on the GPU.
pub fn address(buffer: &gst::BufferRef) -> Option<u64> {
    let api = API.as_ref().filter(|_| buffer.n_memory() == 1)?;
    let memory = buffer.peek_memory(0).as_mut_ptr();
    let mut map = MaybeUninit::uninit();
    // SAFETY: `buffer` keeps `memory` alive. It is known to be CUDA memory before it is treated as
    // such, and `map` is read only after a successful call has filled it.
    unsafe {
        if (api.is_cuda)(memory) == 0
            || gst::ffi::gst_memory_map(memory, map.as_mut_ptr(), MAP_ON_DEVICE) == 0
        {
            return None;
        }
        if let Some(sync) = api.sync {
            sync(memory);
        }
        let address = map.assume_init_ref().data as u64;
        gst::ffi::gst_memory_unmap(memory, map.as_mut_ptr());
        Some(address)
    }
}
