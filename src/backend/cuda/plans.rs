//! Engines built from ONNX, and their cache.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::machine::Machine;
use super::messages;
use super::tensorrt::{Port, Recipe};
use crate::base::error::{Context, Error, Result};
use crate::base::files::{cache_dir, lock_file, write_atomically};
use crate::base::tensor::{DType, TensorInfo};
use crate::config::{Config, Precision};
use crate::model::{ModelFile, sha256_hex};

/// One engine's place in the cache. A marker file beside it records how its check against the CPU
/// went.
#[derive(Debug, Clone)]
pub struct CachedPlan {
    pub path: PathBuf,
    recipe: Recipe,
}

impl CachedPlan {
    /// The entry for `file` on this machine. `inputs` are open in their batch at most.
    /// With `heed_checks`, a model whose FP16 engine failed its check gets the FP32 one.
    pub fn find(
        machine: &Machine,
        config: &Config,
        file: &ModelFile,
        inputs: &[TensorInfo],
        heed_checks: bool,
    ) -> Result<Self> {
        let port = |info: &TensorInfo| Port {
            info: info.clone(),
            is_input: true,
            least: info.shape_for(1),
            most: info.shape_for(machine.largest_batch(config)),
        };
        let recipe = Recipe {
            inputs: inputs.iter().map(port).collect(),
            fp16: wants_fp16(machine.tensorrt.library.major, config.precision, file.has_half)?,
            workspace_bytes: machine.workspace_bytes(config),
            dla: config.dla,
        };
        let model = sha256_hex(&file.bytes()?);
        let entry = |recipe: Recipe| -> Result<Self> {
            let key = short_hash(&format!("{model} {} {}", machine.identity(), spell(&recipe)));
            let name = format!("{key}-{}.engine", if recipe.fp16 { "fp16" } else { "fp32" });
            Ok(Self { path: cache_dir("engines")?.join(name), recipe })
        };
        let asked = entry(recipe.clone())?;
        if heed_checks && asked.marker(false).exists() {
            if machine.tensorrt.library.major >= 11 {
                return Err(Error::failure(
                    "its FP16 engine disagreed with the CPU, and TensorRT 11 cannot make an FP32 one \
                     from a float16 graph; export the model as float32, or pass --backend cpu",
                ));
            }
            log::warn!(
                "{}: using FP32, as its FP16 engine disagreed with the CPU",
                file.path.display()
            );
            return entry(Recipe { fp16: false, ..recipe });
        }
        Ok(asked)
    }

    /// Whether this is an FP16 engine that has not yet been compared with the CPU.
    pub fn needs_check(&self) -> bool {
        self.recipe.fp16 && !self.marker(true).exists()
    }

    pub fn record_check(&self, agreed: bool) -> Result<()> {
        if !self.recipe.fp16 {
            return Ok(());
        }
        let _ = fs::remove_file(self.marker(!agreed));
        write_atomically(&self.marker(agreed), &[])
    }

    fn marker(&self, agreed: bool) -> PathBuf {
        self.path.with_extension(if agreed { "agreed" } else { "disagreed" })
    }

    /// Gives `load` the cached plan, building it first if it is missing or does not load.
    pub fn load<T>(
        &self,
        machine: &Machine,
        config: &Config,
        file: &ModelFile,
        load: impl Fn(Vec<u8>) -> Result<T>,
    ) -> Result<T> {
        // Another process may be building this engine; then this one waits and uses it.
        let _turn = lock_file(&self.path.with_extension("lock"))?;
        if let Some(plan) = read_if_present(&self.path)? {
            match load(plan) {
                Ok(loaded) => return Ok(loaded),
                Err(error) => {
                    log::warn!("{} does not load and will be rebuilt: {error}", self.path.display())
                }
            }
        }
        let plan = self.build(machine, config, file)?;
        write_atomically(&self.path, &plan)?;
        load(plan)
    }

    fn build(&self, machine: &Machine, config: &Config, file: &ModelFile) -> Result<Vec<u8>> {
        let timing_path = match &config.timing_cache {
            Some(path) => path.clone(),
            None => {
                cache_dir("engines")?.join(format!("{}.timing", short_hash(&machine.identity())))
            }
        };
        let timings = read_if_present(&timing_path)?.unwrap_or_default();
        let precision = if self.recipe.fp16 { "an FP16" } else { "an FP32" };
        log::info!(
            "building {precision} engine for {}; this can take minutes, and is done once",
            file.name
        );
        let (onnx, start) = (file.bytes()?, Instant::now());
        let build =
            || machine.tensorrt.build(&machine.gpu, &onnx, &file.path, &self.recipe, &timings);
        let built = messages::with_progress(build).map_err(|error| {
            let remedy = if error.to_string().contains("cannot import the graph") {
                "export the model with an older opset and without that operator, use a newer TensorRT, or pass --backend cpu"
            } else if file.has_half && !self.recipe.fp16 {
                "an FP32 engine may need the model exported as float32"
            } else {
                "--verbose shows TensorRT's log; if memory ran out, lower --batch or --workspace-mib"
            };
            Error::failure(format!("TensorRT {} cannot build it ({error}); {remedy}", machine.tensorrt.library))
        })?;
        log::info!("built in {:.0} s", start.elapsed().as_secs_f64());

        if built.timing_cache.is_empty() {
            log::warn!(
                "{} is no timing cache of this TensorRT and GPU; it was not used",
                timing_path.display()
            );
        } else if let Err(error) = write_atomically(&timing_path, &built.timing_cache) {
            log::warn!("{error}");
        }
        Ok(built.plan)
    }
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
        (false, None, false) => log::warn!(
            "{WHY}, so this engine is FP32; export the model with half precision for more speed"
        ),
        (false, ..) => {}
    }
    Ok(graph_has_half)
}

/// A recipe's part of a cache key. Any change to this text makes every user build their engines again.
fn spell(Recipe { inputs, fp16, workspace_bytes, dla }: &Recipe) -> String {
    let list = |items: Vec<String>| format!("[{}]", items.join(", "));
    let shape = |sides: &[i64]| list(sides.iter().map(i64::to_string).collect());
    let input = |Port { info, least, most, .. }: &Port| {
        let dtype = match info.dtype {
            DType::Float32 => "Float32",
            DType::Float16 => "Float16",
            DType::Uint8 => "Uint8",
            DType::Int8 => "Int8",
            DType::Int32 => "Int32",
            DType::Int64 => "Int64",
            DType::Bool => "Bool",
        };
        let (name, [shape, least, most]) =
            (&info.name, [&info.shape, least, most].map(|s| shape(s)));
        format!(
            "Port {{ info: TensorInfo {{ name: \"{name}\", dtype: {dtype}, shape: {shape} }}, \
             is_input: true, least: {least}, most: {most} }}"
        )
    };
    let inputs = list(inputs.iter().map(input).collect());
    let dla = dla.map_or("None".to_owned(), |core| format!("Some({core})"));
    format!(
        "Recipe {{ inputs: {inputs}, fp16: {fp16}, workspace_bytes: {workspace_bytes}, dla: {dla} }}"
    )
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).context(path.display()),
    }
}

fn short_hash(text: &str) -> String {
    sha256_hex(text.as_bytes())[..24].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_key_is_that_of_the_first_release() {
        let info = TensorInfo { name: "images".into(), dtype: DType::Float32, shape: vec![-1, 3] };
        let inputs = vec![Port { info, is_input: true, least: vec![1, 3], most: vec![16, 3] }];
        assert_eq!(
            spell(&Recipe { inputs, fp16: true, workspace_bytes: 1024, dla: Some(1) }),
            "Recipe { inputs: [Port { info: TensorInfo { name: \"images\", dtype: Float32, shape: \
             [-1, 3] }, is_input: true, least: [1, 3], most: [16, 3] }], fp16: true, \
             workspace_bytes: 1024, dla: Some(1) }"
        );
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
