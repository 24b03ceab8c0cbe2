//! Checks and a short bench on generated video, which need no files and no network.

use std::path::Path;

use super::clip::write_clip;
use super::colours::ColourBars;
use super::stamps::Stamped;
use super::{Diagnosis, Grade};
use crate::backend::cuda::Machine;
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

pub fn run(device: u32, is_jetson: bool, diagnosis: &mut Diagnosis) {
    if let Err(error) = try_run(device, is_jetson, diagnosis) {
        diagnosis.add(Grade::Problem, "self-test", error);
    }
}

fn try_run(device: u32, is_jetson: bool, diagnosis: &mut Diagnosis) -> Result<()> {
    let folder = tempfile::tempdir().context("a temporary folder")?;
    let machine = Machine::open(device).ok();
    let on_gpu = machine.is_some();
    let backend = if on_gpu { BackendChoice::Tensorrt } else { BackendChoice::Cpu };
    let base = Config { backend, device, ..Config::default() };

    let stamped = Stamped::write(folder.path(), 4, 250)?;
    let bars = ColourBars::write(folder.path())?;
    let mut paths = vec![("software decoding", DecoderChoice::Software, MemoryMode::Auto)];
    if is_jetson {
        paths.push(("copies out of NVMM", DecoderChoice::Hardware, MemoryMode::Upload));
        paths.extend(on_gpu.then_some((
            "NVMM in place",
            DecoderChoice::Hardware,
            MemoryMode::Nvmm,
        )));
    }
    paths.push(("the default decoding", DecoderChoice::Auto, MemoryMode::Auto));
    for (name, decoder, memory) in paths {
        let memory = if on_gpu { memory } else { MemoryMode::Auto };
        let precision = on_gpu.then_some(Precision::Fp32);
        let config = Config { decoder, memory, precision, ..base.clone() };
        let frames = without_leaks(|| stamped.check(&config, -1)).context(name);
        let text = frames.map(|frames| format!("{frames} frames right, with {name}"));
        diagnosis.check("stamps", Grade::Problem, text);
        let gap = bars.check(&config).context(name);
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
    let clip = folder.join("pattern.mp4");
    let pattern = "videotestsrc num-buffers=300 horizontal-speed=3 ! video/x-raw,format=I420,width=1280,height=720";
    write_clip(pattern, &clip, |_| Ok(())).context("cannot make a test clip")?;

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
    let model = folder.join("convolution.onnx");
    std::fs::write(&model, graph.finish(&[])).context(model.display())?;

    let sources = vec![SourceConfig::new(clip.to_string_lossy())];
    Ok(Config {
        sources,
        models: vec![ModelConfig::new(model)],
        family: Some("raw".into()),
        ..base
    })
}
