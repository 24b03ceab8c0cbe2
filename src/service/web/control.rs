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
pub use crate::config::edit::{Controller, Saved};
use crate::config::edit::{Edit, NamedTable, TableKind, to_json};

const MAX_BODY_BYTES: usize = 64 << 10;

/// The tables of one kind.
#[derive(Clone)]
struct Tables {
    kind: TableKind,
    run: Arc<dyn Controller>,
}

#[derive(Deserialize)]
struct Parameters {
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
    blocking(move || Ok(json_reply(&tables.all().iter().map(shown).collect()))).await
}

async fn show(
    State(tables): State<Tables>,
    Path(name): Path<String>,
    Query(options): Query<Parameters>,
) -> Reply {
    blocking(move || {
        let table = tables.only_target(&Edit::delete(tables.kind, &name, options.source))?;
        Ok(json_reply(&shown(&table)))
    })
    .await
}

async fn put(
    State(tables): State<Tables>,
    Path(name): Path<String>,
    Query(options): Query<Parameters>,
    body: Bytes,
) -> Reply {
    blocking(move || {
        let (all, mut table) = (tables.all(), toml_table(&body)?);
        let edit = if tables.kind == TableKind::Source {
            let stored = all.iter().find_map(|it| match it {
                NamedTable::Source(it) if it.name.as_ref() == Some(&name) => Some(&**it),
                _ => None,
            });
            cameras::put(&name, table, stored)?
        } else {
            if let Some(source) = options.source {
                table.entry("source").or_insert(source.into());
            }
            Edit::put(tables.kind, &name, table, Vec::new())?
        };
        let is_new = !all.iter().any(|table| edit.is_about(table));
        let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
        Ok((status, tables.apply(&edit, options.save)?).into_response())
    })
    .await
}

async fn delete(
    State(tables): State<Tables>,
    Path(name): Path<String>,
    Query(options): Query<Parameters>,
) -> Reply {
    blocking(move || {
        let edit = Edit::delete(tables.kind, &name, options.source);
        tables.only_target(&edit)?;
        tables.apply(&edit, options.save)
    })
    .await
}

impl Tables {
    fn all(&self) -> Vec<NamedTable> {
        self.run.tables(self.kind)
    }

    fn only_target(&self, edit: &Edit) -> Result<NamedTable, Refusal> {
        let (kind, name) = (self.kind.key(), &edit.name);
        let mut targets = self.all().into_iter().filter(|table| edit.is_about(table));
        match (targets.next(), targets.next()) {
            (Some(table), None) => Ok(table),
            (None, _) => {
                Err(Refusal::new(StatusCode::NOT_FOUND, format!("no {kind} is named `{name}`")))
            }
            _ => Err(Refusal::new(
                StatusCode::CONFLICT,
                format!("several sources have a {kind} `{name}`; say which with ?source=NAME"),
            )),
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

fn shown(table: &NamedTable) -> Value {
    match table {
        NamedTable::Source(source) => cameras::shown(source),
        NamedTable::Line(line) => to_json(line),
        NamedTable::Zone(zone) => to_json(zone),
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
