//! FFI: the declarations of `shim.cpp`.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_void};

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub rank: i64,
    pub dims: [i64; 8],
}

#[repr(C)]
pub struct Tensor {
    pub name: *const c_char,
    pub is_input: i32,
    pub data_type: i32,
    pub shape: Shape,
    pub least: Shape,
    pub most: Shape,
}

/// The step that a build has reached.
#[repr(i32)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(dead_code, reason = "the shim writes these")]
pub enum BuildStep {
    #[default]
    Start,
    Import,
    ChooseDla,
    Configure,
    Compile,
}

#[repr(C)]
#[derive(Default)]
pub struct Progress {
    pub step: BuildStep,
    pub layers: i32,
    pub dla_layers: i32,
}

#[repr(C)]
pub struct Range {
    pub tensor: *const c_char,
    pub largest: f32,
}

#[repr(C)]
pub struct Build {
    pub onnx: *const u8,
    pub onnx_size: usize,
    pub onnx_path: *const c_char,
    pub inputs: *const Tensor,
    pub input_count: usize,
    pub timing_cache: *const u8,
    pub timing_cache_size: usize,
    pub workspace_bytes: u64,
    pub fp16: i32,
    pub int8: i32,
    pub dla_core: i32,
    pub library_tactics: i32,
    pub fixed_shapes: i32,
    pub ranges: *const Range,
    pub range_count: usize,
    pub progress: *mut Progress,
    pub deliver: unsafe extern "C" fn(receiver: *mut c_void, bytes: *const u8, size: usize),
    pub plan_receiver: *mut c_void,
    pub timing_cache_receiver: *mut c_void,
}

/// Declares the functions. A build without TensorRT's headers has no shim to link; there
/// `tensorrt::open` refuses first, and every other call needs what it returns.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)+) => {
        #[cfg(tensorrt)]
        unsafe extern "C" {
            $(pub fn $name($($argument: $type),*) $(-> $result)?;)+
        }
        $(
            #[cfg(not(tensorrt))]
            pub unsafe fn $name($(_: $type),*) $(-> $result)? {
                unreachable!("built without TensorRT")
            }
        )+
    };
}

functions! {
    fn fp_open(log: unsafe extern "C" fn(i32, *const c_char)) -> i32;
    fn fp_header_version() -> i32;
    fn fp_starts() -> bool;
    fn fp_build(build: &Build) -> bool;
    fn fp_engine_load(plan: *const u8, size: usize, dla_core: i32, prefer_bindings: bool) -> *mut c_void;
    fn fp_engine_free(engine: *mut c_void);
    fn fp_engine_uses_bindings(engine: *const c_void) -> bool;
    fn fp_engine_tensors(engine: *const c_void, count: &mut usize) -> *const Tensor;
    fn fp_context_new(engine: *const c_void) -> *mut c_void;
    fn fp_context_free(context: *mut c_void);
    fn fp_context_set_shape(context: *mut c_void, index: i32, shape: &Shape) -> bool;
    fn fp_context_shape(context: *const c_void, index: i32, shape: &mut Shape) -> bool;
    fn fp_context_enqueue(context: *mut c_void, addresses: *const u64, stream: *mut c_void) -> bool;
}
