//! One alert: whom it means, and when it is due.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::tz::TimeZone;

use crate::analytics::scene::Occupant;
use crate::analytics::who::{LONGEST_WAIT_MS, TrackTraits, Wait};
use crate::base::clock;
use crate::base::report::{Detection, Direction, Event, EventKind, FrameReport, rounded};
use crate::config::{AlertConfig, Who};

/// A crowd that has thinned for less than this, in milliseconds, is the same crowd if nobody has
/// been seen to leave.
const LULL_MS: f64 = 2000.0;

/// A track in a zone.
pub struct Stay {
    pub since_ms: f64,
    /// Known once an alert has watched it.
    pub class: Option<u32>,
    /// Its entry, with its speed kept up to date.
    event: Event,
    is_in_view: bool,
}

/// More in a zone than an alert allows.
#[derive(Clone, Copy)]
pub struct Crowd {
    since_ms: f64,
    last_ms: f64,
    is_raised: bool,
}

/// A frame, and what is needed to judge it.
pub struct Moment<'a> {
    pub report: &'a FrameReport,
    /// By track.
    pub in_view: OnceCell<HashMap<u64, &'a Detection>>,
    pub traits: &'a TrackTraits,
    pub timezone: &'a TimeZone,
}

impl Moment<'_> {
    pub fn view_of(&self, track: u64) -> Option<&Detection> {
        let all = || self.report.tracked().map(|(_, track, found)| (track, found)).collect();
        self.in_view.get_or_init(all).get(&track).copied()
    }
}

#[derive(Default)]
pub struct Alert {
    pub config: AlertConfig,
    pub who: Who,
    pub direction: Option<Direction>,
    /// The events that raise it if the models' answers, which are not yet sure, turn out so.
    pub waiting: Vec<(Event, Wait)>,
    /// In which epoch, and when by the stream and by the clock.
    pub last_raised: Option<(u32, f64, Option<i64>)>,
    /// The tracks whose present stay has had its turn.
    pub handled: BTreeSet<u64>,
    pub crowd: Option<Crowd>,
}

impl Stay {
    pub fn new(event: Event, class: Option<u32>, report: &FrameReport) -> Self {
        Self { since_ms: report.pts_ms, class, event, is_in_view: true }
    }

    /// Takes what the frame says of the track.
    pub fn follow(&mut self, now: &Moment) {
        let view = now.view_of(self.event.track);
        self.is_in_view = view.is_some();
        if let Some(found) = view {
            (self.class, self.event.speed_kmh) = (Some(found.class), found.speed_kmh);
        }
    }
}

impl Alert {
    /// Whether the object is of its classes and has its speed.
    fn concerns(&self, class: Option<u32>, event: &Event) -> bool {
        let AlertConfig { classes, faster_than_kmh, .. } = &self.config;
        let class = class.unwrap_or(u32::MAX);
        (classes.is_empty() || classes.iter().any(|name| name.matches(class, &event.label)))
            && faster_than_kmh.is_none_or(|limit| event.speed_kmh > Some(limit))
    }

    /// Whether it is about the one who stays; `None` while the models' answers are not sure.
    fn means(&self, stay: &Stay, now: &Moment) -> Option<bool> {
        let is_final = now.report.pts_ms - stay.since_ms >= LONGEST_WAIT_MS;
        match self.concerns(stay.class, &stay.event) {
            true => self.who.judge(now.traits, stay.event.track, is_final),
            false => Some(false),
        }
    }

    /// Raises it for something that has happened, passes that over, or keeps it for a later frame.
    pub fn consider(&mut self, cause: Event, mut wait: Wait, now: &Moment) -> Option<Event> {
        let is_final = wait.is_over(cause.track, now.report);
        let Some(is_meant) = self.who.judge(now.traits, cause.track, is_final) else {
            self.waiting.push((cause, wait));
            return None;
        };
        (is_meant && self.is_armed(now)).then(|| self.raise(cause, now.report))
    }

    /// For a crossing or an exit.
    pub fn is_raised_by(&self, class: Option<u32>, event: &Event) -> bool {
        let is_its_way = match event.kind {
            EventKind::Cross => self.direction.is_none_or(|way| event.direction == Some(way)),
            _ => self.direction == Some(Direction::Out),
        };
        is_its_way && self.concerns(class, event)
    }

    /// Whether, on a zone, it watches each stay by itself.
    pub fn is_about_stays(&self) -> bool {
        self.direction != Some(Direction::Out) && self.config.more_than.is_none()
    }

    /// A stay that meets a condition waits for the cooldown or the hours. A mere entry does not.
    pub fn watch_stay(&mut self, stay: &Stay, now: &Moment) -> Option<Event> {
        let dwell_ms = now.report.pts_ms - stay.since_ms;
        let cause = self.due(stay, dwell_ms).filter(|_| stay.is_in_view)?;
        self.means(stay, now).filter(|&is_meant| is_meant)?;
        let is_armed = self.is_armed(now);
        if is_armed || !self.config.has_condition() {
            self.handled.insert(cause.track);
        }
        is_armed.then(|| self.raise(cause, now.report))
    }

    /// A stay may be over before the answers are sure.
    pub fn end_stay(&mut self, stay: &Stay, dwell_ms: f64, now: &Moment) {
        let is_unsure = self.concerns(stay.class, &stay.event)
            && self.who.judge(now.traits, stay.event.track, false).is_none();
        let cause = self.due(stay, dwell_ms).filter(|_| is_unsure);
        self.waiting.extend(cause.map(|cause| (cause, Wait::new(now.report))));
    }

    /// The event of a stay that is long enough, and has not had its turn.
    fn due(&self, Stay { event, .. }: &Stay, dwell_ms: f64) -> Option<Event> {
        let is_due = dwell_ms >= self.least_ms() && !self.handled.contains(&event.track);
        let dwell_ms = self.config.longer_than_seconds.map(|_| rounded(dwell_ms, 1));
        is_due.then(|| Event { dwell_ms, ..event.clone() })
    }

    /// Once for each time that the zone's `inside` is over `more_than`, in the name of the last to come.
    pub fn watch_crowd(
        &mut self,
        zone: &Arc<str>,
        occupants: &[Occupant],
        stays: &BTreeMap<u64, Stay>,
        now @ &Moment { report, .. }: &Moment,
    ) -> Option<Event> {
        let (most, now_ms) = (self.config.more_than?, report.pts_ms);
        // An entry waits until it is sure, and `inside` does not.
        let newcomers = occupants.iter().filter(|it| !stays.contains_key(&it.track));
        let newcomers = Vec::from_iter(newcomers.map(|Occupant { track, class, label }| {
            let entry = Event::new(EventKind::Enter, zone.clone(), *track, label.clone());
            let mut stay = Stay::new(entry, Some(*class), report);
            stay.follow(now);
            stay
        }));
        let concerns = |stay: &&Stay| self.means(stay, now) == Some(true);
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
        let is_due =
            !crowd.is_raised && now_ms - crowd.since_ms >= self.least_ms() && self.is_armed(now);
        self.crowd = Some(Crowd { is_raised: crowd.is_raised || is_due, ..crowd });
        let last = inside.into_iter().max_by(|a, b| a.since_ms.total_cmp(&b.since_ms))?;
        is_due.then(|| self.raise(last.event.clone(), report))
    }

    fn least_ms(&self) -> f64 {
        self.config.longer_than_seconds.unwrap_or(0.0) * 1e3
    }

    /// Whether its cooldown is over and the frame is within its hours.
    fn is_armed(&self, &Moment { report, timezone, .. }: &Moment) -> bool {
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
