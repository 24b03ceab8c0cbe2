//! FFI: owners of CUDA objects, over cudarc's raw layer.
//!
//! cudarc's safe layer needs CUDA 11.4 and the original Nano has 10.2, so only 10.2's calls appear
//! here; `scripts/check_cuda_symbols.py` holds us to that. Queueing work is `unsafe`, since the compiler
//! cannot see when the GPU has finished with the memory.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use crate::base::error::{Context, Error, Result};
use crate::base::pool::Allocator;

/// Calls the driver, and turns a failure into an error that names the call.
macro_rules! cu {
    ($call:ident($($argument:expr),*)) => {
        check(stringify!($call), sys::$call($($argument),*))
    };
}

pub fn check(call: &str, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = std::ptr::null();
    // SAFETY: the driver writes a pointer to a static string, or null.
    let reason = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Err(Error::failure(format!(
        "{call}: {} (CUDA error {})",
        reason.to_string_lossy(),
        status as u32
    )))
}

/// A function that cudarc binds only under a name that CUDA 10.2 lacks.
///
/// # Safety
/// `F` must be the function's type, and the driver must be present.
unsafe fn by_name<F: Copy>(name: &str) -> Result<F> {
    // SAFETY: the caller's promise; cudarc never unloads the library.
    unsafe {
        sys::culib().get::<F>(name.as_bytes()).map(|function| *function).map_err(Error::failure)
    }
}

/// Whether NVIDIA's driver library is installed.
pub fn is_installed() -> bool {
    // SAFETY: loading the driver library runs only its own initialisers.
    unsafe { sys::is_culib_present() }
}

static HAS_OPENED_A_CARD: AtomicBool = AtomicBool::new(false);

/// Whether this process has opened a GPU that has memory of its own.
pub fn has_opened_a_card() -> bool {
    HAS_OPENED_A_CARD.load(Relaxed)
}

/// A GPU and its primary context, which is kept until the process ends.
pub struct Gpu {
    context: usize,
    pub device: c_int,
    pub name: String,
    /// The compute capability as one number, such as 87.
    pub capability: i32,
    pub integrated: bool,
    pub memory_bytes: usize,
    /// The newest CUDA that the driver supports, such as 12060.
    pub cuda_version: i32,
}

impl Gpu {
    pub fn open(number: u32) -> Result<Arc<Self>> {
        if !is_installed() {
            return Err(Error::failure("NVIDIA's driver (libcuda.so.1) is not installed"));
        }
        let (mut count, mut device, mut cuda_version, mut memory_bytes) = (0, 0, 0, 0);
        let (mut context, mut name): (sys::CUcontext, [c_char; 256]) = (null_mut(), [0; 256]);
        // SAFETY: the driver is present, and every pointer is to a local of the right type and size.
        unsafe {
            cu!(cuInit(0))?;
            cu!(cuDeviceGetCount(&mut count))?;
            if i64::from(number) >= i64::from(count) {
                return Err(Error::usage(format!(
                    "there is no GPU {number}; this machine has {count}"
                )));
            }
            cu!(cuDeviceGet(&mut device, number as c_int))?;
            cu!(cuDriverGetVersion(&mut cuda_version))?;
            cu!(cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
            cu!(cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
            // Hardware decoders wait on this context from their own threads, and must not spin.
            // A context that the program has started already keeps its flags.
            let (mut flags, mut active) = (0, 0);
            cu!(cuDevicePrimaryCtxGetState(device, &mut flags, &mut active))?;
            if active == 0 {
                let set_flags: unsafe extern "C" fn(c_int, c_uint) -> c_uint =
                    by_name("cuDevicePrimaryCtxSetFlags")?;
                set_flags(device, sys::CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC as c_uint);
            }
            cu!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            let attribute = |which| {
                let mut value = 0;
                cu!(cuDeviceGetAttribute(&mut value, which, device)).map(|()| value)
            };
            let integrated = attribute(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
            HAS_OPENED_A_CARD.fetch_or(!integrated, Relaxed);
            Ok(Arc::new(Self {
                context: context as usize,
                device,
                name: CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned(),
                capability: attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                    * 10
                    + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
                integrated,
                memory_bytes,
                cuda_version,
            }))
        }
    }

    /// The `CUcontext`.
    pub fn context(&self) -> usize {
        self.context
    }

    /// Makes the context this thread's until the result is dropped, which restores the caller's.
    pub fn bind(&self) -> Result<Bound> {
        // SAFETY: the context is never released.
        unsafe { cu!(cuCtxPushCurrent_v2(self.context as sys::CUcontext))? };
        Ok(Bound(PhantomData))
    }

    /// The device memory that nobody uses.
    pub fn free_bytes(&self) -> Result<usize> {
        let _bound = self.bind()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: both pointers are to locals.
        unsafe { cu!(cuMemGetInfo_v2(&mut free, &mut total)).map(|()| free) }
    }
}

/// A call that waits for the whole GPU spoils a capture in any other thread, and fails itself.
static CAPTURES: RwLock<()> = RwLock::new(());

/// Hold this while a library that may make such calls creates or destroys something.
pub fn apart_from_captures() -> impl Sized {
    CAPTURES.read().unwrap_or_else(PoisonError::into_inner)
}

/// Hold this while capturing.
pub fn for_captures() -> impl Sized {
    CAPTURES.write().unwrap_or_else(PoisonError::into_inner)
}

/// A context that is current on this thread, and so cannot be sent to another.
#[must_use]
pub struct Bound(PhantomData<*const ()>);

impl Drop for Bound {
    fn drop(&mut self) {
        // SAFETY: this pops what `Gpu::bind` pushed on this thread, into a local.
        let _ = unsafe { cu!(cuCtxPopCurrent_v2(&mut null_mut())) };
    }
}

/// Declares the sole owner of a driver handle.
macro_rules! owner {
    ($(#[$doc:meta])* $name:ident($handle:ty), $destroy:ident) => {
        $(#[$doc])*
        pub struct $name {
            handle: $handle,
            gpu: Arc<Gpu>,
        }

        // SAFETY: the driver lets any thread use the handle.
        unsafe impl Send for $name {}
        // SAFETY: the driver locks what these calls share.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: the handle is ours alone. An error here was reported when it first arose.
                let _ = self.gpu.bind().and_then(|_bound| unsafe { cu!($destroy(self.handle)) });
            }
        }
    };
}

owner!(
    /// A stream that never waits for the default one.
    Stream(sys::CUstream), cuStreamDestroy_v2
);
owner!(Event(sys::CUevent), cuEventDestroy_v2);
owner!(
    /// Recorded work, replayed with one call.
    Graph(sys::CUgraphExec), cuGraphExecDestroy
);
owner!(Module(sys::CUmodule), cuModuleUnload);
owner!(
    /// Device memory, aligned to 256 bytes as TensorRT needs.
    DeviceBuffer(sys::CUdeviceptr), cuMemFree_v2
);

owner!(
    /// A kernel's way into a `CUarray`.
    Texture(sys::CUtexObject), cuTexObjectDestroy
);

/// A plane in device memory.
#[derive(Clone, Copy)]
pub enum Plane {
    Pitched {
        address: u64,
        pitch: usize,
    },
    /// A `CUarray`.
    Array(usize),
}

/// Turns a query's answer into "finished?", keeping a fault apart from "not yet".
fn finished(call: &str, status: CUresult) -> Result<bool> {
    if status == CUresult::CUDA_ERROR_NOT_READY {
        Ok(false)
    } else {
        check(call, status).map(|()| true)
    }
}

impl Stream {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let _bound = gpu.bind()?;
        let mut handle = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe {
            cu!(cuStreamCreate(&mut handle, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint))?
        };
        Ok(Self { handle, gpu: gpu.clone() })
    }

    /// The `CUstream`.
    pub fn raw(&self) -> *mut c_void {
        self.handle.cast()
    }

    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the handle is live.
        finished("cuStreamQuery", unsafe { sys::cuStreamQuery(self.handle) })
    }

    /// Blocks this thread until it is idle.
    pub fn finish(&self) -> Result<()> {
        // SAFETY: the handle is live.
        unsafe { cu!(cuStreamSynchronize(self.handle)) }
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { cu!(cuEventRecord(event.handle, self.handle)) }
    }

    /// Holds this stream's later work, but not the host, until `event`.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { cu!(cuStreamWaitEvent(self.handle, event.handle, 0)) }
    }

    /// # Safety
    /// `to` must have room, and `from` must stay as it is until the stream has passed this copy.
    pub unsafe fn upload(&self, from: &[u8], to: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { cu!(cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), self.handle)) }
    }

    /// # Safety
    /// `from` must hold as many bytes, and `to` must be left alone until the stream has passed this.
    pub unsafe fn download(&self, from: u64, to: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { cu!(cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), self.handle)) }
    }

    /// # Safety
    /// Both ends must hold `len` bytes of device memory, and live until the stream has passed this.
    pub unsafe fn copy(&self, from: u64, to: u64, len: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { cu!(cuMemcpyDtoDAsync_v2(to, from, len, self.handle)) }
    }

    /// Copies `rows` of `width` bytes, and leaves no room between them. The driver's 2D copy may
    /// refuse pitches that it did not choose itself, so this is its 3D one.
    ///
    /// # Safety
    /// Both ends must hold as much, and live until the stream has passed this.
    pub unsafe fn copy_plane(&self, from: Plane, to: u64, width: usize, rows: usize) -> Result<()> {
        use sys::CUmemorytype::{CU_MEMORYTYPE_ARRAY, CU_MEMORYTYPE_DEVICE};
        let (kind, address, pitch, array) = match from {
            Plane::Pitched { address, pitch } => (CU_MEMORYTYPE_DEVICE, address, pitch, 0),
            Plane::Array(array) => (CU_MEMORYTYPE_ARRAY, 0, 0, array),
        };
        let copy = sys::CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: kind,
            srcHost: std::ptr::null(),
            srcDevice: address,
            srcArray: array as sys::CUarray,
            reserved0: null_mut(),
            srcPitch: pitch,
            srcHeight: rows,
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: CU_MEMORYTYPE_DEVICE,
            dstHost: null_mut(),
            dstDevice: to,
            dstArray: null_mut(),
            reserved1: null_mut(),
            dstPitch: width,
            dstHeight: rows,
            WidthInBytes: width,
            Height: rows,
            Depth: 1,
        };
        // SAFETY: the caller's promise.
        unsafe { cu!(cuMemcpy3DAsync_v2(&copy, self.handle)) }
    }

    /// # Safety
    /// The `len` bytes at `address` must live until the stream has passed this.
    pub unsafe fn clear(&self, address: u64, len: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { cu!(cuMemsetD8Async(address, 0, len, self.handle)) }
    }

    /// # Safety
    /// `arguments` must point to the kernel's parameters, and the memory that those name must be
    /// large enough and live until the stream has passed this.
    pub unsafe fn launch(
        &self,
        kernel: Kernel,
        grid: [u32; 3],
        block: [u32; 2],
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let ([x, y, z], [across, down]) = (grid, block);
        let (function, arguments) = (kernel.0 as sys::CUfunction, arguments.as_mut_ptr());
        // SAFETY: the caller's promise.
        unsafe {
            cu!(cuLaunchKernel(
                function,
                x,
                y,
                z,
                across,
                down,
                1,
                0,
                self.handle,
                arguments,
                null_mut()
            ))
        }
    }

    /// Records what `queue` puts on this stream, without running it.
    pub fn capture(&self, queue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        type Instantiate = unsafe extern "C" fn(
            *mut sys::CUgraphExec,
            sys::CUgraph,
            *mut c_void,
            *mut c_char,
            usize,
        ) -> CUresult;
        let (mut graph, mut handle) = (null_mut(), null_mut());
        // SAFETY: the type is that of CUDA 10's function, the pointers are to locals, and the
        // capture is ended on every path. Other threads' CUDA calls do not disturb this mode.
        unsafe {
            let instantiate: Instantiate = by_name("cuGraphInstantiate")?;
            cu!(cuStreamBeginCapture_v2(
                self.handle,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
            ))?;
            let queued = queue();
            cu!(cuStreamEndCapture(self.handle, &mut graph))?;
            let made = queued.and_then(|()| {
                check(
                    "cuGraphInstantiate",
                    instantiate(&mut handle, graph, null_mut(), null_mut(), 0),
                )
            });
            sys::cuGraphDestroy(graph);
            made.map(|()| Graph { handle, gpu: self.gpu.clone() })
        }
    }

    /// # Safety
    /// Whatever the recorded work needed must still hold.
    pub unsafe fn replay(&self, graph: &Graph) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { cu!(cuGraphLaunch(graph.handle, self.handle)) }
    }
}

impl Event {
    pub fn new(gpu: &Arc<Gpu>, timed: bool) -> Result<Self> {
        let _bound = gpu.bind()?;
        let flags = if timed { 0 } else { sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as c_uint };
        let mut handle = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuEventCreate(&mut handle, flags))? };
        Ok(Self { handle, gpu: gpu.clone() })
    }

    pub fn has_passed(&self) -> Result<bool> {
        // SAFETY: the handle is live.
        finished("cuEventQuery", unsafe { sys::cuEventQuery(self.handle) })
    }

    /// Both events must be timed and have passed.
    pub fn milliseconds_since(&self, earlier: &Self) -> Result<f32> {
        let mut time = 0.0;
        // SAFETY: both handles are live, and the pointer is to a local.
        unsafe { cu!(cuEventElapsedTime(&mut time, earlier.handle, self.handle)).map(|()| time) }
    }
}

/// A function of a [`Module`], valid while that is.
#[derive(Clone, Copy)]
pub struct Kernel(usize);

impl Module {
    /// # Safety
    /// `image` must be a cubin, or PTX that ends with a NUL.
    pub unsafe fn load(gpu: &Arc<Gpu>, image: &[u8]) -> Result<Self> {
        let _bound = gpu.bind()?;
        let mut handle = null_mut();
        // SAFETY: the caller's promise.
        unsafe { cu!(cuModuleLoadData(&mut handle, image.as_ptr().cast()))? };
        Ok(Self { handle, gpu: gpu.clone() })
    }

    pub fn kernel(&self, name: &CStr) -> Result<Kernel> {
        let mut function = null_mut();
        // SAFETY: the handle is live, and the pointer is to a local.
        unsafe { cu!(cuModuleGetFunction(&mut function, self.handle, name.as_ptr()))? };
        Ok(Kernel(function as usize))
    }
}

impl Texture {
    /// It gives whole numbers, unfiltered, at coordinates in pixels.
    ///
    /// # Safety
    /// `array` must be a `CUarray` that outlives it.
    pub unsafe fn new(gpu: &Arc<Gpu>, array: usize) -> Result<Self> {
        let _bound = gpu.bind()?;
        let mut handle = 0;
        // SAFETY: zeros are valid in both structs, and mean an array and no filtering. The rest is
        // the caller's promise.
        unsafe {
            let mut resource: sys::CUDA_RESOURCE_DESC = std::mem::zeroed();
            resource.res.array.hArray = array as sys::CUarray;
            let reading = sys::CUDA_TEXTURE_DESC {
                addressMode: [sys::CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP; 3],
                flags: sys::CU_TRSF_READ_AS_INTEGER,
                ..std::mem::zeroed()
            };
            cu!(cuTexObjectCreate(&mut handle, &resource, &reading, std::ptr::null()))?;
        }
        Ok(Self { handle, gpu: gpu.clone() })
    }

    pub fn handle(&self) -> u64 {
        self.handle
    }
}

impl DeviceBuffer {
    pub fn new(gpu: &Arc<Gpu>, len: usize) -> Result<Self> {
        let _bound = gpu.bind()?;
        let mut handle = 0;
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuMemAlloc_v2(&mut handle, len.max(1)))? };
        Ok(Self { handle, gpu: gpu.clone() })
    }

    pub fn address(&self) -> u64 {
        self.handle
    }
}

/// Device memory that grows to the most that it was asked for.
#[derive(Default)]
pub struct Scratch(Option<(DeviceBuffer, usize)>);

impl Scratch {
    /// The address of at least `len` bytes. The GPU must have finished with what was there.
    pub fn reserve(&mut self, gpu: &Arc<Gpu>, len: usize) -> Result<u64> {
        self.0.take_if(|(_, capacity)| *capacity < len);
        match &self.0 {
            Some((buffer, _)) => Ok(buffer.address()),
            None => Ok(self.0.insert((DeviceBuffer::new(gpu, len)?, len)).0.address()),
        }
    }
}

/// Copies `len` bytes to the host, and waits for them.
///
/// # Safety
/// They must be device memory of `gpu` that nothing is writing.
pub unsafe fn read_device(gpu: &Gpu, address: u64, len: usize) -> Result<Vec<u8>> {
    let _bound = gpu.bind()?;
    let mut bytes = vec![0; len];
    // SAFETY: the caller's promise.
    unsafe { cu!(cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), address, len)).map(|()| bytes) }
}

/// The address at which kernels see `bytes`; an error unless they lie in a [`PinnedBuffer`].
pub fn mapped_address(bytes: &[u8]) -> Result<u64> {
    let mut address = 0;
    // SAFETY: the driver only looks the pointer up.
    unsafe {
        cu!(cuMemHostGetDevicePointer_v2(&mut address, bytes.as_ptr().cast_mut().cast(), 0))?
    };
    Ok(address)
}

/// Page-locked host memory that kernels can address too. It is allocated by the driver, as the
/// original Nano cannot register memory, and not write-combined, as the CPU reads results from it.
pub struct PinnedBuffer {
    start: NonNull<u8>,
    len: usize,
    gpu: Arc<Gpu>,
}

// SAFETY: it owns its bytes, as a `Box` does.
unsafe impl Send for PinnedBuffer {}
// SAFETY: likewise.
unsafe impl Sync for PinnedBuffer {}

impl PinnedBuffer {
    pub fn allocator(gpu: &Arc<Gpu>) -> Allocator {
        let gpu = gpu.clone();
        Arc::new(move |len| Ok(Box::new(Self::new(&gpu, len).context("pinned memory")?)))
    }

    pub fn new(gpu: &Arc<Gpu>, len: usize) -> Result<Self> {
        let _bound = gpu.bind()?;
        let mut start = null_mut();
        // SAFETY: the pointer is to a local, and the new bytes are initialised before any is read.
        unsafe {
            cu!(cuMemHostAlloc(&mut start, len.max(1), sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
            let start = NonNull::new(start.cast::<u8>())
                .ok_or_else(|| Error::failure("no pinned memory"))?;
            start.write_bytes(0, len);
            Ok(Self { start, len, gpu: gpu.clone() })
        }
    }
}

impl Deref for PinnedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are ours and initialised.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for PinnedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are ours and initialised.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // SAFETY: the memory is ours alone.
        let _ = self
            .gpu
            .bind()
            .and_then(|_bound| unsafe { cu!(cuMemFreeHost(self.start.as_ptr().cast())) });
    }
}
