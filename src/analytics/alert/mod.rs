//! Raises alerts from what a source's results say: their events, and the tracks in view.

#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::plan::AnalysisPlan;
use super::scene::{Occupant, Occupants};
use crate::base::clock;
use crate::base::report::{
    Attribute, Attributes, Detection, Direction, Event, EventKind, FrameReport, rounded,
};
use crate::config::AlertConfig;

/// A crowd that has thinned for less than this, in milliseconds, is the same crowd if nobody has
/// been seen to leave.
const LULL_MS: f64 = 2000.0;

/// One source's alerts.
pub struct Alerts {
    /// The last inferred frame's.
    epoch: Option<u32>,
    /// By the name of their line or zone.
    alerts: BTreeMap<Arc<str>, Vec<Alert>>,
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

/// More in a zone than an alert allows.
#[derive(Clone, Copy)]
struct Crowd {
    since_ms: f64,
    last_ms: f64,
    is_raised: bool,
}

/// What a frame shows of one track.
struct TrackView<'a> {
    found: &'a Detection,
    /// Its own attributes, and those of the objects found in it.
    attributes: Vec<&'a Attributes>,
}

type TrackViews<'a> = HashMap<u64, TrackView<'a>>;

#[derive(Default)]
struct Alert {
    config: AlertConfig,
    direction: Option<Direction>,
    /// In which epoch, and when by the stream and by the clock.
    last_raised: Option<(u32, f64, Option<i64>)>,
    /// The tracks whose present stay has had its turn.
    handled: BTreeSet<u64>,
    crowd: Option<Crowd>,
}

impl Alerts {
    pub fn new(plan: &AnalysisPlan) -> Self {
        let (epoch, alerts, stays) = Default::default();
        let mut alerts = Self { epoch, alerts, stays, timezone: plan.timezone.clone() };
        alerts.set_rules(plan);
        alerts
    }

    /// Changes to the plan's alerts. One that keeps its name and its line or zone keeps its
    /// cooldown, and is not raised again for the same stay.
    pub fn set_rules(&mut self, plan: &AnalysisPlan) {
        let old = std::mem::take(&mut self.alerts).into_values().flatten();
        let mut old: HashMap<_, _> = old.map(|alert| (alert.config.name.clone(), alert)).collect();
        let lines: HashMap<_, _> = plan.lines.iter().map(|it| (&it.name, it)).collect();
        for alert in &plan.alerts {
            let names = lines.get(&alert.on).and_then(|line| line.directions.as_ref());
            let kept = old.remove(&*alert.name).filter(|old| old.config.on == alert.on);
            self.alerts.entry(alert.on[..].into()).or_default().push(Alert {
                config: alert.clone(),
                direction: alert.direction_among(names),
                ..kept.unwrap_or_default()
            });
        }
    }

    /// Adds the frame's alerts to its `events`. Give it every report, in order.
    pub fn update(&mut self, report: &mut FrameReport, occupants: &Occupants) {
        let raised = self.raise(report, occupants);
        report.events.extend(raised);
    }

    fn raise(&mut self, report: &FrameReport, occupants: &Occupants) -> Vec<Event> {
        let Self { epoch, alerts, stays, timezone } = self;
        let follows_gap = report.is_inferred()
            && epoch.replace(report.epoch).is_some_and(|last| last != report.epoch);
        let (mut raised, views) = (Vec::new(), LazyCell::new(|| views_of(report)));
        for event in &report.events {
            let mut stay = match event.kind {
                EventKind::Enter => {
                    let stay = Stay::new(event.clone(), None, report);
                    stays.entry(event.name.clone()).or_default().insert(event.track, stay);
                    continue;
                }
                EventKind::Exit => {
                    stays.get_mut(&event.name).and_then(|it| it.remove(&event.track))
                }
                EventKind::Cross => None,
                _ => continue,
            };
            for alert in alerts.get_mut(&event.name).into_iter().flatten() {
                // One that entered in this frame too has not had its turn.
                if let Some(stay) = stay.as_mut().filter(|stay| stay.since_ms == report.pts_ms)
                    && alert.is_about_stays()
                {
                    stay.follow(&views);
                    raised.extend(alert.watch_stay(stay, report, timezone));
                }
                alert.handled.remove(&event.track);
                let seen = views.get(&event.track).map(|view| view.found.class);
                let class = seen.or(stay.as_ref().and_then(|stay| stay.class));
                // A lost camera's zones are emptied, but nobody was seen to leave.
                if !(report.lost || follows_gap)
                    && alert.is_raised_by(class, event)
                    && alert.is_armed(report, timezone)
                {
                    raised.push(alert.raise(event.clone(), report));
                }
            }
        }
        for (zone, alerts) in alerts.iter_mut().filter(|_| report.is_inferred()) {
            let mut nobody = BTreeMap::new();
            let stays = stays.get_mut(zone).unwrap_or(&mut nobody);
            stays.values_mut().for_each(|stay| stay.follow(&views));
            for alert in alerts {
                if alert.is_about_stays() {
                    let stays = stays.values();
                    raised.extend(stays.filter_map(|it| alert.watch_stay(it, report, timezone)));
                } else if alert.config.more_than.is_some() {
                    let occupants = occupants.get(zone).map_or(&[][..], |all| all);
                    raised.extend(
                        alert.watch_crowd(zone, occupants, stays, &views, report, timezone),
                    );
                }
            }
        }
        raised
    }
}

fn views_of(report: &FrameReport) -> TrackViews<'_> {
    let view = |(_, track, found)| (track, TrackView { found, attributes: Vec::new() });
    let mut views: TrackViews = report.tracked().map(view).collect();
    // Backwards, so that of two plates in one car the surer has the last word.
    for (at, part) in report.detections.iter().enumerate().rev() {
        let track = report.root_of(at).track.filter(|_| !part.attributes.is_empty());
        if let Some(view) = track.and_then(|track| views.get_mut(&track)) {
            view.attributes.push(&part.attributes);
        }
    }
    views
}

impl Stay {
    fn new(event: Event, class: Option<u32>, report: &FrameReport) -> Self {
        Self { since_ms: report.pts_ms, class, event, is_in_view: true }
    }

    /// Takes what the frame says of the track.
    fn follow(&mut self, views: &TrackViews) {
        let view = views.get(&self.event.track);
        self.is_in_view = view.is_some();
        let Some(TrackView { found, attributes }) = view else { return };
        (self.class, self.event.speed_kmh) = (Some(found.class), found.speed_kmh);
        attributes.iter().for_each(|new| Attribute::update(&mut self.event.attributes, new));
    }
}

impl Alert {
    /// Whether the object is of its classes and has its attributes and speed.
    fn concerns(&self, class: Option<u32>, event: &Event) -> bool {
        let AlertConfig { classes, attributes, faster_than_kmh, .. } = &self.config;
        let has = |(name, answers): (&String, &Vec<String>)| {
            let mut given = event.attributes.iter().filter(|it| Attribute::is_part_of(it.0, name));
            given.any(|(_, given)| answers.iter().any(|answer| **answer == *given.label))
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

    /// Whether, on a zone, it watches each stay by itself.
    fn is_about_stays(&self) -> bool {
        self.direction != Some(Direction::Out) && self.config.more_than.is_none()
    }

    /// A stay that meets a condition waits for the cooldown or the hours. A mere entry does not.
    fn watch_stay(
        &mut self,
        Stay { since_ms, class, event, is_in_view }: &Stay,
        report: &FrameReport,
        timezone: &TimeZone,
    ) -> Option<Event> {
        let dwell_ms = report.pts_ms - since_ms;
        let is_due =
            *is_in_view && dwell_ms >= self.least_ms() && !self.handled.contains(&event.track);
        if !is_due || !self.concerns(*class, event) {
            return None;
        }
        let is_armed = self.is_armed(report, timezone);
        if is_armed || !self.config.has_condition() {
            self.handled.insert(event.track);
        }
        let dwell_ms = self.config.longer_than_seconds.map(|_| rounded(dwell_ms, 1));
        is_armed.then(|| self.raise(Event { dwell_ms, ..event.clone() }, report))
    }

    /// Once for each time that the zone's `inside` is over `more_than`, in the name of the last to come.
    fn watch_crowd(
        &mut self,
        zone: &Arc<str>,
        occupants: &[Occupant],
        stays: &BTreeMap<u64, Stay>,
        views: &TrackViews,
        report: &FrameReport,
        timezone: &TimeZone,
    ) -> Option<Event> {
        let (most, now_ms) = (self.config.more_than?, report.pts_ms);
        // An entry waits until it is sure, and `inside` does not.
        let newcomers = occupants.iter().filter(|it| !stays.contains_key(&it.track));
        let newcomers = Vec::from_iter(newcomers.map(|Occupant { track, class, label }| {
            let entry = Event::new(EventKind::Enter, zone.clone(), *track, label.clone());
            let mut stay = Stay::new(entry, Some(*class), report);
            stay.follow(views);
            stay
        }));
        let concerns = |stay: &&Stay| self.concerns(stay.class, &stay.event);
        let inside = occupants.iter().filter_map(|it| stays.get(&it.track)).chain(&newcomers);
        let inside = Vec::from_iter(inside.filter(concerns));
        if inside.len() <= most {
            let is_exit = |event: &Event| event.kind == EventKind::Exit && event.name == *zone;
            let has_left = || {
                stays.values().filter(concerns).count() <= most && report.events.iter().any(is_exit)
            };
            self.crowd = self.crowd.filter(|it| now_ms - it.last_ms < LULL_MS && !has_left());
            return None;
        }
        let new = Crowd { since_ms: now_ms, last_ms: now_ms, is_raised: false };
        let crowd = Crowd { last_ms: now_ms, ..self.crowd.unwrap_or(new) };
        let is_due = !crowd.is_raised
            && now_ms - crowd.since_ms >= self.least_ms()
            && self.is_armed(report, timezone);
        self.crowd = Some(Crowd { is_raised: crowd.is_raised || is_due, ..crowd });
        let last = inside.into_iter().max_by(|a, b| a.since_ms.total_cmp(&b.since_ms))?;
        is_due.then(|| self.raise(last.event.clone(), report))
    }

    fn least_ms(&self) -> f64 {
        self.config.longer_than_seconds.unwrap_or(0.0) * 1e3
    }

    /// Whether its cooldown is over and the frame is within its hours.
    fn is_armed(&self, report: &FrameReport, timezone: &TimeZone) -> bool {
        let AlertConfig { hours, cooldown_seconds, .. } = &self.config;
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
        let Some(time) = report.time.as_deref().and_then(clock::read) else { return false };
        let time = timezone.to_datetime(clock::timestamp(time));
        let now = time.hour() as u32 * 60 + time.minute() as u32;
        hours.iter().any(|&[from, until]| match from < until {
            true => (from..until).contains(&now),
            false => !(until..from).contains(&now),
        })
    }

    fn raise(&mut self, cause: Event, report: &FrameReport) -> Event {
        self.last_raised =
            Some((report.epoch, report.pts_ms, report.time.as_deref().and_then(clock::read)));
        Event { id: None, kind: EventKind::Alert, name: self.config.name[..].into(), ..cause }
    }
}
