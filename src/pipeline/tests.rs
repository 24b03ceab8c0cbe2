//! A run's threads against a scripted back end: order, loss, shutdown, and the failure of each.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use super::inferencer::Inferencer;
use super::outputs::{DispatchPlan, Dispatcher, Role};
use super::supervisor::{Change, Producer, Schedule};
use super::threads::Run;
use crate::analytics::AnalysisPlan;
use crate::backend::launch::Launched;
use crate::backend::{Backend, Builds, Capacity, Crop, Done, Executor, Request, Timing};
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::base::pool::{Pool, heap};
use crate::base::report::SourceSummary;
use crate::base::sync::{Stop, lock};
use crate::base::tensor::{DType, Signature, Tensor};
use crate::config::SourceSettings;
use crate::frame::{FrameMeta, Image, Staged};
use crate::model::onnx::GraphWriter;
use crate::model::onnx::proto::FLOAT;
use crate::model::reduce::{Fetched, ModelOutputs};
use crate::model::{Chain, Interpreter, ModelSet};
use crate::sink::{Delivery, Message, Sink, SourceId, SourceInfo};
use crate::source::SourceContext;
use crate::telemetry::{Heartbeat, Monitor};

/// A frame is one row of this many pixels, and starts with its stamp.
const WIDTH: u32 = 4;
const ENDLESS: u64 = u64::MAX;
/// The frame of the first source at which the script's trouble comes, unless it says otherwise.
const FATEFUL: u64 = 20;

#[derive(Debug, Clone, Copy, PartialEq)]
enum FaultSite {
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
    NonFinite,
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
    trouble: Option<(FaultSite, Trouble)>,
    /// The source and the frame at which it comes.
    moment: Option<(usize, u64)>,
    /// Sources have regions, dawdle, and come and go; a sink is slow and keeps frames.
    is_wild: bool,
    stop: Stop,
    builds: Builds,
    pools: Arc<Mutex<Vec<Pool>>>,
}

impl Script {
    fn trouble_at(&self, source: usize, frame: u64) -> Option<(FaultSite, Trouble)> {
        self.trouble.filter(|_| (source, frame) == self.moment.unwrap_or((0, FATEFUL)))
    }

    fn reach(&self, place: FaultSite, source: usize, frame: u64) -> Result<()> {
        match self.trouble_at(source, frame).filter(|&(at, _)| at == place) {
            Some((_, Trouble::Error)) => return Err(Error::failure("the root cause")),
            Some((_, Trouble::Panic)) => panic!("the root cause"),
            Some((_, Trouble::Interrupt)) => self.stop.raise(),
            _ => {}
        }
        Ok(())
    }

    /// The column at which a source's region starts.
    fn left(&self, source: usize) -> u32 {
        if self.is_wild { (self.seed as u32 + source as u32) % WIDTH } else { 0 }
    }

    fn dawdle(&self, rng: &mut fastrand::Rng) {
        if self.is_wild && rng.u8(..8) == 0 {
            std::thread::sleep(Duration::from_micros(rng.u64(..1500)));
        }
    }

    /// Fills each slot with its frame's stamp.
    fn produce(&self, context: &SourceContext) -> Result<()> {
        std::thread::sleep(self.opening);
        lock(&self.pools).push(context.pool.clone());
        let (source, length) = (context.index, self.lengths[context.index]);
        let mut rng = fastrand::Rng::with_seed(self.seed << 8 | source as u64);
        for number in 0..length {
            self.reach(FaultSite::Source, source, number)?;
            self.dawdle(&mut rng);
            let Some(lease) = context.pool.take(&context.stop) else { return Ok(()) };
            let (frame, slot) = image(&pixels(source, number)).copy(lease, None)?;
            context.stats.decoded.fetch_add(1, Relaxed);
            // Postprocessing has no seam for a script, so it is handed a time that it cannot write.
            let is_fateful =
                self.trouble_at(source, number) == Some((FaultSite::Postprocess, Trouble::Panic));
            let time = is_fateful.then(|| SystemTime::UNIX_EPOCH - Duration::from_secs(1));
            context.consumer.frame(Staged {
                meta: FrameMeta { time, ..FrameMeta::new(number) },
                frame,
                slot,
            });
            if self.is_wild && rng.u8(..20) == 0 {
                context.consumer.lost();
            }
        }
        Ok(())
    }

    fn producer(&self, source: usize) -> Box<Producer> {
        let name = if self.is_wild {
            format!("s{}", if self.lengths[source] == ENDLESS { source } else { source % 2 + 16 })
        } else {
            "s".to_owned()
        };
        let (script, left) = (self.clone(), f64::from(self.left(source)) / f64::from(WIDTH));
        Box::new(Producer {
            plan: AnalysisPlan::parse(&format!("track = {}", self.is_wild), &name),
            needs: Default::default(),
            info: Arc::new(SourceInfo {
                settings: SourceSettings {
                    roi: Some([left, 0.0, 1.0, 1.0]),
                    ..SourceSettings::default()
                },
                ..SourceInfo::new(SourceId(source), &name)
            }),
            stored: true,
            has_end: true,
            camera: None,
            run: Box::new(move |context, sources| {
                // Each was added by itself, and all share the machine.
                assert!(script.is_wild || sources == script.lengths.len());
                script.produce(context)
            }),
        })
    }

    fn backend(&self) -> Scripted {
        let rng = fastrand::Rng::with_seed(self.seed);
        Scripted { script: self.clone(), rng, jobs: VecDeque::new(), most: 0 }
    }

    fn run(&self) -> Outcome {
        let run = Run {
            schedule: Schedule {
                serial: self.serial,
                duration: self.duration.map(Duration::from_secs_f64),
            },
            chain: echo_model(),
            trace: None,
            monitor: Monitor::default(),
            store: None,
            stop: self.stop.clone(),
        };
        let producers: Vec<_> =
            (0..self.lengths.len()).map(|source| self.producer(source)).collect();
        let stats: Vec<_> = producers.iter().map(|source| source.info.stats.clone()).collect();
        let (mut backend, log) = (self.backend(), Arc::new(Mutex::new(Log::default())));
        let sinks: Vec<Box<dyn Sink>> = vec![
            Box::new(Recorder(Script::default(), log.clone(), fastrand::Rng::with_seed(0))),
            Box::new(Recorder(self.clone(), Arc::default(), fastrand::Rng::with_seed(self.seed))),
        ];
        let (changes, changed) = crossbeam_channel::unbounded();
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let mut plan: Vec<_> = producers.into_iter().map(Change::Add).collect();
        for (source, &length) in self.lengths.iter().enumerate().filter(|_| self.is_wild) {
            let added = plan
                .iter()
                .position(|change| matches!(change, Change::Add(it) if it.info.id.0 == source));
            if length == ENDLESS || rng.u8(..3) == 0 {
                plan.insert(
                    rng.usize(added.unwrap() + 1..=plan.len()),
                    Change::Remove(SourceId(source)),
                );
            }
        }
        let result = std::thread::scope(|scope| {
            let make_changes = move || {
                for change in plan {
                    let pause = if self.is_wild { rng.u64(..6000).saturating_sub(2000) } else { 0 };
                    std::thread::sleep(Duration::from_micros(pause));
                    changes.send(change).unwrap();
                }
            };
            if self.is_wild {
                drop(scope.spawn(make_changes))
            } else {
                make_changes()
            }
            let capacity = Capacity { builds: self.builds.clone(), ..backend.capacity() };
            let sinks = sinks.into_iter().map(|sink| (sink, Role::Own)).collect();
            let plan = DispatchPlan { serial: self.serial, ..DispatchPlan::default() };
            let (outputs, threads) = Dispatcher::new(sinks, plan, &run.monitor.outputs, &run.stop)?;
            run.run(changed, vec![&mut backend], &capacity, outputs).map(drop).and(threads.join())
        });
        let log = std::mem::take(&mut *lock(&log));
        let sources = stats.iter().map(|stats| stats.summary()).collect();
        Outcome { script: self.clone(), result, log, sources, most_in_flight: backend.most }
    }
}

fn pixels(source: usize, frame: u64) -> Vec<u8> {
    (frame as u32 * 16 + source as u32).to_ne_bytes().repeat(3)
}

fn image(pixels: &[u8]) -> Image<'_> {
    Image::rgb(Size::new(WIDTH, 1), pixels.len(), pixels).unwrap()
}

/// The source and the frame's number that its pixels show now.
fn stamp_of(crop: &Crop) -> (usize, u64) {
    let stamp = u32::from_ne_bytes(crop.frame.bytes().unwrap()[..4].try_into().unwrap());
    (stamp as usize % 16, u64::from(stamp / 16))
}

/// What the model makes of a region that starts at column `left`.
fn echo(source: usize, frame: u64, left: u32) -> f32 {
    ((frame * 16 + source as u64) * u64::from(WIDTH) + u64::from(left)) as f32
}

/// A `raw` model with one value as its output. It is only described, never loaded.
fn echo_model() -> Arc<Chain> {
    let graph = GraphWriter::default();
    graph.output("echo", graph.input("images", FLOAT, &[-1, 1, 1, 1]), FLOAT, &[-1, 1, 1, 1]);
    let file = tempfile::Builder::new().suffix(".onnx").tempfile().unwrap();
    std::fs::write(&file, graph.finish(&[])).unwrap();
    let config = format!("model = '{}'\nfamily = 'raw'", file.path().display());
    let models = ModelSet::open(&toml::from_str(&config).unwrap(), None).unwrap();
    let described = models.load(|file, fix| {
        let Signature { inputs, outputs } = file.declared.clone().unwrap();
        Ok(((), Signature { inputs: fix(&inputs)?, outputs }))
    });
    Arc::new(Chain::new(Interpreter::new(&described.unwrap().0, false)))
}

/// Finishes jobs after a random number of polls, and reads their frames only then, as a GPU may.
struct Scripted {
    script: Script,
    rng: fastrand::Rng,
    jobs: VecDeque<Vec<Crop>>,
    /// The most frames that it held at once.
    most: usize,
}

impl Backend for Scripted {
    fn capacity(&self) -> Capacity {
        Capacity::on_host("scripted", 3, 2)
    }

    fn room(&self) -> usize {
        if self.jobs.len() < 2 { 3 } else { 0 }
    }

    fn submit(&mut self, crops: Vec<Crop>) -> Result<()> {
        assert!((1..=self.room()).contains(&crops.len()));
        for (source, frame) in crops.iter().map(stamp_of) {
            self.script.reach(FaultSite::Submit, source, frame)?;
        }
        self.jobs.push_back(crops);
        self.most = self.most.max(self.jobs.iter().flatten().count());
        Ok(())
    }

    fn poll(&mut self, wait: Duration) -> Result<Option<Done>> {
        std::thread::sleep(wait.min(Duration::from_micros(self.rng.u64(..200))));
        let Some(job) = self.rng.bool().then(|| self.jobs.pop_front()).flatten() else {
            return Ok(None);
        };
        let infer = |crop: Crop| {
            let (source, frame) = stamp_of(&crop);
            self.script.reach(FaultSite::Poll, source, frame)?;
            let whole = |value: f32| {
                Fetched::Whole(Tensor { dtype: DType::Float32, bytes: value.to_ne_bytes().into() })
            };
            let fetched = match self.script.trouble_at(source, frame) {
                Some((FaultSite::Postprocess, Trouble::Error)) => Fetched::Skipped,
                Some((_, Trouble::NonFinite)) => whole(f32::NAN),
                _ => whole(echo(source, frame, crop.region.origin[0])),
            };
            Ok(vec![ModelOutputs { fetched: vec![fetched], whole: Vec::new() }])
        };
        let outputs = job.into_iter().map(infer).collect::<Result<_>>()?;
        Ok(Some(Done { outputs, timing: Timing::default() }))
    }
}

#[derive(Default)]
struct Log {
    messages: Vec<Message>,
    finished: bool,
}

/// Keeps every message, and so every frame.
struct Recorder(Script, Arc<Mutex<Log>>, fastrand::Rng);

impl Sink for Recorder {
    fn ends_run(&self) -> bool {
        self.0.moment.is_none()
    }

    fn wants_frames(&self) -> bool {
        self.0.is_wild && self.0.seed.is_multiple_of(2)
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        lock(&self.1).messages.push(message.clone());
        self.0.dawdle(&mut self.2);
        let Message::Result(delivery) = message else { return Ok(()) };
        self.0.reach(FaultSite::Write, delivery.source.0, delivery.report.frame)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        lock(&self.1).finished = true;
        self.0.reach(FaultSite::Finish, 0, FATEFUL)
    }
}

struct Outcome {
    script: Script,
    result: Result<()>,
    /// What a sink without troubles of its own was given.
    log: Log,
    sources: Vec<SourceSummary>,
    most_in_flight: usize,
}

impl Outcome {
    fn results(&self) -> impl Iterator<Item = &Delivery> {
        self.log.messages.iter().filter_map(|message| match message {
            Message::Result(delivery) => Some(&**delivery),
            _ => None,
        })
    }

    fn is_removed(&self, source: usize) -> bool {
        let said = |message: &Message| matches!(message, Message::Removed(id) if id.0 == source);
        self.log.messages.iter().any(said)
    }

    /// Each source's number of results, which must be in order, without gaps, and its own.
    fn delivered(&self) -> Vec<u64> {
        let mut next = vec![0; self.sources.len()];
        for &Delivery { source: SourceId(source), ref report, ref frame, .. } in self.results() {
            let due = next[source];
            let expected = echo(source, due, self.script.left(source));
            assert_eq!((report.frame, report.tensors[0].data[0]), (due, expected));
            if let Some(frame) = frame {
                assert_eq!(frame.bytes().unwrap(), pixels(source, due), "a kept frame changed");
            }
            next[source] += 1;
        }
        next
    }

    /// Each source must open, give its results, end, and only then be removed.
    fn assert_lives_in_order(&self) {
        let mut reached = BTreeMap::new();
        for message in &self.log.messages {
            let (source, after, now) = match message {
                Message::Opened(source) => (source.id, None, "open"),
                Message::Result(delivery) => (delivery.source, Some("open"), "open"),
                Message::Ended(source) => (*source, Some("open"), "ended"),
                Message::Removed(source) => (*source, Some("ended"), "removed"),
                Message::Changed(_) => continue,
            };
            assert_eq!(reached.insert(source, now), after, "seed {}", self.script.seed);
        }
        assert!(reached.values().all(|&state| state != "open"));
    }
}

fn both_ways(lengths: &[u64], trouble: Option<(FaultSite, Trouble)>) -> [Script; 2] {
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
fn any_mix_of_sources_regions_delays_and_changes_delivers_every_frame_and_returns_every_slot() {
    let (mut results, mut removals, mut kept) = (0, 0, 0);
    for seed in 0..80 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let length = |_| if rng.u8(..4) == 0 { ENDLESS } else { rng.u64(0..50) };
        let lengths: Vec<_> = (0..1 + seed % 9).map(length).collect();
        let script =
            Script { seed, serial: seed % 7 == 0, lengths, is_wild: true, ..Script::default() };
        let outcome = script.run();
        assert!(outcome.result.is_ok() && outcome.log.finished, "seed {seed}");
        outcome.assert_lives_in_order();
        let is_removed = |source| outcome.is_removed(source);
        for (source, delivered) in outcome.delivered().into_iter().enumerate() {
            assert_eq!(delivered, outcome.sources[source].decoded, "seed {seed}");
            assert!(delivered == script.lengths[source] || is_removed(source), "seed {seed}");
            (results, removals) = (results + delivered, removals + u64::from(is_removed(source)));
        }
        kept += outcome.results().filter(|delivery| delivery.frame.is_some()).count();
        assert!(lock(&script.pools).iter().all(Pool::has_every_slot), "seed {seed}");
    }
    assert!(results > 1000 && removals > 50 && kept > 500, "{results}, {removals}, {kept}");
}

#[test]
fn any_one_source_or_output_fails_at_any_moment_and_the_others_deliver_every_frame() {
    use Trouble::{Error, Panic};
    let troubles = [
        (FaultSite::Source, Error),
        (FaultSite::Source, Panic),
        (FaultSite::Postprocess, Panic),
        (FaultSite::Write, Error),
        (FaultSite::Write, Panic),
    ];
    let mut failures = [0; 5];
    for seed in 0..120 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let lengths: Vec<_> = (0..rng.usize(2..6)).map(|_| rng.u64(1..50)).collect();
        let (victim, kind) = (rng.usize(..lengths.len()), seed as usize % troubles.len());
        let (trouble, moment) = (Some(troubles[kind]), Some((victim, rng.u64(..lengths[victim]))));
        let (serial, is_wild) = (rng.u8(..5) == 0, rng.bool());
        let script =
            Script { seed, serial, lengths, trouble, moment, is_wild, ..Script::default() };
        let outcome = script.run();
        assert!(outcome.log.finished, "seed {seed}");
        outcome.assert_lives_in_order();
        let is_output = troubles[kind].0 == FaultSite::Write;
        for (source, delivered) in outcome.delivered().into_iter().enumerate() {
            let has_failed = outcome.sources[source].error.is_some();
            let is_whole = delivered == script.lengths[source];
            let may_fail = source == victim && !is_output;
            assert!(
                outcome.is_removed(source) || (has_failed, is_whole) == (may_fail, !may_fail),
                "seed {seed}"
            );
            assert!(
                may_fail || !has_failed && delivered == outcome.sources[source].decoded,
                "seed {seed}"
            );
            failures[kind] += u32::from(has_failed);
        }
        assert!(outcome.is_removed(victim) || outcome.result.is_err() == is_output, "seed {seed}");
        failures[kind] += u32::from(outcome.result.is_err());
        assert!(lock(&script.pools).iter().all(Pool::has_every_slot), "seed {seed}");
    }
    assert!(failures.iter().all(|&count| count > 10), "{failures:?}");
}

#[test]
fn a_frame_that_gives_nan_costs_that_frame_alone() {
    for script in both_ways(&[50, 50], Some((FaultSite::Postprocess, Trouble::NonFinite))) {
        let outcome = script.run();
        let first = outcome.results().filter(|delivery| delivery.source.0 == 0);
        assert!(
            first.map(|delivery| delivery.report.frame).eq((0..50).filter(|&at| at != FATEFUL))
        );
        assert_eq!(outcome.sources[0].drop_reasons, [("invalid".to_owned(), 1)].into());
        assert!(outcome.result.is_ok() && outcome.sources[1].processed == 50);
    }
}

#[test]
fn a_job_that_fails_costs_an_inferencer_that_job_alone() {
    for place in [FaultSite::Submit, FaultSite::Poll] {
        let script = Script { trouble: Some((place, Trouble::Error)), ..Script::default() };
        let mut inferencer = Inferencer::on(
            Launched { backends: vec![Box::new(script.backend())], chain: echo_model() },
            &Default::default(),
        );
        let frames = FATEFUL - 3..FATEFUL + 4;
        let tickets =
            frames.clone().map(|frame| inferencer.start(image(&pixels(0, frame))).unwrap());
        for (frame, ticket) in frames.zip(tickets.collect::<Vec<_>>()) {
            let report = inferencer.wait(&ticket, Duration::from_secs(300));
            let found = report.map(|report| report.unwrap().tensors[0].data[0]).ok();
            assert_eq!(found, (frame != FATEFUL).then(|| echo(0, frame, 0)));
        }
    }
}

#[test]
fn the_executor_answers_each_models_requests_in_order_also_those_that_answers_lead_to() {
    let script = Script::default();
    let backends = [(); 2].map(|()| Box::new(script.backend()) as Box<dyn Backend>);
    let ((requests, requested), mut answered) = (crossbeam_channel::unbounded(), [0, 0]);
    let crop = |frame| {
        let lease = Pool::new(1, heap()).try_take().unwrap();
        Crop::of(image(&pixels(0, frame)).copy(lease, None).unwrap().0, None)
    };
    // Each first request carries the way to ask again, so the channel closes with the last of them.
    struct Tag(usize, Option<crossbeam_channel::Sender<Request<Tag>>>);
    for frame in 0..100 {
        requests
            .send(Request { crop: crop(frame), model: 0, tag: Tag(0, Some(requests.clone())) })
            .unwrap();
    }
    drop(requests);
    let served = Executor::new(backends).serve(requested, &Heartbeat::default(), |job| {
        for answer in job.answers {
            let Tag(model, again) = answer.tag;
            let Fetched::Whole(found) = &answer.outputs?[0].fetched[0] else { panic!() };
            assert_eq!(found.to_f32(), [echo(0, answered[model], 0)]);
            let next = Request { crop: crop(answered[model]), model: 1, tag: Tag(1, None) };
            again.into_iter().zip([next]).for_each(|(way, next)| way.send(next).unwrap());
            answered[model] += 1;
        }
        Ok(true)
    });
    assert!(served.is_ok() && answered == [100, 100]);
}

#[test]
fn only_the_pipelined_run_has_several_frames_in_flight() {
    let [pipelined, serial] = both_ways(&[200], None).map(|script| script.run().most_in_flight);
    assert!(pipelined > 3 && serial == 1, "{pipelined} and {serial}");
}

#[test]
fn an_interrupt_finishes_every_frame_that_was_decoded() {
    for place in [FaultSite::Source, FaultSite::Submit, FaultSite::Poll, FaultSite::Write] {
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
        (FaultSite::Submit, Error, "the root cause"),
        (FaultSite::Submit, Panic, "inference panicked: the root cause"),
        (FaultSite::Poll, Error, "the root cause"),
        (FaultSite::Poll, Panic, "inference panicked: the root cause"),
        (FaultSite::Postprocess, Error, "s, frame at 0 ms: model"),
        (FaultSite::Write, Error, "the root cause"),
        (FaultSite::Write, Panic, "panicked: the root cause"),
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
    for script in both_ways(&[5], Some((FaultSite::Finish, Trouble::Error))) {
        assert_eq!(script.run().result.unwrap_err().to_string(), "the root cause");
    }
}

#[test]
fn a_failed_source_leaves_the_others_running() {
    for script in both_ways(&[100, 100], Some((FaultSite::Source, Trouble::Error))) {
        let outcome = script.run();
        assert_eq!(outcome.delivered(), [FATEFUL, 100]);
        let errors: Vec<_> = outcome.sources.iter().map(|source| source.error.as_deref()).collect();
        assert_eq!(errors, [Some("the root cause"), None]);
    }
}

#[test]
fn a_recording_waits_for_the_engine_that_is_being_built() {
    let script = Script { lengths: vec![30], ..Script::default() };
    let pools = script.pools.clone();
    let build = script.builds.start(move || {
        std::thread::sleep(Duration::from_millis(200));
        assert!(lock(&pools).is_empty(), "the source has begun");
    });
    assert_eq!(script.run().sources[0].processed, 30);
    build.unwrap().join().unwrap();
}

#[test]
fn a_duration_counts_from_when_the_files_are_open() {
    let (duration, opening) = (Some(0.001), Duration::from_millis(100));
    for script in both_ways(&[ENDLESS, 0, ENDLESS], None) {
        let delivered = Script { duration, opening, ..script }.run().delivered();
        assert!(delivered[0] > 0 && delivered[2] > 0, "{delivered:?}");
    }
}
