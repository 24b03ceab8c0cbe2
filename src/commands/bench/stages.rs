//! Timing one stage with the others out of the way. Every rate is frames over the wall time until
//! the last of them was done.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::report::{Engine, Inference, Rate};
use crate::backend::cuda::{CudaBackend, Engines, Machine, pixels_on_host};
use crate::backend::{Backend, Capacity, Done, Extras, Inferred, Phase, Timing, run_job};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::frame::{FrameMeta, Staged};
use crate::launch::Launched;
use crate::layout::Layout;
use crate::model::Feed;
use crate::pipeline::{Post, Sources, with_sources};
use crate::sync::Stop;
use crate::telemetry::SourceStats;

/// The decoding stage's result.
pub struct Decoded {
    pub rate: Rate,
    pub decoder: Option<String>,
    /// The frames never left the GPU.
    pub on_gpu: bool,
    /// The sources set their own pace, so `rate` is no limit of the machine.
    pub live: bool,
    /// The first source's own frame rate, if it has one.
    pub source_fps: Option<f64>,
    pub sample: Sample,
}

/// A real frame, for the other stages to work on.
pub struct Sample {
    layout: Layout,
    pixels: Vec<u8>,
}

impl Sample {
    fn batch(&self, frames: usize, capacity: &Capacity) -> Result<Vec<Staged>> {
        (0..frames)
            .map(|_| Staged::copy_of(self.layout, &self.pixels, capacity.allocator.clone()))
            .collect()
    }
}

/// Decodes into the slots and throws the frames away.
pub fn decode(config: &Config, capacity: &Capacity, machine: Option<&Machine>) -> Result<Decoded> {
    let sources = Sources::plan(config)?;
    let producers = sources.producers();
    let live = producers.iter().all(|producer| producer.live);
    let (mut first, mut times) = (None, HashMap::<usize, [f64; 3]>::new());
    let rate = with_sources(config, producers, capacity, &Stop::default(), |frames| {
        let (mut count, mut span) = (0, None::<[Instant; 2]>);
        for frame in frames {
            let meta = &frame.meta;
            count += 1;
            span = Some([span.map_or(meta.decoded, |[start, _]| start), Instant::now()]);
            // The earliest and latest time, and the frames between; a split file's come out of order.
            let seen = times.entry(meta.source).or_insert([meta.pts_ms, meta.pts_ms, -1.0]);
            *seen = [seen[0].min(meta.pts_ms), seen[1].max(meta.pts_ms), seen[2] + 1.0];
            if first.is_none() {
                let pixels = machine.map_or(Ok(frame.slot.bytes().to_vec()), |machine| {
                    pixels_on_host(&machine.gpu, &frame)
                })?;
                first = Some((Sample { layout: meta.layout, pixels }, frame.device.is_some()));
            }
        }
        Ok(Rate::new(count, span.map_or(Duration::ZERO, |[start, end]| end - start)))
    })?;
    sources.require_frames()?;
    let (sample, on_gpu) = first.ok_or_else(|| Error::failure("no frame was decoded"))?;
    let source_fps = times
        .get(&0)
        .map(|[start, end, steps]| steps * 1e3 / (end - start))
        .filter(|fps| fps.is_normal());
    let decoder = sources.stats[0].status().decoder.clone();
    Ok(Decoded { rate, decoder, on_gpu, live, source_fps, sample })
}

/// Reads one frame's outputs, tracks if the config does, and writes the JSON, over and over.
pub fn postprocess(
    config: &Config,
    launched: &mut Launched,
    sample: &Sample,
    time: Duration,
) -> Result<Rate> {
    let frames = sample.batch(1, &launched.backend.capacity())?;
    let outputs = run_job(launched.backend.as_mut(), frames)?.frames.remove(0).outputs;
    let mut post = Post::new(config, &launched.specs, &[Arc::new(SourceStats::new("bench"))]);
    let mut line = Vec::new();
    repeat(time, |frame| {
        let meta =
            FrameMeta { pts_ms: frame as f64 * 33.0, ..FrameMeta::loose(frame, sample.layout) };
        let done = Done {
            frames: vec![Inferred { meta, outputs: outputs.clone() }],
            timing: Timing::default(),
        };
        line.clear();
        serde_json::to_writer(&mut line, &post.process(done)?[0].report).map_err(Error::failure)
    })
}

pub fn on_cpu(mut launched: Launched, sample: &Sample, time: Duration) -> Result<Inference> {
    let feeds = || launched.specs.iter().flat_map(|spec| &spec.inputs);
    let preprocess = repeat(time, |_| {
        for (_, feed) in feeds() {
            if let Feed::Image(how) = feed {
                black_box(how.apply(&sample.layout, &sample.pixels));
            }
        }
        Ok(())
    })?;

    // With jobs always waiting, the preprocessing of each hides behind the one before.
    let (backend, start) = (launched.backend.as_mut(), Instant::now());
    let (capacity, mut submitted, mut finished) = (backend.capacity(), 0, 0);
    while finished < submitted || submitted == 0 || start.elapsed() < time {
        if backend.room() > 0 && (submitted == 0 || start.elapsed() < time) {
            submitted += backend.room();
            backend.submit(sample.batch(backend.room(), &capacity)?)?;
        } else if let Some(done) = backend.poll(time)? {
            finished += done.frames.len();
        }
    }
    let engine = Rate::new(finished as u64, start.elapsed());
    Ok(Inference { upload: None, preprocess, engine, download: None, details: None })
}

pub fn on_gpu(
    config: &Config,
    engines: &Engines,
    decoded: &Decoded,
    time: Duration,
) -> Result<Inference> {
    let measure = |backend: &mut CudaBackend, phase, lanes: usize| {
        let capacity = backend.capacity();
        let batches = (0..lanes)
            .map(|_| decoded.sample.batch(capacity.batch, &capacity))
            .collect::<Result<_>>()?;
        let repeats = backend.repeat(phase, batches, time)?;
        let batches = repeats.frames as f64 / capacity.batch as f64;
        Ok::<_, Error>((
            Rate::new(repeats.frames, repeats.wall),
            repeats.enqueue.as_secs_f64() * 1e3 / batches.max(1.0),
        ))
    };
    let one_context = |graphs, sequential| {
        let config = Config { graphs, contexts: Some(1), ..config.clone() };
        let mut backend =
            engines.start(&config, Extras { sequential, ..Extras::default() }, None)?;
        let (rate, enqueue_ms) = measure(&mut backend, Phase::Engine(0), 1)?;
        Ok::<_, Error>(Engine {
            rate,
            enqueue_ms,
            batch_ms: backend.capacity().batch as f64 * 1e3 / rate.fps,
        })
    };
    let details = super::report::EngineDetails {
        plain: one_context(false, false)?,
        graph: config.graphs.then(|| one_context(true, false)).transpose()?,
        sequential: (engines.specs.len() > 1)
            .then(|| one_context(config.graphs, true))
            .transpose()?,
    };

    let mut backend = engines.start(config, Extras::default(), None)?;
    let lanes = backend.capacity().jobs;
    let mut rate = |phase| measure(&mut backend, phase, lanes).map(|(rate, _)| rate);
    let uploads = !decoded.on_gpu && !engines.machine.maps_frames(config);
    Ok(Inference {
        upload: uploads.then(|| rate(Phase::Upload)).transpose()?,
        preprocess: rate(Phase::Preprocess)?,
        engine: rate(Phase::Engine(0))?,
        download: Some(rate(Phase::Download)?),
        details: Some(details),
    })
}

/// Calls `step` once to warm up, then for `time`.
fn repeat(time: Duration, mut step: impl FnMut(u64) -> Result<()>) -> Result<Rate> {
    step(0)?;
    let (start, mut frames) = (Instant::now(), 0);
    while frames == 0 || start.elapsed() < time {
        frames += 1;
        step(frames)?;
    }
    Ok(Rate::new(frames, start.elapsed()))
}
