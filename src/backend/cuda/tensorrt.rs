//! FFI: owners of TensorRT's objects, over the shim.
#![allow(unsafe_code)]

mod builder;

use std::ffi::{CStr, c_char, c_void};
use std::fmt;
use std::sync::{Arc, OnceLock};

pub use self::builder::{Attempt, BuildFailure, Built, Int8, Materials, Recipe};
use super::driver::{Gpu, Stream};
pub use super::shim::BuildStep;
use super::{messages, pip, shim};
use crate::base::error::{Error, Result};
use crate::base::plugins::reserve_static_tls;
use crate::base::tensor::{DType, TensorInfo};

const NO_HEADERS: &str =
    "this framepipe was BUILT WITHOUT TENSORRT, whose headers were missing. Get them:
    sudo apt install libnvinfer-dev libnvonnxparsers-dev    # from NVIDIA's repository, or
    scripts/tensorrt-headers                                # in a checkout, for pip's TensorRT, or
    export TENSORRT_INCLUDE_DIR=/path/to/TensorRT/include
and then build it again:
    cargo install --force --locked --path .                 # or: pip install --force-reinstall .";

/// A TensorRT version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: i32,
    pub minor: i32,
    pub patch: i32,
}

impl Version {
    /// The major version counts thousands in 8.x, and ten thousands after.
    fn from_number(number: i32) -> Self {
        let unit = if number < 10_000 { 1_000 } else { 10_000 };
        Self { major: number / unit, minor: number % unit / 100, patch: number % 100 }
    }

    /// NVIDIA left DLA support out after 10.7, and brought it back in 11.4.1.
    pub fn supports_dla(self) -> bool {
        !((10, 8, 0)..(11, 4, 1)).contains(&(self.major, self.minor, self.patch))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

/// Proof that the library is loaded and suits the shim.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct TensorRt {
    pub library: Version,
    pub headers: Version,
}

pub fn open() -> Result<TensorRt> {
    static OPENED: OnceLock<Result<TensorRt>> = OnceLock::new();
    OPENED.get_or_init(open_once).clone()
}

fn open_once() -> Result<TensorRt> {
    unsafe extern "C" fn receive(severity: i32, message: *const c_char) {
        // SAFETY: TensorRT passes a C string that lasts for the call.
        messages::receive(severity, &unsafe { CStr::from_ptr(message) }.to_string_lossy());
    }
    if !cfg!(tensorrt) {
        return Err(Error::failure(NO_HEADERS));
    }
    reserve_static_tls();
    // SAFETY: these come before any other call to the shim, and a failed opening leaves nothing.
    let (open, headers) = unsafe { (|| shim::fp_open(receive), shim::fp_header_version()) };
    let [mut library, headers] = [open(), headers].map(Version::from_number);
    if library.major == 0
        && let Some(path) = pip::find(&format!("libnvinfer.so.{}", headers.major))
    {
        for name in ["nvinfer", "nvinfer_plugin", "nvonnxparser"] {
            pip::preload(&path.with_file_name(""), &format!("lib{name}.so.{}", headers.major));
        }
        messages::forget_errors();
        library = Version::from_number(open());
    }
    if library.major == 0 {
        let on_jetson = match cfg!(target_arch = "aarch64") {
            true => " (JetPack 6's also needs nvidia-l4t-dla-compiler, for libnvdla_compiler.so)",
            false => "",
        };
        return Err(Error::failure(format!(
            "{}; install TensorRT {}{on_jetson}, or add its folder to LD_LIBRARY_PATH",
            messages::failure(),
            headers.major
        )));
    }
    if library.major != headers.major || library.minor < headers.minor {
        return Err(Error::failure(format!(
            "the TensorRT library is {library} but framepipe was built for {headers}; build it again on this machine, after scripts/tensorrt-headers if it is pip's"
        )));
    }
    Ok(TensorRt { library, headers })
}

/// An engine's tensor, with the range of shapes that it may take.
#[derive(Debug, Clone)]
pub struct Port {
    pub info: TensorInfo,
    pub is_input: bool,
    pub least: Vec<i64>,
    pub most: Vec<i64>,
}

impl TensorRt {
    /// Fails if this TensorRT is too new for the GPU or its driver.
    pub fn start(self, gpu: &Gpu) -> Result<()> {
        let _bound = gpu.bind()?;
        messages::forget_errors();
        // SAFETY: the library is open.
        succeeded(unsafe { shim::fp_starts() }).map_err(|error| {
            Error::failure(format!(
                "{error}; install a TensorRT that is built for CUDA {} or older, as this driver \
                 needs, or a newer driver",
                gpu.cuda_version / 1000
            ))
        })
    }

    pub fn load(self, gpu: &Arc<Gpu>, plan: &[u8], dla: Option<u32>) -> Result<Arc<Engine>> {
        // Lets TensorRT 8.5 and 8.6 exercise the only interface that 8.2 has.
        let prefer_bindings = std::env::var_os("FRAMEPIPE_ENQUEUE_V2").is_some();
        let _bound = gpu.bind()?;
        messages::forget_errors();
        // SAFETY: the plan outlives the call.
        let handle = unsafe {
            shim::fp_engine_load(plan.as_ptr(), plan.len(), dla_core(dla), prefer_bindings)
        };
        succeeded(!handle.is_null())?;
        let mut engine = Engine { handle, ports: Vec::new(), gpu: gpu.clone() };
        let mut count = 0;
        // SAFETY: the engine is live, and keeps the list and its names.
        unsafe {
            let tensors = shim::fp_engine_tensors(handle, &mut count);
            for tensor in (0..count).map(|index| &*tensors.add(index)) {
                let name = CStr::from_ptr(tensor.name).to_string_lossy().into_owned();
                engine.ports.push(Port {
                    info: TensorInfo {
                        dtype: to_dtype(&name, tensor.data_type)?,
                        shape: to_vec(tensor.shape),
                        name,
                    },
                    is_input: tensor.is_input != 0,
                    least: to_vec(tensor.least),
                    most: to_vec(tensor.most),
                });
            }
        }
        Ok(Arc::new(engine))
    }
}

/// A loaded plan.
pub struct Engine {
    handle: *mut c_void,
    pub ports: Vec<Port>,
    gpu: Arc<Gpu>,
}

// SAFETY: an engine is tied to no thread.
unsafe impl Send for Engine {}
// SAFETY: TensorRT documents reading an engine and creating contexts from it as thread-safe.
unsafe impl Sync for Engine {}

impl Engine {
    /// The TensorRT call that runs it.
    pub fn interface(&self) -> &'static str {
        // SAFETY: the engine is live.
        if unsafe { shim::fp_engine_uses_bindings(self.handle) } {
            "enqueueV2"
        } else {
            "enqueueV3"
        }
    }

    pub fn context(self: &Arc<Self>) -> Result<Execution> {
        let _bound = self.gpu.bind()?;
        // SAFETY: the engine is live, and the context keeps it so.
        let handle = unsafe { shim::fp_context_new(self.handle) };
        succeeded(!handle.is_null()).map(|()| Execution { handle, engine: self.clone() })
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _bound = self.gpu.bind();
        // SAFETY: the handle is ours alone, and no context is left.
        unsafe { shim::fp_engine_free(self.handle) }
    }
}

/// An execution context: the state of one inference at a time.
pub struct Execution {
    handle: *mut c_void,
    engine: Arc<Engine>,
}

// SAFETY: a context may move between threads; it is not `Sync`.
unsafe impl Send for Execution {}

impl Execution {
    /// The engine's tensors. The other calls take positions in this list.
    pub fn ports(&self) -> &[Port] {
        &self.engine.ports
    }

    pub fn set_shape(&mut self, port: usize, shape: &[i64]) -> Result<()> {
        assert!(port < self.ports().len());
        // SAFETY: the context is live, and the index is in range.
        succeeded(unsafe {
            shim::fp_context_set_shape(self.handle, port as i32, &to_shape(shape)?)
        })
    }

    pub fn shape(&self, port: usize) -> Result<Vec<i64>> {
        assert!(port < self.ports().len());
        let mut shape = shim::Shape::default();
        // SAFETY: the context is live, and the index is in range.
        succeeded(unsafe { shim::fp_context_shape(self.handle, port as i32, &mut shape) })
            .map(|()| to_vec(shape))
    }

    /// # Safety
    /// Each address must be device memory for its port's shape, live until the stream has passed
    /// this. Only one stream may ever be used.
    pub unsafe fn enqueue(&mut self, addresses: &[u64], stream: &Stream) -> Result<()> {
        assert_eq!(addresses.len(), self.ports().len());
        // SAFETY: the caller's promise.
        succeeded(unsafe {
            shim::fp_context_enqueue(self.handle, addresses.as_ptr(), stream.raw())
        })
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        let _bound = self.engine.gpu.bind();
        // SAFETY: the handle is ours alone.
        unsafe { shim::fp_context_free(self.handle) }
    }
}

fn succeeded(it_did: bool) -> Result<()> {
    if it_did { Ok(()) } else { Err(Error::failure(format!("TensorRT: {}", messages::failure()))) }
}

fn dla_core(dla: Option<u32>) -> i32 {
    dla.map_or(-1, |core| core.try_into().unwrap_or(i32::MAX))
}

fn to_shape(sides: &[i64]) -> Result<shim::Shape> {
    let mut shape = shim::Shape { rank: sides.len() as i64, dims: [0; 8] };
    let dims = shape.dims.get_mut(..sides.len());
    dims.ok_or_else(|| Error::failure("TensorRT takes at most 8 dimensions"))?
        .copy_from_slice(sides);
    Ok(shape)
}

fn to_vec(shape: shim::Shape) -> Vec<i64> {
    shape.dims[..shape.rank as usize].to_vec()
}

/// These numbers are the same in every version.
fn to_dtype(tensor: &str, number: i32) -> Result<DType> {
    Ok(match number {
        0 => DType::Float32,
        1 => DType::Float16,
        2 => DType::Int8,
        3 => DType::Int32,
        4 => DType::Bool,
        5 => DType::Uint8,
        8 => DType::Int64,
        _ => {
            return Err(Error::failure(format!(
                "tensor {tensor} has TensorRT type {number}; export the model with float32 or float16 inputs and outputs"
            )));
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_numbers_of_both_schemes_are_read() {
        let read =
            [8201, 8503, 100_300, 101_602].map(|number| Version::from_number(number).to_string());
        assert_eq!(read, ["8.2.1", "8.5.3", "10.3.0", "10.16.2"]);
    }

    #[test]
    fn the_versions_between_10_7_and_11_4_1_have_no_dla() {
        let supports = |number| Version::from_number(number).supports_dla();
        assert!([8201, 8502, 100_300, 100_700, 110_401].into_iter().all(supports));
        assert!(![100_800, 101_303, 101_602, 110_400].into_iter().any(supports));
    }
}
