//! Adds, replaces, renames or removes one source, line, zone or alert in a config.

use serde::Deserialize;
use toml::Table;

use crate::base::error::{Error, Result};
use crate::config::{AlertConfig, Config, LineConfig, SourceConfig, ZoneConfig};

/// The tables that can be edited.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableKind {
    Source,
    Line,
    Zone,
    Alert,
}

impl TableKind {
    pub const ALL: [Self; 4] = [Self::Source, Self::Line, Self::Zone, Self::Alert];

    /// Its key in a config.
    pub fn key(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Line => "line",
            Self::Zone => "zone",
            Self::Alert => "alert",
        }
    }

    pub(super) fn tables(self, config: &Config) -> Vec<NamedTable> {
        let source = |it: &SourceConfig| NamedTable::Source(it.clone().into());
        match self {
            Self::Source => config.sources.iter().map(source).collect(),
            Self::Line => config.lines.iter().cloned().map(NamedTable::Line).collect(),
            Self::Zone => config.zones.iter().cloned().map(NamedTable::Zone).collect(),
            Self::Alert => config.alerts.iter().cloned().map(NamedTable::Alert).collect(),
        }
    }
}

/// A change to the table of one name.
pub struct Edit {
    pub kind: TableKind,
    pub name: String,
    /// Rules on different sources may share a name. `None` is every source.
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

/// The table at `index` under `key` is to have `name` as its `field`.
pub(super) struct Mention {
    pub key: &'static str,
    pub index: usize,
    pub field: &'static str,
    pub name: String,
}

/// A table of any [`TableKind`].
#[derive(PartialEq)]
pub enum NamedTable {
    Source(Box<SourceConfig>),
    Line(LineConfig),
    Zone(ZoneConfig),
    Alert(AlertConfig),
}

impl NamedTable {
    pub(super) fn read(kind: TableKind, table: &Table) -> Result<Self> {
        Ok(match kind {
            TableKind::Source => Self::Source(read(table)?),
            TableKind::Line => Self::Line(read(table)?),
            TableKind::Zone => Self::Zone(read(table)?),
            TableKind::Alert => Self::Alert(read(table)?),
        })
    }

    fn name_and_source(&self) -> (Option<&String>, Option<&String>) {
        match self {
            Self::Source(source) => (source.name.as_ref(), None),
            Self::Line(LineConfig { name, source, .. })
            | Self::Zone(ZoneConfig { name, source, .. })
            | Self::Alert(AlertConfig { name, source, .. }) => (Some(name), source.as_ref()),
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
        let named = NamedTable::read(kind, &table)?;
        let source = named.name_and_source().1.cloned();
        Ok(Self { kind, name: name.to_owned(), source, new: Some(NewTable { named, table, kept }) })
    }

    /// Gives the new table another name, which the tables that mention the old one follow.
    pub fn renamed(self, name: &str) -> Result<Self> {
        let Some(NewTable { mut table, kept, .. }) = self.new else { return Ok(self) };
        table.remove("name");
        Ok(Self { name: self.name, ..Self::put(self.kind, name, table, kept)? })
    }

    fn new_name(&self) -> &str {
        self.new.as_ref().and_then(|new| new.named.name_and_source().0).unwrap_or(&self.name)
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

    /// The positions of the alerts that watch this line or zone.
    fn watchers(&self, config: &Config) -> Vec<usize> {
        let is_drawn = matches!(self.kind, TableKind::Line | TableKind::Zone);
        let watches =
            |it: &AlertConfig| it.on == self.name && it.applies_to(self.source.as_deref());
        positions(&config.alerts, |it| is_drawn && watches(it))
    }

    /// Refuses to take from an alert what it watches.
    pub fn check(&self, config: &Config) -> Result<()> {
        let (edited, name) = (self.applied_to(config), &self.name);
        for alert in self.watchers(config).into_iter().map(|index| &config.alerts[index]) {
            let has_another = drawn(&edited)
                .any(|(rule, source)| rule == name && alert.applies_to(source.as_deref()));
            let fault = match has_another {
                false if self.is_delete() => {
                    format!("watches `{name}`; delete or change that first")
                }
                true if self.new_name() != name => format!(
                    "watches `{name}` on other sources too; give this source an alert of its own first"
                ),
                _ => continue,
            };
            return Err(Error::usage(format!("the alert `{}` {fault}", alert.name)));
        }
        Ok(())
    }

    /// Where a name that changes is mentioned.
    pub(super) fn mentions(&self, config: &Config) -> Vec<Mention> {
        let (lists, field) = match self.kind {
            _ if self.new_name() == self.name => (Vec::new(), ""),
            TableKind::Source => (self.on_source(config, |_| false), "source"),
            _ => (vec![("alert", self.watchers(config))], "on"),
        };
        let mention = |key, index| Mention { key, index, field, name: self.new_name().to_owned() };
        let places = |(key, list): (_, Vec<_>)| list.into_iter().map(move |at| mention(key, at));
        let direction = |index| self.renamed_direction(config, index);
        let directions = self.watchers(config).into_iter().filter_map(direction);
        lists.into_iter().flat_map(places).chain(directions).collect()
    }

    /// The alert at `index` follows its direction, if this line loses the name for that.
    fn renamed_direction(&self, config: &Config, index: usize) -> Option<Mention> {
        let NamedTable::Line(new) = &self.new.as_ref()?.named else { return None };
        let old = config.lines[*self.targets(config).first()?].directions.as_ref()?;
        let new = new.directions.clone().unwrap_or(["in", "out"].map(String::from));
        let watched = config.alerts[index].direction.as_ref().filter(|it| !new.contains(it))?;
        let name = new[old.iter().position(|it| it == watched)?].clone();
        Some(Mention { key: "alert", index, field: "direction", name })
    }

    /// The tables that name this source, and the alerts on the lines and zones that are `also` its.
    fn on_source(
        &self,
        config: &Config,
        also: impl Fn(&String) -> bool,
    ) -> Vec<(&'static str, Vec<usize>)> {
        let is_on_it = |source: &Option<String>| source.as_ref() == Some(&self.name);
        vec![
            ("line", positions(&config.lines, |it| is_on_it(&it.source))),
            ("zone", positions(&config.zones, |it| is_on_it(&it.source))),
            ("ignore", positions(&config.ignores, |it| is_on_it(&it.source))),
            ("ground", positions(&config.grounds, |it| is_on_it(&it.source))),
            ("alert", positions(&config.alerts, |it| is_on_it(&it.source) || also(&it.on))),
        ]
    }

    /// `config` with this change.
    pub fn applied_to(&self, config: &Config) -> Config {
        let mut edited = config.clone();
        let at = self.targets(config).first().copied();
        match self.new.as_ref().map(|new| &new.named) {
            Some(NamedTable::Source(source)) => put(&mut edited.sources, at, source),
            Some(NamedTable::Line(line)) => put(&mut edited.lines, at, line),
            Some(NamedTable::Zone(zone)) => put(&mut edited.zones, at, zone),
            Some(NamedTable::Alert(alert)) => put(&mut edited.alerts, at, alert),
            None => {}
        }
        for Mention { key, index, field, name } in self.mentions(config) {
            match (key, field) {
                ("line", _) => edited.lines[index].source = Some(name),
                ("zone", _) => edited.zones[index].source = Some(name),
                ("ignore", _) => edited.ignores[index].source = Some(name),
                ("ground", _) => edited.grounds[index].source = Some(name),
                (_, "source") => edited.alerts[index].source = Some(name),
                (_, "direction") => edited.alerts[index].direction = Some(name),
                _ => edited.alerts[index].on = name,
            }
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
            lists.extend(self.on_source(config, |rule| {
                drawn(config).all(|(name, on)| name != rule || on.as_ref() == Some(&self.name))
            }));
        }
        let places = |(key, list): (_, Vec<_>)| list.into_iter().rev().map(move |at| (key, at));
        lists.into_iter().flat_map(places).collect()
    }
}

/// The name and source of each line and zone.
fn drawn(config: &Config) -> impl Iterator<Item = (&String, &Option<String>)> {
    let lines = config.lines.iter().map(|line| (&line.name, &line.source));
    lines.chain(config.zones.iter().map(|zone| (&zone.name, &zone.source)))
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
