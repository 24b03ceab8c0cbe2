//! Keeps to those events and occupants of lines and zones that they mean.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::traits::TrackTraits;
use super::verdict::Wait;
use crate::analytics::plan::AnalysisPlan;
use crate::analytics::scene::Occupants;
use crate::base::report::{Event, EventKind, FrameReport};
use crate::config::Who;

/// A line or zone, and a track.
type Visitor = (Arc<str>, u64);

/// One source's.
#[derive(Default)]
pub struct Sieve {
    /// The lines and zones that do not count everyone.
    rules: BTreeMap<Arc<str>, Who>,
    /// Those that an alert watches. The others are in no hurry.
    watched: BTreeSet<String>,
    held: BTreeMap<Visitor, (Vec<Event>, Wait)>,
    /// Those whose entry was passed on. Their exit is too, whatever is learnt meanwhile.
    entered: BTreeSet<Visitor>,
    /// By rule, the crossings and entries that were left out for want of an answer.
    unknown: BTreeMap<Arc<str>, u64>,
}

impl Sieve {
    /// Events that are held are judged by the new rules.
    pub fn set_rules(&mut self, plan: &AnalysisPlan) {
        let lines = plan.lines.iter().map(|line| (&line.name, line.who()));
        let all = lines.chain(plan.zones.iter().map(|zone| (&zone.name, zone.who())));
        let choosy = all.filter(|(_, who)| !who.is_everyone());
        self.watched = plan.alerts.iter().map(|alert| alert.on.clone()).collect();
        self.rules = choosy.map(|(name, who)| (name[..].into(), who)).collect();
    }

    pub fn is_waiting(&self) -> bool {
        !self.held.is_empty()
    }

    /// Takes out of the report the events that are not sure to count, and puts in the earlier ones
    /// that now are. Give it every report, in order.
    pub fn sift(&mut self, report: &mut FrameReport, inside: &mut Occupants, tracks: &TrackTraits) {
        if self.rules.is_empty() && self.held.is_empty() && self.entered.is_empty() {
            return;
        }
        for event in std::mem::take(&mut report.events) {
            let visitor = (event.name.clone(), event.track);
            let is_exit = event.kind == EventKind::Exit;
            if let Some((events, _)) = self.held.get_mut(&visitor) {
                events.push(event);
            } else if !is_exit && self.rules.contains_key(&event.name) {
                self.held.insert(visitor, (vec![event], Wait::new(report)));
            } else {
                self.entered.remove(&visitor);
                report.events.push(event);
            }
        }
        if report.is_inferred() {
            self.release(report, tracks);
        }
        for (zone, who) in &self.rules {
            let Some(number) = report.inside.get_mut(zone) else { continue };
            let occupants = inside.entry(zone.clone()).or_default();
            occupants.retain(|it| {
                self.entered.contains(&(zone.clone(), it.track))
                    || who.judge(tracks, it.track, false) == Some(true)
            });
            *number = occupants.len() as u64;
        }
    }

    fn release(&mut self, report: &mut FrameReport, tracks: &TrackTraits) {
        let everyone = Who::default();
        self.held.retain(|visitor @ (name, track), (events, wait)| {
            let who = self.rules.get(name).unwrap_or(&everyone);
            let is_inside = events.last().is_some_and(|last| last.kind == EventKind::Enter);
            let is_over = wait.is_over(*track, report);
            match who.judge(tracks, *track, is_over) {
                None => {}
                Some(true)
                    if who.is_about_a_lack() && !is_over && !self.watched.contains(&**name) => {}
                Some(true) => {
                    self.entered.extend(is_inside.then(|| visitor.clone()));
                    report.events.append(events);
                }
                // While a stay lasts, the answers may yet change.
                Some(false) => {
                    let past = events.drain(..events.len() - usize::from(is_inside));
                    let count = past.filter(|event| event.kind != EventKind::Exit).count() as u64;
                    if count > 0 && who.verdict(tracks.get(*track), None).is_none() {
                        *self.unknown.entry(name.clone()).or_default() += count;
                    }
                }
            }
            !events.is_empty()
        });
    }

    /// For the end of a run.
    pub fn warn_of_unknown(&self, source: &str) {
        for (name, count) in &self.unknown {
            log::warn!(
                "{source}: `{name}` left out {count} of whom the models could not tell; \
                 or_unknown = true counts them"
            );
        }
    }
}
