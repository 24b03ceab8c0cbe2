//! What a back end on the GPU takes, and what its sources must provide.

use std::sync::Arc;

use super::driver::PinnedBuffer;
use super::machine::Machine;
use super::memory;
use super::render::CudaRenderer;
use crate::backend::{BackendPlan, Capacity};
use crate::base::error::Result;
use crate::frame::GpuContext;
use crate::model::{ModelSet, ModelSpec};

/// What the back end for `models`, which another has loaded as `specs`, is going to take.
pub fn expected_capacity(
    machine: &Machine,
    models: &ModelSet,
    plan: &BackendPlan,
    specs: &[ModelSpec],
) -> Result<Capacity> {
    let fixed = specs.iter().find_map(|spec| spec.batch);
    let batch = fixed.unwrap_or_else(|| machine.largest_batch(plan, models));
    let _bound = machine.gpu.bind()?;
    let time = || machine.time_memory(specs[0].picture_size());
    let mapped = memory::maps_frames(plan.memory, machine.gpu.integrated, time)?;
    let renderer = CudaRenderer::new(machine.gpu.clone(), machine.kernels.clone(), mapped);
    Ok(capacity(machine, batch, machine.jobs(plan, batch), renderer.into()))
}

pub fn capacity(
    machine: &Machine,
    batch: usize,
    jobs: usize,
    renderer: Arc<CudaRenderer>,
) -> Capacity {
    let gpu = &machine.gpu;
    let context = GpuContext {
        handle: gpu.context(),
        device: gpu.device,
        integrated: gpu.integrated,
        renderer,
    };
    let (gpu, allocator) = (Some(context), PinnedBuffer::allocator(gpu));
    Capacity { gpu, allocator, ..Capacity::on_host("tensorrt", batch, jobs) }
}
