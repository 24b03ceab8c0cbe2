//! The server's addresses.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use serde_json::json;

use super::access::Gate;
use super::board::Board;

const PAGE: &str = include_str!("../../../assets/page/index.html");
const SCRIPT: &str = "text/javascript; charset=utf-8";
/// Route, type and text. They say nothing about the run, so they need no token.
const ASSETS: [(&str, &str, &str); 3] = [
    ("/page.css", "text/css; charset=utf-8", include_str!("../../../assets/page/page.css")),
    ("/page.js", SCRIPT, include_str!("../../../assets/page/page.js")),
    ("/editor.js", SCRIPT, include_str!("../../../assets/page/editor.js")),
];
/// The browser runs no script but ours, and loads nothing from elsewhere.
const POLICY: &str = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'";

pub fn router(board: Arc<Board>, gate: Gate) -> Router {
    let mut router = Router::new()
        .route("/state", get(state))
        .route("/picture", get(picture))
        .route("/metrics", get(metrics))
        .route_layer(middleware::from_fn_with_state(gate.clone(), guard))
        .route("/", get(page).with_state(gate))
        .route("/healthz", get(health));
    for (route, kind, text) in ASSETS {
        router = router.route(route, get(move || async move { typed(kind, text) }));
    }
    router.layer(middleware::map_response(common_headers)).with_state(board)
}

fn typed(kind: &'static str, body: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, kind)], body).into_response()
}

fn failed(error: impl std::fmt::Display) -> Response {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response()
}

async fn guard(State(gate): State<Gate>, request: Request, next: Next) -> Response {
    match gate.refusal(request.uri(), request.headers()) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    }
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
async fn page(State(gate): State<Gate>, uri: Uri, headers: HeaderMap) -> Response {
    let page = typed("text/html; charset=utf-8", PAGE);
    match gate.refusal(&uri, &headers) {
        None => page,
        Some((StatusCode::UNAUTHORIZED, _)) => (StatusCode::UNAUTHORIZED, page).into_response(),
        Some(refusal) => refusal.into_response(),
    }
}

async fn state(State(board): State<Arc<Board>>) -> Response {
    typed("application/json", board.state().to_string())
}

#[derive(Deserialize)]
struct Wanted {
    source: String,
    /// The longest side, in pixels.
    size: Option<u32>,
}

async fn picture(State(board): State<Arc<Board>>, Query(wanted): Query<Wanted>) -> Response {
    let Some(preview) = board.preview(&wanted.source) else {
        return (StatusCode::NOT_FOUND, "there is no such source\n").into_response();
    };
    match preview.clone().picture(wanted.size.unwrap_or(960).clamp(160, 1920)).await {
        Ok(Some(jpeg)) => typed("image/jpeg", jpeg),
        Ok(None) => StatusCode::NO_CONTENT.into_response(),
        Err(error) => failed(error),
    }
}

async fn metrics(State(board): State<Arc<Board>>) -> Response {
    board
        .metrics()
        .map_or_else(failed, |text| typed("text/plain; version=0.0.4; charset=utf-8", text))
}

/// Fails only when no source works: restarting the process would not bring back one lost camera.
async fn health(State(board): State<Arc<Board>>) -> Response {
    let (healthy, sources) = board.health();
    let (code, status) = match healthy {
        0 => (StatusCode::SERVICE_UNAVAILABLE, "down"),
        _ if healthy < sources => (StatusCode::OK, "degraded"),
        _ => (StatusCode::OK, "ok"),
    };
    let body = json!({"status": status, "healthy": healthy, "sources": sources});
    (code, typed("application/json", format!("{body}\n"))).into_response()
}
