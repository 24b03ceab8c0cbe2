//! Building a cache's missing engine, with the timings and calibration of earlier builds.

use std::fs;
use std::time::Instant;

use super::attempts::{Remedies, first_success};
use super::cache::{EngineOrder, read_if_present, short_hash};
use super::{CachedPlan, calibration, import, precision};
use crate::backend::cuda::machine::Machine;
use crate::backend::cuda::messages;
use crate::backend::cuda::tensorrt::{
    Attempt, BuildFailure, BuildStep, Built, Int8, Materials, Recipe, Version,
};
use crate::base::error::{Error, Result};
use crate::base::files::{cache_dir, write_atomically};
use crate::base::tensor::DType;
use crate::model::onnx::graph_of;

const FOR_CPU: &str = "it is quantised for the CPU, in a way that TensorRT does not take; use the \
                       float model, with --precision int8 if you like, or pass --backend cpu";

impl CachedPlan {
    /// The engine, and the safer settings that it took, if they changed it.
    pub(super) fn build(&self, order: EngineOrder) -> Result<(Built, Option<String>)> {
        let EngineOrder { machine, plan, file, .. } = order;
        let (Machine { gpu, tensorrt, .. }, recipe) = (machine, &self.recipe);
        let timing_path = match &plan.timing_cache {
            Some(path) => path.clone(),
            None => {
                cache_dir("engines")?.join(format!("{}.timing", short_hash(&machine.identity())))
            }
        };
        let timings = read_if_present(&timing_path)?.unwrap_or_default();
        let (mut onnx, graph) = (file.bytes()?, graph_of(file.bytes()?.into()));
        if tensorrt.library.major < 10 {
            onnx = import::widen_class_maps(onnx, &graph)?;
        }
        let is_for_cpu = import::is_quantised_for_cpu(&graph);
        // The build needs the memory.
        drop(graph);
        let ranges = match &recipe.int8 {
            Int8::Calibrated(key, tensors) => calibration::ranges(order, key, tensors)?,
            _ => Default::default(),
        };
        log::info!(
            "building an {} engine for {}; this can take minutes, and is done once",
            precision(recipe),
            file.name
        );
        let start = Instant::now();
        let materials =
            Materials { onnx: &onnx, path: &file.path, timing_cache: &timings, ranges: &ranges };
        let remedies = Remedies {
            libraries: gpu.integrated && tensorrt.library.major < 10,
            no_timings: !timings.is_empty(),
            fp32: tensorrt.library.major < 11,
        };
        let build = |attempt: &Attempt| {
            let engine = (file.name.clone(), precision(&attempt.recipe));
            messages::with_progress(engine, || tensorrt.build(gpu, &materials, attempt))
        };
        let (built, attempt, changes) =
            first_success(recipe, remedies, build).map_err(|BuildFailure { step, error }| {
                let (version, has_half) = (tensorrt.library, file.has_half);
                let remedy =
                    if is_for_cpu { FOR_CPU } else { remedy(step, version, recipe, has_half) };
                Error::failure(format!("TensorRT {version} cannot build it ({error}); {remedy}"))
            })?;
        log::info!("built in {:.0} s", start.elapsed().as_secs_f64());

        if built.timing_cache.is_empty() {
            log::warn!(
                "{} is no timing cache of this TensorRT and GPU; it was not used",
                timing_path.display()
            );
            // Our own would otherwise be refused by every later build too.
            if plan.timing_cache.is_none() {
                let _ = fs::remove_file(&timing_path);
            }
        } else if attempt.uses_timings
            && let Err(error) = write_atomically(&timing_path, &built.timing_cache)
        {
            log::warn!("{error}");
        }
        let is_as_asked = (attempt.recipe.fp16, &attempt.recipe.int8)
            == (recipe.fp16, &recipe.int8)
            && attempt.fixed_shapes == recipe.dla.is_some();
        Ok((built, (!is_as_asked).then_some(changes)))
    }
}

/// What to do about a build that failed at `step`.
fn remedy(step: BuildStep, version: Version, recipe: &Recipe, has_half: bool) -> &'static str {
    let takes_bytes = recipe.inputs.iter().any(|port| port.info.dtype == DType::Uint8);
    match step {
        BuildStep::Import if takes_bytes && (version.major, version.minor) < (8, 5) => {
            "uint8 inputs need TensorRT 8.5; export the model with a float32 input, or pass --backend cpu"
        }
        BuildStep::Import => {
            "export the model with an older opset and without that operator, use a newer TensorRT, or pass --backend cpu"
        }
        BuildStep::ChooseDla => "choose a core that it has, counting from 0, or leave out --dla",
        _ if has_half && !recipe.fp16 => "an FP32 engine may need the model exported as float32",
        _ => "--verbose shows TensorRT's log; if memory ran out, lower --batch or --workspace-mib",
    }
}
