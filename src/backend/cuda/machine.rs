//! A GPU with everything needed to run an engine, and the defaults that suit it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::driver::{self, Gpu};
use super::kernels::Kernels;
use super::tensorrt::{self, TensorRt};
use crate::backend::BackendPlan;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::plugins::reserve_static_tls;
use crate::base::sync::{join, spawn};
use crate::model::ModelSet;

/// Whether this machine has an NVIDIA GPU at all, usable or not.
pub fn has_nvidia_gpu() -> bool {
    let is_nvidia_display = |device: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(device.path().join(name)).unwrap_or_default();
        read("vendor").trim() == "0x10de" && read("class").starts_with("0x03")
    };
    reserve_static_tls();
    driver::is_installed()
        || Path::new("/etc/nv_tegra_release").exists()
        || std::fs::read_dir("/sys/bus/pci/devices")
            .is_ok_and(|devices| devices.flatten().any(is_nvidia_display))
}

/// Opens a GPU; the error has the remedy.
pub fn open_gpu(device: u32) -> Result<Arc<Gpu>> {
    reserve_static_tls();
    Gpu::open(device).map_err(|error| match error.kind() {
        ErrorKind::Usage => error,
        _ => Error::failure(format!(
            "{error}; install the driver until nvidia-smi works (in a container, pass --gpus all; \
             on a Jetson, join the video group)"
        )),
    })
}

/// A working GPU, TensorRT and our kernels.
#[derive(Clone)]
pub struct Machine {
    pub gpu: Arc<Gpu>,
    pub tensorrt: TensorRt,
    pub(super) kernels: Arc<Kernels>,
}

impl Machine {
    pub fn open(device: u32) -> Result<Self> {
        // The library loads while the driver wakes the GPU.
        let loading = spawn("tensorrt", tensorrt::open)?;
        let (gpu, tensorrt) = (open_gpu(device), join(loading));
        let (gpu, tensorrt) = (gpu?, tensorrt?);
        tensorrt.start(&gpu)?;
        let kernels = Arc::new(Kernels::load(&gpu).context("preprocessing kernels")?);
        Ok(Self { gpu, tensorrt, kernels })
    }

    /// What a plan is tied to, as a part of cache keys: the text must not change.
    pub(super) fn identity(&self) -> String {
        let Gpu { name, capability, .. } = &*self.gpu;
        let (version, processor) = (self.tensorrt.library, std::env::consts::ARCH);
        format!("TensorRT {version} on {name} sm_{capability} {processor}")
    }

    /// For models that leave the batch open. It does not depend on the sources, so that `build`
    /// makes the engine that `run` wants. A DLA's engine has one batch only, for which a single
    /// frame would pay in full.
    pub(super) fn largest_batch(&self, plan: &BackendPlan, models: &ModelSet) -> usize {
        let crops = if models.sees_small_crops() { 4 } else { 1 };
        match plan.batch {
            Some(batch) => batch,
            None if plan.dla.is_some() => 1,
            None if self.gpu.integrated => 4 * crops,
            None => 16 * crops,
        }
    }

    /// An eighth of the GPU's memory, which a board shares with everything else: 512 MiB of 4 GB.
    /// It is rounded so that the engine cache's key survives small changes in the total.
    pub(super) fn workspace_bytes(&self, plan: &BackendPlan) -> u64 {
        let automatic = || (self.gpu.memory_bytes as u64 / 8).next_power_of_two().min(4 << 30);
        plan.workspace_mib.map_or_else(automatic, |mib| u64::from(mib) << 20)
    }

    /// How many jobs may be in flight. A small batch leaves most of a large GPU idle, so more of
    /// those run side by side; a board has memory for two.
    pub(super) fn jobs(&self, plan: &BackendPlan, batch: usize) -> usize {
        match plan.contexts {
            _ if plan.serial => 1,
            Some(contexts) => contexts,
            None if self.gpu.integrated => 2,
            None if batch < 4 => 6,
            None => 3,
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorRT {} on {}", self.tensorrt.library, self.gpu.name)
    }
}
