//! The store's reports: tables as JSON or CSV, maps, and the file for a client.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use jiff::{Timestamp, ToSpan};
use serde::Deserialize;
use serde_json::{Map, json};

use super::connections::Deadline;
use super::dashboard::Dashboard;
use super::reply::{Refusal, Reply, in_turn, json_reply, typed};
use crate::analytics::Rules;
use crate::base::clock;
use crate::base::error::{Context, Error, Result};
use crate::config::LineConfig;
use crate::sink::draw::Layer;
use crate::sink::html_report;
use crate::store::{self, Report, ReportOptions, Table};

/// An answer is made in memory.
const MAX_ROWS: usize = 200_000;
const MAP_SIDE: u32 = 1280;
const JPEG_QUALITY: u8 = 85;

/// The flags of `framepipe report`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReportQuery {
    #[serde(default)]
    table: Table,
    every: Option<String>,
    by: Option<String>,
    from: Option<String>,
    to: Option<String>,
    /// Without `from`: 1 is the last 24 hours, and more are that many days with today.
    days: Option<u16>,
    timezone: Option<String>,
    source: Option<String>,
    /// Counts the stored paths at this line alone.
    line: Option<String>,
    /// Counts them at the lines and zones that the config has now.
    #[serde(default)]
    recount: bool,
    /// Only the first rows.
    limit: Option<usize>,
    #[serde(rename = "token")]
    _token: Option<String>,
}

pub struct Question<'a> {
    stores: [&'a Path; 1],
    options: ReportOptions,
    limit: Option<usize>,
}

/// Answers a question in the form of its route.
#[derive(Clone)]
pub struct Form(pub fn(Question) -> Reply);

pub async fn answer(
    State(page): State<Arc<Dashboard>>,
    Extension(deadline): Extension<Deadline>,
    Extension(Form(write)): Extension<Form>,
    Query(query): Query<ReportQuery>,
) -> Reply {
    in_turn(&deadline, move || {
        let (stores, limit) = ([page.store()?], query.limit);
        write(Question { stores, options: query.options(&page)?, limit })
    })
    .await
}

pub fn rows(question: Question) -> Reply {
    let Question { stores, options, limit } = &question;
    let (report, mut rows) = (store::report(stores, options)?, Vec::new());
    let columns = report.columns();
    if options.table == Table::Counts {
        check_length(&report)?;
        rows.extend(report.rows().take(limit.unwrap_or(MAX_ROWS)).map(|row| json!(row)));
    } else {
        if limit.is_none_or(|limit| limit > MAX_ROWS) {
            check_length(&report)?;
        }
        report.each_row(|cells| {
            let cells = columns.iter().cloned().zip(cells.iter().map(|cell| json!(cell)));
            rows.push(Map::from_iter(cells).into());
            go_on_if(rows.len() < limit.unwrap_or(MAX_ROWS))
        })?;
    }
    let times = options.own_times()?;
    Ok(json_reply(&json!({
        "now": Timestamp::now().to_string(),
        "columns": columns,
        "rows": rows,
        "boundaries": report.boundaries(),
        "within": [times.from, times.to],
    })))
}

pub fn csv(Question { stores, options, .. }: Question) -> Reply {
    let (report, mut text) = (store::report(&stores, &options)?, Vec::new());
    check_length(&report)?;
    report.write_csv(&mut text).context("report")?;
    let name = format!("attachment; filename={}", json!(options.table));
    let name = [(header::CONTENT_DISPOSITION, format!("{}.csv\"", name.trim_end_matches('"')))];
    Ok(typed("text/csv; charset=utf-8", (name, text)))
}

pub fn html(Question { stores, options, .. }: Question) -> Reply {
    let name = [(header::CONTENT_DISPOSITION, "attachment; filename=\"report.html\"")];
    Ok(typed("text/html; charset=utf-8", (name, html_report(&stores, &options)?)))
}

pub fn paths(question: Question) -> Reply {
    map(question, Layer::Paths)
}

pub fn heat_map(question: Question) -> Reply {
    map(question, Layer::Heat)
}

/// That of the first source.
fn map(Question { stores, options, .. }: Question, layer: Layer) -> Reply {
    let overview = store::Overview::of_any(&stores, &options)?.into_iter().next();
    let overview = overview.ok_or_else(|| {
        Refusal::new(StatusCode::NOT_FOUND, "the store has no paths of this camera")
    })?;
    let picture = overview.picture(layer, MAP_SIDE, false)?.to_jpeg(JPEG_QUALITY)?;
    Ok(typed("image/jpeg", ([("x-stills", overview.stills.len().to_string())], picture)))
}

fn go_on_if(condition: bool) -> ControlFlow<()> {
    if condition { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

fn check_length(report: &Report) -> Result<()> {
    let mut rows = 0;
    report.each_row(|_| {
        rows += 1;
        go_on_if(rows <= MAX_ROWS)
    })?;
    if rows > MAX_ROWS {
        let remedy = "ask for longer periods or fewer days, or use `framepipe report`";
        return Err(Error::usage(format!("the limit is {MAX_ROWS} rows; {remedy}")));
    }
    Ok(())
}

impl ReportQuery {
    fn options(self, page: &Dashboard) -> Result<ReportOptions> {
        let timezone = page.zone_name(self.timezone);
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
        options.table = self.table;
        options.needs_blur = page.has_blur();
        options.every = self.every.unwrap_or(options.every);
        options.by = self.by.iter().flat_map(|by| by.split(',')).map(Into::into).collect();
        options.from = self.from.or(Some(start.context("days")?.timestamp().to_string()));
        options.to = self.to.or(Some(now.timestamp().to_string()));
        options.timezone = timezone;
        options.source = Vec::from_iter(self.source);
        let trial = self.line.as_deref().map(trial).transpose()?;
        options.rules = trial.or_else(|| self.recount.then(|| page.rules_for_paths()));
        Ok(options)
    }
}

fn trial(line: &str) -> Result<Rules> {
    let [x1, y1, x2, y2] = serde_json::from_str(&format!("[{line}]"))
        .map_err(|_| Error::usage("`line` must be X1,Y1,X2,Y2, in fractions of the picture"))?;
    let line =
        LineConfig { name: "line1".into(), from: [x1, y1], to: [x2, y2], ..Default::default() };
    Ok(Rules::drawn(vec![line], Vec::new()))
}
