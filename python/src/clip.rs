//! Cutting a clip out of a store's videos.

use std::path::PathBuf;

use framepipe::ClipOptions;
use framepipe::config::local_path;
use pyo3::prelude::*;

use crate::exception;

/// The arguments of `framepipe.clip`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Question {
    store: PathBuf,
    output: PathBuf,
    object: Option<i64>,
    source: Option<String>,
    from: Option<String>,
    to: Option<String>,
    timezone: Option<String>,
    unblurred: bool,
}

#[pyfunction]
pub fn clip(py: Python<'_>, asked: Question) -> PyResult<()> {
    let mut options = ClipOptions::default();
    (options.object, options.source) = (asked.object, asked.source);
    (options.from, options.to, options.timezone) = (asked.from, asked.to, asked.timezone);
    options.unblurred = asked.unblurred;
    py.detach(|| framepipe::clip(&local_path(&asked.store)?, &options, &local_path(&asked.output)?))
        .map_err(exception)
}
