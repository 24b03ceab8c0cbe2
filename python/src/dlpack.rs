//! FFI: a picture as a DLPack capsule, in the protocol's version 1.0 or the one before.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use framepipe::Size;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const UNSIGNED: u8 = 1;
/// The flag that the consumer is the memory's only user.
const IS_COPIED: u64 = 2;

/// `DLTensor`.
#[repr(C)]
struct Description {
    data: usize,
    device_type: i32,
    device_id: i32,
    dimensions: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Legacy {
    description: Description,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Self),
    flags: u64,
    description: Description,
}

trait Header: Sized {
    /// A consumer renames the capsule, and from then on must call the deleter itself.
    const NAME: &CStr;

    fn new(description: Description) -> Self;
}

impl Header for Legacy {
    const NAME: &CStr = c"dltensor";

    fn new(description: Description) -> Self {
        Self { description, context: std::ptr::null_mut(), deleter: delete }
    }
}

impl Header for Versioned {
    const NAME: &CStr = c"dltensor_versioned";

    fn new(description: Description) -> Self {
        let context = std::ptr::null_mut();
        Self { version: [1, 0], context, deleter: delete, flags: IS_COPIED, description }
    }
}

/// RGB bytes with their owner, which any thread may drop without the GIL.
pub struct Tensor {
    address: usize,
    device: Option<u32>,
    /// The shape, then the strides. They stay where they are when this moves.
    layout: Vec<i64>,
    _owner: Box<dyn Send>,
}

/// What the capsule points to.
#[repr(C)]
struct Export<H> {
    header: H,
    tensor: Tensor,
}

impl Tensor {
    pub fn new(
        address: usize,
        size: Size,
        device: Option<u32>,
        owner: impl Send + 'static,
    ) -> Self {
        let (width, height) = (i64::from(size.width), i64::from(size.height));
        let layout = vec![height, width, 3, width * 3, 3, 1];
        Self { address, device, layout, _owner: Box::new(owner) }
    }

    pub fn into_capsule(self, py: Python<'_>, versioned: bool) -> PyResult<Bound<'_, PyCapsule>> {
        if versioned { self.export::<Versioned>(py) } else { self.export::<Legacy>(py) }
    }

    fn export<H: Header>(self, py: Python<'_>) -> PyResult<Bound<'_, PyCapsule>> {
        let header = H::new(Description {
            data: self.address,
            device_type: if self.device.is_some() { CUDA } else { CPU },
            device_id: self.device.unwrap_or(0).cast_signed(),
            dimensions: 3,
            type_code: UNSIGNED,
            bits: 8,
            lanes: 1,
            shape: self.layout.as_ptr(),
            strides: self.layout[3..].as_ptr(),
            byte_offset: 0,
        });
        let export = NonNull::from(Box::leak(Box::new(Export { header, tensor: self }))).cast();
        // SAFETY: the export lives until the consumer, or else the destructor, deletes it.
        unsafe {
            PyCapsule::new_with_pointer_and_destructor(py, export, H::NAME, Some(destroy::<H>))
        }
    }
}

/// # Safety
/// `header` must be that of an [`Export`] which is not used again.
unsafe extern "C" fn delete<H>(header: *mut H) {
    // SAFETY: the header is the first field of the box that `export` leaked.
    drop(unsafe { Box::from_raw(header.cast::<Export<H>>()) });
}

/// # Safety
/// `capsule` must be one that [`Tensor::export`] made, and the GIL held.
unsafe extern "C" fn destroy<H: Header>(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its name was never consumed, so the export is its own.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, H::NAME.as_ptr()) == 1 {
            delete::<H>(ffi::PyCapsule_GetPointer(capsule, H::NAME.as_ptr()).cast());
        }
    }
}
