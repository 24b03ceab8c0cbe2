//! What follows from a config's keys, for the run or for one source.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::alert::AlertConfig;
use super::keys::{Config, SourceConfig};
use super::model::{ClassName, ModelConfig};
use super::rules::{GroundConfig, IgnoreConfig, LineConfig, ZoneConfig};
use super::who::{Answers, Who};

impl Config {
    /// Adds a model that runs on the boxes of the last one, as `--then` does.
    pub fn then(&mut self, path: impl Into<PathBuf>) {
        let on = self.models.last().map(ModelConfig::name);
        self.models.push(ModelConfig { on, ..ModelConfig::new(path) });
    }

    /// `conf`, unless that is left to the models.
    pub(crate) fn asked_conf(&self) -> Option<f32> {
        (self.names_conf || self.conf != Self::default().conf).then_some(self.conf)
    }

    /// Whether detections get track ids.
    pub fn is_tracking(&self) -> bool {
        self.store.is_some() || self.asks_for_tracks()
    }

    /// Whether the store gets each object's best view.
    pub(crate) fn keeps_thumbnails(&self) -> bool {
        self.store.is_some() && (self.thumbnails || self.search)
    }

    /// Whether tracking would be on without a store.
    pub(crate) fn asks_for_tracks(&self) -> bool {
        let has_rules =
            !(self.lines.is_empty() && self.zones.is_empty() && self.grounds.is_empty());
        self.track || self.mot.is_some() || self.reid.is_some() || self.has_control() || has_rules
    }

    /// Whether the models name what they find, as tensors and class maps do not.
    pub(crate) fn names_classes(&self) -> bool {
        let mut families =
            self.models.iter().filter_map(|model| model.family.as_ref().or(self.family.as_ref()));
        !families.any(|family| family == "raw" || family == "semantic")
    }

    /// The files besides the sources that the config names for a run to read.
    pub(crate) fn files_read(&self) -> impl Iterator<Item = &Path> {
        let models =
            self.models.iter().flat_map(|model| [Some(&model.path), model.labels.as_ref()]);
        let own = [&self.origin, &self.labels, &self.timing_cache, &self.reid].map(Option::as_ref);
        let broker =
            self.mqtt.iter().flat_map(|mqtt| [&mqtt.ca_file, &mqtt.cert_file, &mqtt.key_file]);
        let certificates = self.sources.iter().map(|source| &source.ca_file).chain(broker);
        let attributes = (self.lines.iter().map(|it| &it.attributes))
            .chain(self.zones.iter().map(|it| &it.attributes))
            .chain(self.alerts.iter().map(|it| &it.attributes));
        let lists = attributes.flat_map(|it| it.values()).filter_map(Answers::file);
        let files = models.chain(own).chain(certificates.map(Option::as_ref)).flatten();
        files.map(PathBuf::as_path).chain(lists)
    }

    /// Each line, zone and alert: what messages call it, whom it means, and among which classes.
    pub(crate) fn whos(&self) -> Vec<(String, Who, Vec<ClassName>)> {
        let lines = self.lines.iter().map(|it| ("line", &it.name, it.who(), &it.classes));
        let drawn =
            lines.chain(self.zones.iter().map(|it| ("zone", &it.name, it.who(), &it.classes)));
        let alerts = self.alerts.iter().map(|alert| {
            let watched = drawn.clone().find(|it| alert.classes.is_empty() && *it.1 == alert.on);
            ("alert", &alert.name, alert.who(), watched.map_or(&alert.classes, |it| it.3))
        });
        let each = drawn.clone().chain(alerts);
        each.map(|(kind, name, who, of)| (format!("{kind} `{name}`"), who, self.unmerged(of)))
            .collect()
    }

    /// The file that this was loaded from, unless that is a pipe, which can be read only once.
    pub fn reloadable_file(&self) -> Option<&Path> {
        self.origin.as_deref().filter(|path| path.is_file() || !path.exists())
    }

    pub(crate) fn has_control(&self) -> bool {
        self.serve.as_ref().is_some_and(|serve| serve.control)
    }

    /// The sources that lines, zones, ignore areas, grounds and alerts name.
    pub(crate) fn sources_of_rules(&self) -> Vec<&str> {
        let named = (self.lines.iter().map(|it| &it.source))
            .chain(self.zones.iter().map(|it| &it.source))
            .chain(self.ignores.iter().map(|it| &it.source))
            .chain(self.alerts.iter().map(|it| &it.source))
            .chain(self.grounds.iter().map(|it| &it.source));
        Vec::from_iter(BTreeSet::from_iter(named.filter_map(Option::as_deref)))
    }

    pub(crate) fn source(&self, name: &str) -> Option<&SourceConfig> {
        self.sources.iter().find(|source| source.name.as_deref() == Some(name))
    }

    /// `classes` as a model knows them: a label of `merge` stands for the classes under it.
    pub(crate) fn unmerged(&self, classes: &[ClassName]) -> Vec<ClassName> {
        let members = |class: &ClassName| self.merge.get(&class.to_string()).cloned();
        classes.iter().flat_map(|it| members(it).unwrap_or_else(|| vec![it.clone()])).collect()
    }

    /// The label under which `merge` reports a class.
    pub(crate) fn merged(&self, class: u32, label: &Arc<str>) -> Arc<str> {
        let group =
            self.merge.iter().find(|(_, all)| all.iter().any(|it| it.matches(class, label)));
        group.map_or(label.clone(), |(name, _)| name[..].into())
    }

    /// The lines that are drawn on `source`.
    pub(crate) fn lines_on(&self, source: &str) -> impl Iterator<Item = &LineConfig> {
        self.lines.iter().filter(move |line| line.source.as_ref().is_none_or(|only| only == source))
    }

    /// The config's own `[[ignore]]` areas that are drawn on `source`.
    pub(crate) fn ignores_on(&self, source: &str) -> impl Iterator<Item = &IgnoreConfig> {
        self.ignores
            .iter()
            .filter(move |area| area.source.as_ref().is_none_or(|only| only == source))
    }

    /// The ground of `source`: its own, or else the one for all sources.
    pub(crate) fn ground_on(&self, source: &str) -> Option<&GroundConfig> {
        let of = |name| self.grounds.iter().find(|ground| ground.source.as_deref() == name);
        of(Some(source)).or(of(None))
    }

    /// The zones that are drawn on `source`.
    pub(crate) fn zones_on(&self, source: &str) -> impl Iterator<Item = &ZoneConfig> {
        self.zones.iter().filter(move |zone| zone.source.as_ref().is_none_or(|only| only == source))
    }

    /// The alerts that watch one of the lines and zones on `source`.
    pub(crate) fn alerts_on(&self, source: &str) -> impl Iterator<Item = &AlertConfig> {
        let lines = self.lines_on(source).map(|line| &line.name);
        let names: HashSet<_> = lines.chain(self.zones_on(source).map(|zone| &zone.name)).collect();
        let alerts = self.alerts.iter();
        alerts.filter(move |alert| alert.applies_to(Some(source)) && names.contains(&alert.on))
    }
}
