//! Counts by period from the store, for the page's chart and as CSV.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use jiff::{Timestamp, ToSpan};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use super::connections::Deadline;
use super::dashboard::Dashboard;
use super::reply::{Refusal, Reply, blocking, json_reply, typed};
use crate::base::clock;
use crate::base::error::{Context, Error, Result};
use crate::store::{self, Report, ReportOptions};

/// An answer is made in memory.
const MAX_ROWS: usize = 200_000;
/// A small board with a large store needs its time.
const LONGEST: Duration = Duration::from_secs(120);

/// The flags of `framepipe report`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReportQuery {
    every: Option<String>,
    by: Option<String>,
    from: Option<String>,
    to: Option<String>,
    /// Without `from`: 1 is the last 24 hours, and more are that many days with today.
    days: Option<u16>,
    #[serde(rename = "token")]
    _token: Option<String>,
}

/// Gives a report the form that its route answers with.
#[derive(Clone)]
pub struct Form(pub fn(&Report) -> Reply);

pub fn rows(report: &Report) -> Reply {
    let rows = Vec::from_iter(report.rows());
    Ok(json_reply(&json!({"now": Timestamp::now().to_string(), "rows": rows})))
}

pub fn csv(report: &Report) -> Reply {
    let mut text = Vec::new();
    report.write_csv(&mut text).context("report")?;
    let name = [(header::CONTENT_DISPOSITION, "attachment; filename=\"counts.csv\"")];
    Ok(typed("text/csv; charset=utf-8", (name, text)))
}

/// Reports are made one at a time, so that they leave threads for the pictures.
pub async fn answer(
    State(page): State<Arc<Dashboard>>,
    Extension(deadline): Extension<Deadline>,
    Extension(Form(write)): Extension<Form>,
    Query(query): Query<ReportQuery>,
) -> Reply {
    static TURN: Mutex<()> = Mutex::const_new(());
    deadline.allow(LONGEST);
    let (store, timezone) = (page.plan.store.clone(), page.rules().timezone.clone());
    let turn = TURN.lock().await;
    blocking(move || {
        let (_turn, no_store) =
            (turn, Refusal::new(StatusCode::NOT_FOUND, "this run has no store"));
        let report = store::report(&[store.ok_or(no_store)?], &query.options(timezone)?)?;
        if report.rows().nth(MAX_ROWS).is_some() {
            let remedy = "ask for longer periods or fewer days, or use `framepipe report`";
            return Err(Error::usage(format!("the limit is {MAX_ROWS} rows; {remedy}")).into());
        }
        write(&report)
    })
    .await
}

impl ReportQuery {
    fn options(self, timezone: Option<String>) -> Result<ReportOptions> {
        let now = Timestamp::now().to_zoned_datetime(clock::zone(timezone.as_deref())?);
        let start = match self.days.unwrap_or(1) {
            1 => now
                .saturating_sub(23.hours())
                .with()
                .minute(0)
                .second(0)
                .subsec_nanosecond(0)
                .build(),
            days @ 2..=366 => now.saturating_sub((i64::from(days) - 1).days()).start_of_day(),
            _ => return Err(Error::usage("days must be from 1 to 366")),
        };
        let mut options = ReportOptions::default();
        options.every = self.every.unwrap_or(options.every);
        options.by = self.by.iter().flat_map(|by| by.split(',')).map(Into::into).collect();
        options.from = self.from.or(Some(start.context("days")?.timestamp().to_string()));
        options.to = self.to.or(Some(now.timestamp().to_string()));
        options.timezone = timezone;
        Ok(options)
    }
}
