//! FFI: nvJPEG's batched decoding, from CUDA 11 on. A Jetson's library of that name is another one.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, Once, PoisonError, RwLock};

use libloading::Library;

use crate::backend::cuda::driver::{Gpu, Stream, apart_from_captures};
use crate::backend::cuda::surfaces::Surface;
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::Size;
use crate::base::sync::lock;
use crate::frame::layout::{Colour, Component, Layout, check_size};

type Handle = *mut c_void;

/// `NVJPEG_BACKEND_HARDWARE` and `NVJPEG_OUTPUT_YUV`.
const HARDWARE: c_int = 3;
const PLANAR_YUV: c_int = 1;

/// `nvjpegImage_t`.
#[repr(C)]
#[derive(Default)]
struct Image {
    channels: [u64; 4],
    pitches: [usize; 4],
}

type Create = unsafe extern "C" fn(Handle, &mut Handle) -> c_int;
type Sides = [c_int; 4];

struct Api {
    create: unsafe extern "C" fn(c_int, Handle, Handle, c_uint, &mut Handle) -> c_int,
    create_state: Create,
    create_header: Create,
    info: unsafe extern "C" fn(
        Handle,
        *const u8,
        usize,
        &mut c_int,
        &mut c_int,
        &mut Sides,
        &mut Sides,
    ) -> c_int,
    parse_header: unsafe extern "C" fn(Handle, *const u8, usize, Handle) -> c_int,
    is_unsupported: unsafe extern "C" fn(Handle, Handle, &mut c_int) -> c_int,
    begin: unsafe extern "C" fn(Handle, Handle, c_int, c_int, c_int) -> c_int,
    decode: unsafe extern "C" fn(
        Handle,
        Handle,
        *const *const u8,
        *const usize,
        *mut Image,
        Handle,
    ) -> c_int,
    _library: Library,
}

impl Api {
    fn load(path: &str) -> Result<Self, libloading::Error> {
        // SAFETY: the types are those of nvjpeg.h, and the library stays loaded beside the pointers.
        unsafe {
            let library = Library::new(path)?;
            Ok(Self {
                create: *library.get("nvjpegCreateEx")?,
                create_state: *library.get("nvjpegJpegStateCreate")?,
                create_header: *library.get("nvjpegJpegStreamCreate")?,
                info: *library.get("nvjpegGetImageInfo")?,
                parse_header: *library.get("nvjpegJpegStreamParseHeader")?,
                is_unsupported: *library.get("nvjpegDecodeBatchedSupported")?,
                begin: *library.get("nvjpegDecodeBatchedInitialize")?,
                decode: *library.get("nvjpegDecodeBatched")?,
                _library: library,
            })
        }
    }
}

/// Read during every call, and written for good as the process ends.
static RUNNING: RwLock<()> = RwLock::new(());

/// A call that meets the library's own exit handlers throws a C++ exception, which aborts the
/// process. While the result is held, those wait.
fn enter() -> impl Drop {
    RUNNING.read().unwrap_or_else(PoisonError::into_inner)
}

/// Makes [`enter`] hold off the exit handlers that the library has added so far, as the last to be
/// added runs first.
fn hold_off_exit() {
    extern "C" fn close() {
        static CLOSED: Once = Once::new();
        CLOSED.call_once(|| std::mem::forget(RUNNING.write()));
    }
    // SAFETY: the handler only takes a lock, which is held for one batch at most.
    unsafe { libc::atexit(close) };
}

fn check(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(Error::failure(format!("nvJPEG failed with status {status}"))),
    }
}

/// The library on one GPU, until the process ends.
pub struct Nvjpeg {
    api: &'static Api,
    handle: usize,
    /// What a file's header is read into.
    header: Mutex<usize>,
    pub gpu: Arc<Gpu>,
}

/// A file, and a surface that fits its picture. Only [`Nvjpeg::prepare`] makes one.
pub struct Job {
    file: Vec<u8>,
    layout: Layout,
    /// Where the planes start; a grey picture's layout reads only the first.
    offsets: [usize; 3],
    surface: Surface,
}

impl Job {
    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn into_surface(self) -> Surface {
        self.surface
    }
}

impl Nvjpeg {
    pub fn open(gpu: &Arc<Gpu>) -> Result<Self> {
        let (_bound, _inside, mut handle) = (gpu.bind()?, enter(), null_mut());
        let places =
            |major| ["", "/usr/local/cuda/lib64/"].map(|dir| format!("{dir}libnvjpeg.so.{major}"));
        let mut paths = (11..=gpu.cuda_version / 1000).rev().flat_map(places);
        let api = paths.find_map(|path| Api::load(&path).ok());
        let api = api.ok_or_else(|| Error::failure("nvJPEG (libnvjpeg.so) is not installed"))?;
        let api: &'static Api = Box::leak(Box::new(api));
        hold_off_exit();
        let (_apart, mut header) = (apart_from_captures(), null_mut());
        // SAFETY: null asks for the usual allocators, and the context is current.
        let status = unsafe { (api.create)(HARDWARE, null_mut(), null_mut(), 0, &mut handle) };
        hold_off_exit();
        check(status).context("the GPU has no JPEG engine that opens")?;
        // SAFETY: the handle was just made.
        check(unsafe { (api.create_header)(handle, &mut header) })?;
        Ok(Self {
            api,
            handle: handle as usize,
            header: (header as usize).into(),
            gpu: gpu.clone(),
        })
    }

    /// Whether the engines decode a picture of this kind.
    fn takes(&self, file: &[u8]) -> Result<bool> {
        let (header, _bound, _inside) = (lock(&self.header), self.gpu.bind()?, enter());
        let (handle, header, mut is_unsupported) = (self.handle as Handle, *header as Handle, 1);
        // SAFETY: the handles are live, and the header's lock is held.
        unsafe {
            check((self.api.parse_header)(handle, file.as_ptr(), file.len(), header))?;
            check((self.api.is_unsupported)(handle, header, &mut is_unsupported))?;
        }
        Ok(is_unsupported == 0)
    }

    /// `take` gives a surface of at least the length that it is told.
    pub fn prepare(
        &self,
        file: Vec<u8>,
        take: impl FnOnce(usize) -> Result<Surface>,
    ) -> Result<Job> {
        let (mut count, mut sampling, mut widths, mut heights) = (0, -1, [0; 4], [0; 4]);
        let (handle, data, len) = (self.handle as Handle, file.as_ptr(), file.len());
        // SAFETY: the handle is live, and any thread may make this call.
        check(unsafe {
            let _inside = enter();
            (self.api.info)(handle, data, len, &mut count, &mut sampling, &mut widths, &mut heights)
        })?;
        let sizes = [0, 1, 2].map(|at| Size::new(widths[at] as u32, heights[at] as u32));
        check_size(sizes[0])?;
        // `nvjpegChromaSubsampling_t`: 4:4:4, 4:2:2, 4:2:0 and grey.
        let shifts = match (count, sampling) {
            _ if !self.takes(&file)? => return Err(Error::failure("it is of an unusual kind")),
            (3, 0) | (1, 6) => (0, 0),
            (3, 1) => (1, 0),
            (3, 2) => (1, 1),
            _ => return Err(Error::failure("its sampling is unusual")),
        };
        // The planes have room for whole blocks, and share one pitch.
        let stride = (sizes[0].width as usize).next_multiple_of(256);
        let (rows, mut len) = ((sizes[0].height as usize).next_multiple_of(16), 0);
        let planes = [(0, 0), shifts, shifts].map(|(shift_x, shift_y)| {
            let offset = len;
            len += stride * (rows >> shift_y);
            Component { offset, stride, step: 1, shift_x, shift_y }
        });
        let layout = match count {
            1 => Layout { components: [planes[0]; 3], ..Layout::rgb(sizes[0]) },
            _ if planes.map(|plane| plane.samples(sizes[0])) != sizes => {
                return Err(Error::failure("its planes have unusual sizes"));
            }
            _ => {
                let colour = Colour::yuv(0.299, 0.114, true, 8, 0);
                Layout { components: planes, colour, ..Layout::rgb(sizes[0]) }
            }
        };
        Ok(Job { file, layout, offsets: planes.map(|plane| plane.offset), surface: take(len)? })
    }
}

/// What the one thread decodes with, until the process ends. The GPU's context must be current on it.
pub struct Worker {
    library: Arc<Nvjpeg>,
    state: Handle,
    stream: Stream,
    is_used: bool,
}

impl Worker {
    pub fn new(library: Arc<Nvjpeg>) -> Result<Self> {
        let (handle, mut state) = (library.handle as Handle, null_mut());
        // SAFETY: the handle is live.
        check(unsafe {
            let _inside = (enter(), apart_from_captures());
            (library.api.create_state)(handle, &mut state)
        })?;
        hold_off_exit();
        Ok(Self { stream: Stream::new(&library.gpu)?, library, state, is_used: false })
    }

    /// Gives the jobs back once the GPU has done with them, and says whether all were decoded. A
    /// GPU that has faulted keeps them for ever.
    pub fn decode(&mut self, jobs: Vec<Job>) -> Result<(Vec<Job>, bool)> {
        let files = Vec::from_iter(jobs.iter().map(|job| job.file.as_ptr()));
        let lengths = Vec::from_iter(jobs.iter().map(|job| job.file.len()));
        let mut images = Vec::from_iter(jobs.iter().map(|job| {
            let mut image = Image::default();
            image.channels[..3]
                .copy_from_slice(&job.offsets.map(|at| job.surface.address() + at as u64));
            image.pitches[..3].fill(job.layout.components[0].stride);
            image
        }));
        let (api, handle, state) = (self.library.api, self.library.handle as Handle, self.state);
        let (count, stream) = (jobs.len() as c_int, self.stream.raw());
        // SAFETY: each surface holds the planes that the library found in its file, and all of it
        // is kept until the stream is idle.
        let is_queued = unsafe {
            let _inside = (enter(), apart_from_captures());
            (api.begin)(handle, state, count, 1, PLANAR_YUV) == 0
                && (api.decode)(
                    handle,
                    state,
                    files.as_ptr(),
                    lengths.as_ptr(),
                    images.as_mut_ptr(),
                    stream,
                ) == 0
        };
        if !std::mem::replace(&mut self.is_used, true) {
            hold_off_exit();
        }
        match self.stream.finish() {
            Ok(()) => Ok((jobs, is_queued)),
            Err(error) => {
                std::mem::forget(jobs);
                Err(error)
            }
        }
    }
}
