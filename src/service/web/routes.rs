//! The server's addresses.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use serde::Deserialize;
use serde_json::json;

use super::access::{Auth, is_from_another_site};
use super::assets::{ASSETS, PAGE};
use super::control::{self, Controller};
use super::dashboard::Dashboard;
use super::preview::FRAME_WAIT;
use super::reply::{IS_BESIDE_CAMERAS, json_reply, typed};
use super::{media, report, review, search};
use crate::base::clock;

/// The browser runs no script but ours, and loads nothing from elsewhere.
const POLICY: &str = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'";

pub fn router(
    dashboard: Arc<Dashboard>,
    auth: Auth,
    controller: Option<Arc<dyn Controller>>,
) -> Router {
    let control = controller
        .as_ref()
        .map(|run| control::routes(run).route_layer(middleware::from_fn(refuse_other_sites)));
    let report_as = |form| get(report::answer).route_layer(Extension(report::Form(form)));
    let mut router = control
        .unwrap_or_default()
        .route("/state", get(state))
        .route("/picture", get(picture))
        .route("/metrics", get(metrics))
        .route("/report", report_as(report::rows))
        .route("/report.csv", report_as(report::csv))
        .route("/report.html", report_as(report::html))
        .route("/paths.jpg", report_as(report::paths))
        .route("/heatmap.jpg", report_as(report::heat_map))
        .route("/catalog", get(review::catalog))
        .route("/review", get(review::list))
        .route("/search", get(search::answer))
        .route("/search/prepare", get(search::prepare))
        .route("/evidence", get(media::evidence))
        .route("/clip", get(media::clip))
        .route("/thumbnail", get(media::thumbnail))
        .route("/scene", get(media::scene))
        .route_layer(middleware::from_fn_with_state(dashboard.clone(), note_cameras))
        .route_layer(middleware::from_fn_with_state(auth.clone(), guard))
        .route("/", get(page).with_state(auth))
        .route("/healthz", get(health));
    for &(route, text) in ASSETS {
        let kind = match route.ends_with(".css") {
            true => "text/css; charset=utf-8",
            false => "text/javascript; charset=utf-8",
        };
        router = router.route(route, get(move || async move { typed(kind, text) }));
    }
    if controller.is_some() {
        // Another site could lay the page under its own, and have Save or Delete clicked.
        let unframed = async |response: Response| ([(header::X_FRAME_OPTIONS, "DENY")], response);
        router = router.layer(middleware::map_response(unframed));
    }
    router.layer(middleware::map_response(common_headers)).with_state(dashboard)
}

fn failed(error: impl std::fmt::Display) -> Response {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response()
}

async fn guard(State(auth): State<Auth>, request: Request, next: Next) -> Response {
    match auth.refusal(request.uri(), request.headers()) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    }
}

async fn note_cameras(
    State(page): State<Arc<Dashboard>>,
    request: Request,
    next: Next,
) -> Response {
    IS_BESIDE_CAMERAS.scope(page.has_cameras(), next.run(request)).await
}

async fn refuse_other_sites(request: Request, next: Next) -> Response {
    if is_from_another_site(request.headers()) {
        return (StatusCode::FORBIDDEN, "another site's page may not use this\n").into_response();
    }
    next.run(request).await
}

async fn common_headers(mut response: Response) -> Response {
    let unauthorized = response.status() == StatusCode::UNAUTHORIZED;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    let challenge = unauthorized.then_some((header::WWW_AUTHENTICATE, "Bearer"));
    for (name, value) in headers.into_iter().chain(challenge) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Without the token the page is still sent, and asks for it.
async fn page(State(auth): State<Auth>, uri: Uri, headers: HeaderMap) -> Response {
    let page = typed("text/html; charset=utf-8", PAGE);
    match auth.refusal(&uri, &headers) {
        None => page,
        Some((StatusCode::UNAUTHORIZED, _)) => (StatusCode::UNAUTHORIZED, page).into_response(),
        Some(refusal) => refusal.into_response(),
    }
}

#[derive(Deserialize)]
struct StateQuery {
    /// The viewer's, which this machine's tzdata may lack.
    timezone: Option<String>,
}

async fn state(
    State(dashboard): State<Arc<Dashboard>>,
    Query(query): Query<StateQuery>,
) -> Response {
    let mut state = dashboard.state();
    state["timezone"]["knows_asked"] = clock::zone(query.timezone.as_deref()).is_ok().into();
    json_reply(&state)
}

#[derive(Deserialize)]
struct PictureQuery {
    source: String,
    /// The longest side, in pixels.
    size: Option<u32>,
    /// The number of the picture that the viewer has.
    after: Option<u64>,
    /// With `after`: how long to wait for a later one.
    wait_ms: Option<u64>,
}

async fn picture(
    State(dashboard): State<Arc<Dashboard>>,
    Query(query): Query<PictureQuery>,
) -> Response {
    let Some(preview) = dashboard.preview(&query.source) else {
        return (StatusCode::NOT_FOUND, "there is no such source\n").into_response();
    };
    let side = query.size.unwrap_or(960).clamp(160, 1920);
    let wait = query.wait_ms.map_or(FRAME_WAIT, Duration::from_millis).min(FRAME_WAIT);
    let picture = match query.after {
        Some(number) => preview.after(number, side, wait).await,
        None => preview.next_or_last(side).await,
    };
    let Some(picture) = picture else { return StatusCode::NO_CONTENT.into_response() };
    let about = [
        ("x-picture-number", picture.number.to_string()),
        ("x-picture-age-ms", picture.decoded.elapsed().as_millis().to_string()),
    ];
    picture.bytes.map_or_else(failed, |bytes| typed("image/jpeg", (about, bytes)))
}

async fn metrics(State(dashboard): State<Arc<Dashboard>>) -> Response {
    dashboard
        .metrics()
        .map_or_else(failed, |text| typed("text/plain; version=0.0.4; charset=utf-8", text))
}

/// Fails only when no results come at all: one lost camera leaves the others worth serving.
async fn health(State(dashboard): State<Arc<Dashboard>>) -> Response {
    let (healthy, sources) = dashboard.healthy_sources();
    let problem = dashboard.problem();
    let (code, status) = match healthy {
        _ if problem.is_some() => (StatusCode::SERVICE_UNAVAILABLE, "down"),
        _ if healthy == sources => (StatusCode::OK, "ok"),
        0 => (StatusCode::SERVICE_UNAVAILABLE, "down"),
        _ => (StatusCode::OK, "degraded"),
    };
    let mut body = json!({"status": status, "healthy": healthy, "sources": sources});
    if let Some(problem) = problem {
        body["problem"] = problem.into();
    }
    (code, json_reply(&body)).into_response()
}
