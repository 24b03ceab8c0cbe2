//! INT8 scales from the user's own footage, and their cache.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use walkdir::WalkDir;

use super::cache::{EngineOrder, read_if_present, short_hash};
use crate::backend::cuda::tensorrt::{Int8, Port};
use crate::backend::{Footage, cpu};
use crate::base::error::{Context, Error, Result};
use crate::base::files::{cache_dir, write_atomically};
use crate::config::Precision;
use crate::model::onnx::proto::Graph;
use crate::model::onnx::quantise::{self, Ranges};
use crate::model::sha256_hex;

/// Where the INT8 scales of the file, whose bytes have the hash `model`, come from.
pub fn choose(
    order @ EngineOrder { models, file, .. }: EngineOrder,
    asked: Option<Precision>,
    (graph, model): (&Graph, &str),
    inputs: &[Port],
) -> Result<Int8> {
    if quantise::has_own_scales(graph) {
        return Ok(Int8::Own);
    }
    if asked != Some(Precision::Int8) {
        return Ok(Int8::Off);
    }
    let Some((family, preprocess)) = models.picture_keys(file) else {
        log::info!("{} stays FP16: a model that others feed is not calibrated", file.name);
        return Ok(Int8::Off);
    };
    let footage = footage(order)?;
    let quantise::Int8Part { tensors, convolutions } = quantise::int8_part(graph);
    if convolutions == 0 {
        log::warn!("{} stays FP16: it has no convolution that is fit for INT8", file.name);
        return Ok(Int8::Off);
    }
    log::info!(
        "{}: {convolutions} convolutions may run in INT8, and the rest stays FP16",
        file.name
    );
    let sides: Vec<_> = inputs.iter().map(|port| &port.most[1..]).collect();
    let settings = (&tensors, sides, family, preprocess, footage.roi);
    let source = fingerprint(&footage.source).context("calibrate")?;
    Ok(Int8::Calibrated(short_hash(&format!("{model} {settings:?} {source}")), tensors))
}

fn footage(EngineOrder { machine, plan, .. }: EngineOrder<'_>) -> Result<&Footage> {
    if_usable(machine.tensorrt.library.major, machine.gpu.capability, plan.calibrate.as_ref())
}

/// The `footage`, if there is any and this TensorRT and GPU can use it.
fn if_usable<T>(tensorrt_major: i32, capability: i32, footage: Option<T>) -> Result<T> {
    let obstacle = match footage {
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
        Some(footage) => return Ok(footage),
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

/// The cached ranges of `tensors` with that key, which are measured on the footage if there are none.
pub fn ranges(order: EngineOrder, key: &str, tensors: &BTreeSet<String>) -> Result<Ranges> {
    let EngineOrder { models, file, .. } = order;
    let path = cache_dir("engines")?.join(format!("{key}.calibration"));
    match read_if_present(&path)?.map(|cached| serde_json::from_slice(&cached)) {
        Some(Ok(ranges)) => {
            log::info!("{}: using its cached calibration", file.name);
            return Ok(ranges);
        }
        Some(Err(error)) => {
            log::warn!("{} is damaged and will be made again: {error}", path.display());
        }
        None => {}
    }
    let Footage { source, roi, read } = footage(order)?;
    let crops = read(source, *roi).context("calibrate")?;
    log::info!("{}: calibrating on {} frames", file.name, crops.len());
    let ranges = cpu::measure_ranges(models, file, tensors, &crops)
        .context("calibration runs the model on the CPU")?;
    write_atomically(&path, &serde_json::to_vec(&ranges).map_err(Error::failure)?)?;
    Ok(ranges)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn what_stands_in_the_way_of_calibration_is_named() {
        let with = Some("road.mp4");
        assert_eq!(if_usable(10, 87, with).unwrap(), "road.mp4");
        for (major, capability, footage, words) in [
            (11, 90, with, "no calibrator"),
            (8, 53, with, "no INT8 arithmetic"),
            (8, 87, None, "--calibrate"),
        ] {
            assert!(if_usable(major, capability, footage).unwrap_err().to_string().contains(words));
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
