//! Compiles the TensorRT shim if TensorRT's headers are here, and tells the tests what they can run.

use std::env;
use std::path::PathBuf;

const SHIM: &str = "src/backend/cuda/shim.cpp";
const HEADERS: [&str; 2] = ["NvInfer.h", "NvOnnxParser.h"];

fn main() {
    println!("cargo::rerun-if-changed={SHIM}");
    println!("cargo::rerun-if-changed=src/backend/cuda/shim.build.h");
    if let Some(folder) = tensorrt_headers() {
        println!("cargo::rerun-if-changed={}", folder.join("NvInferVersion.h").display());
        println!("cargo::rustc-cfg=tensorrt");
        let mut shim = cc::Build::new();
        shim.cpp(true).std("c++14").file(SHIM).include("src/backend/cuda/include").include(folder);
        shim.compile("framepipe_shim");
    } else if PathBuf::from("/dev/nvidiactl").exists() {
        println!(
            "cargo::warning=this machine has an NVIDIA GPU but no TensorRT headers, so framepipe will \
             use only the CPU; `framepipe doctor` gives the commands"
        );
    }
    if variable("FRAMEPIPE_CORPUS").is_some() {
        println!("cargo::rustc-cfg=corpus");
    }
    if variable("FRAMEPIPE_MEDIAMTX").is_some() {
        println!("cargo::rustc-cfg=mediamtx");
    }
}

fn tensorrt_headers() -> Option<PathBuf> {
    let has_headers = |folder: &PathBuf| HEADERS.iter().all(|header| folder.join(header).is_file());
    if let Some(folder) = variable("TENSORRT_INCLUDE_DIR") {
        if has_headers(&folder) {
            return Some(folder);
        }
        println!(
            "cargo::error=TENSORRT_INCLUDE_DIR: {} lacks one of {HEADERS:?}",
            folder.display()
        );
        return None;
    }
    let multiarch =
        format!("/usr/include/{}-linux-gnu", env::var("CARGO_CFG_TARGET_ARCH").unwrap_or_default());
    let folders = [&multiarch, "/usr/include", "/usr/local/include", "/usr/local/tensorrt/include"]
        .map(PathBuf::from);
    // That of scripts/tensorrt-headers.
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let fetched = cache.map(|cache| cache.join("framepipe/tensorrt-include"));
    let found = folders.into_iter().chain(fetched).find(has_headers);
    if found.is_none() && PathBuf::from(&multiarch).is_dir() {
        // Installing TensorRT later must bring the shim in.
        println!("cargo::rerun-if-changed={multiarch}");
    }
    found
}

fn variable(name: &str) -> Option<PathBuf> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
