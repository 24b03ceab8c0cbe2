//! Tables, pictures and pages of a store.

use std::ops::ControlFlow;
use std::path::PathBuf;

use framepipe::config::local_path;
use framepipe::{ReportFiles, ReportOptions};
use pyo3::prelude::*;

use crate::{Config, exception};

/// The arguments of `framepipe.report`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Question {
    stores: Vec<PathBuf>,
    table: String,
    every: String,
    by: Vec<String>,
    from: Option<String>,
    to: Option<String>,
    timezone: Option<String>,
    source: Vec<String>,
    against: Option<PathBuf>,
    csv: Option<PathBuf>,
    heatmap: Option<PathBuf>,
    paths: Option<PathBuf>,
    html: Option<PathBuf>,
}

/// The table's columns, and each row as a JSON array.
#[pyfunction]
pub fn report(
    py: Python<'_>,
    asked: Question,
    config: Option<&Config>,
) -> PyResult<(Vec<String>, Vec<String>)> {
    let rules = config.map(|config| (*config.0).clone().into());
    let answer = py.detach(|| {
        let local = |path: Option<PathBuf>| path.as_deref().map(local_path).transpose();
        let stores = asked.stores.iter().map(|path| local_path(path));
        let stores = stores.collect::<framepipe::Result<Vec<_>>>()?;
        let (mut options, mut files) = (ReportOptions::default(), ReportFiles::default());
        (options.table, options.every, options.by) = (asked.table.parse()?, asked.every, asked.by);
        (options.from, options.to, options.timezone) = (asked.from, asked.to, asked.timezone);
        (options.source, options.against, options.rules) =
            (asked.source, local(asked.against)?, rules);
        (files.csv, files.html) = (local(asked.csv)?, local(asked.html)?);
        (files.heatmap, files.paths) = (local(asked.heatmap)?, local(asked.paths)?);
        let (report, mut rows) = (framepipe::report(&stores, &options)?, Vec::new());
        report.each_row(|row| {
            rows.push(serde_json::json!(row).to_string());
            ControlFlow::Continue(())
        })?;
        framepipe::save_report(&stores, &options, &files).map(|()| (report.columns(), rows))
    });
    answer.map_err(exception)
}
