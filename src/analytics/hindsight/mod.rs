//! Applies lines and zones to stored objects, whose whole paths are known.

mod doubts;
mod ends;
mod ignore;
mod join;
mod outcome;
mod rules;
mod steady;
#[cfg(test)]
mod tests;
mod walk;

use std::ops::Range;

pub use doubts::Doubts;
pub use outcome::{Meeting, Outcome};
pub use rules::{Rules, SourceRules};
pub use walk::Deed;

use super::ground::Ground;
use super::object::Object;
use super::speed;
use crate::base::coverage::Spans;
use crate::base::followed::Certainty;
use crate::config::{ClassName, Who};
use ends::Flow;
use walk::Reach;

/// An object with its fragments joined, and its path made steady and extended at both ends.
#[derive(Debug)]
pub struct Journey {
    pub object: Object,
    /// From its first detection to just after its last.
    pub seen: Range<i64>,
    /// It was still in view when the watching ended, or is so now.
    pub is_unfinished: bool,
}

impl Journey {
    /// The time in which it makes a difference to it whether the source was watched.
    pub fn reach(&self) -> Range<i64> {
        let margin = i64::from(self.object.step_ms).max(join::GAP_MS) + 1;
        self.seen.start - margin..self.seen.end + margin
    }
}

/// One source's rules, ready to be applied.
#[derive(Debug)]
pub struct Hindsight {
    pub rules: SourceRules,
    /// When the source's objects were kept.
    pub watched: Spans,
    ground: Option<Ground>,
    /// Whom each rule counts.
    whos: Vec<Who>,
}

impl Hindsight {
    pub fn new(mut rules: SourceRules, watched: Spans) -> Self {
        rules.normalise();
        let ground = rules.ground.as_ref().and_then(|ground| Ground::new(ground).ok());
        Self { whos: rules.whos().collect(), rules, watched, ground }
    }

    /// `objects` are in the order of their first times, and so are the journeys.
    pub fn journeys(&self, mut objects: Vec<Object>) -> impl Iterator<Item = Journey> + use<'_> {
        for object in &mut objects {
            object.label = self.rules.merge.label_of(object.class, &object.label).clone();
        }
        if !self.rules.ignores.is_empty() {
            let parts = objects.into_iter().flat_map(|object| {
                let areas = self.rules.ignores.iter().filter(|it| is_among(&it.classes, &object));
                let areas = Vec::from_iter(areas);
                ignore::outside(object, &areas)
            });
            objects = parts.collect();
            objects.sort_by_key(Object::first_ms);
        }
        steady::steady(&mut objects);
        let flow = Flow::learn(&objects);
        join::join(objects, &flow, &self.watched).into_iter().map(move |mut object| {
            let (seen, step) = (object.first_ms()..object.last_ms() + 1, i64::from(object.step_ms));
            let goes_on = [seen.start - step, seen.end + step].map(|it| self.watched.contains(it));
            let goes_on = [goes_on[0], goes_on[1] && !object.is_open];
            ends::extend(&mut object, &flow, goes_on);
            Journey { object, seen, is_unfinished: !goes_on[1] }
        })
    }

    /// Its crossings have their speeds only if it `needs_speeds`, which take long.
    pub fn outcome(&self, journey: &Journey, needs_speeds: bool) -> Outcome {
        let (Journey { object, seen, is_unfinished }, mut meetings) =
            (journey, self.meetings(journey));
        for meeting in
            meetings.iter_mut().filter(|it| needs_speeds && matches!(it.deed, Deed::Cross(_)))
        {
            meeting.speed_kmh = self.speed_kmh(journey, meeting.from_ms);
        }
        let (traits, mut unknown, mut held) = (&object.traits, Vec::new(), Vec::new());
        if !self.whos.iter().all(Who::is_everyone) {
            unknown = self.meetings_where(journey, |who| who.leaves_out_unknown(traits));
            held.extend(traits.holds.keys().cloned());
        }
        Outcome {
            seen: seen.clone(),
            is_unfinished: *is_unfinished,
            class: object.class,
            label: object.label.clone(),
            attributes: traits.attributes.clone(),
            meetings,
            unknown,
            held,
        }
    }

    /// All that the object did at lines and zones, in order of time.
    fn meetings(&self, journey: &Journey) -> Vec<Meeting> {
        self.meetings_where(journey, |who| who.admits(&journey.object.traits))
    }

    fn meetings_where(&self, journey: &Journey, applies: impl Fn(&Who) -> bool) -> Vec<Meeting> {
        let Journey { object, seen, .. } = journey;
        let mut all = Vec::new();
        if object.certainty < Certainty::MayCross {
            return all;
        }
        let (SourceRules { lines, zones, .. }, reach) = (&self.rules, Reach::of(object));
        for (rule, line) in lines.iter().enumerate() {
            if reach.nears(&[line.from, line.to], line.anchor)
                && is_among(&line.classes, object)
                && applies(&self.whos[rule])
            {
                walk::crossings(object, [line.from, line.to], line.anchor, |direction, ms| {
                    all.push(Meeting {
                        rule,
                        deed: Deed::Cross(direction),
                        from_ms: ms,
                        to_ms: ms,
                        speed_kmh: None,
                    });
                });
            }
        }
        for (rule, zone) in (lines.len()..).zip(zones) {
            if reach.nears(&zone.points, zone.anchor)
                && is_among(&zone.classes, object)
                && applies(&self.whos[rule])
            {
                walk::visits(object, &zone.points, zone.anchor, |deed, from_ms, to_ms| {
                    all.push(Meeting { rule, deed, from_ms, to_ms, speed_kmh: None });
                });
            }
        }
        all.sort_by_key(|it| (it.from_ms, it.to_ms));
        for Meeting { from_ms, to_ms, .. } in &mut all {
            [*from_ms, *to_ms] = [*from_ms, *to_ms].map(|ms| ms.clamp(seen.start, seen.end - 1));
        }
        all
    }

    /// The object's speed over the ground at that time, if there is a ground and it is sure enough.
    fn speed_kmh(&self, journey: &Journey, time_ms: i64) -> Option<f32> {
        speed::speed_around(self.ground.as_ref()?, &journey.object, time_ms)
    }
}

fn is_among(classes: &[ClassName], object: &Object) -> bool {
    classes.is_empty() || classes.iter().any(|name| name.matches(object.class, &object.label))
}
