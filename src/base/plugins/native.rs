//! FFI: what the safe bindings of the loader and of GLib 2.56 lack.
#![allow(unsafe_code)]

use std::sync::Once;

use gst::glib::translate::{ToGlibPtr, ToGlibPtrMut};
use gst::glib::{self, gobject_ffi};

/// What libav's plugin and NVIDIA's plugins need, and what needs static thread-local storage.
const NEED_STATIC_TLS: [&str; 2] = ["libgomp.so.1", "libGLdispatch.so.0"];

/// Call this before loading CUDA, TensorRT or ONNX Runtime. On aarch64, glibc before 2.32 gives its
/// small reserve of static thread-local storage to whatever is loaded first, and GStreamer's
/// plugins then fail with "cannot allocate memory in static TLS block".
pub fn reserve_static_tls() {
    static RESERVED: Once = Once::new();
    if cfg!(target_arch = "aarch64") {
        RESERVED.call_once(|| keep_loaded(&NEED_STATIC_TLS));
    }
}

/// Loads for good those of `libraries` that are installed.
fn keep_loaded(libraries: &[&str]) {
    for &library in libraries {
        // SAFETY: these are the system's libraries, whose initialisers a plugin would run anyway.
        std::mem::forget(unsafe { libloading::Library::new(library) });
    }
}

/// Whether `value` is one that `property` allows.
pub fn allows(property: &glib::ParamSpec, value: &glib::Value) -> bool {
    let mut copy = value.clone();
    // SAFETY: both are live, and the value is of the property's type and ours to change.
    value.type_().is_a(property.value_type())
        && unsafe {
            gobject_ffi::g_param_value_validate(
                property.to_glib_none().0,
                copy.to_glib_none_mut().0,
            ) == 0
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_loaded(library: &str) -> bool {
        std::fs::read_to_string("/proc/self/maps").unwrap().contains(library)
    }

    #[test]
    fn a_library_stays_loaded_and_a_missing_one_is_passed_over() {
        assert!(!is_loaded("libBrokenLocale"));
        keep_loaded(&["libabsent.so.0", "libBrokenLocale.so.1"]);
        assert!(is_loaded("libBrokenLocale"));
    }
}
