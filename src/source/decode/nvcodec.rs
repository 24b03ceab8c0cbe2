//! FFI: GStreamer's own NVIDIA decoders, whose frames come to host memory. They serve
//! `decoder = "hardware"` on the CPU back end, and for codecs that ours does not read.
#![allow(unsafe_code)]

use std::sync::LazyLock;

use gst::ffi::GstContext;
use gst::glib::ffi::GType;
use gst::glib::gobject_ffi::{GObject, g_object_new};
use gst::prelude::*;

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
