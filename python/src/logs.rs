//! Holds the library's log until a Python thread comes by to pass it to `logging`.

use std::collections::VecDeque;
use std::sync::Mutex;

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

use crate::lock;

/// Beyond this many, the oldest are lost.
const KEPT: usize = 10_000;

/// Messages, each with its level in `logging`.
struct Records(Mutex<VecDeque<(u8, String)>>);

static RECORDS: Records = Records(Mutex::new(VecDeque::new()));

impl Log for Records {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        ["framepipe", env!("CARGO_CRATE_NAME")].iter().any(|it| metadata.target().starts_with(it))
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let level = match record.level() {
            Level::Error => 40,
            Level::Warn => 30,
            Level::Info => 20,
            Level::Debug | Level::Trace => 10,
        };
        let (message, mut records) = (record.args().to_string(), lock(&self.0));
        if records.len() == KEPT {
            records.pop_front();
        }
        records.push_back((level, message));
    }

    fn flush(&self) {}
}

/// The command never calls this, as it has a logger of its own.
#[pyfunction]
pub fn keep_logs(debug: bool) {
    log::set_max_level(if debug { LevelFilter::Debug } else { LevelFilter::Info });
    let _ = log::set_logger(&RECORDS);
}

#[pyfunction]
pub fn take_logs() -> Vec<(u8, String)> {
    std::mem::take(&mut *lock(&RECORDS.0)).into()
}
