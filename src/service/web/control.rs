//! The routes that change a run's cameras, lines, zones and alerts.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::reply::{Refusal, Reply, blocking, json_reply};
use super::{cameras, rules};
use crate::base::error::{Error, Result};
use crate::base::sync::lock;
pub use crate::config::edit::{Controller, Saved};
use crate::config::edit::{Edit, NamedTable, TableKind, to_json};
use crate::model::sha256_hex;

const MAX_BODY_BYTES: usize = 64 << 10;

/// The tables of one kind.
#[derive(Clone)]
struct Tables {
    kind: TableKind,
    run: Arc<dyn Controller>,
    /// Held from looking at a table until it is changed.
    turn: Arc<Mutex<()>>,
}

#[derive(Deserialize)]
struct Parameters {
    /// In place of one in the path, where a browser would resolve `..`.
    name: Option<String>,
    /// Picks one of several rules that share a name.
    source: Option<String>,
    rename: Option<String>,
    save: Option<bool>,
}

type NameInPath = Option<Path<String>>;

pub fn routes<S: Clone + Send + Sync + 'static>(run: &Arc<dyn Controller>) -> Router<S> {
    let (mut router, turn) = (Router::new(), Arc::<Mutex<()>>::default());
    for kind in TableKind::ALL {
        let tables = Tables { kind, run: run.clone(), turn: turn.clone() };
        let methods = get(show).put(put).delete(delete).with_state(tables);
        let path = format!("/{}s", kind.key());
        router = router.route(&path, methods.clone()).route(&format!("{path}/{{name}}"), methods);
    }
    router.layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

async fn show(
    State(tables): State<Tables>,
    name: NameInPath,
    Query(options): Query<Parameters>,
) -> Reply {
    blocking(move || {
        let Ok(name) = options.name(name) else {
            return Ok(json_reply(&tables.all().iter().map(shown).collect()));
        };
        let table = tables.only_target(&Edit::delete(tables.kind, &name, options.source))?;
        Ok(([(header::ETAG, version(&table))], json_reply(&shown(&table))).into_response())
    })
    .await
}

async fn put(
    State(tables): State<Tables>,
    name: NameInPath,
    Query(options): Query<Parameters>,
    headers: HeaderMap,
    body: Bytes,
) -> Reply {
    blocking(move || {
        let (_turn, kind) = (lock(&tables.turn), tables.kind);
        let (name, mut table) = (options.name(name)?, toml_table(&body)?);
        if let Some(source) = options.source.filter(|_| kind != TableKind::Source) {
            table.entry("source").or_insert(source.into());
        }
        let source = table.get("source").and_then(toml::Value::as_str).map(str::to_owned);
        let old = Edit::delete(kind, &name, source);
        let stored = tables.check_unchanged(&old, &headers)?;
        let mut edit = match &stored {
            Some(NamedTable::Source(stored)) => cameras::put(&name, table, Some(stored)),
            _ if kind == TableKind::Source => cameras::put(&name, table, None),
            _ => rules::put(kind, &name, table, stored.as_ref().map(|it| (it, shown(it)))),
        }?;
        if let Some(new_name) = options.rename {
            tables.only_target(&old)?;
            if kind == TableKind::Source {
                cameras::check_name(&new_name)?;
            }
            edit = edit.renamed(&new_name)?;
        }
        let status = if stored.is_none() { StatusCode::CREATED } else { StatusCode::OK };
        Ok((status, tables.apply(&edit, options.save)?).into_response())
    })
    .await
}

async fn delete(
    State(tables): State<Tables>,
    name: NameInPath,
    Query(options): Query<Parameters>,
    headers: HeaderMap,
) -> Reply {
    blocking(move || {
        let _turn = lock(&tables.turn);
        let edit = Edit::delete(tables.kind, &options.name(name)?, options.source);
        tables.check_unchanged(&edit, &headers)?;
        tables.only_target(&edit)?;
        tables.apply(&edit, options.save)
    })
    .await
}

impl Parameters {
    fn name(&self, in_path: NameInPath) -> Result<String> {
        let name = in_path.map(|Path(name)| name).or_else(|| self.name.clone());
        name.ok_or_else(|| Error::usage("the address must end in /NAME, or have ?name=NAME"))
    }
}

impl Tables {
    fn all(&self) -> Vec<NamedTable> {
        self.run.tables(self.kind)
    }

    /// The table that `edit` is about, if it is still as the request says that it saw it.
    fn check_unchanged(
        &self,
        edit: &Edit,
        headers: &HeaderMap,
    ) -> Result<Option<NamedTable>, Refusal> {
        let (kind, name) = (self.kind.key(), &edit.name);
        let stored = self.all().into_iter().find(|table| edit.is_about(table));
        // A proxy that compresses answers makes their tags weak.
        let seen = headers.get(header::IF_MATCH).map(|it| it.to_str().unwrap_or_default());
        let why = match (&stored, seen.map(|seen| seen.trim_start_matches("W/"))) {
            (Some(_), _) if headers.contains_key(header::IF_NONE_MATCH) => {
                format!("another {kind} has the name `{name}`")
            }
            (Some(table), Some(seen)) if seen != "*" && seen != version(table) => {
                format!("somebody has changed the {kind} `{name}` since you opened it")
            }
            (None, Some(_)) => {
                format!("somebody has deleted or renamed the {kind} `{name}` since you opened it")
            }
            _ => return Ok(stored),
        };
        Err(Refusal::new(StatusCode::PRECONDITION_FAILED, format!("{why}, so nothing was saved")))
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
        match saved.note() {
            Some(note) if saved == Saved::EditedByHand => {
                let why = format!("the {} `{}` was not saved: {note}", self.kind.key(), edit.name);
                return Err(Refusal::new(StatusCode::CONFLICT, why));
            }
            Some(note) => body["note"] = note.into(),
            None => {}
        }
        Ok(json_reply(&body))
    }
}

fn shown(table: &NamedTable) -> Value {
    match table {
        NamedTable::Source(source) => cameras::shown(source),
        NamedTable::Line(line) => to_json(line),
        NamedTable::Zone(zone) => to_json(zone),
        NamedTable::Alert(alert) => rules::shown_alert(alert),
    }
}

/// Of what is shown alone, so that it tells nothing of a secret.
fn version(table: &NamedTable) -> String {
    format!("\"{}\"", &sha256_hex(shown(table).to_string().as_bytes())[..16])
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
