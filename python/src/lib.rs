//! `framepipe._native`, which the Python files beside it wrap.
//!
//! No thread of a run ever takes the GIL, so the interpreter may exit at any time. Calls that wait
//! release it, and most take a timeout, so that their caller can heed Ctrl-C in between.

mod clip;
mod delivery;
mod dlpack;
mod exit;
mod inferencer;
mod logs;
mod pixels;
mod report;
mod run;
mod search;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use framepipe::ErrorKind;
use framepipe::config::local_path;
use pyo3::prelude::*;

pyo3::import_exception!(framepipe._errors, Error);
pyo3::import_exception!(framepipe._errors, UsageError);

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        Config,
        clip::clip,
        command,
        delivery::Delivery,
        exit::skip_destructors,
        inferencer::{Inferencer, Job},
        logs::{keep_logs, take_logs},
        pixels::Feed,
        report::report,
        run::{Pipeline, Run},
        search::search,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

#[pyclass(frozen)]
struct Config(Arc<framepipe::Config>);

#[pymethods]
impl Config {
    /// `keys` is a JSON object. The rest are the flags that are no keys.
    #[new]
    fn new(
        py: Python<'_>,
        keys: &str,
        file: Option<PathBuf>,
        then: Vec<PathBuf>,
        live: Option<bool>,
    ) -> PyResult<Self> {
        let keys: serde_json::Value = serde_json::from_str(keys).map_err(usage)?;
        let config = py.detach(|| {
            let file = file.as_deref().map(local_path).transpose()?;
            let mut config = framepipe::Config::from_keys(&keys, file.as_deref())?;
            for model in then {
                config.then(local_path(&model)?);
            }
            config.sources.iter_mut().for_each(|source| source.live = live.or(source.live));
            config.warnings().iter().for_each(|warning| log::warn!("{warning}"));
            Ok(Self(config.into()))
        });
        config.map_err(exception)
    }
}

#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| framepipe::cli::main(arguments))
}

fn exception(error: framepipe::Error) -> PyErr {
    match error.kind() {
        ErrorKind::Usage => usage(error),
        _ => Error::new_err(error.to_string()),
    }
}

fn usage(message: impl ToString) -> PyErr {
    UsageError::new_err(message.to_string())
}

fn json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(usage)
}

/// A holder's panic has been raised in Python already.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
