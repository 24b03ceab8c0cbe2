//! FFI: ending the process while a thread is still inside ONNX Runtime or TensorRT.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pyo3::prelude::*;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn fflush(stream: *mut c_void) -> c_int;
    fn _exit(status: c_int) -> !;
}

/// Once Python has finished, the process ends without the destructors of C++ libraries. They would
/// crash a thread that is building an engine, which cannot be stopped and may take minutes.
#[pyfunction]
pub fn skip_destructors() {
    extern "C" fn leave(status: c_int, _: *mut c_void) {
        // SAFETY: a null stream means all of them.
        unsafe {
            fflush(null_mut());
            _exit(status)
        }
    }
    // SAFETY: Python never unloads this library. The handler that is added last runs first.
    unsafe { on_exit(leave, null_mut()) };
}
