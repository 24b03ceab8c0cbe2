//! The bench's figures, and what they mean for the user.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::backend::Capacity;
use crate::base::report::{FORMAT_VERSION, rounded};
use crate::model::{Chain, Interpreter};

/// Assumed of cameras where the sources have no rate of their own.
const USUAL_FPS: f64 = 30.0;
/// Cameras need room to catch up after a burst.
const SAFE_LOAD: f64 = 0.85;

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Rate {
    pub(super) frames: u64,
    seconds: f64,
    pub(super) fps: f64,
}

/// The decoding stage's result.
pub struct DecodeStage {
    pub rate: Rate,
    pub decoder: Option<String>,
    /// The frames never left the GPU.
    pub on_gpu: bool,
    /// The sources set their own pace, so `rate` is no limit of the machine.
    pub live: bool,
    /// The first source's own frame rate, if it has one.
    pub source_fps: Option<f64>,
}

impl Rate {
    pub(super) fn new(frames: u64, wall: Duration) -> Self {
        let seconds = wall.as_secs_f64().max(1e-6);
        Self { frames, seconds: rounded(seconds, 6), fps: rounded(frames as f64 / seconds, 3) }
    }
}

/// The back end's stages, each alone. One that has nothing to do is absent.
#[derive(Clone)]
pub struct Inference {
    pub upload: Option<Rate>,
    pub preprocess: Rate,
    pub engine: Rate,
    pub download: Option<Rate>,
    pub details: Option<EngineDetails>,
    /// With tiles, or models on objects.
    pub models: Vec<ModelRate>,
}

/// One back end's engine, where a frame is not just one crop.
#[derive(Debug, Clone, Serialize)]
pub struct ModelRate {
    name: String,
    crops_per_frame: f64,
    /// Of the bare engine.
    crops_per_second: f64,
    /// Of the engines' time.
    share: f64,
}

impl Inference {
    /// The rates in frames, from `each` group's in crops. `chain` has just been through `frames`.
    pub fn of_chain(each: &[Self], chain: &Chain, frames: u64) -> Self {
        let crops =
            Vec::from_iter(chain.groups().map(|it| it.decoded() as f64 / frames.max(1) as f64));
        let together = |rate: fn(&Self) -> Option<Rate>| {
            let times = each.iter().zip(&crops).map(|(it, crops)| Some(crops / rate(it)?.fps));
            let seconds: f64 = times.sum::<Option<f64>>()?;
            Some(Rate::new(frames, Duration::from_secs_f64(seconds * frames as f64)))
        };
        let engine = together(|it| Some(it.engine)).unwrap_or(each[0].engine);
        let model = |((it, crops), models): ((&Self, &f64), &Interpreter)| ModelRate {
            name: Vec::from_iter(models.specs().iter().map(|spec| &*spec.name)).join(" + "),
            crops_per_frame: rounded(*crops, 3),
            crops_per_second: it.engine.fps,
            share: rounded(crops / it.engine.fps * engine.fps, 3),
        };
        Self {
            upload: each[0].upload,
            preprocess: together(|it| Some(it.preprocess)).unwrap_or(each[0].preprocess),
            engine,
            download: together(|it| it.download),
            details: each[0].details.clone(),
            models: each.iter().zip(&crops).zip(chain.groups()).map(model).collect(),
        }
    }
}

/// The bare engine on one execution context.
#[derive(Debug, Clone, Serialize)]
pub struct EngineDetails {
    pub plain: EngineRate,
    pub graph: Option<EngineRate>,
    /// With several models: one after another, where the others run them side by side.
    pub sequential: Option<EngineRate>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct EngineRate {
    #[serde(flatten)]
    pub rate: Rate,
    /// The host's time to queue a batch.
    pub enqueue_ms: f64,
    /// The time from one finished batch to the next.
    pub batch_ms: f64,
}

#[derive(Debug, Clone, Copy, Serialize)]
struct StageRate {
    name: &'static str,
    #[serde(flatten)]
    rate: Rate,
}

/// What `bench` measured. `Display` gives the table and `Serialize` the JSON.
#[derive(Debug, Clone, Serialize)]
pub struct Benchmark {
    v: u32,
    backend: &'static str,
    decoder: Option<String>,
    batch: usize,
    contexts: usize,
    stages: Vec<StageRate>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    models: Vec<ModelRate>,
    /// The one of `models` that takes the most time.
    #[serde(skip_serializing_if = "Option::is_none")]
    limiting_model: Option<String>,
    one_context: Option<EngineDetails>,
    serial: Rate,
    pipelined: Rate,
    /// The pipelined rate over the slowest stage's.
    efficiency: f64,
    bottleneck: &'static str,
    remedy: &'static str,
    /// The share of the frames that were skipped. Every rate counts only the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<f64>,
    camera_fps: f64,
    cameras: u64,
}

impl Benchmark {
    pub(super) fn new(
        capacity: &Capacity,
        decoded: &DecodeStage,
        inference: Inference,
        postprocess: Rate,
        serial: Rate,
        pipelined: Rate,
        skipped: f64,
    ) -> Self {
        let measured = [
            ("decode", Some(decoded.rate)),
            ("upload", inference.upload),
            ("preprocess", Some(inference.preprocess)),
            ("engine", Some(inference.engine)),
            ("download", inference.download),
            ("postprocess", Some(postprocess)),
        ];
        let stages: Vec<_> = measured
            .into_iter()
            .filter_map(|(name, rate)| Some(StageRate { name, rate: rate? }))
            .collect();
        let slowest = |stages: &[StageRate]| {
            *stages.iter().min_by(|a, b| a.rate.fps.total_cmp(&b.rate.fps)).unwrap_or(&stages[0])
        };
        let bottleneck = slowest(&stages);
        let limit = if decoded.live { slowest(&stages[1..]).rate.fps } else { pipelined.fps };
        let camera_fps = rounded(decoded.source_fps.unwrap_or(USUAL_FPS), 1);
        Self {
            v: FORMAT_VERSION,
            backend: capacity.name,
            decoder: decoded.decoder.clone(),
            batch: capacity.batch,
            contexts: capacity.jobs,
            limiting_model: inference
                .models
                .iter()
                .max_by(|a, b| a.share.total_cmp(&b.share))
                .map(|it| it.name.clone()),
            models: inference.models,
            one_context: inference.details,
            serial,
            pipelined,
            efficiency: rounded(pipelined.fps / bottleneck.rate.fps, 3),
            bottleneck: bottleneck.name,
            remedy: remedy(bottleneck.name, capacity, decoded),
            skipped: (skipped > 0.0).then(|| rounded(skipped, 3)),
            camera_fps,
            cameras: (limit * SAFE_LOAD / (camera_fps * (1.0 - skipped))) as u64,
            stages,
        }
    }
}

fn remedy(bottleneck: &str, capacity: &Capacity, decoded: &DecodeStage) -> &'static str {
    match (bottleneck, capacity.gpu.is_some()) {
        ("decode", _) if decoded.live => {
            "the sources set the pace; bench a recording to find the decoder's limit"
        }
        ("decode", _) if decoded.on_gpu => {
            "add sources until all of the GPU's decoders are busy; past that, lower the resolution or add a GPU"
        }
        ("decode", true) => {
            "use the hardware decoder if it is not in use (see `framepipe doctor`), or lower the resolution"
        }
        ("decode" | "upload" | "preprocess", _) => {
            "lower the sources' resolution, or decode in hardware"
        }
        ("engine", false) => "use an NVIDIA GPU, a smaller model or a smaller --imgsz",
        ("engine", true) if capacity.batch == 1 => {
            "export the model with a dynamic batch, or use FP16, a smaller model or a smaller --imgsz"
        }
        ("engine", true) => "use FP16, a larger --batch, a smaller model or a smaller --imgsz",
        _ => "raise --conf, lower --max-det, or use a model with smaller outputs",
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |f: &mut fmt::Formatter<'_>, name: &str, rate: Rate, note: &str| {
            let line = format!("  {name:<13}{:>11.1}{:>10.3}  {note}", rate.fps, 1e3 / rate.fps);
            writeln!(f, "{}", line.trim_end())
        };
        writeln!(f, "{:<15}{:>11}{:>10}", "Each alone", "frames/s", "ms/frame")?;
        for StageRate { name, rate } in &self.stages {
            let note = match *name {
                "decode" => self.decoder.clone().unwrap_or_default(),
                "engine" if self.one_context.is_some() => {
                    format!("batches of {} on {} contexts", self.batch, self.contexts)
                }
                "engine" => self.backend.to_owned(),
                _ => String::new(),
            };
            row(f, name, *rate, &note)?;
        }
        if !self.models.is_empty() {
            writeln!(f, "{:<15}{:>11}{:>10}", "Each model", "crops/s", "a frame")?;
        }
        for ModelRate { name, crops_per_frame, crops_per_second, share } in &self.models {
            let percent = share * 100.0;
            writeln!(
                f,
                "  {name:<13}{crops_per_second:>11.1}{crops_per_frame:>10.2}  {percent:.0}% of the engine's time"
            )?;
        }
        if let Some(EngineDetails { plain, graph, sequential }) = &self.one_context {
            writeln!(f, "The engine on one context")?;
            for (name, engine) in [
                ("plain enqueue", Some(*plain)),
                ("CUDA graph", *graph),
                ("sequential", *sequential),
            ] {
                let Some(EngineRate { rate, enqueue_ms, batch_ms }) = engine else { continue };
                row(
                    f,
                    name,
                    rate,
                    &format!(
                        "a batch takes {batch_ms:.3} ms; the host queues it in {enqueue_ms:.3}"
                    ),
                )?;
            }
            if let Some(sequential) = sequential {
                let gain = graph.unwrap_or(*plain).rate.fps / sequential.rate.fps;
                writeln!(f, "  Running the models concurrently is {gain:.2}x sequential.")?;
            }
        }
        writeln!(f, "All together")?;
        row(f, "serial", self.serial, "")?;
        let gain = self.pipelined.fps / self.serial.fps;
        row(
            f,
            "pipelined",
            self.pipelined,
            &format!("{gain:.2}x serial, {:.0}% of the slowest stage", self.efficiency * 100.0),
        )?;
        writeln!(f, "\nThe bottleneck is {}: {}.", self.bottleneck, self.remedy)?;
        if let Some(name) = &self.limiting_model {
            writeln!(f, "The model that limits the engine is {name}.")?;
        }
        if let Some(share) = self.skipped {
            writeln!(
                f,
                "{:.0}% of the frames are skipped; the rates count only the others.",
                share * 100.0
            )?;
        }
        write!(
            f,
            "About {} such cameras at {} frames/s fit, at {:.0}% load.",
            self.cameras,
            self.camera_fps,
            SAFE_LOAD * 100.0
        )
    }
}
