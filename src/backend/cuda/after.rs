//! The place where library users queue GPU work of their own.

use std::ffi::c_void;

use crate::base::error::Result;
use crate::base::tensor::TensorInfo;

/// GPU work queued on a model's stream after its engine, and before its outputs are filtered,
/// downloaded or read by another model. See `examples/own_kernel.rs`.
pub trait AfterInference: Send + Sync {
    /// Called for every batch, with the device's primary CUDA context current. It may change the
    /// outputs in place. It should only queue work: waiting here stalls the pipeline.
    fn enqueue(&self, batch: &DeviceBatch<'_>) -> Result<()>;
}

/// A batch's outputs, which exist once the stream reaches the work being queued.
#[non_exhaustive]
pub struct DeviceBatch<'a> {
    /// The model's name.
    pub model: &'a str,
    /// The `CUstream`, which is also a `cudaStream_t`.
    pub stream: *mut c_void,
    /// How many of the batch's rows are real frames.
    pub frames: usize,
    /// The model's outputs.
    pub outputs: &'a [DeviceTensor],
}

/// A tensor in device memory.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeviceTensor {
    /// Its name, type and whole shape.
    pub info: TensorInfo,
    /// Its `CUdeviceptr`.
    pub address: u64,
}
