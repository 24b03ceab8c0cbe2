//! What a run offers over the network: the live page, metrics and MQTT. Each service has a thread
//! of its own, so a camera never waits for it.

mod health;
mod message;
mod mqtt;
mod secret;
mod thread;
mod web;
mod webhook;

use std::path::Path;
use std::sync::Arc;

pub use web::{Controller, Saved};

use crate::analytics::Rules;
use crate::base::error::Result;
use crate::base::sync::Stop;
use crate::config::Config;
use crate::sink::{OutputRules, Sink, SourceInfo};
use crate::store::Store;
use crate::telemetry::OutputHealth;

/// What the services know of a run as it starts.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub config: &'a Config,
    /// A later config may bring the first webhook.
    pub may_change: bool,
    /// Its first sources, as a run without any would pass for healthy.
    pub sources: &'a [Arc<SourceInfo>],
    pub backend: &'static str,
    pub outputs: &'a OutputHealth,
    pub store: Option<&'a Store>,
    pub stop: &'a Stop,
}

/// The network sinks that the config asks for.
pub fn open(run: Setup, controller: Option<Arc<dyn Controller>>) -> Result<Vec<Box<dyn Sink>>> {
    let Setup { config, may_change, sources, backend, outputs, store, stop } = run;
    // The port is taken first, so that a second copy fails before it tells the broker anything.
    let listener = config.serve.as_ref().map(web::HttpListener::bind).transpose()?;
    let connect = |mqtt| mqtt::MqttSink::open(mqtt, config.into(), sources, store, stop);
    let mqtt = config.mqtt.as_ref().map(connect).transpose()?;
    if mqtt.is_some() && config.lines.is_empty() && config.zones.is_empty() {
        log::info!("there are no lines or zones, so MQTT gets the sources' states and no events");
    }
    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    if let Some(listener) = listener {
        let plan = web::PagePlan {
            is_run: true,
            backend,
            has_control: config.has_control(),
            had_blur: false,
            store: config.store.clone(),
            evidence: config.evidence.clone(),
            outputs: outputs.clone(),
            outbox: mqtt.as_ref().map(|it| it.outbox.clone()),
        };
        let page = web::WebSink::open(listener, plan, rules_of(config), sources, controller)?;
        sinks.push(Box::new(page));
    }
    if let Some(mqtt) = mqtt {
        sinks.push(Box::new(mqtt));
    }
    if may_change || config.alerts.iter().any(|alert| alert.webhook.is_some()) {
        sinks.push(Box::new(webhook::Webhooks::open(&config.alerts, store, stop)?));
    }
    Ok(sinks)
}

/// Serves the page's Review and Reports of `store`, with no run, until `stop` is raised.
pub fn serve_store(store: &Path, config: &Config, stop: &Stop) -> Result<()> {
    let plan = web::PagePlan { evidence: config.evidence.clone(), ..web::PagePlan::default() };
    web::serve_store(store, config.serve.clone().unwrap_or_default(), plan, rules_of(config), stop)
}

fn rules_of(config: &Config) -> (OutputRules, Rules) {
    (config.into(), config.clone().into())
}

/// Refuses a number of sources that the services cannot tell apart.
pub fn check_room_for(config: &Config, sources: usize) -> Result<()> {
    config.mqtt.as_ref().map_or(Ok(()), |mqtt| mqtt::Topics::new(mqtt)?.check_room_for(sources))
}
