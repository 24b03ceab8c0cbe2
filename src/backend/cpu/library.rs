//! Finding ONNX Runtime's library: `ORT_DYLIB_PATH`, the system, the cache, or Microsoft's wheel.

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use ort::environment::{Environment, EnvironmentBuilder};
use ort::logging::LogLevel;

use crate::base::error::{Context, Error, Result};
use crate::base::files::{cache_dir, lock_file, write_atomically};
use crate::base::sync::lock;
use crate::base::{plugins, progress};
use crate::model::sha256_hex;

/// Its wheels need only glibc 2.27, which is what the original Jetson Nano has, and hold no telemetry;
/// neither is true of 1.32. 1.24 takes half as long again over YOLOX, and 1.23 cannot run dynamically
/// quantised convolutions with signed weights.
const VERSION: &str = "1.28.0";
/// The SHA-256 of the CPython 3.12 wheel for each processor. The library inside needs no Python.
const WHEELS: [(&str, &str); 2] = [
    ("x86_64", "0a83bdb70d143cede762b677789bf2a7acca54b3fb82565601d5c30695aa933c"),
    ("aarch64", "4e81a23df16e7acb9d51b06d30cc098e49315ef9180f97bc2221d167b4b04d9c"),
];
const REMEDY: &str = "set ORT_DYLIB_PATH to a libonnxruntime.so of version 1.17 or later";

/// Runs pip. JetPack 4.6 has pip 9, which holds a wheel's `Requires-Python` against its own Python
/// 3.6, whatever `--python-version` says, and has no flag to stop that.
const PIP: &str = "
import pip, runpy
if pip.__version__.startswith('9.'):
    import pip.index, pip.utils.packaging
    pip.index.check_requires_python = pip.utils.packaging.check_requires_python = lambda _: True
runpy.run_module('pip', run_name='__main__', alter_sys=True)
";

/// A process can have one environment. It is kept with the library's path.
static LOADED: Mutex<Option<(Environment, PathBuf)>> = Mutex::new(None);

/// Loads ONNX Runtime, and says which.
pub fn runtime(may_download: bool) -> Result<String> {
    let (_, path) = loaded(may_download)?;
    Ok(format!("ONNX Runtime from {}", path.display()))
}

pub(super) fn environment() -> Result<Environment> {
    Ok(loaded(true)?.0)
}

fn loaded(may_download: bool) -> Result<(Environment, PathBuf)> {
    let mut loaded = lock(&LOADED);
    if let Some(loaded) = &*loaded {
        return Ok(loaded.clone());
    }
    let (builder, path) = find(may_download)?;
    // Its errors also come back from the calls that failed, and its warnings are for exporters.
    let logger = Arc::new(|_: LogLevel, _: &str, _: &str, _: &str, message: &str| {
        log::debug!("ONNX Runtime: {message}")
    });
    let environment = builder
        .with_telemetry(false)
        .with_logger(logger)
        .build()
        .context("cannot start ONNX Runtime")?;
    environment.set_log_level(LogLevel::Warning);
    Ok(loaded.insert((environment, path)).clone())
}

fn find(may_download: bool) -> Result<(EnvironmentBuilder, PathBuf)> {
    plugins::reserve_static_tls();
    let open = |path: PathBuf| ort::init_from(&path).map(|builder| (builder, path));
    if let Some(path) = std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()) {
        return open(path.into()).context("ORT_DYLIB_PATH");
    }
    if let Some(found) =
        ["libonnxruntime.so.1", "libonnxruntime.so"].iter().find_map(|name| open(name.into()).ok())
    {
        return Ok(found);
    }
    let path = std::path::absolute(cache_dir("onnxruntime")?)
        .context("the cache folder")?
        .join(format!("libonnxruntime-{ARCH}.so.{VERSION}"));
    if !path.exists() {
        if !may_download {
            return Err(Error::failure(format!(
                "ONNX Runtime is not installed; the first run on the CPU downloads it with pip, or {REMEDY}"
            )));
        }
        download(&path).map_err(|error| {
            Error::failure(format!(
                "cannot download ONNX Runtime: {error}\nIt needs pip (apt install python3-pip) and a network; or {REMEDY}"
            ))
        })?;
    }
    open(path).context("the cached ONNX Runtime is unusable (delete it to download it again)")
}

/// Takes the library out of the wheel. Of several processes, one downloads and the rest wait.
fn download(path: &Path) -> Result<()> {
    let cache = path.with_file_name("");
    let _turn = lock_file(&cache.join("lock"))?;
    if path.exists() {
        return Ok(());
    }
    let (_, checksum) = WHEELS
        .iter()
        .find(|(arch, _)| *arch == ARCH)
        .ok_or_else(|| Error::failure(format!("there is no wheel for {ARCH}")))?;
    log::info!("downloading ONNX Runtime {VERSION} with pip (about 20 MB, once)");
    let _bar = progress::bar(None, "{spinner} downloading ONNX Runtime {elapsed}");
    let folder = tempfile::tempdir_in(cache).context("the cache folder")?;
    python(
        folder.path(),
        ["-c", PIP],
        &format!(
            "download --disable-pip-version-check --no-deps --only-binary=:all: --implementation cp \
             --python-version 312 --abi cp312 --platform manylinux_2_27_{ARCH} onnxruntime=={VERSION}"
        ),
    )?;
    let wheel = format!(
        "onnxruntime-{VERSION}-cp312-cp312-manylinux_2_27_{ARCH}.manylinux_2_28_{ARCH}.whl"
    );
    if sha256_hex(&fs::read(folder.path().join(&wheel)).context(&wheel)?) != *checksum {
        return Err(Error::failure(format!("{wheel} does not have the expected checksum")));
    }
    python(folder.path(), ["-m", "zipfile"], &format!("-e {wheel} ."))?;
    let library = folder.path().join(format!("onnxruntime/capi/libonnxruntime.so.{VERSION}"));
    write_atomically(path, &fs::read(library).context(&wheel)?)
}

/// Runs a Python program, with its arguments split at spaces.
fn python(folder: &Path, program: [&str; 2], arguments: &str) -> Result<()> {
    let mut command = Command::new("python3");
    command
        .args(program)
        .args(arguments.split_whitespace())
        .current_dir(folder)
        .stdin(Stdio::null());
    let output = command.output().context("cannot run python3")?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(Error::failure(said.trim().lines().last().unwrap_or("python3 failed")))
}
