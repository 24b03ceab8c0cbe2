//! Checks and a short bench on generated video, which need no files and no network.

use std::path::Path;

use super::clip::write_pictures;
use super::diagnosis::{Diagnosis, Grade};
use super::{colours, stamps};
use crate::backend::cuda::{Jitter, Machine};
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::Size;
use crate::commands::bench::bench;
use crate::commands::verify::verify;
use crate::config::{
    BackendChoice, Config, DecoderChoice, MemoryMode, ModelConfig, Precision, SourceConfig,
};
use crate::model::onnx::Attribute::Ints;
use crate::model::onnx::GraphWriter;
use crate::model::onnx::proto::FLOAT;
use crate::pipeline::{Pipeline, Results};

pub fn run(device: u32, diagnosis: &mut Diagnosis) -> Result<()> {
    let folder = tempfile::tempdir().context("a temporary folder")?;
    let machine = Machine::open(device).ok();
    let on_gpu = machine.is_some();
    let backend = if on_gpu { BackendChoice::Tensorrt } else { BackendChoice::Cpu };
    let base = Config { backend, device, ..Config::default() };

    let echo = with_raw_model(base.clone(), folder.path(), "echo", stamps::echo(-1))?;
    let (stamped, bars) = (stamps::write(folder.path(), 4, 250)?, colours::write(folder.path())?);
    let mut paths = vec![("software decoding", DecoderChoice::Software, MemoryMode::Auto)];
    if diagnosis.has("NVMM") {
        paths.push(("copies out of NVMM", DecoderChoice::Hardware, MemoryMode::Upload));
        if on_gpu {
            paths.push(("NVMM in place", DecoderChoice::Hardware, MemoryMode::Nvmm));
        }
    }
    paths.push(("the default decoding", DecoderChoice::Auto, MemoryMode::Auto));
    for (name, decoder, memory) in paths {
        let memory = if on_gpu { memory } else { MemoryMode::Auto };
        let precision = on_gpu.then_some(Precision::Fp32);
        let config = Config { decoder, memory, precision, ..echo.clone() };
        let frames =
            without_leaks(|| stamps::check(results(&config, &stamped)?, 4, 250)).context(name);
        let text = frames.map(|frames| format!("{frames} frames right, with {name}"));
        diagnosis.check("stamps", Grade::Problem, text);
        let gap = results(&config, &bars).and_then(colours::check).context(name);
        let text = gap.map(|gap| format!("right to within {gap} of 255, with {name}"));
        diagnosis.check("colours", Grade::Problem, text);
    }
    if let Some(machine) = machine {
        diagnosis.check("host frames", Grade::Problem, machine.time_memory(Size::new(640, 640)));
    }

    let config = test_pattern(folder.path(), base)?;
    if on_gpu {
        let compared = verify(&Config { max_frames: Some(10), ..config.clone() }, None);
        let agreed = compared
            .and_then(|found| if found.agrees() { Ok(found) } else { Err(Error::failure(found)) });
        diagnosis.check("CPU and GPU", Grade::Problem, agreed);
    } else {
        diagnosis.add(Grade::Note, "CPU and GPU", "not compared, as TensorRT cannot be used");
    }
    diagnosis.check(
        "bench",
        Grade::Problem,
        bench(&Config { duration: Some(1.0), ..config }, None),
    );
    Ok(())
}

/// `config` with a model, written in `folder`, whose outputs are reported as they are.
fn with_raw_model(config: Config, folder: &Path, name: &str, model: Vec<u8>) -> Result<Config> {
    let path = folder.join(name).with_extension("onnx");
    std::fs::write(&path, model).context(path.display())?;
    Ok(Config { models: vec![ModelConfig::new(path)], family: Some("raw".into()), ..config })
}

/// Runs `config` on `sources`, on a GPU under random delays.
fn results(config: &Config, sources: &[SourceConfig]) -> Result<Results> {
    let config = Config { sources: sources.to_vec(), ..config.clone() };
    let pipeline = match config.backend {
        BackendChoice::Tensorrt => Pipeline::with_after_inference(config, Jitter::default()),
        _ => Pipeline::new(config),
    };
    pipeline.map(Pipeline::results)
}

/// Fails if `run`, which gives its number of frames, leaves a descriptor open for every few of them.
fn without_leaks(run: impl FnOnce() -> Result<u64>) -> Result<u64> {
    let count = || std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count) as u64;
    let (before, frames) = (count(), run()?);
    match count().saturating_sub(before) {
        left if left > frames / 4 => {
            Err(Error::failure(format!("{frames} frames left {left} file descriptors open")))
        }
        _ => Ok(frames),
    }
}

/// `base` with a moving 720p test pattern and a model of one convolution.
fn test_pattern(folder: &Path, base: Config) -> Result<Config> {
    let ramps =
        |frame: usize| Vec::from_iter((0..1280).map(|x| (x + 3 * frame) as u8)).repeat(1080);
    let (path, pictures) = (folder.join("pattern.mp4"), (0..300).map(ramps));
    let sources = vec![write_pictures(&path, [1280, 720], "bt601", pictures)?];

    let graph = GraphWriter::default();
    let mut random = fastrand::Rng::with_seed(1);
    let weights: Vec<_> = (0..8 * 3 * 3 * 3).map(|_| random.f32() - 0.5).collect();
    let inputs =
        [graph.input("images", FLOAT, &[1, 3, 64, 64]), graph.floats(&[8, 3, 3, 3], &weights)];
    graph.output(
        "features",
        graph.op_with("Conv", &inputs, &[Ints("strides", &[8, 8])]),
        FLOAT,
        &[1, 8, 8, 8],
    );
    with_raw_model(Config { sources, ..base }, folder, "convolution", graph.finish(&[]))
}

#[cfg(test)]
mod tests {
    use super::super::object_stamps;
    use super::*;

    fn on(backend: BackendChoice) -> Config {
        Config { backend, precision: Some(Precision::Fp32), ..Config::default() }
    }

    fn echo(config: Config, folder: &Path, batch: i64) -> Config {
        with_raw_model(config, folder, "echo", stamps::echo(batch)).unwrap()
    }

    fn chain(config: Config, folder: &Path) -> Config {
        let mut config = Config { models: Vec::new(), embeddings: true, ..config };
        for (name, model) in object_stamps::models() {
            std::fs::write(folder.join(name).with_extension("onnx"), model).unwrap();
            config.then(folder.join(name).with_extension("onnx"));
        }
        config
    }

    #[test]
    fn stamps_come_back_through_the_cpu_and_a_wrong_clip_is_caught() {
        let folder = tempfile::tempdir().unwrap();
        let clips = stamps::write(folder.path(), 2, 40).unwrap();
        let config = echo(on(BackendChoice::Cpu), folder.path(), -1);
        let check = || stamps::check(results(&config, &clips)?, 2, 40);
        assert_eq!(check().unwrap(), 80);
        std::fs::copy(&clips[0].uri, &clips[1].uri).unwrap();
        assert!(check().unwrap_err().to_string().contains("source 1: frame 0 was due"));
    }

    /// Run it again with `FRAMEPIPE_ENQUEUE_V2=1` for TensorRT 8.2's interface.
    #[test]
    #[ignore = "needs a GPU"]
    fn gpu_returns_each_of_10000_stamps_in_every_mode() {
        let folder = tempfile::tempdir().unwrap();
        let clips = stamps::write(folder.path(), 4, 2_500).unwrap();
        let gpu = on(BackendChoice::Tensorrt);
        let software = Config { decoder: DecoderChoice::Software, ..gpu.clone() };
        let mapped = Config { memory: MemoryMode::Mapped, graphs: false, ..software.clone() };
        for (mode, config, batch) in [
            ("uploaded batches", software.clone(), -1),
            ("mapped memory, no graphs", mapped, -1),
            ("several contexts", software, 1),
            ("frames that stay on the GPU", Config { decoder: DecoderChoice::Hardware, ..gpu }, -1),
        ] {
            let results = results(&echo(config, folder.path(), batch), &clips).expect(mode);
            assert_eq!(stamps::check(results, 4, 2_500).expect(mode), 10_000);
            eprintln!("10,000 stamps are right with {mode}");
        }
    }

    #[test]
    fn bars_come_back_through_the_cpu_and_a_wrong_matrix_or_range_is_caught() {
        let folder = tempfile::tempdir().unwrap();
        let clips = colours::write(folder.path()).unwrap();
        let config = echo(on(BackendChoice::Cpu), folder.path(), -1);
        let check = || colours::check(results(&config, &clips)?);
        assert!(check().unwrap() <= 4.0);
        for coded in [0, 2] {
            colours::write_one(folder.path(), 1, coded).unwrap();
            assert!(check().unwrap_err().to_string().starts_with("in BT.709, "));
        }
    }

    #[test]
    fn each_crop_brings_back_its_own_stamp_through_the_cpu() {
        let folder = tempfile::tempdir().unwrap();
        let config = chain(Config { batch: Some(5), ..on(BackendChoice::Cpu) }, folder.path());
        let results = results(&config, &object_stamps::write(folder.path(), 20)).unwrap();
        assert!(object_stamps::check(results, 20) > 900);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn gpu_returns_each_of_100000_crops_stamps() {
        let folder = tempfile::tempdir().unwrap();
        let clips = object_stamps::write(folder.path(), 2_100);
        for decoder in [DecoderChoice::Hardware, DecoderChoice::Software] {
            let config = chain(Config { decoder, ..on(BackendChoice::Tensorrt) }, folder.path());
            let stamps = object_stamps::check(results(&config, &clips).unwrap(), 2_100);
            eprintln!("{stamps} stamps are right with {decoder:?} decoding");
            assert!(stamps >= 100_000);
        }
    }
}
