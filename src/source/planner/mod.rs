//! From the config to checked, named sources.

mod reads;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use super::address::trust::Trust;
use super::address::videos::FolderContents;
use super::address::{Address, STDIN, keys, local};
use super::clock::Clock;
use super::context::SourceContext;
use super::input::custom::{self, SourceKind};
use super::plan::{CameraMode, DECODERS, Gate, Pacing, SourcePlan, Splitting};
use super::play::folder::{RawRate, Recordings};
use super::play::{self, folder};
use super::warm_up::WarmUp;
use crate::base::error::{Context, Error, Result};
use crate::base::plugins;
use crate::base::sync::cores;
use crate::config::{Config, DecoderChoice, MemoryMode, SourceConfig};
use crate::store::identity::Peers;
use crate::store::{CameraAddress, History, check_cameras};

const DEFAULT_TIMEOUT_SECONDS: f64 = 5.0;
/// The most threads of one source's software decoder.
const MOST_THREADS: usize = 16;

/// A checked source, ready to run.
pub struct PlannedSource {
    plan: SourcePlan,
    clock: Option<Clock>,
    /// For its store, and its lines and zones.
    config: Arc<Config>,
    /// Tells a recording without a clock from others of its source's name.
    label: String,
    peers: Arc<Peers>,
    /// What the store knows it by, unless it is a local file.
    pub camera: Option<CameraAddress>,
}

impl PlannedSource {
    fn new(
        source: &SourceConfig,
        index: usize,
        config: &Arc<Config>,
        taken: &HashSet<String>,
    ) -> Result<Self> {
        let plan = SourcePlan::new(source, index, config, taken)?;
        let label = match &plan.address {
            // What comes through a pipe is new each time.
            _ if !plan.is_rereadable => fastrand::u64(..).to_string(),
            Address::File(_) => String::new(),
            _ => source.uri.clone(),
        };
        // A source's own key wins over both of the config's.
        let (pattern, start) = match (&source.time_from_name, &source.start_time) {
            (None, None) => (&config.time_from_name, &config.start_time),
            own => own,
        };
        let zone = source.timezone.as_deref().or(config.timezone.as_deref());
        let (clock, peers) =
            (Clock::new(pattern.as_deref(), start.as_deref(), zone)?, Arc::default());
        if plan.delivery == Pacing::Every && (clock.is_none() || plan.address.is_camera()) {
            config.check_without_clock(&plan.name)?;
        }
        let address = match &plan.address {
            Address::Network(remote) => Some(remote.location()),
            Address::Custom(pipeline) => Some(pipeline.clone()),
            address => address.path().is_none().then(|| address.shown()),
        };
        let camera = address.map(|it| CameraAddress::new(&plan.name, &it, source.name.is_some()));
        Ok(Self { plan, clock, config: config.clone(), label, peers, camera })
    }

    /// The video at `path` by itself, with the rate that it has if it states none.
    pub fn of_video(path: &Path, fps: Option<f64>) -> Result<Self> {
        let path = std::path::absolute(path).context(path.display())?;
        let source = SourceConfig::new(path.to_string_lossy());
        Planner::new(&Config { fps, split: Some(1), ..Config::default() })?.plan(&source)
    }

    /// It is planned as if it were alone. This leaves it its share of the cores and decoders, if it
    /// starts as one of `sources`.
    pub fn among(mut self, sources: usize) -> Self {
        self.plan.threads = cores().div_ceil(sources).min(MOST_THREADS);
        self.plan.split.sources = sources;
        if !self.plan.split.insisted {
            self.plan.split.decoders /= sources;
        }
        self
    }

    /// What can be done for it, as the first of `sources`, before the run starts.
    pub fn warm_up(&self, sources: usize) -> Option<WarmUp> {
        self.is_stored().then(|| WarmUp::of(&self.plan, sources))?
    }

    pub fn name(&self) -> &str {
        &self.plan.name
    }

    /// Whether it keeps only the newest frame.
    pub fn is_live(&self) -> bool {
        self.plan.delivery != Pacing::Every
    }

    pub fn is_images(&self) -> bool {
        matches!(self.plan.address, Address::Images(_))
    }

    /// Whether it is read from a disk, and so depends on nobody else for its frames.
    pub fn is_stored(&self) -> bool {
        !self.plan.reconnects && self.plan.is_rereadable && self.path().is_some()
    }

    /// Whether it comes to an end by itself, as a camera or a loop does not.
    pub fn has_end(&self) -> bool {
        let repeats = self.plan.repeat && self.plan.is_rereadable;
        !(self.plan.reconnects || self.plan.address.is_camera() || repeats)
    }

    /// The local file or folder that it names.
    pub fn path(&self) -> Option<&Path> {
        self.plan.address.path()
    }

    /// Every local file that it reads, however that is reached, and the folder if it is one.
    pub fn files(&self) -> Vec<PathBuf> {
        self.plan.files.clone()
    }

    /// Delivers frames until the source ends, the frame limit is reached, `stop` is raised or the
    /// channel closes. An error means that the source failed for good.
    pub fn run(&self, context: &SourceContext) -> Result<()> {
        let Self { plan, label, .. } = self;
        match plan.reconnects || plan.address.is_camera() {
            true => play::video::run(plan, context, None).1,
            false => self.recordings(context).and_then(|it| folder::run(plan, context, &it, label)),
        }
        .context(&plan.subject)
    }

    /// Reads what the store holds of it, which may take long, and so is left until it runs.
    fn recordings(&self, context: &SourceContext) -> Result<Recordings<'_>> {
        let Self { plan, config, peers, .. } = self;
        let (name, clock) = (&plan.name, self.clock.as_ref());
        // Without a clock of its own, a file that is played as a camera is stored as one.
        let history = match plan.delivery == Pacing::Every || clock.is_some() {
            true => {
                History::read(config, name, &context.consumer.settings(), peers, clock.is_some())?
            }
            false => None,
        };
        let alerts = config.alerts_on(name);
        let waits = alerts.map(|it| it.longer_than_seconds.unwrap_or(0.0) + it.cooldown_seconds);
        let stay_ms = history.as_ref().map_or(0, |history| history.stay_ms);
        let look_back_ms = stay_ms.max((waits.fold(0.0, f64::max) * 1e3) as i64);
        let has_ground = config.ground_on(name).is_some();
        let is_timed = has_ground || matches!(clock, Some(Clock::Start(_)));
        if is_timed && plan.images.len() > 1 && plan.mode.fps.is_none() {
            log::warn!("{}: without --fps, its images are taken as 30 a second", plan.subject);
        }
        let rate = RawRate { is_needed: has_ground || clock.is_some(), warning: Once::new() };
        Ok(Recordings { clock, history, look_back_ms, rate, is_tracking: config.is_tracking() })
    }
}

/// The plans for a run that has only these `sources`.
#[cfg(test)]
pub fn plans(sources: &[SourceConfig], memory: MemoryMode) -> Result<Vec<SourcePlan>> {
    let config = Config { sources: sources.to_vec(), memory, ..Config::default() };
    Ok(Planner::new(&config)?.plan_all()?.into_iter().map(|source| source.plan).collect())
}

/// Plans a config's sources, and further ones while the run goes on, each under a name of its own.
pub struct Planner {
    config: Arc<Config>,
    /// Those of the config are taken from the start, so that no made-up name gets in their way.
    names: HashSet<String>,
    /// The `N` of the next `camN`.
    next: usize,
}

impl Planner {
    pub fn new(config: &Config) -> Result<Self> {
        config.check()?;
        plugins::init()?;
        let mut planner = Self {
            config: config.clone().into(),
            names: HashSet::new(),
            next: config.sources.len(),
        };
        for name in config.sources.iter().filter_map(|source| source.name.as_ref()) {
            planner.reserve(name)?;
        }
        Ok(planner)
    }

    /// The config's own sources. A missing file is no error here: that source fails when it runs.
    pub fn plan_all(&mut self) -> Result<Vec<PlannedSource>> {
        let Self { config, names, .. } = self;
        let mut plans = Vec::new();
        for (index, source) in config.sources.iter().enumerate() {
            let unnamed = format!("source {} of {}", index + 1, config.sources.len());
            let plan = PlannedSource::new(source, index, config, names)
                .context(called(source, unnamed))?;
            names.insert(plan.name().to_owned());
            plans.push(plan);
        }
        let reads_stdin = |source: &&PlannedSource| source.path() == Some(STDIN.as_ref());
        if plans.iter().filter(reads_stdin).filter(|it| !it.plan.is_rereadable).count() > 1 {
            return Err(Error::usage("only one source can read standard input"));
        }
        let cameras = Vec::from_iter(plans.iter().filter_map(|it| it.camera.clone()));
        config.store.iter().try_for_each(|store| check_cameras(store, &cameras))?;
        let is_gated = |plan: &SourcePlan| plan.delivery == Pacing::Paced && !plan.reconnects;
        let gate = Arc::new(Gate::new(plans.iter().filter(|it| is_gated(&it.plan)).count()));
        plans.iter_mut().for_each(|it| it.plan.gate = is_gated(&it.plan).then(|| gate.clone()));
        let peers = Arc::new(Peers::new(names.iter().cloned(), true));
        plans.iter_mut().for_each(|it| it.peers = peers.clone());
        Ok(plans)
    }

    /// One more source, as if the config had listed it last. A refused one takes no name.
    pub fn plan(&mut self, source: &SourceConfig) -> Result<PlannedSource> {
        let mut config = Config::clone(&self.config);
        config.sources.push(source.clone());
        let plan = PlannedSource::new(source, self.next, &config.into(), &self.names)
            .context(called(source, "the new source".into()))?;
        self.reserve(plan.name())?;
        self.next += 1;
        Ok(PlannedSource { peers: Peers::new(self.names.iter().cloned(), true).into(), ..plan })
    }

    /// Takes a name for a source that is not planned here.
    pub fn reserve(&mut self, name: &str) -> Result<()> {
        if name.trim().is_empty() {
            Err(Error::usage("a source's name is empty"))
        } else if !self.names.insert(name.to_owned()) {
            Err(Error::usage(format!("two sources are named `{name}`")))
        } else {
            Ok(())
        }
    }

    /// Frees the name of a source that is gone.
    pub fn release(&mut self, name: &str) {
        self.names.remove(name);
    }
}

impl SourcePlan {
    fn new(
        source: &SourceConfig,
        index: usize,
        config: &Config,
        taken: &HashSet<String>,
    ) -> Result<Self> {
        keys::check(source)?;
        let settings = config.settings_of(source);
        let (address, images) = match Address::parse(source)? {
            Address::Images(folder) if folder.is_dir() => {
                let pattern = settings.files.as_deref();
                let written = Vec::from_iter(config.written().map(|(_, path)| path));
                let (videos, images) = FolderContents::new(&folder, pattern, &written)?
                    .choose(config.asks_for_tracks());
                (videos.map_or(Address::Images(folder), Address::Videos), images)
            }
            address => (address, Vec::new()),
        };
        let name = source.name.clone().unwrap_or_else(|| free_name(&address, index, taken));
        let nature = nature(&address, source.live)?;
        let (delivery, reconnects) = behaviour(&address, nature, source.live, config.realtime);
        let encrypted = address.remote().filter(|remote| remote.is_encrypted());
        let trust =
            encrypted.map(|remote| Trust::new(remote, source.ca_file.clone())).transpose()?;
        let mut files = reads::files(&address, &images)?;
        files.extend(source.ca_file.clone());
        let seconds = source.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        // The pool's decoders copy their frames.
        let split = if config.memory == MemoryMode::Nvmm { Some(1) } else { config.split };
        let subject = match (address.path(), &source.name) {
            (Some(_), None) => address.shown(),
            _ => format!("{name} ({})", address.shown()),
        };
        for key in keys::without_effect(source, &address, reconnects) {
            log::warn!("{subject}: {key}");
        }
        Ok(Self {
            name,
            subject,
            address,
            delivery,
            reconnects,
            is_rereadable: nature != SourceKind::Pipe,
            files,
            images: images.into(),
            pattern: settings.files,
            step_ms: None,
            trust,
            repeat: config.repeat,
            scale: Some(1.0),
            serial: config.serial,
            max_frames: config.max_frames,
            decoder: match (config.decoder, config.memory) {
                (DecoderChoice::Auto, MemoryMode::Nvmm) => DecoderChoice::Hardware,
                (choice, _) => choice,
            },
            memory: config.memory,
            threads: cores().min(MOST_THREADS),
            split: Splitting {
                decoders: split.unwrap_or(DECODERS),
                insisted: split.is_some(),
                sources: 1,
                budget: None,
            },
            timeout: Duration::from_secs_f64(seconds),
            udp: source.uses_udp(),
            mode: CameraMode { width: source.width, height: source.height, fps: settings.fps },
            gate: None,
        })
    }
}

/// How an error refers to a source that has no plan yet.
fn called(source: &SourceConfig, unnamed: String) -> String {
    source.name.as_ref().map_or(unnamed, |name| format!("source {name}"))
}

fn nature(address: &Address, live: Option<bool>) -> Result<SourceKind> {
    Ok(match address {
        Address::File(path) if !local::is_stored(path) => SourceKind::Pipe,
        Address::File(_) | Address::Images(_) | Address::Videos(_) => SourceKind::Recording,
        Address::Network(remote) if remote.is_recording() && live != Some(true) => {
            SourceKind::Recording
        }
        Address::Custom(pipeline) => custom::nature(pipeline)?,
        Address::Network(_) | Address::V4l2(_) | Address::Csi(_) => SourceKind::Camera,
    })
}

/// How a source's frames are delivered, and whether it reconnects.
fn behaviour(
    address: &Address,
    nature: SourceKind,
    live: Option<bool>,
    realtime: bool,
) -> (Pacing, bool) {
    let is_live = live.unwrap_or(realtime || nature >= SourceKind::Camera);
    match address {
        Address::Images(_) => (Pacing::Every, false),
        _ if !is_live => (Pacing::Every, false),
        Address::Network(remote) if remote.is_playlist() => (Pacing::Paced, true),
        _ if nature == SourceKind::Recording => (Pacing::Paced, false),
        _ => (Pacing::Newest, nature == SourceKind::Camera),
    }
}

/// The file's stem or `camN`, with `-2`, `-3` and so on if that is taken.
fn free_name(address: &Address, index: usize, taken: &HashSet<String>) -> String {
    let stem = address.path().and_then(|path| {
        let stem = if path.is_dir() { path.file_name() } else { path.file_stem() };
        Some(stem?.to_string_lossy().into_owned())
    });
    let stem = stem.unwrap_or_else(|| format!("cam{index}"));
    let (mut name, mut number) = (stem.clone(), 1);
    while taken.contains(&name) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_added_later_share_the_decoders() {
        let mut planner = Planner::new(&Config::default()).unwrap();
        let mut decoders = |sources| {
            planner.plan(&SourceConfig::new("a.mp4")).unwrap().among(sources).plan.split.decoders
        };
        assert_eq!([1, 2, 4].map(&mut decoders), [8, 4, 2]);
        // One after another, while all of the earlier ones still play.
        assert_eq!((1..=50).map(|sources| decoders(sources).max(1)).sum::<usize>(), 62);
    }

    #[test]
    fn sources_added_later_get_free_names_and_give_them_back() {
        let mut planner = Planner::new(&Config::default()).unwrap();
        assert!(planner.plan_all().unwrap().is_empty());
        planner.reserve("door").unwrap();
        let add = |planner: &mut Planner, uri: &str, name: Option<&str>| {
            let source = SourceConfig { name: name.map(Into::into), ..SourceConfig::new(uri) };
            planner.plan(&source).map(|source| source.name().to_owned()).ok()
        };
        assert_eq!(add(&mut planner, "door.mp4", None).unwrap(), "door-2");
        assert_eq!(add(&mut planner, "rtsp://cam.test", None).unwrap(), "cam1");
        assert_eq!(add(&mut planner, "a.mp4", Some("door")), None);
        planner.release("door");
        assert_eq!(add(&mut planner, "csi://x", Some("door")), None);
        assert_eq!(add(&mut planner, "a.mp4", Some("door")).unwrap(), "door");
    }
}
