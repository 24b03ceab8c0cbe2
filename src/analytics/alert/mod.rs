//! Raises alerts from what a source's results say: their events, and the tracks in view.

#[cfg(test)]
mod tests;
mod watch;

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::tz::TimeZone;

use self::watch::{Alert, Moment, Stay};
use super::plan::AnalysisPlan;
use super::scene::Occupants;
use super::who::{TrackTraits, Wait};
use crate::base::report::{Event, EventKind, FrameReport};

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
                who: alert.who(),
                direction: alert.direction_among(names),
                ..kept.unwrap_or_default()
            });
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.alerts.values().flatten().any(|alert| !alert.waiting.is_empty())
    }

    /// Adds the frame's alerts to its `events`. Give it every report, in order.
    pub fn update(&mut self, report: &mut FrameReport, inside: &Occupants, traits: &TrackTraits) {
        let raised = self.raise(report, inside, traits);
        report.events.extend(raised);
    }

    fn raise(
        &mut self,
        report: &FrameReport,
        inside: &Occupants,
        traits: &TrackTraits,
    ) -> Vec<Event> {
        let Self { epoch, alerts, stays, timezone } = self;
        let follows_gap = report.is_inferred()
            && epoch.replace(report.epoch).is_some_and(|last| last != report.epoch);
        let now = &Moment { report, in_view: OnceCell::new(), traits, timezone };
        let mut raised = Vec::new();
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
                if let Some(stay) = stay.as_mut().filter(|_| alert.is_about_stays()) {
                    // One that entered in this frame too has not had its turn.
                    if stay.since_ms == report.pts_ms {
                        stay.follow(now);
                        raised.extend(alert.watch_stay(stay, now));
                    }
                    alert.end_stay(stay, event.dwell_ms.unwrap_or(0.0), now);
                }
                alert.handled.remove(&event.track);
                let seen = now.view_of(event.track).map(|found| found.class);
                let class = seen.or(stay.as_ref().and_then(|stay| stay.class));
                // A lost camera's zones are emptied, but nobody was seen to leave.
                if !(report.lost || follows_gap) && alert.is_raised_by(class, event) {
                    raised.extend(alert.consider(event.clone(), Wait::new(report), now));
                }
            }
        }
        for (zone, alerts) in alerts.iter_mut().filter(|_| report.is_inferred()) {
            let mut nobody = BTreeMap::new();
            let stays = stays.get_mut(zone).unwrap_or(&mut nobody);
            stays.values_mut().for_each(|stay| stay.follow(now));
            for alert in alerts {
                for (event, wait) in std::mem::take(&mut alert.waiting) {
                    raised.extend(alert.consider(event, wait, now));
                }
                if alert.is_about_stays() {
                    raised.extend(stays.values().filter_map(|it| alert.watch_stay(it, now)));
                } else if alert.config.more_than.is_some() {
                    let occupants = inside.get(zone).map_or(&[][..], |all| all);
                    raised.extend(alert.watch_crowd(zone, occupants, stays, now));
                }
            }
        }
        raised
    }
}
