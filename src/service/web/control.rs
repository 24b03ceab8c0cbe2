//! The routes that change a run's cameras, lines and zones.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::cameras;
use super::reply::{Refusal, Reply, blocking, json_reply};
use crate::base::error::{Error, Result};
use crate::config::Config;
use crate::config::edit::{Edit, TableKind};

const MAX_BODY_BYTES: usize = 64 << 10;

/// The run, as these routes see it. Its calls may block.
pub trait Controller: Send + Sync {
    /// The config in force, in which every source has its name.
    fn config(&self) -> Arc<Config>;

    /// Changes the run and, if asked to `save`, its config file; or else neither.
    fn edit(&self, edit: &Edit, save: bool) -> Result<Saved>;
}

/// Whether a change is in the config file too, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    Yes,
    NotAsked,
    NoFile,
    Overridden,
    SourceNotInFile,
}

impl Saved {
    fn note(self) -> Option<&'static str> {
        match self {
            Self::Yes | Self::NotAsked => None,
            Self::NoFile => Some("the run has no config file, so this lasts until it ends"),
            Self::Overridden => {
                Some("the command line wins over the config file here, so a reload undoes this")
            }
            Self::SourceNotInFile => {
                Some("its source is not in the config file, so a reload undoes this")
            }
        }
    }
}

/// The tables of one kind.
#[derive(Clone)]
struct Tables {
    kind: TableKind,
    run: Arc<dyn Controller>,
}

#[derive(Deserialize)]
struct Options {
    /// Picks one of several lines or zones that share a name.
    source: Option<String>,
    save: Option<bool>,
}

pub fn routes<S: Clone + Send + Sync + 'static>(run: &Arc<dyn Controller>) -> Router<S> {
    let mut router = Router::new();
    for kind in [TableKind::Source, TableKind::Line, TableKind::Zone] {
        let (path, tables) = (format!("/{}s", kind.key()), Tables { kind, run: run.clone() });
        router = router.route(&path, get(list).with_state(tables.clone())).route(
            &format!("{path}/{{name}}"),
            get(show).put(put).delete(delete).with_state(tables),
        );
    }
    router.layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

async fn list(State(tables): State<Tables>) -> Reply {
    blocking(move || Ok(json_reply(&tables.all(&tables.run.config()).into()))).await
}

async fn show(
    State(tables): State<Tables>,
    Path(name): Path<String>,
    Query(options): Query<Options>,
) -> Reply {
    blocking(move || {
        let config = tables.run.config();
        let index = only_target(&Edit::delete(tables.kind, &name, options.source), &config)?;
        Ok(json_reply(&tables.all(&config)[index]))
    })
    .await
}

async fn put(
    State(tables): State<Tables>,
    Path(name): Path<String>,
    Query(options): Query<Options>,
    body: Bytes,
) -> Reply {
    blocking(move || {
        let (config, mut table) = (tables.run.config(), toml_table(&body)?);
        let edit = if tables.kind == TableKind::Source {
            cameras::put(&name, table, config.source(&name))?
        } else {
            if let Some(source) = options.source {
                table.entry("source").or_insert(source.into());
            }
            Edit::put(tables.kind, &name, table, Vec::new())?
        };
        let is_new = edit.targets(&config).is_empty();
        let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
        Ok((status, tables.apply(&edit, options.save)?).into_response())
    })
    .await
}

async fn delete(
    State(tables): State<Tables>,
    Path(name): Path<String>,
    Query(options): Query<Options>,
) -> Reply {
    blocking(move || {
        let edit = Edit::delete(tables.kind, &name, options.source);
        only_target(&edit, &tables.run.config())?;
        tables.apply(&edit, options.save)
    })
    .await
}

impl Tables {
    fn all(&self, config: &Config) -> Vec<Value> {
        match self.kind {
            TableKind::Source => config.sources.iter().map(cameras::shown).collect(),
            TableKind::Line => config.lines.iter().map(|line| line.to_json()).collect(),
            TableKind::Zone => config.zones.iter().map(|zone| zone.to_json()).collect(),
        }
    }

    fn apply(&self, edit: &Edit, save: Option<bool>) -> Result<Response, Refusal> {
        let saved = self.run.edit(edit, save.unwrap_or(true))?;
        let mut body = json!({"saved": saved == Saved::Yes});
        if let Some(note) = saved.note() {
            body["note"] = note.into();
        }
        Ok(json_reply(&body))
    }
}

fn only_target(edit: &Edit, config: &Config) -> Result<usize, Refusal> {
    let (kind, name) = (edit.kind.key(), &edit.name);
    match edit.targets(config)[..] {
        [index] => Ok(index),
        [] => Err(Refusal::new(StatusCode::NOT_FOUND, format!("no {kind} is named `{name}`"))),
        _ => Err(Refusal::new(
            StatusCode::CONFLICT,
            format!("several sources have a {kind} `{name}`; say which with ?source=NAME"),
        )),
    }
}

/// A key that is `null` is not set.
fn toml_table(body: &[u8]) -> Result<toml::Table> {
    let invalid = |why: &dyn std::fmt::Display| {
        Error::usage(format!("the body must be a config's table as a JSON object: {why}"))
    };
    let mut keys: Map<String, Value> = match serde_json::from_slice(body) {
        Ok(Value::Object(keys)) => keys,
        Ok(_) => return Err(invalid(&"it is not in braces")),
        Err(error) => return Err(invalid(&error)),
    };
    keys.retain(|_, value| !value.is_null());
    toml::Table::try_from(keys).map_err(|error| invalid(&error))
}
