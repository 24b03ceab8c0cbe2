//! FFI: NVIDIA's libraries as pip installs them, in folders that the system's loader does not know.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use libloading::Library;

/// Below `site-packages`: TensorRT's from 8.6 and before, and NVRTC's from CUDA 13 and before.
const FOLDERS: [&str; 4] =
    ["tensorrt_libs", "tensorrt", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"];

/// Those that the `python3` on `PATH` has.
fn folders() -> &'static [PathBuf] {
    static FOUND: OnceLock<Vec<PathBuf>> = OnceLock::new();
    FOUND.get_or_init(|| {
        let mut python = Command::new("python3");
        python.args(["-c", "import sys; print(*sys.path, sep='\\n')"]).stdin(Stdio::null());
        let said = python.output().map(|output| output.stdout).unwrap_or_default();
        let said = String::from_utf8_lossy(&said);
        // The empty entry is the working folder.
        let roots = said.lines().map(Path::new).filter(|root| root.is_absolute());
        let all = roots.flat_map(|root| FOLDERS.map(|folder| root.join(folder)));
        all.filter(|folder| folder.is_dir()).collect()
    })
}

/// Where pip has put the library of this file name.
pub fn find(name: &str) -> Option<PathBuf> {
    folders().iter().map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Loads the files in `folder` whose names start so, for good. Whoever then asks for one by its name
/// alone gets it.
pub fn preload(folder: &Path, start: &str) {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
    for file in files.filter(|file| file.file_name().to_string_lossy().starts_with(start)) {
        // SAFETY: loading NVIDIA's libraries runs only their own initialisers.
        match unsafe { Library::new(file.path().as_os_str()) } {
            Ok(library) => std::mem::forget(library),
            Err(error) => log::debug!("{}: {error}", file.path().display()),
        }
    }
}
