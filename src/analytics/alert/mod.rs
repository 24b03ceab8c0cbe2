//! Raises alerts from what a source's results say: their events, and the tracks in view.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::base::clock;
use crate::base::report::{Detection, Direction, Event, EventKind, FrameReport, rounded};
use crate::config::{AlertConfig, Config};

/// One source's alerts.
pub struct Alerts {
    /// The last inferred frame's.
    epoch: Option<u32>,
    alerts: Vec<Alert>,
    /// By zone and track. Every zone's are kept, as a reload may put an alert on any.
    stays: BTreeMap<Arc<str>, BTreeMap<u64, Stay>>,
    timezone: TimeZone,
}

/// A track in a zone.
struct Stay {
    since_ms: f64,
    /// Known once an alert has watched it.
    class: Option<u32>,
    /// Its entry, with its speed and attributes kept up to date.
    event: Event,
    is_in_view: bool,
}

struct Alert {
    config: AlertConfig,
    name: Arc<str>,
    direction: Option<Direction>,
    /// In which epoch, and when by the stream and by the clock.
    last_raised: Option<(u32, f64, Option<i64>)>,
    /// The tracks whose present stay has had its turn.
    handled: BTreeSet<u64>,
    /// Since when the zone has held too many, and whether that has been raised.
    crowd: Option<(f64, bool)>,
    has_warned_of_clock: bool,
}

impl Alerts {
    /// `timezone` is that of the alerts' `hours`.
    pub fn new(config: &Config, source: &str, timezone: TimeZone) -> Self {
        let mut alerts = Self { epoch: None, alerts: Vec::new(), stays: BTreeMap::new(), timezone };
        alerts.set_rules(config, source);
        alerts
    }

    /// Changes to the config's alerts. One that keeps its name and its line or zone keeps its
    /// cooldown, and is not raised again for the same stay.
    pub fn set_rules(&mut self, config: &Config, source: &str) {
        let mut old = std::mem::take(&mut self.alerts);
        for alert in config.alerts_on(source) {
            let line = config.lines_on(source).find(|line| line.name == alert.on);
            let direction = alert.direction_among(line.and_then(|line| line.directions.as_ref()));
            let is_same =
                |old: &mut Alert| (&old.config.name, &old.config.on) == (&alert.name, &alert.on);
            let kept = old.extract_if(.., is_same).next().unwrap_or_else(|| Alert::new(alert));
            self.alerts.push(Alert { config: alert.clone(), direction, ..kept });
        }
    }

    /// The settings of the alert `name`.
    pub fn named(&self, name: &str) -> Option<&AlertConfig> {
        self.alerts.iter().map(|alert| &alert.config).find(|alert| alert.name == name)
    }

    /// Adds the frame's alerts to its `events`. Give it every report, in order.
    pub fn update(&mut self, report: &mut FrameReport) {
        let mut raised = Vec::new();
        let follows_gap = report.is_inferred()
            && self.epoch.replace(report.epoch).is_some_and(|last| last != report.epoch);
        for event in &report.events {
            let stay = match event.kind {
                EventKind::Enter => {
                    let (since_ms, event) = (report.pts_ms, event.clone());
                    let stays = self.stays.entry(event.name.clone()).or_default();
                    stays.insert(
                        event.track,
                        Stay { since_ms, class: None, event, is_in_view: true },
                    );
                    continue;
                }
                EventKind::Exit => {
                    self.stays.get_mut(&event.name).and_then(|it| it.remove(&event.track))
                }
                EventKind::Cross => None,
                EventKind::Alert => continue,
            };
            for alert in self.alerts.iter_mut().filter(|alert| *alert.config.on == *event.name) {
                alert.handled.remove(&event.track);
                let seen = detection_of(event.track, report).map(|found| found.class);
                let class = seen.or(stay.as_ref().and_then(|stay| stay.class));
                // A lost camera's zones are emptied, but nobody was seen to leave.
                if !(report.lost || follows_gap)
                    && alert.is_raised_by(class, event)
                    && alert.is_armed(report, &self.timezone)
                {
                    raised.push(alert.raise(event.clone(), report));
                }
            }
        }
        for (zone, stays) in self.stays.iter_mut().filter(|_| report.is_inferred()) {
            let watching = self.alerts.iter_mut().filter(|alert| *alert.config.on == **zone);
            for (index, alert) in watching.enumerate() {
                if index == 0 {
                    stays.values_mut().for_each(|stay| stay.follow(report));
                }
                match alert.config.more_than {
                    _ if alert.direction == Some(Direction::Out) => {}
                    Some(most) => {
                        raised.extend(alert.watch_crowd(most, stays, report, &self.timezone))
                    }
                    None => alert.watch_stays(stays, report, &self.timezone, &mut raised),
                }
            }
        }
        report.events.append(&mut raised);
    }
}

fn detection_of(track: u64, report: &FrameReport) -> Option<&Detection> {
    report.detections.iter().chain(&report.weak).find(|found| found.track == Some(track))
}

impl Stay {
    /// Takes what the frame says of the track.
    fn follow(&mut self, report: &FrameReport) {
        let found = detection_of(self.event.track, report);
        self.is_in_view = found.is_some();
        let Some(found) = found else { return };
        (self.class, self.event.speed_kmh) = (Some(found.class), found.speed_kmh);
        for (at, part) in report.detections.iter().enumerate().rev() {
            if !part.attributes.is_empty() && report.root_of(at).track == found.track {
                self.event.attributes.extend(part.attributes.clone());
            }
        }
    }
}

impl Alert {
    fn new(config: &AlertConfig) -> Self {
        Self {
            config: config.clone(),
            name: config.name.as_str().into(),
            direction: None,
            last_raised: None,
            handled: BTreeSet::new(),
            crowd: None,
            has_warned_of_clock: false,
        }
    }

    /// Whether the object is of its classes and has its attributes and speed.
    fn concerns(&self, class: Option<u32>, event: &Event) -> bool {
        let AlertConfig { classes, attributes, faster_than_kmh, .. } = &self.config;
        let has = |(model, answers): (&String, &Vec<String>)| {
            let given = event.attributes.get(model.as_str());
            given.is_some_and(|given| answers.iter().any(|answer| **answer == *given.label))
        };
        let class = class.unwrap_or(u32::MAX);
        (classes.is_empty() || classes.iter().any(|name| name.matches(class, &event.label)))
            && attributes.iter().all(has)
            && faster_than_kmh.is_none_or(|limit| event.speed_kmh > Some(limit))
    }

    /// For a crossing or an exit.
    fn is_raised_by(&self, class: Option<u32>, event: &Event) -> bool {
        let is_its_way = match event.kind {
            EventKind::Cross => self.direction.is_none_or(|way| event.direction == Some(way)),
            _ => self.direction == Some(Direction::Out),
        };
        is_its_way && self.concerns(class, event)
    }

    /// A stay that meets a condition waits for the cooldown or the hours. A mere entry does not.
    fn watch_stays(
        &mut self,
        stays: &BTreeMap<u64, Stay>,
        report: &FrameReport,
        timezone: &TimeZone,
        raised: &mut Vec<Event>,
    ) {
        for (&track, Stay { since_ms, class, event, is_in_view }) in stays {
            let dwell_ms = report.pts_ms - since_ms;
            let is_due =
                *is_in_view && dwell_ms >= self.least_ms() && !self.handled.contains(&track);
            if !is_due || !self.concerns(*class, event) {
                continue;
            }
            let is_armed = self.is_armed(report, timezone);
            if is_armed {
                let dwell_ms = self.config.longer_than_seconds.map(|_| rounded(dwell_ms, 1));
                raised.push(self.raise(Event { dwell_ms, ..event.clone() }, report));
            }
            if is_armed || !self.config.has_condition() {
                self.handled.insert(track);
            }
        }
    }

    /// Once for each time that the zone holds over `most`, in the name of the last to come.
    fn watch_crowd(
        &mut self,
        most: usize,
        stays: &BTreeMap<u64, Stay>,
        report: &FrameReport,
        timezone: &TimeZone,
    ) -> Option<Event> {
        // Those out of view may be hidden or gone: they keep a crowd, but do not make one.
        let present = stays.values().filter(|stay| self.concerns(stay.class, &stay.event));
        let in_view = Vec::from_iter(present.clone().filter(|stay| stay.is_in_view));
        if present.count() <= most {
            self.crowd = None;
        }
        if in_view.len() <= most {
            return None;
        }
        let (since_ms, is_raised) = *self.crowd.get_or_insert((report.pts_ms, false));
        if is_raised
            || report.pts_ms - since_ms < self.least_ms()
            || !self.is_armed(report, timezone)
        {
            return None;
        }
        self.crowd = Some((since_ms, true));
        let last = in_view.into_iter().max_by(|a, b| a.since_ms.total_cmp(&b.since_ms))?;
        Some(self.raise(last.event.clone(), report))
    }

    fn least_ms(&self) -> f64 {
        self.config.longer_than_seconds.unwrap_or(0.0) * 1e3
    }

    /// Whether its cooldown is over and the frame is within its hours.
    fn is_armed(&mut self, report: &FrameReport, timezone: &TimeZone) -> bool {
        let AlertConfig { hours, cooldown_seconds, name, .. } = &self.config;
        // The stream's time runs straight on over a gap, so only the clock tells how long that was.
        let cooling = |(epoch, pts_ms, then): (u32, f64, Option<i64>)| {
            let now =
                report.time.as_deref().filter(|_| epoch != report.epoch).and_then(clock::read);
            let since =
                now.zip(then).map_or(report.pts_ms - pts_ms, |(now, then)| (now - then) as f64);
            (0.0..cooldown_seconds * 1e3).contains(&since)
        };
        if self.last_raised.is_some_and(cooling) {
            return false;
        }
        if hours.is_empty() {
            return true;
        }
        let Some(time) = report.time.as_ref().and_then(|time| time.parse::<Timestamp>().ok())
        else {
            if !std::mem::replace(&mut self.has_warned_of_clock, true) {
                log::warn!(
                    "{}: alert `{name}` is not raised, as it has `hours` and the recording has no \
                     clock time; give start_time or time_from_name",
                    report.source
                );
            }
            return false;
        };
        let time = timezone.to_datetime(time);
        let now = time.hour() as u32 * 60 + time.minute() as u32;
        hours.iter().any(|&[from, until]| match from < until {
            true => (from..until).contains(&now),
            false => !(until..from).contains(&now),
        })
    }

    fn raise(&mut self, cause: Event, report: &FrameReport) -> Event {
        self.last_raised =
            Some((report.epoch, report.pts_ms, report.time.as_deref().and_then(clock::read)));
        Event { id: None, kind: EventKind::Alert, name: self.name.clone(), ..cause }
    }
}
