//! Review's search, by words or for what looks like an object.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::json;

use super::connections::Deadline;
use super::dashboard::Dashboard;
use super::reply::{Reply, in_turn, json_reply};
use super::review::{PAGE, object};
use crate::search::{self, SearchOptions};

#[derive(Deserialize)]
pub struct SearchQuery {
    words: Option<String>,
    like: Option<i64>,
    from: Option<String>,
    to: Option<String>,
    timezone: Option<String>,
    source: Option<String>,
    class: Option<String>,
}

pub async fn answer(
    State(page): State<Arc<Dashboard>>,
    Extension(deadline): Extension<Deadline>,
    Query(SearchQuery { words, like, from, to, timezone, source, class }): Query<SearchQuery>,
) -> Reply {
    in_turn(&deadline, move || {
        let words = || search::Query::Words(words.unwrap_or_default());
        let wanted = like.map_or_else(words, search::Query::Object);
        let (source, classes) = (Vec::from_iter(source), Vec::from_iter(class));
        let timezone = page.zone_name(timezone);
        let options =
            SearchOptions { top: PAGE, from, to, timezone, source, classes, search_model: None };
        let found = page.searcher.search(&[page.store()?], &wanted, &options)?;
        let mut items = Vec::new();
        page.ask_store(|store| {
            for hit in &found.hits {
                let mut item = object(store, hit.object, None)?;
                if !item.is_null() {
                    item["is_weak"] = (hit.score < wanted.good_score()).into();
                    items.push(item);
                }
            }
            Ok(())
        })?;
        Ok(json_reply(&json!({"items": items, "notes": found.notes})))
    })
    .await
}

/// Loads the model while the words are typed. A run that nobody searches is spared its memory.
pub async fn prepare(
    State(page): State<Arc<Dashboard>>,
    Extension(deadline): Extension<Deadline>,
) -> Reply {
    in_turn(&deadline, move || {
        page.searcher.prepare(page.store()?)?;
        Ok(StatusCode::NO_CONTENT.into_response())
    })
    .await
}
