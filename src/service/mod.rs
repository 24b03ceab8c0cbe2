//! What a run offers over the network: the live page, metrics and MQTT.

use crate::config::Config;
use crate::error::{Error, Result};
use crate::sink::{Audience, Sink};

/// The network sinks that `config` asks for.
pub fn open(config: &Config, _audience: &Audience) -> Result<Vec<Box<dyn Sink>>> {
    match config.serve.is_some() || config.mqtt.is_some() {
        true => Err(Error::usage("serve and mqtt are not built yet")),
        false => Ok(Vec::new()),
    }
}
