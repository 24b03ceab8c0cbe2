//! Alerts' snapshots and clips, whole or by ranges of bytes.

use std::path::PathBuf;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use serde::Deserialize;
use tower_http::services::ServeFile;

use super::connections::Deadline;
use super::dashboard::Dashboard;
use super::reply::{Refusal, Reply, blocking};
use crate::base::error::Context;
use crate::sink::evidence::is_ours;

#[derive(Deserialize)]
pub struct EvidenceQuery {
    /// An event's `snapshot` or `clip`.
    path: PathBuf,
}

pub async fn file(
    State(page): State<Arc<Dashboard>>,
    Query(EvidenceQuery { path }): Query<EvidenceQuery>,
    Extension(deadline): Extension<Deadline>,
    request: Request,
) -> Reply {
    let find = move || {
        // With links resolved, it must still be in the folder and bear a name that we gave it.
        let folder = page.plan.evidence.as_ref().and_then(|it| it.canonicalize().ok());
        let real = path.canonicalize().ok().zip(folder);
        let real = real
            .filter(|(real, folder)| real.starts_with(folder) && is_ours(real) && real.is_file());
        real.ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "there is no such snapshot or clip, or not yet")
        })
    };
    let mut file = ServeFile::new(blocking(find).await?.0);
    let response = file.try_call(request).await.context("evidence")?;
    // A client may take as long as it makes progress.
    Ok(response.map(|body| Body::new(body.inspect_frame(move |_| deadline.renew()))))
}
