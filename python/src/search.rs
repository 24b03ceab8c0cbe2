//! Finding objects in a store.

use std::path::PathBuf;

use framepipe::config::local_path;
use framepipe::{Query, SearchOptions};
use pyo3::prelude::*;

use crate::exception;

/// The arguments of `framepipe.search`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Question {
    stores: Vec<PathBuf>,
    words: String,
    like: Option<Example>,
    top: i64,
    from: Option<String>,
    to: Option<String>,
    timezone: Option<String>,
    source: Vec<String>,
    classes: Vec<String>,
    search_model: Option<PathBuf>,
    sheet: Option<PathBuf>,
}

#[derive(FromPyObject)]
enum Example {
    Object(i64),
    Photo(PathBuf),
}

/// The hits as a JSON array.
#[pyfunction]
pub fn search(py: Python<'_>, asked: Question) -> PyResult<String> {
    let answer = py.detach(|| {
        let local = |path: Option<PathBuf>| path.as_deref().map(local_path).transpose();
        let stores = asked.stores.iter().map(|path| local_path(path));
        let stores = stores.collect::<framepipe::Result<Vec<_>>>()?;
        let query = match asked.like {
            None => Query::Words(asked.words),
            Some(Example::Object(number)) => Query::Object(number),
            Some(Example::Photo(path)) => Query::Photo(local_path(&path)?),
        };
        let mut options = SearchOptions::default();
        (options.from, options.to, options.timezone) = (asked.from, asked.to, asked.timezone);
        (options.source, options.classes) = (asked.source, asked.classes);
        (options.top, options.search_model) =
            (asked.top.try_into().unwrap_or(0), local(asked.search_model)?);
        let found = framepipe::search(&stores, &query, &options)?;
        found.notes.iter().for_each(|note| log::warn!("{note}"));
        local(asked.sheet)?.iter().try_for_each(|path| found.save_sheet(path))?;
        serde_json::to_string(&found.hits).map_err(framepipe::Error::failure)
    });
    answer.map_err(exception)
}
