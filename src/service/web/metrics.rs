//! The counters in Prometheus's text format.

use prometheus::{
    CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, Result, TextEncoder,
};

use crate::error::Context;
use crate::report::{Count, InOut};
use crate::service::mqtt::Tally;
use crate::telemetry::{DropReason, SourceState, SourceStats};

const LATENCY_BUCKETS: [f64; 12] =
    [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0];

/// The one metric that is kept between scrapes; the others are read from the sources' counters.
pub fn latencies() -> crate::error::Result<HistogramVec> {
    let about = HistogramOpts::new("latency_seconds", "From a decoded frame to its result.");
    HistogramVec::new(about.buckets(LATENCY_BUCKETS.into()), &["source"]).context("metrics")
}

pub fn render<'a>(
    sources: impl Iterator<Item = &'a SourceStats>,
    latencies: &HistogramVec,
    mqtt: Option<Tally>,
) -> Result<String> {
    let mut scrape = Scrape::default();
    let version = [("version", env!("CARGO_PKG_VERSION"))];
    scrape.add("build_info", "Always 1, with the version as a label.", &version, 1.0);
    sources.for_each(|source| scrape.source(source));
    if let Some(tally) = mqtt {
        let mut add = |name, help, value: u64| scrape.add(name, help, &[], value as f64);
        add("mqtt_connected", "Whether the broker is connected.", tally.connected.into());
        add("mqtt_events_queued", "Events waiting for the broker.", tally.queued);
        add("mqtt_events_sent_total", "Events that the broker confirmed.", tally.sent);
        add("mqtt_events_lost_total", "Events pushed out of the full queue.", tally.lost);
    }
    let registry = scrape.into_registry()?;
    registry.register(Box::new(latencies.clone()))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}

/// The samples of one scrape. A name that ends in `_total` is a counter, and any other a gauge.
#[derive(Default)]
struct Scrape(std::collections::BTreeMap<&'static str, Family>);

struct Family {
    help: &'static str,
    keys: Vec<&'static str>,
    samples: Vec<(Vec<String>, f64)>,
}

type Labels<'a> = &'a [(&'static str, &'a str)];

impl Scrape {
    fn add(&mut self, name: &'static str, help: &'static str, labels: Labels, value: f64) {
        let (keys, values) = labels.iter().map(|&(key, value)| (key, value.to_owned())).unzip();
        let family = self.0.entry(name).or_insert(Family { help, keys, samples: Vec::new() });
        family.samples.push((values, value));
    }

    fn source(&mut self, stats: &SourceStats) {
        let (now, up) = (stats.summary(), stats.status().state == SourceState::Running);
        let source = ("source", &*stats.name);
        let mut add = |name, help, value: u64| self.add(name, help, &[source], value as f64);
        add("source_up", "Whether the source is delivering frames.", up.into());
        add("source_reconnects_total", "Returns of a lost camera.", now.reconnects);
        add("source_damaged_total", "Signs of damage in the stream.", now.damaged);
        add("frames_decoded_total", "Frames that left the decoder.", now.decoded);
        add("frames_processed_total", "Frames with a result.", now.processed);
        for reason in DropReason::ALL {
            let (labels, frames) = ([source, ("reason", reason.name())], stats.dropped(reason));
            self.add("frames_dropped_total", "Frames without a result.", &labels, frames as f64);
        }
        for (name, count) in &now.counts {
            match count.occupancy {
                Some(inside) => self.zone(&[source, ("name", name)], count, inside),
                None => self.line(&[source, ("name", name)], count),
            }
        }
    }

    fn line(&mut self, line: Labels, count: &Count) {
        let mut add = |name, help, class: Labels, total: InOut| {
            for (direction, value) in [("in", total.inward), ("out", total.outward)] {
                let labels = [line, class, &[("direction", direction)]].concat();
                self.add(name, help, &labels, value as f64);
            }
        };
        add("line_crossings_total", "Crossings of a line.", &[], count.total);
        for (class, &total) in &count.classes {
            add("line_class_crossings_total", "Crossings by class.", &[("class", class)], total);
        }
    }

    fn zone(&mut self, zone: Labels, count: &Count, inside: u64) {
        let mut add = |name, help, value: f64| self.add(name, help, zone, value);
        add("zone_entries_total", "Entries into a zone.", count.total.inward as f64);
        add("zone_exits_total", "Exits from a zone.", count.total.outward as f64);
        add("zone_occupancy", "Tracks in a zone now.", inside as f64);
        if let Some(mean_ms) = count.mean_dwell_ms {
            add("zone_mean_dwell_seconds", "The mean length of finished stays.", mean_ms / 1e3);
        }
    }

    fn into_registry(self) -> Result<Registry> {
        let registry = Registry::new_custom(Some("framepipe".to_owned()), None)?;
        for (name, Family { help, keys, samples }) in self.0 {
            let (about, samples) = (Opts::new(name, help), samples.into_iter());
            if name.ends_with("_total") {
                let metric = CounterVec::new(about, &keys)?;
                samples.for_each(|(labels, value)| metric.with_label_values(&labels).inc_by(value));
                registry.register(Box::new(metric))?;
            } else {
                let metric = GaugeVec::new(about, &keys)?;
                samples.for_each(|(labels, value)| metric.with_label_values(&labels).set(value));
                registry.register(Box::new(metric))?;
            }
        }
        Ok(registry)
    }
}
