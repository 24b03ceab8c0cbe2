//! Takes saved reports through what a run does after its models.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::analytics::reid::Identifier;
use crate::analytics::{Alerts, EventAttributes, Filter, FoundCounter, Scene};
use crate::base::error::{Error, Result};
use crate::base::report::{Event, FrameReport};
use crate::config::Config;
use crate::sink::{Delivery, Message, SourceInfo};

/// `has_vectors` if the reports have those of `reid`.
pub fn play(
    frames: impl Iterator<Item = Result<FrameReport>>,
    config: &Config,
    sources: &[Arc<SourceInfo>],
    has_vectors: bool,
    mut send: impl FnMut(Message) -> Result<()>,
) -> Result<()> {
    let mut players = BTreeMap::new();
    for source in sources {
        players.insert(source.name(), Player::new(source, config, has_vectors));
        send(Message::Opened(source.clone()))?;
    }
    for report in frames {
        let report = report?;
        let Some(player) = players.get_mut(&*report.source) else {
            return Err(Error::failure("the file changed while it was being replayed"));
        };
        player.take(report).map_or(Ok(()), |result| send(Message::Result(Arc::new(result))))?;
    }
    for Player { source, scene, found, .. } in players.into_values() {
        scene.warn_of_left_out();
        source.stats.status().found = found.found;
    }
    Ok(())
}

struct Player<'a> {
    source: &'a SourceInfo,
    filter: Filter,
    scene: Scene,
    event_attributes: EventAttributes,
    alerts: Alerts,
    identifier: Option<Identifier>,
    found: FoundCounter,
}

impl<'a> Player<'a> {
    fn new(source: &'a SourceInfo, config: &Config, has_vectors: bool) -> Self {
        Self {
            source,
            filter: Filter::new(config, source.name(), &source.settings),
            scene: Scene::new(config, source.name()),
            event_attributes: EventAttributes::default(),
            alerts: Alerts::new(config, source.name(), source.timezone()),
            identifier: has_vectors.then(|| Identifier::new(config)),
            found: FoundCounter::new(true, false),
        }
    }

    fn take(&mut self, mut report: FrameReport) -> Option<Delivery> {
        let (start, saved) = (Instant::now(), std::mem::take(&mut report.events));
        self.filter.apply(&mut report);
        self.scene.update(&mut report);
        self.event_attributes.update(&mut report);
        self.alerts.update(&mut report);
        self.identifier.iter_mut().for_each(|identifier| identifier.identify(&mut report));
        let (stats, counts) = (&self.source.stats, self.scene.counts().clone());
        stats.status().counts = counts.clone();
        if report.is_lead_in() {
            return None;
        }
        let key = |event: &Event| (event.kind, event.name.clone(), event.track);
        let mut saved: HashMap<_, _> = saved.into_iter().map(|old| (key(&old), old)).collect();
        for event in &mut report.events {
            let is_same = |old: &Event| {
                Event { id: None, snapshot: None, clip: None, ..old.clone() } == *event
            };
            if let Some(old) = saved.remove(&key(event)).filter(is_same) {
                *event = old;
            }
        }
        if !report.lost {
            stats.decoded.fetch_add(1, Relaxed);
            stats.reconnects.fetch_max(report.epoch.into(), Relaxed);
            if report.is_inferred() {
                self.found.add(&report);
                stats.count_result(start.elapsed());
            } else {
                stats.skipped.fetch_add(1, Relaxed);
            }
        }
        Some(Delivery { source: self.source.id, report, counts, frame: None })
    }
}
