//! Sinks that talk to the network: the live page, metrics and MQTT.
