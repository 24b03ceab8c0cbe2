//! From the config to checked, named sources.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::Source;
use super::address::trust::Trust;
use super::address::{Address, STDIN, keys};
use super::input;
use super::input::custom::{self, Nature};
use super::input::modes::Wanted;
use super::planner::reads;
use super::play::feed::Delivery;
use super::play::pace::Gate;
use super::play::split;
use crate::base::error::{Context, Error, Result};
use crate::config::{Config, DecoderChoice, SourceConfig};

const DEFAULT_TIMEOUT_SECONDS: f64 = 5.0;

/// Everything that was decided about a source before it runs.
pub struct Plan {
    pub name: String,
    /// How messages refer to it.
    pub subject: String,
    pub address: Address,
    pub delivery: Delivery,
    /// Whether a lost or ended stream is opened again.
    pub reconnects: bool,
    /// Whether it can be read from its start again, as a pipe cannot.
    pub is_rereadable: bool,
    /// Every local file that it reads.
    pub files: Vec<PathBuf>,
    /// Set if its connection is encrypted.
    pub trust: Option<Arc<Trust>>,
    pub repeat: bool,
    pub serial: bool,
    pub max_frames: Option<u64>,
    pub decoder: DecoderChoice,
    /// Its share of the cores.
    pub threads: usize,
    pub split: split::Wish,
    pub timeout: Duration,
    pub udp: bool,
    pub wish: Wanted,
    /// Shared by the files that play in real time.
    pub gate: Option<Arc<Gate>>,
}

/// Checks and names the config's sources. A missing file is no error here: that source fails when
/// it runs, and the others go on.
#[cfg(test)]
pub fn plan(config: &Config) -> Result<Vec<Source>> {
    Planner::new(config)?.plan_all()
}

/// Plans a config's sources, and further ones while the run goes on, each under a name of its own.
pub struct Planner {
    config: Config,
    /// Those of the config are taken from the start, so that no made-up name gets in their way.
    names: HashSet<String>,
    /// The `N` of the next `camN`.
    next: usize,
}

impl Planner {
    pub fn new(config: &Config) -> Result<Self> {
        config.check()?;
        gst::init().context("cannot start GStreamer")?;
        let mut planner =
            Self { config: config.clone(), names: HashSet::new(), next: config.sources.len() };
        for name in config.sources.iter().filter_map(|source| source.name.as_ref()) {
            planner.reserve(name)?;
        }
        Ok(planner)
    }

    /// The config's own sources.
    pub fn plan_all(&mut self) -> Result<Vec<Source>> {
        let Self { config, names, .. } = self;
        let mut plans = Vec::new();
        for (index, source) in config.sources.iter().enumerate() {
            let plan =
                Plan::new(source, index, config, names).with_context(|| match &source.name {
                    Some(name) => format!("source {name}"),
                    None => format!("source {} of {}", index + 1, config.sources.len()),
                })?;
            names.insert(plan.name.clone());
            plans.push(plan);
        }
        let reads_stdin = |plan: &&Plan| plan.address.path() == Some(STDIN.as_ref());
        if plans.iter().filter(reads_stdin).filter(|plan| !plan.is_rereadable).count() > 1 {
            return Err(Error::usage("only one source can read standard input"));
        }
        let is_gated = |plan: &Plan| plan.delivery == Delivery::Paced && !plan.reconnects;
        let gate = Arc::new(Gate::new(plans.iter().filter(|plan| is_gated(plan)).count()));
        let finish = |plan| Source(Plan { gate: is_gated(&plan).then(|| gate.clone()), ..plan });
        Ok(plans.into_iter().map(finish).collect())
    }

    /// One more source, as if the config had listed it last. A refused one takes no name.
    pub fn plan(&mut self, source: &SourceConfig) -> Result<Source> {
        let mut config = self.config.clone();
        config.sources.push(source.clone());
        let plan = Plan::new(source, self.next, &config, &self.names).with_context(|| {
            source.name.as_ref().map_or("the new source".into(), |name| format!("source {name}"))
        })?;
        self.reserve(&plan.name)?;
        self.next += 1;
        Ok(Source(plan))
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

impl Plan {
    fn new(
        source: &SourceConfig,
        index: usize,
        config: &Config,
        taken: &HashSet<String>,
    ) -> Result<Self> {
        keys::check(source)?;
        let address = Address::parse(source)?;
        let name = source.name.clone().unwrap_or_else(|| free_name(&address, index, taken));
        let nature = nature(&address, source.live)?;
        let (delivery, reconnects) = behaviour(&address, nature, source.live, config.realtime);
        let encrypted = address.remote().filter(|remote| remote.is_encrypted());
        let trust =
            encrypted.map(|remote| Trust::new(remote, source.ca_file.clone())).transpose()?;
        let mut files = reads::files(&address)?;
        files.extend(source.ca_file.clone());
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let seconds = source.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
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
            is_rereadable: nature != Nature::Pipe,
            files,
            trust,
            repeat: config.repeat,
            serial: config.serial,
            max_frames: config.max_frames,
            decoder: config.decoder,
            threads: cores.div_ceil(config.sources.len()).min(16),
            split: split::Wish::new(config),
            timeout: Duration::from_secs_f64(seconds),
            udp: source.uses_udp(),
            wish: Wanted { width: source.width, height: source.height, fps: source.fps },
            gate: None,
        })
    }

    /// How many frames a source will give if one pass through it has `frames`.
    pub fn expected_frames(&self, frames: Option<u64>) -> Option<u64> {
        frames.filter(|_| !self.repeat).into_iter().chain(self.max_frames).min()
    }
}

fn nature(address: &Address, live: Option<bool>) -> Result<Nature> {
    Ok(match address {
        Address::File(path) if !input::is_stored(path) => Nature::Pipe,
        Address::File(_) | Address::Images(_) => Nature::Recording,
        Address::Network(remote) if remote.is_recording() && live != Some(true) => {
            Nature::Recording
        }
        Address::Custom(pipeline) => custom::nature(pipeline)?,
        Address::Network(_) | Address::V4l2(_) | Address::Csi(_) => Nature::Camera,
    })
}

/// How a source's frames are delivered, and whether it reconnects.
fn behaviour(
    address: &Address,
    nature: Nature,
    live: Option<bool>,
    realtime: bool,
) -> (Delivery, bool) {
    let is_live = live.unwrap_or(realtime || nature >= Nature::Camera);
    match address {
        Address::Images(_) => (Delivery::Every, false),
        _ if !is_live => (Delivery::Every, false),
        Address::Network(remote) if remote.is_playlist() => (Delivery::Paced, true),
        _ if nature == Nature::Recording => (Delivery::Paced, false),
        _ => (Delivery::Newest, nature == Nature::Camera),
    }
}

/// The file's stem or `camN`, with `-2`, `-3` and so on if that is taken.
fn free_name(address: &Address, index: usize, taken: &HashSet<String>) -> String {
    let stem = address.path().and_then(|path| {
        let stem = if path.is_dir() { path.file_name() } else { path.file_stem() };
        Some(stem?.to_string_lossy().into_owned())
    });
    let stem = stem.unwrap_or_else(|| format!("cam{index}"));
    let mut name = stem.clone();
    for number in 2.. {
        if !taken.contains(&name) {
            break;
        }
        name = format!("{stem}-{number}");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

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
