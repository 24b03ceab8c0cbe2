//! Adds, replaces or removes one source, line or zone in a config.

use serde::Deserialize;
use toml::Table;

use crate::base::error::{Error, Result};
use crate::config::{Config, LineConfig, SourceConfig, ZoneConfig};

/// The tables that can be edited.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableKind {
    Source,
    Line,
    Zone,
}

impl TableKind {
    /// Its key in a config.
    pub fn key(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Line => "line",
            Self::Zone => "zone",
        }
    }

    pub(super) fn tables(self, config: &Config) -> Vec<NamedTable> {
        let source = |it: &SourceConfig| NamedTable::Source(it.clone().into());
        match self {
            Self::Source => config.sources.iter().map(source).collect(),
            Self::Line => config.lines.iter().cloned().map(NamedTable::Line).collect(),
            Self::Zone => config.zones.iter().cloned().map(NamedTable::Zone).collect(),
        }
    }
}

/// A change to the table of one name.
pub struct Edit {
    pub kind: TableKind,
    pub name: String,
    /// Lines and zones on different sources may share a name. `None` is every source.
    pub source: Option<String>,
    /// What takes its place, if anything.
    pub(super) new: Option<NewTable>,
}

pub(super) struct NewTable {
    named: NamedTable,
    pub table: Table,
    /// The keys that stay as they are in a file which has this table already.
    pub kept: Vec<&'static str>,
}

/// A table of any [`TableKind`].
pub enum NamedTable {
    Source(Box<SourceConfig>),
    Line(LineConfig),
    Zone(ZoneConfig),
}

impl NamedTable {
    fn name_and_source(&self) -> (Option<&String>, Option<&String>) {
        match self {
            Self::Source(source) => (source.name.as_ref(), None),
            Self::Line(LineConfig { name, source, .. })
            | Self::Zone(ZoneConfig { name, source, .. }) => (Some(name), source.as_ref()),
        }
    }
}

impl Edit {
    /// Adds `table` under `name`, or puts it in the place of the one with that name.
    pub fn put(
        kind: TableKind,
        name: &str,
        mut table: Table,
        kept: Vec<&'static str>,
    ) -> Result<Self> {
        if table.insert("name".into(), name.into()).is_some_and(|own| own.as_str() != Some(name)) {
            return Err(Error::usage("`name` differs from the name in the address; leave it out"));
        }
        let named = match kind {
            TableKind::Source => NamedTable::Source(read(&table)?),
            TableKind::Line => NamedTable::Line(read(&table)?),
            TableKind::Zone => NamedTable::Zone(read(&table)?),
        };
        let source = named.name_and_source().1.cloned();
        Ok(Self { kind, name: name.to_owned(), source, new: Some(NewTable { named, table, kept }) })
    }

    /// A source takes with it whatever is drawn on it alone, and the alerts that watch only that.
    pub fn delete(kind: TableKind, name: &str, source: Option<String>) -> Self {
        Self { kind, name: name.to_owned(), source, new: None }
    }

    pub fn is_delete(&self) -> bool {
        self.new.is_none()
    }

    pub fn is_about(&self, table: &NamedTable) -> bool {
        let (name, source) = table.name_and_source();
        name == Some(&self.name) && self.source.as_ref().zip(source).is_none_or(|(a, b)| a == b)
    }

    /// The positions of the config's tables that this is about.
    pub fn targets(&self, config: &Config) -> Vec<usize> {
        positions(&self.kind.tables(config), |table| self.is_about(table))
    }

    /// `config` with this change.
    pub fn applied_to(&self, config: &Config) -> Config {
        let mut edited = config.clone();
        let at = self.targets(config).first().copied();
        match self.new.as_ref().map(|new| &new.named) {
            Some(NamedTable::Source(source)) => put(&mut edited.sources, at, source),
            Some(NamedTable::Line(line)) => put(&mut edited.lines, at, line),
            Some(NamedTable::Zone(zone)) => put(&mut edited.zones, at, zone),
            None => {}
        }
        for (key, index) in self.removals(config) {
            match key {
                "source" => _ = edited.sources.remove(index),
                "line" => _ = edited.lines.remove(index),
                "zone" => _ = edited.zones.remove(index),
                "ignore" => _ = edited.ignores.remove(index),
                "ground" => _ = edited.grounds.remove(index),
                _ => _ = edited.alerts.remove(index),
            }
        }
        edited
    }

    /// The keys and positions of the tables that go, last first. A new table takes the place of
    /// the first target.
    pub(super) fn removals(&self, config: &Config) -> Vec<(&'static str, usize)> {
        let mut targets = self.targets(config);
        targets.drain(..targets.len().min(usize::from(!self.is_delete())));
        let mut lists = vec![(self.kind.key(), targets)];
        if self.kind == TableKind::Source && self.is_delete() {
            let is_on_it = |source: &Option<String>| source.as_ref() == Some(&self.name);
            let is_only_on_it = |rule: &String| {
                let lines = config.lines.iter().map(|line| (&line.name, &line.source));
                let zones = config.zones.iter().map(|zone| (&zone.name, &zone.source));
                lines.chain(zones).all(|(name, source)| name != rule || is_on_it(source))
            };
            lists.extend([
                ("line", positions(&config.lines, |it| is_on_it(&it.source))),
                ("zone", positions(&config.zones, |it| is_on_it(&it.source))),
                ("ignore", positions(&config.ignores, |it| is_on_it(&it.source))),
                ("ground", positions(&config.grounds, |it| is_on_it(&it.source))),
                (
                    "alert",
                    positions(&config.alerts, |it| is_on_it(&it.source) || is_only_on_it(&it.on)),
                ),
            ]);
        }
        let places = |(key, list): (_, Vec<_>)| list.into_iter().rev().map(move |at| (key, at));
        lists.into_iter().flat_map(places).collect()
    }
}

fn read<'de, T: Deserialize<'de>>(table: &Table) -> Result<T> {
    let one_line = |error: toml::de::Error| error.to_string().trim().replace('\n', ", ");
    table.clone().try_into().map_err(|error| Error::usage(one_line(error)))
}

fn positions<T>(list: &[T], is_wanted: impl Fn(&T) -> bool) -> Vec<usize> {
    (0..list.len()).filter(|&index| is_wanted(&list[index])).collect()
}

fn put<T: Clone>(list: &mut Vec<T>, at: Option<usize>, named: &T) {
    match at {
        Some(index) => list[index] = named.clone(),
        None => list.push(named.clone()),
    }
}
