//! A run's sources by name, and the config in force. Each change is checked and planned here, and
//! then sent to the supervisor.

use std::collections::HashMap;
use std::sync::Arc;

use crossbeam_channel::Sender;

use super::own_source::Source;
use super::planned::Planned;
use super::supervisor::{Change, Producer};
use crate::analytics::{self, AnalysisPlan, Needs};
use crate::backend::cpu::changed_prompts;
use crate::base::error::{Context, Error, Result, require};
use crate::config::edit::ConfigFile;
use crate::config::{Config, MAX_SOURCES, SourceConfig, SourceSettings};
use crate::model::{Chain, PromptVectors, Prompts};
use crate::service;
use crate::sink::{Message, Paths, SourceId, SourceInfo, Targets};
use crate::source::{PlannedSource, Planner, WarmUp};
use crate::telemetry::{Monitor, SourceState, SourceStats};

/// Lays what the command line says over a config from the file.
type Overrides = Box<dyn Fn(Config) -> Result<Config> + Send>;

/// Shared with the pipeline, which keeps the claims on its files to the end.
pub struct Roster {
    pub(super) planner: Planner,
    /// Taken when the run is over.
    paths: Option<Paths>,
    monitor: Monitor,
    changes: Sender<Change>,
    /// Those that were not removed.
    by_name: HashMap<Arc<str>, Registered>,
    pub(super) added: usize,
    /// The one in force. It lists the sources that are not the program's own, each with its name.
    pub(super) config: Arc<Config>,
    /// Once on, tracking stays on.
    is_tracking: bool,
    /// It has had a source that cannot be read again, or may be given one.
    is_ongoing: bool,
    /// Set once the models are loaded.
    pub(super) chain: Option<Arc<Chain>>,
    pub(super) overrides: Overrides,
    pub(super) warm_up: Option<WarmUp>,
    /// The config file as the run last read it, with the edits that it has saved since.
    pub(super) loaded: Option<String>,
}

/// A new config that has passed every check.
pub(super) struct Prepared {
    config: Config,
    planner: Planner,
    removed: Vec<String>,
    added: Vec<(Planned, Targets)>,
    prompts: Vec<(Prompts, PromptVectors)>,
}

struct Registered {
    id: SourceId,
    stats: Arc<SourceStats>,
    plan: AnalysisPlan,
    needs: Needs,
    /// Only the claims on its files, which must not last for as long as a user keeps its info.
    _targets: Targets,
}

impl Roster {
    /// With the config's sources and the program's `own`, whose infos it also gives.
    pub(super) fn new(
        config: &Config,
        own: Vec<(String, Box<dyn Source>)>,
        monitor: Monitor,
        changes: Sender<Change>,
    ) -> Result<(Self, Vec<Arc<SourceInfo>>)> {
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
        let warm_up = decoded.first().and_then(|first| first.warm_up(decoded.len()));
        let named = with_names(config.clone(), &decoded);
        let decoded = decoded.into_iter().map(|source| Planned::Decoded(source.into()));
        let own = own.into_iter().map(|(name, source)| Planned::Own(name, source));
        let planned: Vec<_> = decoded.chain(own).collect();
        check_count(planned.len())?;

        let files: Vec<_> = planned.iter().map(Planned::files).collect();
        let (paths, targets) = Paths::new(config, &[], &files)?;
        let mut roster = Self {
            planner,
            paths: Some(paths),
            monitor,
            changes,
            by_name: HashMap::new(),
            added: 0,
            config: Arc::new(named),
            is_tracking: config.is_tracking(),
            is_ongoing: config.has_control() || planned.iter().any(Planned::is_fleeting),
            chain: None,
            warm_up,
            overrides: Box::new(Ok),
            loaded: ConfigFile::text_of(config),
        };
        let mut infos = Vec::new();
        for (source, targets) in planned.into_iter().zip(targets) {
            let source = roster.register(source, targets);
            infos.push(source.info.clone());
            roster.send(Change::Add(source))?;
        }
        Ok((roster, infos))
    }

    pub(super) fn add(&mut self, source: SourceConfig) -> Result<Arc<SourceInfo>> {
        self.config.settings_of(&source).check()?;
        let planned = self.planner.plan(&source)?;
        let source = SourceConfig { name: Some(planned.name().to_owned()), ..source };
        Arc::make_mut(&mut self.config).sources.push(source);
        let started = self.start(Planned::Decoded(planned.into()));
        started.inspect_err(|_| _ = Arc::make_mut(&mut self.config).sources.pop())
    }

    pub(super) fn remove(&mut self, name: &str) -> Result<()> {
        let unknown = || Error::usage(format!("no source is named `{name}`"));
        let Registered { id, .. } = self.by_name.remove(name).ok_or_else(unknown)?;
        self.planner.release(name);
        Arc::make_mut(&mut self.config).sources.retain(|it| it.name.as_deref() != Some(name));
        self.send(Change::Remove(id))
    }

    pub(super) fn apply(&mut self, config: Config) -> Result<()> {
        let change = self.prepare(config, |_| true)?;
        self.commit(change)
    }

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
        let prompts = self.chain.iter().flat_map(|chain| chain.prompts().map(|it| it.1));
        let prompts = changed_prompts(prompts, &config.models)?;

        let stays = |name: &str| {
            let source = &self.by_name[name];
            running.keeps_source(&config, name)
                && !(retries(name) && source.stats.status().state == SourceState::Failed)
                && (source.is_over() || source.can_serve(&self.plan_of(&config, name)))
        };
        let (kept, removed): (Vec<_>, Vec<_>) = listed.into_iter().partition(|name| stays(name));
        let mut planned = Vec::new();
        for source in &config.sources {
            let Some(name) = source.name.as_deref().filter(|it| !kept.contains(it)) else {
                continue;
            };
            planner.release(name);
            planned.push(Planned::Decoded(planner.plan(source)?.into()));
        }
        let paths = self.paths.as_mut().ok_or_else(has_ended)?;
        let files = Vec::from_iter(planned.iter().map(Planned::files));
        let targets = if files.is_empty() { Vec::new() } else { paths.add(&files)? };
        if !running.changed_rules(&config).is_empty() {
            // Without the labels it gives its warnings.
            analytics::check_rules(&config, &names, &[])?;
        }
        let removed = removed.into_iter().map(str::to_owned).collect();
        Ok(Prepared {
            config,
            planner,
            removed,
            added: planned.into_iter().zip(targets).collect(),
            prompts,
        })
    }

    /// Fails only if the run has ended.
    pub(super) fn commit(&mut self, prepared: Prepared) -> Result<()> {
        let Prepared { config, planner, removed, added, prompts } = prepared;
        prompts.into_iter().for_each(|(prompts, vectors)| prompts.set(vectors));
        let new = Vec::from_iter(added.iter().map(|(source, _)| source.name().to_owned()));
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
        self.chain
            .iter()
            .try_for_each(|chain| analytics::check_against_models(config, sources, chain))
    }

    /// That of the source `name` under `config`.
    fn plan_of(&self, config: &Config, name: &str) -> AnalysisPlan {
        let plan = AnalysisPlan::new(config, name, &settings_of(config, name));
        AnalysisPlan { is_tracking: plan.is_tracking || self.is_tracking, ..plan }
    }

    pub(super) fn start(&mut self, source: Planned) -> Result<Arc<SourceInfo>> {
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
        let id = SourceId(self.added);
        self.added += 1;
        self.is_ongoing |= source.is_fleeting();
        targets.is_ongoing |= self.is_ongoing;
        let _targets =
            Targets { claims: std::mem::take(&mut targets.claims), ..Targets::default() };
        let plan = self.plan_of(&self.config, source.name());
        let settings = settings_of(&self.config, source.name());
        let info = SourceInfo { settings, targets, ..SourceInfo::new(id, source.name()) };
        let source = source.into_producer(info, plan.clone(), self.config.max_frames);
        let (stats, needs) = (source.info.stats.clone(), source.needs.clone());
        self.monitor.add(stats.clone());
        self.by_name.insert(stats.name.clone(), Registered { id, stats, plan, needs, _targets });
        source.into()
    }
}

impl Registered {
    fn is_over(&self) -> bool {
        matches!(self.stats.status().state, SourceState::Ended | SourceState::Failed)
    }

    /// Whether it was started with all that `plan` needs.
    fn can_serve(&self, plan: &AnalysisPlan) -> bool {
        self.needs.packets >= plan.has_clips()
    }
}

impl From<&str> for SourceConfig {
    fn from(uri: &str) -> Self {
        Self::new(uri)
    }
}

/// A config does not list the program's own sources.
fn settings_of(config: &Config, name: &str) -> SourceSettings {
    config.settings_of(config.source(name).unwrap_or(&SourceConfig::default()))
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
    require(sources <= MAX_SOURCES, format_args!("the limit is {MAX_SOURCES} sources"))
}

fn has_ended() -> Error {
    Error::failure("the run has ended")
}
