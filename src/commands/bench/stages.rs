//! Timing one stage with the others out of the way. Every rate is frames over the wall time until
//! the last of them was done.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::report::{DecodeStage, EngineDetails, EngineRate, Inference, Rate};
use crate::analytics::AnalysisPlan;
use crate::backend::cuda::{CudaBackend, Engines};
use crate::backend::launch::Launched;
use crate::backend::{
    Backend, BackendOptions, BackendPlan, Capacity, Crop, Executor, Phase, Request,
};
use crate::base::error::{Error, Result};
use crate::base::geometry::Region;
use crate::base::pool::{Buffers, Pool, heap};
use crate::config::SourceSettings;
use crate::frame::{Frame, FrameMeta, Pixels, Staged};
use crate::model::{InputSource, ModelSpec};
use crate::pipeline::{Batch, Sample, Stage};
use crate::sink::{Message, SourceId, SourceInfo};

/// This many frames are more than a cache holds.
const MOST_COPIES: usize = 16;

/// A real frame, for the other stages to work on.
pub struct RealFrame {
    frame: Frame,
    pub settings: SourceSettings,
}

impl RealFrame {
    /// What a group of models might be asked of the frame.
    pub fn crop(&self, group: usize) -> Crop {
        const OBJECT: [f64; 4] = [0.4, 0.3, 0.5, 0.7];
        Crop::of(self.frame.clone(), if group == 0 { self.settings.roi } else { Some(OBJECT) })
    }
}

/// `count` copies of `sample` in the back end's host memory, so that no cache holds them all.
fn copies(sample: &Crop, count: usize, capacity: &Capacity) -> Result<Vec<Crop>> {
    let (bytes, buffers) = (sample.frame.bytes()?, Buffers::new(0, capacity.allocator.clone()));
    let copy = |_| {
        let mut buffer = buffers.take(bytes.len())?;
        buffer.copy_from_slice(&bytes);
        let frame = Frame::new(*sample.frame.layout(), Pixels::Host(Box::new(buffer)), None);
        Ok(Crop { frame, region: sample.region })
    };
    (0..count).map(copy).collect()
}

/// Takes the `frames` of `sources`, and throws them away.
pub fn decode(
    frames: impl IntoIterator<Item = Sample>,
    sources: &[Arc<SourceInfo>],
    capacity: &Capacity,
) -> Result<(DecodeStage, RealFrame)> {
    let live = sources.iter().all(|source| source.live);
    let first_source = &sources[0];
    let (mut first, mut on_gpu, mut ends) = (None, false, None::<[FrameMeta; 2]>);
    let (mut count, mut span) = (0, None::<[Instant; 2]>);
    for frame in frames {
        let meta = &frame.meta;
        count += 1;
        span = Some([span.map_or(meta.decoded, |[start, _]| start), Instant::now()]);
        if frame.source.id == first_source.id {
            ends.get_or_insert_with(|| [meta.clone(), meta.clone()])[1] = meta.clone();
        }
        // A Jetson's first frames are copies, whatever becomes of the rest.
        on_gpu = !matches!(frame.frame.pixels(), Pixels::Host(_));
        if first.is_none() {
            let copy = copies(&Crop::of(frame.frame, None), 1, capacity)?.pop();
            first = copy.map(|copy| (copy.frame, frame.source.settings.clone()));
        }
    }
    let rate = Rate::new(count, span.map_or(Duration::ZERO, |[start, end]| end - start));
    let (frame, settings) = first.ok_or_else(|| Error::failure("no frame was decoded"))?;
    let source_fps = ends
        .map(|[first, last]| (last.frame - first.frame) as f64 * 1e3 / (last.pts_ms - first.pts_ms))
        .filter(|fps| fps.is_normal());
    let decoder = first_source.stats.status().decoder.clone();
    Ok((DecodeStage { rate, decoder, on_gpu, live, source_fps }, RealFrame { frame, settings }))
}

/// Reads one frame's outputs, tracks if the plan does, and writes the JSON, over and over.
pub fn postprocess(
    plan: AnalysisPlan,
    launched: &mut Launched,
    decoded: &RealFrame,
    time: Duration,
) -> Result<Rate> {
    let (mut executor, mut known) =
        (Executor::new(launched.backends.iter_mut().map(Box::as_mut)), BTreeMap::new());
    let mut outputs = |request: Request<()>| {
        let Region { origin, size, .. } = request.crop.region;
        match known.entry((request.model, origin, size.width, size.height)) {
            Entry::Occupied(outputs) => Ok(Vec::clone(outputs.get())),
            Entry::Vacant(place) => executor.answer(request).map(|it| place.insert(it).clone()),
        }
    };
    let source =
        SourceInfo { settings: decoded.settings.clone(), ..SourceInfo::new(SourceId(0), "bench") };
    let mut stage = Stage::with_plan(Arc::new(source), plan, launched.chain.clone());
    let (pool, mut line) = (Pool::new(1, heap()), Vec::new());
    repeat(time, |number| {
        let slot = pool.try_take().ok_or_else(|| Error::failure("no slot is free"))?.into_slot();
        let meta = FrameMeta { pts_ms: number as f64 * 33.0, ..FrameMeta::new(number) };
        let mut requests = stage.accept(Staged { meta, frame: decoded.frame.clone(), slot });
        let mut batch = Batch::default();
        while !requests.is_empty() {
            for Request { crop, model, tag } in std::mem::take(&mut requests) {
                stage.answer(tag, outputs(Request { crop, model, tag: () })?);
            }
            stage.advance(&mut batch, &mut requests)?;
        }
        line.clear();
        match batch.messages.first() {
            Some(Message::Result(delivery)) => {
                serde_json::to_writer(&mut line, &delivery.report).map_err(Error::failure)
            }
            _ => Ok(()),
        }
    })
}

pub fn on_cpu(
    backend: Box<dyn Backend>,
    specs: &[ModelSpec],
    sample: &Crop,
    time: Duration,
) -> Result<Inference> {
    let bytes = sample.frame.bytes()?;
    let preprocess = repeat(time, |_| {
        for (_, feed) in specs.iter().flat_map(|spec| &spec.inputs) {
            if let InputSource::Image(how) = feed {
                black_box(how.apply(sample.frame.layout(), &bytes, sample.region));
            }
        }
        Ok(())
    })?;

    // With requests always waiting, the preprocessing of each job hides behind the one before.
    let Capacity { jobs, batch, .. } = backend.capacity();
    let (mut executor, start) = (Executor::new([backend]), Instant::now());
    let (mut asked, mut answered) = (0, 0);
    while asked == 0 || !executor.is_idle() || start.elapsed() < time {
        while asked - answered < jobs * batch && (answered == 0 || start.elapsed() < time) {
            executor.push(Request { crop: sample.clone(), model: 0, tag: () });
            asked += 1;
        }
        for answer in executor.poll(time).map_or(Vec::new(), |job| job.answers) {
            answer.outputs?;
            answered += 1;
        }
    }
    let engine = Rate::new(answered as u64, start.elapsed());
    Ok(Inference {
        upload: None,
        preprocess,
        engine,
        download: None,
        details: None,
        models: Vec::new(),
    })
}

pub fn on_gpu(
    plan: &BackendPlan,
    engines: &Engines,
    sample: &Crop,
    is_decoded_there: bool,
    time: Duration,
) -> Result<Inference> {
    let measure = |backend: &mut CudaBackend, phase, lanes: usize| {
        let capacity = backend.capacity();
        let batch = |_| {
            let frames = copies(sample, capacity.batch.min(MOST_COPIES), &capacity)?;
            Ok(frames.into_iter().cycle().take(capacity.batch).collect())
        };
        let batches = (0..lanes).map(batch).collect::<Result<_>>()?;
        let repeats = backend.repeat(phase, batches, time)?;
        let batches = repeats.frames as f64 / capacity.batch as f64;
        Ok::<_, Error>((
            Rate::new(repeats.frames, repeats.wall),
            repeats.enqueue.as_secs_f64() * 1e3 / batches.max(1.0),
        ))
    };
    let one_context = |graphs, sequential| {
        let plan = BackendPlan { graphs, contexts: Some(1), ..plan.clone() };
        let mut backend = engines.start(
            &plan,
            BackendOptions { sequential, ..BackendOptions::default() },
            None,
        )?;
        let (rate, enqueue_ms) = measure(&mut backend, Phase::Engine(0), 1)?;
        Ok::<_, Error>(EngineRate {
            rate,
            enqueue_ms,
            batch_ms: backend.capacity().batch as f64 * 1e3 / rate.fps,
        })
    };
    let details = EngineDetails {
        plain: one_context(false, false)?,
        graph: plan.graphs.then(|| one_context(true, false)).transpose()?,
        sequential: (engines.specs.len() > 1)
            .then(|| one_context(plan.graphs, true))
            .transpose()?,
    };

    let mut backend = engines.start(plan, BackendOptions::default(), None)?;
    let lanes = backend.capacity().jobs;
    let mut rate = |phase| measure(&mut backend, phase, lanes).map(|(rate, _)| rate);
    let uploads = !is_decoded_there && !engines.maps_frames(plan)?;
    Ok(Inference {
        upload: uploads.then(|| rate(Phase::Upload)).transpose()?,
        preprocess: rate(Phase::Preprocess)?,
        engine: rate(Phase::Engine(0))?,
        download: Some(rate(Phase::Download)?),
        details: Some(details),
        models: Vec::new(),
    })
}

/// Calls `step` to warm up, until tracks are confirmed, and then for `time`.
fn repeat(time: Duration, mut step: impl FnMut(u64) -> Result<()>) -> Result<Rate> {
    const WARM_UP: u64 = 4;
    (0..=WARM_UP).try_for_each(&mut step)?;
    let (start, mut frames) = (Instant::now(), 0);
    while frames == 0 || start.elapsed() < time {
        frames += 1;
        step(WARM_UP + frames)?;
    }
    Ok(Rate::new(frames, start.elapsed()))
}
