//! Announces each source to Home Assistant, as a device whose entities read the ordinary topics.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::topics::Topics;
use crate::base::report::FrameReport;
use crate::base::sync::lock;
use crate::model::sha256_hex;
use crate::sink::{Message, OutputRules, SourceId};

const PREFIX: &str = "homeassistant";

/// What a topic should retain.
#[derive(Clone, PartialEq)]
pub enum Payload {
    Text(Arc<str>),
    /// The bytes of this file, once it is there.
    File(Arc<str>),
}

/// Each source's payloads, by topic.
#[derive(Default)]
pub struct Discovery(Mutex<BTreeMap<Arc<str>, BTreeMap<String, Payload>>>);

impl Discovery {
    /// Up to `most` topics that differ from those `published`. `None` empties a topic.
    pub fn changes(
        &self,
        published: &BTreeMap<String, Payload>,
        most: usize,
    ) -> Vec<(String, Option<Payload>)> {
        let sources = lock(&self.0);
        let current = BTreeMap::from_iter(sources.values().flatten());
        let gone = published.keys().filter(|topic| !current.contains_key(topic));
        let changed = current.iter().filter(|&(topic, now)| published.get(*topic) != Some(now));
        let changed = changed.map(|(&topic, &now)| (topic.clone(), Some(now.clone())));
        changed.chain(gone.map(|topic| (topic.clone(), None))).take(most).collect()
    }

    pub fn forget(&self, payload: &Payload) {
        lock(&self.0).values_mut().for_each(|topics| topics.retain(|_, other| other != payload));
    }
}

/// Keeps a [`Discovery`] in step with the run.
pub struct HomeAssistant {
    rules: OutputRules,
    names: BTreeMap<SourceId, Arc<str>>,
    topics: Arc<Topics>,
    discovery: Arc<Discovery>,
}

impl HomeAssistant {
    pub fn new(rules: OutputRules, topics: Arc<Topics>, discovery: Arc<Discovery>) -> Self {
        Self { rules, names: BTreeMap::new(), topics, discovery }
    }

    pub fn follow(&mut self, message: &Message) {
        match message {
            Message::Opened(source) => {
                self.names.insert(source.id, source.stats.name.clone());
                self.announce(&source.stats.name);
            }
            Message::Changed(config) => {
                self.rules = config.as_ref().into();
                self.names.values().for_each(|source| self.announce(source));
            }
            Message::Result(delivery) => {
                let FrameReport { source, events, .. } = &delivery.report;
                if let Some(path) = events.iter().rev().find_map(|event| event.snapshot.as_deref())
                    && let Some(payloads) = lock(&self.discovery.0).get_mut(source)
                {
                    payloads.insert(self.topics.snapshot(source), Payload::File(path.into()));
                }
            }
            Message::Removed(id) => {
                let Some(name) = self.names.remove(id) else { return };
                // A camera whose settings have changed comes back, and keeps its device.
                if !self.rules.sources.iter().any(|source| **source == *name) {
                    lock(&self.discovery.0).remove(&name);
                }
            }
            _ => {}
        }
    }

    /// Replaces any earlier description of `source`, but not its snapshot.
    fn announce(&self, source: &str) {
        let mut sources = lock(&self.discovery.0);
        let payloads = sources.entry(source.into()).or_default();
        payloads.retain(|_, payload| matches!(payload, Payload::File(_)));
        let id = format!("framepipe_{}", id_of(&[&self.topics.node, source]));
        let device = Device { source, topics: &self.topics, id };
        payloads.extend(device.entities(&self.rules.on(source)));
    }
}

struct Device<'a> {
    source: &'a str,
    topics: &'a Topics,
    id: String,
}

impl Device<'_> {
    fn entities(&self, rules: &OutputRules) -> Vec<(String, Payload)> {
        let (source, totals) = (self.source, self.topics.totals(self.source));
        let connection = json!({
            "device_class": "connectivity",
            "entity_category": "diagnostic",
            "state_topic": totals,
            "value_template": "{{ 'ON' if value_json.state == 'running' else 'OFF' }}",
            // It must be able to say that the camera is down.
            "availability": [{ "topic": self.topics.status }],
        });
        let mut all =
            vec![self.entity("binary_sensor", ["connection", ""], "Connection", connection)];
        for line in &rules.lines {
            let (name, ways) = (&line.name, line.direction_names());
            for (key, way) in ["in", "out"].into_iter().zip(ways) {
                all.push(self.count(name, key, &format!("{name} {way}"), "total_increasing"));
            }
            let way = format!("{}[value_json.direction]", json!({ "in": ways[0], "out": ways[1] }));
            all.push(self.events(name, &["cross"], &way, &ways));
        }
        for name in rules.zones.iter().map(|zone| &zone.name) {
            all.push(self.count(name, "in", &format!("{name} entries"), "total_increasing"));
            all.push(self.count(name, "occupancy", &format!("{name} occupancy"), "measurement"));
            let occupied = json!({
                "device_class": "occupancy",
                "state_topic": totals,
                "value_template": of_counts(name, "'ON' if count.occupancy else 'OFF'"),
            });
            all.push(self.entity(
                "binary_sensor",
                ["occupied", name],
                &format!("{name} occupied"),
                occupied,
            ));
            all.push(self.events(name, &["enter", "exit"], "value_json.type", &["enter", "exit"]));
        }
        for alert in &rules.alerts {
            all.push(self.events(&alert.name, &["alert"], "value_json.type", &["alert"]));
        }
        if rules.alerts.iter().any(|alert| alert.snapshot) {
            let image = json!({ "image_topic": self.topics.snapshot(source), "content_type": "image/jpeg" });
            all.push(self.entity("image", ["snapshot", ""], "Last snapshot", image));
        }
        all
    }

    /// A sensor for `key` in the totals of the line or zone `rule`.
    fn count(&self, rule: &str, key: &str, name: &str, state_class: &str) -> (String, Payload) {
        let settings = json!({
            "state_class": state_class,
            "state_topic": self.topics.totals(self.source),
            "value_template": of_counts(rule, &format!("count['{key}']")),
        });
        self.entity("sensor", [key, rule], name, settings)
    }

    /// An entity for the events of these `kinds` that bear `name`. `event_type` is an expression
    /// that gives one of `event_types`. Home Assistant passes over the empty text that others give.
    fn events(
        &self,
        name: &str,
        kinds: &[&str],
        event_type: &str,
        event_types: &[&str],
    ) -> (String, Payload) {
        let template = format!(
            "{{% if [value_json.source, value_json.name] == {} and value_json.type in {} %}}\
             {{{{ dict(value_json, event_type={event_type}) | to_json }}}}{{% endif %}}",
            json!([self.source, name]),
            json!(kinds)
        );
        let settings = json!({
            "event_types": event_types,
            "state_topic": self.topics.events(self.source, name),
            "value_template": template,
        });
        self.entity("event", [kinds[0], name], name, settings)
    }

    /// `role` and `rule` identify it within the device, whatever it is called.
    fn entity(
        &self,
        component: &str,
        [role, rule]: [&str; 2],
        name: &str,
        settings: Value,
    ) -> (String, Payload) {
        let (device, object) = (&self.id, format!("{role}_{}", id_of(&[rule])));
        let (status, totals) = (&self.topics.status, self.topics.totals(self.source));
        let is_running = "{{ 'online' if value_json.state == 'running' else 'offline' }}";
        let version = env!("CARGO_PKG_VERSION");
        let mut payload = json!({
            "name": name,
            "unique_id": format!("{device}_{object}"),
            "device": {
                "identifiers": [device],
                "name": self.source,
                "manufacturer": "framepipe",
                "model": format!("Camera on {}", self.topics.node),
                "sw_version": version,
            },
            "origin": { "name": "framepipe", "sw_version": version },
            "availability": [{ "topic": status }, { "topic": totals, "value_template": is_running }],
            "availability_mode": "all",
            "qos": 1,
        });
        for (key, value) in settings.as_object().into_iter().flatten() {
            payload[key] = value.clone();
        }
        (
            format!("{PREFIX}/{component}/{device}/{object}/config"),
            Payload::Text(payload.to_string().into()),
        )
    }
}

/// A template that gives `expression`, in which `count` is the totals of `rule`. A name is written
/// as a JSON string, which the template language reads as the same text.
fn of_counts(rule: &str, expression: &str) -> String {
    let rule = json!(rule);
    format!(
        "{{% set count = value_json.counts.get({rule}) %}}{{{{ ({expression}) if count else None }}}}"
    )
}

/// Ids may hold only ASCII letters and digits, and names hold anything.
fn id_of(names: &[&str]) -> String {
    sha256_hex(json!(names).to_string().as_bytes())[..12].to_owned()
}
