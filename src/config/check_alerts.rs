//! Alerts that do not fit the rest of a config.

use super::alert::AlertConfig;
use super::keys::Config;
use super::nearest::did_you_mean;
use crate::base::error::{Context, Error, Result, require};
use crate::base::report::Direction;

const MAX_ALERTS: usize = 1024;
/// A clip is held in memory until it is complete.
const MAX_CLIP_SIDE_SECONDS: f64 = 300.0;

impl AlertConfig {
    fn check(&self, config: &Config, earlier: &[Self]) -> Result<()> {
        let is_watched = |name: &String, source: &Option<String>| {
            *name == self.on && self.applies_to(source.as_deref())
        };
        let lines = config.lines.iter().filter(|line| is_watched(&line.name, &line.source));
        let zones = config.zones.iter().filter(|zone| is_watched(&zone.name, &zone.source));
        let has_line = lines.clone().next().is_some();
        let mut watched = (lines.map(|line| (&line.source, line.directions.as_ref())))
            .chain(zones.map(|zone| (&zone.source, None)));
        if watched.clone().next().is_none() {
            let lines = config.lines.iter().map(|line| line.name.as_str());
            let names = lines.chain(config.zones.iter().map(|zone| zone.name.as_str()));
            let hint = match self.source {
                Some(_) => " on its source".to_owned(),
                None => did_you_mean(&self.on, names),
            };
            return Err(Error::usage(format!("there is no line or zone `{}`{hint}", self.on)));
        }
        let has_ground = watched.clone().all(|(source, _)| {
            let source = source.as_ref().or(self.source.as_ref());
            let mut grounds = config.grounds.iter();
            grounds.any(|it| it.source.as_ref().zip(source).is_none_or(|(a, b)| a == b))
        });
        let knows_direction = watched.all(|(_, names)| self.direction_among(names).is_some());
        let is_namesake =
            |other: &Self| other.name == self.name && self.applies_to(other.source.as_deref());
        let is_amount = |value: f64| (0.0..1e9).contains(&value);
        let sides = self.clip.iter().flat_map(|clip| [clip.before_seconds, clip.after_seconds]);
        let is_about_stays = self.longer_than_seconds.is_some() || self.more_than.is_some();
        let is_outward = self.direction_among(None) == Some(Direction::Out);
        require(!self.name.trim().is_empty(), "it needs a name")?;
        require(!earlier.iter().any(is_namesake), "another alert on its source has that name")?;
        require(
            !(has_line && is_about_stays),
            "longer_than_seconds and more_than need a zone, not a line",
        )?;
        require(
            self.longer_than_seconds.is_none_or(is_amount),
            "longer_than_seconds must be from 0 up",
        )?;
        require(
            self.faster_than_kmh.map(f64::from).is_none_or(is_amount),
            "faster_than_kmh must be from 0 up",
        )?;
        require(is_amount(self.cooldown_seconds), "cooldown_seconds must be from 0 up")?;
        require(
            self.faster_than_kmh.is_none() || has_ground,
            "faster_than_kmh needs a [[ground]] on its source, which gives the speeds",
        )?;
        require(
            self.direction.is_none() || knows_direction,
            "direction must be \"in\", \"out\" or one of its line's `directions`",
        )?;
        require(
            has_line || !is_outward || !self.has_condition(),
            "direction = \"out\" is raised on leaving a zone, and takes no other condition",
        )?;
        require(
            sides.clone().all(|side| (0.0..=MAX_CLIP_SIDE_SECONDS).contains(&side)),
            "a clip's before_seconds and after_seconds must be from 0 to 300",
        )?;
        require(
            !self.has_evidence() || config.evidence.is_some(),
            "its snapshot or clip needs a folder: put evidence = \"evidence\" at the top of the config",
        )?;
        self.webhook_url().map(drop)
    }
}

impl Config {
    /// Refuses alerts that could never be raised, or not kept.
    pub(super) fn check_alerts(&self) -> Result<()> {
        require(self.alerts.len() <= MAX_ALERTS, "the limit is 1024 alerts")?;
        self.alerts.iter().enumerate().try_for_each(|(index, alert)| {
            alert
                .check(self, &self.alerts[..index])
                .with_context(|| format!("alert `{}`", alert.name))
        })
    }
}
