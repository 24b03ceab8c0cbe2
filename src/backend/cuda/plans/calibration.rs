//! INT8 scales from the user's own footage, and their cache.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{read_if_present, short_hash};
use crate::backend::cpu::CpuBackend;
use crate::backend::cuda::machine::Machine;
use crate::backend::cuda::tensorrt::{Calibration, Int8, Port};
use crate::backend::{BackendOptions, Crop, Footage};
use crate::base::error::{Context, Error, Result};
use crate::base::files::cache_dir;
use crate::config::{Config, Precision};
use crate::model::onnx::proto::Graph;
use crate::model::onnx::quantise;
use crate::model::{InputSource, ModelFile, ModelSet, ModelSpec, sha256_hex};

/// What a calibration is made from, if it comes to one.
#[derive(Clone, Copy)]
pub struct Calibrator<'a> {
    pub models: &'a ModelSet,
    pub footage: Option<Footage>,
}

/// Where the INT8 scales of `file`, whose bytes have the hash `model`, come from.
pub fn choose(
    machine: &Machine,
    config: &Config,
    file: &ModelFile,
    (graph, model): (&Graph, &str),
    inputs: &[Port],
) -> Result<Int8> {
    if quantise::has_own_scales(graph) {
        return Ok(Int8::Own);
    }
    if config.precision != Some(Precision::Int8) {
        return Ok(Int8::Off);
    }
    let own = config.models.iter().find(|model| model.name.as_deref() == Some(&file.name));
    let Some(own) = own.filter(|own| own.inputs.is_empty()) else {
        log::info!("{} stays FP16: a model that others feed is not calibrated", file.name);
        return Ok(Int8::Off);
    };
    let source = source(machine.tensorrt.library.major, machine.gpu.capability, config)?;
    let sides: Vec<_> = inputs.iter().map(|port| &port.most[1..]).collect();
    let family = own.family.as_ref().or(config.family.as_ref());
    let preprocess = own.preprocess.as_ref().or(config.preprocess.as_ref());
    let settings = (sides, family, preprocess, config.roi, config.dla.is_some());
    let (version, source) = (machine.tensorrt.library, fingerprint(source).context("calibrate")?);
    Ok(Int8::Calibrated(short_hash(&format!("{model} {version} {settings:?} {source}"))))
}

/// The config's `calibrate`, if this TensorRT and GPU can use it.
fn source(tensorrt_major: i32, capability: i32, config: &Config) -> Result<&str> {
    let obstacle = match &config.calibrate {
        _ if tensorrt_major >= 11 => {
            "TensorRT 11 has no calibrator, and this model has no Q/DQ nodes; quantise it first, as \
             with NVIDIA's Model Optimizer, or leave out --precision int8"
        }
        // The Nano, the TX1, the TX2 and the P100.
        _ if capability < 61 || capability == 62 => {
            "this GPU has no INT8 arithmetic; leave out --precision int8"
        }
        None => {
            "INT8 needs footage like that of the run, as this model has no Q/DQ nodes; add \
             --calibrate with a video or a folder of images"
        }
        Some(source) => return Ok(source),
    };
    Err(Error::usage(obstacle))
}

/// Tells footage apart without reading it all, wherever it is moved: a file by its length and
/// start, and a folder by its files' names and lengths. A camera has only its address.
fn fingerprint(source: &str) -> std::io::Result<String> {
    let (path, mut seen) = (Path::new(source), Vec::new());
    if path.is_file() {
        seen.extend(path.metadata()?.len().to_le_bytes());
        File::open(path)?.take(1 << 20).read_to_end(&mut seen)?;
    } else if path.is_dir() {
        for entry in WalkDir::new(path).min_depth(1).sort_by_file_name() {
            let entry = entry?;
            seen.extend(entry.file_name().as_encoded_bytes());
            seen.extend(entry.metadata()?.len().to_le_bytes());
        }
    } else {
        seen.extend(source.as_bytes());
    }
    Ok(sha256_hex(&seen))
}

pub fn table_path(key: &str) -> Result<PathBuf> {
    Ok(cache_dir("engines")?.join(format!("{key}.calibration")))
}

impl Calibrator<'_> {
    /// The cached table with that key, or else the footage as batches for `inputs`.
    pub(super) fn prepare(
        self,
        machine: &Machine,
        config: &Config,
        (file, graph): (&ModelFile, &Graph),
        inputs: &[Port],
        key: &str,
    ) -> Result<Calibration> {
        let (layers, mut calibration) = (quantise::float_layers(graph), Calibration::default());
        log::info!(
            "{}: {} convolutions may run in INT8; its first, last and depthwise ones stay FP16",
            file.name,
            layers.int8_convolutions
        );
        calibration.float_tensors = layers.outputs;
        calibration.table = read_if_present(&table_path(key)?)?.unwrap_or_default();
        if !calibration.table.is_empty() {
            log::info!("{}: using its cached calibration", file.name);
            return Ok(calibration);
        }
        let footage = self.footage.ok_or_else(|| {
            Error::usage("it is not calibrated yet; run `framepipe build` with the same settings")
        })?;
        // The preprocessing follows from the family, which only a loaded model's outputs show.
        let one_copy = Config { serial: true, ..config.clone() };
        let (_, specs) = CpuBackend::open(self.models, &one_copy, BackendOptions::default())
            .context("calibration loads the model on the CPU first")?;
        let crops = footage(config).context("calibrate")?;
        log::info!("{}: calibrating on {} frames", file.name, crops.len());
        for spec in specs.iter().filter(|spec| spec.name == file.name) {
            for batch in crops.chunks(inputs[0].most[0] as usize) {
                for port in inputs {
                    calibration.push(&machine.gpu, port, &tensor(spec, port, batch)?)?;
                }
            }
        }
        Ok(calibration)
    }
}

/// What a run would put into `port` for `crops`, which are repeated to fill its batch.
fn tensor(spec: &ModelSpec, port: &Port, crops: &[Crop]) -> Result<Vec<u8>> {
    let source = spec.inputs.iter().find(|(info, _)| info.name == port.info.name);
    let mut bytes = Vec::new();
    for Crop { frame, region } in crops.iter().cycle().take(port.most[0] as usize) {
        bytes.extend(port.info.dtype.encode(&match source {
            Some((_, InputSource::Image(how))) => {
                how.apply(frame.layout(), &frame.bytes()?, *region)
            }
            Some((_, InputSource::Constant(values))) => values.clone(),
            _ => return Err(Error::failure(format!("frames do not feed input {}", port.info))),
        }));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn what_stands_in_the_way_of_calibration_is_named() {
        let with = Config { calibrate: Some("road.mp4".into()), ..Config::default() };
        assert_eq!(source(10, 87, &with).unwrap(), "road.mp4");
        for (major, capability, config, words) in [
            (11, 90, &with, "no calibrator"),
            (8, 53, &with, "no INT8 arithmetic"),
            (8, 87, &Config::default(), "--calibrate"),
        ] {
            assert!(source(major, capability, config).unwrap_err().to_string().contains(words));
        }
    }

    #[test]
    fn footage_is_known_by_its_content_and_not_by_its_place() {
        let folder = tempfile::tempdir().unwrap();
        let of = |name: &str, content: &str| {
            fs::write(folder.path().join(name), content).unwrap();
            [folder.path().join(name), folder.path().to_owned()]
                .map(|path| fingerprint(path.to_str().unwrap()).unwrap())
        };
        let [first, copy, other] = [of("a", "day"), of("b", "day"), of("a", "eve")];
        assert!(first[0] == copy[0] && first[0] != other[0] && first[1] != copy[1]);
    }
}
