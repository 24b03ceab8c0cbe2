//! Review's lists: alerts, events and objects.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract::{Query, State};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Value, json};

use super::dashboard::Dashboard;
use super::reply::{Reply, giving_way, json_reply};
use crate::base::clock;
use crate::base::error::{Error, Result};
use crate::search;
use crate::store::objects;
use crate::store::question::Times;
use crate::store::review::{Catalog, Cursor, Narrowing, PastEvent};

pub const PAGE: usize = 48;
/// A sketch of a path needs no more.
const MOST_POINTS: usize = 40;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    Alerts,
    Events,
    Objects,
}

#[derive(Deserialize)]
pub struct ListQuery {
    #[serde(default)]
    kind: Kind,
    from: Option<String>,
    to: Option<String>,
    timezone: Option<String>,
    source: Option<String>,
    name: Option<String>,
    class: Option<String>,
    key: Option<String>,
    /// The `next` of an earlier answer.
    before: Option<String>,
}

pub async fn catalog(State(page): State<Arc<Dashboard>>) -> Reply {
    giving_way(move || {
        let mut catalog = Catalog::default();
        if page.plan.store.is_some() {
            catalog = page.ask_store(Catalog::read)?;
        } else {
            for PastEvent { source, event, .. } in page.recent.alerts.all() {
                catalog.add(source, event.name.to_string(), event.label.to_string(), true);
            }
        }
        let mut body = json!(catalog);
        body["can_search"] = page.plan.store.as_deref().is_some_and(search::has_vectors).into();
        Ok(json_reply(&body))
    })
    .await
}

pub async fn list(State(page): State<Arc<Dashboard>>, Query(query): Query<ListQuery>) -> Reply {
    giving_way(move || {
        let (kind, narrowing) = (query.kind, query.narrowing(&page)?);
        let listed = if page.plan.store.is_none() && kind == Kind::Alerts {
            let mut alerts = page.recent.alerts.all();
            alerts.retain(|alert| narrowing.admits(alert));
            alerts.sort_by_key(|it| Reverse((it.time_ms, it.row)));
            alerts.iter().take(narrowing.most).map(|it| ((it.time_ms, it.row), json!(it))).collect()
        } else {
            page.ask_store(|store| stored(store, kind, &narrowing))?
        };
        let next = listed.get(PAGE - 1).filter(|_| listed.len() > PAGE);
        let next = next.map(|(cursor, _)| json!(cursor).to_string());
        let mut items = Vec::<Value>::new();
        for (_, item) in listed.into_iter().take(PAGE) {
            // An object may have met its rule twice.
            if !item.is_null() && !items.contains(&item) {
                items.push(item);
            }
        }
        Ok(json_reply(&json!({"items": items, "next": next})))
    })
    .await
}

fn stored(
    store: &Connection,
    kind: Kind,
    narrowing: &Narrowing,
) -> rusqlite::Result<Vec<(Cursor, Value)>> {
    if kind == Kind::Objects && narrowing.name.is_none() {
        let found = match narrowing.key.as_ref() {
            Some(key) => Vec::from_iter(key.parse().map(|number| (0, number))),
            None => narrowing.objects(store)?,
        };
        return found.into_iter().map(|it| Ok((it, object(store, it.1, None)?))).collect();
    }
    let item = |past: PastEvent| {
        let number = objects::of_event(store, &past.source, past.event.track, past.time_ms)?;
        let at = (kind != Kind::Objects).then_some(past.time_ms);
        let mut item = number.map_or(Ok(Value::Null), |number| object(store, number, at))?;
        if let (Some(_), Value::Object(own)) = (at, json!(past)) {
            own.into_iter().for_each(|(key, value)| item[key] = value);
        }
        Ok(((past.time_ms, past.row), item))
    };
    narrowing.events(store, kind == Kind::Alerts)?.into_iter().map(item).collect()
}

/// What shows an object: its thumbnail, or else its path and its box, `at` an event or half way.
/// Null if there is none of that number.
pub fn object(store: &Connection, number: i64, at: Option<i64>) -> rusqlite::Result<Value> {
    let Some(object) = objects::object(store, number)? else { return Ok(Value::Null) };
    let (first_ms, last_ms) = (object.first_ms(), object.last_ms());
    let points = object.path.iter().step_by(object.path.len().div_ceil(MOST_POINTS));
    let feet = points.chain(object.path.last()).map(|it| it.bbox);
    let view = objects::view(store, number)?;
    let mut item = json!({
        "object": number,
        "has_view": view.is_some(),
        "path": Vec::from_iter(feet.map(|[x1, _, x2, y2]| [x1.midpoint(x2), y2])),
        "box": object.box_at(at.unwrap_or(first_ms.midpoint(last_ms)).clamp(first_ms, last_ms)),
    });
    if at.is_none() {
        item["source"] = json!(object.source);
        item["label"] = json!(object.label);
        item["time"] = clock::format(first_ms).into();
        item["seen_ms"] = (last_ms - first_ms).into();
        item["file"] = json!(object.place.map(|(file, _)| file));
        item["view_ms"] = view.map_or(0, |view| view.time_ms - first_ms).into();
        item["attributes"] = json!(object.traits.attributes);
    }
    Ok(item)
}

impl ListQuery {
    fn narrowing(self, page: &Dashboard) -> Result<Narrowing> {
        let Self { from, to, timezone, source, name, class, key, before, .. } = self;
        let within = Times::read([&from, &to], page.zone_name(timezone).as_deref())?.range();
        let all = Narrowing::latest(if key.is_some() { 1 } else { PAGE + 1 });
        let before = before.map_or(Ok(all.before), |text| serde_json::from_str(&text));
        let before = before.map_err(|_| Error::usage("`before` must be an answer's `next`"))?;
        Ok(Narrowing { within, before, source, name, class, key, ..all })
    }
}
