//! Engines built from ONNX, and their cache.

mod attempts;
mod build;
mod cache;
mod calibration;
mod import;
mod verdict;

use std::fs;
use std::path::PathBuf;

pub use self::cache::EngineOrder;
use self::cache::{read_if_present, short_hash};
use super::tensorrt::{Built, Int8, Port, Recipe};
use crate::base::error::{Error, Result};
use crate::base::files::{cache_dir, lock_file, write_atomically};
use crate::base::tensor::TensorInfo;
use crate::config::Precision;
use crate::model::ModelFile;

/// Notes beside an engine: the safer settings that it took, and its count of layers.
const CHANGES: &str = "changes";
const DLA_LAYERS: &str = "dla";

/// One engine's place in the cache.
#[derive(Debug, Clone)]
pub struct CachedPlan {
    pub path: PathBuf,
    recipe: Recipe,
}

impl CachedPlan {
    /// `inputs` are open in their batch at most, which goes up to `batch`.
    pub fn find(order: EngineOrder, inputs: &[TensorInfo], batch: usize) -> Result<Self> {
        let EngineOrder { machine, plan, models, file } = order;
        let port = |info| input_port(info, batch, plan.dla);
        let inputs = Vec::from_iter(inputs.iter().map(port));
        let (model, graph) = file.digest_and_graph()?;
        // Only frames are calibrated on.
        let asked = plan.precision.filter(|&it| !(it == Precision::Int8 && models.sees_objects));
        let recipe = Recipe {
            int8: calibration::choose(order, asked, (&graph, &model), &inputs)?,
            inputs,
            fp16: wants_fp16(machine.tensorrt.library.major, asked, file.has_half)?,
            workspace_bytes: machine.workspace_bytes(plan),
            dla: plan.dla,
        };
        let entry = |recipe: Recipe| -> Result<Self> {
            let key = short_hash(&format!("{model} {} {}", machine.identity(), spell(&recipe)));
            let name = format!("{key}-{}.engine", precision(&recipe).to_lowercase());
            Ok(Self { path: cache_dir("engines")?.join(name), recipe })
        };
        let mut cached = entry(recipe)?;
        while !plan.ignores_checks && cached.has_disagreed() {
            let failed = cached.precision();
            let Some(next) = cached.next_precision() else {
                return Err(Error::failure(format!(
                    "its {failed} engine disagreed with the CPU; pass --backend cpu, or use another \
                     version of TensorRT (`framepipe verify` compares them again)"
                )));
            };
            if machine.tensorrt.library.major >= 11 {
                return Err(Error::failure(
                    "its FP16 engine disagreed with the CPU, and TensorRT 11 cannot make an FP32 one \
                     from a float16 graph; export the model as float32, or pass --backend cpu",
                ));
            }
            let path = file.path.display();
            log::warn!("{path}: using {next}, as its {failed} engine disagreed with the CPU");
            cached = entry(more_precise(&cached.recipe))?;
        }
        Ok(cached)
    }

    /// Gives `load` the cached plan, building it first if it is missing or does not load.
    pub fn load<T>(&self, order: EngineOrder, load: impl Fn(Vec<u8>) -> Result<T>) -> Result<T> {
        let announce = || order.plan.on_build.iter().for_each(|listener| _ = listener.send(()));
        if !self.path.exists() {
            announce();
        }
        // Another process may be building this engine; then this one waits and uses it.
        let _turn = lock_file(&self.path.with_extension("lock"))?;
        if let Some(plan) = read_if_present(&self.path)? {
            match load(plan) {
                Ok(loaded) => {
                    self.report(order.file);
                    return Ok(loaded);
                }
                Err(error) => {
                    log::warn!("{} does not load and will be rebuilt: {error}", self.path.display())
                }
            }
        }
        announce();
        let (Built { plan, dla_layers: [on_dla, all], .. }, changes) = self.build(order)?;
        // An engine with safer settings takes this place, so that the failures are not repeated.
        match changes {
            Some(changes) => {
                write_atomically(&self.path.with_extension(CHANGES), changes.as_bytes())?
            }
            None => drop(fs::remove_file(self.path.with_extension(CHANGES))),
        }
        if self.recipe.dla.is_some() {
            write_atomically(
                &self.path.with_extension(DLA_LAYERS),
                format!("{on_dla} {all}").as_bytes(),
            )?;
        }
        write_atomically(&self.path, &plan)?;
        self.report(order.file);
        load(plan)
    }

    /// Says where the engine is not what was asked for.
    fn report(&self, file: &ModelFile) {
        if let Ok(changes) = fs::read_to_string(self.path.with_extension(CHANGES)) {
            log::warn!(
                "{}: its engine was built {changes}, as the usual build failed; to try that again, \
                 delete {}",
                file.name,
                self.path.display()
            );
        }
        self.report_dla(file);
    }

    /// TensorRT gives the GPU whatever the DLA cannot run, and calls that no error.
    fn report_dla(&self, file: &ModelFile) {
        let Some(core) = self.recipe.dla else { return };
        let (name, note) = (
            &file.name,
            fs::read_to_string(self.path.with_extension(DLA_LAYERS)).unwrap_or_default(),
        );
        match note.split_once(' ') {
            Some(("0", _)) => log::warn!(
                "{name}: DLA core {core} can run none of its layers, so the GPU runs them all{}",
                if self.recipe.fp16 { "" } else { "; a DLA needs an FP16 engine" }
            ),
            Some((on_dla, all)) => log::info!(
                "{name}: {on_dla} of {all} layers can run on DLA core {core}; the GPU runs the rest"
            ),
            None => {}
        }
    }
}

/// Q/DQ nodes are the model's own arithmetic, so they do not count.
fn precision(recipe: &Recipe) -> &'static str {
    match recipe {
        Recipe { int8: Int8::Calibrated(..), .. } => "INT8",
        Recipe { fp16: true, .. } => "FP16",
        _ => "FP32",
    }
}

fn more_precise(recipe: &Recipe) -> Recipe {
    match recipe.int8 {
        Int8::Calibrated(..) => Recipe { int8: Int8::Off, ..recipe.clone() },
        _ => Recipe { fp16: false, ..recipe.clone() },
    }
}

/// An input with its range of batches. A DLA takes no range, so there it is the one batch.
fn input_port(info: &TensorInfo, batch: usize, dla: Option<u32>) -> Port {
    let least = info.shape_for(if dla.is_some() { batch } else { 1 });
    Port { info: info.clone(), is_input: true, least, most: info.shape_for(batch) }
}

/// Whether to set the builder's FP16 flag. From TensorRT 11 there is none: the graph decides.
fn wants_fp16(tensorrt_major: i32, asked: Option<Precision>, graph_has_half: bool) -> Result<bool> {
    const WHY: &str = "TensorRT 11 takes its precision from the ONNX graph";
    match (tensorrt_major < 11, asked, graph_has_half) {
        (true, asked, _) => return Ok(asked != Some(Precision::Fp32)),
        (false, Some(Precision::Fp16), false) => {
            return Err(Error::usage(format!(
                "{WHY}, and this one is float32; export it with half precision, or pass --precision fp32"
            )));
        }
        (false, Some(Precision::Fp32), true) => {
            return Err(Error::usage(format!(
                "{WHY}, and this one is float16; export it as float32, or pass --precision fp16"
            )));
        }
        (false, None, false) => log::info!("{WHY}, and this one is float32, so the engine is FP32"),
        (false, ..) => {}
    }
    Ok(graph_has_half)
}

/// A recipe's part of a cache key. Any change to this text makes every user build their engines again.
fn spell(Recipe { inputs, fp16, int8, workspace_bytes, dla }: &Recipe) -> String {
    let scales = if let Int8::Calibrated(key, _) = int8 { key } else { "" };
    format!(
        "Recipe {{ inputs: {inputs:?}, fp16: {fp16}, workspace_bytes: {workspace_bytes}, dla: {dla:?} }}{scales}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::tensor::DType;

    pub fn recipe(dla: Option<u32>) -> Recipe {
        let info = TensorInfo { name: "images".into(), dtype: DType::Float32, shape: vec![-1, 3] };
        let inputs = vec![Port { info, is_input: true, least: vec![1, 3], most: vec![16, 3] }];
        Recipe { inputs, fp16: true, int8: Int8::Off, workspace_bytes: 1024, dla }
    }

    #[test]
    fn each_calibration_has_an_engine_of_its_own_which_gives_way_to_fp16_and_then_fp32() {
        let [day, night] = ["day", "night"]
            .map(|key| Recipe { int8: Int8::Calibrated(key.into(), [].into()), ..recipe(None) });
        assert_ne!(spell(&day), spell(&night));
        assert_eq!(spell(&more_precise(&day)), spell(&recipe(None)));
        assert_eq!(precision(&more_precise(&more_precise(&day))), "FP32");
    }

    #[test]
    fn the_cache_key_is_that_of_the_first_release() {
        assert_eq!(
            spell(&recipe(Some(1))),
            "Recipe { inputs: [Port { info: TensorInfo { name: \"images\", dtype: Float32, shape: \
             [-1, 3] }, is_input: true, least: [1, 3], most: [16, 3] }], fp16: true, \
             workspace_bytes: 1024, dla: Some(1) }"
        );
    }

    #[test]
    fn a_dla_gets_one_batch_and_a_gpu_a_range() {
        let info = TensorInfo { name: "images".into(), dtype: DType::Float32, shape: vec![-1, 3] };
        let [gpu, dla] = [None, Some(0)].map(|dla| input_port(&info, 4, dla));
        assert_eq!([gpu.least, gpu.most], [[1, 3], [4, 3]]);
        assert_eq!([dla.least, dla.most], [[4, 3], [4, 3]]);
    }

    #[test]
    fn a_precision_that_tensorrt_11_cannot_give_is_refused() {
        assert!(wants_fp16(10, None, false).unwrap());
        assert!(!wants_fp16(10, Some(Precision::Fp32), true).unwrap());
        assert!(wants_fp16(11, Some(Precision::Fp16), true).unwrap());
        assert!(!wants_fp16(11, None, false).unwrap());
        let refusal = wants_fp16(11, Some(Precision::Fp16), false).unwrap_err();
        assert!(refusal.to_string().contains("export it with half precision"));
        assert!(wants_fp16(11, Some(Precision::Fp32), true).is_err());
    }
}
