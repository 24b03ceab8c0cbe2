//! The lines and zones that a report applies.

use std::path::Path;
use std::sync::Arc;

use crate::analytics::check::check_rules;
use crate::analytics::merge::Merge;
use crate::base::error::Result;
use crate::config::{ClassName, Config, GroundConfig, IgnoreConfig, LineConfig, Who, ZoneConfig};

/// A config's lines, zones, grounds, `[[ignore]]` areas and `merge`, to be applied to stored paths.
/// Its `timezone` is the report's, unless that names another.
#[derive(Debug, Clone, Default)]
pub struct Rules(Arc<Config>);

/// Those of one source.
#[derive(Debug, Clone)]
pub struct SourceRules {
    pub lines: Vec<LineConfig>,
    pub zones: Vec<ZoneConfig>,
    pub ground: Option<GroundConfig>,
    pub(super) ignores: Vec<IgnoreConfig>,
    pub(super) merge: Merge,
}

impl From<Config> for Rules {
    fn from(config: Config) -> Self {
        Self(Arc::new(config))
    }
}

impl Rules {
    /// Only these lines and zones.
    pub fn drawn(lines: Vec<LineConfig>, zones: Vec<ZoneConfig>) -> Self {
        Config { lines, zones, ..Config::default() }.into()
    }

    pub(crate) fn timezone(&self) -> Option<&str> {
        self.0.timezone.as_deref()
    }

    /// The config's own.
    pub(crate) fn file(&self) -> Option<&Path> {
        self.0.origin.as_deref()
    }

    pub(crate) fn blurs(&self) -> bool {
        !self.0.blur.is_empty()
    }

    pub(crate) fn draws_any(&self) -> bool {
        !(self.0.lines.is_empty() && self.0.zones.is_empty())
    }

    /// Refuses what a run would. A rule may be of a source that only the config has.
    pub(crate) fn check<'a>(&'a self, stored: impl Iterator<Item = &'a str>) -> Result<()> {
        let own = self.0.sources.iter().map(|source| source.name.as_deref().unwrap_or_default());
        let mut sources = Vec::from_iter(own);
        sources.extend(Vec::from_iter(stored.filter(|name| !sources.contains(name))));
        check_rules(&self.0, &sources, &[])
    }

    pub(crate) fn on(&self, source: &str) -> SourceRules {
        let own = self.0.source(source).into_iter().flat_map(|source| &source.ignores);
        SourceRules {
            lines: self.0.lines_on(source).cloned().collect(),
            zones: self.0.zones_on(source).cloned().collect(),
            ground: self.0.ground_on(source).cloned(),
            ignores: self.0.ignores_on(source).chain(own).cloned().collect(),
            merge: Merge::new(&self.0.merge, self.0.iou),
        }
    }
}

impl SourceRules {
    /// Takes out what makes no difference to a count, so that a config's rules are the same as those
    /// that a store has kept of it.
    pub(super) fn normalise(&mut self) {
        self.lines.sort_by(|a, b| a.name.cmp(&b.name));
        self.zones.sort_by(|a, b| a.name.cmp(&b.name));
        for line in &mut self.lines {
            line.directions = Some(line.direction_names().map(String::from));
        }
        let lines = self.lines.iter_mut().map(|it| (&mut it.source, &mut it.classes));
        for (source, classes) in
            lines.chain(self.zones.iter_mut().map(|it| (&mut it.source, &mut it.classes)))
        {
            *source = None;
            classes.sort_by_key(ToString::to_string);
        }
        self.ground.iter_mut().for_each(|ground| ground.source = None);
    }

    /// Those of the lines, and then of the zones.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.lines.iter().map(|it| &it.name).chain(self.zones.iter().map(|it| &it.name))
    }

    /// The classes that each counts, in the same order.
    pub fn classes(&self) -> impl Iterator<Item = &[ClassName]> {
        self.lines
            .iter()
            .map(|it| &it.classes[..])
            .chain(self.zones.iter().map(|it| &it.classes[..]))
    }

    /// Whom each counts, in the same order.
    pub(super) fn whos(&self) -> impl Iterator<Item = Who> {
        self.lines.iter().map(|it| it.who()).chain(self.zones.iter().map(|it| it.who()))
    }

    /// What people are shown for `in` and `out` at the rule with that place among the names.
    pub fn directions(&self, rule: usize) -> [&str; 2] {
        self.lines.get(rule).map_or(["in", "out"], LineConfig::direction_names)
    }
}
