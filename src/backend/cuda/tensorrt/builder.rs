//! FFI: one run of TensorRT's builder, over the shim.

use std::collections::BTreeSet;
use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Port, TensorRt, dla_core, succeeded, to_shape};
use crate::backend::cuda::driver::Gpu;
use crate::backend::cuda::messages;
use crate::backend::cuda::shim::{self, BuildStep};
use crate::base::error::{Error, Result};
use crate::model::onnx::quantise::Ranges;

/// What decides an engine, besides the model and the machine.
#[derive(Debug, Clone)]
pub struct Recipe {
    pub inputs: Vec<Port>,
    pub fp16: bool,
    pub int8: Int8,
    pub workspace_bytes: u64,
    pub dla: Option<u32>,
}

/// Where an engine's INT8 scales come from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Int8 {
    Off,
    /// The graph's Q/DQ nodes.
    Own,
    /// The calibration with this key, of these tensors.
    Calibrated(String, BTreeSet<String>),
}

/// A recipe, and how to go about it.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub recipe: Recipe,
    pub uses_timings: bool,
    /// TensorRT 8 may use cuBLAS and cuDNN, which take much memory.
    pub library_tactics: bool,
    /// The inputs have their largest shapes only.
    pub fixed_shapes: bool,
}

/// What a build reads.
pub struct Materials<'a> {
    pub onnx: &'a [u8],
    /// Locates any weights that lie beside the ONNX file.
    pub path: &'a Path,
    pub timing_cache: &'a [u8],
    /// For [`Int8::Calibrated`].
    pub ranges: &'a Ranges,
}

/// A finished build.
#[derive(Default)]
pub struct Built {
    pub plan: Vec<u8>,
    /// Empty if the cache that was given does not suit this TensorRT and GPU.
    pub timing_cache: Vec<u8>,
    /// With a DLA: how many of the network's layers it can run, and how many there are.
    pub dla_layers: [i32; 2],
}

/// Why a build failed, and at which step.
pub struct BuildFailure {
    pub step: BuildStep,
    pub error: Error,
}

impl From<Error> for BuildFailure {
    fn from(error: Error) -> Self {
        Self { step: BuildStep::Start, error }
    }
}

impl TensorRt {
    /// Takes minutes.
    pub fn build(
        self,
        gpu: &Gpu,
        materials: &Materials,
        attempt: &Attempt,
    ) -> Result<Built, BuildFailure> {
        unsafe extern "C" fn deliver(receiver: *mut c_void, bytes: *const u8, size: usize) {
            // SAFETY: the receiver is one of the vectors below, and the bytes last for the call.
            unsafe { *receiver.cast() = std::slice::from_raw_parts(bytes, size).to_vec() };
        }
        let (&Materials { onnx, ranges, .. }, recipe) = (materials, &attempt.recipe);
        let names = c_strings(recipe.inputs.iter().map(|port| &port.info.name))?;
        let input = |(port, name): (&Port, &CString)| {
            let (least, most) = (to_shape(&port.least)?, to_shape(&port.most)?);
            let name = name.as_ptr();
            Ok(shim::Tensor { name, is_input: 1, data_type: 0, shape: most, least, most })
        };
        let inputs = recipe.inputs.iter().zip(&names).map(input).collect::<Result<Vec<_>>>()?;
        let path = CString::new(materials.path.as_os_str().as_bytes()).map_err(Error::failure)?;
        let timings = if attempt.uses_timings { materials.timing_cache } else { &[] };
        let (mut built, mut progress) = (Built::default(), shim::Progress::default());

        let is_int8 = recipe.int8 != Int8::Off;
        let tensors = if is_int8 { c_strings(ranges.keys())? } else { Vec::new() };
        let ranges: Vec<_> = (tensors.iter().zip(ranges.values()))
            .map(|(tensor, &largest)| shim::Range { tensor: tensor.as_ptr(), largest })
            .collect();
        let build = shim::Build {
            onnx: onnx.as_ptr(),
            onnx_size: onnx.len(),
            onnx_path: path.as_ptr(),
            inputs: inputs.as_ptr(),
            input_count: inputs.len(),
            timing_cache: if timings.is_empty() { std::ptr::null() } else { timings.as_ptr() },
            timing_cache_size: timings.len(),
            workspace_bytes: recipe.workspace_bytes,
            fp16: recipe.fp16.into(),
            int8: is_int8.into(),
            dla_core: dla_core(recipe.dla),
            library_tactics: attempt.library_tactics.into(),
            fixed_shapes: attempt.fixed_shapes.into(),
            ranges: ranges.as_ptr(),
            range_count: ranges.len(),
            progress: &raw mut progress,
            deliver,
            plan_receiver: (&raw mut built.plan).cast(),
            timing_cache_receiver: (&raw mut built.timing_cache).cast(),
        };
        let _bound = gpu.bind()?;
        messages::forget_errors();
        // SAFETY: everything that `build` points to outlives the call.
        match succeeded(unsafe { shim::fp_build(&build) }) {
            Ok(()) => Ok(Built { dla_layers: [progress.dla_layers, progress.layers], ..built }),
            Err(error) => Err(BuildFailure { step: progress.step, error }),
        }
    }
}

fn c_strings<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<Vec<CString>> {
    names.into_iter().map(|name| CString::new(name.as_bytes()).map_err(Error::failure)).collect()
}
