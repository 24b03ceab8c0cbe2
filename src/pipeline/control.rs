//! A run's sources: those that it starts with, adding and removing others, and a new config's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::own_source::{self, Source};
use super::reload::{Overrides, check_against_models};
use super::supervisor::{Change, Produce, Producer, Schedule};
use crate::analytics::{self, AnalysisPlan, Needs};
use crate::base::error::{Context, Error, Result};
use crate::base::sync::lock;
use crate::config::{Config, MAX_SOURCES, SourceConfig, SourceSettings};
use crate::model::Chain;
use crate::service;
use crate::sink::{Message, Paths, SourceFiles, SourceId, SourceInfo, Targets};
use crate::source::{PlannedSource, Planner};
use crate::telemetry::{Monitor, SourceState, SourceStats};

/// Adds sources to a run and removes them, before it starts or while it goes on. The other sources
/// lose nothing by either. Clones control the same run.
///
/// While a `Control` exists the run stays open, even with no source. To end it, drop them all or
/// raise its [`Stop`](crate::Stop).
#[derive(Clone)]
pub struct Control {
    pub(super) sources: Arc<Mutex<Sources>>,
    keep_open: Arc<KeepOpen>,
}

/// Lets the run end with its last source, once this is dropped.
struct KeepOpen(Sender<Change>);

impl Drop for KeepOpen {
    fn drop(&mut self) {
        let _ = self.0.send(Change::Close);
    }
}

/// Shared with the pipeline, which keeps the claims on its files to the end.
pub(crate) struct Sources {
    planner: Planner,
    /// Taken when the run is over.
    paths: Option<Paths>,
    monitor: Monitor,
    changes: Sender<Change>,
    /// Those that were not removed.
    by_name: HashMap<Arc<str>, Registered>,
    added: usize,
    /// The one in force. It lists the sources that are not the program's own, each with its name.
    pub(super) config: Arc<Config>,
    /// Once on, tracking stays on.
    is_tracking: bool,
    /// It has had a source that cannot be read again, or may be given one.
    is_ongoing: bool,
    /// Set once the models are loaded.
    chain: Option<Arc<Chain>>,
    pub(super) overrides: Overrides,
}

/// A new config that has passed every check.
pub(super) struct Prepared {
    config: Config,
    planner: Planner,
    removed: Vec<String>,
    added: Vec<(Planned, Targets)>,
}

struct Registered {
    id: SourceId,
    stats: Arc<SourceStats>,
    plan: AnalysisPlan,
    needs: Needs,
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
    pub schedule: Schedule,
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
        let named = with_names(config.clone(), &decoded);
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
            changes: changes.clone(),
            by_name: HashMap::new(),
            added: 0,
            config: Arc::new(named),
            is_tracking: config.is_tracking(),
            is_ongoing: config.has_control() || planned.iter().any(Planned::is_fleeting),
            chain: None,
            overrides: Box::new(Ok),
        };
        let mut infos = Vec::new();
        for (source, targets) in planned.into_iter().zip(targets) {
            let source = sources.register(source, targets);
            infos.push(source.info.clone());
            let _ = changes.send(Change::Add(source));
        }
        let (sources, keep_open) = (Arc::new(Mutex::new(sources)), Arc::new(KeepOpen(changes)));
        let control = Self { sources, keep_open };
        let duration = config.duration.map(Duration::from_secs_f64);
        let schedule = Schedule { serial: config.serial, duration };
        Ok(Opened { control, changes: queued, infos, monitor, schedule })
    }

    /// Adds a video, images or a camera, as if the config had listed it. It is refused, and nothing
    /// changes, if its settings are wrong, its name is taken, or an output would clash with it.
    pub fn add(&self, source: impl Into<SourceConfig>) -> Result<Arc<SourceInfo>> {
        let source = source.into();
        let mut sources = lock(&self.sources);
        let settings = sources.config.settings_of(&source);
        settings.check()?;
        let planned = sources.planner.plan(&source)?;
        let source = SourceConfig { name: Some(planned.name().to_owned()), ..source };
        let info = sources.start(Planned::Decoded(planned.into(), settings))?;
        Arc::make_mut(&mut sources.config).sources.push(source);
        Ok(info)
    }

    /// Adds frames of your own under `name`.
    pub fn add_own(&self, name: &str, source: impl Source + 'static) -> Result<Arc<SourceInfo>> {
        let mut sources = lock(&self.sources);
        sources.planner.reserve(name)?;
        sources.start(Planned::Own(name.to_owned(), Box::new(source)))
    }

    /// Stops the source `name` and returns at once. The frames that it has decoded still get their
    /// results, and it stays in the summary. Its name is free again.
    pub fn remove(&self, name: &str) -> Result<()> {
        let mut sources = lock(&self.sources);
        let unknown = || Error::usage(format!("no source is named `{name}`"));
        let Registered { id, .. } = sources.by_name.remove(name).ok_or_else(unknown)?;
        sources.planner.release(name);
        Arc::make_mut(&mut sources.config).sources.retain(|it| it.name.as_deref() != Some(name));
        sources.send(Change::Remove(id))
    }

    /// The models, against which later lines, zones and alerts are checked.
    pub(crate) fn set_chain(&self, chain: Arc<Chain>) {
        lock(&self.sources).chain = Some(chain);
    }

    /// Whether the run has had a source, or another handle can give it one.
    pub(crate) fn may_have_sources(&self) -> bool {
        lock(&self.sources).added > 0 || Arc::strong_count(&self.keep_open) > 1
    }

    /// Holds the claims on the run's files, without keeping the run open.
    pub(crate) fn into_sources(self) -> Arc<Mutex<Sources>> {
        self.sources
    }
}

impl Sources {
    /// The run is over: its files are free, and no source can be added.
    pub fn close(&mut self) {
        self.paths = None;
        self.by_name.clear();
    }

    /// Checks `config` and plans its new sources. One that has failed is started again if `retries`
    /// says so of its name.
    pub(super) fn prepare(
        &mut self,
        mut config: Config,
        retries: impl Fn(&str) -> bool,
    ) -> Result<Prepared> {
        let running = self.config.clone();
        running.check_change_to(&config)?;
        config.origin.clone_from(&running.origin);
        config.name_sources_like(&running);
        let names = self.by_name.keys().map(|name| &**name);
        let (listed, own): (Vec<_>, Vec<_>) = names.partition(|it| running.source(it).is_some());
        let planner_of = |config: &Config| {
            let mut planner = Planner::new(config)?;
            own.iter().try_for_each(|name| planner.reserve(name)).map(|()| planner)
        };
        if config.sources.iter().any(|source| source.name.is_none()) {
            let planned = planner_of(&config)?.plan_all()?;
            config = with_names(config, &planned);
        }
        let mut planner = planner_of(&config)?;

        let mut names = own.clone();
        names.extend(config.sources.iter().filter_map(|source| source.name.as_deref()));
        check_count(names.len())?;
        service::check_room_for(&config, names.len())?;
        // A program may have lines for a source that it has removed, or is yet to add.
        let is_absent = |name: &&str| !self.by_name.contains_key(*name);
        names.extend(running.sources_of_rules().into_iter().filter(is_absent));
        self.check_rules(&config, &names)?;

        let stays = |name: &str| {
            let source = &self.by_name[name];
            running.keeps_source(&config, name)
                && !(retries(name) && source.state() == SourceState::Failed)
                && (source.is_over() || source.can_serve(&self.plan_of(&config, name)))
        };
        let (kept, removed): (Vec<_>, Vec<_>) = listed.into_iter().partition(|name| stays(name));
        let mut planned = Vec::new();
        for source in &config.sources {
            let Some(name) = source.name.as_deref().filter(|it| !kept.contains(it)) else {
                continue;
            };
            planner.release(name);
            planned
                .push(Planned::Decoded(planner.plan(source)?.into(), config.settings_of(source)));
        }
        let paths = self.paths.as_mut().ok_or_else(has_ended)?;
        let files = Vec::from_iter(planned.iter().map(Planned::files));
        let targets = if files.is_empty() { Vec::new() } else { paths.add(&files)? };
        if !running.changed_rules(&config).is_empty() {
            // Without the labels it gives its warnings.
            analytics::check_rules(&config, &names, &[])?;
        }
        let removed = removed.into_iter().map(str::to_owned).collect();
        Ok(Prepared { config, planner, removed, added: planned.into_iter().zip(targets).collect() })
    }

    /// Fails only if the run has ended.
    pub(super) fn commit(&mut self, prepared: Prepared) -> Result<()> {
        let Prepared { config, planner, removed, added } = prepared;
        let new = Vec::from_iter(added.iter().map(|(source, _)| source.files().name.to_owned()));
        log::info!("{}", describe(&removed, &new, &self.config.changed_rules(&config)));
        if !self.is_tracking && config.is_tracking() {
            self.is_tracking = true;
            log::warn!(
                "tracking starts now, but without the boxes under `conf` that carry a track through \
                 a weak frame; restart for the best counts"
            );
        }
        let announced = Arc::new(Config { track: self.is_tracking, ..config.clone() });
        (self.config, self.planner) = (Arc::new(config), planner);

        let removed = removed.iter().filter_map(|name| self.by_name.remove(&**name));
        let mut changes = Vec::from_iter(removed.map(|member| Change::Remove(member.id)));
        changes.push(Change::Announce(Message::Changed(announced)));
        for name in Vec::from_iter(self.by_name.keys().cloned()) {
            let plan = self.plan_of(&self.config, &name);
            if let Some(source) = self.by_name.get_mut(&name).filter(|it| it.plan != plan) {
                source.plan = plan.clone();
                changes.push(Change::Replan(source.id, plan.into()));
            }
        }
        let add = |(source, targets)| Change::Add(self.register(source, targets));
        changes.extend(added.into_iter().map(add));
        self.send(Change::Together(changes))
    }

    pub(super) fn check_rules(&self, config: &Config, sources: &[&str]) -> Result<()> {
        self.chain.iter().try_for_each(|chain| check_against_models(config, sources, chain))
    }

    /// That of the source `name` under `config`, which does not list the program's own.
    fn plan_of(&self, config: &Config, name: &str) -> AnalysisPlan {
        self.plan(
            config,
            name,
            &config.settings_of(config.source(name).unwrap_or(&SourceConfig::default())),
        )
    }

    fn plan(&self, config: &Config, name: &str, settings: &SourceSettings) -> AnalysisPlan {
        let plan = AnalysisPlan::new(config, name, settings);
        AnalysisPlan { is_tracking: plan.is_tracking || self.is_tracking, ..plan }
    }

    fn start(&mut self, source: Planned) -> Result<Arc<SourceInfo>> {
        let running = self.by_name.values().filter(|source| !source.is_over()).count();
        let files = source.files();
        let name = files.name.to_owned();
        let mut targets = check_count(running + 1)
            .and_then(|()| service::check_room_for(&self.config, self.by_name.len() + 1))
            .and_then(|()| self.paths.as_mut().ok_or_else(has_ended)?.add(&[files]))
            .inspect_err(|_| self.planner.release(&name))?;
        let source = self.register(source, targets.remove(0));
        let info = source.info.clone();
        self.send(Change::Add(source)).map(|()| info)
    }

    fn send(&self, change: Change) -> Result<()> {
        self.changes.send(change).map_err(|_| has_ended())
    }

    fn register(&mut self, source: Planned, mut targets: Targets) -> Box<Producer> {
        let (id, max_frames) = (SourceId(self.added), self.config.max_frames);
        self.added += 1;
        self.is_ongoing |= source.is_fleeting();
        targets.is_ongoing |= self.is_ongoing;
        let camera = match &source {
            Planned::Decoded(source, _) => source.camera.clone(),
            Planned::Own(..) => None,
        };
        let may_restart = matches!(source, Planned::Decoded(..)) && !source.is_fleeting();
        let (info, settings, [stored, has_end], run): (_, _, _, Produce) = match source {
            Planned::Decoded(source, settings) => {
                let (live, images) = (source.is_live(), source.is_images());
                let info = SourceInfo { live, images, ..SourceInfo::new(id, source.name()) };
                (
                    info,
                    settings,
                    [source.is_stored(), source.has_end()],
                    Box::new(move |outlet, sources| source.among(sources).run(outlet)),
                )
            }
            Planned::Own(name, source) => {
                let info = SourceInfo { live: source.is_live(), ..SourceInfo::new(id, &name) };
                let has_end = !info.live;
                (
                    info,
                    self.config.settings_of(&SourceConfig::default()),
                    [false, has_end],
                    Box::new(move |outlet, _| own_source::run(source, max_frames, outlet)),
                )
            }
        };
        let _targets =
            Targets { claims: std::mem::take(&mut targets.claims), ..Targets::default() };
        let plan = self.plan(&self.config, info.name(), &settings);
        // What cannot start again without loss is ready for any alert that a reload may bring.
        let is_ready = !may_restart && plan.evidence.is_some();
        let (frames, packets) = (is_ready || plan.holds_frames(), is_ready || plan.has_clips());
        let (needs, stats) = (Needs { frames, packets, ..Needs::default() }, info.stats.clone());
        self.monitor.add(stats.clone());
        let registered =
            Registered { id, stats, plan: plan.clone(), needs: needs.clone(), _targets };
        self.by_name.insert(info.stats.name.clone(), registered);
        let info = Arc::new(SourceInfo { settings, targets, ..info });
        Box::new(Producer { info, plan, needs, stored, has_end, camera, run })
    }
}

impl Registered {
    fn state(&self) -> SourceState {
        self.stats.status().state
    }

    fn is_over(&self) -> bool {
        matches!(self.state(), SourceState::Ended | SourceState::Failed)
    }

    /// Whether it was started with all that `plan` needs. A split file's frames come too far ahead
    /// of their results to be held.
    fn can_serve(&self, plan: &AnalysisPlan) -> bool {
        self.needs.frames >= plan.holds_frames() && self.needs.packets >= plan.has_clips()
    }
}

impl Planned {
    /// Whether a later run could not make its results again.
    fn is_fleeting(&self) -> bool {
        match self {
            Self::Decoded(source, _) => source.is_live() || !source.is_stored(),
            Self::Own(_, source) => source.is_live(),
        }
    }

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

/// `config` with the names under which its sources were `planned`.
fn with_names(mut config: Config, planned: &[PlannedSource]) -> Config {
    for (source, planned) in config.sources.iter_mut().zip(planned) {
        source.name = Some(planned.name().to_owned());
    }
    config
}

/// Says which sources go and come, and which kinds of `rules` differ.
fn describe(removed: &[String], added: &[String], rules: &[&str]) -> String {
    let gone = removed.iter().filter(|name| !added.contains(name));
    let verb = |name| if removed.contains(name) { "restarted" } else { "added" };
    let mut parts = Vec::from_iter(gone.map(|name| format!("removed {name}")));
    parts.extend(added.iter().map(|name| format!("{} {name}", verb(name))));
    parts.extend(rules.iter().map(|kind| format!("changed {kind}")));
    let all = if parts.is_empty() { "nothing differs".to_owned() } else { parts.join(", ") };
    format!("config applied: {all}")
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
