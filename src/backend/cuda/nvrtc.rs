//! FFI: NVRTC, which compiles our kernels for the GPU at hand. cudarc's loader does not try the
//! library names of CUDA 10.2, 11 and 13.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::Library;

use super::driver::Gpu;
use super::pip;
use crate::base::error::{Error, Result};
use crate::base::files::{cache_dir, write_atomically};
use crate::model::sha256_hex;

type Program = *mut c_void;

/// The ends of the library's names, each with the major version of its CUDA.
const RELEASES: [(&str, i32); 5] =
    [(".13", 13), (".12", 12), (".11.2", 11), (".10.2", 10), ("", 0)];

static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();

/// The newest major version of CUDA whose kernels load. CUDA 13 has dropped the GPUs before Turing.
fn newest_cuda(cuda_version: i32, capability: i32) -> i32 {
    (cuda_version / 1000).min(if capability < 75 { 12 } else { i32::MAX })
}

/// Where to look, best first: for the newest release that is not above `cuda`.
fn paths(cuda: i32) -> Vec<String> {
    let mut releases = RELEASES;
    releases.sort_by_key(|&(_, major)| major > cuda);
    let places =
        |(end, _)| ["", "/usr/local/cuda/lib64/"].map(|dir| format!("{dir}libnvrtc.so{end}"));
    releases.into_iter().flat_map(places).collect()
}

/// The first call chooses the library, to suit `gpu` if there is one.
fn library(gpu: Option<&Gpu>) -> Result<&'static Library> {
    let open = || {
        let cuda = gpu.map_or(i32::MAX, |gpu| newest_cuda(gpu.cuda_version, gpu.capability));
        let from_pip = RELEASES.iter().filter(|it| it.1 <= cuda).filter_map(|(end, _)| {
            let path = pip::find(&format!("libnvrtc.so{end}"))?;
            pip::preload(path.parent()?, "libnvrtc-builtins.so");
            path.into_os_string().into_string().ok()
        });
        let mut paths = paths(cuda).into_iter().chain(from_pip);
        // SAFETY: loading NVRTC runs only its own initialisers.
        paths.find_map(|path| unsafe { Library::new(path.as_str()).ok() })
    };
    LIBRARY.get_or_init(open).as_ref().ok_or_else(|| {
        Error::failure("NVRTC (libnvrtc.so) is not installed; install NVIDIA's cuda-nvrtc package or pip's nvidia-cuda-nvrtc-cu12, or add its folder to LD_LIBRARY_PATH")
    })
}

/// # Safety
/// `F` must be the function's type.
unsafe fn function<F: Copy>(name: &str) -> Result<F> {
    // SAFETY: the caller's promise; the library is never unloaded.
    unsafe {
        library(None)?.get::<F>(name.as_bytes()).map(|function| *function).map_err(Error::failure)
    }
}

/// The major and minor version of the CUDA toolkit that NVRTC is from. It must suit `gpu`.
pub fn version(gpu: Option<&Gpu>) -> Result<(i32, i32)> {
    library(gpu)?;
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the type is as declared in nvrtc.h, and the pointers are to locals.
    unsafe {
        function::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion")?(
            &mut major, &mut minor,
        )
    };
    match gpu.map(|gpu| newest_cuda(gpu.cuda_version, gpu.capability)) {
        Some(cuda) if major > cuda => Err(Error::failure(format!(
            "NVRTC {major}.{minor} is too new for this GPU and its driver; install a cuda-nvrtc-{cuda}-* package"
        ))),
        _ => Ok((major, minor)),
    }
}

/// `source` as a module for `gpu`. It comes from the cache if it can, as NVRTC is slow to load and
/// to run. An entry starts with the checksum of the rest, since the driver trusts what it is given.
pub fn compiled(source: &str, gpu: &Gpu) -> Result<Vec<u8>> {
    let (release, capability, driver) =
        (env!("CARGO_PKG_VERSION"), gpu.capability, gpu.cuda_version);
    let name = sha256_hex(format!("{release} {capability} {driver} {source}").as_bytes());
    let path = cache_dir("kernels").map(|folder| folder.join(&name));
    let entry = path.as_ref().ok().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    if let Some((checksum, image)) = entry.split_at_checked(name.len())
        && checksum == sha256_hex(image).as_bytes()
    {
        return Ok(image.to_vec());
    }
    version(Some(gpu))?;
    let image = compile(source, capability)?;
    let entry = [sha256_hex(&image).as_bytes(), &image].concat();
    if let Err(error) = path.and_then(|path| write_atomically(&path, &entry)) {
        log::debug!("the kernels are not cached: {error}");
    }
    Ok(image)
}

/// A cubin for GPUs of `capability`, or PTX where NVRTC is too old to make one.
pub fn compile(source: &str, capability: i32) -> Result<Vec<u8>> {
    type Create = unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        *const c_void,
        *const c_void,
    ) -> c_int;
    type Compile = unsafe extern "C" fn(Program, c_int, *const *const c_char) -> c_int;
    // A cubin loads on an older driver of NVRTC's major version, which PTX does not.
    let (target, product) =
        if version(None)? >= (11, 1) { ("sm", "CUBIN") } else { ("compute", "PTX") };
    let source = CString::new(source).map_err(Error::failure)?;
    let architecture = CString::new(format!("--gpu-architecture={target}_{capability}"))
        .map_err(Error::failure)?;
    // Without fused multiply-add the kernels round as their CPU twins do.
    let options = [architecture.as_ptr(), c"--fmad=false".as_ptr()];
    let mut program = null_mut();
    // SAFETY: the types are as declared in nvrtc.h, and the strings outlive the calls.
    unsafe {
        let (compile, destroy) = (
            function::<Compile>("nvrtcCompileProgram")?,
            function::<unsafe extern "C" fn(*mut Program) -> c_int>("nvrtcDestroyProgram")?,
        );
        if function::<Create>("nvrtcCreateProgram")?(
            &mut program,
            source.as_ptr(),
            c"kernels.cu".as_ptr(),
            0,
            null(),
            null(),
        ) != 0
        {
            return Err(Error::failure("NVRTC could not start"));
        }
        let result = if compile(program, options.len() as c_int, options.as_ptr()) == 0 {
            fetch(program, product)
        } else {
            fetch(program, "ProgramLog").and_then(|log| {
                let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
                Err(Error::failure(format!(
                    "NVRTC cannot compile for this GPU: {}; install the CUDA toolkit that suits it",
                    log.trim()
                )))
            })
        };
        destroy(&mut program);
        result
    }
}

/// # Safety
/// `program` must be live, and NVRTC must have a `nvrtcGet…` pair for `product`.
unsafe fn fetch(program: Program, product: &str) -> Result<Vec<u8>> {
    let mut size = 0;
    // SAFETY: every such pair has these types, and the buffer has the size that the first gave.
    unsafe {
        let measure = function::<unsafe extern "C" fn(Program, *mut usize) -> c_int>(&format!(
            "nvrtcGet{product}Size"
        ))?;
        let copy = function::<unsafe extern "C" fn(Program, *mut u8) -> c_int>(&format!(
            "nvrtcGet{product}"
        ))?;
        let measured = measure(program, &mut size) == 0;
        let mut bytes = vec![0; size];
        if !measured || copy(program, bytes.as_mut_ptr()) != 0 {
            return Err(Error::failure(format!("NVRTC gave no {product}")));
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_release_that_suits_the_driver_and_the_gpu_comes_first() {
        for (driver, capability, end) in
            [(13_000, 90, "13"), (12_080, 90, "12"), (13_000, 70, "12"), (10_020, 53, "10.2")]
        {
            assert_eq!(paths(newest_cuda(driver, capability))[0], format!("libnvrtc.so.{end}"));
        }
    }
}
