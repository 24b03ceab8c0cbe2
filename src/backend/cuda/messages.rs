//! TensorRT's log. Its errors become the text of ours, and its detail shows a build's progress.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::ProgressBar;
use serde::Serialize;

use crate::base::progress;
use crate::base::sync::{join, lock, spawn};

/// The first errors name the cause; the rest follow from it.
const MOST_ERRORS: usize = 6;
/// How often a build reports where there is no terminal.
const REPORT_EVERY: Duration = Duration::from_secs(20);

static ERRORS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static BUILD: Mutex<Option<(ProgressBar, Engine)>> = Mutex::new(None);

/// A model's name, and a precision.
type Engine = (Arc<str>, &'static str);

/// How far a build has come. TensorRT does not say how much is left.
#[derive(Serialize)]
pub struct BuildProgress {
    model: Arc<str>,
    precision: &'static str,
    seconds: u64,
    /// How many variants of layers it has timed.
    tried: u64,
}

/// That of the engine which this process is building.
pub fn build_progress() -> Option<BuildProgress> {
    let (bar, (model, precision)) = lock(&BUILD).clone()?;
    Some(BuildProgress {
        model,
        precision,
        seconds: bar.elapsed().as_secs(),
        tried: bar.position(),
    })
}

pub fn receive(severity: i32, message: &str) {
    let message = message.trim();
    if severity <= 3 {
        log::debug!("TensorRT: {message}");
    }
    // Only these notices name an unknown operator, and why the graph compiler gave a layer up.
    let is_cause = message.starts_with("No importer registered")
        || message.contains("Myelin error")
        || message.contains("cuBLASLt error");
    if severity <= 1 || is_cause {
        let mut errors = lock(&ERRORS);
        if errors.len() == MOST_ERRORS {
            errors.pop();
        }
        errors.push(message.split_whitespace().collect::<Vec<_>>().join(" "));
    } else if message.contains("Autotuning") {
        lock(&BUILD).iter().for_each(|(bar, _)| bar.inc(1));
    }
}

pub fn forget_errors() {
    lock(&ERRORS).clear();
}

/// Why the last call failed.
pub fn failure() -> String {
    let errors = std::mem::take(&mut *lock(&ERRORS));
    if errors.is_empty() { "no reason given".into() } else { errors.join("; ") }
}

/// Shows progress while `build` runs.
pub fn with_progress<T>(engine: Engine, build: impl FnOnce() -> T) -> T {
    let bar = progress::bar(None, "{spinner} building: {pos} layer variants tried in {elapsed}");
    *lock(&BUILD) = Some((bar.clone(), engine));
    // Minutes may pass before it tries the first, or says anything else.
    let (building, ended) = crossbeam_channel::bounded::<()>(0);
    let reporter = spawn("progress", move || {
        while bar.is_hidden() && ended.recv_timeout(REPORT_EVERY).is_err_and(|it| it.is_timeout()) {
            let (tried, seconds) = (bar.position(), bar.elapsed().as_secs());
            log::info!("  still building: {tried} layer variants tried in {seconds} s");
        }
    });
    let result = build();
    drop(building);
    drop(reporter.map(join));
    *lock(&BUILD) = None;
    result
}
