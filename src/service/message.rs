//! An event apart from its frame's results, as MQTT, webhooks and the live page get it.

use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use crate::base::report::{Event, EventKind, FORMAT_VERSION, InOut};
use crate::sink::Delivery;

/// An event, with where and when it happened.
#[derive(Clone, Serialize)]
pub struct EventMessage {
    v: u32,
    pub source: Arc<str>,
    frame: u64,
    pts_ms: f64,
    time: String,
    #[serde(flatten)]
    pub event: Event,
    /// The line's or zone's totals after this frame, so that a lost event loses no count.
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<InOut>,
}

impl EventMessage {
    pub fn all_in(delivery: &Delivery) -> impl Iterator<Item = Self> {
        let report = &delivery.report;
        report.events.iter().map(|event| Self {
            v: FORMAT_VERSION,
            source: report.source.clone(),
            frame: report.frame,
            pts_ms: report.pts_ms,
            time: report.time.clone().or(report.made.map(rfc3339)).unwrap_or_else(now),
            event: event.clone(),
            total: (event.kind != EventKind::Alert).then(|| {
                delivery.counts.get(&event.name).map(|count| count.total).unwrap_or_default()
            }),
        })
    }
}

/// The wall clock in RFC 3339.
pub fn now() -> String {
    rfc3339(SystemTime::now())
}

fn rfc3339(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}
