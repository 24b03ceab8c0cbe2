//! What outputs show of a run's settings, and a reload may change.

use crate::config::{AlertConfig, ClassName, LineConfig, ZoneConfig};

/// The lines, zones and alerts of a run, or of one source.
#[derive(Clone, Default)]
pub struct OutputRules {
    pub lines: Vec<LineConfig>,
    pub zones: Vec<ZoneConfig>,
    pub alerts: Vec<AlertConfig>,
    /// The hidden classes, by the models' labels and by merged ones.
    pub blur: Vec<ClassName>,
    /// The names of the sources that the config lists.
    pub sources: Vec<String>,
    pub timezone: Option<String>,
}

impl OutputRules {
    /// Those that apply to `source`.
    pub fn on(&self, source: &str) -> Self {
        let applies = |only: &Option<String>| only.as_ref().is_none_or(|only| only == source);
        let lines = Vec::from_iter(self.lines.iter().filter(|it| applies(&it.source)).cloned());
        let zones = Vec::from_iter(self.zones.iter().filter(|it| applies(&it.source)).cloned());
        let names = || lines.iter().map(|it| &it.name).chain(zones.iter().map(|it| &it.name));
        let is_its = |it: &&AlertConfig| applies(&it.source) && names().any(|name| *name == it.on);
        let alerts = self.alerts.iter().filter(is_its).cloned().collect();
        Self { lines, zones, alerts, blur: self.blur.clone(), ..Self::default() }
    }
}
