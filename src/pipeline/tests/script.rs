//! A run whose sources, back end and outputs follow a script.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crate::analytics::AnalysisPlan;
use crate::backend::{Backend, Builds, Capacity, Crop, Done, Timing};
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::base::pool::Pool;
use crate::base::report::SourceSummary;
use crate::base::sync::{Stop, lock};
use crate::base::tensor::{DType, Signature, Tensor};
use crate::config::SourceSettings;
use crate::frame::{FrameMeta, Image, Staged};
use crate::model::onnx::GraphWriter;
use crate::model::onnx::proto::FLOAT;
use crate::model::reduce::{Fetched, ModelOutputs};
use crate::model::{Chain, Interpreter, ModelSet};
use crate::pipeline::outputs::{DispatchPlan, Dispatcher, Role};
use crate::pipeline::supervisor::{Change, Producer, Schedule};
use crate::pipeline::threads::Run;
use crate::sink::{Delivery, Message, Sink, SourceId, SourceInfo};
use crate::source::SourceContext;
use crate::telemetry::Monitor;

/// A frame is one row of this many pixels, and starts with its stamp.
const WIDTH: u32 = 4;
pub const ENDLESS: u64 = u64::MAX;
/// The frame of the first source at which the script's trouble comes, unless it says otherwise.
pub const FATEFUL: u64 = 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FaultSite {
    Source,
    Submit,
    Poll,
    Postprocess,
    Write,
    Finish,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    Error,
    Panic,
    Interrupt,
    NonFinite,
    /// Until the other output is finished. The sources are cameras.
    Block,
}

#[derive(Clone, Default)]
pub struct Script {
    pub seed: u64,
    pub serial: bool,
    pub duration: Option<f64>,
    /// How long each source takes over its first frame.
    pub opening: Duration,
    /// Each source's number of frames.
    pub lengths: Vec<u64>,
    pub trouble: Option<(FaultSite, Trouble)>,
    /// The source and the frame at which it comes.
    pub moment: Option<(usize, u64)>,
    /// Sources have regions, dawdle, and come and go; a sink is slow and keeps frames.
    pub is_wild: bool,
    pub stop: Stop,
    pub unblock: Stop,
    pub builds: Builds,
    pub pools: Arc<Mutex<Vec<Pool>>>,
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
            Some((_, Trouble::Block)) => assert!(self.unblock.wait(Duration::from_secs(120))),
            _ => {}
        }
        Ok(())
    }

    fn blocks(&self) -> bool {
        matches!(self.trouble, Some((_, Trouble::Block)))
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
                live: self.blocks(),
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

    pub fn backend(&self) -> Scripted {
        let rng = fastrand::Rng::with_seed(self.seed);
        Scripted { script: self.clone(), rng, jobs: VecDeque::new(), most: 0 }
    }

    pub fn run(&self) -> Outcome {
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
        let untroubled = Script { unblock: self.unblock.clone(), ..Script::default() };
        let sinks: Vec<Box<dyn Sink>> = vec![
            Box::new(Recorder(untroubled, log.clone(), fastrand::Rng::with_seed(0))),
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

pub fn pixels(source: usize, frame: u64) -> Vec<u8> {
    (frame as u32 * 16 + source as u32).to_ne_bytes().repeat(3)
}

pub fn image(pixels: &[u8]) -> Image<'_> {
    Image::rgb(Size::new(WIDTH, 1), pixels.len(), pixels).unwrap()
}

/// The source and the frame's number that its pixels show now.
fn stamp_of(crop: &Crop) -> (usize, u64) {
    let stamp = u32::from_ne_bytes(crop.frame.bytes().unwrap()[..4].try_into().unwrap());
    (stamp as usize % 16, u64::from(stamp / 16))
}

/// What the model makes of a region that starts at column `left`.
pub fn echo(source: usize, frame: u64, left: u32) -> f32 {
    ((frame * 16 + source as u64) * u64::from(WIDTH) + u64::from(left)) as f32
}

/// A `raw` model with one value as its output. It is only described, never loaded.
pub fn echo_model() -> Arc<Chain> {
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
pub struct Scripted {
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
pub struct Log {
    pub messages: Vec<Message>,
    pub finished: bool,
}

/// Keeps every message, and so every frame.
struct Recorder(Script, Arc<Mutex<Log>>, fastrand::Rng);

impl Sink for Recorder {
    fn ends_run(&self) -> bool {
        self.0.moment.is_none()
    }

    fn wants_frames(&self) -> bool {
        self.0.blocks() || self.0.is_wild && self.0.seed.is_multiple_of(2)
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        lock(&self.1).messages.push(message.clone());
        self.0.dawdle(&mut self.2);
        let Message::Result(delivery) = message else { return Ok(()) };
        self.0.reach(FaultSite::Write, delivery.source.0, delivery.report.frame)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        lock(&self.1).finished = true;
        self.0.unblock.raise();
        self.0.reach(FaultSite::Finish, 0, FATEFUL)
    }
}

pub struct Outcome {
    pub script: Script,
    pub result: Result<()>,
    /// What a sink without troubles of its own was given.
    pub log: Log,
    pub sources: Vec<SourceSummary>,
    pub most_in_flight: usize,
}

impl Outcome {
    pub fn results(&self) -> impl Iterator<Item = &Delivery> {
        self.log.messages.iter().filter_map(|message| match message {
            Message::Result(delivery) => Some(&**delivery),
            _ => None,
        })
    }

    pub fn is_removed(&self, source: usize) -> bool {
        let said = |message: &Message| matches!(message, Message::Removed(id) if id.0 == source);
        self.log.messages.iter().any(said)
    }

    /// Each source's number of results, which must be in order, without gaps, and its own.
    pub fn delivered(&self) -> Vec<u64> {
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
    pub fn assert_lives_in_order(&self) {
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
