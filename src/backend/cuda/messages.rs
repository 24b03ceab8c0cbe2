//! TensorRT's log. Its errors become the text of ours, and its detail shows a build's progress.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::base::progress;
use crate::base::sync::lock;

/// The first errors name the cause; the rest follow from it.
const MOST_ERRORS: usize = 6;
/// How often a build reports where there is no terminal.
const REPORT_EVERY: Duration = Duration::from_secs(20);

static ERRORS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static BUILD: Mutex<Option<Building>> = Mutex::new(None);

struct Building {
    bar: ProgressBar,
    reported: Instant,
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
    } else if message.contains("Autotuning")
        && let Some(Building { bar, reported }) = &mut *lock(&BUILD)
    {
        bar.inc(1);
        if bar.is_hidden() && reported.elapsed() > REPORT_EVERY {
            *reported = Instant::now();
            log::info!(
                "  still building: {} layer variants tried in {} s",
                bar.position(),
                bar.elapsed().as_secs()
            );
        }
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

/// Shows progress while `build` runs. TensorRT does not say how much is left.
pub fn with_progress<T>(build: impl FnOnce() -> T) -> T {
    let bar = progress::bar(None, "{spinner} building: {pos} layer variants tried in {elapsed}");
    *lock(&BUILD) = Some(Building { bar, reported: Instant::now() });
    let result = build();
    *lock(&BUILD) = None;
    result
}
