//! Changes a run from outside: its sources, or its config.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::own_source::Source;
use super::planned::Planned;
use super::roster::Roster;
use super::supervisor::{Change, Schedule};
use crate::base::error::{Context, Error, Result, require};
use crate::base::sync::lock;
use crate::config::edit::{ConfigFile, Edit, TableKind};
use crate::config::{Config, DecoderChoice, SourceConfig};
use crate::service::{Controller, Saved};
use crate::sink::SourceInfo;
use crate::telemetry::Monitor;

/// Adds sources to a run and removes them, before it starts or while it goes on. The other sources
/// lose nothing by either. Clones control the same run.
///
/// While a `Control` exists the run stays open, even with no source. To end it, drop them all or
/// raise its [`Stop`](crate::Stop).
#[derive(Clone)]
pub struct Control {
    pub(super) roster: Arc<Mutex<Roster>>,
    keep_open: Arc<KeepOpen>,
}

/// Lets the run end with its last source, once this is dropped.
struct KeepOpen(Sender<Change>);

impl Drop for KeepOpen {
    fn drop(&mut self) {
        let _ = self.0.send(Change::Close);
    }
}

/// A run's sources before it starts.
pub struct Opened {
    pub control: Control,
    pub changes: Receiver<Change>,
    pub infos: Vec<Arc<SourceInfo>>,
    pub monitor: Monitor,
    pub schedule: Schedule,
}

/// A config's sources, of which there must be one.
pub fn open_sources(config: &Config) -> Result<Opened> {
    require_source(config)?;
    Control::open(config, Vec::new())
}

/// One source with no settings of its own, on a software decoder.
pub fn open_alone(uri: &str, keyframes: bool) -> Result<Opened> {
    let (sources, decoder) = (vec![uri.into()], DecoderChoice::Software);
    open_sources(&Config { sources, decoder, keyframes, ..Config::default() })
}

pub fn require_source(config: &Config) -> Result<()> {
    config.check()?;
    require(
        !config.sources.is_empty(),
        "no source: name a video, images or a camera, or give a config with [[source]]",
    )
}

impl Control {
    /// Checks the whole config, its sources as far as that is quick, and its outputs.
    pub(crate) fn open(config: &Config, own: Vec<(String, Box<dyn Source>)>) -> Result<Opened> {
        let ((sender, changes), monitor) = (crossbeam_channel::unbounded(), Monitor::default());
        let (roster, infos) = Roster::new(config, own, monitor.clone(), sender.clone())?;
        let control =
            Self { roster: Mutex::new(roster).into(), keep_open: KeepOpen(sender).into() };
        let duration = config.duration.map(Duration::from_secs_f64);
        let schedule = Schedule { serial: config.serial, duration };
        Ok(Opened { control, changes, infos, monitor, schedule })
    }

    /// Adds a video, images or a camera, as if the config had listed it. It is refused, and nothing
    /// changes, if its settings are wrong, its name is taken, or an output would clash with it.
    pub fn add(&self, source: impl Into<SourceConfig>) -> Result<Arc<SourceInfo>> {
        lock(&self.roster).add(source.into())
    }

    /// Adds frames of your own under `name`.
    pub fn add_own(&self, name: &str, source: impl Source + 'static) -> Result<Arc<SourceInfo>> {
        let mut roster = lock(&self.roster);
        roster.planner.reserve(name)?;
        roster.start(Planned::Own(name.to_owned(), Box::new(source)))
    }

    /// Stops the source `name` and returns at once. The frames that it has decoded still get their
    /// results, and it stays in the summary. Its name is free again.
    pub fn remove(&self, name: &str) -> Result<()> {
        lock(&self.roster).remove(name)
    }

    /// The config in force, in which every source has its name.
    pub fn config(&self) -> Config {
        Config::clone(&lock(&self.roster).config)
    }

    /// Makes the run follow `config`: its sources, lines, zones, ignore areas, grounds and alerts.
    /// A source is started again only if its own settings differ, if it had failed, or if it is a
    /// recording that gets its first snapshot or clip; the others lose no frame, track or count.
    /// Sources of your own stay.
    ///
    /// It is refused, and nothing changes, if `config` is wrong, or differs in a key that is read
    /// only at the start, such as the model.
    pub fn apply(&self, config: Config) -> Result<()> {
        lock(&self.roster).apply(config)
    }

    /// Whether the run has had a source, or another handle can give it one.
    pub(crate) fn may_have_sources(&self) -> bool {
        lock(&self.roster).added > 0 || Arc::strong_count(&self.keep_open) > 1
    }

    /// Holds the claims on the run's files, without keeping the run open.
    pub(crate) fn into_sources(self) -> Arc<Mutex<Roster>> {
        self.roster
    }
}

impl Controller for Control {
    fn config(&self) -> Arc<Config> {
        lock(&self.roster).config.clone()
    }

    fn edit(&self, edit: &Edit, save: bool) -> Result<Saved> {
        let mut roster = lock(&self.roster);
        let is_named = |name: &str| edit.kind == TableKind::Source && edit.name == name;
        edit.check(&roster.config)?;
        let config = edit.applied_to(&roster.config);
        let change = roster.prepare(config, is_named)?;
        // Whatever is wrong with the file, the request is not at fault.
        let unsaved = |error| Error::failure(format!("not saved, so nothing has changed: {error}"));
        let saved = if save { roster.save(edit).map_err(unsaved)? } else { Saved::NotAsked };
        if saved != Saved::EditedByHand {
            roster.commit(change)?;
        }
        Ok(saved)
    }
}

/// Reads a run's config file again. Unlike a [`Control`], it does not keep the run open.
pub struct Reloader(pub(super) Arc<Mutex<Roster>>);

impl Reloader {
    /// Reads the file, and does what [`Control::apply`] does.
    pub fn reload(&self) -> Result<()> {
        let mut roster = lock(&self.0);
        let path = roster.config.origin.clone();
        let path = path.ok_or_else(|| Error::usage("the config came from no file"))?;
        let loaded = ConfigFile::text_of(&roster.config);
        let config = (roster.overrides)(Config::load(&path)?)?;
        // Such as a file that an editor has emptied, and not yet written.
        if config.sources.is_empty() && !config.has_control() {
            return Err(Error::usage(format!("{}: it has no [[source]]", path.display())));
        }
        roster.apply(config).context(path.display())?;
        roster.loaded = loaded;
        Ok(())
    }
}
