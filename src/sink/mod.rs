//! Where results go: the stream of messages, and the list of the files that are written from it.

mod crops;
mod csv;
mod dataset;
pub mod draw;
pub mod evidence;
mod foresight;
mod html;
mod images;
mod line_file;
mod lines;
mod message;
mod outage;
mod overview_file;
mod paths;
mod pictures;
mod plan;
pub mod queue;
mod room;
mod rules;
mod save;
mod store;
mod video;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use html::html_report;
pub use message::{Delivery, Message, Sink, SourceId, SourceInfo};
pub use overview_file::save_overviews;
use paths::PathKind;
pub use paths::{Paths, SourceFiles, Targets, escape};
use plan::OutputPlan;
pub use rules::OutputRules;
pub use store::StoreSink;
pub use video::{FedPipeline, mp4_like, working_encoders};
pub use writer::write_whole;

use crate::base::error::Result;
use crate::base::sync::Stop;
use crate::config::Config;
use crate::model::{self, Chain, Interpreter, Yields};
use crate::store::Store;

type Open = Box<dyn Fn(OutputPlan) -> Result<Box<dyn Sink>>>;

/// An output that the config asks for.
struct ListedOutput {
    name: &'static str,
    path: PathBuf,
    kind: PathKind,
    open: Option<Open>,
}

/// Every output that goes to a path. The guards, the claims and the threads follow from this list.
fn outputs(config: &Config) -> Vec<ListedOutput> {
    let save = save::SaveOptions {
        longest_side: config.save_size,
        rotate_seconds: config.rotate_seconds,
        has_summary: config.summary.is_some(),
    };
    let limits = evidence::Retention { days: config.keep_days, gib: config.keep_gib };
    let all = [
        listed("jsonl", &config.jsonl, PathKind::Lines, lines::jsonl),
        listed("csv", &config.csv, PathKind::Lines, csv::open),
        listed("mot", &config.mot, PathKind::Tracks, lines::mot),
        listed("save", &config.save, PathKind::Video, move |it| save::open(it, save)),
        listed("crops", &config.crops, PathKind::Pictures(None), crops::open),
        listed("dataset", &config.dataset, dataset::PATH_KIND, dataset::open),
        listed("evidence", &config.evidence, PathKind::Evidence, move |it| {
            evidence::open(it, limits)
        }),
        guarded("summary", &config.summary, PathKind::Document),
        guarded("trace", &config.trace, PathKind::Document),
        guarded("store", &config.store, PathKind::Store),
    ];
    all.into_iter().flatten().collect()
}

fn listed(
    name: &'static str,
    path: &Option<PathBuf>,
    kind: PathKind,
    open: impl Fn(OutputPlan) -> Result<Box<dyn Sink>> + 'static,
) -> Option<ListedOutput> {
    Some(ListedOutput { open: Some(Box::new(open)), ..guarded(name, path, kind)? })
}

/// A file that the run writes by itself.
fn guarded(name: &'static str, path: &Option<PathBuf>, kind: PathKind) -> Option<ListedOutput> {
    Some(ListedOutput { name, path: path.clone()?, kind, open: None })
}

/// The sinks that need no pictures, for results that no model makes.
pub fn open(config: &Config, stop: &Stop) -> Result<Vec<Box<dyn Sink>>> {
    open_files(config, None, None, stop)
}

/// The file sinks that `config` asks for; without a `chain`, those that need no pictures. No file is
/// touched before its first result, so a run that fails to start leaves an earlier run's alone.
pub fn open_files(
    config: &Config,
    chain: Option<&Chain>,
    store: Option<&Store>,
    stop: &Stop,
) -> Result<Vec<Box<dyn Sink>>> {
    let mut all = outputs(config);
    all.retain(|it| it.open.is_some() && (chain.is_some() || !it.kind.has_pictures()));
    let results = all.iter().filter(|it| !it.kind.has_pictures()).map(|it| it.path.as_path());
    let plan = OutputPlan {
        name: "",
        path: PathBuf::new(),
        is_service: is_published(config) || !config.alerts.is_empty(),
        has_others: all.len() > 1,
        is_tracking: config.is_tracking(),
        labels: chain.and_then(|chain| labels(config, chain)),
        rules: Arc::new(config.into()),
        disks: room::Disks::new(config.store.as_deref(), results),
        store: store.cloned(),
        stop: stop.clone(),
    };
    let open = |ListedOutput { name, path, open, .. }| {
        Some(open?(OutputPlan { name, path, ..plan.clone() }))
    };
    all.into_iter().filter_map(open).collect()
}

/// Whether the run's events go to a store or over the network.
pub fn is_published(config: &Config) -> bool {
    let has_webhook = config.alerts.iter().any(|alert| alert.webhook.is_some());
    config.store.is_some() || config.mqtt.is_some() || config.serve.is_some() || has_webhook
}

/// The labels of the models' boxes, after `classes` and `merge`.
fn labels(config: &Config, chain: &Chain) -> Option<Vec<Arc<str>>> {
    let specs = || chain.groups().flat_map(Interpreter::specs);
    let finders = || specs().filter(|spec| spec.yields() == Yields::Boxes);
    let merged = |(class, label)| config.merged(class, &label);
    finders().next().map(|_| finders().flat_map(|spec| spec.kept_classes()).map(merged).collect())
}

impl Paths {
    /// Checks the config's outputs against its own files, `inputs` and what `sources` read, and
    /// returns each source's targets.
    pub fn new(
        config: &Config,
        inputs: &[&Path],
        sources: &[SourceFiles],
    ) -> Result<(Self, Vec<Targets>)> {
        let stream = config.save_stream()?;
        let on_disk = |it: &ListedOutput| it.kind != PathKind::Video || stream.is_none();
        let written = outputs(config).into_iter().filter(on_disk);
        let written = Vec::from_iter(written.map(|it| (it.name, it.path, it.kind)));
        let read = model::files_read(config).into_iter().chain(inputs.iter().map(PathBuf::from));
        let mut paths = Self::default();
        (paths.inputs, paths.stream) = (read.collect(), stream);
        (paths.rotates, paths.resumes) = (config.rotate_seconds.is_some(), config.resume);
        let targets = paths.check(written, sources)?;
        crate::store::check(config)?;
        Ok((paths, targets))
    }
}

impl draw::Painter {
    /// For the source of that name, with the config's lines and zones on it.
    pub fn new(config: &Config, source: &str) -> Self {
        Self::of(&config.into(), source)
    }

    /// Draws the lines and zones of this config from now on.
    pub fn set_rules(&mut self, config: &Config, source: &str) {
        self.follow(&config.into(), source);
    }
}
