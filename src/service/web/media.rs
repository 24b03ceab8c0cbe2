//! Alerts' snapshots and clips, the store's pictures, and clips that are cut on request.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use jiff::tz::TimeZone;
use rusqlite::Connection;
use serde::Deserialize;
use tower_http::services::ServeFile;

use super::clips::Clip;
use super::connections::Deadline;
use super::dashboard::Dashboard;
use super::reply::{Refusal, Reply, blocking, typed};
use crate::base::clock;
use crate::base::error::{Context, Error};
use crate::clip::{self, ClipOptions};
use crate::sink::evidence::{is_blurred, is_ours};
use crate::store::objects::{self, Jpeg};
use crate::store::question::Times;
use crate::store::review::is_evidence;
use crate::store::videos;

/// Cutting takes cores from the run.
const LONGEST_CLIP_MINUTES: i64 = 10;

#[derive(Deserialize)]
pub struct EvidenceQuery {
    /// An event's `snapshot` or `clip`.
    path: String,
    /// For a browser that cannot play the camera's own codec.
    #[serde(default)]
    h264: bool,
}

pub async fn evidence(
    State(page): State<Arc<Dashboard>>,
    Query(EvidenceQuery { path, h264 }): Query<EvidenceQuery>,
    Extension(deadline): Extension<Deadline>,
    request: Request,
) -> Reply {
    let (seeker, written) = (page.clone(), path.clone());
    let Some(real) = blocking(move || find(&seeker, &written)).await? else {
        let what = if path.ends_with(".mp4") { "clip" } else { "snapshot" };
        return Ok(if page.recent.awaits(&path) {
            let why = format!("the {what} is still being recorded\n");
            (StatusCode::NOT_FOUND, [(header::RETRY_AFTER, "1")], why).into_response()
        } else {
            let why = format!("the {what} is gone: it was deleted, or never written");
            Refusal::new(StatusCode::NOT_FOUND, why).into_response()
        });
    };
    let was_blurred = is_blurred(&real);
    let response = if h264 {
        let clip = page.clips.get(path, &deadline, move |out| clip::to_h264(&real, out)).await?;
        send_clip(clip, request, deadline).await
    } else {
        send(&real, request, deadline).await
    };
    Ok(marked(&page, was_blurred, response?))
}

/// With links resolved, it must bear a name that we gave it, and be in the run's folder or be one
/// that the store names. A store may be served from another folder than it was written from.
fn find(page: &Dashboard, path: &str) -> Result<Option<PathBuf>, Refusal> {
    let beside_store = page.plan.store.as_ref().map(|store| store.with_file_name("").join(path));
    let mut places = [path.into()].into_iter().chain(beside_store).flat_map(|it| it.canonicalize());
    let Some(real) = places.find(|real| is_ours(real) && real.is_file()) else { return Ok(None) };
    let folder = page.plan.evidence.as_ref().and_then(|it| it.canonicalize().ok());
    let is_shown = folder.is_some_and(|folder| real.starts_with(folder))
        || page.plan.store.is_some() && page.ask_store(|store| is_evidence(store, path))?;
    Ok(is_shown.then_some(real))
}

#[derive(Deserialize)]
pub struct ClipQuery {
    /// It is marked in the clip.
    object: Option<i64>,
    source: String,
    from: String,
    to: String,
    /// Another one has it cut anew, as its video may have grown.
    viewing: Option<String>,
}

pub async fn clip(
    State(page): State<Arc<Dashboard>>,
    Query(ClipQuery { object, source, from, to, viewing }): Query<ClipQuery>,
    Extension(deadline): Extension<Deadline>,
    request: Request,
) -> Reply {
    let (from, to, timezone) = (Some(from), Some(to), page.zone_name(None));
    let (store, within) =
        (page.store()?.to_owned(), Times::read([&from, &to], timezone.as_deref())?.range());
    if within.end - within.start > LONGEST_CLIP_MINUTES * 60_000 {
        let why = format!("the limit is {LONGEST_CLIP_MINUTES} minutes; use `framepipe clip`");
        return Err(Error::usage(why).into());
    }
    let key = format!("{:?}", (object, &source, &within, viewing));
    let (seeker, name) = (page.clone(), source.clone());
    let was_blurred = blocking(move || had_blur(&seeker, &name, &within)).await?;
    let options =
        ClipOptions { object, source: Some(source), from, to, timezone, unblurred: false };
    let clip = page.clips.get(key, &deadline, move |out| clip::clip(&store, &options, out)).await?;
    Ok(marked(&page, was_blurred, send_clip(clip, request, deadline).await?))
}

/// Whether every video of that time comes from a run with `blur`.
fn had_blur(page: &Dashboard, source: &str, within: &Range<i64>) -> Result<bool, Refusal> {
    let folder = page.store()?.with_file_name("");
    page.ask_store(|store| {
        let recordings = videos::recordings(store, &folder, source, within)?;
        let saved = videos::saved(store, source, within)?;
        Ok(recordings.iter().chain(&saved).all(|it| it.had_blur))
    })
}

/// Whole, or by ranges of bytes.
async fn send(file: &Path, request: Request, deadline: Deadline) -> Reply {
    let response = ServeFile::new(file).try_call(request).await.context(file.display())?;
    // A client may take as long as it makes progress.
    Ok(response.map(|body| Body::new(body.inspect_frame(move |_| deadline.renew()))))
}

async fn send_clip(clip: Clip, request: Request, deadline: Deadline) -> Reply {
    Ok(typed("video/mp4", send(&clip.path(), request, deadline).await?))
}

#[derive(Deserialize)]
pub struct ThumbnailQuery {
    object: i64,
}

pub async fn thumbnail(
    State(page): State<Arc<Dashboard>>,
    Query(ThumbnailQuery { object }): Query<ThumbnailQuery>,
) -> Reply {
    blocking(move || jpeg(&page, page.ask_store(|store| objects::thumbnail(store, object))?)).await
}

#[derive(Deserialize)]
pub struct SceneQuery {
    source: String,
    /// In UTC; the latest if not set.
    day: Option<String>,
}

pub async fn scene(
    State(page): State<Arc<Dashboard>>,
    Query(SceneQuery { source, day }): Query<SceneQuery>,
) -> Reply {
    let time_ms = day.map_or(Ok(clock::now()), |day| clock::parse(&day, &TimeZone::UTC))?;
    blocking(move || jpeg(&page, page.ask_store(|it| objects::scene(it, &source, time_ms))?)).await
}

fn jpeg(page: &Dashboard, found: Option<Jpeg>) -> Reply {
    let Jpeg { bytes, is_blurred } = found
        .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "the store has no such picture"))?;
    Ok(marked(page, is_blurred, typed("image/jpeg", bytes)))
}

/// Whether the run that last took a picture for `store` had `blur`.
pub fn last_run_had_blur(store: &Connection) -> rusqlite::Result<bool> {
    let last = "SELECT 1 FROM scenes WHERE rowid = (SELECT max(rowid) FROM scenes) AND is_blurred";
    Ok(objects::has_objects(store)? && store.prepare(last)?.exists([])?)
}

/// Tells the page to cover what was kept before `blur` was turned on.
fn marked(page: &Dashboard, was_blurred: bool, mut response: Response) -> Response {
    if !was_blurred && page.has_blur() {
        response.headers_mut().insert("x-before-blur", HeaderValue::from_static("1"));
    }
    response
}
