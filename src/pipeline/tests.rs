//! The stages against a scripted back end: order, loss, shutdown, and the failure of each.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::post::Post;
use super::stages::{self, Producer};
use crate::backend::{Backend, Capacity, Done, Inferred, Timing};
use crate::config::{Config, ModelConfig};
use crate::error::{Error, Result};
use crate::frame::{FrameMeta, Staged};
use crate::geometry::Size;
use crate::layout::Layout;
use crate::model::onnx::{GraphWriter, proto::FLOAT};
use crate::model::{ModelSet, ModelSpec};
use crate::reduce::{Fetched, ModelOutputs};
use crate::report::SourceSummary;
use crate::sink::{Delivery, Sink};
use crate::source::Outlet;
use crate::sync::{Stop, lock};
use crate::telemetry::{Heartbeat, SourceStats};
use crate::tensor::{DType, Signature, Tensor};

const ENDLESS: u64 = u64::MAX;
/// The frame of the first source at which the script's trouble comes.
const FATEFUL: u64 = 20;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Place {
    Source,
    Submit,
    Poll,
    Postprocess,
    Write,
    Finish,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Trouble {
    Error,
    Panic,
    Interrupt,
}

#[derive(Clone, Default)]
struct Script {
    seed: u64,
    serial: bool,
    duration: Option<f64>,
    /// How long each source takes over its first frame.
    opening: Duration,
    /// Each source's number of frames.
    lengths: Vec<u64>,
    trouble: Option<(Place, Trouble)>,
    stop: Stop,
}

impl Script {
    fn reach(&self, place: Place, source: usize, frame: u64) -> Result<()> {
        match self.trouble.filter(|&(at, _)| (at, source, frame) == (place, 0, FATEFUL)) {
            Some((_, Trouble::Error)) => return Err(Error::failure("the root cause")),
            Some((_, Trouble::Panic)) => panic!("the root cause"),
            Some((_, Trouble::Interrupt)) => self.stop.raise(),
            None => {}
        }
        Ok(())
    }

    /// Fills each slot with its frame's stamp.
    fn produce(&self, outlet: &Outlet) -> Result<()> {
        std::thread::sleep(self.opening);
        for frame in 0..self.lengths[outlet.index] {
            self.reach(Place::Source, outlet.index, frame)?;
            let Some(mut slot) = outlet.pool.take(&outlet.stop) else { break };
            slot.fill(&stamp(outlet.index, frame).to_ne_bytes())?;
            outlet.stats.decoded.fetch_add(1, Relaxed);
            let meta = FrameMeta::loose(frame, Layout::rgb(Size::new(1, 1)));
            let meta = FrameMeta { source: outlet.index, ..meta };
            let _ = outlet.frames.send(Staged { meta, device: None, slot });
        }
        Ok(())
    }

    fn run(&self) -> Outcome {
        let config = Config { serial: self.serial, duration: self.duration, ..Config::default() };
        let stats: Vec<_> = self.lengths.iter().map(|_| Arc::new(SourceStats::new("s"))).collect();
        let producer = |stats: &Arc<SourceStats>| Producer {
            stats: stats.clone(),
            live: false,
            stored: true,
            run: Box::new(|outlet| self.produce(outlet)),
        };
        let rng = fastrand::Rng::with_seed(self.seed);
        let mut backend = Scripted { script: self.clone(), rng, jobs: VecDeque::new(), most: 0 };
        let log = Arc::new(Mutex::new(Log::default()));
        let sinks: Vec<Box<dyn Sink>> = vec![
            Box::new(Recorder(Script::default(), log.clone())),
            Box::new(Recorder(self.clone(), Arc::default())),
        ];
        let result = stages::run(
            &config,
            stats.iter().map(producer).collect(),
            &mut backend,
            &mut Post::new(&config, &echo_model(), &stats),
            sinks,
            &self.stop,
            &Heartbeat::default(),
        );
        let log = std::mem::take(&mut *lock(&log));
        let sources = stats.iter().map(|stats| stats.summary()).collect();
        Outcome { result, log, sources, most_in_flight: backend.most }
    }
}

fn stamp(source: usize, frame: u64) -> f32 {
    (frame * 8 + source as u64) as f32
}

/// A `raw` model with one value as its output. It is only described, never loaded.
fn echo_model() -> Vec<ModelSpec> {
    let graph = GraphWriter::default();
    graph.output("echo", graph.input("images", FLOAT, &[-1, 1, 1, 1]), FLOAT, &[-1, 1, 1, 1]);
    let file = tempfile::Builder::new().suffix(".onnx").tempfile().unwrap();
    std::fs::write(&file, graph.finish(&[])).unwrap();
    let (models, family) = (vec![ModelConfig::new(file.path())], Some("raw".into()));
    let models = ModelSet::open(&Config { models, family, ..Config::default() }, None).unwrap();
    let described = models.load(|file, fix| {
        let Signature { inputs, outputs } = file.declared.clone().unwrap();
        Ok(((), Signature { inputs: fix(&inputs)?, outputs }))
    });
    described.unwrap().0
}

/// Finishes jobs after a random number of polls, and reads their slots only then, as a GPU may.
struct Scripted {
    script: Script,
    rng: fastrand::Rng,
    jobs: VecDeque<Vec<Staged>>,
    /// The most frames that it held at once.
    most: usize,
}

impl Backend for Scripted {
    fn capacity(&self) -> Capacity {
        Capacity { name: "scripted", batch: 3, jobs: 2, allocator: crate::pool::heap(), gpu: None }
    }

    fn room(&self) -> usize {
        if self.jobs.len() < 2 { 3 } else { 0 }
    }

    fn submit(&mut self, frames: Vec<Staged>) -> Result<()> {
        assert!((1..=self.room()).contains(&frames.len()));
        for Staged { meta, .. } in &frames {
            self.script.reach(Place::Submit, meta.source, meta.frame)?;
        }
        self.jobs.push_back(frames);
        self.most = self.most.max(self.jobs.iter().flatten().count());
        Ok(())
    }

    fn poll(&mut self, wait: Duration) -> Result<Option<Done>> {
        std::thread::sleep(wait.min(Duration::from_micros(self.rng.u64(..200))));
        let Some(job) = self.rng.bool().then(|| self.jobs.pop_front()).flatten() else {
            return Ok(None);
        };
        let infer = |Staged { meta, slot, .. }| {
            self.script.reach(Place::Poll, meta.source, meta.frame)?;
            let echo = Tensor { dtype: DType::Float32, bytes: slot.bytes().to_vec() };
            let mut inferred = Inferred { meta, outputs: vec![ModelOutputs::default()] };
            inferred.outputs[0].fetched.push(Fetched::Whole(echo));
            self.spoil(&mut inferred);
            Ok(inferred)
        };
        let frames = job.into_iter().map(infer).collect::<Result<_>>()?;
        Ok(Some(Done { frames, timing: Timing::default() }))
    }
}

impl Scripted {
    /// Postprocessing has no seam for a script, so it is handed a result that it cannot take.
    fn spoil(&self, Inferred { meta, outputs }: &mut Inferred) {
        match self.script.trouble.filter(|_| (meta.source, meta.frame) == (0, FATEFUL)) {
            Some((Place::Postprocess, Trouble::Panic)) => meta.source = usize::MAX,
            Some((Place::Postprocess, _)) => {
                let bytes = f32::NAN.to_ne_bytes().into();
                outputs[0].fetched = vec![Fetched::Whole(Tensor { dtype: DType::Float32, bytes })];
            }
            _ => {}
        }
    }
}

#[derive(Default)]
struct Log {
    /// Source, frame and echoed stamp.
    results: Vec<(usize, u64, f32)>,
    finished: bool,
}

struct Recorder(Script, Arc<Mutex<Log>>);

impl Sink for Recorder {
    fn write(&mut self, delivery: &Arc<Delivery>) -> Result<()> {
        let Delivery { source, report, .. } = delivery.as_ref();
        lock(&self.1).results.push((*source, report.frame, report.tensors[0].data[0]));
        self.0.reach(Place::Write, *source, report.frame)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        lock(&self.1).finished = true;
        self.0.reach(Place::Finish, 0, FATEFUL)
    }
}

struct Outcome {
    result: Result<()>,
    /// What a sink without troubles of its own was given.
    log: Log,
    sources: Vec<SourceSummary>,
    most_in_flight: usize,
}

impl Outcome {
    /// Each source's number of results, which must be in order, without gaps, and its own.
    fn delivered(&self) -> Vec<u64> {
        let mut next = vec![0; self.sources.len()];
        for &(source, frame, echo) in &self.log.results {
            assert_eq!((frame, echo), (next[source], stamp(source, frame)));
            next[source] += 1;
        }
        next
    }
}

fn both_ways(lengths: &[u64], trouble: Option<(Place, Trouble)>) -> [Script; 2] {
    [false, true].map(|serial| Script {
        serial,
        lengths: lengths.into(),
        trouble,
        ..Script::default()
    })
}

#[test]
fn every_frame_comes_out_once_in_order_with_its_own_pixels() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let lengths: Vec<_> = (0..rng.usize(1..6)).map(|_| rng.u64(0..60)).collect();
        for script in both_ways(&lengths, None) {
            let outcome = Script { seed, ..script }.run();
            assert!(outcome.result.is_ok() && outcome.log.finished);
            assert_eq!(outcome.delivered(), lengths, "seed {seed}");
        }
    }
}

#[test]
fn only_the_pipelined_run_has_several_frames_in_flight() {
    let [pipelined, serial] = both_ways(&[200], None).map(|script| script.run().most_in_flight);
    assert!(pipelined > 3 && serial == 1, "{pipelined} and {serial}");
}

#[test]
fn an_interrupt_finishes_every_frame_that_was_decoded() {
    for place in [Place::Source, Place::Submit, Place::Poll, Place::Write] {
        for script in both_ways(&[ENDLESS; 3], Some((place, Trouble::Interrupt))) {
            let outcome = script.run();
            let decoded: Vec<_> = outcome.sources.iter().map(|source| source.decoded).collect();
            assert!(outcome.result.is_ok() && outcome.log.finished);
            assert_eq!(outcome.delivered(), decoded, "{place:?}");
        }
    }
}

#[test]
fn a_failure_or_panic_in_any_stage_ends_the_run_with_its_cause() {
    use Trouble::{Error, Panic};
    let cases = [
        (Place::Source, Panic, "source s panicked: the root cause"),
        (Place::Submit, Error, "the root cause"),
        (Place::Submit, Panic, "inference panicked: the root cause"),
        (Place::Poll, Error, "the root cause"),
        (Place::Poll, Panic, "inference panicked: the root cause"),
        (Place::Postprocess, Error, "s, frame at 0 ms: model"),
        (Place::Postprocess, Panic, "panicked: index out of bounds"),
        (Place::Write, Error, "the root cause"),
        (Place::Write, Panic, "panicked: the root cause"),
    ];
    for (place, trouble, cause) in cases {
        for script in both_ways(&[ENDLESS; 2], Some((place, trouble))) {
            let outcome = script.run();
            assert!(outcome.delivered()[0] > 0);
            let error = outcome.result.unwrap_err().to_string();
            assert!(error.contains(cause), "{place:?}: {error}");
            assert!(outcome.log.finished, "{place:?} {trouble:?} left the outputs unfinished");
        }
    }
}

#[test]
fn an_output_that_cannot_be_finished_fails_the_run() {
    for script in both_ways(&[5], Some((Place::Finish, Trouble::Error))) {
        assert_eq!(script.run().result.unwrap_err().to_string(), "the root cause");
    }
}

#[test]
fn a_failed_source_leaves_the_others_running() {
    for script in both_ways(&[100, 100], Some((Place::Source, Trouble::Error))) {
        let outcome = script.run();
        assert_eq!(outcome.delivered(), [FATEFUL, 100]);
        let errors: Vec<_> = outcome.sources.iter().map(|source| source.error.as_deref()).collect();
        assert_eq!(errors, [Some("the root cause"), None]);
    }
}

#[test]
fn a_duration_counts_from_when_the_files_are_open() {
    let (duration, opening) = (Some(0.001), Duration::from_millis(100));
    for script in both_ways(&[ENDLESS, 0, ENDLESS], None) {
        let delivered = Script { duration, opening, ..script }.run().delivered();
        assert!(delivered[0] > 0 && delivered[2] > 0, "{delivered:?}");
    }
}
