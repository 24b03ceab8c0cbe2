//! The counters in Prometheus's text format.

use prometheus::core::Collector;
use prometheus::{Counter, Gauge, Histogram, HistogramOpts, Opts, Registry, Result, TextEncoder};

use crate::base::error::Context;
use crate::base::report::{Count, InOut};
use crate::service::health::{Activity, SourceHealth};
use crate::service::mqtt::QueueStats;
use crate::telemetry::{DropReason, SourceState};

const LATENCY_BUCKETS: [f64; 12] =
    [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0];

/// The one metric that is kept between scrapes; the others are read from the source's counters.
pub fn latency_histogram(source: &str) -> crate::base::error::Result<Histogram> {
    let about = HistogramOpts::new("latency_seconds", "From a decoded frame to its result.");
    let about = about.const_label("source", source).buckets(LATENCY_BUCKETS.into());
    Histogram::with_opts(about).context("metrics")
}

pub fn render(
    sources: &[(&SourceHealth, &Histogram)],
    backend: &str,
    blocked: bool,
    mqtt: Option<QueueStats>,
) -> Result<String> {
    let mut scrape = Scrape::default();
    let [version, backend] = [[("version", env!("CARGO_PKG_VERSION"))], [("backend", backend)]];
    scrape.add("build_info", "Always 1, with the version as a label.", &version, 1.0);
    scrape.add("backend_info", "Always 1, with the back end as a label.", &backend, 1.0);
    let help = "Whether an output is blocked, or is failing to write.";
    scrape.add("output_blocked", help, &[], f64::from(blocked));
    sources.iter().for_each(|(health, _)| scrape.source(health));
    if let Some(queue) = mqtt {
        let mut add = |name, help, value: u64| scrape.add(name, help, &[], value as f64);
        add("mqtt_connected", "Whether the broker is connected.", queue.connected.into());
        add("mqtt_events_queued", "Events waiting for the broker.", queue.queued);
        add("mqtt_events_sent_total", "Events that the broker confirmed.", queue.sent);
        add("mqtt_events_lost_total", "Events pushed out of the full queue.", queue.lost);
    }
    let registry = Registry::new_custom(Some("framepipe".to_owned()), None)?;
    scrape.0.extend(sources.iter().map(|&(_, latency)| Ok(Box::new(latency.clone()) as _)));
    scrape.0.into_iter().try_for_each(|sample| registry.register(sample?))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}

/// The samples of one scrape. A name that ends in `_total` is a counter, and any other a gauge.
#[derive(Default)]
struct Scrape(Vec<Result<Box<dyn Collector>>>);

type LabelPairs<'a> = &'a [(&'static str, &'a str)];

impl Scrape {
    fn add(&mut self, name: &'static str, help: &'static str, labels: LabelPairs, value: f64) {
        let label = |about: Opts, &(key, text): &(_, _)| about.const_label(key, text);
        let about = labels.iter().fold(Opts::new(name, help), label);
        self.0.push(match name.ends_with("_total") {
            true => {
                Counter::with_opts(about).inspect(|it| it.inc_by(value)).map(|it| Box::new(it) as _)
            }
            false => {
                Gauge::with_opts(about).inspect(|it| it.set(value)).map(|it| Box::new(it) as _)
            }
        });
    }

    fn source(&mut self, health: &SourceHealth) {
        let stats = &health.stats;
        let (now, up) =
            (stats.summary(), health.activity() == Activity::Reported(SourceState::Running));
        let source = ("source", &*stats.name);
        let mut add = |name, help, value: u64| self.add(name, help, &[source], value as f64);
        add("source_up", "Whether the source is giving results.", up.into());
        add("source_reconnects_total", "Returns of a lost camera.", now.reconnects);
        add("source_damaged_total", "Signs of damage in the stream.", now.damaged);
        add("frames_decoded_total", "Frames that left the decoder.", now.decoded);
        add("frames_processed_total", "Frames that the models saw.", now.processed);
        add("frames_skipped_total", "Frames left out on purpose.", now.skipped);
        add("crops_deferred_total", "Objects put off for want of crops.", now.deferred_crops);
        let age = health.silence().as_secs_f64();
        self.add("source_result_age_seconds", "The time since the last result.", &[source], age);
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

    fn line(&mut self, line: LabelPairs, count: &Count) {
        let mut add = |name, help, class: LabelPairs, total: InOut| {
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

    fn zone(&mut self, zone: LabelPairs, count: &Count, inside: u64) {
        let mut add = |name, help, value: f64| self.add(name, help, zone, value);
        add("zone_entries_total", "Entries into a zone.", count.total.inward as f64);
        add("zone_exits_total", "Exits from a zone.", count.total.outward as f64);
        add("zone_occupancy", "Objects in a zone now.", inside as f64);
        if let Some(mean_ms) = count.mean_dwell_ms {
            add("zone_mean_dwell_seconds", "The mean length of finished stays.", mean_ms / 1e3);
        }
    }
}
