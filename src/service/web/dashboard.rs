//! What the server knows of the run: its sources, rules and store, and the last events.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::clips::Clips;
use super::metrics;
use super::preview::{Preview, RateLimiter};
use super::recent::Recent;
use super::reply::Refusal;
use super::source_view::SourceView;
use crate::analytics::Rules;
use crate::base::clock;
use crate::base::error::{Context, Result};
use crate::base::sync::lock;
use crate::search::Searcher;
use crate::service::health::{self, Activity};
use crate::service::message::EventMessage;
use crate::service::mqtt::{Outbox, QueueStats};
use crate::sink::{Delivery, OutputRules, SourceId, SourceInfo};
use crate::store::file;
use crate::telemetry::{OutputHealth, SourceState};

/// What stays as it is for the whole run.
#[derive(Default)]
pub struct PagePlan {
    /// False if only a store is served.
    pub is_run: bool,
    pub backend: &'static str,
    pub has_control: bool,
    /// For a store alone: its last run had `blur`.
    pub had_blur: bool,
    pub store: Option<PathBuf>,
    pub evidence: Option<PathBuf>,
    pub outputs: OutputHealth,
    pub outbox: Option<Arc<Outbox>>,
}

pub struct Dashboard {
    /// Random, so that a page can tell that the program was restarted.
    run: u32,
    pub plan: PagePlan,
    rules: Mutex<Arc<OutputRules>>,
    sources: Mutex<BTreeMap<SourceId, Arc<SourceView>>>,
    rules_for_paths: Mutex<Rules>,
    pub recent: Recent,
    pub clips: Clips,
    pub searcher: Searcher,
    limiter: Arc<RateLimiter>,
}

impl Dashboard {
    pub fn new(plan: PagePlan, rules: OutputRules, for_paths: Rules) -> Self {
        Self {
            run: fastrand::u32(..),
            rules: Mutex::new(rules.into()),
            sources: Mutex::default(),
            rules_for_paths: for_paths.into(),
            clips: Clips::default(),
            searcher: Searcher::default(),
            recent: Recent::open(plan.store.as_deref(), plan.evidence.as_deref()),
            limiter: Arc::new(RateLimiter::new()),
            plan,
        }
    }

    pub fn rules(&self) -> Arc<OutputRules> {
        lock(&self.rules).clone()
    }

    pub fn has_blur(&self) -> bool {
        self.plan.had_blur || !self.rules().blur.is_empty()
    }

    pub fn rules_for_paths(&self) -> Rules {
        lock(&self.rules_for_paths).clone()
    }

    /// The zone that a request has `asked` for, or else the config's.
    pub fn zone_name(&self, asked: Option<String>) -> Option<String> {
        asked.or_else(|| self.rules().timezone.clone())
    }

    pub fn store(&self) -> Result<&Path, Refusal> {
        self.plan.store.as_deref().ok_or_else(no_store)
    }

    pub fn ask_store<T>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Refusal> {
        let path = self.store()?;
        Ok(query(&file::snapshot(path)?.ok_or_else(no_store)?).context(path.display())?)
    }

    pub fn set_rules(&self, rules: OutputRules, for_paths: Rules) {
        *lock(&self.rules_for_paths) = for_paths;
        self.sources().iter().for_each(|source| source.preview.set_rules(&rules));
        *lock(&self.rules) = rules.into();
    }

    /// It takes the place of an earlier source with its name.
    pub fn add_source(&self, info: &SourceInfo) -> Result<()> {
        if lock(&self.sources).contains_key(&info.id) {
            return Ok(());
        }
        let source = SourceView::new(info, &self.rules(), self.limiter.clone())?;
        let mut sources = lock(&self.sources);
        sources.retain(|_, earlier| earlier.health.stats.name != info.stats.name);
        sources.insert(info.id, Arc::new(source));
        Ok(())
    }

    pub fn remove_source(&self, id: SourceId) {
        lock(&self.sources).remove(&id);
    }

    /// A copy of the list, so that a request never holds up [`Self::record`].
    fn sources(&self) -> Vec<Arc<SourceView>> {
        lock(&self.sources).values().cloned().collect()
    }

    pub fn has_cameras(&self) -> bool {
        lock(&self.sources).values().any(|source| source.is_live)
    }

    pub fn record(&self, delivery: &Arc<Delivery>) {
        let Some(source) = lock(&self.sources).get(&delivery.source).cloned() else { return };
        source.record(delivery);
        for message in EventMessage::all_in(delivery, source.is_live) {
            self.recent.record(message, &self.rules());
        }
    }

    pub fn sample_rates(&self) {
        self.sources().iter().for_each(|source| source.sample_rate());
    }

    pub fn preview(&self, name: &str) -> Option<Arc<Preview>> {
        let sources = lock(&self.sources);
        let source = sources.values().find(|source| &*source.health.stats.name == name)?;
        Some(source.preview.clone())
    }

    /// Everything on the page but the pictures.
    pub fn state(&self) -> Value {
        let (rules, sources) = (self.rules(), self.sources());
        let mut events = self.recent.events.shown();
        events.retain(|it| sources.iter().any(|source| it["source"] == *source.health.stats.name));
        let zone = clock::zone(rules.timezone.as_deref()).unwrap_or(jiff::tz::TimeZone::UTC);
        let offset =
            jiff::Timestamp::now().to_zoned_datetime(zone.clone()).strftime("%:z").to_string();
        let alerts = rules
            .alerts
            .iter()
            .map(|it| json!({"name": it.name, "source": it.source, "on": it.on}));
        json!({
            "is_run": self.plan.is_run,
            "now": clock::now(),
            "timezone": {"name": zone.iana_name().unwrap_or(&offset), "is_set": rules.timezone.is_some()},
            "building": crate::backend::build_progress(),
            "evidence": self.plan.evidence.is_some(),
            "alert_rules": Vec::from_iter(alerts),
            "run": self.run,
            "problem": self.problem(),
            "sources": Vec::from_iter(sources.iter().map(|source| source.state(&rules))),
            "rules": rules.lines.len() + rules.zones.len(),
            "control": self.plan.has_control,
            "store": self.plan.store.is_some(),
            "events": events,
            "alerts": self.recent.alerts.shown(),
            "mqtt": self.mqtt(),
        })
    }

    /// A sentence about an output that is blocked, or is failing to write.
    pub fn problem(&self) -> Option<String> {
        health::blocked_output(&self.plan.outputs).or_else(|| self.plan.outputs.problem())
    }

    /// How many sources give results or have reached their end, and how many there are.
    pub fn healthy_sources(&self) -> (usize, usize) {
        let sources = self.sources();
        let healthy = sources.iter().map(|source| source.health.activity()).filter(|activity| {
            matches!(activity, Activity::Reported(SourceState::Running | SourceState::Ended))
        });
        (healthy.count(), sources.len())
    }

    pub fn metrics(&self) -> prometheus::Result<String> {
        let sources = self.sources();
        let sources: Vec<_> = sources.iter().map(|view| (&view.health, &view.latency)).collect();
        metrics::render(&sources, self.plan.backend, self.problem().is_some(), self.mqtt())
    }

    fn mqtt(&self) -> Option<QueueStats> {
        self.plan.outbox.as_ref().map(|outbox| outbox.stats())
    }
}

fn no_store() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "this run has no store")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::report::FrameReport;

    fn camera(id: usize, name: &str) -> SourceInfo {
        SourceInfo { live: true, ..SourceInfo::new(SourceId(id), name) }
    }

    fn deliver(dashboard: &Dashboard, source: usize, name: &str, lost: bool) {
        let exit = json!({"type": "exit", "name": "lobby", "track": 1, "label": "person"});
        let events = vec![serde_json::from_value(exit).unwrap()];
        let report = FrameReport { source: name.into(), events, lost, ..FrameReport::default() };
        let source = SourceId(source);
        dashboard.record(&Arc::new(Delivery { source, ..Delivery::new(report, None) }));
    }

    #[test]
    fn a_removed_source_leaves_nothing_behind() {
        let dashboard =
            Dashboard::new(PagePlan::default(), OutputRules::default(), Rules::default());
        let (door, yard) = (camera(0, "door"), camera(7, "yard"));
        dashboard.add_source(&door).unwrap();
        dashboard.add_source(&yard).unwrap();
        deliver(&dashboard, 0, "door", false);
        let everything = || dashboard.metrics().unwrap() + &dashboard.state().to_string();
        assert!(everything().contains("door"));
        dashboard.remove_source(SourceId(0));
        deliver(&dashboard, 0, "door", false);
        assert!(!everything().contains("door") && everything().contains("yard"));
        assert_eq!(Arc::strong_count(&door.stats), 1);
        dashboard.add_source(&camera(8, "door")).unwrap();
        assert!(everything().contains("latency_seconds_count{source=\"door\"} 0"));
    }

    #[test]
    fn the_loss_of_a_camera_gives_events_and_like_a_skipped_frame_is_no_inference() {
        let dashboard =
            Dashboard::new(PagePlan::default(), OutputRules::default(), Rules::default());
        dashboard.add_source(&camera(0, "door")).unwrap();
        deliver(&dashboard, 0, "door", false);
        deliver(&dashboard, 0, "door", true);
        let report = FrameReport { inferred: Some(false), ..FrameReport::default() };
        dashboard.record(&Arc::new(Delivery::new(report, None)));
        assert_eq!(dashboard.state()["events"].as_array().unwrap().len(), 2);
        assert!(dashboard.metrics().unwrap().contains("latency_seconds_count{source=\"door\"} 1"));
    }
}
