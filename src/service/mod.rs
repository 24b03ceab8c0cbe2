//! What a run offers over the network: the live page, metrics and MQTT. Each service has a thread
//! of its own, so a camera never waits for it.

mod health;
mod message;
mod mqtt;
mod thread;
mod web;

use crate::config::Config;
use crate::error::Result;
use crate::sink::{Audience, Sink};

/// The network sinks that `config` asks for.
pub fn open(config: &Config, audience: &Audience) -> Result<Vec<Box<dyn Sink>>> {
    // The port is taken first, so that a second copy fails before it tells the broker anything.
    let listener = config.serve.as_ref().map(web::HttpListener::bind).transpose()?;
    let mqtt = config
        .mqtt
        .as_ref()
        .map(|mqtt| mqtt::MqttSink::open(mqtt, config.duration, audience))
        .transpose()?;
    if mqtt.is_some() && config.lines.is_empty() && config.zones.is_empty() {
        log::info!("there are no lines or zones, so MQTT gets the sources' states and no events");
    }
    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    if let Some(listener) = listener {
        let outbox = mqtt.as_ref().map(mqtt::MqttSink::outbox);
        sinks.push(Box::new(web::WebSink::open(listener, config, audience, outbox)?));
    }
    if let Some(mqtt) = mqtt {
        sinks.push(Box::new(mqtt));
    }
    Ok(sinks)
}

/// A secret from the config, or else from the environment. An empty one counts as none.
fn secret(written: Option<&str>, variable: &str) -> Option<String> {
    let value = written.map(str::to_owned).or_else(|| std::env::var(variable).ok());
    value.filter(|value| !value.is_empty())
}
