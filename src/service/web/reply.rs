//! What the routes answer with.

use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::connections::Deadline;
use crate::base::error::{Error, ErrorKind};
use crate::base::priority;
use crate::base::sync::{join, spawn};

/// A small board with a large store needs its time.
pub const LONGEST: Duration = Duration::from_secs(120);

tokio::task_local! {
    /// Whether the run had a camera when the request came.
    pub static IS_BESIDE_CAMERAS: bool;
}

pub type Reply = Result<Response, Refusal>;

/// A status, and a line of text that says why.
pub struct Refusal(StatusCode, String);

impl Refusal {
    pub fn new(status: StatusCode, why: impl std::fmt::Display) -> Self {
        Self(status, format!("{why}\n"))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Usage => Self::new(StatusCode::BAD_REQUEST, error),
            ErrorKind::Failure => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

pub fn typed(kind: &'static str, body: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, kind)], body).into_response()
}

pub fn json_reply(body: &Value) -> Response {
    typed("application/json", format!("{body}\n"))
}

/// Does `work` away from the thread that answers everybody else.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(Error::failure)?
}

/// The same at a low priority beside cameras, as a query must not cost them frames.
pub async fn giving_way<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    if !IS_BESIDE_CAMERAS.get() {
        return blocking(work).await;
    }
    // A thread cannot get its priority back, and those of the pool draw pictures and save edits too.
    let work = || {
        priority::lower();
        work()
    };
    blocking(|| join(spawn("query", work)?)).await
}

/// The same for long work, of which only so much goes on at once as leaves threads for the pictures.
pub async fn in_turn(deadline: &Deadline, work: impl FnOnce() -> Reply + Send + 'static) -> Reply {
    static TURNS: Semaphore = Semaphore::const_new(2);
    deadline.allow(LONGEST);
    let turn = TURNS.acquire().await;
    giving_way(move || (work(), turn).0).await
}
