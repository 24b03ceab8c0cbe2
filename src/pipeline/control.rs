//! A run's sources: those that it starts with, and adding and removing others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender};

use super::own_source::{self, Source};
use super::supervisor::{Change, Produce, Producer};
use crate::base::error::{Context, Error, Result};
use crate::base::sync::lock;
use crate::config::{Config, MAX_SOURCES, SourceConfig, SourceSettings};
use crate::service;
use crate::sink::{Paths, SourceFiles, SourceId, SourceInfo, Targets};
use crate::source::{PlannedSource, Planner};
use crate::telemetry::{Monitor, SourceState, SourceStats};

/// Adds sources to a run and removes them, before it starts or while it goes on. The other sources
/// lose nothing by either. Clones control the same run.
///
/// While a `Control` exists the run stays open, even with no source. To end it, drop them all or
/// raise its [`Stop`](crate::Stop).
#[derive(Clone)]
pub struct Control {
    sources: Arc<Mutex<Sources>>,
    changes: Sender<Change>,
}

/// Shared with the pipeline, which keeps the claims on its files to the end.
pub(crate) struct Sources {
    planner: Planner,
    /// Taken when the run is over.
    paths: Option<Paths>,
    monitor: Monitor,
    /// Those that were not removed.
    by_name: HashMap<Arc<str>, Member>,
    added: usize,
    config: Config,
}

struct Member {
    id: SourceId,
    stats: Arc<SourceStats>,
    /// Only the claims on its files, which must not last for as long as a user keeps its info.
    _targets: Targets,
}

/// A source that is checked and named.
enum Planned {
    Decoded(Box<PlannedSource>, SourceSettings),
    Own(String, Box<dyn Source>),
}

/// A run's sources before it starts.
pub struct Opened {
    pub control: Control,
    pub changes: Receiver<Change>,
    pub infos: Vec<Arc<SourceInfo>>,
    pub monitor: Monitor,
}

impl Control {
    /// Checks the whole config, its sources as far as that is quick, and its outputs.
    pub(crate) fn open(config: &Config, own: Vec<(String, Box<dyn Source>)>) -> Result<Opened> {
        let mut planner = Planner::new(config)?;
        own.iter().try_for_each(|(name, _)| planner.reserve(name))?;
        let decoded = planner.plan_all()?;
        // With nothing to read, say so before a download or an engine build.
        let causes = decoded.iter().map(|source| missing(source, config.realtime));
        if let Some(causes) =
            causes.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty() && own.is_empty())
        {
            return Err(Error::failure(causes.join("; ")));
        }
        let decoded = decoded.into_iter().zip(&config.sources);
        let decoded = decoded
            .map(|(source, written)| Planned::Decoded(source.into(), config.settings_of(written)));
        let own = own.into_iter().map(|(name, source)| Planned::Own(name, source));
        let planned: Vec<_> = decoded.chain(own).collect();
        check_count(planned.len())?;

        let files: Vec<_> = planned.iter().map(Planned::files).collect();
        let (paths, targets) = Paths::new(config, &[], &files)?;
        let ((changes, queued), monitor) = (crossbeam_channel::unbounded(), Monitor::default());
        let mut sources = Sources {
            planner,
            paths: Some(paths),
            monitor: monitor.clone(),
            by_name: HashMap::new(),
            added: 0,
            config: config.clone(),
        };
        let mut infos = Vec::new();
        for (source, targets) in planned.into_iter().zip(targets) {
            let source = sources.register(source, targets);
            infos.push(source.info.clone());
            let _ = changes.send(Change::Add(source));
        }
        let control = Self { sources: Arc::new(Mutex::new(sources)), changes };
        Ok(Opened { control, changes: queued, infos, monitor })
    }

    /// Adds a video, images or a camera, as if the config had listed it. It is refused, and nothing
    /// changes, if its settings are wrong, its name is taken, or an output would clash with it.
    pub fn add(&self, source: impl Into<SourceConfig>) -> Result<Arc<SourceInfo>> {
        let source = source.into();
        let mut sources = lock(&self.sources);
        let settings = sources.config.settings_of(&source);
        settings.check()?;
        let planned = sources.planner.plan(&source)?;
        self.start(&mut sources, Planned::Decoded(planned.into(), settings))
    }

    /// Adds frames of your own under `name`.
    pub fn add_own(&self, name: &str, source: impl Source + 'static) -> Result<Arc<SourceInfo>> {
        let mut sources = lock(&self.sources);
        sources.planner.reserve(name)?;
        self.start(&mut sources, Planned::Own(name.to_owned(), Box::new(source)))
    }

    /// Stops the source `name` and returns at once. The frames that it has decoded still get their
    /// results, and it stays in the summary. Its name is free again.
    pub fn remove(&self, name: &str) -> Result<()> {
        let mut sources = lock(&self.sources);
        let unknown = || Error::usage(format!("no source is named `{name}`"));
        let Member { id, .. } = sources.by_name.remove(name).ok_or_else(unknown)?;
        sources.planner.release(name);
        self.changes.send(Change::Remove(id)).map_err(|_| has_ended())
    }

    /// Holds the claims on the run's files, without keeping the run open.
    pub(crate) fn into_sources(self) -> Arc<Mutex<Sources>> {
        self.sources
    }

    fn start(&self, sources: &mut Sources, source: Planned) -> Result<Arc<SourceInfo>> {
        let is_over = |stats: &SourceStats| {
            matches!(stats.status().state, SourceState::Ended | SourceState::Failed)
        };
        let running = sources.by_name.values().filter(|member| !is_over(&member.stats)).count();
        let files = source.files();
        let name = files.name.to_owned();
        let mut targets = check_count(running + 1)
            .and_then(|()| service::check_room_for(&sources.config, sources.by_name.len() + 1))
            .and_then(|()| sources.paths.as_mut().ok_or_else(has_ended)?.add(&[files]))
            .inspect_err(|_| sources.planner.release(&name))?;
        let source = sources.register(source, targets.remove(0));
        let info = source.info.clone();
        self.changes.send(Change::Add(source)).map(|()| info).map_err(|_| has_ended())
    }
}

impl Sources {
    /// The run is over: its files are free, and no source can be added.
    pub fn close(&mut self) {
        self.paths = None;
        self.by_name.clear();
    }

    fn register(&mut self, source: Planned, mut targets: Targets) -> Producer {
        let (id, max_frames) = (SourceId(self.added), self.config.max_frames);
        self.added += 1;
        let (info, settings, [stored, has_end], run): (_, _, _, Produce) = match source {
            Planned::Decoded(source, settings) => {
                let (live, images) = (source.is_live(), source.is_images());
                let info = SourceInfo { live, images, ..SourceInfo::new(id, source.name()) };
                (
                    info,
                    settings,
                    [source.is_stored(), source.has_end()],
                    Box::new(move |outlet| source.run(outlet)),
                )
            }
            Planned::Own(name, source) => {
                let info = SourceInfo { live: source.is_live(), ..SourceInfo::new(id, &name) };
                let has_end = !info.live;
                (
                    info,
                    self.config.settings_of(&SourceConfig::default()),
                    [false, has_end],
                    Box::new(move |outlet| own_source::run(source, max_frames, outlet)),
                )
            }
        };
        let _targets =
            Targets { claims: std::mem::take(&mut targets.claims), ..Targets::default() };
        self.by_name
            .insert(info.stats.name.clone(), Member { id, stats: info.stats.clone(), _targets });
        self.monitor.add(info.stats.clone());
        Producer { info: Arc::new(SourceInfo { settings, targets, ..info }), stored, has_end, run }
    }
}

impl Planned {
    fn files(&self) -> SourceFiles<'_> {
        match self {
            Self::Decoded(source, _) => SourceFiles {
                name: source.name(),
                reads: source.files(),
                images: source.path().filter(|_| source.is_images()),
            },
            Self::Own(name, _) => SourceFiles { name, reads: Vec::new(), images: None },
        }
    }
}

impl From<&str> for SourceConfig {
    fn from(uri: &str) -> Self {
        Self::new(uri)
    }
}

/// Why a file cannot be opened, if that shows already.
fn missing(source: &PlannedSource, realtime: bool) -> Option<String> {
    let path = source.path().filter(|_| !source.is_live() || realtime)?;
    Some(path.metadata().context(path.display()).err()?.to_string())
}

fn check_count(sources: usize) -> Result<()> {
    if sources > MAX_SOURCES {
        return Err(Error::usage(format!("the limit is {MAX_SOURCES} sources")));
    }
    Ok(())
}

fn has_ended() -> Error {
    Error::failure("the run has ended")
}
