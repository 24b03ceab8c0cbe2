//! `doctor`: what this machine has and lacks.

mod board;
mod clip;
mod colours;
mod diagnosis;
#[cfg(test)]
mod object_stamps;
mod self_test;
mod stamps;

use std::path::Path;

use self::diagnosis::{Diagnosis, Grade};
use crate::backend::{cpu, cuda};
use crate::base::error::Error;
use crate::base::files::cache_dir;
use crate::{sink, source};

/// Examines this machine and GPU number `device`. With `self_test` it also runs checks and a short
/// bench on generated video, building two tiny engines the first time.
pub fn doctor(device: u32, self_test: bool) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    diagnosis.add(
        Grade::Fine,
        "framepipe",
        format!("{} on {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH),
    );
    board::examine(Path::new("/"), &mut diagnosis);
    examine_gpu(device, &mut diagnosis);
    let runtime = cpu::runtime(false)
        .map_err(|error| Error::failure(format!("{error}; the first run on the CPU fetches it")));
    diagnosis.check("ONNX Runtime", Grade::Note, runtime);
    examine_video(&mut diagnosis);
    diagnosis.check(
        "cache",
        Grade::Problem,
        cache_dir("").map(|folder| folder.display().to_string()),
    );
    if self_test {
        if let Err(error) = self_test::run(device, &mut diagnosis) {
            diagnosis.add(Grade::Problem, "self-test", error);
        }
        diagnosis.has_report = true;
    }
    diagnosis
}

fn examine_gpu(device: u32, diagnosis: &mut Diagnosis) {
    if !cuda::has_nvidia_gpu() {
        return diagnosis.add(Grade::Note, "GPU", "no NVIDIA GPU, so models run on the CPU");
    }
    let gpu = cuda::open_gpu(device);
    let described = gpu.clone().map(|gpu| {
        let kind = if gpu.integrated { "shared with the CPU" } else { "of its own" };
        format!("{}, sm_{}, {} MiB {kind}", gpu.name, gpu.capability, gpu.memory_bytes >> 20)
    });
    diagnosis.check("GPU", Grade::Problem, described);
    if let Ok(gpu) = &gpu {
        let release = std::fs::read_to_string("/sys/module/nvidia/version")
            .map(|text| format!("{}, ", text.trim()));
        let (major, minor) = (gpu.cuda_version / 1000, gpu.cuda_version % 1000 / 10);
        diagnosis.add(
            Grade::Fine,
            "driver",
            format!("{}for CUDA up to {major}.{minor}", release.unwrap_or_default()),
        );
    }
    let toolkit = cuda::nvrtc_version(gpu.as_deref().ok())
        .map(|(major, minor)| format!("NVRTC {major}.{minor}"));
    let tensorrt = cuda::open_tensorrt().and_then(|found| {
        gpu.iter().try_for_each(|gpu| found.start(gpu))?;
        Ok(format!("library {}, headers {}", found.library, found.headers))
    });
    let complete = gpu.is_ok() && toolkit.is_ok() && tensorrt.is_ok();
    diagnosis.check("CUDA", Grade::Problem, toolkit);
    diagnosis.check("TensorRT", Grade::Problem, tensorrt);
    if complete {
        diagnosis.check(
            "kernels",
            Grade::Problem,
            cuda::Machine::open(device).map(|_| "compiled and loaded"),
        );
    }
}

fn examine_video(diagnosis: &mut Diagnosis) {
    match source::survey(cuda::has_nvidia_gpu()) {
        Ok(all) => all.into_iter().for_each(|(topic, it)| diagnosis.check(topic, Grade::Note, it)),
        Err(error) => diagnosis.add(Grade::Problem, "GStreamer", error),
    }
    match sink::working_encoders() {
        Ok(encoders) => {
            for (name, trial) in encoders {
                diagnosis.check("encoder", Grade::Note, trial.map(|()| format!("{name} opens")));
            }
            if let Err(error) = crate::base::plugins::make("rtspclientsink") {
                diagnosis.add(Grade::Note, "RTSP output", error);
            }
        }
        Err(error) => diagnosis.add(Grade::Note, "encoder", error),
    }
}
